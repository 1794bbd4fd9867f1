// Makes nvcc's types print as they read in the source: 16-bit floats as numbers, and enumerators by their own names.
import { AT, ENCODING, TAG } from '../../../debuginfo/dwarf/constants';
import {
  attribute,
  constantValue,
  type Entry,
  newEntry,
  stringValue,
  type Value,
} from '../../../debuginfo/dwarf/model';
import { typeOf } from '../../../debuginfo/dwarf/types';

/** The toolkit's classes around 16 raw bits, and the names by which clients know their formats. */
const FLOAT_CLASSES = new Map([
  ['__half', '_Float16'],
  ['__nv_bfloat16', '__bf16'],
]);

const nameOf = (entry: Entry): string => attribute(entry, AT.name, 'string') ?? '';
const referenceTo = (value: Entry): Value => ({ kind: 'reference', value });

function descendants(entry: Entry, found: Entry[] = []): Entry[] {
  for (const child of entry.children) {
    found.push(child);
    descendants(child, found);
  }
  return found;
}

/** An enumerator of a class or a scoped enumeration is mangled, as `_ZN4Mode6kFancyE`. Only that says which it is. */
function mendEnumeration(enumeration: Entry): void {
  const own = nameOf(enumeration);
  for (const enumerator of enumeration.children) {
    const mangled = /^_ZN(.*)E$/.exec(nameOf(enumerator))?.[1] ?? '';
    // A name may hold digits too, so the last part is the first whose number reaches to the end.
    const last = Array.from(mangled.matchAll(/(?=(\d+)(\D.*))/g)).find(
      ([, size, name]) => name?.length === Number(size),
    );
    if (!last) continue;
    enumerator.attributes.set(AT.name, stringValue(last[2] as string));
    if (mangled.slice(0, last.index).endsWith(own.length + own))
      enumeration.attributes.set(AT.enumClass, { kind: 'flag', value: true });
  }
}

export function mendTypes(unit: Entry): void {
  const entries = descendants(unit);
  const add = (tag: number, ...attributes: [number, Value][]): Entry => {
    const entry = newEntry(tag, attributes);
    unit.children.push(entry);
    return entry;
  };
  const numbers = new Map<Entry | undefined, Entry>();
  for (const entry of entries) {
    const name = entry.tag === TAG.structureType ? nameOf(entry) : '';
    const format = FLOAT_CLASSES.get(name);
    if (entry.tag === TAG.enumerationType) mendEnumeration(entry);
    if (!format) continue;
    const encoding: [number, Value] = [AT.encoding, constantValue(ENCODING.float)];
    const float = add(TAG.baseType, [AT.name, stringValue(format)], [AT.byteSize, constantValue(2)], encoding);
    numbers.set(entry, add(TAG.typedef, [AT.name, stringValue(name)], [AT.type, referenceTo(float)]));
  }
  if (numbers.size === 0) return;

  // gdb refuses every name in a function whose `this` does not point to a class.
  const methods = entries.flatMap((entry) => {
    const pointer = nameOf(entry) === 'this' ? typeOf(entry) : undefined;
    const owner = pointer && typeOf(pointer);
    return owner && numbers.has(owner) ? { self: entry, owner } : [];
  });
  for (const entry of entries) {
    const number = numbers.get(attribute(entry, AT.type, 'reference'));
    if (number) entry.attributes.set(AT.type, referenceTo(number));
  }
  for (const { self, owner } of methods)
    self.attributes.set(AT.type, referenceTo(add(TAG.pointerType, [AT.type, referenceTo(owner)])));
}
