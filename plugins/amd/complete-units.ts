// What newer compilers write, in the terms that clients and the server know.
import { AT, LANGUAGE_CPLUSPLUS_14, LANGUAGE_HIP, TAG } from '../../debuginfo/dwarf/constants';
import { attribute, constantValue, type Entry } from '../../debuginfo/dwarf/model';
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

export function completeUnits(units: Entry[]): Entry[] {
  for (const unit of units) {
    // For a language that it does not know, lldb shows no variables, and gdb mangled names.
    if (attribute(unit, AT.language, 'constant') === BigInt(LANGUAGE_HIP)) {
      unit.attributes.set(AT.language, constantValue(LANGUAGE_CPLUSPLUS_14));
    }
    unit.children = unit.children.filter((child) => !standsForBuiltin(child));
    mend(unit);
  }
  return units;
}
