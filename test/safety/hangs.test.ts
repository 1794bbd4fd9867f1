// A thread or a process that does not play along holds up neither the session nor the job.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { attachToAwkward, awkward, expectUnharmed, tracerOf } from '../host/support';
import { run, scratchDirectory } from '../support/child';
import { connectGdb, connectLldb } from '../support/command-client';
import { SERVER } from '../support/paths';
import { addressOf, attachTo, listThreads, reachesState } from '../support/processes';
import { GDB_FEATURES, stopFields } from '../support/raw-client';
import { asRoot } from '../support/requires';

describe('a main thread that cannot stop', () => {
  const STUCK = /cannot stop: state D \(disk sleep\) in \w+/;

  test('is named to gdb, with where it waits, and the others are shown', async () => {
    const { job, server } = await attachTo([awkward(), 'stuck']);
    expect(server.output.all).toMatch(new RegExp(`thread ${job.pid} \\(awkward\\) cannot be stopped: state D`));
    const gdb = await connectGdb(server.port, awkward());
    const threads = await gdb.command('info threads');
    expect(threads).toMatch(new RegExp(`${STUCK.source}.*vfork`));
    expect(threads).toMatch(/\* .*"healthy"/);
    await gdb.transcript('(gdb) backtrace\n healthy\n(gdb) detach\n detached');
    expect(await server.exited).toBe(0);
    await expectUnharmed(job);
  });

  test('is named to lldb', async () => {
    const { server } = await attachTo([awkward(), 'stuck']);
    expect(await (await connectLldb(server.port, awkward())).command('thread list')).toMatch(STUCK);
  });

  test('has a child in its memory, which lives through a breakpoint', async () => {
    const { job, server } = await attachTo([awkward(), 'stuck']);
    const gdb = await connectGdb(server.port, awkward());
    job.type('');
    await gdb.transcript('(gdb) break crossed if is_done == 7\n(gdb) continue\n exited normally');
    await expectUnharmed(job);
  });

  test('takes breakpoints once it has woken', async () => {
    const { job, client } = await attachToAwkward('stuck');
    await client.ask('QPassSignals:14');
    await client.ask(`Z0,${addressOf(awkward(), 'is')},1`);
    job.type('');
    expect(await client.ask('vCont;c')).toContain('swbreak');
  });

  test('is let go when it wakes after the detach, and can be attached to again before', async () => {
    const { job, client } = await attachToAwkward('stuck', GDB_FEATURES, '--multi');
    expect(await client.ask('D')).toBe('OK');
    expect(await client.ask(`vAttach;${job.pid.toString(16)}`)).toMatch(/^T/);
    expect(await listThreads(client)).toHaveLength(3);
    expect([await client.ask('D'), await client.ask('qfThreadInfo')]).toEqual(['OK', 'l']);
    await expectUnharmed(job);
  });
});

// Only root may have the kernel's own accesses wait for a page.
asRoot('a thread whose first stop is long in coming runs after it', async () => {
  const { job, client } = await attachToAwkward('slow-thread');
  job.type('');
  expect(await client.ask('vCont;c')).toMatch(/^W00/);
  await expectUnharmed(job);
});

test('the exit of one process does not answer the step of a thread of another', async () => {
  const { job, client } = await attachToAwkward('ranks', `${GDB_FEATURES};fork-events+`);
  const crossed = addressOf(awkward(), 'crossed');
  job.type('');
  const { fork, thread } = stopFields(await client.ask('vCont;c'));
  const child = Number.parseInt(fork.slice(1), 16);
  await client.ask(`Z0,${crossed},1`);
  process.kill(child, 'SIGKILL');
  await reachesState(child, /Z|gone/);
  while ((await client.ask(`T${fork}`)) === 'OK');
  await client.ask('QPassSignals:14');
  // Its breakpoints are not the parent's.
  expect([await client.ask(`Hg${fork}`), await client.ask(`z0,${crossed},1`)]).toEqual(['OK', 'OK']);
  expect(await client.ask(`vCont;s:${thread}`)).toMatch(/^T/);
  expect(await client.ask('vCont;c')).toBe(`X09;process:${child.toString(16)}`);
  expect(await client.ask('vCont;c')).toContain('swbreak');
});

test("a plugin's call that takes too long is finished, not rewound, even after a detach", async () => {
  const plugin = join(scratchDirectory(), 'plugin.cjs');
  const start = "(host) => { host.callFunction(host.findSymbol('slow_call'), 50); }";
  writeFileSync(
    plugin,
    `exports.plugin = { ...require('${resolve('test/plugins/twin.cjs')}').plugin, start: ${start} };`,
  );
  const { job, server, client } = await attachToAwkward('plain', GDB_FEATURES, '--plugin', plugin);
  expect(server.output.all).toContain('did not return');
  expect(await client.ask('D')).toBe('OK');
  await client.close();
  await server.waitFor(new RegExp(`waiting for thread ${job.pid}`));
  await job.waitFor(/in the call/);
  job.type('');
  expect(await server.exited).toBe(0);
  expect(tracerOf(job.pid)).toBe(0);
  await expectUnharmed(job);
});

test('a FIFO in the place of a dump is refused at once', async () => {
  const fifo = join(scratchDirectory(), 'fifo');
  execFileSync('mkfifo', [fifo]);
  expect(await run([SERVER, 'core', ':0', fifo])).toEqual({
    status: 1,
    output: expect.stringContaining('not a regular file'),
  });
});
