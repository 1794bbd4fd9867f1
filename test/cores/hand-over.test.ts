// Under `accel-server run`, a Node that is gone, fails, hangs or is signalled as it starts costs only the report.
import { chmodSync, copyFileSync, cpSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child, run, scratchDirectory } from '../support/child';
import { DIST, SERVER } from '../support/paths';
import { cpuProgram } from '../support/programs';
import { asRoot } from '../support/requires';
import { unprivileged } from './support';

const night = cpuProgram('night.c');
const RUNTIME = join(DIST, 'libmockaccel.so');
const UNWATCHED = 'accel-server: the job runs unwatched: its watcher could not start\n';
const CHURNS = [cpuProgram('restless.c'), 'churns', RUNTIME];
const REPORTED = { status: 'SIGSEGV', output: expect.stringContaining('Fatal signal SIGSEGV') };
const afterLine = (script: string, ...args: string[]) => ['sh', '-c', `echo ready; read x; ${script}`, ...args];

/** Starts a job from a copy of the launcher, v1, through a link. Its script is `script`. */
async function startCopy(args: string[], script = '') {
  const cwd = scratchDirectory();
  cpSync(SERVER, join(cwd, 'v1/accel-server'));
  writeFileSync(join(cwd, 'v1/accel-server.cjs'), script);
  symlinkSync('v1', join(cwd, 'current'));
  const job = new Child(['current/accel-server', 'run', '--dump=none', ...args], { cwd });
  await job.waitFor(/ready/);
  const finish = () => {
    job.type('');
    return job.finish();
  };
  return { cwd, finish, remove: () => rmSync(join(cwd, 'v1'), { recursive: true }) };
}

const SERVER_SCRIPT = `require(${JSON.stringify(`${SERVER}.cjs`)})`;

test.each([
  ['exits', 'process.exit(1)'],
  ['is signalled', "process.kill(process.pid, 'SIGUSR2')"],
  ['hangs', 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0)'],
])('if Node %s, threads and children that load libraries are unharmed', async (_, script) => {
  const { status, output } = await (await startCopy(CHURNS, script)).finish();
  expect([status, output.replace(UNWATCHED, '')]).toEqual([0, 'ready\nunharmed\n']);
  expect(output).toContain(UNWATCHED);
});

test.each([
  ['transfers', [cpuProgram('pestered.c'), 'transfers', RUNTIME]],
  ['has LeakSanitizer', [cpuProgram('night.c', '-fsanitize=leak'), 'waits']],
])('if the package is removed, a job that %s is let go unharmed', async (_, command) => {
  const { finish, remove } = await startCopy(afterLine('exec "$@" </dev/null', 'sh', ...command));
  remove();
  expect(await finish()).toEqual({ status: 0, output: expect.stringMatching(/has been removed.*unharmed/s) });
});

test('a job gets its fault then', async () => {
  const { finish, remove } = await startCopy(afterLine('exec "$0" crashes', night));
  remove();
  expect(await finish()).toEqual({ status: 'SIGSEGV', output: expect.stringContaining('has been removed') });
});

test('--timeout still ends every process, also one that is born later and ignores SIGTERM', async () => {
  const script = '"$0" crashes; (trap "" TERM; exec sleep 100) & wait';
  const { finish } = await startCopy(['--timeout=1', ...afterLine(script, night)], 'process.exit(1)');
  // The child has its streams, so this awaits that too.
  expect(await finish()).toEqual({ status: 'SIGTERM', output: expect.stringContaining(UNWATCHED) });
}, 60_000);

asRoot('a set-user-ID program still has its privileges', async () => {
  const options = unprivileged();
  copyFileSync('/usr/bin/id', join(options.cwd, 'id'));
  chmodSync(join(options.cwd, 'id'), 0o4755);
  const job = new Child(['dist/accel-server', 'run', ...afterLine('./id -u; ./id -u')], options);
  await job.waitFor(/ready/);
  rmSync(join(options.cwd, 'dist'), { recursive: true });
  job.type('');
  expect((await job.finish()).output.replace(/^accel-server: .*\n/gm, '')).toBe('ready\n0\n0\n');
});

asRoot('near a limit on threads the job gets its fault', async () => {
  // A user of its own, since the limit counts all of a user's threads.
  const options = { ...unprivileged(), uid: 1_000_000 + process.pid };
  copyFileSync(night, join(options.cwd, 'night'));
  const result = await run(['bash', '-c', 'ulimit -u 7; exec dist/accel-server run ./night crashes'], options);
  expect(result).toEqual({ status: 'SIGSEGV', output: expect.stringContaining(UNWATCHED) });
});

test('where no file can be written, the fault is still reported', async () => {
  const command = ['sh', '-c', 'ulimit -f 0; exec "$@"', 'sh', SERVER, 'run', '--dump=none', night, 'crashes'];
  expect(await run(command, { cwd: scratchDirectory() })).toEqual(REPORTED);
});

test('after an upgrade into another directory, the new version writes the report', async () => {
  const { cwd, finish, remove } = await startCopy(afterLine('exec "$0" crashes', night));
  rmSync(join(cwd, 'current'));
  symlinkSync(DIST, join(cwd, 'current'));
  remove();
  expect(await finish()).toEqual(REPORTED);
});

test("a version that does not know the sentry's record leaves the job alone", async () => {
  const script = `
    const path = '/proc/self/fd/' + process.argv[3].split('=')[1], fs = require('fs');
    fs.writeFileSync(path, JSON.stringify({ ...JSON.parse(fs.readFileSync(path)), version: 0 }));
    ${SERVER_SCRIPT}`;
  const { finish } = await startCopy(afterLine('exec "$0" crashes', night), script);
  expect(await finish()).toEqual({ status: 'SIGSEGV', output: expect.stringMatching(/cannot take over.*unwatched/s) });
});

test('a SIGUSR1 before our script has run opens no inspector', async () => {
  // Node acts on it between two turns of its event loop at the latest.
  const script = `process.kill(process.pid, 'SIGUSR1'); require('fs').readFile(__filename, () => ${SERVER_SCRIPT})`;
  const { cwd, finish } = await startCopy(afterLine('exec "$0" crashes', night), script);
  const [watched, ordinary] = [await finish(), await run(['v1/accel-server', '--version'], { cwd })];
  expect([watched, ordinary.status]).toEqual([REPORTED, 0]);
  expect(watched.output + ordinary.output).not.toContain('Debugger listening');
});
