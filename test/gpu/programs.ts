import { join } from 'node:path';
import { type Scenario, standIn } from '../cuda/stand-in';
import type { CudaProgram } from '../cuda/stories';
import { ROOT } from '../support/paths';
import { testIf } from '../support/requires';

/** The stand-in then takes the GPU's place, to try this suite itself. */
export const IS_REHEARSAL = process.env.GPU_REHEARSAL === '1';

const SCENARIOS = {
  run: {},
  many: { blocks: 16 },
  fault: { effect: 'fault' },
  spin: { effect: 'spin' },
  fill: { effect: 'spin', blocks: 264, warpsPerBlock: 32 },
} satisfies Record<string, Scenario>;

export const HARDWARE = join(ROOT, 'test/gpu/hardware.cu');
export const withGpu = testIf(!IS_REHEARSAL, 'it needs a real GPU');

/** One of the modes of program.cu. */
export function onGpu(...args: (string | number)[]): CudaProgram {
  const hostSource = join(ROOT, 'test/gpu/program.cu');
  const command = [join(ROOT, 'build/gpu/program'), ...args.map(String)];
  return { command, env: {}, hostSource, spinsAt: [HARDWARE, 'spin'] };
}

export function cudaProgram(mode: keyof typeof SCENARIOS): CudaProgram {
  if (IS_REHEARSAL) return standIn(SCENARIOS[mode]);
  return mode === 'many' ? onGpu('run', 16) : onGpu(mode);
}
