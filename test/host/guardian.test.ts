// An attached job outlives a server, and even a tracer, that is killed outright.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { Child } from '../support/child';
import { addressOf, attachTo, reachesState } from '../support/processes';
import { cpuProgram } from '../support/programs';
import { RawClient } from '../support/raw-client';
import { startServer } from '../support/server';
import { attachToAwkward, awkward, changedCode, expectUnharmed } from './support';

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

describe('a stopped job survives, with no time for the guardian to act', () => {
  test.each([
    ['at a breakpoint', () => [`Z0,${addressOf(awkward(), 'crossed')},1`, 'c']],
    ['after a step', () => ['s', 's']],
    [
      'at a watchpoint, with another ahead',
      () => [...['watched', 'turns'].map((name) => `Z2,${addressOf(awkward(), name)},8`), 'c'],
    ],
    ['with a breakpoint that has just been set', () => [`Z0,${addressOf(awkward(), 'crossed')},1`]],
    ['after the server has mapped memory in it', () => ['_M1000,rw']],
  ])('%s', async (_, packets) => {
    const { job, server, client } = await attachToAwkward('plain');
    job.type('');
    for (const packet of packets()) expect(await client.ask(packet)).toMatch(/^(OK|T05|7f)/);
    process.kill(guardianOf(server.tracer), 'SIGKILL');
    process.kill(server.tracer, 'SIGKILL');
    await expectUnharmed(job);
  });
});

test.each([
  ['its pid', 1],
  ['its process group', -1],
])('SIGKILL of the server, by %s, is an ordinary end for a job that keeps passing a breakpoint', async (_, sign) => {
  const job = new Child([awkward(), 'libc']);
  await job.waitFor(/ready/);
  const server = await startServer(['--attach', ':0', String(job.pid)], { detached: true });
  const client = await RawClient.connect(server.port);
  await client.ask(`Z0,${addressOf(awkward(), 'crossed')},1;X3,220027`);
  await client.ask(`Z2,${addressOf(awkward(), 'watched')},8`);
  client.send('c');
  await client.ask('qAttached');
  process.kill(sign * server.process.pid, 'SIGKILL');
  await reachesState(server.tracer, /Z|gone/);
  expect(changedCode(job.pid)).toEqual([]);
  await expectUnharmed(job);
});

test('the signal that a thread was stopped for arrives once, with its value', async () => {
  const { job, server, client } = await attachToAwkward('one-signal');
  job.type('');
  expect(await client.ask('c')).toMatch(/^T30/);
  const guardian = guardianOf(server.tracer);
  // The job would be over before the guardian has acted.
  process.kill(job.pid, 'SIGSTOP');
  process.kill(server.tracer, 'SIGKILL');
  await reachesState(guardian, /Z|gone/);
  process.kill(job.pid, 'SIGCONT');
  await expectUnharmed(job, 1);
});
