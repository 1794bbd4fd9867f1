// A wave runs through code that a step would find nothing in. The user must see what stepping would have shown.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { runAheadTo } from '../../server/accelerator/control/run-ahead';
import { scratchDirectory } from '../support/child';
import { connectGdb, gdbOn } from '../support/command-client';
import { hostProgram, kernel, launchOf, lineOf, placeOf } from '../support/programs';
import { withGdb } from '../support/requires';
import { startServer } from '../support/server';
import { altered } from './altered';
import { tourCommand } from './tour';

describe('the address to run to', () => {
  /** An instruction is `kind target`. `stop` has a breakpoint, and `wait` no flow. The lane's caller is at 99. */
  function goalOf(listing: string, rangeEnd?: number) {
    const code = listing.split(', ').map((line) => line.split(' '));
    const flowAt = (pc: bigint) => {
      const [kind = 'wait', target = 0] = code[Number(pc)] ?? [];
      return kind === 'wait' ? undefined : { kind, size: 1, target: BigInt(target) };
    };
    const range = rangeEnd === undefined ? undefined : { start: 0n, end: BigInt(rangeEnd) };
    const goal = runAheadTo({ flowAt, hasBreakpoint: (pc) => code[Number(pc)]?.[0] === 'stop' }, 0n, () => 99n, range);
    return goal === undefined ? undefined : Number(goal);
  }

  test.each([
    ['the end of the range', 'next, next, next, next, next', 4, 4],
    ['where two ways meet', 'next, branch 4, next, jump 5, next, wait', 9, 5],
    ['the branch whose ways leave the range apart', 'next, next, next, branch 7, next, next, next, next', 5, 3],
    ['the branch around a barrier', 'next, next, next, branch 5, wait, next', 9, 3],
    ['the end of a loop', 'next, next, next, branch 0, next', 9, 3],
    ['a breakpoint', 'next, next, next, stop, next', 9, 3],
    ['the callee, in a range', 'next, next, call 4, wait, return', 4, 4],
    ['past a callee that returns', 'next, call 3, wait, branch 5, return, return', undefined, 2],
    ['a callee with a breakpoint', 'next, next, call 4, wait, next, stop, return', undefined, 4],
    ['a callee that calls itself', 'next, next, call 4, wait, branch 6, call 4, return', undefined, 4],
    ['the caller', 'next, branch 3, return, return', undefined, 99],
    ['none for two instructions', 'next, next, wait', 9, undefined],
  ])('is %s', (_, listing, rangeEnd, goal) => expect(goalOf(listing, rangeEnd)).toBe(goal));
});

test.each([
  ['the tour at -O0', () => tourCommand('-O0'), 'monitor break-on-launch on'],
  ['the tour at -O2', () => tourCommand('-O2'), 'monitor break-on-launch on'],
  ['a kernel with a barrier', () => launchOf('exchange', 1, 64), 'tbreak exchange if threadIdx.x == 35'],
])('`next` and `step` through %s show what they do when each instruction is stepped', async (_, command, start) => {
  async function story(...options: string[]) {
    const { gdb } = await gdbOn(command(), ...options);
    await gdb.transcript(`(gdb) ${start}\n(gdb) continue\n block(0,0,0)`);
    const shown: string[] = [];
    while (shown.length < 40) {
      await gdb.command(shown.length % 3 ? 'next' : 'step');
      if (/end of kernel/.test(await gdb.command('frame'))) break;
      shown.push(
        (await gdb.command('monitor where')) + (await gdb.command('monitor registers')).replace(/0x0*7ff\w+/g, 'host'),
      );
    }
    return shown;
  }
  const plain = await story(...altered({ stepsEach: true }));
  expect(plain.length).toBeGreaterThan(3);
  expect(await story()).toEqual(plain);
  expect(await story(...altered({ runsTo: true }))).toEqual(plain);
});

for (const gdbVersion of [13, 18]) {
  withGdb(gdbVersion)(`gdb ${gdbVersion} gets over 8,000 inlined instructions in a few requests`, async () => {
    const [log, host] = [join(scratchDirectory(), 'packets'), hostProgram('launch.c')];
    const server = await startServer(['--packet-log', log, ':0', host, kernel('inlined.c'), 'churning', '3', '1']);
    const gdb = await connectGdb(server.port, host, { gdbVersion });
    const toCall = (block: number) =>
      `(gdb) tbreak ${placeOf('inlined.c', 'start')} if blockIdx.x == ${block}\n(gdb) continue\n(gdb) next\n`;
    await gdb.transcript(`${toCall(0)}(gdb) next\n${lineOf('inlined.c', 'after')} ... @after`);
    await gdb.transcript(`${toCall(1)}(gdb) tbreak ${placeOf('inlined.c', 'inside')}\n(gdb) next\n mix (\n @inside`);
    await gdb.transcript(`${toCall(2)}(gdb) step\n mix (\n TEN_TIMES`);
    expect(readFileSync(log, 'latin1').match(/<- vCont;[sr]/g).length).toBeLessThan(40);
  });
}
