// DWARF 5's typed operations, which ROCm's compiler writes for casts and for values of less than a word.
import fc from 'fast-check';
import { evaluate } from '../../debuginfo/dwarf/evaluate';
import { decodeExpression } from '../../debuginfo/dwarf/expression-codec';
import { NUMBER } from '../../debuginfo/dwarf/typed-value';

/** By their offsets in the unit. */
const TYPES = {
  1: [8n, NUMBER.signed],
  2: [32n, NUMBER.signed],
  3: [32n, NUMBER.unsigned],
  4: [32n, NUMBER.float],
  5: [64n, NUMBER.float],
  6: [64n, NUMBER.unsigned],
};
const UNIT = { addressSize: 8, indexedAddress: (index) => 0x1000n + BigInt(index), baseType: (at) => TYPES[at] };
const parse = (hex: string) => decodeExpression(Buffer.from(hex.replaceAll(' ', ''), 'hex'), UNIT);
const hexOf = (array) => Buffer.from(array.buffer).toString('hex');

/** Every register, and all memory, holds `stored`. */
function resultOf(hex: string, stored = '00'): Buffer {
  const bytes = Buffer.concat([Buffer.from(stored, 'hex')], 8);
  const context = { contents: (_, size) => bytes.subarray(0, size), register: () => bytes.readBigUInt64LE() };
  return evaluate(parse(`${hex} 9f`), context).bytes;
}

test('a global of ROCm 7.0 has a fixed address, which takes no frame to find', () => {
  const location = evaluate(parse('a1 02 9f 9408 30 e902'), {});
  expect(location).toEqual({ kind: 'memory', address: 0x1002n, space: 0n });
});

test.each([
  ['deref_type extends the sign', '30 a6 01 01 a8 02', 'fe', Int32Array.of(-2)],
  ['regval_type', 'a5 07 04 a8 05', '0000c03f', Float64Array.of(1.5)],
  ['const_type', 'a4 04 04 00002040 a8 02', '00', Int32Array.of(2)],
  ['an unsigned word is never negative', '30 a6 08 06 a8 05', 'ffffffffffffffff', Float64Array.of(2 ** 64)],
  ['reinterpret keeps the bits', '30 a6 04 03 a9 04 a8 05', '0000c03f', Float64Array.of(1.5)],
  ['shr fills from the top of the type', '30 a6 04 02 31 25', 'f8ffffff', Int32Array.of(0x7ffffffc)],
  ['an unsigned division', '30 a6 04 03 32 1b', 'feffffff', Int32Array.of(0x7fffffff)],
  ['neg of a float', '30 a6 04 04 1f', '0000c03f', Float32Array.of(-1.5)],
  ['convert to a word', '30 a6 01 01 a8 00', 'fe', BigInt64Array.of(-2n)],
])('%s', (_, hex, stored, expected) => {
  expect(resultOf(hex, stored).toString('hex', 0, expected.byteLength)).toBe(hexOf(expected));
});

test('conversions and products are those of C', () => {
  const property = fc.property(fc.integer(), fc.float({ noNaN: true, noDefaultInfinity: true }), (whole, float) => {
    const product = `30 a6 04 02 a8 04 a4 04 04 ${hexOf(Float32Array.of(float))} 1e`;
    expect(resultOf(product, hexOf(Int32Array.of(whole))).readFloatLE()).toBe(Math.fround(Math.fround(whole) * float));
    expect(resultOf('30 a6 04 02 12 1e', hexOf(Int32Array.of(whole))).readInt32LE()).toBe(Math.imul(whole, whole));
  });
  fc.assert(property);
});

test('what cannot be calculated is refused', () => {
  expect(parse('30 a6 02 09')).toEqual([]);
  expect(() => resultOf('30 a6 04 04 31 24', '0000c03f')).toThrow('takes a float for an integer');
  expect(() => resultOf('30 a6 04 04 a8 02', '0000c07f')).toThrow('no number');
});
