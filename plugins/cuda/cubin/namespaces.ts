// nvcc writes no entries for namespaces, and names a variable in one by its symbol, which no client can look up.
import { AT, TAG } from '../../../debuginfo/dwarf/constants';
import { attribute, type Entry, newEntry, stringValue } from '../../../debuginfo/dwarf/model';
import { nameParts } from '../../common/demangle';

/** A static variable's symbol has a scope that stands for its file. */
const FILE_SCOPE = '_INTERNAL_';

const nameOf = (entry: Entry): string => attribute(entry, AT.name, 'string') ?? '';

function namespaceIn(outer: Entry, name: string): Entry {
  const known = outer.children.find((each) => each.tag === TAG.namespace && nameOf(each) === name);
  const namespace = known ?? newEntry(TAG.namespace, [[AT.name, stringValue(name)]]);
  if (!known) outer.children.push(namespace);
  return namespace;
}

/** Gives the unit's variables their names in the source. Those of templates and classes are left as they are. */
export function restoreNamespaces(unit: Entry): void {
  const mangled = unit.children.filter((each) => each.tag === TAG.variable && nameOf(each).startsWith('_ZN'));
  if (mangled.length === 0) return;
  const classes = new Set(unit.children.filter(({ tag }) => tag === TAG.structureType).map(nameOf));
  const moved = new Set<Entry>();
  for (const variable of mangled) {
    const symbol = nameOf(variable);
    const parts = nameParts(symbol);
    const isPlain = symbol === `_ZN${parts.map((part) => part.length + part).join('')}E`;
    const path = parts.filter((part) => !part.startsWith(FILE_SCOPE));
    const name = path.pop();
    if (!isPlain || !name || path.some((scope) => classes.has(scope))) continue;
    variable.attributes.set(AT.name, stringValue(name));
    // gdb would name it by the symbol.
    if (path.length + 1 < parts.length) variable.attributes.delete(AT.mipsLinkageName);
    if (path.length === 0) continue;
    path.reduce(namespaceIn, unit).children.push(variable);
    moved.add(variable);
  }
  unit.children = unit.children.filter((each) => !moved.has(each));
}
