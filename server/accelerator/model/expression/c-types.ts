// The types that expressions have, from DWARF or by C's rules.
import { AT, ENCODING, OP, TAG } from '../../../../debuginfo/dwarf/constants';
import { attribute, type Entry, nameOf } from '../../../../debuginfo/dwarf/model';
import { isPointer, memberOffset, sizeOf, typeOf } from '../../../../debuginfo/dwarf/types';

interface Sized {
  readonly name: string;
  /** 0 where it is not known. */
  readonly size: number;
}

export interface IntegerType extends Sized {
  readonly kind: 'integer';
  readonly isSigned: boolean;
  readonly isBool?: boolean;
  readonly enumerators?: ReadonlyMap<bigint, string>;
}

export interface FloatType extends Sized {
  readonly kind: 'float';
  /** The bits of the significand, with the hidden one. */
  readonly precision: number;
  readonly maxExponent: number;
  /** It is only stored, and calculated with as a `float`. */
  readonly isPromoted?: boolean;
}

export interface PointerType extends Sized {
  readonly kind: 'pointer';
  /** Made when asked for, since a structure may point to itself. */
  target(): CType;
  /** The DWARF address class. */
  readonly space?: bigint;
  readonly isReference?: boolean;
}

export interface ArrayType extends Sized {
  readonly kind: 'array';
  readonly element: CType;
  readonly count: number;
}

export interface Member {
  /** Empty for a base class or an anonymous union, whose members count as the owner's. */
  readonly name: string;
  readonly type: CType;
  readonly offset: number;
  readonly bits?: { readonly skipped: number; readonly width: number };
}

export interface RecordType extends Sized {
  readonly kind: 'record';
  members(): readonly Member[];
}

export type NumberType = IntegerType | FloatType;
export type ScalarType = NumberType | PointerType;
/** 'opaque' is void, a function, and any number that the evaluator cannot calculate with. */
export type CType = ScalarType | ArrayType | RecordType | (Sized & { readonly kind: 'opaque' });

const INTEGER_NAMES: Readonly<Record<number, string>> = { 1: 'char', 2: 'short', 4: 'int', 8: 'long' };

export function integerType(size: number, isSigned: boolean): IntegerType {
  return { kind: 'integer', name: `${isSigned ? '' : 'unsigned '}${INTEGER_NAMES[size]}`, size, isSigned };
}

export const INT = integerType(4, true);
export const UNSIGNED = integerType(4, false);
export const LONG = integerType(8, true);
export const UNSIGNED_LONG = integerType(8, false);
export const BOOL: IntegerType = { kind: 'integer', name: 'bool', size: 1, isSigned: false, isBool: true };
export const HALF: FloatType = { kind: 'float', name: 'half', size: 2, precision: 11, maxExponent: 15 };
export const BFLOAT: FloatType = { kind: 'float', name: 'bfloat16', size: 2, precision: 8, maxExponent: 127 };
export const FLOAT: FloatType = { kind: 'float', name: 'float', size: 4, precision: 24, maxExponent: 127 };
export const DOUBLE: FloatType = { kind: 'float', name: 'double', size: 8, precision: 53, maxExponent: 1023 };
export const VOID: CType = { kind: 'opaque', name: 'void', size: 0 };

/** The compilers' names, and those of the classes that CUDA, HIP and PyTorch wrap around 16 bits. */
const SHORT_FLOATS = new Map<string, FloatType>([
  ['__fp16', { ...HALF, isPromoted: true }],
  ...['_Float16', 'half', '__half', 'Half'].map((name) => [name, HALF] as const),
  ...['__bf16', 'bfloat16', '__nv_bfloat16', '__hip_bfloat16', 'hip_bfloat16', 'BFloat16'].map(
    (name) => [name, BFLOAT] as const,
  ),
]);

/** Those that a cast may name although the program has no variable of the type. */
export const STANDARD_TYPES: ReadonlyMap<string, CType> = new Map<string, CType>([
  ...SHORT_FLOATS,
  ...[1, 2, 4, 8].flatMap((size): [string, CType][] => [
    [`int${8 * size}_t`, integerType(size, true)],
    [`uint${8 * size}_t`, integerType(size, false)],
  ]),
  ['bool', BOOL],
  ['_Bool', BOOL],
  ['size_t', UNSIGNED_LONG],
  ['uintptr_t', UNSIGNED_LONG],
  ['intptr_t', LONG],
  ['ptrdiff_t', LONG],
]);

export function pointerTo(target: CType): PointerType {
  return { kind: 'pointer', name: `${target.name} *`, size: 8, target: () => target };
}

export const isNumber = (type: CType): type is NumberType => type.kind === 'integer' || type.kind === 'float';
export const isScalar = (type: CType): type is ScalarType => isNumber(type) || type.kind === 'pointer';

export function promoted(type: NumberType): NumberType {
  if (type.kind === 'float') return type.isPromoted ? FLOAT : type;
  return type.size < 4 ? INT : integerType(type.size, type.isSigned);
}

/** The usual arithmetic conversions. Neither 16-bit format holds the other, so they meet in `float`. */
export function commonType(left: NumberType, right: NumberType): NumberType {
  const [a, b] = [promoted(left), promoted(right)];
  if (a.kind !== b.kind) return a.kind === 'float' ? a : b;
  if (a.size !== b.size) return a.size > b.size ? a : b;
  if (a.kind === 'float') return a === b ? a : FLOAT;
  return a.isSigned ? b : a;
}

