// The launches and searches that each client is timed on.
import { lineOf } from '../test/support/programs';
import { KERNELS, LAUNCH } from './programs';

export const BLOCK = 1024;
export const GRID_LANES = 1_048_576;
export const RESIDENT_LANES = 270_336;
export const FILL_LINE: number = lineOf('kernels.c', 'fill');
/** In the kernel `fill`, `half` is half of the lane's index in the grid. */
export const LAST_HALF: string = `half == ${(GRID_LANES - 1) / 2}`;
export const ONE_RESIDENT = 'half == 100000.5';
export const FOUND: readonly string[] = [`holds in 1 of ${RESIDENT_LANES} lanes`, 'block (195,0,0) thread (321,0,0)'];

export const count = (n: number): string => n.toLocaleString('en');
export const launchOf = (kernel: string, lanes: number): string[] => [
  LAUNCH,
  KERNELS,
  kernel,
  `${lanes / BLOCK}`,
  `${BLOCK}`,
];
