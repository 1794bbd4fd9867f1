// Questions about C and C++ types.
import { AT, ENCODING, OP, TAG } from './constants';
import { attribute, type Entry, inherited } from './model';

const ALIASES: readonly number[] = [TAG.typedef, TAG.constType, TAG.volatileType, TAG.restrictType, TAG.atomicType];
const POINTERS: readonly number[] = [TAG.pointerType, TAG.referenceType, TAG.rvalueReferenceType];
const MAX_NESTING = 32;

/** The type of a variable, member or function, without typedefs and qualifiers. Undefined for void. */
export function typeOf(entry: Entry): Entry | undefined {
  let type = inherited(entry, AT.type, 'reference');
  for (let hops = 0; type && ALIASES.includes(type.tag) && hops < MAX_NESTING; hops++) {
    type = attribute(type, AT.type, 'reference');
  }
  return type;
}

export function isPointer(type: Entry | undefined): boolean {
  return type !== undefined && POINTERS.includes(type.tag);
}

export function elementCount(array: Entry): number {
  return array.children.reduce((product, range) => {
    const upperBound = attribute(range, AT.upperBound, 'constant');
    return product * Number(attribute(range, AT.count, 'constant') ?? (upperBound ?? -1n) + 1n);
  }, 1);
}

/** 0 where it is not known. */
export function sizeOf(type: Entry | undefined, depth = 0): number {
  if (!type || depth > MAX_NESTING) return 0;
  const size = attribute(type, AT.byteSize, 'constant');
  if (size !== undefined) return Number(size);
  if (isPointer(type)) return 8;
  return (type.tag === TAG.arrayType ? elementCount(type) : 1) * sizeOf(typeOf(type), depth + 1);
}

export interface Scalar {
  readonly offset: number;
  readonly size: number;
  readonly kind: 'integer' | 'float' | 'pointer';
  /** Its offset and size are then only those of its type. */
  readonly isBitField?: boolean;
}

/** Undefined for a static member. */
export function memberOffset(member: Entry, owner: Entry): number | undefined {
  const [first] = attribute(member, AT.memberLocation, 'expression') ?? [];
  const offset =
    attribute(member, AT.memberLocation, 'constant') ?? (first?.code === OP.plusUconst ? first.operands[0] : undefined);
  if (offset !== undefined) return Number(offset);
  return owner.tag === TAG.unionType || member.attributes.has(AT.bitSize) ? 0 : undefined;
}

/** The numbers and pointers that a small value is made of, as calling conventions see it. */
export function scalarsOf(type: Entry | undefined, offset = 0, depth = 0): Scalar[] {
  const size = sizeOf(type);
  if (!type || size === 0 || depth > MAX_NESTING) return [];
  if (type.tag === TAG.arrayType) {
    const element = typeOf(type);
    const count = Math.min(elementCount(type), MAX_NESTING);
    return Array.from({ length: count }, (_, i) => scalarsOf(element, offset + i * sizeOf(element), depth + 1)).flat();
  }
  const members = type.children.filter(({ tag }) => tag === TAG.member || tag === TAG.inheritance);
  if (members.length > 0) {
    return members.flatMap((member) => {
      const at = memberOffset(member, type);
      const scalars = at === undefined ? [] : scalarsOf(typeOf(member), offset + at, depth + 1);
      return member.attributes.has(AT.bitSize) ? scalars.map((each) => ({ ...each, isBitField: true })) : scalars;
    });
  }
  const encoding = Number(attribute(type, AT.encoding, 'constant'));
  if (encoding === ENCODING.complexFloat)
    return [0, size / 2].map((at) => ({ offset: offset + at, size: size / 2, kind: 'float' }));
  return [{ offset, size, kind: isPointer(type) ? 'pointer' : encoding === ENCODING.float ? 'float' : 'integer' }];
}
