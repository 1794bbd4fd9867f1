import { join } from 'node:path';
import { scratchDirectory } from '../support/child';
import { connectGdb } from '../support/command-client';
import { startServer } from '../support/server';
import { Cubin } from './cubin';
import { writeDump } from './dump-writer';

test('without debug information, `where` names C++ functions as the source does', async () => {
  const cubin = new Cubin('sm90-plain');
  const warp = { pc: cubin.entry('leaf') + 32n, calls: cubin.leafCalls, exception: 14 };
  const dump = writeDump(join(scratchDirectory(), 'dump'), [{ cubin, blocks: [[warp]] }]);
  const gdb = await connectGdb((await startServer(['core', ':0', dump])).port);
  expect(await gdb.command('monitor where')).toMatch(/^ +leaf\+32\n +middle\+\d+\n +nested\+\d+$/m);
});
