import type { Dim3, Wave } from '../../../plugins/api';

export function unflatten(index: number, [x, y]: Dim3): Dim3 {
  return [index % x, Math.floor(index / x) % y, Math.floor(index / (x * y))];
}

export function volume([x, y, z]: Dim3): number {
  return x * y * z;
}

export function sameIndex(a: Dim3, b: Dim3): boolean {
  return a[0] === b[0] && a[1] === b[1] && a[2] === b[2];
}

export function sameBlock(a: Pick<Wave, 'launch' | 'blockIndex'>, b: typeof a): boolean {
  return a.launch.id === b.launch.id && sameIndex(a.blockIndex, b.blockIndex);
}

export function describeLane(block: Dim3, thread: Dim3): string {
  return `block(${block}) thread(${thread})`;
}

export const MAX_LANES = 64;
const LANE_MASKS = Array.from({ length: MAX_LANES }, (_, lane) => 1n << BigInt(lane));

export function hasLane(mask: bigint, lane: number): boolean {
  return (mask & (LANE_MASKS[lane] ?? 0n)) !== 0n;
}

let recent = { mask: 0n, lanes: [] as readonly number[] };

/** Wave after wave has the same mask, so the last answer is kept. */
export function lanesOf(mask: bigint): readonly number[] {
  if (mask !== recent.mask) {
    recent = { mask, lanes: [...mask.toString(2)].reverse().flatMap((bit, lane) => (bit === '1' ? lane : [])) };
  }
  return recent.lanes;
}

/** Without clusters each block is one by itself. */
export function clusterOf({ cluster, blockIndex }: Wave): NonNullable<Wave['cluster']> {
  return cluster ?? { index: blockIndex, size: [1, 1, 1] };
}
