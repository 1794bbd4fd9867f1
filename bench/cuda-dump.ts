// Time and memory to the first backtrace in a synthesized 1 GiB dump of a full H100, beside cuda-gdb's.
// Usage: node scripts/run-ts.mjs bench/cuda-dump.ts
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, statSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { CUDA_TOOLS, Cubin } from '../test/cuda/cubin';
import { type WarpState, writeDump } from '../test/cuda/dump-writer';
import { SERVER } from '../test/support/paths';

const [SMS, BLOCKS_PER_SM, WARPS_PER_BLOCK] = [132, 2, 32];
const HEAP_SIZE = 42 << 24;
const RUNS = 3;
const TIMEOUT_MS = 600_000;

function writeFullGpu(path: string): void {
  const cubin = new Cubin('sm90-debug');
  const warp: WarpState = { pc: cubin.find('leaf', 'load')[0] ?? 0n, calls: cubin.leafCalls };
  const blocks = Array.from({ length: SMS * BLOCKS_PER_SM }, () => Array<WarpState>(WARPS_PER_BLOCK).fill(warp));
  blocks.at(-1)?.fill({ ...warp, exception: 14 }, -1);
  writeDump(path, [{ cubin, blocks, sms: SMS }], { heapSize: HEAP_SIZE });
}

/** `owner` is a shell expression for the pid of the process that has read the dump, run as a child of the debugger. */
function measure(debuggerPath: string, open: string, owner: string): string {
  const peak = `shell grep VmHWM /proc/${owner}/status`;
  const samples = Array.from({ length: RUNS }, () => {
    const start = performance.now();
    const args = ['-nx', '-batch', ...[open, 'backtrace', peak].flatMap((command) => ['-ex', command])];
    const { stdout, stderr } = spawnSync(debuggerPath, args, { encoding: 'utf8', timeout: TIMEOUT_MS });
    if (!/^#3 .* nested/m.test(stdout)) throw new Error(`${debuggerPath} gave no backtrace:\n${stdout}${stderr}`);
    return {
      seconds: (performance.now() - start) / 1000,
      megabytes: Number(/VmHWM:\s*(\d+)/.exec(stdout)?.[1]) / 1024,
    };
  });
  const median = samples.sort((a, b) => a.seconds - b.seconds)[RUNS >> 1];
  return `${median?.seconds.toFixed(2)} | ${median?.megabytes.toFixed(0)}`;
}

const directory = mkdtempSync(join(tmpdir(), 'accel-bench-'));
try {
  const [dump, pidFile] = [join(directory, 'dump'), join(directory, 'pid')];
  writeFullGpu(dump);
  const size = (statSync(dump).size / 2 ** 30).toFixed(2);
  console.log(`${cpus().length} cores of ${cpus()[0]?.model}; a dump of ${size} GiB; medians of ${RUNS} runs\n`);
  console.log('| Debugger | Start to end, with one backtrace, s | Peak memory, MB |\n|---|--:|--:|');
  const serve = `target remote | echo $$ >${pidFile}; exec ${SERVER} core - ${dump}`;
  console.log(`| gdb and accel-server (the server's memory) | ${measure('gdb', serve, `$(cat ${pidFile})`)} |`);
  console.log(`| cuda-gdb | ${measure(join(CUDA_TOOLS, 'cuda-gdb'), `target cudacore ${dump}`, '$PPID')} |`);
} finally {
  rmSync(directory, { recursive: true });
}
