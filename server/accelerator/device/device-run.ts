// Turns what the client asks of threads into runs of waves, and the device's events into stops.
import type { LaneId } from '../../../plugins/api';
import { NO_REASON, type ResumeAction, type ResumePlan, type Stop, type StopReason } from '../../target/stops';
import type { LaneThread } from '../facade/lane-thread';
import { sameIndex } from './coordinates';
import type { DeviceContext } from './device-context';
import { DeviceDriver } from './device-driver';
import type { DeviceState } from './device-state';
import { DeviceThreads } from './device-threads';
import { LaneStep } from './lane-step';
import { type Finding, PendingEvents } from './pending-events';
import { SOLO_MS, Solo } from './solo';

/** Steps mostly end at once. They go on without the event loop for this long. */
const BURST_MS = 5;
/** A search for the lane that a condition holds for lets an interrupt in this often. */
const SEARCH_MS = 50;

/** Who runs beside the leading waves. It widens when they cannot go on by themselves. */
type Company = 'nobody' | 'block' | 'all';

/** A hit that the client may be testing a condition on, for one lane. */
export interface Offer {
  readonly thread: LaneThread;
  readonly untested: readonly number[];
  /** The client is stepping the thread, which must therefore stay on its lane. */
  readonly isLed: boolean;
  wasEvaluated: boolean;
  wasShown: boolean;
}

export class DeviceRun {
  readonly threads: DeviceThreads;
  readonly pending: PendingEvents;
  readonly driver: DeviceDriver;
  offer?: Offer;
  isAbandoned = false;
  private readonly solo: Solo;
  /** The client has resumed, and whether it lets every wave run. */
  private mode: 'held' | 'some' | 'free' = 'held';
  private steps: LaneStep[] = [];
  /** In mode 'some', the threads that continue. */
  private continuing: LaneThread[] = [];
  private company: Company = 'nobody';
  private patience?: NodeJS.Timeout;
  /** In non-stop mode, threads that were asked to stop. */
  private readonly halted: LaneThread[] = [];
  private readonly faulted = new Set<number>();

  constructor(
    readonly state: DeviceState,
    private readonly context: DeviceContext,
  ) {
    this.threads = new DeviceThreads(state, context);
    this.pending = new PendingEvents(this.threads, context);
    this.driver = new DeviceDriver(state.device.execution, this.threads, this.pending, context);
    this.solo = new Solo(context.breakpoints);
    this.driver.progressed = (kind) => {
      if (kind === 'stepped') this.steps[0]?.waveStepped();
      if (kind === 'stalled') this.company = this.company === 'nobody' ? 'block' : 'all';
      else if (this.company === 'block') this.company = 'nobody';
    };
  }

  /** Whether a thread of the device has been resumed by name. */
  get isLeading(): boolean {
    return this.steps.length > 0 || this.continuing.length > 0;
  }

  /** Whether one wave is on its way for a `step`, `next` or `finish`, and the others wait for it. */
  get runsAlone(): boolean {
    const soloist = this.mode === 'free' ? this.solo.thread : undefined;
    return (
      this.company !== 'all' &&
      (this.steps.length > 0 || (soloist !== undefined && this.threads.known().includes(soloist)))
    );
  }

  resume(plan: ResumePlan): void {
    const { nonStop } = this.context.client.options;
    const isFree = plan.freesProcess(this.context.pid);
    const stopsAll = plan.actionFor(this.threads.probe)?.kind === 'stop';
    for (const thread of stopsAll ? this.threads.list() : this.threads.known()) {
      const action = plan.actionFor(thread);
      if (!nonStop) thread.reason = NO_REASON;
      if (action?.kind === 'stop') this.stopThread(thread);
      else if (action && !thread.isRunning) this.resumeThread(thread, action, isFree);
    }
    this.threads.newThreadsRun = !stopsAll;
    this.company = 'nobody';
    this.mode = (nonStop ? this.threads.known().every(({ isRunning }) => isRunning) : isFree) ? 'free' : 'some';
    if (this.mode === 'free') {
      this.continuing = [];
      this.solo.choose(this.steps.length > 0 ? undefined : this.threads.focus, (thread) => this.isAlive(thread));
    }
    clearTimeout(this.patience);
    if (this.mode === 'free' && (this.steps.length > 0 || this.solo.thread)) {
      this.patience = setTimeout(() => this.admitAll(), SOLO_MS);
    }
    if (nonStop) this.driver.suspend();
  }

  /** Ends an all-stop resume. Events that came meanwhile wait for the next. */
  halt(): void {
    this.driver.suspend();
    clearTimeout(this.patience);
    this.mode = 'held';
    this.steps = [];
    this.continuing = [];
    this.threads.newThreadsRun = false;
    for (const thread of this.threads.known()) thread.isRunning = false;
  }

