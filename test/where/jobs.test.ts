// Jobs of several processes, of which one is the cause of a hang. Each must then run to its end.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { amdHost, amdKernel, simulate, withDbgapi } from '../amd/support';
import { Child, scratchDirectory } from '../support/child';
import { gdbOn } from '../support/command-client';
import { CACHE, DIST, ROOT, SERVER } from '../support/paths';
import { hostProgram, kernel, placeOf, source } from '../support/programs';
import { testIf } from '../support/requires';
import { ODD_LANE, PY_SPY_PATH, reportWith, started, where } from './support';

const OTHERS = new RegExp(`\\n\\nranks 0-2: .*in main ${placeOf('odd-rank.c', 'wait')}\\n`);
const onMock = () => [hostProgram('odd-rank.c'), kernel('odd-rank-kernel.c')];

async function startRanks(command: string[], environment = async () => ({}), ranks = [0, 1, 2, 3]) {
  const jobs: Child[] = [];
  for (const rank of ranks)
    jobs.push(
      await started(command, { env: { ...(await environment()), RANK: `${rank}`, WORLD_SIZE: '4' } }, /is process/),
    );
  return { jobs, pids: jobs.map(({ pid }) => pid) };
}

async function expectRightEnd(jobs: readonly Child[]) {
  for (const job of jobs) job.process.kill('SIGUSR1');
  for (const job of jobs)
    expect(await job.finish()).toEqual({ status: 0, output: expect.stringContaining('has 256\n') });
}

test('the odd rank comes first, with its lane, its line and its queue; and nothing of it has moved', async () => {
  const { jobs, pids } = await startRanks(onMock());
  const report = await reportWith([ODD_LANE, OTHERS, /96 lanes, waiting at a barrier/], () => where(pids));
  expect(report).toMatch(/^4 ranks on .*\n\nrank 3 /);
  expect(report).toContain(`ma_synchronize\n    main ${placeOf('odd-rank.c', 'synchronize')}\n`);
  expect(report).toContain('31 lanes, switched off');
  expect(report).toContain('queued: finish grid(1,1,1) block(128,1,1)');
  expect((await where(['--again', '0.1', ...pids])).output).toContain('1 lane, running, not moved');
  await expectRightEnd(jobs);
});

withDbgapi('on AMD', () => {
  test('each rank is read with its own environment', async () => {
    const command = [amdHost('odd-rank.c'), amdKernel('gfx942', 'odd-rank-kernel.c')];
    const { jobs, pids } = await startRanks(command, async () => (await simulate('gfx942')).env, [2, 3]);
    const { SIMULATED_KFD: _, ...env } = (await simulate('gfx942')).serverEnv;
    await reportWith([ODD_LANE, /\nrank 2 .*in main /, /Not seen: ranks 0-1 /], () => where(pids, { env }));
    await expectRightEnd(jobs);
  });
});

describe('a driver', () => {
  const withDriver = (fault: string) => ({
    args: ['--plugin', 'mock', '--plugin', join(ROOT, 'test/plugins/failing-driver.cjs')],
    options: { env: { DRIVER_FAULT: fault } },
  });

  test.each([
    ['hangs', 'the driver has not answered in 2 s'],
    ['exits', 'the reader ended with status 0'],
    ['aborts', 'the reader ended with SIGKILL \\(the driver gives up\\)'],
  ])('that %s costs only the devices of its rank', async (fault, cause) => {
    const { jobs, pids } = await startRanks(onMock(), undefined, [2, 3]);
    const { args, options } = withDriver(fault);
    const patterns = [ODD_LANE, new RegExp(`\\nrank 2 .*in main .*\\n[^]*its devices cannot be read: ${cause}`)];
    await reportWith(patterns, () => where(['--timeout', 2, ...args, ...pids], options));
    await expectRightEnd(jobs);
  });

  test.each(['SIGINT', 'SIGKILL'])(
    'that hangs holds the job no longer than the time-out, though the command gets %s',
    async (signal) => {
      const { jobs, pids } = await startRanks(onMock(), undefined, [2]);
      const { args, options } = withDriver('hangs');
      const command = new Child([SERVER, 'where', '--timeout', '1', ...args, `${pids}`], {
        ...options,
        detached: true,
      });
      await command.waitFor(/0 of 1 processes read/);
      process.kill(-command.pid, signal);
      if (signal === 'SIGINT') await command.waitFor(/may stay stopped for up to 4 s/);
      await expectRightEnd(jobs);
    },
  );
});

describe('Python workers', () => {
  const at = (mark: string) =>
    `odd-worker.py:${
      readFileSync(source('odd-worker.py'), 'utf8')
        .split('\n')
        .findIndex((line) => line.endsWith(`@${mark}`)) + 1
    }`;
  const withPySpy = testIf(existsSync(join(CACHE, 'py-spy/complete')), 'py-spy could not be installed');

  async function startWorkers(...args: string[]) {
    const job = await started(['/usr/bin/python3', source('odd-worker.py'), ...args], {}, /(worker.*\n){4}/);
    return { job, odd: /worker 2 is process (\d+)/.exec(job.output.all)[1] };
  }

  for (const hasRanks of [true, false]) {
    withPySpy(`${hasRanks ? 'that set their ranks' : 'without ranks'} show Python's frames`, async () => {
      const { job, odd } = await startWorkers(...(hasRanks ? ['ranks'] : []));
      const first = new RegExp(
        `^4 \\w+ on .*\\n\\n${hasRanks ? 'rank 2 .' : ''}pid ${odd}.*: asleep in load_batch ${at('odd')}\\n`,
      );
      const others = new RegExp(`\\n${hasRanks ? 'ranks 0-1,3' : 'pids [-,\\d]+'}: [^]* work ${at('barrier')}\\n`);
      const report = await reportWith([first, others, /Idle alike in every \w+: 4 threads/], () =>
        where([job.pid], { env: { PATH: PY_SPY_PATH } }),
      );
      expect(report).toContain('Launchers and helpers: python3 (2)');
      expect(report).not.toContain('PyEval');
      job.type('');
      expect(await job.finish()).toEqual({ status: 0, output: expect.stringContaining('sum 6\n') });
    });
  }

  test('are told apart without py-spy too, and one line says how to get it', async () => {
    const { job, odd } = await startWorkers();
    await reportWith(
      [new RegExp(`^4 processes on .*\\nFor Python frames, put py-spy on PATH.*\\n\\npid ${odd} `)],
      () => where([job.pid]),
    );
  });
});

