// NVIDIA's calling convention, and what must be mended in a cubin's debug information.
import { type CodeObject, rangeOf } from '../../../debuginfo/code-object';
import { AT, TAG } from '../../../debuginfo/dwarf/constants';
import {
  attribute,
  codeRanges,
  constantValue,
  type Entry,
  inherited,
  newEntry,
  type Range,
  stringValue,
  whenOpened,
} from '../../../debuginfo/dwarf/model';
import { SHT, STT } from '../../../debuginfo/elf-format';
import type { Conventions } from '../../api';
import { ADDRESS_CLASS, dwarfNumber, INSTRUCTION_SIZE, isPreserved, registerOfDwarf } from '../machine';
import { FILE_TAG, LANGUAGE_C_PLUS_PLUS, unitsFromLines, withoutFileTag } from './line-units';
import { copiesAt, type FunctionScope, standardizeLocation } from './locations';
import { restoreNamespaces } from './namespaces';
import { REGISTER_MAP, RegisterMap } from './register-map';
import { typeMender } from './types';
import { untypedVariables } from './untyped-variables';

const KERNEL_FLAG = 0x10;
const FIRST_RESULT_REGISTER = 4;

/** An inlined function's variable often lives on as one of its caller's, where no client would look for it. */
function narrowed(scope: FunctionScope, entry: Entry): FunctionScope {
  const ranges = entry.tag === TAG.inlinedSubroutine ? codeRanges(entry) : undefined;
  return ranges?.length === 1 ? { ...scope, visible: ranges[0] as Range } : scope;
}

function mendLinkageName(entry: Entry): void {
  const symbol = attribute(entry, AT.mipsLinkageName, 'string');
  const own = symbol && withoutFileTag(symbol);
  if (own && own !== symbol) entry.attributes.set(AT.mipsLinkageName, stringValue(own));
}

/** What is inside a function is mended when it is first looked at. */
function mendUnit(unit: Entry, code: CodeObject, registerMap: () => RegisterMap, hasTags: boolean): void {
  const mendType = typeMender(unit);
  const scopeOf = (subprogram: Entry, symbol: string | undefined): FunctionScope | undefined => {
    const [range] = codeRanges(subprogram);
    if (!range || !code.isCode(range.start)) return undefined;
    const bytes = code.bytesFrom(range.start);
    for (const name of [code.functionSymbolAt(range.start)?.name, symbol]) {
      const registers = code.tolerating(undefined, () => registerMap().ofFunction(name ?? '', bytes));
      if (registers) return { ...range, registers, visible: range };
    }
    return { ...range, registers: () => [], visible: range };
  };
  const visit = (entry: Entry, outer: FunctionScope | undefined): void => {
    mendType(entry);
    if (entry.tag === TAG.subprogram) {
      const tagged = hasTags ? inherited(entry, AT.mipsLinkageName, 'string') : undefined;
      if (tagged) mendLinkageName(entry);
      whenOpened(entry, () => {
        const symbol = tagged ?? inherited(entry, AT.mipsLinkageName, 'string');
        mendLinkageName(entry);
        const scope = code.tolerating(undefined, () => scopeOf(entry, symbol));
        for (const child of entry.children) visit(child, scope);
      });
      return;
    }
    if (entry.tag === TAG.variable || entry.tag === TAG.formalParameter) {
      if (entry.attributes.has(AT.location)) standardizeLocation(entry, outer);
      // With one, lldb leaves a function's shared variables out of its locals.
      if (outer) entry.attributes.delete(AT.mipsLinkageName);
      else mendLinkageName(entry);
    }
    const scope = outer && narrowed(outer, entry);
    for (const child of entry.children) visit(child, scope);
  };
  for (const child of unit.children) visit(child, undefined);
  restoreNamespaces(unit);
}

function codeOfFunctions({ children }: Entry, code: CodeObject): Range[] {
  return children.flatMap((child) => {
    if (child.tag === TAG.namespace) return codeOfFunctions(child, code);
    const [range] = child.tag === TAG.subprogram ? codeRanges(child) : [];
    return range && code.isCode(range.start) ? range : [];
  });
}

/** For a cubin that was built without -G. */
function madeUpUnits(code: CodeObject): Entry[] {
  const units = unitsFromLines(code);
  if (units.length === 0 && untypedVariables(code).length > 0) {
    units.push(
      newEntry(TAG.compileUnit, [
        [AT.language, constantValue(LANGUAGE_C_PLUS_PLUS)],
        [AT.ranges, { kind: 'ranges', value: code.codeSections.map(rangeOf) }],
      ]),
    );
  }
  for (const unit of units) {
    unit.children = unit.children.concat(untypedVariables(code));
    restoreNamespaces(unit);
  }
  return units;
}

function completeUnits(original: Entry[], code: CodeObject): Entry[] {
  let map: RegisterMap | undefined;
  const registerMap = (): RegisterMap => {
    map ??= new RegisterMap(code.elf.data(code.elf.section(REGISTER_MAP)));
    return map;
  };
  // Where no symbol has one, a function need not be decoded to find out.
  const hasTags = code.elf.linkedData(code.elf.sectionOfType(SHT.symtab)).includes(FILE_TAG);
  for (const unit of original) mendUnit(unit, code, registerMap, hasTags);
  const units = original.length > 0 ? original : madeUpUnits(code);
  for (const unit of units) {
    // nvcc does not say which code a unit covers.
    if (!attribute(unit, AT.ranges, 'ranges'))
      unit.attributes.set(AT.ranges, { kind: 'ranges', value: codeOfFunctions(unit, code) });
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