  /** The device has gone. From now on it seems empty, so the steps that are under way end as if their lanes had. */
  abandon(): void {
    this.isAbandoned = true;
    this.driver.isRunning = false;
    this.state.forget('all');
    clearTimeout(this.patience);
    if (this.mode === 'free') this.halt();
  }

  /** Returns a stop, or else keeps the device going. */
  advance(): Stop | undefined {
    const halted = this.halted.shift();
    if (halted) return { kind: 'thread', thread: halted };
    for (const deadline = performance.now() + BURST_MS; this.mode !== 'held' && !this.driver.isRunning; ) {
      const [step] = this.steps;
      const outcome = step ? this.advanceStep(step) : this.advanceRun();
      if (outcome !== 'again') return outcome;
      if (performance.now() > deadline) return void this.context.wake();
    }
    return undefined;
  }

  private isAlive(thread: LaneThread): boolean {
    return this.threads.find(thread.tid) !== undefined && !thread.remains;
  }

  private stopThread(thread: LaneThread): void {
    if (!thread.isRunning || !this.isAlive(thread)) return;
    this.release(thread, NO_REASON);
    this.halted.push(thread);
  }

  private resumeThread(thread: LaneThread, action: ResumeAction, isFree: boolean): void {
    const { client, breakpoints } = this.context;
    if (this.faulted.delete(thread.id.wave) && action.signal !== 0) this.driver.deliverFault(thread.id.wave);
    if (thread.remains) this.threads.drop(thread);
    thread.isRunning = true;
    thread.reason = NO_REASON;
    if (action.kind === 'continue' || !this.isAlive(thread)) return void this.continuing.push(thread);

    // gdb may step past a breakpoint that it has never inserted, so for it any lone step counts as one.
    const mayBeLifted = !client.options.takesAllStops || breakpoints.removed.has(thread.lane.pc);
    const isAlone = !isFree && !action.range && !client.options.nonStop;
    const passesBreakpoint = thread.isDisplaced || (isAlone && mayBeLifted && thread.pc === thread.lane.pc);
    this.steps.push(new LaneStep(thread, action.range, passesBreakpoint));
    if (!passesBreakpoint || !this.solo.thread) this.threads.touch(thread);
  }

  private admitAll(): void {
    this.driver.suspend();
    this.company = 'all';
    this.solo.giveUp();
    this.context.wake();
  }

  private advanceStep(step: LaneStep): Stop | 'again' | undefined {
    const { thread } = step;
    const { wave } = thread.id;
    const lane = this.state.lane(thread.id);
    if (!lane) return this.endWithoutLane(step);
    if (step.passesBreakpoint) {
      if (this.offerNextLane(thread)) return this.finishStep(step, true);
      this.pending.dropHit(wave);
    }
    if (step.isDone(lane, this.company !== 'nobody', this.context.breakpoints)) {
      return this.finishStep(
        step,
        step.passesBreakpoint && (!lane.isActive || this.company !== 'nobody') && lane.pc === step.origin.pc,
      );
    }
    if (
      step.hasMovedWave &&
      !step.passesBreakpoint &&
      this.context.breakpoints.rules.has(lane.wave.pc) &&
      lane.wave.active
    ) {
      this.pending.add(wave, { kind: 'breakpoint' });
    }
    step.hasMovedWave = false;
    const group = this.groupOf([wave]);
    const finding = this.pending.take(group, thread.id);
    if (finding) return this.report(finding);
    if (this.cannotRun(group)) return undefined;
    step.waveWillStep(lane);
    this.driver.start(group === 'all' ? group : group.filter((other) => other !== wave), wave);
    this.driver.collect();
    return 'again';
  }

  private advanceRun(): Stop | 'again' | undefined {
    const { nonStop } = this.context.client.options;
    const soloist = this.mode === 'free' ? this.solo.thread : undefined;
    const leaders = (soloist ? [soloist] : this.continuing).filter((thread) => this.isAlive(thread));
    if (this.mode === 'some' && leaders.length === 0) {
      const hadLeaders = this.continuing.splice(0).length > 0;
      return hadLeaders && !nonStop ? { kind: 'nothing-resumed' } : undefined;
    }
    const group = leaders.length > 0 ? this.groupOf(leaders.map(({ id }) => id.wave)) : 'all';
    if (group === 'all' && !this.context.isClientCurrent) return undefined;
    const led = leaders.find(({ id }) => !soloist || this.solo.isGoal(this.state.wave(id.wave)?.pc));
    const deadline = group === 'all' ? performance.now() + SEARCH_MS : undefined;
    const finding = this.pending.take(group, led?.id, deadline);
    if (finding) return this.report(finding);
    if (group === 'all' && !this.pending.isEmpty) return void this.context.wake();
    if (!this.cannotRun(group)) this.driver.start(group);
    return undefined;
  }

