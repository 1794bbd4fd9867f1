// Expressions across the lanes of a dump, against what gdb reads in one lane at a time.
import { join } from 'node:path';
import { scratchDirectory } from '../support/child';
import { connectGdb } from '../support/command-client';
import { debugInBatch } from '../support/debug';
import { startServer } from '../support/server';
import { Cubin } from './cubin';
import { writeDump } from './dump-writer';

const cubin = new Cubin('sm90-debug');
const warp = { pc: cubin.find('leaf', 'load')[0], calls: cubin.leafCalls };
const dump = () =>
  writeDump(join(scratchDirectory(), 'dump'), [{ cubin, blocks: [[warp, { ...warp, exception: 14 }]] }]);

test('each frame has the values that gdb shows', async () => {
  const gdb = await connectGdb((await startServer(['core', ':0', dump()])).port);
  await gdb.transcript('(gdb) set $lane = 7');
  for (const [frame, expression] of [
    [0, 'doubled'],
    [1, 'number + table[2] + in_global'],
    [2, 'wide'],
    [3, 'in_local[me & 3] + pair.count'],
    [3, 'tile[me & 63]'],
  ]) {
    const [, value] = /= (-?\d+)\n/.exec(await gdb.command(`frame apply level ${frame} -q print ${expression}`));
    expect(await gdb.monitor(`print ${expression}`)).toMatch(
      new RegExp(`\\(39,0,0\\)\\S* +${value}\n|\\(32,0,0\\)-\\(63,0,0\\) +${value}\n`),
    );
    expect(await gdb.monitor(`find ${expression} == ${value} && threadIdx.x == 39`)).toContain(
      'holds in 1 of 64 lanes',
    );
  }
});

test.each(['gdb', 'lldb'] as const)("%s's companion goes from the fault to one lane after another", async (client) => {
  const output = await debugInBatch(
    client,
    ['--core', dump()],
    ['lane thread 5', 'lane 9', 'lane', 'lanes threadIdx.x / 32'],
  );
  expect(output).toMatch(/thread\(9,0,0\), lane 9 of its wave.*\(0,0,0\)-\(31,0,0\) +0\n/s);
});
