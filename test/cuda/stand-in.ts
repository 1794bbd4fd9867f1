// Builds the stand-in for libcuda, and writes the scenario that it plays.
import assert from 'node:assert';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { afterTest, scratchDirectory } from '../support/child';
import { CACHE, ROOT } from '../support/paths';
import { cpuProgram } from '../support/programs';
import { Cubin, KERNELS, OPCODES } from './cubin';

const SOURCES = join(ROOT, 'test/cuda/stand-in');
export const PROGRAM = join(SOURCES, 'program.c');
const EFFECT = { none: 0, barrier: 1, fault: 2, spin: 3, faultAfterExit: 4, print: 5 };
/** The API's version in each driver. */
const VERSIONS = { 550: [12, 4, 142], 575: [12, 9, 156], 580: [13, 0, 163], 590: [13, 1, 167] };
/** Of the start of `Shared`, in shared.h. */
const FAILURE = { result: 56, count: 60, size: 64 };

export const headerDirectory = () => readFileSync(join(ROOT, 'build/cuda-include-path'), 'utf8');

/** Holds the agent, and a libcuda.so.1 each in `call` and `descriptor`, which are the two ways to attach. */
function built(): string {
  const hash = createHash('sha1');
  for (const name of readdirSync(SOURCES)) hash.update(readFileSync(join(SOURCES, name)));
  const directory = join(ROOT, 'build/programs', `stand-in-${hash.digest('hex').slice(0, 12)}`);
  if (existsSync(directory)) return directory;
  const cwd = `${directory}.${process.pid}`;
  for (const way of ['call', 'descriptor']) mkdirSync(join(cwd, way), { recursive: true });
  const includes = [headerDirectory(), join(CACHE, 'cuda/agent')].flatMap((each) => ['-isystem', each]);
  const compile = (...args: string[]) =>
    execFileSync('g++', ['-std=gnu++20', '-Wall', '-Wextra', '-Werror', '-fPIC', '-pthread', ...includes, ...args], {
      cwd,
      stdio: 'pipe',
    });
  // As one unit, since most of the time goes to the headers.
  const parts = ['session', 'run_control', 'state'].flatMap((name) => ['-include', join(SOURCES, `${name}.cc`)]);
  compile('-c', ...parts, join(SOURCES, 'table.cc'));
  const library = ['-shared', '-Wl,-soname,libcuda.so.1', 'table.o', join(SOURCES, 'program_side.cc'), '-o'];
  compile(...library, 'call/libcuda.so.1');
  compile('-DWITH_ATTACH_DESCRIPTOR', ...library, 'descriptor/libcuda.so.1');
  compile(join(SOURCES, 'agent.cc'), 'call/libcuda.so.1', '-Wl,-rpath,$ORIGIN/call', '-o', 'agent');
  try {
    renameSync(cwd, directory);
  } catch (error) {
    // Another worker has been quicker.
    if (!existsSync(directory)) throw error;
    rmSync(cwd, { recursive: true });
  }
  return directory;
}

export interface Scenario {
  /** Another fixture than `sm90-debug`, with its kernel and the chain of functions that this calls. */
  code?: { fixture: string; chain: string[] };
  /** What happens at the load in `leaf`; or, for `faultAfterExit`, at the kernel's end. */
  effect?: keyof typeof EFFECT;
  exception?: number;
  /** How many instructions a faulted warp runs on for. */
  overrun?: number;
  blocks?: number;
  warpsPerBlock?: number;
  /** In blocks. */
  clusterSize?: number;
  gpus?: number;
  /** So many of the first GPUs get no context. */
  idleGpus?: number;
  isLazy?: boolean;
  /** How many batches of functions that takes. By default `leaf` comes first, and then the rest. */
  batches?: number;
  /** `calls` has those that only read, too. */
  logsReads?: boolean;
  /** Up to 2,000 modules without debug information, which the first GPU loads before the kernel's. */
  extraModules?: number;
  driver?: keyof typeof VERSIONS;
  initializeResult?: number;
  failsInternally?: boolean;
  /** A call of the runtime fails before the launch, and a query answers "not ready". */
  failsCalls?: boolean;
  /** The program waits for a line of input between `cuInit` and its first context. */
  pauses?: boolean;
  /** Every other call of `cudbgApiAttach` finds a lock held. */
  holdsLock?: boolean;
  /** Until `unblock` the driver leaves a request to attach in its pipe, or takes it and does not finish. */
  ignoresAttach?: boolean;
  attachesLate?: boolean;
  /** `cudbgApiDetach` waits for a thread that is loading the first of `extraModules`. */
  loadsInDetach?: boolean;
  /** The program exits with 7 before the driver has finished a detach. */
  endsInDetach?: boolean;
  /** The code with which the first attach fails. */
  attachError?: number;
  /** As with CUDA_DEVICE_WAITS_ON_EXCEPTION=1. */
  waitsOnFault?: boolean;
  /** A step over the barrier is refused; or it blocks until `unblock`. */
  refusesAtBarrier?: boolean;
  blocksAtBarrier?: boolean;
  /** The driver wants breakpoints so many instructions later. */
  adjustment?: number;
}

