import type { Call } from '../api';
import { type DebugSession, LANES, type Request } from './debug-api';
import { decodeStacks } from './wave-state';

/** An index that differs from lane to lane would ask for a column each. Whole waves are then cheaper. */
const MAX_COLUMNS = 16;
const WAVES_BEFORE_SWEEP = 2;
const WAVES_AFTER_FAILURE = 16;

interface Column {
  readonly firstWave: number;
  readonly endWave: number;
  readonly bytes: Buffer;
}

/** A condition reads the same few words of wave after wave. Once that shows, each word is fetched for many waves. */
export class Columns {
  private readonly columns = new Map<number, Column>();
  private stacks?: { readonly firstWave: number; readonly list: readonly Call[][] };
  private lastWave = 0;
  private wavesInRow = 0;

  constructor(private readonly session: DebugSession) {}

  forget(): void {
    this.columns.clear();
    this.stacks = undefined;
    this.wavesInRow = 0;
  }

  /** `space` is 0 for the register `address`. Undefined where the wave is better fetched whole. */
  read(wave: number, lane: number, space: number, address: number, size: number): Buffer | undefined {
    this.visit(wave);
    const key = (address * 16 + size) * 8 + space;
    let column = this.columns.get(key);
    if (!column || wave < column.firstWave || wave >= column.endWave) {
      column = this.fetch(key, { wave, space, address, count: size });
      if (!column) return undefined;
    }
    const at = ((wave - column.firstWave) * LANES + lane) * size;
    return column.bytes.subarray(at, at + size);
  }

  /** Undefined too where the wave's lanes differ. */
  commonStack(wave: number): readonly Call[] | undefined {
    this.visit(wave);
    const known = this.stacks?.list[wave - this.stacks.firstWave];
    if (known || this.wavesInRow < WAVES_BEFORE_SWEEP) return known;
    this.stacks = { firstWave: wave, list: decodeStacks(this.session.perform('commonStacks', { wave })) };
    // Its neighbours are likely to differ too, and each question would be in vain.
    if (this.stacks.list.length === 0) this.wavesInRow = -WAVES_AFTER_FAILURE;
    return this.stacks.list[0];
  }

  private visit(wave: number): void {
    if (wave !== this.lastWave) this.wavesInRow = wave === this.lastWave + 1 ? this.wavesInRow + 1 : 0;
    this.lastWave = wave;
  }

  private fetch(key: number, request: Request & { wave: number; count: number }): Column | undefined {
    const { wave, count } = request;
    if (this.wavesInRow < WAVES_BEFORE_SWEEP) return undefined;
    for (const [old, { endWave }] of this.columns) if (endWave <= wave) this.columns.delete(old);
    if (this.columns.size >= MAX_COLUMNS) return undefined;
    const bytes = Buffer.from(this.session.perform('readColumn', request));
    const column = { firstWave: wave, endWave: wave + bytes.length / (LANES * count), bytes };
    this.columns.set(key, column);
    return column;
  }
}
