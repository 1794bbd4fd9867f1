// NVIDIA's calling convention, and what must be mended in a cubin's debug information.
import type { CodeObject } from '../../../debuginfo/code-object';
import { AT, TAG } from '../../../debuginfo/dwarf/constants';
import { attribute, codeRanges, type Entry, inherited, type Range, stringValue } from '../../../debuginfo/dwarf/model';
import { STT } from '../../../debuginfo/elf-format';
import type { Conventions } from '../../api';
import { ADDRESS_CLASS, dwarfNumber, INSTRUCTION_SIZE, isPreserved, registerOfDwarf } from '../machine';
import { AT_LINKAGE_NAME, unitsFromLines, withoutFileTag } from './line-units';
import { copiesAt, type FunctionScope, standardizeLocation } from './locations';
import { REGISTER_MAP, RegisterMap } from './register-map';
import { mendTypes } from './types';

const VISITED: readonly number[] = [TAG.variable, TAG.formalParameter, TAG.inlinedSubroutine];
const KERNEL_FLAG = 0x10;
const FIRST_RESULT_REGISTER = 4;

/** An inlined function's variable often lives on as one of its caller's, where no client would look for it. */
function narrowed(scope: FunctionScope, entry: Entry): FunctionScope {
  const [visible, another] = entry.tag === TAG.inlinedSubroutine ? codeRanges(entry) : [];
  return visible && !another ? { ...scope, visible } : scope;
}

function completeUnits(original: Entry[], code: CodeObject): Entry[] {
  const units = original.length > 0 ? original : unitsFromLines(code);
  const section = code.elf.data(code.elf.section(REGISTER_MAP));
  const registerMap = code.tolerating(undefined, () => new RegisterMap(section));

  const scopeOf = (subprogram: Entry): FunctionScope | undefined => {
    const [range] = codeRanges(subprogram);
    if (!range || !code.isCode(range.start)) return undefined;
    const symbols = [code.functionSymbolAt(range.start)?.name, inherited(subprogram, AT_LINKAGE_NAME, 'string')];
    for (const name of symbols) {
      const registers = registerMap?.ofFunction(name ?? '', code.bytesFrom(range.start));
      if (registers) return { ...range, registers, visible: range };
    }
    return { ...range, registers: () => [], visible: range };
  };
  const visit = (entry: Entry, outer: FunctionScope | undefined, covered: Range[]): void => {
    const isFunction = entry.tag === TAG.subprogram;
    if (!isFunction && !VISITED.includes(entry.tag)) {
      for (const child of entry.children) visit(child, outer, covered);
      return;
    }
    const scope = isFunction ? scopeOf(entry) : outer && narrowed(outer, entry);
    // Under lazy loading most functions have no code, and only their static variables can be named.
    if (isFunction && !scope && codeRanges(entry).length > 0) {
      for (const child of entry.children) if (child.tag === TAG.variable) visit(child, undefined, covered);
      return;
    }
    if (scope && isFunction) covered.push({ start: scope.start, end: scope.end });
    if (entry.attributes.has(AT.location)) standardizeLocation(entry, scope);
    const symbol = attribute(entry, AT_LINKAGE_NAME, 'string');
    if (symbol) entry.attributes.set(AT_LINKAGE_NAME, stringValue(withoutFileTag(symbol)));
    // With one, lldb leaves a function's shared variables out of its locals.
    if (scope && entry.tag === TAG.variable) entry.attributes.delete(AT_LINKAGE_NAME);
    for (const child of entry.children) visit(child, scope, covered);
  };
  for (const unit of units) {
    const covered: Range[] = [];
    visit(unit, undefined, covered);
    mendTypes(unit);
    // nvcc does not say which code a unit covers.
    if (!attribute(unit, AT.ranges, 'ranges')) unit.attributes.set(AT.ranges, { kind: 'ranges', value: covered });
    unit.attributes.set(AT.lowPc, { kind: 'address', value: 0n });
  }
  return units;
}

export const CONVENTIONS: Conventions = {
  instructionAlignment: INSTRUCTION_SIZE,
  stackPointer: dwarfNumber({ file: 'R', index: 1 }),
  stackSpace: ADDRESS_CLASS.local,
  isPreserved,
  completeUnits,
  copiesAt,
  isKernel: ({ type, other }) => type === STT.function && (other & KERNEL_FLAG) !== 0,
  spaceName: (space) => Object.entries(ADDRESS_CLASS).find(([, number]) => number === space)?.[0],

  registerName(number) {
    const register = registerOfDwarf(number);
    return register && register.file + register.index;
  },

  returnValue(size, _, register) {
    const word = (_: unknown, i: number): Buffer =>
      register(dwarfNumber({ file: 'R', index: FIRST_RESULT_REGISTER + i }));
    return Buffer.concat(Array.from({ length: Math.ceil(size / 4) }, word), size);
  },
};