const DEFAULTS = { blocks: 1, warpsPerBlock: 2, gpus: 1, batches: 2, extraModules: 0, exception: 14, overrun: 3 };

function pathOf(cubin: Cubin, effect: keyof typeof EFFECT, chain?: string[]): string[] {
  const innermost = chain?.at(-1) ?? 'leaf';
  const [special] = cubin.find(innermost, 'load');
  const path = cubin.path(chain);
  // A spin goes back to the function's start, so that a breakpoint on the load's line is inside the loop.
  const loop = path.findIndex(({ name }) => name === innermost);
  return path.map(({ pc, opcode, calls }) => {
    const isSpecial = effect === 'faultAfterExit' ? OPCODES.exit.includes(opcode) : pc === special;
    const own = isSpecial ? effect : OPCODES.barrier.includes(opcode) ? 'barrier' : 'none';
    return [pc, EFFECT[own], loop, calls.length, ...calls].join(' ');
  });
}

/** The test fails if the debugger has broken a rule of the API. */
export function standIn(scenario: Scenario = {}) {
  const { effect = 'none', driver = 580, code, ...settings } = { ...DEFAULTS, ...scenario };
  const directory = scratchDirectory();
  const file = (name: string) => join(directory, name);
  const batchOf = (section: string) =>
    scenario.batches
      ? 1 + (createHash('sha1').update(section).digest().readUInt16LE() % settings.batches)
      : section.includes('leaf')
        ? 1
        : 2;
  let cubin = new Cubin('sm90-debug');
  for (let gpu = 0; gpu < settings.gpus; gpu++) {
    for (let stage = settings.isLazy ? 0 : settings.batches; stage <= settings.batches; stage++) {
      const isLoaded = (section: string) => batchOf(section) <= stage;
      cubin = new Cubin(code?.fixture ?? 'sm90-debug', BigInt(0x7ff0 + gpu) << 32n, isLoaded);
      writeFileSync(file(`image-${gpu}-${stage}`), cubin.image);
    }
  }
  for (let i = 1; i <= settings.extraModules; i++)
    writeFileSync(file(`extra-${i}`), new Cubin('sm90-plain', (0x7ff0n << 32n) + BigInt(i << 20) * 2n).image);
  const [major, minor, revision] = VERSIONS[driver];
  const all = Object.entries({ ...settings, major, minor, revision, parameters: cubin.layout.parameters });
  const lines = [
    ...all.map(([name, value]) => `${name} ${Number(value)}`),
    'path',
    ...pathOf(cubin, effect, code?.chain),
  ];
  writeFileSync(file('scenario'), lines.join('\n'));
  for (const name of ['breaches', 'calls']) writeFileSync(file(name), '');
  writeFileSync(file('shared'), Buffer.alloc(FAILURE.size));
  symlinkSync(join(built(), 'agent'), file('agent'));
  afterTest(() => assert.equal(readFileSync(file('breaches'), 'utf8'), ''));
  const library = join(built(), driver >= 590 ? 'descriptor' : 'call', 'libcuda.so.1');
  return {
    command: [cpuProgram(PROGRAM), ...(scenario.pauses ? ['pause'] : []), library],
    hostSource: PROGRAM,
    spinsAt: [KERNELS, 'inlined'] as const,
    env: { STAND_IN_DIRECTORY: directory },
    /** The calls that have changed the driver's state, and the events that were taken. */
    calls: () => readFileSync(file('calls'), 'utf8').split('\n').slice(0, -1),
    /** Makes the next calls of that name fail. */
    fail(call: string, result: number, count = 1) {
      const bytes = Buffer.alloc(FAILURE.size);
      bytes.write(call);
      bytes.writeUInt32LE(result, FAILURE.result);
      bytes.writeUInt32LE(count, FAILURE.count);
      writeFileSync(file('shared'), bytes, { flag: 'r+' });
    },
    unblock: () => writeFileSync(file('unblocked'), ''),
    failuresLeft: () => readFileSync(file('shared')).readUInt32LE(FAILURE.count),
  };
}
