// Which lanes are threads. A device holds far more than a client could list.
import type { LaneId, Wave } from '../../../plugins/api';
import { TargetError } from '../../target/errors';
import { CONTINUE } from '../../target/stops';
import type { WaitingEvents } from '../control/waiting-events';
import { hasLane, lanesOf } from '../model/coordinates';
import type { DeviceModel } from '../model/device-model';
import type { Lane } from '../model/lane';
import { LaneHandles } from './lane-handles';
import { LaneThread, type LaneThreadOwner } from './lane-thread';
import { LaneWindows } from './lane-windows';
import { explain } from './refusals';
import type { DeviceContext } from './shown-device';
import { SpaceEnds } from './space-ends';

export const MAX_THREADS = 256;
/** Up to this many waves, every one is listed. Beyond it, waves at one pc are folded into one thread. */
const MAX_UNFOLDED_WAVES = 64;
/** A client that is stepping a thread may be told of others meanwhile, and then comes back to it. */
const REMEMBERED_THREADS = 16;

let touches = 0;

export class DeviceThreads implements LaneThreadOwner {
  readonly pid: number;
  readonly handles: LaneHandles;
  readonly spaceEnds = new SpaceEnds();
  readonly pinned = new Set<LaneThread>();
  /** Stands for each lane in turn while a condition is tested. */
  readonly probe: LaneThread;
  /** What a thread that is new to the client is doing, as far as the client is concerned. */
  newThreadsRun = false;
  /** Of the devices of a process, the user works with the one where this is highest. */
  touchedAt = 0;
  private readonly byTid = new Map<number, LaneThread>();
  private readonly byWave = new Map<number, LaneThread[]>();
  /** Those that the client has lately heard of or stepped; the last one most lately. */
  private recent: LaneThread[] = [];
  /** The model's epoch when the list was last chosen. */
  private foldedAt?: number;

  constructor(
    readonly model: DeviceModel,
    private readonly context: DeviceContext,
    private readonly events: WaitingEvents,
  ) {
    this.pid = context.pid;
    this.probe = new LaneThread(this, { wave: 0, lane: 0 }, 0);
    this.handles = new LaneHandles(model, (wave) => !model.device.isGone && this.byWave.has(wave));
  }

  /** The thread that the user is most likely working with. */
  get focus(): LaneThread | undefined {
    return this.recent.at(-1);
  }

  /** Without a look at the device. */
  known(): LaneThread[] {
    return [...this.byTid.values()];
  }

  has(thread: LaneThread): boolean {
    return this.byTid.get(thread.tid) === thread;
  }

  list(): LaneThread[] {
    for (const thread of this.byTid.values()) if (!this.isAlive(thread)) this.drop(thread);
    if (this.foldedAt !== this.model.epoch) this.fold();
    return this.known();
  }

  find(tid: number): LaneThread | undefined {
    const thread = this.byTid.get(tid);
    if (!thread || this.isAlive(thread)) return thread;
    this.drop(thread);
    return undefined;
  }

  ofWave(wave: number): readonly LaneThread[] {
    return this.byWave.get(wave) ?? [];
  }

  ofLane({ wave, lane }: LaneId): LaneThread | undefined {
    return this.ofWave(wave).find(({ id }) => id.lane === lane);
  }

  threadFor(id: LaneId): LaneThread {
    const known = this.ofLane(id);
    if (known) return known;
    const thread = new LaneThread(this, id);
    if (this.newThreadsRun) Object.assign(thread, { isRunning: true, action: CONTINUE });
    // A client that passes over hits asks for no list, in which old threads would be dropped.
    if (this.byTid.size > 2 * MAX_THREADS) {
      for (const old of this.known())
        if (old.isRunning && !this.pinned.has(old) && !this.recent.includes(old)) this.drop(old);
    }
    this.add(thread);
    return thread;
  }

  touch(thread: LaneThread): void {
    this.touchedAt = ++touches;
    if (this.focus !== thread)
      this.recent = [...this.recent.filter((other) => other !== thread), thread].slice(-REMEMBERED_THREADS);
  }

  pin(thread: LaneThread): void {
    this.pinned.add(thread);
    this.foldedAt = undefined;
  }

  unpin(thread: LaneThread): void {
    if (!this.pinned.delete(thread)) return;
    if (thread.reason.kind === 'none') this.recent = this.recent.filter((other) => other !== thread);
    this.foldedAt = undefined;
  }

