// The stories of a full device, on the stand-in for libcuda.
import { truncateSync } from 'node:fs';
import { join } from 'node:path';
import { scaleSuite, whereText } from '../device/scale';
import { connectUser } from '../device/user';
import { scratchDirectory } from '../support/child';
import { lineOf, placeOf } from '../support/programs';
import { startServer } from '../support/server';
import { Cubin, KERNELS } from './cubin';
import { writeDump } from './dump-writer';
import { type Scenario, standIn } from './stand-in';

const HEAP = '0x7fd000000000';
const FULL = { blocks: 264, warpsPerBlock: 32 };
const SIZE = { blocks: FULL.blocks, threads: 32 * FULL.warpsPerBlock };
const at = (name: string, mark: string) => `${name} ${placeOf(KERNELS, mark)}`;

function job(scenario: Scenario) {
  const { command, env } = standIn(scenario);
  return { command, env, serve: (...args: string[]) => startServer(args, { env }), result: /kernel status 0/ };
}

scaleSuite({
  // Each lane's condition takes several calls of the API, so this is an eighth of the GPU.
  grid: async () => ({
    ...job({ ...FULL, blocks: 33 }),
    ...SIZE,
    blocks: 33,
    place: placeOf(KERNELS, 'barrier'),
    index: 'me',
    isInBlock: true,
  }),
  // The stand-in's warps move only under a debugger.
  spin: async () => ({
    ...job({ ...FULL, effect: 'spin' }),
    ...SIZE,
    ready: /launched/,
    frames: [`nested kernels.cu:${lineOf(KERNELS, 'first') - 2}`],
    release: ({ assign }) => assign(`*(int *) ${HEAP}`, '0'),
  }),
  modules: async () => ({ ...job({ extraModules: 200, warpsPerBlock: 1 }), place: placeOf(KERNELS, 'barrier') }),
});

test('lldb waits for `where` while the stack of each lane of a full GPU is read', async () => {
  const { command, serve } = job({ ...FULL, effect: 'spin' });
  const { client, monitor } = await connectUser('lldb', (await serve(':0', ...command)).port, command[0]);
  await client.transcript(`(lldb) b ${placeOf(KERNELS, 'inlined')}\n(lldb) continue\n stop reason = breakpoint`);
  const frames = [at('inlined', 'inlined'), at('leaf', 'leaf'), at('middle', 'middle'), at('nested', 'call')];
  expect(await monitor('where')).toContain(whereText(SIZE.blocks, SIZE.threads, frames));
});

test('a large dump is announced before it is read, and a small one is not', async () => {
  const cubin = new Cubin('sm90-plain');
  const dump = writeDump(join(scratchDirectory(), 'dump'), [{ cubin, blocks: [[{ pc: cubin.entry('nested') }]] }]);
  expect((await startServer(['core', ':0', dump])).output.all).not.toContain('Reading');
  truncateSync(dump, 1 << 30);
  expect((await startServer(['core', ':0', dump])).output.all).toMatch(/^Reading .*dump \(1024 MiB\)\.\.\.\n/);
});
