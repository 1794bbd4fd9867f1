// C's numbers: their bytes, conversions and operators. Each function here picks, once, the code for a type.
import { BFLOAT, DOUBLE, FLOAT, type FloatType, type IntegerType, type ScalarType } from './c-types';

/** A bigint for a pointer or a 64-bit integer, and a number for all else. */
export type Scalar = number | bigint;

/** An operation that C leaves undefined, and that devices answer in different ways. */
export type Refusal = (why: string) => never;

export const isWide = (type: ScalarType): boolean =>
  type.kind === 'pointer' || (type.kind === 'integer' && type.size === 8);

const scratch = new DataView(new ArrayBuffer(8));

function exponentOf(value: number): number {
  scratch.setFloat64(0, value);
  return ((scratch.getUint16(0) >> 4) & 0x7ff) - DOUBLE.maxExponent;
}

/** To the nearest, and a tie to the even one. */
export function rounder(type: FloatType): (value: number) => number {
  if (type === DOUBLE) return (value) => value;
  if (type === FLOAT) return Math.fround;
  const { precision, maxExponent } = type;
  return (value) => {
    if (!Number.isFinite(value)) return value;
    const unit = 2 ** (Math.max(exponentOf(value), 1 - maxExponent) - precision + 1);
    const units = Math.abs(value) / unit;
    const size = (units % 2 === 0.5 ? Math.floor(units) : Math.round(units)) * unit;
    return Math.sign(value) * (size < 2 ** (maxExponent + 1) ? size : Number.POSITIVE_INFINITY);
  };
}

function halfFromBits(bits: number): number {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const finite = exponent === 0 ? fraction * 2 ** -24 : (1024 + fraction) * 2 ** (exponent - 25);
  const size = exponent < 31 ? finite : fraction ? Number.NaN : Number.POSITIVE_INFINITY;
  return bits >> 15 ? -size : size;
}

function bfloatFromBits(bits: number): number {
  scratch.setUint32(0, bits << 16);
  return scratch.getFloat32(0);
}

export function decoder(type: ScalarType): (bytes: Buffer) => Scalar {
  const { size } = type;
  if (type === FLOAT) return (bytes) => bytes.readFloatLE(0);
  if (type === DOUBLE) return (bytes) => bytes.readDoubleLE(0);
  if (type === BFLOAT) return (bytes) => bfloatFromBits(bytes.readUInt16LE(0));
  if (type.kind === 'float') return (bytes) => halfFromBits(bytes.readUInt16LE(0));
  if (type.kind === 'integer' && type.isSigned)
    return size === 8 ? (bytes) => bytes.readBigInt64LE(0) : (bytes) => bytes.readIntLE(0, size);
  return isWide(type) ? (bytes) => bytes.readBigUInt64LE(0) : (bytes) => bytes.readUIntLE(0, size);
}

/** Takes any whole number, or for a narrow type any bigint, modulo the type's range. */
function wrapper({ size, isSigned }: IntegerType): (value: Scalar) => Scalar {
  if (size === 8)
    return isSigned ? (value) => BigInt.asIntN(64, BigInt(value)) : (value) => BigInt.asUintN(64, BigInt(value));
  const unused = 32 - 8 * size;
  const low = (value: Scalar): number => (typeof value === 'bigint' ? Number(BigInt.asIntN(32, value)) : value);
  return isSigned ? (value) => (low(value) << unused) >> unused : (value) => (low(value) << unused) >>> unused;
}

/** Keeps a sign of the bits that a double has no room for, so that rounding it again is as good as rounding once. */
function withStickyBit(value: bigint): number {
  const size = value < 0n ? -value : value;
  const kept = size < 1n << 53n || (size & 0x7ffn) === 0n ? size : (size & ~0x7ffn) | 0x800n;
  return Number(value < 0n ? -kept : kept);
}

export const isTrue = (value: Scalar): boolean => value !== 0 && value !== 0n;

