// One device as a client sees it: its threads take resume actions, and the scheduler's stops become theirs.
import type { DeviceFault, LaneId } from '../../../plugins/api';
import type { Client } from '../../target/client';
import { NO_REASON, type ResumePlan, type Stop, type StopReason } from '../../target/stops';
import type { Thread } from '../../target/target';
import { Driver, type DriverContext } from '../control/driver';
import { type Freedom, HOLD, type LaneStop } from '../control/terms';
import { describeFault } from '../model/describe-fault';
import type { DeviceModel } from '../model/device-model';
import type { Lane } from '../model/lane';
import type { ClientBreakpoints } from './client-breakpoints';
import { DeviceThreads } from './device-threads';
import { DeviceWatches } from './device-watches';
import type { LaneThread } from './lane-thread';

const MANY_HITS = 256;
const MANY_HITS_HINT =
  'accel-server: the client is taking the hits of a breakpoint one lane at a time. "monitor filter" can narrow them.';

/** What a device needs of the presentation that shows it to a client. */
export interface DeviceContext
  extends Pick<DriverContext, 'settings' | 'mayStartWaves' | 'moduleChanged' | 'tell' | 'wake'> {
  readonly pid: number;
  readonly client: Client;
  readonly breakpoints: ClientBreakpoints;
  readonly devices: readonly ShownDevice[];
  /** The thread that a stepping command is about. */
  readonly leadingThread: LaneThread | undefined;
}

export class ShownDevice {
  readonly threads: DeviceThreads;
  readonly driver: Driver;
  readonly watches: DeviceWatches;
  /** The lane that `monitor focus` has named for the next resume. */
  nextFocus?: LaneId;
  /** The client lets all of its waves run. */
  isFree = false;
  /** Those that the client has been told of, by wave, until it resumes that. */
  readonly faulted = new Map<number, DeviceFault>();
  /** In non-stop mode, threads that were asked to stop. */
  private readonly halted: LaneThread[] = [];
  private repeatedHits = 0;

  constructor(
    readonly model: DeviceModel,
    private readonly context: DeviceContext,
  ) {
    const { rules } = context.breakpoints;
    this.driver = new Driver(model, {
      settings: context.settings,
      breakpoints: rules,
      passesCondition: (lane, pc) => rules.get(pc)?.test?.(this.threads.probeAt(lane)) ?? true,
      isHeld: (wave) => context.client.options.nonStop && this.threads.ofWave(wave).some(({ isRunning }) => !isRunning),
      mayStartWaves: () => context.mayStartWaves(),
      moduleChanged: (...change) => context.moduleChanged(...change),
      tell: (line) => context.tell(line),
      wake: () => context.wake(),
    });
    this.threads = new DeviceThreads(model, context, this.driver.scheduler.events);
    this.watches = new DeviceWatches(this.threads, context.breakpoints);
  }

  /** Those that may move, the one that the user last worked with first. */
  runningThreads(): LaneThread[] {
    const mayMove = ({ action, isAlone }: LaneThread): unknown =>
      action && (this.isFree || isAlone || action.kind === 'step');
    const { focus } = this.threads;
    const others = this.threads.known().filter((thread) => thread !== focus && mayMove(thread));
    return focus && mayMove(focus) ? [focus, ...others] : others;
  }

  /** Returns whether the plan resumes one of its threads. */
  apply(plan: ResumePlan): boolean {
    const { threads, context } = this;
    const { nonStop } = context.client.options;
    threads.spaceEnds.sent.clear();
    const stopsAll = plan.actionFor(threads.probe)?.kind === 'stop';
    const resumed: LaneThread[] = [];
    for (const thread of stopsAll ? threads.list() : threads.known()) {
      const action = plan.actionFor(thread);
      if (!nonStop) thread.reason = NO_REASON;
      if (action?.kind === 'stop') {
        if (thread.isRunning && threads.find(thread.tid)) this.halted.push(this.release(thread, NO_REASON));
      } else if (action && !thread.isRunning) {
        thread.action = action;
        thread.isRunning = true;
        thread.reason = NO_REASON;
        resumed.push(thread);
        if (thread.hasEnded && action.kind !== 'step') threads.drop(thread);
      }
    }
    // Clients pass a fault's signal on with any resume, but a lane switch is to move nothing.
    if (!context.devices.some(({ nextFocus }) => nextFocus)) this.resolveFaults(resumed);
    threads.newThreadsRun = !stopsAll;
    this.isFree = nonStop
      ? !stopsAll && threads.known().every(({ isRunning }) => isRunning)
      : plan.freesProcess(context.pid);
    for (const thread of this.isFree ? threads.known() : resumed) thread.isAlone = !this.isFree;
    return resumed.length > 0;
  }

