// Time and memory to the first backtrace in a synthesized 1 GiB dump of a full H100, beside cuda-gdb's.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CUDA_TOOLS, Cubin } from '../test/cuda/cubin';
import { type WarpState, writeDump } from '../test/cuda/dump-writer';
import { rowsOfFigures } from './figures';
import { expecting, type Row } from './row';

const [SMS, BLOCKS_PER_SM, WARPS_PER_BLOCK] = [132, 2, 32];
const HEAP_SIZE = 42 << 24;
const TIMEOUT_MS = 600_000;
const CUDA_GDB = join(CUDA_TOOLS, 'cuda-gdb');

function writeFullGpu(path: string): void {
  const cubin = new Cubin('sm90-debug');
  const warp: WarpState = { pc: cubin.find('leaf', 'load')[0] ?? 0n, calls: cubin.leafCalls };
  const blocks = Array.from({ length: SMS * BLOCKS_PER_SM }, () => Array<WarpState>(WARPS_PER_BLOCK).fill(warp));
  blocks.at(-1)?.fill({ ...warp, exception: 14 }, -1);
  writeDump(path, [{ cubin, blocks, sms: SMS }], { heapSize: HEAP_SIZE });
}

let written: string | undefined;

function theDump(): string {
  if (written) return written;
  const directory = mkdtempSync(join(tmpdir(), 'accel-bench-'));
  process.on('exit', () => rmSync(directory, { recursive: true }));
  written = join(directory, 'dump');
  writeFullGpu(written);
  return written;
}

/** The memory is that of the process which has read the dump: the server, or cuda-gdb. */
async function measure(server: string): Promise<Record<'wall' | 'megabytes', number>> {
  const dump = theDump();
  const [client, open, reader] =
    server === CUDA_GDB
      ? [CUDA_GDB, `target cudacore ${dump}`, '$PPID']
      : ['gdb', `target remote | echo $$ >${dump}.pid; exec ${server} core - ${dump}`, `$(cat ${dump}.pid)`];
  const commands = [open, 'backtrace', `shell grep VmHWM /proc/${reader}/status`];
  const start = performance.now();
  const { stdout, stderr } = spawnSync(client, ['-nx', '-batch', ...commands.flatMap((command) => ['-ex', command])], {
    encoding: 'utf8',
    timeout: TIMEOUT_MS,
  });
  const wall = performance.now() - start;
  expecting(/^#3 .* nested/m)(stdout + stderr);
  return { wall, megabytes: Number(/VmHWM:\s*(\d+)/.exec(stdout)?.[1]) / 1024 };
}

export const DUMP_ROWS: readonly Row[] = rowsOfFigures(
  { name: 'Whole: a backtrace from a CUDA dump of 1 GiB', through: 'gdb', peers: [CUDA_GDB].filter(existsSync) },
  { wall: '', megabytes: ', peak memory in MB' },
  measure,
);
