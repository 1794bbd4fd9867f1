// Builds the stand-in for libcuda, and writes the scenario that it plays.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterTest, scratchDirectory } from '../support/child';
import { ROOT } from '../support/paths';
import { cpuProgram } from '../support/programs';
import { Cubin, KERNELS, OPCODES } from './cubin';

const SOURCES = join(ROOT, 'test/cuda/stand-in');
export const PROGRAM = join(SOURCES, 'program.c');
const EFFECT = { none: 0, barrier: 1, fault: 2, spin: 3, faultAfterExit: 4 };

function libraryDirectory(): string {
  const hash = createHash('sha1');
  for (const name of readdirSync(SOURCES)) hash.update(readFileSync(join(SOURCES, name)));
  const directory = join(ROOT, 'build/programs', hash.digest('hex').slice(0, 12));
  if (existsSync(join(directory, 'libcuda.so.1'))) return directory;
  mkdirSync(directory, { recursive: true });
  const include = readFileSync(join(ROOT, 'build/cuda-include-path'), 'utf8');
  const sources = ['program_side.cc', 'debugger_side.cc'].map((name) => join(SOURCES, name));
  const partial = join(directory, String(process.pid));
  const flags = ['-std=c++20', '-Wall', '-Wextra', '-Werror', '-shared', '-fPIC', '-pthread', '-isystem', include];
  execFileSync('g++', [...flags, ...sources, '-Wl,-soname,libcuda.so.1', '-o', partial], { stdio: 'pipe' });
  renameSync(partial, join(directory, 'libcuda.so.1'));
  return directory;
}

export interface Scenario {
  /** What happens at the load in `leaf`; or, for `faultAfterExit`, at the kernel's end. */
  effect?: keyof typeof EFFECT;
  blocks?: number;
  warpsPerBlock?: number;
  gpus?: number;
  isLazy?: boolean;
  /** Up to 2,000 modules without debug information, which the first GPU loads before the kernel's. */
  extraModules?: number;
  major?: number;
  initializeResult?: number;
  failsInternally?: boolean;
}

/** Straight through each function and into each call, as no branch is taken. */
function pathOf(cubin: Cubin, effect: Scenario['effect']): string[] {
  const [special] = cubin.find('leaf', 'load');
  const lines: string[] = [];
  const walk = ([name, ...callees]: string[], calls: bigint[]) => {
    const [last] = [...cubin.find(name, 'return'), ...cubin.find(name, 'exit')];
    for (const { pc, opcode } of cubin.instructions(name).filter((each) => each.pc <= last)) {
      const isSpecial = effect === 'faultAfterExit' ? OPCODES.exit.includes(opcode) : pc === special;
      const own = isSpecial ? effect : OPCODES.barrier.includes(opcode) ? 'barrier' : 'none';
      lines.push([pc, EFFECT[own], lines.length - 1, calls.length, ...calls].join(' ').replace(' -1 ', ' 0 '));
      if (OPCODES.call.includes(opcode)) walk(callees, [pc + 16n, ...calls]);
    }
  };
  walk(['nested', 'middle', 'leaf'], []);
  return lines;
}

/** The test fails if the debugger has broken a rule of the API. */
export function standIn(scenario: Scenario = {}) {
  const { effect = 'none', blocks = 1, warpsPerBlock = 2, gpus = 1, major = 13, initializeResult = 0 } = scenario;
  const directory = scratchDirectory();
  const stages = [() => false, (section: string) => section.includes('leaf'), () => true];
  let cubin: Cubin;
  for (let gpu = 0; gpu < gpus; gpu++) {
    for (const [stage, isLoaded] of stages.entries()) {
      cubin = new Cubin('sm90-debug', BigInt(0x7ff0 + gpu) << 32n, isLoaded);
      writeFileSync(join(directory, `image-${gpu}-${stage}`), cubin.image);
    }
  }
  const { extraModules = 0 } = scenario;
  for (let i = 1; i <= extraModules; i++)
    writeFileSync(
      join(directory, `extra-${i}`),
      new Cubin('sm90-plain', (0x7ff0n << 32n) + BigInt(i << 20) * 2n).image,
    );
  const flags = [scenario.isLazy, scenario.failsInternally].map((flag) => Number(flag ?? false));
  const header = [
    major,
    gpus,
    blocks,
    warpsPerBlock,
    cubin.layout.parameters,
    extraModules,
    initializeResult,
    ...flags,
  ];
  writeFileSync(join(directory, 'scenario'), [header.join(' '), ...pathOf(cubin, effect)].join('\n'));
  writeFileSync(join(directory, 'breaches'), '');
  afterTest(() => expect(readFileSync(join(directory, 'breaches'), 'utf8')).toBe(''));
  const library = libraryDirectory();
  return {
    command: [cpuProgram(PROGRAM), join(library, 'libcuda.so.1')],
    hostSource: PROGRAM,
    spinsAt: [KERNELS, 'inlined'] as const,
    env: { STAND_IN_DIRECTORY: directory, LD_LIBRARY_PATH: library },
  };
}
