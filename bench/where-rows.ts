// `accel-server where`, beside the tools that people take stacks with.
import { type ChildProcessWithoutNullStreams, execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generatedNode, snapshotText } from '../test/where/generated';
import { rowsOfFigures } from './figures';
import { DIRECTORY } from './programs';
import { expecting, type Row } from './row';
import { OURS } from './servers';

const PYTHON = ['/usr/bin/python3', 'bench/programs/rank.py'];
const [RANKS, RANKS_ON_NODE] = [16_384, 8];

type Job = ChildProcessWithoutNullStreams;

async function withJobs<T>(
  count: number,
  [program = '', ...args]: readonly string[],
  use: (jobs: Job[]) => Promise<T> | T,
): Promise<T> {
  const jobs = Array.from({ length: count }, (_, rank) =>
    spawn(program, args, { env: { ...process.env, RANK: `${rank}`, WORLD_SIZE: `${count}` } }),
  );
  await Promise.all(jobs.map(({ stdout }) => once(stdout, 'data')));
  try {
    return await use(jobs);
  } finally {
    for (const job of jobs) job.kill();
    await Promise.all(jobs.map((job) => once(job, 'exit')));
  }
}

function timed(script: string, ...patterns: (string | RegExp)[]): { wall: number; output: string } {
  const start = performance.now();
  const { stdout, stderr } = spawnSync('sh', ['-c', script], {
    encoding: 'utf8',
    maxBuffer: 1 << 28,
    env: { ...process.env, DEBUGINFOD_URLS: '' },
  });
  const wall = performance.now() - start;
  expecting(...patterns)(stdout + stderr);
  return { wall, output: stdout + stderr };
}

function stacksCommand(tool: string, jobs: readonly Job[]): string {
  const pids = jobs.map(({ pid }) => pid).join(' ');
  if (tool === OURS) return `${OURS} where --full ${pids}`;
  return tool === 'gdb'
    ? `gdb -nx -batch -ex 'thread apply all bt' -p ${pids}`
    : `echo ${pids} | xargs -n 1 -P 2 eu-stack -i -s -p`;
}

function pythonRow(name: string, ranks: number, peer: string): Row {
  const time: Row['time'] = (tool) =>
    withJobs(ranks, PYTHON, (jobs) => timed(stacksCommand(tool, jobs), 'PyThread_acquire_lock_timed').wall);
  return { name, time, through: 'where', peers: [peer] };
}

async function longestHold(tool: string): Promise<number> {
  const program = join(DIRECTORY, 'held');
  execFileSync('cc', ['-g', '-O2', '-pthread', 'bench/programs/held.c', '-o', program]);
  const gapOf = async (job: Job): Promise<number> => {
    job.stdin.write('.');
    return Number(await once(job.stdout, 'data'));
  };
  return withJobs(1, [program], async (jobs) => {
    await gapOf(jobs[0] as Job);
    timed(stacksCommand(tool, jobs), 'watch');
    return gapOf(jobs[0] as Job);
  });
}

async function merge(): Promise<Record<'wall' | 'megabytes' | 'lines', number>> {
  const file = join(DIRECTORY, 'ranks.json');
  const nodes = Array.from({ length: RANKS / RANKS_ON_NODE }, (_, index) =>
    generatedNode(index, RANKS_ON_NODE, RANKS, 9999),
  );
  writeFileSync(file, nodes.map(snapshotText).join('').replace(/^/gm, '[1,0]<stdout>:'));
  const { wall, output } = timed(`/usr/bin/time -f 'peak %M' ${OURS} where --merge <${file}`, /\n\nrank 9999 /);
  return { wall, megabytes: Number(/peak (\d+)/.exec(output)?.[1]) / 1024, lines: output.split('\n').length - 2 };
}

export const WHERE_ROWS: readonly Row[] = [
  pythonRow('Stacks of 32 Python ranks of 17 threads', 32, 'eu-stack'),
  pythonRow('Stacks of one such rank', 1, 'gdb'),
  { name: 'Longest hold of a thread among 17', through: 'where', peers: ['eu-stack', 'gdb'], time: longestHold },
  ...rowsOfFigures(
    { name: 'Merge 16,384 generated ranks', through: 'where', peers: [] },
    { wall: '', megabytes: ', peak memory in MB', lines: ', lines of the report' },
    merge,
  ),
];
