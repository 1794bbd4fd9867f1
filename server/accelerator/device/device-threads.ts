// Which lanes are threads. A device holds far more than a client could list.
import type { LaneId, Wave } from '../../../plugins/api';
import { LaneThread, type LaneThreadOwner } from '../facade/lane-thread';
import { hasLane, lanesOf } from './coordinates';
import type { DeviceContext } from './device-context';
import type { DeviceState } from './device-state';
import type { Lane } from './lane';

export const MAX_THREADS = 256;
/** Up to this many waves, every one is listed. Beyond it, waves at one pc are folded into one thread. */
const MAX_UNFOLDED_WAVES = 64;
/** A client that is stepping a thread may be told of others meanwhile, and then comes back to it. */
const REMEMBERED_THREADS = 16;

let touches = 0;

export class DeviceThreads implements LaneThreadOwner {
  readonly pid: number;
  readonly pinned = new Set<LaneThread>();
  /** Stands for each lane in turn while a condition is tested. */
  readonly probe: LaneThread;
  /** What a thread that is new to the client is doing, as far as the client is concerned. */
  newThreadsRun = false;
  /** The process's devices share the list. */
  deviceCount: () => number = () => 1;
  /** Of the devices of a process, the user works with the one where this is highest. */
  touchedAt = 0;
  /** The waves that have an event to report. */
  eventfulWaves: () => Iterable<number> = () => [];
  /** The client looks at something that differs from lane to lane, as it does to test a condition. */
  evaluated: (thread: LaneThread) => void = () => {};
  private readonly byTid = new Map<number, LaneThread>();
  private readonly byWave = new Map<number, LaneThread[]>();
  /** Those that the client has lately heard of, stepped or looked at; the last one most lately. */
  private recent: LaneThread[] = [];
  private isFolded = false;

  constructor(
    readonly state: DeviceState,
    private readonly context: DeviceContext,
  ) {
    this.pid = context.pid;
    this.probe = new LaneThread(this, { wave: 0, lane: 0 }, 0);
    state.isListed = (wave) => this.byWave.has(wave);
  }

  /** The thread that the user is most likely working with. */
  get focus(): LaneThread | undefined {
    return this.recent.at(-1);
  }

  /** Without a look at the device. */
  known(): LaneThread[] {
    return [...this.byTid.values()];
  }

  list(): LaneThread[] {
    for (const thread of this.known()) this.find(thread.tid);
    if (!this.isFolded) this.fold();
    return this.known();
  }

  find(tid: number): LaneThread | undefined {
    const thread = this.byTid.get(tid);
    if (!thread || thread.remains || this.state.lane(thread.id)) return thread;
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
    thread.isRunning = this.newThreadsRun;
    this.add(thread);
    return thread;
  }

  touch(thread: LaneThread): void {
    this.touchedAt = ++touches;
    if (this.focus !== thread)
      this.recent = [...this.recent.filter((other) => other !== thread), thread].slice(-REMEMBERED_THREADS);
  }

  /** After all waves have run, other ones may be worth listing. */
  unfold(): void {
    this.isFolded = false;
  }

  unpin(thread: LaneThread): void {
    if (!this.pinned.delete(thread)) return;
    if (thread.reason.kind === 'none') this.recent = this.recent.filter((other) => other !== thread);
    this.unfold();
  }

  drop(thread: LaneThread): void {
    this.unlink(thread);
    this.byTid.delete(thread.tid);
    this.pinned.delete(thread);
    this.recent = this.recent.filter((other) => other !== thread);
    this.isFolded &&= this.byTid.size > 0;
  }

  refocus(thread: LaneThread, lane: Lane): void {
    const twin = this.ofLane(lane.id);
    if (twin === thread) return;
    if (twin) this.drop(twin);
    this.unlink(thread);
    thread.moveTo(lane.id);
    thread.reportedAt = lane.pc;
    this.add(thread);
    this.touch(thread);
  }

  allowsDisplacement(to: bigint): boolean {
    return this.context.client.options.nonStop && !this.state.modules.at(to);
  }

  hidesBreakpoint(thread: LaneThread, pc: bigint): boolean {
    const { client, breakpoints } = this.context;
    return (
      client.options.takesAllStops &&
      thread.reportedAt !== pc &&
      (breakpoints.rules.has(pc) || breakpoints.removed.has(pc))
    );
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
    const waves = this.state.waves();
    const held = this.context.client.options.nonStop ? this.known().filter((thread) => !thread.isRunning) : [];
    const kept = new Set([...this.pinned, ...this.recent, ...held]);
    const shown = new Set([...kept].map(({ id }) => id.wave));
    const pcs = new Set([...shown].map((id) => this.state.wave(id)?.pc));
    const chosen: Wave[] = [];
    const choose = (candidates: readonly Wave[], isWanted: (wave: Wave) => boolean): void => {
      for (const isListed of [true, false]) {
        for (const wave of candidates) {
          if (kept.size + chosen.length >= Math.floor(MAX_THREADS / this.deviceCount())) return;
          if (this.byWave.has(wave.id) !== isListed || shown.has(wave.id) || !isWanted(wave)) continue;
          chosen.push(wave);
          shown.add(wave.id);
          pcs.add(wave.pc);
        }
      }
    };
    const eventful = new Set(this.eventfulWaves());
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
    this.isFolded = true;
  }
}
