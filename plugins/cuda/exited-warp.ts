import type { Launch, Wave } from '../api';

/** Stands for a warp whose fault was noticed only after it had ended. Its pc is all that is known of it. */
export function exitedWarp(id: number, pc: bigint, launch: Launch | undefined): Wave {
  const own: Launch = launch ?? { id: 0, entry: pc, grid: [1, 1, 1], block: [1, 1, 1] };
  return { id, pc, launch: own, blockIndex: [0, 0, 0], blockSize: own.block, firstThread: 0, live: 1n, active: 1n };
}
