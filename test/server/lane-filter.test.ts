import fc from 'fast-check';
import { parseLaneFilter } from '../../server/accelerator/monitor/lane-filter';

test("a filter's bit operators are exact beyond 32 bits", () => {
  fc.assert(
    fc.property(fc.nat(2 ** 31 - 1), fc.bigInt(0n, 2n ** 42n), (block, mask) => {
      const lane = { wave: { blockIndex: [block, 0, 0] } } as never;
      const index = BigInt(block) * 1024n;
      for (const [sign, value] of Object.entries({ '&': index & mask, '|': index | mask, '^': index ^ mask }))
        expect(parseLaneFilter(`(blockIdx.x * 1024 ${sign} ${mask}) == ${value}`)(lane)).toBe(true);
    }),
  );
});