  /** Ends an all-stop resume. Events that came meanwhile wait for the next. */
  halt(): void {
    this.driver.intend(HOLD);
    this.isFree = this.threads.newThreadsRun = false;
    for (const thread of this.threads.known()) this.release(thread, thread.reason);
  }

  /** For a new client. */
  startOver(): void {
    this.nextFocus = undefined;
    this.threads.spaceEnds.sent.clear();
    this.halted.length = this.repeatedHits = 0;
    for (const thread of [...this.threads.pinned]) this.threads.unpin(thread);
    this.driver.scheduler.forgetStep();
  }

  /** The device has gone, or is being left. */
  end(): void {
    this.halt();
    this.threads.handles.release();
  }

  /** Returns a stop, or else keeps the device going. `led` is the thread of the scheduler's intent. */
  advance(freedom: Freedom, led: LaneThread | undefined): Stop | 'lane-ended' | undefined {
    const halted = this.halted.shift();
    if (halted) return { kind: 'thread', thread: halted };
    // In non-stop mode the wave must stay while the client looks at another of its lanes that has had an event.
    if (led && this.threads.ofWave(led.id.wave).some(({ reason }) => reason.kind !== 'none')) return undefined;
    for (let stop = this.driver.advance(freedom); stop; stop = this.driver.advance(freedom)) {
      if (stop.kind === 'ended' && led) return this.endOf(led);
      if (stop.kind === 'watch') {
        const found = this.watches.stopFor(stop, this.context, this.driver.scheduler);
        if (found) return this.report(found.lane, found.reason, led);
        continue;
      }
      const reason = this.reasonFor(stop);
      if (reason && stop.kind === 'fault') this.faulted.set(stop.lane.wave, stop);
      if (reason) return this.report(stop.lane, reason, led, stop.kind === 'passed');
    }
    return undefined;
  }

  /** For `monitor focus`. A thread that is stepping past a breakpoint must be the one to answer. */
  takeFocus(led?: LaneThread): Stop | undefined {
    const lane = this.nextFocus && this.model.lane(this.nextFocus);
    this.nextFocus = undefined;
    if (!lane) return undefined;
    if (led?.action?.kind === 'step' && !led.hasEnded) this.threads.moveTo(led, lane);
    const state = lane.isActive ? '' : ', which is switched off or waiting';
    return this.report(lane.id, { kind: 'notice', description: `Switched to ${lane.name()}${state}` });
  }

  /** The faults that waves stand at, whether or not the client has heard of them yet. */
  faults(): DeviceFault[] {
    const { driver, model, faulted } = this;
    if (model.device.isRunning) this.context.wake();
    driver.suspend();
    driver.collect();
    const waiting = driver.scheduler.events.faults().filter(({ lane }) => !faulted.has(lane.wave));
    return [...faulted.values(), ...waiting].filter(({ lane }) => model.wave(lane.wave));
  }

  /** A fault that was there before the client is its first stop. */
  stopAtWaitingFault(): Thread | undefined {
    const fault = this.faults().find(({ lane }) => !this.faulted.has(lane.wave));
    const reason = fault && this.faultReason(fault);
    if (!fault || !reason) return undefined;
    this.driver.scheduler.events.takeAccident(fault.lane.wave);
    this.faulted.set(fault.lane.wave, fault);
    // A client prints no words of ours before its first resume.
    this.context.tell(describeFault(fault, this.model.lane(fault.lane) as Lane));
    this.report(fault.lane, reason);
    return this.threads.ofLane(fault.lane);
  }

  /** The fault's stop, for a device that does not run. */
  faultReason(fault: DeviceFault): StopReason | undefined {
    const lane = this.model.lane(fault.lane);
    return lane && { kind: 'signal', signal: fault.signal, description: describeFault(fault, lane) };
  }

  /** Stops the thread where the client sees it now. */
  stop(thread: LaneThread, reason: StopReason): Stop {
    this.driver.suspend();
    this.release(thread, reason);
    this.isFree = false;
    thread.reportedAt = thread.place;
    thread.noteFrames();
    return { kind: 'thread', thread };
  }

