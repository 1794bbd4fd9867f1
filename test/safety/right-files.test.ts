// Clients get the files that a job has mapped, and the server its own, whatever lies at their paths now.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child, run, scratchDirectory } from '../support/child';
import { connectGdb, Gdb } from '../support/command-client';
import { DIST, SERVER } from '../support/paths';
import { hostProgram, kernel, launchOf, placeOf, source } from '../support/programs';
import { RawClient } from '../support/raw-client';
import { asRoot } from '../support/requires';
import { startServer } from '../support/server';

/** Builds the job into `directory`, to be run from `home`. Its library is reached by an absolute link. */
function install(directory: string, home: string, ...flags: string[]): void {
  mkdirSync(directory);
  const gcc = (...args: string[]) =>
    execFileSync('gcc', ['-g', source('caller.c'), ...flags, ...args], { cwd: directory });
  gcc('-DLIBRARY', '-shared', '-fPIC', '-Wl,-soname,libjob.so', '-o', 'libjob.so.1');
  gcc('libjob.so.1', `-Wl,-rpath,${home}`, '-o', 'job');
  symlinkSync(join(home, 'libjob.so.1'), join(directory, 'libjob.so'));
}

async function startJob(where: 'in a container' | 'upgraded' | 'deleted') {
  const [home, other] = ['home', 'other'].map((name) => join(scratchDirectory(), name));
  const isContained = where === 'in a container';
  install(isContained ? other : home, home);
  install(isContained ? home : other, home, '-DIMPOSTOR');
  const contained = ['unshare', '--mount', 'sh', '-c', 'mount --bind "$0" "$1" && exec "$1/job"', other, home];
  const job = new Child(isContained ? contained : [join(home, 'job')]);
  await job.waitFor(/ready/);
  if (!isContained) rmSync(home, { recursive: true });
  if (where === 'upgraded') renameSync(other, home);
  return job;
}

describe.each(['gdb', 'lldb-22'])("`debug --attach` gives %s the job's own program and library", (client) => {
  for (const where of ['in a container', 'upgraded', 'deleted'] as const) {
    asRoot(where, async () => {
      const job = await startJob(where);
      const session = new Child([SERVER, 'debug', '--with', client, '--attach', String(job.pid)]);
      session.process.stdin.end('bt\ndetach\nquit\n');
      const { output } = await session.finish();
      expect(output).toMatch(new RegExp(`await_input.*\\s*.*${placeOf('caller.c', 'library')}`));
      expect(output).toMatch(new RegExp(`main.*\\s*.*${placeOf('caller.c', 'program')}`));
      expect(output).not.toContain('impostor');
    });
  }
});

test('without the right to open a replaced library, gdb gets no symbols of it, and never those of the new one', async () => {
  const job = await startJob('upgraded');
  const prefix = process.getuid() === 0 ? ['setpriv', '--bounding-set=-sys_admin,-checkpoint_restore'] : [];
  const server = await startServer(['--attach', ':0', String(job.pid)], { prefix });
  const gdb = await connectGdb(server.port);
  await gdb.transcript('(gdb) info sharedlibrary\n No ...libjob.so.1 (deleted)\n(gdb) info line main\n caller.c');
  expect(await gdb.command('info functions impostor')).not.toContain('caller.c');
});

test('a server whose package is upgraded goes on with the files that it started with', async () => {
  const installed = join(scratchDirectory(), 'dist');
  cpSync(DIST, installed, { recursive: true });
  const server = new Child([join(installed, 'accel-server'), '--multi', ':0']);
  const port = Number((await server.waitFor(/port (\d+)\n/))[1]);
  const scripts = readdirSync(installed).filter((name) => name.startsWith('late-'));
  for (const name of [...scripts, 'mock.node', 'libmockaccel-debug.so', 'accel-guardian']) {
    rmSync(join(installed, name));
    writeFileSync(join(installed, name), 'of another version');
  }
  const job = new Child([hostProgram('worker-host.c'), kernel('kernels.c')]);
  await job.waitFor(/ready/);
  const client = await RawClient.connect(port);
  expect(await client.ask(`vAttach;${job.pid.toString(16)}`)).toMatch(/^T05/);
  await client.close();
  const gdb = await connectGdb(port, hostProgram('worker-host.c'));
  await gdb.transcript(`(gdb) break ${placeOf('kernels.c', 'fill')}\n(gdb) continue\n hit Breakpoint 1, fill`);
});

test("a crash's trace names source files", async () => {
  const plugin = join(scratchDirectory(), 'plugin.cjs');
  const start = '(host) => (setImmediate(() => host.readMemory(0n, 1)), { stop() {} })';
  writeFileSync(plugin, `exports.plugin = { ...require('${source('../plugins/twin.cjs')}').plugin, start: ${start} };`);
  const { status, output } = await run([SERVER, '--plugin', plugin, ':0', '/bin/true']);
  expect([status, output]).toEqual([1, expect.stringMatching(/ at .*\(server\/host\/process-memory\.ts:\d+:\d+\)/)]);
});

test("after gdb's own attach to a running kernel, the lane and the main thread each have their own frames", async () => {
  const command = launchOf('spin', 1, 32);
  const job = new Child(command);
  const gdb = new Gdb(command[0]);
  await gdb.command(`target extended-remote :${(await startServer(['--multi', ':0'])).port}`);
  await job.waitFor(/spinning/);
  await gdb.transcript(`(gdb) attach ${job.pid}\n(gdb) backtrace\n spin (`);
  await gdb.transcript('(gdb) thread 2\n(gdb) backtrace\n in main (');
});
