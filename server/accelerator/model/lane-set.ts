// Any number of a device's lanes, which can be named in a few lines.
import type { Dim3, Wave } from '../../../plugins/api';
import { flatten } from '../../../plugins/common/flatten';
import { unflatten } from '../model/coordinates';
import { describeRuns, extend, MAX_RANGES_SHOWN, type Run } from './boxes';

interface Block {
  readonly wave: Wave;
  readonly threads: Run[];
}

export class LaneSet {
  count = 0;
  /** The one that was added first. */
  first?: { readonly block: Dim3; readonly thread: Dim3 };
  private readonly blocks = new Map<string, Block>();
  private recent?: { readonly wave: Wave; readonly block: Block };

  /** The lanes of one block must come in the order of their threads. */
  add(wave: Wave, lane: number): void {
    if (this.recent?.wave !== wave) {
      const key = `${wave.launch.id} ${wave.blockIndex}`;
      this.recent = { wave, block: this.blocks.get(key) ?? { wave, threads: [] } };
      this.blocks.set(key, this.recent.block);
    }
    extend(this.recent.block.threads, wave.firstThread + lane);
    this.first ??= { block: wave.blockIndex, thread: unflatten(wave.firstThread + lane, wave.blockSize) };
    this.count++;
  }

  /** Blocks that have the same threads in the set share a line. */
  lines(): string[] {
    const lines = new Map<string, Block & { readonly indexes: number[] }>();
    for (const { wave, threads } of this.blocks.values()) {
      const key = `${wave.launch.id} ${threads}`;
      const line = lines.get(key) ?? { wave, threads, indexes: [] };
      line.indexes.push(flatten(wave.blockIndex, wave.launch.grid));
      lines.set(key, line);
    }
    for (const { indexes } of lines.values()) indexes.sort((a, b) => a - b);
    const ordered = [...lines.values()].sort((a, b) => (a.indexes[0] ?? 0) - (b.indexes[0] ?? 0));
    const shown = ordered.slice(0, MAX_RANGES_SHOWN).map(({ wave, threads, indexes }) => {
      const runs: Run[] = [];
      for (const index of indexes) extend(runs, index);
      return `block ${describeRuns(runs, wave.launch.grid)} thread ${describeRuns(threads, wave.blockSize)}`;
    });
    return lines.size > shown.length ? [...shown, `and ${lines.size - shown.length} more sets of blocks`] : shown;
  }
}
