import fc from 'fast-check';
import { BytecodeError, runBytecode } from '../../protocol/agent-expression';
import { formatPrintf } from '../../protocol/agent-printf';

const context = { register: () => 7n, read: (_, length) => Buffer.alloc(length), print() {} };
const constant = (value: bigint) => [
  0x25,
  ...Buffer.from(BigInt.asUintN(64, value).toString(16).padStart(16, '0'), 'hex'),
];
const evaluate = (...code: number[]) => BigInt.asIntN(64, runBytecode(Buffer.from([...code, 0x27]), context));

test('signed arithmetic is that of C', () => {
  const number = fc.bigInt(-(2n ** 31n), 2n ** 31n);
  fc.assert(
    fc.property(number, number, (a, b) => {
      const apply = (op: number) => evaluate(...constant(a), ...constant(b), op);
      expect([apply(0x02), apply(0x03), apply(0x04), apply(0x14)]).toEqual([a + b, a - b, a * b, a < b ? 1n : 0n]);
      if (b !== 0n) expect([apply(0x05), apply(0x07)]).toEqual([a / b, a % b]);
    }),
  );
});

test('any bytes either run or are refused, within the step limit', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(0x35), { maxLength: 60 }), (code) => {
      try {
        runBytecode(Buffer.from([...constant(1n), ...constant(2n), ...constant(3n), ...code]), context);
      } catch (error) {
        expect(error).toBeInstanceOf(BytecodeError);
      }
    }),
  );
  expect(() => evaluate(0x21, 0, 0)).toThrow(/more than 100000 steps/);
});

test("printf is C's, for integers and strings", () => {
  const memory = { read: (address: bigint) => Buffer.from('.text\0').subarray(Number(address)) };
  const values = [-5n, -1n, 255n, 42n, 65n, 1n, 1n, 0n, 2n ** 40n];
  expect(String(formatPrintf('%05d %hhu %#x [%-4d] %c %s %.2s %p %ld 100%%\\n', values, memory))).toBe(
    '-0005 255 0xff [42  ] A text te (nil) 1099511627776 100%\n',
  );
});