test("a rank's wrapper does not stand in for it, and --name finds the job", async () => {
  const [program, ...args] = onMock();
  const name = `job${process.pid}`;
  const script =
    'for rank in 2 3; do PMI_RANK=$rank RANK=$rank bash -c \'(exec -a "$0" "$@"); true\' "$@" & done; wait';
  const job = await started(['sh', '-c', script, 'sh', name, program, ...args], {}, /(is process.*\n.*){2}/);
  const pids = Array.from(job.output.all.matchAll(/process (\d+)/g), ([, pid]) => Number(pid));
  try {
    const report = await reportWith([ODD_LANE, /Idle alike/], () => where([job.pid]));
    expect(pids).toContain(Number(/rank 3 \(pid (\d+)/.exec(report)[1]));
    expect(report).toContain('Launchers and helpers: sh\n');
    const out = join(scratchDirectory(), 'new');
    await where(['--name', name, '--json', '--out', out]);
    expect(readdirSync(out)).toEqual([expect.stringMatching(/-\d+\.json$/)]);
    expect((await where(['--merge', out])).output).toMatch(ODD_LANE);
  } finally {
    for (const pid of pids) process.kill(pid, 'SIGUSR1');
  }
  expect((await job.finish()).output.match(/has 256/g)).toHaveLength(2);
});

test('--again tells a thread that sleeps from one that spins and one that gets on', async () => {
  const program = `
import os, signal, time
def first(): time.sleep(999)
def second(*_): os.read(0, 1)
signal.signal(signal.SIGUSR1, second)
print("ready", flush=True)
first()`;
  const [sleeper, spinner] = [
    await started(['/usr/bin/python3', '-c', program]),
    await started(['sh', '-c', 'echo ready; while :; do :; done']),
  ];
  const mover = await started(['/usr/bin/python3', '-c', program]);
  const command = new Child([
    SERVER,
    'where',
    '--again',
    '1.5',
    ...[sleeper, mover, spinner].map(({ pid }) => `${pid}`),
  ]);
  await command.waitFor(/sampling again/);
  mover.process.kill('SIGUSR1');
  const { output } = await command.finish();
  const titleOf = ({ pid }: Child) => new RegExp(`^pid ${pid} .*\\n(.*)`, 'm').exec(output)[1].trim();
  expect([sleeper, mover].map(titleOf)).toEqual(['1 main thread, asleep, not moved', '1 main thread, asleep, moved']);
  expect(titleOf(spinner)).toMatch(/running, (moved|not moved, but using the CPU)/);
});

test('a write that is blocked is not cut short, also where there are devices', async () => {
  const library = join(DIST, 'libmockaccel.so');
  const program = `import ctypes, os; ctypes.CDLL("${library}"); r, w = os.pipe()
if os.fork() == 0:
    input()
    os.close(w)
    while os.read(r, 1 << 20): pass
    os._exit(0)
print("ready", flush=True); print("wrote", os.write(w, bytes(1000000)))`;
  const job = await started(['/usr/bin/python3', '-c', program]);
  await reportWith([/write/, /devices cannot be read: a thread is in the middle of a write/], () => where([job.pid]));
  job.type('');
  expect((await job.finish()).output).toContain('wrote 1000000');
});

test("a parent that does not wait for its children is shown, and a launcher's own rank is not counted", async () => {
  const program = `import os, subprocess, sys
ranks = [subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"RANK": rank, "WORLD_SIZE": "4"} if sys.argv[1] else {}) for rank in "23"]
print("ready", flush=True); os.read(0, 1)`;
  const unranked = await started(['/usr/bin/python3', '-c', program, '']);
  await reportWith([new RegExp(`^3 processes[^]*\\npid ${unranked.pid} .*: asleep in`)], () => where([unranked.pid]));
  const pod = await started(['/usr/bin/python3', '-c', program, 'ranks'], { env: { RANK: '1', WORLD_SIZE: '2' } });
  await reportWith([/^2 ranks on/, /Not seen: ranks 0-1 /, /Launchers and helpers: python3/], () => where([pod.pid]));
});

test('a process that a debugger has keeps it, and shows its sleeping threads', async () => {
  const { gdb, server } = await gdbOn(['/bin/sleep', '999']);
  await gdb.command('continue &');
  await reportWith([/is tracing it already/, /nanosleep/], () => where([server.programPid]));
});

test.each([
  [[], 'process ids, or --name'],
  [['python'], 'say --name python'],
  [['4194305'], 'there is no process 4194305'],
  [['--name', 'no such program'], 'no process of yours is named'],
  [['--again', 'soon', '1'], 'a number of seconds'],
  [['--merge', '/nowhere'], 'no such file'],
  [['--merge', 'package.json'], 'holds no snapshot'],
])('where %j is refused', async (args, words) => {
  expect(await where(args)).toEqual({ status: 1, output: expect.stringContaining(words) });
});
