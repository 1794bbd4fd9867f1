// What newer compilers write, in the terms that clients and the server know.
import type { CodeObject } from '../../debuginfo/code-object';
import { AT, LANGUAGE_CPLUSPLUS_14, LANGUAGE_HIP, OP, TAG } from '../../debuginfo/dwarf/constants';
import { attribute, constantValue, type Entry, operation } from '../../debuginfo/dwarf/model';
import { sizeOf, typeOf } from '../../debuginfo/dwarf/types';

/** In HIP's headers these are empty objects with conversion operators, which would hide the server's own. */
function standsForBuiltin(entry: Entry): boolean {
  const name = entry.tag === TAG.variable ? attribute(entry, AT.name, 'string') : undefined;
  return /^(threadIdx|blockIdx|blockDim|gridDim|warpSize)$/.test(name ?? '') && sizeOf(typeOf(entry)) < 4;
}

function mend(entry: Entry): void {
  const { attributes } = entry;
  const space = attributes.get(AT.llvmAddressSpace);
  if (space) attributes.set(AT.addressClass, space);
  attributes.delete(AT.llvmAddressSpace);
  entry.children.forEach(mend);
}

export const pointerToManaged = (symbol: string): string | undefined => /^(.+)\.managed$/.exec(symbol)?.[1];

/** Clang says that a `__managed__` variable is where only its initial value is. The symbol of its name points to it. */
function followManaged(scope: Entry, pointers: ReadonlyMap<bigint, bigint>): void {
  for (const child of scope.children) {
    const [first] = attribute(child, AT.location, 'expression') ?? [];
    const pointer = first?.code === OP.addr ? pointers.get(first.operands[0] ?? 0n) : undefined;
    if (pointer !== undefined)
      child.attributes.set(AT.location, {
        kind: 'expression',
        value: [operation(OP.addr, pointer), operation(OP.deref)],
      });
    followManaged(child, pointers);
  }
}

export function completeUnits(units: Entry[], code?: CodeObject): Entry[] {
  const symbols = code?.symbols() ?? [];
  const pointers = new Map<bigint, bigint>();
  for (const { name, value } of symbols) {
    const pointer = pointerToManaged(name) && symbols.find((each) => each.name === pointerToManaged(name));
    if (pointer) pointers.set(value, pointer.value);
  }
  for (const unit of units) {
    // For a language that it does not know, lldb shows no variables, and gdb mangled names.
    if (attribute(unit, AT.language, 'constant') === BigInt(LANGUAGE_HIP)) {
      unit.attributes.set(AT.language, constantValue(LANGUAGE_CPLUSPLUS_14));
    }
    unit.children = unit.children.filter((child) => !standsForBuiltin(child));
    mend(unit);
    if (pointers.size > 0) followManaged(unit, pointers);
  }
  return units;
}
