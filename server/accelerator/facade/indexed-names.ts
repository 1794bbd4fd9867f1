// The names by which gdb may look for a unit that it has not read. A name too many only makes it read the unit.
import type { CodeObject } from '../../../debuginfo/code-object';
import { AT, TAG } from '../../../debuginfo/dwarf/constants';
import { attribute, codeRanges, type Entry, inherited } from '../../../debuginfo/dwarf/model';
import { STT } from '../../../debuginfo/elf-format';
import type { UnitNames } from '../../../debuginfo/gdb-index-writer';
import { hasCode, type ModulePart } from './module-parts';

const RECORDS: readonly number[] = [TAG.structureType, TAG.classType, TAG.unionType, TAG.enumerationType];
const TYPES: readonly number[] = [...RECORDS, TAG.typedef, TAG.baseType];
const [ZERO, NINE, END, TEMPLATE] = [...Buffer.from('09EI')] as [number, number, number, number];

/** Demangling would take as long as translating, so this takes whatever looks like a length and a last name. */
function addPossibleNames(symbol: string, names: Set<string>): void {
  if (!symbol.includes('_Z')) return void names.add(symbol.replace(/^\$[^$]+\$/, ''));
  // A function in no namespace has nothing to mark the end of its name.
  const [, digits = '', rest = ''] = /_ZL?(\d+)([^$]*)$/.exec(symbol) ?? [];
  if (digits) names.add(rest.slice(0, Number(digits)));
  for (let at = 1, [last, before] = [-1, -1]; at < symbol.length; at++) {
    const code = symbol.charCodeAt(at);
    if (code >= ZERO && code <= NINE) {
      before = last;
      last = code - ZERO;
    } else if (last >= 0) {
      // The name before it may end in digits, so the length may have one of them or two.
      addIfLast(symbol, at, last, names);
      if (before > 0) addIfLast(symbol, at, 10 * before + last, names);
      last = before = -1;
    }
  }
}

function addIfLast(symbol: string, at: number, length: number, names: Set<string>): void {
  const next = symbol.charCodeAt(at + length);
  if (length > 0 && (next === END || next === TEMPLATE)) names.add(symbol.slice(at, at + length));
}

/** For a module with only lines. Functions that exist only inlined have no symbol, but their names are among its strings. */
export function namesOfSymbols(code: CodeObject): UnitNames {
  const functions = new Set<string>();
  const strings = code.elf.data(code.elf.section('.debug_str')).toString('latin1').split('\0');
  for (const symbol of strings) if (symbol) addPossibleNames(symbol, functions);
  for (const { type, name } of code.symbols()) if (type === STT.function) addPossibleNames(name, functions);
  return { functions };
}

export function namesOfEntries(unit: Entry, part: ModulePart): UnitNames {
  const [types, variables, functions, others] = [
    new Set<string>(),
    new Set<string>(),
    new Set<string>(),
    new Set<string>(),
  ];
  const visit = (entry: Entry, scope: string): void => {
    const { tag } = entry;
    if (!part.isFirst && tag !== TAG.subprogram && tag !== TAG.namespace) return;
    const own = inherited(entry, AT.name, 'string') ?? (tag === TAG.namespace ? '(anonymous namespace)' : '');
    // As gdb spells a template's arguments.
    const name = own && scope + own.replace(/,(?! )/g, ', ');
    if (tag === TAG.subprogram) {
      // One without code may be inlined into any part.
      const [range] = codeRanges(entry);
      if (name && (!range || hasCode(part, range.start))) functions.add(name).add(name.replace(/(?<=\w)<.*/, ''));
      return;
    }
    if (name && TYPES.includes(tag)) types.add(name);
    if (name && (tag === TAG.variable || tag === TAG.enumerator)) variables.add(name);
    if (tag === TAG.namespace && part.isFirst) others.add(name);
    if (tag !== TAG.namespace && !RECORDS.includes(tag)) return;
    const isOpen = !name || (tag === TAG.enumerationType && !attribute(entry, AT.enumClass, 'flag'));
    for (const child of entry.children) if (child.tag !== TAG.member) visit(child, isOpen ? scope : `${name}::`);
  };
  for (const child of unit.children) visit(child, '');
  return { types, variables, functions, others };
}
