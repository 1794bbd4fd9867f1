// The sentry of `accel-server run`: that it needs no Node for a healthy job, and that nothing is lost when it calls that.
import {
  chmodSync,
  copyFileSync,
  cpSync,
  readFileSync,
  readlinkSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import type { HostProgram, RuntimeBreakpoint } from '../../plugins/api';
import { BUILT_IN_PLUGINS } from '../../plugins/built-in';
import { Child, run, scratchDirectory } from '../support/child';
import { DIST, ROOT, SERVER } from '../support/paths';
import { becomesIdle, reachesState, stateOf } from '../support/processes';
import { cpuProgram, hostProgram, kernel, placeOf } from '../support/programs';
import { asRoot } from '../support/requires';
import { tracerOf, unprivileged } from './support';

const restless = cpuProgram('restless.c');
const night = cpuProgram('night.c');
const RUNTIME = join(DIST, 'libmockaccel.so');
const UNHARMED = { status: 0, output: 'ready\nunharmed\n' };
const FAULT = { status: 'SIGSEGV', output: expect.stringMatching(`Fatal signal SIGSEGV.*0x40.*\n  store night.c`) };

const start = (...args: string[]) => new Child([SERVER, 'run', '--dump=none', ...args], { cwd: scratchDirectory() });
const tracerProgram = (pid: number) => readlinkSync(`/proc/${tracerOf(pid)}/exe`);

test('threads, children and libraries start no Node, and the one that a runtime starts harms none of them', async () => {
  const job = start('--out', 'a/b', '--timeout=1000', restless, 'churns', RUNTIME);
  await job.waitFor(/ready/);
  expect(tracerProgram(job.pid)).toBe(SERVER);
  job.type('');
  expect(await job.finish()).toEqual(UNHARMED);
});

test.each(['queues', 'transfers'])('a job that %s amid signals is unharmed while Node comes', async (scenario) => {
  const result = await start(cpuProgram('pestered.c'), scenario, RUNTIME).finish();
  expect(result).toEqual({ status: 0, output: 'unharmed\n' });
});

test('it knows the library and the first call of each plugin', () => {
  const signs = readFileSync(join(ROOT, 'native/sentry/signs.h'), 'utf8');
  const listed = (array: string): string[] => JSON.parse(`[${new RegExp(`${array}\\[] = {([^}]*)}`).exec(signs)[1]}]`);
  for (const plugin of BUILT_IN_PLUGINS) {
    const breakpoints: RuntimeBreakpoint[] = [];
    const addBreakpoint = (breakpoint: RuntimeBreakpoint) => void breakpoints.push(breakpoint);
    plugin.start({ pid: process.pid, findSymbol() {}, files: () => [], addBreakpoint } as unknown as HostProgram);
    expect(breakpoints).not.toEqual([]);
    for (const { location } of breakpoints) {
      const { library, function: symbol } = location as { library: string; function: string };
      expect(listed('kLibraries')).toContain(library);
      expect(listed('kSymbols')).toContain(symbol);
    }
  }
});

test.each(['calls', 'isolates'])(
  "a device's fault is caught in a child whose thread %s a library late",
  async (how) => {
    const command = [restless, how, hostProgram('launch.c', '-shared', '-fPIC'), kernel('crash.c'), 'crash', '3', '64'];
    const { output } = await start('sh', '-c', 'env -i "$@"; echo over', 'sh', ...command).finish();
    expect(output).toMatch(new RegExp(`Device fault.*\n  poke ${placeOf('crash.c', 'poke')}[^]*over`));
  },
);

test("so is a static program's fault", async () => {
  expect(await start(cpuProgram('night.c', '-static', '-Wl,--no-warnings'), 'crashes').finish()).toEqual(FAULT);
});

test('a stopped process stays so, and a waiting one goes on waiting, while Node comes for another', async () => {
  const script = '"$0" waits <&3 & echo pid $!; read line <go; "$0" crashes; echo over; wait';
  const cwd = scratchDirectory();
  await run(['mkfifo', 'go'], { cwd });
  const job = new Child([SERVER, 'run', '--dump=none', 'sh', '-c', `exec 3<&0; ${script}`, night], { cwd });
  const pid = Number((await job.waitFor(/(?=[\s\S]*ready)[\s\S]*pid (\d+)/))[1]);
  process.kill(pid, 'SIGSTOP');
  await reachesState(pid, /t/);
  job.type('');
  writeFileSync(join(cwd, 'go'), '\n');
  await job.waitFor(/over/);
  await becomesIdle(tracerOf(pid));
  expect([stateOf(pid), tracerProgram(pid)]).toEqual(['t', expect.stringContaining('node')]);
  process.kill(pid, 'SIGCONT');
  expect(await job.finish()).toEqual({ status: 0, output: expect.stringMatching(/over\nunharmed\n$/) });
});

test('a report has threads as they were before the sentry stopped them', async () => {
  const { output } = await start('--timeout=0.5', 'sh', '-c', 'sleep 100 & while :; do :; done').finish();
  expect([output, output]).toEqual([expect.stringContaining('nanosleep'), expect.not.stringContaining('stopped')]);
});

asRoot('a child that is not dumpable stays so, and is unharmed', async () => {
  const options = unprivileged();
  copyFileSync(restless, join(options.cwd, 'restless'));
  const command = ['dist/accel-server', 'run', './restless', 'hides', 'dist/libmockaccel.so'];
  expect(await run(command, options)).toEqual({ status: 0, output: 'unharmed\n' });
});

asRoot('a process with another root is followed, and with the /proc of another namespace none is', async () => {
  const root = scratchDirectory();
  const libraries = (await run(['ldd', night])).output.match(/\/\S+/g);
  for (const path of [night, ...libraries]) cpSync(path, join(root, path), { dereference: true });
  // Outside the new root it leads nowhere.
  const loader = join(root, libraries.at(-1));
  renameSync(loader, join(root, 'loader'));
  symlinkSync('/loader', loader);
  const job = start('chroot', root, night, 'waits');
  await job.waitFor(/ready/);
  expect(tracerProgram(job.pid)).toBe(SERVER);
  job.process.kill('SIGABRT');
  expect(await job.finish()).toEqual({ status: 'SIGABRT', output: expect.stringContaining('Fatal signal SIGABRT') });
  const { output } = await run(['unshare', '-pf', SERVER, 'run', 'echo', 'ran']);
  expect(output).toMatch(/another pid namespace\n.*unwatched.*\nran\n$/);
});

test('a `node` that only starts the real one is started first', async () => {
  const cwd = scratchDirectory();
  writeFileSync(join(cwd, 'node'), `#!/bin/sh\n${process.execPath} "$@"; exit`);
  chmodSync(join(cwd, 'node'), 0o755);
  expect(await run([SERVER, 'run', '--dump=none', night, 'crashes'], { cwd, env: { PATH: cwd } })).toEqual(FAULT);
});
