// The names by which gdb may look for a unit that it has not read. A name too many only makes it read the unit.
import type { CodeObject } from '../../../debuginfo/code-object';
import { AT, TAG, UNTYPED_VARIABLE } from '../../../debuginfo/dwarf/constants';
import { attribute, codeRanges, type Entry, inherited } from '../../../debuginfo/dwarf/model';
import { STT } from '../../../debuginfo/elf-format';
import type { UnitNames } from '../../../debuginfo/gdb-index-writer';
import { nameParts, nameWithArguments } from '../../../plugins/common/demangle';
import { plainName, variableNameParts } from '../../../plugins/common/plain-names';
import { hasCode, type ModulePart } from './module-parts';

const RECORDS: readonly number[] = [TAG.structureType, TAG.classType, TAG.unionType, TAG.enumerationType];
const TYPES: readonly number[] = [...RECORDS, TAG.typedef, TAG.baseType];
const VARIABLES: readonly number[] = [TAG.variable, UNTYPED_VARIABLE, TAG.enumerator];

/** A compiler may have put a prefix before it. */
const withoutPrefix = (symbol: string): string =>
  symbol.slice(symbol.lastIndexOf('$') + 1).replace(/^__nv_static_.*?(?=_Z)/, '');

/** The modules of one library have most of their functions in common. */
const knownNames = new Map<string, readonly string[]>();
const MOST_KNOWN = 20_000;

/** Without template arguments, and with them. */
function namesOf(symbol: string): string[] {
  const own = withoutPrefix(symbol);
  const plain = plainName(own);
  const bare = (plain?.parts ?? nameParts(own)).join('::');
  const hasMore = own.startsWith('_Z') && (plain?.hasArguments !== false || own.includes('_GLOBAL__N'));
  return hasMore ? [bare, nameWithArguments(own)] : [bare];
}

function addNamesOf(symbol: string, names: Set<string>): void {
  if (knownNames.size === MOST_KNOWN) knownNames.clear();
  const own = knownNames.get(symbol) ?? namesOf(symbol);
  knownNames.set(symbol, own);
  for (const name of own) names.add(name);
}

/** For a module with only lines. Functions that exist only inlined have no symbol, but their names are among its strings. */
export function namesOfSymbols(code: CodeObject): UnitNames {
  const [functions, variables] = [new Set<string>(), new Set<string>()];
  const strings = code.elf.data(code.elf.section('.debug_str')).toString('latin1').split('\0');
  for (const symbol of strings) if (symbol) addNamesOf(symbol, functions);
  for (const { type, name } of code.symbols()) {
    if (type === STT.function) addNamesOf(name, functions);
    else variables.add(variableNameParts(withoutPrefix(name))?.join('::') ?? name);
  }
  return { functions, variables };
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
      if (name) functions.add(name.replace(/(?<=\w)<.*/, '')).add(name);
      // nvcc has no entries for namespaces, so only the symbol has a function's scopes.
      const symbol = inherited(entry, AT.mipsLinkageName, 'string');
      if (symbol) addNamesOf(symbol, functions);
      return;
    }
    if (name && TYPES.includes(tag)) types.add(name);
    if (name && VARIABLES.includes(tag)) variables.add(name);
    if (tag === TAG.namespace && hasData) others.add(name);
    if (tag !== TAG.namespace && !RECORDS.includes(tag)) return;
    const isOpen = !name || (tag === TAG.enumerationType && !attribute(entry, AT.enumClass, 'flag'));
    for (const child of entry.children) if (child.tag !== TAG.member) visit(child, isOpen ? scope : `${name}::`);
  };
  for (const child of unit.children) visit(child, '');
  return { types, variables, functions, others };
}