  /** A wave's fault goes to the program if any of its threads is resumed with the signal. Otherwise the wave tries again. */
  private resolveFaults(resumed: readonly LaneThread[]): void {
    for (const { id, action } of resumed)
      if (action?.signal && this.faulted.delete(id.wave)) this.driver.deliverFault(id.wave);
    for (const { id } of resumed) this.faulted.delete(id.wave);
  }

  /** Undefined for what the client is not to hear of. */
  private reasonFor(stop: LaneStop): StopReason | undefined {
    const { context, model } = this;
    if (stop.kind === 'refused') return { kind: 'notice', description: `The step has been given up: ${stop.cause}` };
    if (stop.kind === 'fault') {
      if (!context.client.options.passedSignals.has(stop.signal)) return this.faultReason(stop);
      return void this.driver.deliverFault(stop.lane.wave);
    }
    const wave = model.wave(stop.lane.wave);
    if (stop.kind === 'launch' && wave) {
      const sizes = `grid (${wave.launch.grid}) and block (${wave.launch.block})`;
      return {
        kind: 'notice',
        description: `Kernel ${model.modules.functionName(wave.pc)} is starting, with ${sizes}`,
      };
    }
    if (stop.kind !== 'hit') return { kind: 'step' };
    // Debug information that must be read again is read now, and not while the client waits for an answer.
    model.modules.at(wave?.pc ?? 0n)?.code.units();
    return { kind: 'breakpoint' };
  }

  private report(lane: LaneId, reason: StopReason, led?: LaneThread, isPassed = false): Stop {
    const { threads } = this;
    const isStepOver = this.driver.scheduler.intent.kind === 'step-over';
    const isNextHit = !isStepOver && reason.kind === 'breakpoint' && this.isNextHit(lane);
    const moved = isStepOver ? led : isNextHit ? this.reusableThread(lane) : undefined;
    const target = moved && this.model.lane(lane);
    if (moved && target) threads.moveTo(moved, target);
    // Clients ignore the stop of a thread that they did not resume, but not of one that they have never seen.
    const known = threads.ofLane(lane);
    if (known && !known.isRunning) threads.drop(known);
    const thread = isStepOver && led ? led : threads.threadFor(lane);
    thread.standsForOthers ||= isNextHit && !known;
    thread.passedAt = isPassed ? thread.place : undefined;
    if (!isStepOver || reason.kind !== 'step') threads.touch(thread);
    // gdb finds the breakpoint by itself, once it has put a displaced pc back.
    return this.stop(thread, thread.isDisplaced && reason.kind === 'breakpoint' ? { kind: 'step' } : reason);
  }

  /** Whether another lane of the wave has just had its hit here. */
  private isNextHit(lane: LaneId): boolean {
    const { focus } = this.threads;
    return focus?.id.wave === lane.wave && focus.passedAt === this.model.wave(lane.wave)?.pc;
  }

  /** After a wave's first hit, one thread stands for its lanes in turn, unless the client may have something bound to it. */
  private reusableThread(lane: LaneId): LaneThread | undefined {
    const { threads, context } = this;
    const { focus } = threads;
    if (++this.repeatedHits === MANY_HITS) context.tell(MANY_HITS_HINT);
    if (!focus?.standsForOthers || !focus.isRunning || focus.hasEnded || threads.ofLane(lane)) return undefined;
    const isBound =
      focus === context.leadingThread || threads.pinned.has(focus) || context.breakpoints.watches.length > 0;
    return isBound ? undefined : focus;
  }

  /** A step that takes its lane out of the kernel ends in the kernel's made-up caller. */
  private endOf(thread: LaneThread): Stop | 'lane-ended' {
    const { kind } = this.driver.scheduler.intent;
    const hadEnded = thread.hasEnded;
    thread.hasEnded = true;
    const isAtGoal = !hadEnded && this.context.breakpoints.rules.has(thread.place ?? 0n);
    if (kind === 'step-over' || isAtGoal || (kind === 'step' && !hadEnded)) {
      thread.passedAt = hadEnded ? thread.place : undefined;
      return this.stop(thread, { kind: isAtGoal && !thread.isDisplaced ? 'breakpoint' : 'step' });
    }
    this.threads.drop(thread);
    return 'lane-ended';
  }

  private release(thread: LaneThread, reason: StopReason): LaneThread {
    thread.reason = reason;
    thread.action = undefined;
    thread.isRunning = thread.isAlone = false;
    return thread;
  }
}
