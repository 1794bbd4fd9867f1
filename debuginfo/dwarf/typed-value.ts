// The values of DWARF 5's typed stack. A value without a type is a 64-bit word.
import { FormatError } from '../errors';
import { OP } from './constants';

/** How a base type's bits are read. In an operation a type is two operands: its size in bits, and one of these. */
export const NUMBER = { unsigned: 0n, signed: 1n, float: 2n } as const;
export type BaseType = readonly [bits: bigint, reading: bigint];

export interface TypedValue {
  readonly kind: 'typed';
  readonly type: BaseType;
  /** A number for a floating-point type. */
  readonly value: bigint | number;
}

const isFloat = ([, reading]: BaseType): boolean => reading === NUMBER.float;
const scratch = new DataView(new ArrayBuffer(8));

/** Rounds, truncates or wraps, as a cast in C does. */
export function convertTo(type: BaseType, value: bigint | number): TypedValue {
  const [bits, reading] = type;
  if (isFloat(type)) return { kind: 'typed', type, value: bits === 32n ? Math.fround(Number(value)) : Number(value) };
  if (!Number.isFinite(Number(value))) throw new FormatError('a DWARF expression converts what is no number');
  const whole = typeof value === 'bigint' ? value : BigInt(Math.trunc(value));
  return {
    kind: 'typed',
    type,
    value: (reading === NUMBER.signed ? BigInt.asIntN : BigInt.asUintN)(Number(bits), whole),
  };
}

export function fromBits(type: BaseType, bits: bigint): TypedValue {
  if (!isFloat(type)) return convertTo(type, bits);
  scratch.setBigUint64(0, bits, true);
  return convertTo(type, type[0] === 32n ? scratch.getFloat32(0, true) : scratch.getFloat64(0, true));
}

/** A signed integer is extended. */
export function toBits({ type: [bits], value }: TypedValue): bigint {
  if (typeof value === 'bigint') return BigInt.asUintN(64, value);
  scratch.setBigUint64(0, 0n);
  if (bits === 32n) scratch.setFloat32(0, value, true);
  else scratch.setFloat64(0, value, true);
  return scratch.getBigUint64(0, true);
}

function nonzero(value: bigint): bigint {
  if (value === 0n) throw new FormatError('a DWARF expression divides by zero');
  return value;
}

const shiftCount = (value: bigint): bigint => (value < 0n || value > 64n ? 64n : value);

const COMPARISONS: Readonly<Record<number, (a: bigint | number, b: bigint | number) => boolean>> = {
  [OP.eq]: (a, b) => a === b,
  [OP.ge]: (a, b) => a >= b,
  [OP.gt]: (a, b) => a > b,
  [OP.le]: (a, b) => a <= b,
  [OP.lt]: (a, b) => a < b,
  [OP.ne]: (a, b) => a !== b,
};

const ON_INTEGERS: Readonly<Record<number, (a: bigint, b: bigint, bits: number) => bigint>> = {
  [OP.and]: (a, b) => a & b,
  [OP.div]: (a, b) => a / nonzero(b),
  [OP.minus]: (a, b) => a - b,
  [OP.mod]: (a, b) => a % nonzero(b),
  [OP.mul]: (a, b) => a * b,
  [OP.or]: (a, b) => a | b,
  [OP.plus]: (a, b) => a + b,
  [OP.shl]: (a, b) => a << shiftCount(b),
  [OP.shr]: (a, b, bits) => BigInt.asUintN(bits, a) >> shiftCount(b),
  [OP.shra]: (a, b, bits) => BigInt.asIntN(bits, a) >> shiftCount(b),
  [OP.xor]: (a, b) => a ^ b,
};

const ON_FLOATS: Readonly<Record<number, (a: number, b: number) => number>> = {
  [OP.div]: (a, b) => a / b,
  [OP.minus]: (a, b) => a - b,
  [OP.mul]: (a, b) => a * b,
  [OP.plus]: (a, b) => a + b,
};

export type StackNumber = bigint | TypedValue;

export const isBinary = (code: number): boolean => code in ON_INTEGERS || code in COMPARISONS;

/** Words are signed in a division or a comparison, and otherwise not. Beside a typed value a word takes its type. */
export function combine(code: number, a: StackNumber, b: StackNumber): StackNumber {
  const type = typeof a === 'object' ? a.type : typeof b === 'object' ? b.type : undefined;
  const [compare, onIntegers, onFloats] = [COMPARISONS[code], ON_INTEGERS[code], ON_FLOATS[code]];
  const read = (each: StackNumber): bigint | number => {
    if (type) return convertTo(type, typeof each === 'object' ? each.value : each).value;
    return compare || code === OP.div ? BigInt.asIntN(64, each as bigint) : (each as bigint);
  };
  const [x, y] = [read(a), read(b)];
  if (compare) return BigInt(compare(x, y));
  const result =
    typeof x === 'bigint' ? onIntegers?.(x, y as bigint, Number(type?.[0] ?? 64n)) : onFloats?.(x, y as number);
  if (result === undefined) throw new FormatError('a DWARF expression takes a float for an integer');
  return type ? convertTo(type, result) : BigInt.asUintN(64, result as bigint);
}

/** `abs`, `neg` or `not`. */
export function transform(code: number, operand: StackNumber): StackNumber {
  if (code === OP.not) return combine(OP.xor, operand, BigInt.asUintN(64, -1n));
  const value = typeof operand === 'object' ? operand.value : BigInt.asIntN(64, operand);
  const result = code === OP.neg || value < 0 ? -value : value;
  return typeof operand === 'object' ? convertTo(operand.type, result) : BigInt.asUintN(64, result as bigint);
}