  private groupOf(leaders: readonly number[]): 'all' | readonly number[] {
    if (this.company === 'nobody') return leaders;
    if (this.company === 'all') return 'all';
    const waves = leaders.flatMap((id) => this.state.wave(id) ?? []);
    return this.state
      .waves()
      .filter((other) =>
        waves.some(
          ({ launch, blockIndex }) => launch.id === other.launch.id && sameIndex(blockIndex, other.blockIndex),
        ),
      )
      .map(({ id }) => id);
  }

  /** In non-stop mode a thread that the user holds stays where it is, even if others wait for it. */
  private cannotRun(group: 'all' | readonly number[]): boolean {
    if (group === 'all' && !this.context.isClientCurrent) return true;
    if (!this.context.client.options.nonStop || this.company === 'nobody') return false;
    return this.threads.known().some(({ isRunning, id }) => !isRunning && (group === 'all' || group.includes(id.wave)));
  }

  /**
   * A client that read variables at a hit and then goes on without showing the stop has found its condition false, but
   * only for one lane. The wave stays, and the hit comes again for the next.
   */
  private offerNextLane(thread: LaneThread): boolean {
    const { offer } = this;
    if (offer?.thread !== thread || !offer.wasEvaluated || offer.wasShown || offer.untested.length === 0) return false;
    offer.wasEvaluated = false;
    this.pending.add(thread.id.wave, { kind: 'breakpoint', lanes: offer.untested });
    return true;
  }

  private finishStep(step: LaneStep, isInside: boolean): Stop | 'again' {
    const { thread } = step;
    const { lane } = thread;
    if (isInside) {
      thread.nudgedAt = lane.pc;
      return this.stop(thread, { kind: 'step' });
    }
    const other = this.pending.take([thread.id.wave], thread.id);
    if (other) return this.report(other);
    if (lane.isActive && !thread.isDisplaced && this.context.breakpoints.rules.has(lane.pc)) {
      this.pending.add(thread.id.wave, { kind: 'breakpoint' });
      const hit = this.pending.take([thread.id.wave], thread.id);
      if (hit && (hit.lane.lane === thread.id.lane || !step.passesBreakpoint)) return this.report(hit);
    }
    thread.nudgedAt = undefined;
    return this.stop(thread, { kind: 'step' });
  }

  private endWithoutLane({ thread, passesBreakpoint, origin }: LaneStep): Stop | 'again' {
    if (passesBreakpoint) {
      // The client must hear that this step has ended before it will do anything else.
      thread.remains = { ...origin, pc: origin.pc + 1n };
      return this.stop(thread, { kind: 'step' });
    }
    this.steps.shift();
    if (this.mode === 'some') this.continuing.push(thread);
    return 'again';
  }

  private report({ lane, reason, untested, isRepeat }: Finding): Stop | 'again' {
    if (reason.kind === 'signal' && this.context.client.options.passedSignals.has(reason.signal)) {
      this.driver.deliverFault(lane.wave);
      return 'again';
    }
    const thread = this.threadToReport(lane, reason, isRepeat);
    const isLed = this.steps[0]?.thread === thread || this.solo.thread === thread;
    if (reason.kind === 'signal') this.faulted.add(lane.wave);
    thread.nudgedAt = undefined;
    this.solo.arrived(thread, thread.lane.pc);
    const stop = this.stop(thread, reason);
    this.threads.touch(thread);
    this.offer = untested && { thread, untested, isLed, wasEvaluated: false, wasShown: false };
    return stop;
  }

  private threadToReport(lane: LaneId, reason: StopReason, isRepeat = false): LaneThread {
    const { threads, offer } = this;
    const [step] = this.steps;
    // The stepping thread speaks for its wave if it can, or gdb would hear of another while it steps past a breakpoint.
    const mover = step?.passesBreakpoint ? step.thread : isRepeat && offer && !offer.isLed ? offer.thread : undefined;
    if (
      mover?.id.wave === lane.wave &&
      this.isAlive(mover) &&
      (!threads.pinned.has(mover) || reason.kind !== 'breakpoint')
    ) {
      threads.refocus(mover, this.state.lane(lane) ?? mover.lane);
    }
    // Clients ignore the stop of a thread that they did not resume, but not of one that they have never seen.
    const known = threads.ofLane(lane);
    if (known && !known.isRunning) threads.drop(known);
    return threads.threadFor(lane);
  }

  private stop(thread: LaneThread, reason: StopReason): Stop {
    this.release(thread, reason);
    if (!thread.remains) thread.reportedAt = thread.lane.pc;
    return { kind: 'thread', thread };
  }

  private release(thread: LaneThread, reason: StopReason): void {
    this.driver.suspend();
    thread.reason = reason;
    thread.isRunning = false;
    this.steps = this.steps.filter((step) => step.thread !== thread);
    this.continuing = this.continuing.filter((other) => other !== thread);
    if (this.mode === 'free') this.mode = 'some';
  }
}
