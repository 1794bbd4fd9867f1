import { join } from 'node:path';
import { type Scenario, standIn } from '../cuda/stand-in';
import type { CudaProgram } from '../cuda/stories';
import { ROOT } from '../support/paths';

/** The stand-in then takes the GPU's place, to try this suite itself. */
export const IS_REHEARSAL = process.env.GPU_REHEARSAL === '1';

const SCENARIOS = {
  run: {},
  many: { blocks: 16 },
  fault: { effect: 'fault' },
  spin: { effect: 'spin' },
  fill: { effect: 'spin', blocks: 264, warpsPerBlock: 32 },
} satisfies Record<string, Scenario>;

export function cudaProgram(mode: keyof typeof SCENARIOS): CudaProgram {
  if (IS_REHEARSAL) return standIn(SCENARIOS[mode]);
  const hostSource = join(ROOT, 'test/gpu/program.cu');
  return {
    command: [join(ROOT, 'build/gpu/program'), ...(mode === 'many' ? ['run', '16'] : [mode])],
    env: {},
    hostSource,
    spinsAt: [join(ROOT, 'test/gpu/hardware.cu'), 'spin'],
  };
}
