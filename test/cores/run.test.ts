// `accel-server run` on host programs: what it catches, and what it must leave as it is.
import { chmodSync, copyFileSync, readdirSync, readFileSync, readlinkSync, symlinkSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { Child, run, scratchDirectory } from '../support/child';
import { DIST, SERVER } from '../support/paths';
import { reachesState } from '../support/processes';
import { cpuProgram, placeOf } from '../support/programs';
import { asRoot } from '../support/requires';
import { gdbOnCore, tracerOf, unprivileged } from './support';

const night = cpuProgram('night.c');
const at = (mark: string) => placeOf('night.c', mark);
/** With a plugin named, Node is the tracer from the start. */
const TRACERS = [
  ['the sentry', []],
  ['Node', ['--plugin=mock']],
];

function start(...args: string[]) {
  const cwd = scratchDirectory();
  const job = new Child([SERVER, 'run', ...args], { cwd });
  const path = (suffix: string, pid = job.pid) => join(cwd, `${hostname()}-${pid}.${suffix}`);
  return { job, path, files: () => readdirSync(cwd).sort() };
}

test("a thread's fault leaves a report and a core, and then kills the job", async () => {
  const { job, path } = start('--', night, 'crashes');
  const { status, output } = await job.finish();
  expect(status).toBe('SIGSEGV');
  const report = readFileSync(path('txt'), 'utf8');
  expect(report).toMatch(new RegExp(`Fatal signal SIGSEGV.*0x40.*\n  store ${at('store')}\n  crash ${at('crash')}\n`));
  expect(report.split(at('store'))).toHaveLength(2);
  const plain = await run(['gdb', '-nx', '-batch', night, path('core')]);
  expect(plain.output).toContain('Program terminated with signal SIGSEGV');
  expect(output).toContain(`${report}Wrote a small core of process ${job.pid} to ${path('core')}`);
  await (await gdbOnCore(path('core'))).transcript(`
    (gdb) backtrace
    #0 ... store (place=0x40, value=42)
    (gdb) print $_siginfo._sifields._sigfault.si_addr
    0x40`);
});

test.each([
  ['reraises', 'backtrace', `raise_again\n<signal handler called>\nstore (place=0x40\nmain (argc=2`],
  ['mapped-stack', 'backtrace', `<signal handler called>\nstore (place=0x0`],
  ['overflows', 'backtrace 3', '#2 ... descend (depth='],
])('in a child that %s, the core has the whole stack', async (scenario, command, frames) => {
  const { job, path } = start(
    'sh',
    '-c',
    'ulimit -s 2048; "$0" "$1" & echo $!; wait $!; echo status $?',
    night,
    scenario,
  );
  const { status, output } = await job.finish();
  expect([status, output]).toEqual([0, expect.stringContaining('status 139')]);
  expect(output.includes('<more than 1024 frames>')).toBe(scenario === 'overflows');
  const gdb = await gdbOnCore(path('core', Number(/^\d+$/m.exec(output))));
  await gdb.transcript(`(gdb) ${command}\n${frames}\n(gdb) backtrace -1\n main (argc=2`);
});

test('the job has the pid, streams, signals, limits, bytes and exit status that it would have had', async () => {
  const script = `printf '%s|' "$@"; env; ls /proc/self/fd; grep '^Sig[BI]' /proc/self/status; echo $PPID; ulimit -n; cat; exit 7`;
  const outer = String.raw`trap '' USR1; ulimit -Sn 500; exec 7</dev/null; export V=$'\xff' NODE_OPTIONS=--x; unset _ SHLVL
    exec "$@" sh -c "$0" name $'\xfe' '' --out <<<input`;
  const result = (...prefix: string[]) => run(['bash', '-c', outer, script, 'env', ...prefix]);
  expect(await result(SERVER, 'run', '--')).toEqual({ ...(await result()), status: 7 });
});

describe.each(TRACERS)('under %s', (_, options) => {
  test('signals that the program handles or ignores are no fault, and no wait is cut short', async () => {
    const { job, files } = start(...options, night, 'recovers');
    job.type('');
    expect([await job.finish(), files()]).toEqual([{ status: 0, output: 'ready\nunharmed\n' }, []]);
  });

  test.each(['waits', 'queues', 'transfers', 'replaces'])(
    'a job that %s amid signals is unharmed',
    async (scenario) => {
      const { job, files } = start(...options, cpuProgram('pestered.c'), scenario);
      expect([await job.finish(), files()]).toEqual([{ status: 0, output: 'unharmed\n' }, []]);
    },
  );

  test('a library load leaves SIGTRAP blocked, handled or ignored', async () => {
    const { job } = start(...options, cpuProgram('restless.c'), 'guards', join(DIST, 'libmockaccel.so'));
    expect(await job.finish()).toEqual({ status: 0, output: 'unharmed\n' });
  });

  test('no other thread runs between a fault and the end', async () => {
    const { job } = start(...options, '--dump=none', cpuProgram('outrun.c'));
    await job.exited;
    expect(job.process.signalCode).toBe('SIGSEGV');
  });

  test('job control and a kill reach the job, and are no fault', async () => {
    const { job, files } = start(...options, night, 'waits');
    await job.waitFor(/ready/);
    const tracer = tracerOf(job.pid);
    expect((await run([SERVER, 'dump', `${job.pid}`, '/none'])).output).toContain(`after "kill ${tracer}"`);
    job.process.kill('SIGSTOP');
    await reachesState(job.pid, /[tT]/);
    job.type('');
    job.process.kill('SIGTERM');
    job.process.kill('SIGCONT');
    expect([await job.finish(), files()]).toEqual([{ status: 'SIGTERM', output: 'ready\n' }, []]);
    await reachesState(tracer, /gone|Z/);
  });

  test.each(['SIGTERM', 'SIGKILL', 'SIGUSR2'])('the job outlives a %s for its watcher', async (signal) => {
    const { job } = start(...options, night, 'waits');
    await job.waitFor(/ready/);
    const tracer = tracerOf(job.pid);
    const guardians = readFileSync(`/proc/${tracer}/task/${tracer}/children`, 'utf8').trim().split(' ').map(Number);
    process.kill(tracer, signal);
    if (signal !== 'SIGUSR2') for (const pid of [tracer, ...guardians]) await reachesState(pid, /gone|Z/);
    job.type('');
    expect(await job.finish()).toEqual({ status: 0, output: 'ready\nunharmed\n' });
  });
});

test('--timeout reports on every process and ends the job', async () => {
  const { job, files } = start(
    '--timeout',
    '2',
    '--dump',
    'none',
    'sh',
    '-c',
    'exec 3<&0; "$0" waits <&3 & "$0" waits',
    night,
  );
  const { status, output } = await job.finish();
  expect([status, output]).toEqual(['SIGTERM', expect.stringMatching(`has run out of time[^]*main ${at('waits')}`)]);
  expect(files().filter((name) => name.endsWith('.txt')).length).toBeGreaterThan(1);
  expect(files().join()).not.toContain('.core');
});

test('a core that cannot be written does not keep the fault from the job', async () => {
  const { job, files } = start('--out', 'made/here', 'sh', '-c', 'rmdir made/here; exec "$0" crashes', night);
  const output = expect.stringMatching(/Fatal signal[\s\S]*cannot write .*core: no such file/);
  expect([await job.finish(), files()]).toEqual([{ status: 'SIGSEGV', output }, ['made']]);
});

test('what the job leaves running is watched, and holds none of its streams', async () => {
  const { job, files } = start(
    'sh',
    '-c',
    '(for i in $(seq 600); do [ -e go ] && exec "$0" crashes; sleep 0.1; done) >/dev/null 2>&1 & echo $!',
    night,
  );
  const pid = Number((await job.finish()).output);
  const tracer = tracerOf(pid);
  writeFileSync(join(readlinkSync(`/proc/${pid}/cwd`), 'go'), '');
  await reachesState(tracer, /gone|Z/);
  expect(files()).toContain(`${hostname()}-${pid}.core`);
});

asRoot("as a container's first process it waits for no watcher, dies of its fault, and replaces no file", async () => {
  const cwd = scratchDirectory();
  const contained = (scenario: string) =>
    run(['unshare', '-ipf', '--kill-child', '--mount-proc', SERVER, 'run', '--dump=full', night, scenario], { cwd });
  expect(await contained('reaps')).toEqual({ status: 0, output: '' });
  const stem = join(cwd, `${hostname()}-2`);
  symlinkSync('target', `${stem}.txt`);
  expect((await contained('odd-memory')).status).toBe(139);
  expect(readdirSync(cwd).sort()).toEqual(['2.core', '2.txt', 'txt'].map((end) => `${hostname()}-2.${end}`));
  await (await gdbOnCore(`${stem}.2.core`)).transcript(`
    (gdb) print *segment
    = 1234
    (gdb) print hidden[0]
    Cannot access memory`);
});

test.each([
  ['-Sv', /^ran\n$/],
  ['-v', /ran\n$/],
])('under ulimit %s the job runs', async (option, output) => {
  const script = `ulimit -c 0; ulimit ${option} 200000; exec "$0" run --dump none --no-plugins echo ran`;
  expect(await run(['sh', '-c', script, SERVER])).toEqual({ status: 0, output: expect.stringMatching(output) });
});

test('--timeout kills a child that ignores SIGTERM, and ends a job that cannot be traced', async () => {
  const { job } = start('--timeout=2', '--dump=none', 'sh', '-c', '(trap "" TERM; exec sleep 100) & wait');
  const nested = start(SERVER, 'run', '--timeout=1', 'sleep', '100').job;
  expect(await nested.finish()).toEqual({ status: 'SIGTERM', output: expect.stringContaining('runs unwatched') });
  // The child has its streams, so this awaits that too.
  expect((await job.finish()).status).toBe('SIGTERM');
}, 60_000);

test('LeakSanitizer works', async () => {
  const { job } = start(cpuProgram('night.c', '-fsanitize=leak'), 'waits');
  job.type('');
  expect(await job.finish()).toEqual({ status: 0, output: 'ready\nunharmed\n' });
});

asRoot('a set-user-ID program has its privileges', async () => {
  const options = unprivileged();
  copyFileSync('/usr/bin/id', join(options.cwd, 'id'));
  chmodSync(join(options.cwd, 'id'), 0o4755);
  const result = await run(['dist/accel-server', 'run', 'sh', '-c', './id -u; ./id -ru'], options);
  expect(result.output.replace(/.*run unwatched\n/g, '')).toBe('0\n65534\n');
});

test.each([
  [['no-such-program'], 127, 'cannot run no-such-program: No such file'],
  [['--', '/'], 126, 'cannot run /: Permission denied'],
  [[], 125, 'run takes a program'],
  [['--dump', 'tiny', 'true'], 125, '--dump takes none, small or full'],
  [['--timeout', 'soon', 'true'], 125, '--timeout takes a number'],
  [['--out', '/dev/null/x', 'true'], 125, 'cannot write to /dev/null/x: not a directory'],
  [['--out', '/proc/none', 'true'], 125, 'cannot write to /proc/none'],
  [['--help'], 0, 'Usage'],
])('run %j', async (args, status, words) => {
  expect(await start(...args).job.finish()).toEqual({ status, output: expect.stringContaining(words) });
});
