// The names by which gdb may look for a unit that it has not read. A name too many only makes it read the unit.
import type { CodeObject } from '../../../debuginfo/code-object';
import { AT, TAG } from '../../../debuginfo/dwarf/constants';
import { attribute, codeRanges, type Entry, inherited } from '../../../debuginfo/dwarf/model';
import { STT } from '../../../debuginfo/elf-format';
import type { UnitNames } from '../../../debuginfo/gdb-index-writer';
import { nameParts, nameWithArguments } from '../../../plugins/common/demangle';
import { hasCode, type ModulePart } from './module-parts';

const RECORDS: readonly number[] = [TAG.structureType, TAG.classType, TAG.unionType, TAG.enumerationType];
const TYPES: readonly number[] = [...RECORDS, TAG.typedef, TAG.baseType];
/** Of a name or symbol. Longer template arguments are not typed, and demangling them all would cost as much as translating. */
const MAX_WITH_ARGUMENTS = 100;
/** A dump's idle code has hundreds of a library's inlined functions in each module, and gdb reads all names at once. */
const MAX_IDLE_INLINED = 48;

/** gdb also looks for each name without its leading scopes, so a name that exceeds `limit` only loses those. */
function addNamesOf(symbol: string, names: Set<string>, limit = Number.POSITIVE_INFINITY): void {
  // A compiler may have put a prefix before it.
  const own = symbol.slice(symbol.lastIndexOf('$') + 1).replace(/^__nv_static_.*?(?=_Z)/, '');
  const parts = nameParts(own);
  let name = parts.pop() ?? own;
  for (; parts.length > 0 && name.length + (parts.at(-1) as string).length < limit; ) name = `${parts.pop()}::${name}`;
  if (name === own && own.length > limit && own.startsWith('_Z')) return;
  names.add(name);
  if (parts.length > 0 || own.length > MAX_WITH_ARGUMENTS || !own.startsWith('_Z')) return;
  const withArguments = nameWithArguments(own);
  if (withArguments.length <= limit) names.add(withArguments);
}

/** For a module with only lines. Functions that exist only inlined have no symbol, but their names are among its strings. */
export function namesOfSymbols(code: CodeObject): UnitNames {
  const functions = new Set<string>();
  const strings = code.elf.data(code.elf.section('.debug_str')).toString('latin1').split('\0');
  for (const symbol of strings) if (symbol) addNamesOf(symbol, functions, MAX_IDLE_INLINED);
  for (const { type, name } of code.symbols()) if (type === STT.function) addNamesOf(name, functions);
  return { functions };
}

/** Whether gdb, which goes by how entries nest, would not find one of the unit's functions by its full name. */
export function hidesScopes({ children }: Entry): boolean {
  return children.some(
    (entry) =>
      entry.tag === TAG.subprogram &&
      !entry.attributes.has(AT.specification) &&
      attribute(entry, AT.mipsLinkageName, 'string')?.startsWith('_ZN'),
  );
}

/** Of a translated unit, or of an original one for a dump's idle `part`. */
export function namesOfEntries(unit: Entry, part?: ModulePart): UnitNames {
  const hasData = part?.isFirst ?? true;
  const [types, variables, functions, others] = [
    new Set<string>(),
    new Set<string>(),
    new Set<string>(),
    new Set<string>(),
  ];
  const visit = (entry: Entry, scope: string): void => {
    const { tag } = entry;
    if (!hasData && tag !== TAG.subprogram && tag !== TAG.namespace) return;
    const own = inherited(entry, AT.name, 'string') ?? (tag === TAG.namespace ? '(anonymous namespace)' : '');
    // As gdb spells a template's arguments.
    const name = own && scope + own.replace(/,(?! )/g, ', ');
    if (tag === TAG.subprogram) {
      // One without code may be inlined into any part.
      const [range] = codeRanges(entry);
      if (range && part && !hasCode(part, range.start)) return;
      const spellings = [name, name.replace(/(?<=\w)<.*/, '')];
      for (const each of spellings)
        if (each && (each.length <= MAX_WITH_ARGUMENTS || !each.includes('<'))) functions.add(each);
      // nvcc has no entries for namespaces, so only the symbol has a function's scopes.
      const symbol = inherited(entry, AT.mipsLinkageName, 'string');
      if (symbol) addNamesOf(symbol, functions, part && !range ? MAX_IDLE_INLINED : undefined);
      return;
    }
    if (name && TYPES.includes(tag)) types.add(name);
    if (name && (tag === TAG.variable || tag === TAG.enumerator)) variables.add(name);
    if (tag === TAG.namespace && hasData) others.add(name);
    if (tag !== TAG.namespace && !RECORDS.includes(tag)) return;
    const isOpen = !name || (tag === TAG.enumerationType && !attribute(entry, AT.enumClass, 'flag'));
    for (const child of entry.children) if (child.tag !== TAG.member) visit(child, isOpen ? scope : `${name}::`);
  };
  for (const child of unit.children) visit(child, '');
  return { types, variables, functions, others };
}
