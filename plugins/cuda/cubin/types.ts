// Makes nvcc's types print as they read in the source: 16-bit floats as numbers, and enumerators by their own names.
import { AT, ENCODING, TAG } from '../../../debuginfo/dwarf/constants';
import {
  attribute,
  constantValue,
  type Entry,
  nameOf,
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

const referenceTo = (value: Entry): Value => ({ kind: 'reference', value });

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

function floatClassesIn({ children }: Entry): Entry[] {
  return children.flatMap((entry) => {
    if (entry.tag === TAG.namespace) return floatClassesIn(entry);
    return entry.tag === TAG.structureType && FLOAT_CLASSES.has(nameOf(entry)) ? entry : [];
  });
}

/** Adds number types to the unit. The result mends one of its entries. */
export function typeMender(unit: Entry): (entry: Entry) => void {
  const numbers = new Map<Entry | undefined, Entry>();
  /** By a class and by its number type, a pointer to the class. It is in no unit. */
  const pointers = new Map<Entry | undefined, Entry>();
  for (const entry of floatClassesIn(unit)) {
    const float = newEntry(TAG.baseType, [
      [AT.name, stringValue(FLOAT_CLASSES.get(nameOf(entry)) as string)],
      [AT.byteSize, constantValue(2)],
      [AT.encoding, constantValue(ENCODING.float)],
    ]);
    const number = newEntry(TAG.typedef, [
      [AT.name, stringValue(nameOf(entry))],
      [AT.type, referenceTo(float)],
    ]);
    const pointer = newEntry(TAG.pointerType, [[AT.type, referenceTo(entry)]]);
    unit.children.push(float, number);
    numbers.set(entry, number);
    pointers.set(entry, pointer).set(float, pointer);
  }
  return (entry) => {
    if (entry.tag === TAG.enumerationType) mendEnumeration(entry);
    if (numbers.size === 0) return;
    // gdb refuses every name in a function whose `this` does not point to a class.
    const self = nameOf(entry) === 'this' ? typeOf(entry) : undefined;
    const type = (self && pointers.get(typeOf(self))) ?? numbers.get(attribute(entry, AT.type, 'reference'));
    if (type) entry.attributes.set(AT.type, referenceTo(type));
  };
}
