// What `accel-server run` costs a job, and how long cores take to write.
import assert from 'node:assert';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { cpuProgram } from '../test/support/programs';
import { rowsOfFigures } from './figures';
import { onOneCore } from './one-core';
import { DIRECTORY, KERNELS, LAUNCH, LAUNCHES, LEAST_TRACER, THREADS, THREADS_WITH_RUNTIME } from './programs';
import { expecting, type Row } from './row';
import { OURS } from './servers';

const ALONE = 'alone';
const CORE = join(DIRECTORY, 'core');
const PYTHON = ['/usr/bin/python3', 'bench/programs/imports.py'];

function timed([program = '', ...args]: readonly string[], result: string): number {
  const start = performance.now();
  const { stdout, stderr } = spawnSync(program, args, { encoding: 'utf8' });
  const wall = performance.now() - start;
  expecting(result)(stdout + stderr);
  return wall;
}

/** The median of what each run has cost beside its peer, with the ranks that enclose the true one 19 times in 20. */
function costs(ours: readonly number[], alone: readonly number[]): string {
  const sorted = ours.map((time, i) => 100 * (time / (alone[i] as number) - 1)).sort((a, b) => a - b);
  const { length } = sorted;
  const outside = Math.max(Math.floor((length - 1.96 * Math.sqrt(length)) / 2) - 1, 0);
  const [median, low, high] = [length >> 1, outside, length - 1 - outside].map((rank) => sorted[rank]?.toFixed(1));
  return `${median}% (${low} to ${high})`;
}

function watched(name: string, command: readonly string[], result: string, tracer = [OURS, 'run', '--']): Row {
  const time: Row['time'] = async (tool) => timed(tool === ALONE ? command : [...tracer, ...command], result);
  return { name: `Watched: ${name}`, through: 'run', peers: [ALONE], time, compare: costs };
}

function threadRows(name: string, count: string, rounds: string): Row[] {
  const result = `${count} done`;
  return [
    watched(name, [THREADS, count, rounds], result),
    watched(`${name}, with a device runtime`, [THREADS_WITH_RUNTIME, count, rounds], result),
    watched(`${name}, by the least tracer`, [THREADS, count, rounds], result, [LEAST_TRACER]),
  ].map(onOneCore);
}

/** The job must then end with `result`. */
async function dumped(
  [program = '', ...args]: readonly string[],
  dump: (pid: string) => number,
  result: string,
): Promise<Record<'wall' | 'megabytes', number>> {
  const job = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  try {
    await once(job.stdout, 'data');
    const wall = dump(String(job.pid));
    job.stdin.end('\n');
    assert(String(await once(job.stdout, 'data')).includes(result));
    return { wall, megabytes: statSync(CORE).blocks / 2048 };
  } finally {
    job.kill('SIGKILL');
    rmSync(CORE, { force: true });
  }
}

const FIGURES = { wall: '', megabytes: ', MB on disk' };

function fullCore(tool: string): ReturnType<typeof dumped> {
  const dump = (pid: string): number =>
    tool === OURS
      ? timed([tool, 'dump', '--full', pid, CORE], 'Wrote')
      : timed(['gdb', '-nx', '-batch', '-readnever', '-p', pid, '-ex', `gcore ${CORE}`], 'Saved');
  // gdb's attach ends the job's wait, which the job takes for harm.
  return dumped([cpuProgram('dumped.c', '-DSPARSE_MIB=64'), '1024'], dump, tool === OURS ? 'unharmed' : 'harmed');
}

export const CORE_ROWS: readonly Row[] = [
  watched('a program that does nothing', [THREADS, '0', '0'], '0 done'),
  watched('one launch', [LAUNCHES, '1', KERNELS], '1 done'),
  // Across cores, the mock's own time varies by half from run to run.
  onOneCore(watched('100,000 launches', [LAUNCHES, '100000', KERNELS], '100000 done')),
  watched("Python's whole library imported", [...PYTHON, '0'], 'modules done'),
  watched('the same, and then seconds of work', [...PYTHON, '100000000'], 'modules done'),
  ...threadRows('2,000 threads that do nothing', '2000', '0'),
  ...threadRows('100 threads of 2 ms each', '100', '8000000'),
  ...rowsOfFigures({ name: 'A small core of 270,336 lanes', through: 'dump', peers: [] }, FIGURES, (tool) =>
    dumped([LAUNCH, KERNELS, 'spin', '264', '1024'], (pid) => timed([tool, 'dump', pid, CORE], 'Wrote'), 'status 0'),
  ),
  ...rowsOfFigures(
    { name: 'A full host core with 1 GiB of heap', through: 'dump', peers: ['gcore'] },
    FIGURES,
    fullCore,
  ),
];