export function converter(from: ScalarType, to: ScalarType, refuse: Refusal): (value: Scalar) => Scalar {
  if (to.kind === 'float') {
    const round = rounder(to);
    return to === DOUBLE || !isWide(from)
      ? (value) => round(Number(value))
      : (value) => round(withStickyBit(value as bigint));
  }
  if (to.kind === 'pointer') return (value) => BigInt.asUintN(64, BigInt(value));
  if (to.isBool) return (value) => Number(isTrue(value));
  const wrap = wrapper(to);
  if (from.kind !== 'float') return wrap;
  const end = 2 ** (8 * to.size - Number(to.isSigned));
  return (value) => {
    const whole = Math.trunc(value as number);
    return whole < end && whole >= (to.isSigned ? -end : 0)
      ? wrap(whole)
      : refuse(`the number does not fit in ${to.name}`);
  };
}

type Operator = (a: number, b: number) => number;

/** JavaScript's operators do the same for two bigints as for two numbers, so these serve both. */
const OPERATORS: Readonly<Record<string, Operator>> = {
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '/': (a, b) => a / b,
  '%': (a, b) => a % b,
  '&': (a, b) => a & b,
  '|': (a, b) => a | b,
  '^': (a, b) => a ^ b,
};

export const COMPARISONS: Readonly<Record<string, (a: Scalar, b: Scalar) => boolean>> = {
  '==': (a, b) => a === b,
  '!=': (a, b) => a !== b,
  '<': (a, b) => a < b,
  '<=': (a, b) => a <= b,
  '>': (a, b) => a > b,
  '>=': (a, b) => a >= b,
};

/** Both operands have `type`. A double has more than twice the digits of the others, so one more rounding is exact. */
export function operator(
  sign: string,
  type: IntegerType | FloatType,
  refuse: Refusal,
): (a: Scalar, b: Scalar) => Scalar {
  const isNarrowProduct = sign === '*' && type.kind === 'integer' && type.size < 8;
  const combine = (isNarrowProduct ? Math.imul : OPERATORS[sign]) as (a: Scalar, b: Scalar) => number;
  const fit = type.kind === 'float' ? rounder(type) : wrapper(type);
  if (type.kind === 'float' || (sign !== '/' && sign !== '%')) return (a, b) => fit(combine(a, b));
  return (a, b) => (isTrue(b) ? fit(combine(a, b)) : refuse('division by zero'));
}

export function shifter(sign: string, type: IntegerType, refuse: Refusal): (a: Scalar, count: Scalar) => Scalar {
  const [wrap, bits] = [wrapper(type), 8 * type.size];
  return (a, count) => {
    if (count < 0 || count >= bits) return refuse(`a shift of ${type.name} must be by 0 to ${bits - 1}`);
    if (typeof a === 'bigint') return wrap(sign === '<<' ? a << BigInt(count) : a >> BigInt(count));
    return wrap(sign === '<<' ? a << Number(count) : type.isSigned ? a >> Number(count) : a >>> Number(count));
  };
}

/** A float gets the fewest digits that tell it from its neighbours. */
export function formatScalar(value: Scalar, type: ScalarType): string {
  if (type.kind === 'pointer') return `0x${value.toString(16)}`;
  if (type.kind === 'integer') {
    if (type.isBool && value < 2) return String(value === 1);
    return type.enumerators?.get(BigInt(value)) ?? String(value);
  }
  const number = value as number;
  if (!Number.isFinite(number)) return Number.isNaN(number) ? 'nan' : number > 0 ? 'inf' : '-inf';
  if (Object.is(number, -0)) return '-0';
  // A whole number that is short enough to read is not replaced by a rounder one.
  if (type === DOUBLE || (Number.isInteger(number) && Math.abs(number) < 1e10)) return String(number);
  const round = rounder(type);
  for (let digits = 1; ; digits++) {
    const shorter = Number(number.toPrecision(digits));
    if (round(shorter) === number) return Math.abs(shorter) < 1e10 ? String(shorter) : shorter.toExponential();
  }
}
