// All lanes of a warp of the stand-in have one stack, so those that differ are played here.
import { CallStacks } from '../../plugins/cuda/live/call-stacks';
import type { DebugApi } from '../../plugins/cuda/live/debug-api';
import type { WarpInfo } from '../../plugins/cuda/live/device-info';

const LIVE = [0, 2, 4, 31];

test.each([
  ['a warp at a time', false],
  ['one by one if the driver refuses a part', true],
])('each lane has its own stack when read %s', (_, refuses) => {
  let [base, singles] = [0x10000, 0];
  const answer = (name: string, [, , slot, lane, level]: readonly number[]) =>
    name === 'readCallDepth' ? lane % 3 : base + 0x1000 * slot + 0x10 * lane + level;
  const api = {
    number(name: string, ...args: number[]) {
      singles++;
      return answer(name, args);
    },
    ask: (name: string, _size: number, ...args: number[]) =>
      Buffer.from(BigUint64Array.of(BigInt(answer(name, args))).buffer),
    askEach: (name: string, calls: number[][]) =>
      refuses ? undefined : BigUint64Array.from(calls, (args) => BigInt(answer(name, args))),
  };
  const stacks = new CallStacks(api as unknown as DebugApi);
  const warps = [0, 1].map((slot) => ({ gpu: 0, sm: 0, slot, live: 0x80000015 }) as WarpInfo);
  const check = (warp: WarpInfo, lane: number) =>
    expect(stacks.read(warp, lane).map(({ returnAddress }) => Number(returnAddress))).toEqual(
      Array.from({ length: lane % 3 }, (_, level) => base + 0x1000 * warp.slot + 0x10 * lane + level),
    );
  for (const warp of warps) for (const lane of LIVE) check(warp, lane);
  expect(singles).toBe(refuses ? 8 : 1);
  base *= 2;
  stacks.forget();
  check(warps[1], 31);
});
