// The values and types of C's constants.
import { DOUBLE, FLOAT, INT, type IntegerType, LONG, type NumberType, UNSIGNED, UNSIGNED_LONG } from './c-types';
import { rounder, type Scalar } from './numbers';
import { ExpressionError } from './syntax';

export interface Literal {
  readonly type: NumberType;
  readonly value: Scalar;
}

const INTEGER = /^(0x[\da-f]+|0b[01]+|0[0-7]*|[1-9]\d*)(u?l{0,2}|l{1,2}u)$/;
const DECIMAL_FLOAT = /^((?:\d+\.\d*|\.\d+)(?:e[+-]?\d+)?|\d+e[+-]?\d+)(f?)$/;
const HEX_FLOAT = /^0x(?=\.?[\da-f])([\da-f]*)\.?([\da-f]*)p([+-]?\d+)(f?)$/;
const ESCAPES: Readonly<Record<string, string>> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

/** It has the first type that holds it. One in decimal is unsigned only by its suffix, or if nothing else will do. */
function integer(digits: string, suffix: string): Literal | undefined {
  const value = BigInt(digits.replace(/^0(?=\d)/, '0o'));
  const isAllowed = (type: IntegerType): boolean =>
    (type.size === 8 || !suffix.includes('l')) &&
    (suffix.includes('u') ? !type.isSigned : type !== UNSIGNED || digits.startsWith('0'));
  const holds = ({ size, isSigned }: IntegerType): boolean => value >> BigInt(8 * size - Number(isSigned)) === 0n;
  const type = [INT, UNSIGNED, LONG, UNSIGNED_LONG].filter(isAllowed).find(holds);
  return type && { type, value: type.size === 8 ? value : Number(value) };
}

function float(value: number, suffix: string | undefined): Literal {
  const type = suffix ? FLOAT : DOUBLE;
  return { type, value: rounder(type)(value) };
}

export function numberLiteral(written: string, at: number): Literal {
  const text = written.toLowerCase();
  const [whole, decimal, hex] = [INTEGER.exec(text), DECIMAL_FLOAT.exec(text), HEX_FLOAT.exec(text)];
  if (decimal) return float(Number(decimal[1]), decimal[2]);
  if (hex) {
    const [, before, after = '', exponent, suffix] = hex;
    return float((Number(`0x${before}${after}`) / 16 ** after.length) * 2 ** Number(exponent), suffix);
  }
  if (DECIMAL_FLOAT.test(text.replace(/l$/, ''))) throw new ExpressionError('cannot calculate with long double', at);
  const literal = whole && integer(whole[1] as string, whole[2] as string);
  if (!literal) throw new ExpressionError(`"${written}" is ${whole ? 'too large' : 'not a number'}`, at);
  return literal;
}

/** Past ASCII its value would depend on the compiler. */
export function characterLiteral(text: string, at: number): Literal {
  const [, plain, hex, octal, letter] =
    /^'(?:([^\\])|\\x([\da-fA-F]+)|\\([0-7]{1,3})|\\([abfnrtv\\'"?]))'$/.exec(text) ?? [];
  const character = plain ?? (letter && (ESCAPES[letter] ?? letter));
  const value = character?.charCodeAt(0) ?? (hex ? Number.parseInt(hex, 16) : Number.parseInt(octal ?? '', 8));
  if (!(value < 128)) throw new ExpressionError(`${text} is not one ASCII character`, at);
  return { type: INT, value };
}
