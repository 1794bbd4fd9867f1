// Stops at every instruction of a chain of calls, prologues and epilogues too, and looks at the callers.
import { join } from 'node:path';
import { scratchDirectory } from '../support/child';
import { connectGdb } from '../support/command-client';
import { lineOf } from '../support/programs';
import { startServer } from '../support/server';
import { type Frame, gdbBacktraces } from './backtraces';
import { callChain } from './call-chain';
import { Cubin, KERNELS } from './cubin';
import { type WarpState, writeDump } from './dump-writer';

const CALL_SITES = [`middle:${lineOf(KERNELS, 'middle')}`, `nested:${lineOf(KERNELS, 'call')}`];
/** What each caller goes on to use after its call. */
const NEEDED = [
  ['depth', 'wide'],
  ['bias', 'in_local', 'me', 'pair'],
];

/** Fewer than the server lists as threads. */
const WARPS_IN_DUMP = 200;

async function backtracesAt(cubin: Cubin, states: WarpState[]): Promise<Frame[][]> {
  let output = '';
  for (let first = 0; first < states.length; first += WARPS_IN_DUMP) {
    const warps = states.slice(first, first + WARPS_IN_DUMP);
    const dump = writeDump(join(scratchDirectory(), 'dump'), [{ cubin, blocks: [warps] }]);
    const gdb = await connectGdb((await startServer(['core', ':0', dump])).port);
    output += (await gdb.command('thread apply all -ascending backtrace full')).replace(/^Thread .*/gm, '@@');
  }
  return gdbBacktraces(output);
}

test('a warp that has run on since its fault shows each value as it was there, or as it is now', async () => {
  const cubin = new Cubin('sm90-debug');
  const inLeaf = callChain('sm90-debug', cubin).filter(({ calls }) => calls.length === 2);
  const errorPc = cubin.find('leaf', 'load')[0];
  const later = inLeaf.filter(({ pc }) => pc >= errorPc);
  const plain = await backtracesAt(cubin, later);
  const faulted = await backtracesAt(
    cubin,
    later.map((state) => ({ ...state, errorPc, exception: 14 })),
  );
  const valuesOf = (frames: Frame[]) =>
    new Map(
      frames.flatMap(({ place, values }) =>
        Object.entries(values).map(([name, value]) => [`${place.split(':')[0]} ${name}`, value]),
      ),
    );
  let compared = 0;
  for (const [i, frames] of faulted.entries()) {
    expect(frames[0].place).toBe(`inlined:${lineOf(KERNELS, 'inlined')}`);
    const [then, now] = [valuesOf(plain[0]), valuesOf(plain[i])];
    for (const [name, value] of valuesOf(frames)) {
      if (value === 'none') continue;
      expect([`${i} ${name} ${then.get(name)}`, `${i} ${name} ${now.get(name)}`]).toContain(`${i} ${name} ${value}`);
      compared++;
    }
  }
  expect(compared).toBeGreaterThan(10 * later.length);
});

test.each(['sm75-debug', 'sm90-debug', 'sm120-debug', 'sm90-rdc'])('%s: callers keep their values', async (fixture) => {
  const cubin = new Cubin(fixture);
  const states = callChain(fixture, cubin);
  const backtraces = await backtracesAt(cubin, states);
  // As the innermost frame, at its call, a caller needs no unwinding.
  const atCalls = cubin.leafCalls.map((address) => backtraces[states.findIndex(({ pc }) => pc === address - 16n)][0]);
  expect(atCalls.map(({ place }) => place)).toEqual(CALL_SITES);
  const { stack, registers } = states.find(({ pc }) => pc === cubin.leafCalls[1] - 16n);
  expect(atCalls[1].values.in_local).toBe([0, 4, 8, 12].map((offset) => stack[registers[1] + offset]).join());

  const wrong = [];
  const inCallees = [...states.entries()].filter(([, { calls }]) => calls.length > 0);
  expect(inCallees.length).toBeGreaterThan(150);
  for (const [index, { pc, calls }] of inCallees) {
    const frames = backtraces[index].filter(({ place }) => !place.startsWith('inlined'));
    expect(frames.slice(1).map(({ place }) => place)).toEqual(CALL_SITES.slice(-calls.length));
    for (const { place, values } of frames.slice(1)) {
      const caller = CALL_SITES.indexOf(place);
      for (const [name, expected] of Object.entries(atCalls[caller].values)) {
        const isRight = values[name] === 'none' ? !NEEDED[caller].includes(name) : values[name] === expected;
        if (!isRight) wrong.push(`at 0x${pc.toString(16)}, ${name} of ${place} is ${values[name]}, not ${expected}`);
      }
    }
  }
  expect(wrong).toEqual([]);
});
