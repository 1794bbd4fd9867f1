import fc from 'fast-check';
import { Breakpoints } from '../../plugins/cuda/live/breakpoints';

/** It moves a breakpoint to the next multiple of 32, declines those at 64, and has all code on these GPUs. */
function fakeDriver(gpus = [0, 1]) {
  const set = new Set<string>();
  const adjust = (address: bigint) => (address + 31n) & ~31n;
  const call = (name: string, gpu: number, address: bigint, answer?: Buffer) => {
    if (name === 'getAdjustedCodeAddress') return void answer.writeBigUInt64LE(adjust(address));
    if (name === 'unsetBreakpoint') return void expect(set.delete(`${gpu} ${address}`)).toBe(true);
    if (address === 64n) return 'declined';
    expect(set).not.toContain(`${gpu} ${address}`);
    return void set.add(`${gpu} ${address}`);
  };
  const breakpoints = new Breakpoints(
    { refusalOf: call, attempt: call } as never,
    { gpusWith: () => gpus } as never,
    () => {},
  );
  return { set, adjust, breakpoints };
}

test('after any changes the driver has each breakpoint once, and a hit leads back to one that is wanted', () => {
  const addresses = fc.uniqueArray(fc.integer({ min: 0, max: 12 }).map((i) => BigInt(16 * i)));
  const property = fc.property(fc.array(addresses), (rounds) => {
    const { set, adjust, breakpoints } = fakeDriver();
    for (const wanted of rounds) {
      breakpoints.plant(new Set(wanted));
      const sites = wanted.map(adjust).filter((site) => site !== 64n);
      expect(set).toEqual(new Set(sites.flatMap((site) => [`0 ${site}`, `1 ${site}`])));
      expect(breakpoints.arePlanted(new Set(wanted))).toBe(true);
      for (const site of sites)
        expect(wanted.filter((each) => adjust(each) === site)).toContain(breakpoints.hitAt(site));
    }
  });
  fc.assert(property);
});

test('a GPU that loads the same code later gets its breakpoints too', () => {
  const gpus = [0];
  const { set, breakpoints } = fakeDriver(gpus);
  const wanted = new Set([16n, 32n]);
  breakpoints.plant(wanted);
  gpus.push(1);
  breakpoints.codeLoaded();
  expect(breakpoints.arePlanted(wanted)).toBe(false);
  breakpoints.plant(wanted);
  expect([set, breakpoints.arePlanted(wanted)]).toEqual([new Set(['0 32', '1 32']), true]);
});
