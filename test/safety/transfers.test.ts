// A stop does not cut short a write that an attached job is blocked in.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Child, run, scratchDirectory } from '../support/child';
import { connectGdb } from '../support/command-client';
import { SERVER } from '../support/paths';
import { reachesState } from '../support/processes';
import { cpuProgram } from '../support/programs';
import { startServer } from '../support/server';

const program = () => cpuProgram('blocked-writer.c');
const asleep = (pid: number) => Promise.all(readdirSync(`/proc/${pid}/task`).map((tid) => reachesState(+tid, /S/)));

async function blockedJob() {
  const job = new Child([program()]);
  await job.waitFor(/ready/);
  await asleep(job.pid);
  return job;
}

async function expectWhole(job: Child) {
  job.type('');
  expect((await job.finish()).output).toContain('wrote 1048576, read 1048576');
}

test('over two dumps, after which `where` still sees the true stack', async () => {
  const job = await blockedJob();
  for (const name of ['first', 'second']) {
    expect((await run([SERVER, 'dump', String(job.pid), join(scratchDirectory(), name)])).status).toBe(0);
    await asleep(job.pid);
  }
  expect((await run([SERVER, 'where', '--full', String(job.pid)])).output).toMatch(/write .*\n +writer /);
  await expectWhole(job);
});

test('over the stops of gdb, which sees the true stack at each', async () => {
  const job = await blockedJob();
  const gdb = await connectGdb((await startServer(['--attach', ':0', String(job.pid)])).port, program());
  gdb.child.type('continue');
  await asleep(job.pid);
  gdb.child.process.kill('SIGINT');
  await gdb.child.waitFor(/SIGINT[\s\S]*<gdb>/);
  await gdb.transcript('(gdb) thread apply 2 bt\n in writer\n(gdb) detach');
  await expectWhole(job);
});
