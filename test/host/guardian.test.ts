// An attached job outlives a server that is killed outright.
import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, readSync } from 'node:fs';
import { connectLldb } from '../support/command-client';
import { addressOf, attachTo, reachesState } from '../support/processes';
import { cpuProgram } from '../support/programs';
import { RawClient } from '../support/raw-client';

const opener = () => cpuProgram('opener.c', '-no-pie');
const start = () => attachTo([opener(), cpuProgram('library.c', '-shared', '-fPIC')]);
const guardianOf = (pid: number) => Number(readFileSync(`/proc/${pid}/task/${pid}/children`, 'latin1'));

test('a running job then calls a function with a breakpoint, and dlopen', async () => {
  const { job, server } = await start();
  const client = await RawClient.connect(server.port);
  await client.ask(`Z0,${addressOf(opener(), 'open_library')},1`);
  client.send('c');
  await reachesState(job.pid, /S/);
  const guardian = guardianOf(server.pid);
  const held = readdirSync(`/proc/${guardian}/fd`).map((fd) => readlinkSync(`/proc/${guardian}/fd/${fd}`));
  expect(held.filter((name) => name.startsWith('socket'))).toEqual([]);
  process.kill(server.tracer, 'SIGKILL');
  await reachesState(guardian, /Z|gone/);
  job.type('');
  expect(await job.finish()).toEqual({ status: 0, output: expect.stringContaining('opened 1') });
});

test('a job that rests on a breakpoint goes on from it, and past a watchpoint', async () => {
  const { job, server } = await start();
  const lldb = await connectLldb(server.port, opener());
  job.type('');
  const entry = addressOf(opener(), 'open_library');
  await lldb.transcript(`(lldb) b 0x${entry}\n(lldb) watchpoint set variable opened\n(lldb) continue\n open_library`);
  const memory = openSync(`/proc/${job.pid}/mem`, 'r');
  const byte = Buffer.from([0xcc]);
  // Nothing announces that the server has taken its breakpoints out.
  while (byte[0] === 0xcc)
    await new Promise((resolve) => setTimeout(resolve, readSync(memory, byte, 0, 1, Number.parseInt(entry, 16))));
  closeSync(memory);
  await lldb.command('process plugin packet send qC');
  process.kill(server.tracer, 'SIGKILL');
  expect(await job.finish()).toEqual({ status: 0, output: expect.stringContaining('opened 1') });
});
