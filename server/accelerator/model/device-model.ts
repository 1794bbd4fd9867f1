import type { Dim3, LaneId, Plugin, Wave } from '../../../plugins/api';
import { flatten } from '../../../plugins/common/flatten';
import { TargetError } from '../../target/errors';
import { describeLane, hasLane, MAX_LANES, sameBlock, sameIndex } from './coordinates';
import type { GuardedDevice } from './guarded-device';
import { Lane } from './lane';
import { ModuleTable } from './module-table';
import { type HostMemory, Spaces } from './spaces';

const REMEMBERED_LANES = 4096;

/** What is known of a suspended device. It is read when asked for, and forgotten when waves run. */
export class DeviceModel {
  readonly spaces: Spaces;
  readonly modules: ModuleTable;
  /** Counts the runs of all waves, after which any may have come or gone. */
  epoch = 0;
  /** Counts every run and every write. */
  changes = 0;
  /** A missing wave has not been asked for, unless `isComplete`. An undefined one has ended. */
  private readonly known = new Map<number, Wave | undefined>();
  private readonly stale = new Set<number>();
  private readonly waiting = new Map<number, Wave>();
  private isComplete = false;
  private readonly lanes = new Map<number, Lane | undefined>();
  private registerSizes?: Map<string, number>;

  constructor(
    readonly plugin: Plugin,
    readonly device: GuardedDevice,
    host: HostMemory,
    readonly warn: (message: string) => void,
  ) {
    this.spaces = new Spaces(device, plugin.spaces, host);
    this.modules = new ModuleTable(this.spaces, warn);
  }

  forget(ran: 'all' | readonly number[]): void {
    this.forgetFrames();
    if (ran === 'all') {
      this.known.clear();
      this.stale.clear();
      this.isComplete = false;
      this.epoch++;
      this.waiting.clear();
      return;
    }
    for (const id of ran) this.stale.add(id);
    // A barrier may let go of waves that do not run themselves.
    const blocks = this.waiting.size > 0 ? ran.flatMap((id) => this.known.get(id) ?? []) : [];
    for (const wave of this.waiting.values())
      if (blocks.some((other) => sameBlock(other, wave))) this.stale.add(wave.id);
  }

  /** After a write, which may have changed what a frame's registers are recovered from. */
  forgetFrames(): void {
    this.changes++;
    this.lanes.clear();
  }

  wave(id: number): Wave | undefined {
    if (this.stale.delete(id) || !(this.isComplete || this.known.has(id))) this.remember(id, this.device.wave(id));
    return this.known.get(id);
  }

  waves(): Wave[] {
    if (!this.isComplete) {
      this.known.clear();
      this.stale.clear();
      for (const wave of this.device.waves()) this.remember(wave.id, wave);
      this.isComplete = true;
    }
    for (const id of [...this.stale]) this.wave(id);
    return [...this.known.values()].filter((wave) => wave !== undefined);
  }

  /** Undefined once the lane has ended. */
  lane({ wave: id, lane: index }: LaneId): Lane | undefined {
    const key = id * MAX_LANES + index;
    if (!this.lanes.has(key)) {
      const wave = this.wave(id);
      if (this.lanes.size > REMEMBERED_LANES) this.lanes.clear();
      this.lanes.set(key, wave && hasLane(wave.live, index) ? new Lane(this, wave, index) : undefined);
    }
    return this.lanes.get(key);
  }

  /** Looks in `launch` first, since several may be resident. */
  findLane(block: Dim3, thread: Dim3, launch?: number): Lane {
    const inBlock = this.waves().filter((wave) => sameIndex(wave.blockIndex, block));
    for (const wave of inBlock.sort((a, b) => Number(b.launch.id === launch) - Number(a.launch.id === launch))) {
      const index = flatten(thread, wave.blockSize) - wave.firstThread;
      const fits = thread.every((value, i) => value < (wave.blockSize[i] as number)) && index >= 0 && index < MAX_LANES;
      const lane = fits && this.lane({ wave: wave.id, lane: index });
      if (lane) return lane;
    }
    throw new TargetError(
      'refused',
      `${describeLane(block, thread)} is not resident: it has ended, has not started, or is not in the grid`,
    );
  }

  private remember(id: number, wave: Wave | undefined): void {
    this.known.set(id, wave);
    if (wave && (wave.active === 0n || wave.atBarrier)) this.waiting.set(id, wave);
    else this.waiting.delete(id);
  }

  registerSize(name: string): number {
    this.registerSizes ??= new Map(this.plugin.registers.map((register) => [register.name, register.size]));
    return this.registerSizes.get(name) ?? 0;
  }
}
