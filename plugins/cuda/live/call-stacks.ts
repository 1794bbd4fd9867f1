// Lanes' call stacks. The driver takes a call for each lane and level, so a sweep over lanes is read a warp at a time.
import type { Call } from '../../api';
import { LANES } from '../machine';
import type { DebugApi } from './debug-api';
import type { WarpInfo } from './device-info';

const MAX_CALL_DEPTH = 4096;

export class CallStacks {
  /** The warp last asked about. It has `all` once a second lane has been wanted, of it or of the warp before. */
  private current?: { readonly warp: WarpInfo; readonly lane: number; isSwept: boolean; all?: Map<number, Call[]> };

  constructor(private readonly api: DebugApi) {}

  /** Warps have moved, or something has been written. */
  forget(): void {
    this.current = undefined;
  }

  read(warp: WarpInfo, lane: number): Call[] {
    if (this.current?.warp !== warp)
      this.current = { warp, lane, isSwept: false, all: this.current?.isSwept ? this.readAll(warp) : undefined };
    const { current } = this;
    current.isSwept ||= lane !== current.lane;
    if (current.isSwept) current.all ??= this.readAll(warp);
    return current.all?.get(lane) ?? this.readOne(warp, lane);
  }

  private readOne({ gpu, sm, slot }: WarpInfo, lane: number): Call[] {
    const depth = Math.min(this.api.number('readCallDepth', gpu, sm, slot, lane), MAX_CALL_DEPTH);
    return Array.from({ length: depth }, (_, level) => ({
      returnAddress: this.api.ask('readVirtualReturnAddress', 8, gpu, sm, slot, lane, level).readBigUInt64LE(),
    }));
  }

  /** Empty if the driver refuses any part, so that each lane gets its own answer or error. */
  private readAll({ gpu, sm, slot, live }: WarpInfo): Map<number, Call[]> {
    const lanes = Array.from({ length: LANES }, (_, lane) => lane).filter((lane) => (live >>> lane) & 1);
    const places = lanes.map((lane) => [gpu, sm, slot, lane]);
    const depths = this.api.askEach('readCallDepth', places);
    if (!depths) return new Map();
    const levels = places.map((place, i) =>
      Array.from({ length: Math.min(Number(depths[i]), MAX_CALL_DEPTH) }, (_, level) => [...place, level]),
    );
    const addresses = this.api.askEach('readVirtualReturnAddress', levels.flat());
    if (!addresses) return new Map();
    const calls = Array.from(addresses, (returnAddress) => ({ returnAddress }));
    return new Map(lanes.map((lane, i) => [lane, calls.splice(0, levels[i]?.length ?? 0)]));
  }
}
