// Time and memory to the first backtrace in synthesized CUDA dumps, beside cuda-gdb's.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Cubin, KERNELS } from '../test/cuda/cubin';
import { type WarpState, writeDump } from '../test/cuda/dump-writer';
import { placeOf } from '../test/support/programs';
import {
  CUDA_GDB,
  connecting,
  cpuTimeIn,
  hasCudaTools,
  type Link,
  libraryCubin,
  runGdb,
  TIMES,
  usageCommand,
} from './cuda-tools';
import { rowsOfFigures } from './figures';
import { count, RESIDENT_LANES } from './lanes';
import { expecting, type Row } from './row';

const [SMS, BLOCKS_PER_SM, WARPS_PER_BLOCK] = [132, 2, 32];
const HEAP_SIZE = 42 << 24;
const MODULE_ALIGNMENT = 1 << 24;

const inLeaf = (cubin: Cubin): WarpState => ({ pc: cubin.find('leaf', 'load')[0] ?? 0n, calls: cubin.leafCalls });

function writeFullGpu(path: string): void {
  const cubin = new Cubin('sm90-debug');
  const blocks = Array.from({ length: SMS * BLOCKS_PER_SM }, () =>
    Array<WarpState>(WARPS_PER_BLOCK).fill(inLeaf(cubin)),
  );
  blocks.at(-1)?.fill({ ...inLeaf(cubin), exception: 14 }, -1);
  writeDump(path, [{ cubin, blocks, sms: SMS }], { heapSize: HEAP_SIZE });
}

/** The names of Thrust's functions and variables have its version in them, which this replaces. */
function renamed(cubin: Cubin, number: number): Cubin {
  const { image } = cubin;
  for (let at = image.indexOf('_300001_'); at >= 0; at = image.indexOf('_300001_', at + 1))
    image.write(String(400_000 + number), at + 1);
  for (let at = image.indexOf('_library_cu'); at >= 0; at = image.indexOf('_library_cu', at + 1))
    image.write(String(number).padStart(4, 'x'), at + 4);
  return cubin;
}

/** One warp has faulted in the first of them. */
function writeModules(path: string, name: string, count: number, areDistinct = false): void {
  const cubin = new Cubin(name);
  const spacing = Math.ceil((2 * cubin.image.length) / MODULE_ALIGNMENT) * MODULE_ALIGNMENT;
  const others = Array.from({ length: count - 1 }, (_, i) => new Cubin(name, (0x7ff1n << 32n) + BigInt(i * spacing)));
  if (areDistinct) others.forEach(renamed);
  writeDump(path, [{ cubin, others, blocks: [[{ ...inLeaf(cubin), exception: 14 }]] }]);
}

let written: { readonly by: unknown; readonly path: string } | undefined;

/** They are large, so only the latest is kept. */
function dumpOf(write: (path: string) => void): string {
  if (written?.by === write) return written.path;
  const path = written?.path ?? join(mkdtempSync(join(tmpdir(), 'accel-bench-')), 'dump');
  if (!written) process.on('exit', () => rmSync(join(path, '..'), { recursive: true }));
  write(path);
  written = { by: write, path };
  return path;
}

/** A command, and what it must print. */
type Look = readonly [string, RegExp];