  drop(thread: LaneThread): void {
    this.unlink(thread);
    this.byTid.delete(thread.tid);
    this.pinned.delete(thread);
    this.recent = this.recent.filter((other) => other !== thread);
    if (this.byTid.size === 0) this.foldedAt = undefined;
  }

  moveTo(thread: LaneThread, lane: Lane): void {
    const twin = this.ofLane(lane.id);
    if (twin === thread) return;
    if (twin) this.drop(twin);
    this.unlink(thread);
    thread.moveTo(lane.id);
    this.add(thread);
  }

  switchLane(thread: LaneThread, lane: Lane): void {
    if (!this.context.client.options.profile.refreshesThreadAfterWrite) {
      const cause =
        "lldb would go on showing the old lane's name. To change lanes: process plugin packet monitor focus block B thread T, and then continue";
      explain(this.context.settings, cause);
      throw new TargetError('refused', cause);
    }
    this.moveTo(thread, lane);
    this.touch(thread);
  }

  probeAt(lane: LaneId): LaneThread {
    this.probe.moveTo(lane);
    return this.probe;
  }

  windowsOf(lane: Lane): LaneWindows {
    return new LaneWindows(lane, this.handles.of(lane), this.context.client.options.profile.readsLines);
  }

  allowsDisplacement(to: bigint): boolean {
    return this.context.client.options.nonStop && !this.model.modules.at(to);
  }

  stepsEveryThreadPast(pc: bigint): boolean {
    return this.context.client.options.profile.takesAllStops && this.context.breakpoints.mayBeAt(pc);
  }

  /** One whose lane has ended in a step lasts until it is resumed. */
  private isAlive({ id, hasEnded }: LaneThread): boolean {
    return hasEnded || hasLane(this.model.wave(id.wave)?.live ?? 0n, id.lane);
  }

  private add(thread: LaneThread): void {
    this.byTid.set(thread.tid, thread);
    this.byWave.set(thread.id.wave, [...this.ofWave(thread.id.wave), thread]);
  }

  private unlink(thread: LaneThread): void {
    const others = this.ofWave(thread.id.wave).filter((other) => other !== thread);
    if (others.length > 0) this.byWave.set(thread.id.wave, others);
    else this.byWave.delete(thread.id.wave);
  }

  /** Waves that are listed already come first in each class, so that threads keep their ids. */
  private fold(): void {
    const waves = this.model.waves();
    const held = this.context.client.options.nonStop ? this.known().filter((thread) => !thread.isRunning) : [];
    const kept = new Set([...this.pinned, ...this.recent, ...held]);
    const shown = new Set([...kept].map(({ id }) => id.wave));
    const pcs = new Set([...shown].map((id) => this.model.wave(id)?.pc));
    const chosen: Wave[] = [];
    const limit = Math.floor((this.context.settings.maxThreads ?? MAX_THREADS) / this.context.devices.length);
    const choose = (candidates: readonly Wave[], isWanted: (wave: Wave) => boolean): void => {
      for (const isListed of [true, false]) {
        for (const wave of candidates) {
          if (kept.size + chosen.length >= limit) return;
          if (this.byWave.has(wave.id) !== isListed || shown.has(wave.id) || !isWanted(wave)) continue;
          chosen.push(wave);
          shown.add(wave.id);
          pcs.add(wave.pc);
        }
      }
    };
    const eventful = new Set(this.events.waves());
    choose(waves, ({ pc }) => !pcs.has(pc));
    choose(waves, ({ id }) => waves.length <= MAX_UNFOLDED_WAVES || eventful.has(id));

    const listed = chosen.map((wave) => ({
      wave,
      thread: this.ofWave(wave.id).find(({ id }) => hasLane(wave.live, id.lane)),
    }));
    for (const { thread } of listed) if (thread) kept.add(thread);
    for (const thread of this.known()) if (!kept.has(thread)) this.drop(thread);
    for (const { wave, thread } of listed.sort((a, b) => a.wave.id - b.wave.id)) {
      if (!thread) this.threadFor({ wave: wave.id, lane: lanesOf(wave.active || wave.live)[0] ?? 0 });
    }
    this.foldedAt = this.model.epoch;
  }
}
