import type { Dim3 } from '../api';

/** The index of a thread in its block, or of a block in its grid, x fastest. */
export function flatten([x, y, z]: Dim3, size: Dim3): number {
  return x + size[0] * (y + size[1] * z);
}