const BACKTRACE: Look = ['backtrace', /#\d:? .*\bnested/];

/** The memory is that of the process which has read the dump: the server, or cuda-gdb. */
async function measure(
  server: string,
  dump: string,
  link: Link,
  [command, result]: Look = BACKTRACE,
): Promise<Record<'wall' | 'cpu' | 'megabytes', number>> {
  const directory = mkdtempSync(join(dump, '../run-'));
  const [opening, reader] =
    server === CUDA_GDB
      ? [[`target cudacore ${dump}`], '$PPID']
      : [connecting(link, directory, (address) => `${server} core ${address} ${dump}`), `$(cat ${directory}/pid)`];
  const begun = performance.now();
  const output = await runGdb(server, [
    ...opening,
    command,
    usageCommand(directory),
    `shell grep VmHWM /proc/${reader}/status`,
  ]);
  const wall = performance.now() - begun;
  expecting(result)(output);
  return { wall, cpu: cpuTimeIn(output), megabytes: Number(/VmHWM:\s*(\d+)/.exec(output)?.[1]) / 1024 };
}

function rows(what: string, write: (path: string) => void, ...links: Link[]): Row[] {
  return links.flatMap((link, i) =>
    rowsOfFigures(
      { name: `Whole: a backtrace from a CUDA dump ${what}, over ${link}`, through: 'gdb', peers: [CUDA_GDB] },
      i === 0 ? { ...TIMES, megabytes: ', peak memory in MB' } : TIMES,
      (server) => measure(server, dumpOf(write), link),
    ),
  );
}

/** The first look at code that no lane is in. */
const laterLook = (what: string, write: (path: string) => void, look: Look): Row => ({
  name: `Whole: \`${look[0]}\` in a CUDA dump ${what}, over TCP`,
  through: 'gdb',
  peers: [CUDA_GDB],
  time: async (server) => (await measure(server, dumpOf(write), 'TCP', look)).wall,
});

const throughLldb = (what: string, write: (path: string) => void): Row => ({
  name: `Whole: a backtrace from a CUDA dump ${what}`,
  through: 'lldb',
  peers: [],
  async time(server) {
    const args = ['debug', '--with', 'lldb', '--core', dumpOf(write)];
    const begun = performance.now();
    const { stdout } = spawnSync(server, args, { input: 'thread backtrace\nquit\n', encoding: 'utf8' });
    expecting(BACKTRACE[1])(stdout);
    return performance.now() - begun;
  },
});

function withModules(count: number, option: '-G' | '-lineinfo', typeCount = 1, areDistinct = false) {
  const size = option === '-G' ? ` of ${13 * typeCount} MB` : '';
  return [
    `with ${count} ${areDistinct ? 'distinct ' : ''}${option} cubin${count > 1 ? 's' : ''}${size}`,
    (path: string) => writeModules(path, libraryCubin(option, typeCount), count, areDistinct),
  ] as const;
}

/** `locations` is what the answer to `break` must say of them. */
const inFull = (locations: RegExp, what: string, write: (path: string) => void): Row[] => [
  ...rows(what, write, 'TCP', 'a pipe'),
  laterLook(what, write, ['info line flat', /^Line \d+ of/m]),
  laterLook(what, write, [`break ${placeOf(KERNELS, 'twice')}`, locations]),
  throughLldb(what, write),
];

/** In the innermost of four frames, through as many slices as it takes. */
async function timeFind(server: string): Promise<number> {
  const clock = 'python import time; print("@clock", time.monotonic())';
  const opening = ['source companions/accel_gdb.py', `target remote | ${server} core - ${dumpOf(writeFullGpu)}`];
  const output = await runGdb(server, [...opening, clock, 'lanes if doubled * 0.5f < 0 || blockIdx.x == 200', clock]);
  expecting(`of ${RESIDENT_LANES} lanes:`, 'block (200,0,0) thread (0,0,0)-(1023,0,0)')(output);
  const [from = Number.NaN, to = Number.NaN] = Array.from(output.matchAll(/^@clock (.*)/gm), ([, time]) =>
    Number(time),
  );
  return 1000 * (to - from);
}

export const DUMP_ROWS: readonly Row[] = hasCudaTools
  ? [
      ...rows('of 1 GiB', writeFullGpu, 'a pipe'),
      {
        name: `Device: \`find\` among ${count(RESIDENT_LANES)} lanes of that CUDA dump`,
        through: 'gdb',
        peers: [],
        time: timeFind,
      },
      // gdb also has one in each module for the function that is inlined on that line.
      ...inFull(/Breakpoint 1 at .*\((141|282) locations/, ...withModules(141, '-lineinfo')),
      ...rows(...withModules(141, '-lineinfo', 1, true), 'TCP', 'a pipe'),
      ...rows(...withModules(1410, '-lineinfo', 1, true), 'TCP', 'a pipe'),
      ...inFull(/Breakpoint 1 at .*, line/, ...withModules(1, '-G', 3)),
      ...rows(...withModules(10, '-G', 3, true), 'TCP', 'a pipe'),
      ...rows(...withModules(1, '-G', 10), 'TCP', 'a pipe'),
    ]
  : [];