const numberOf = (entry: Entry, name: number): number | undefined => {
  const value = attribute(entry, name, 'constant');
  return value === undefined ? undefined : Number(value);
};

const RECORDS: readonly number[] = [TAG.structureType, TAG.classType, TAG.unionType];
const SIGNED: readonly number[] = [ENCODING.signed, ENCODING.signedChar];
const UNSIGNED_ENCODINGS: readonly number[] = [ENCODING.unsigned, ENCODING.unsignedChar, ENCODING.utf];
const MAX_NESTING = 32;

function baseType(entry: Entry, name: string, size: number): CType {
  const encoding = numberOf(entry, AT.encoding) ?? 0;
  const isSigned = SIGNED.includes(encoding);
  if (encoding === ENCODING.boolean && size === 1) return BOOL;
  if ((isSigned || UNSIGNED_ENCODINGS.includes(encoding)) && size in INTEGER_NAMES)
    return { kind: 'integer', name, size, isSigned };
  const float = size === 2 ? SHORT_FLOATS.get(name) : [FLOAT, DOUBLE].find((each) => each.size === size);
  return (encoding === ENCODING.float && float) || { kind: 'opaque', name, size };
}

function enumerationType(entry: Entry, name: string, size: number, depth: number): CType {
  const base = declaredType(entry, depth);
  const values = entry.children.map((each) => attribute(each, AT.constValue, 'constant') ?? 0n);
  const isSigned = base.kind === 'integer' ? base.isSigned : values.some((value) => value < 0n);
  if (!(size in INTEGER_NAMES)) return { kind: 'opaque', name, size };
  const fit = (value: bigint): bigint => (isSigned ? BigInt.asIntN : BigInt.asUintN)(8 * size, value);
  const enumerators = new Map(entry.children.map((each, i) => [fit(values[i] as bigint), nameOf(each)]));
  return { kind: 'integer', name, size, isSigned, enumerators };
}

function arrayType(entry: Entry, depth: number): CType {
  return entry.children.reduceRight(
    (element: CType, range): CType => {
      const count = numberOf(range, AT.count) ?? (numberOf(range, AT.upperBound) ?? -1) + 1;
      const name = element.name.replace(/\[|$/, `[${count || ''}]$&`);
      return { kind: 'array', name, size: count * element.size, element, count };
    },
    declaredType(entry, depth),
  );
}

function membersOf(record: Entry, depth: number): Member[] {
  return record.children.flatMap((entry): Member[] => {
    const isField = entry.tag === TAG.member || entry.tag === TAG.inheritance;
    // The place of a virtual base is computed from the object.
    const isComputed = attribute(entry, AT.memberLocation, 'expression')?.some(({ code }) => code === OP.deref);
    const offset = isField && !isComputed ? memberOffset(entry, record) : undefined;
    if (offset === undefined) return [];
    const [name, type, width] = [nameOf(entry), declaredType(entry, depth), numberOf(entry, AT.bitSize)];
    if (width === undefined) return [{ name, type, offset }];
    // Before DWARF 4 a bit-field is placed from the most significant bit of its storage.
    const storage = 8 * (numberOf(entry, AT.byteSize) ?? type.size);
    const fromTop = Number(BigInt.asIntN(64, attribute(entry, AT.bitOffset, 'constant') ?? 0n));
    const first = numberOf(entry, AT.dataBitOffset) ?? 8 * offset + storage - fromTop - width;
    return [{ name, type, offset: Math.floor(first / 8), bits: { skipped: first % 8, width } }];
  });
}

/** `entry` is without typedefs and qualifiers. */
export function fromDwarf(entry: Entry | undefined, outer = 0): CType {
  const depth = outer + 1;
  if (!entry || depth > MAX_NESTING) return VOID;
  const [name, size] = [nameOf(entry), sizeOf(entry)];
  if (entry.tag === TAG.baseType) return baseType(entry, name, size);
  if (entry.tag === TAG.enumerationType) return enumerationType(entry, `enum ${name}`.trim(), size, depth);
  if (entry.tag === TAG.arrayType) return arrayType(entry, depth);
  if (isPointer(entry)) {
    const target = declaredType(entry, depth);
    const space = attribute(entry, AT.addressClass, 'constant');
    const isReference = entry.tag !== TAG.pointerType;
    return { ...pointerTo(target), size, space, isReference, target: () => declaredType(entry) };
  }
  if (!RECORDS.includes(entry.tag)) return { kind: 'opaque', name: name || 'function', size };
  const float = size === 2 ? SHORT_FLOATS.get(name) : undefined;
  let members: readonly Member[] | undefined;
  return (
    float ?? { kind: 'record', name: name || 'struct', size, members: () => (members ??= membersOf(entry, depth)) }
  );
}

/** Of a variable, a member or a typedef. */
export function declaredType(entry: Entry, depth = 0): CType {
  return fromDwarf(typeOf(entry), depth);
}

/** The record's own members hide those of its bases. */
export function findMember(type: CType, name: string): Member | undefined {
  if (type.kind !== 'record') return undefined;
  const inner = (outer: Member): Member[] => {
    const found = outer.name === '' ? findMember(outer.type, name) : undefined;
    return found ? [{ ...found, offset: outer.offset + found.offset }] : [];
  };
  return type.members().find((member) => member.name === name) ?? type.members().flatMap(inner)[0];
}
