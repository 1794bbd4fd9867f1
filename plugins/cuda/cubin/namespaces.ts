// nvcc writes no entries for namespaces, and names a variable in one by its symbol, which no client can look up.
import { AT, TAG, UNTYPED_VARIABLE } from '../../../debuginfo/dwarf/constants';
import { type Entry, nameOf, newEntry, stringValue } from '../../../debuginfo/dwarf/model';
import { UNWRITTEN_SCOPE, variableNameParts } from '../../common/plain-names';

const VARIABLES: readonly number[] = [TAG.variable, UNTYPED_VARIABLE];

function namespaceIn(outer: Entry, name: string): Entry {
  const known = outer.children.find((each) => each.tag === TAG.namespace && nameOf(each) === name);
  const namespace = known ?? newEntry(TAG.namespace, [[AT.name, stringValue(name)]]);
  if (!known) outer.children.push(namespace);
  return namespace;
}

/** Gives the unit's variables their names in the source. Those of templates and classes are left as they are. */
export function restoreNamespaces(unit: Entry): void {
  const mangled = unit.children.filter((each) => VARIABLES.includes(each.tag) && nameOf(each).startsWith('_ZN'));
  if (mangled.length === 0) return;
  const classes = new Set(unit.children.filter(({ tag }) => tag === TAG.structureType).map(nameOf));
  const moved = new Set<Entry>();
  for (const variable of mangled) {
    const symbol = nameOf(variable);
    const path = variableNameParts(symbol) ?? [];
    const name = path.pop();
    if (!name || path.some((scope) => classes.has(scope))) continue;
    variable.attributes.set(AT.name, stringValue(name));
    // gdb would name it by the symbol.
    if (UNWRITTEN_SCOPE.test(symbol)) variable.attributes.delete(AT.mipsLinkageName);
    if (path.length === 0) continue;
    path.reduce(namespaceIn, unit).children.push(variable);
    moved.add(variable);
  }
  unit.children = unit.children.filter((each) => !moved.has(each));
}
