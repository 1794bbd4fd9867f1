// Host stacks, from files in the states that users have them in.
import { execFileSync } from 'node:child_process';
import { chmodSync, copyFileSync, cpSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { keyOf } from '../../server/report/samples';
import { run, scratchDirectory } from '../support/child';
import { DIST } from '../support/paths';
import { reachesState } from '../support/processes';
import { compile, cpuProgram, placeOf } from '../support/programs';
import { asRoot } from '../support/requires';
import { expectStacksAsInGdb, stacksOf, started, where } from './support';

const at = (mark: string) => placeOf('stacks.cc', mark);
const LIBRARY = 'libcalls.so';
const HIDDEN = `hidden ${placeOf('calls-back.c', 'hidden')}\ncall_back`;

/** The program and its library, in a directory of their own. */
function installed(compiler = 'g++', ...flags: string[]) {
  const directory = join(scratchDirectory(), 'café <b> & co');
  mkdirSync(directory);
  const library = compile(
    'gcc',
    'calls-back.c',
    ['-g', '-O2', '-shared', '-fPIC', `-Wl,-soname,${LIBRARY}`, ...flags],
    LIBRARY,
  );
  const program = compile(
    compiler,
    'stacks.cc',
    ['-g', '-O2', '-std=c++17', '-pthread', library, '-Wl,-rpath,$ORIGIN', ...flags],
    'stacks',
  );
  copyFileSync(library, join(directory, LIBRARY));
  copyFileSync(program, join(directory, 'stacks'));
  const inPlace = (...command: string[]) => execFileSync(command[0], command.slice(1), { cwd: directory });
  return { directory, inPlace, program: join(directory, 'stacks') };
}

async function asleep(command: string[], sign?: RegExp) {
  const job = await started(command, {}, sign);
  for (const tid of readdirSync(`/proc/${job.pid}/task`)) await reachesState(Number(tid), /S|D/);
  return job;
}

const textOf = async (pid: number) => [...(await stacksOf(pid)).values()].map(keyOf).join('\n\n');

test.each(['g++', 'g++ -gdwarf-4 -gz -O0', 'clang++-22'])("stacks are gdb's, built by %s", async (compiler) => {
  const job = await asleep([installed(...compiler.split(' ')).program]);
  const text = await textOf(job.pid);
  expect(text).toContain(`Rest ${at('rest')}\nsolver::Grid::Exchange ${at('exchange')}\n`);
  expect(text).toContain(`Handle ${at('handle')}\n<signal handler called>\nFaultOnOwnStack ${at('fault')}\n`);
  expect(text).toContain(`Large ${at('large')}\n`);
  expect(text).toContain(HIDDEN);
  expect(text).not.toContain('unknown');
  expect(await expectStacksAsInGdb(job.pid)).toBeGreaterThan(150);
});

test.each([
  [
    'python3',
    '-c',
    'import threading, time; threading.Thread(target=time.sleep, args=[999]).start(); print("ready", flush=True); input()',
  ],
  ['node', '-e', 'process.stdin.resume(); console.log("ready")'],
])("the stacks of %s are gdb's", async (...command) => {
  expect(await expectStacksAsInGdb((await asleep(command)).pid)).toBeGreaterThan(15);
});

describe('a stripped library', () => {
  test('is unwound, and has the names that it exports', async () => {
    const { inPlace, program } = installed();
    inPlace('strip', LIBRARY);
    expect(await textOf((await asleep([program])).pid)).toMatch(/\n0x\w+ in libcalls.so\ncall_back in libcalls.so\n/);
  });

  test.each(['sha1', 'none'])(
    'with build id %s has the lines of the debug file that it links to, and of no other',
    async (id) => {
      const { inPlace, program } = installed('g++', `-Wl,--build-id=${id}`);
      inPlace('objcopy', '--only-keep-debug', '--compress-debug-sections=zstd', LIBRARY, 'calls.debug');
      inPlace('objcopy', '--strip-all', '--add-gnu-debuglink=calls.debug', LIBRARY);
      const job = await asleep([program]);
      expect(await textOf(job.pid)).toContain(HIDDEN);
      inPlace('cp', 'stacks', 'calls.debug');
      expect(await textOf(job.pid)).toMatch(/\n0x\w+ in libcalls.so\ncall_back in libcalls.so\n/);
    },
  );
});

test('names that dwz has moved into a shared file are found', async () => {
  const { inPlace, program } = installed();
  inPlace('cp', 'stacks', 'twin');
  inPlace('dwz', '-m', 'shared.debug', '-r', 'stacks', 'twin');
  expect(await textOf((await asleep([program])).pid)).toContain(`Rest ${at('rest')}\nsolver::Grid::Exchange`);
});

asRoot('files that have been deleted or replaced are still read, also without the right to open them', async () => {
  const { directory, program } = installed();
  const copy = join(scratchDirectory(), 'dist');
  cpSync(DIST, copy, { recursive: true });
  for (const each of [directory, copy]) chmodSync(join(each, '..'), 0o755);
  const asNobody = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'];
  const job = await asleep([...asNobody, program]);
  for (const name of ['stacks', LIBRARY]) rmSync(join(directory, name));
  writeFileSync(join(directory, LIBRARY), 'another version');
  expect(await textOf(job.pid)).toContain(HIDDEN);
  copyFileSync(process.execPath, join(copy, 'node'));
  const unprivileged = (pid: number) =>
    run([...asNobody, join(copy, 'accel-server'), 'where', String(pid)], { env: { PATH: `${copy}:/usr/bin` } });
  const { output } = await unprivileged(job.pid);
  expect(output).toContain(`Large ${at('large')}`);
  expect(output).toMatch(/0x\w+ in libcalls.so\n +call_back in libcalls.so\n/);
  expect(await unprivileged((await started(['sh', '-c', 'echo ready; read line'])).pid)).toEqual({
    status: 1,
    output: expect.stringContaining('it cannot be attached: its owner is user 0'),
  });
});

asRoot("in a container the files are the job's own", async () => {
  const [inside, outside] = [installed(), installed('clang++-22', '-s')];
  const script = 'mount --bind "$0" "$1" && exec "$1/stacks"';
  const job = await asleep(['unshare', '--mount', 'sh', '-c', script, inside.directory, outside.directory]);
  expect(await textOf(job.pid)).toContain(HIDDEN);
});

test('no wait of the job fails for having been looked at', async () => {
  const job = await asleep([installed().program]);
  await where([job.pid]);
  await where([job.pid, '--plugin', 'mock']);
  job.type('');
  expect(await job.exited).toBe(0);
});

test('threads in waits that a stop would end have their stacks, and wait on', async () => {
  const job = await asleep([cpuProgram('waits.c')]);
  expect(await textOf(job.pid)).toMatch(/epoll_wait.*sigtimedwait/s);
  job.type('');
  expect((await job.finish()).output).toContain('epoll_wait 1, sigwaitinfo 10');
});

test('a thread that cannot be stopped is named, and a stopped job stays stopped', async () => {
  const job = await asleep([installed().program, 'stuck']);
  expect((await where(['--full', job.pid])).output).toMatch(
    /1 thread \(\d+\), stuck in the kernel.*\n.*vfork.*\n +Stick/,
  );
  const other = await asleep([installed().program]);
  other.process.kill('SIGSTOP');
  await reachesState(other.pid, /T/);
  expect((await where([other.pid])).output).toContain('main thread, stopped');
  await reachesState(other.pid, /T/);
});
