// Decides which threads run, and which event the client hears of next.
import { unlessGone } from '../target/errors';
import type { HostExecution } from '../target/host';
import {
  CONTINUE,
  type ExitStatus,
  NO_REASON,
  type ResumeAction,
  type ResumePlan,
  type Stop,
  type StopReason,
} from '../target/stops';
import { Departures, KILLED } from './departures';
import { disarmStopped } from './disarm';
import { type CollectorListener, EventCollector } from './event-collector';
import { EventFilter } from './event-filter';
import { finishSignals } from './finish-signals';
import { HandlerRuns } from './handler-run';
import type { HostProcess } from './host-process';
import type { Detour } from './out-of-line';
import { OwedInterrupt } from './owed-interrupt';
import type { ProcessTable } from './process-table';
import { PTRACE, ptrace, SIGNAL, signalCode, type WaitStatus } from './ptrace';
import { Pump } from './pump';
import { Shortcuts } from './shortcuts';
import { middleOf } from './site';
import { holdOffSignalsIfLeaving, StepOver, siteToPass } from './step-over';
import type { Tracee } from './tracee';
import { AT_ONCE, FIRST_BATCH, orderByTurn } from './turns';
import { BREAKPOINT_INSTRUCTION, TRAP } from './x86-64/abi';

const FLEETING: readonly StopReason['kind'][] = ['step', 'interrupt', 'none', 'notice', 'target-sync'];
const STRAGGLER_SLICE_MICROSECONDS = 1_000_000;

export class RunControl implements HostExecution, CollectorListener {
  readonly collector: EventCollector;
  readonly departures: Departures;
  /** Runs before each stop is reported. */
  beforeStop: () => void = () => {};
  /** In all-stop mode, the resume that the client awaits a stop for. */
  private plan?: ResumePlan;
  private stepOver?: StepOver;
  private readonly owedInterrupt = new OwedInterrupt();
  private holds = 0;
  private releases = 0;
  private readonly filter: EventFilter;
  private readonly pump: Pump;
  private readonly handlerRuns = new HandlerRuns();
  private readonly shortcuts = new Shortcuts();
  private lostResumedThread = false;

  constructor(private readonly table: ProcessTable) {
    this.collector = new EventCollector(table, this);
    this.departures = new Departures(table, this.collector);
    this.filter = new EventFilter(table, this.collector, this.departures);
    this.pump = new Pump(this.collector, () => this.proceed());
  }

  get isResumed(): boolean {
    return this.plan !== undefined;
  }

  resume(plan: ResumePlan): void {
    const { nonStop } = this.table.client.options;
    if (!nonStop) this.plan = plan;
    const halting: Tracee[] = [];
    for (const process of this.table.processes()) {
      for (const thread of process.threads) {
        let action = plan.actionFor(thread);
        // The SIGTRAP of a launch or an attach stands for no signal, but gdb may be set to pass it on.
        if (action?.signal === SIGNAL.SIGTRAP && thread.reason.kind === 'start') action = { ...action, signal: 0 };
        if (!nonStop) thread.reason = NO_REASON;
        if (action?.kind === 'stop') {
          if (thread.action) halting.push(thread);
        } else if (action && !thread.action && !this.table.untoldClones.has(thread)) {
          process.isUnclaimedChild = false;
          this.table.announce(process);
          this.start(thread, action);
        }
      }
    }
    if (!nonStop) orderByTurn(this.table.waiting);
    this.collector.stop(halting);
    for (const thread of halting) thread.pending ??= NO_REASON;
    // The client may name only threads that have just exited.
    this.lostResumedThread ||= !nonStop;
    if (!nonStop && this.owedInterrupt.resumedBy(this.table.client)) this.interrupt();
    this.schedule();
  }

  interrupt(): void {
    const running = this.table.list().filter((thread) => thread.action);
    if (this.table.client.options.nonStop) running.length = Math.min(running.length, 1);
    else {
      this.owedInterrupt.askedBy(this.table.client);
      if (!this.plan || this.isPassingBreakpointElsewhere(running)) return;
    }
    this.collector.stop(running);
    this.blame({ kind: 'interrupt' });
    this.schedule();
  }

  halt(reason?: StopReason): Stop | undefined {
    if (!this.plan) return undefined;
    this.collector.stop(this.table.byTid.values());
    const blamed = reason && this.blame(reason);
    const stop = this.nextStop();
    // With every thread gone, the exit is on its way, and the resume stays open for it.
    if (reason && !blamed && !stop) return undefined;
    this.finishResume(stop);
    this.beforeStop();
    return stop;
  }

  kill(pid: number): ExitStatus {
    if (this.table.hasUntoldExit(pid)) this.departures.forgetEventsOf(pid);
    else this.departures.kill(this.table.process(pid));
    this.afterDeparture();
    return KILLED;
  }

  detach(pid: number, keepStopped: boolean): void {
    if (this.table.hasUntoldExit(pid)) this.departures.forgetEventsOf(pid);
    else this.departures.detach(this.table.process(pid), keepStopped);
    this.afterDeparture();
  }

  freeze(): void {
    this.collector.stop(this.table.byTid.values());
    this.finishResume(undefined);
  }

  hold(): () => void {
    this.holds++;
    this.collector.stop(this.table.byTid.values());
    return () => {
      this.holds--;
      this.schedule();
    };
  }

  /** Stops the threads of a process for a change that they must not run through. */
  pause(process: HostProcess): void {
    this.collector.stop(process.threads);
    this.schedule();
  }

  /** For after the server has run a held thread for a purpose of its own. */
  disarm(): void {
    disarmStopped(this.table, this.collector);
  }

  /**
   * For the server's exit. The kernel would then let go of the threads that a detach still waits for, so this waits
   * for those that would come to harm.
   */
  awaitStragglers(announce: (thread: Tracee) => void): void {
    const wouldBeHarmed = (thread: Tracee): boolean =>
      thread.calls.hasLiveOrphan() ||
      thread.isStepping ||
      thread.loadedWatches.length > 0 ||
      this.shortcuts.isDetoured(thread) ||
      !thread.process.attached;
    const awaited = (): Tracee[] => this.departures.stragglers().filter(wouldBeHarmed);
    for (const thread of awaited()) announce(thread);
    while (awaited().length > 0) {
      this.collector.collect(STRAGGLER_SLICE_MICROSECONDS);
      this.departures.continueDetaches();
    }
  }

  schedule(): void {
    this.pump.schedule();
  }

  threadChanged(thread: Tracee, status: WaitStatus): 'handled' | undefined {
    thread.signals.admit();
    if (this.shortcuts.threadStopped(thread, status)) return 'handled';
    if (status.kind === 'vfork-done') this.departures.endVfork(thread);
    if (this.stepOver?.thread !== thread) return undefined;
    const { site } = this.stepOver;
    this.endStepOver();
    const isTrap = status.kind === 'signal' && status.signal === SIGNAL.SIGTRAP;
    // An interrupt, or a signal that cannot be held off, may come before the instruction.
    if (isTrap || thread.registers.pc !== site.address) thread.passing = undefined;
    if (!isTrap || middleOf(site.code) !== BREAKPOINT_INSTRUCTION || signalCode(thread.tid) !== TRAP.breakpoint) {
      return undefined;
    }
    // The instruction was the program's own trap. A client's breakpoint there stands for it, conditions and all.
    if (site.rule) this.filter.stepEnded(thread);
    else this.collector.recordOwnTrap(thread);
    return 'handled';
  }

  threadCreated(thread: Tracee, parent: Tracee): void {
    if (this.table.client.options.reportsClonesOf.has(parent.tid)) {
      parent.pending = { kind: 'clone', tid: thread.tid };
      this.table.untoldClones.add(thread);
      return;
    }
    // While one thread steps alone, the client may have a breakpoint out that a new thread would run through.
    const stepsAlone = parent.action?.kind === 'step' && this.plan?.freesProcess(parent.pid) === false;
    if (this.table.client.options.threadEvents) thread.pending = { kind: 'created' };
    if (parent.action && !stepsAlone) this.start(thread, CONTINUE);
    // The child goes first, since the parent often waits for it.
    if (this.table.waiting.delete(parent)) this.table.waiting.add(parent);
  }

  threadRemoved(thread: Tracee): void {
    this.shortcuts.forget(thread);
    this.handlerRuns.end(thread);
    if (this.stepOver?.thread === thread) this.endStepOver();
    this.lostResumedThread ||= thread.action !== undefined;
    this.departures.abandon(thread);
  }

  stepEnded(thread: Tracee): void {
    this.filter.stepEnded(thread);
  }

  /** It is the one to interrupt: the user most likely has it selected, and gdb switches to the one that stops. */
  private newestProgram(): number | undefined {
    return this.table.processes().findLast(({ origin }) => origin === 'request')?.pid;
  }

  /** That takes one instruction, so an interrupt can wait for gdb's next resume. */
  private isPassingBreakpointElsewhere([thread, ...others]: readonly Tracee[]): boolean {
    return (
      others.length === 0 &&
      thread?.action?.kind === 'step' &&
      !thread.action.range &&
      thread.leaving?.isSyscall === false &&
      this.table.client.options.profile.interruptsOnce &&
      thread.pid !== (this.newestProgram() ?? thread.pid)
    );
  }

  /** Gives a stop that the server made to a thread, a resumed one if it can. */
  private blame(reason: StopReason): boolean {
    const free = this.table.list().filter((thread) => !thread.pending && thread.hit === undefined);
    const newest = this.newestProgram();
    const stopped = free
      .filter((thread) => thread.state !== 'running')
      .sort((a, b) => Number(b.pid === newest) - Number(a.pid === newest));
    // A thread that cannot be stopped comes last: it has no registers to show.
    const thread = stopped.find((candidate) => candidate.action) ?? (this.plan && (stopped[0] ?? free[0]));
    if (!thread) return false;
    thread.pending = reason;
    thread.action ??= CONTINUE;
    this.table.waiting.add(thread);
    return true;
  }

  private afterDeparture(): void {
    this.lostResumedThread = false;
    if (this.table.processes().length === 0) {
      this.plan = undefined;
      this.owedInterrupt.settle();
    }
    this.schedule();
  }

  private start(thread: Tracee, action: ResumeAction): void {
    thread.action = action;
    thread.stepsInRange = 0;
    thread.hasRunRange = false;
    thread.reason = NO_REASON;
    const isLeaving = thread.passing?.reported && action.kind === 'step' && action.signal === 0;
    thread.leaving = isLeaving ? thread.passing : undefined;
    // From a stop that the user has seen, a step may well be meant to enter a handler.
    thread.isLeavingUnseen = thread.leaving?.listings === this.table.listings;
    const { calls, signals } = thread;
    if (calls.hasUncommitted) unlessGone(() => calls.commitEdits());
    if (action.signal !== 0 || signals.awaitsDecision || signals.due || thread.pending) {
      unlessGone(() => this.decideSignal(thread, action));
    }
    if (action.kind === 'step' || action.signal !== 0 || signals.due) thread.turn = AT_ONCE;
    thread.wasGroupStopped = false;
    if (thread.state !== 'running') this.table.waiting.add(thread);
  }

  private decideSignal(thread: Tracee, { kind, signal }: ResumeAction): void {
    const { signals } = thread;
    if (this.table.isUnattended) return thread.passOnSignal();
    if (signal !== 0) {
      thread.reportsGroupStop = thread.state === 'signal';
      // The handler comes first. The thread will hit the breakpoint again when that returns.
      thread.hit = undefined;
    }
    // gdb hands back the signal of a group-stop too, which has been delivered already.
    signals.decide(
      thread.wasGroupStopped ? 0 : signal,
      kind === 'continue' && signal === 0 && !thread.calls.isInCall && !thread.passing,
    );
    // A signal that was to pass unseen would take a step into its handler, with no word why.
    const { due } = signals;
    if (kind !== 'step' || !due || due.isOrdered || thread.isLeavingUnseen || thread.pending) return;
    signals.due = undefined;
    this.collector.recordSignal(thread, due.number);
  }

  /** Reports what is due and runs the rest. Returns whether anything was set going. */
  private proceed(): boolean {
    const { nonStop } = this.table.client.options;
    this.departures.continueDetaches();
    if (this.holds > 0 && !this.hasInterrupt) return false;
    if (!nonStop && !this.plan) return false;
    for (let stop = this.nextStop(); stop; stop = this.nextStop()) {
      if (!nonStop) {
        this.collector.stop(this.table.byTid.values());
        // Its thread may have been killed meanwhile, by the exit or exec of another.
        if (stop.kind === 'thread' && this.table.byTid.get(stop.thread.tid) !== stop.thread) continue;
        if (stop.kind === 'thread-exited' && this.isEnding(stop.thread.pid)) continue;
        this.finishResume(stop);
      } else this.disarm();
      this.beforeStop();
      this.table.client.stopped(stop);
      if (!nonStop) return false;
    }
    // A client in the server may take a hold as it hears of a stop.
    return !(nonStop && this.holds > 0) && this.runWaiting();
  }

  /** The end of the process is then the event, and gdb would stop short of it for that of the thread that it steps. */
  private isEnding(pid: number): boolean {
    return this.table.byPid.get(pid)?.isDying ?? true;
  }

  get hasInterrupt(): boolean {
    return [...this.table.waiting].some((thread) => thread.pending?.kind === 'interrupt');
  }

  private nextStop(): Stop | undefined {
    let chosen: Tracee | undefined;
    for (const thread of this.table.waiting) {
      if (this.filter.settle(thread) && (!chosen || thread.action?.kind === 'step')) chosen = thread;
    }
    if (chosen?.pending?.kind === 'breakpoint') chosen = this.watchpointHitBeside(chosen) ?? chosen;
    const departure = this.takeDeparture();
    if (departure) return departure;
    if (!chosen || !this.table.waiting.has(chosen)) return this.checkNothingResumed();
    this.takeEvent(chosen);
    return { kind: 'thread', thread: chosen };
  }

  /**
   * Another thread's write that has been caught meanwhile goes first. At the loader's breakpoint gdb reads watched
   * values anew, and would then take that hit for one that has changed nothing.
   */
  private watchpointHitBeside({ process, action, loadedWatches }: Tracee): Tracee | undefined {
    if (!this.plan || loadedWatches.length === 0 || action?.kind === 'step') return undefined;
    this.collector.stop(process.threads);
    return [...this.table.waiting].find((each) => each.pending?.kind === 'watchpoint' && this.filter.settle(each));
  }

  /** While gdb runs a thread alone, as past a breakpoint, the exit of another process would make it wait for ever. */
  private takeDeparture(): Stop | undefined {
    const { plan, table } = this;
    if (table.departures.length === 0) return undefined;
    const runsAlone =
      plan && (plan.isShared || table.list().some(({ action, pid }) => action && !plan.freesProcess(pid)));
    const index = table.departures.findIndex(
      (stop) => stop.kind !== 'exited' || !runsAlone || plan.freesProcess(stop.pid),
    );
    const [stop] = index < 0 ? [] : table.departures.splice(index, 1);
    // A client that has stopped asking for a thread's exit may have forgotten the thread.
    return stop?.kind === 'thread-exited' && !table.wantsExitOf(stop.thread.tid) ? this.takeDeparture() : stop;
  }

  private takeEvent(thread: Tracee): void {
    const reason = thread.pending ?? NO_REASON;
    if (reason.kind === 'fork' || reason.kind === 'vfork') {
      const child = this.table.byPid.get(reason.child);
      if (child) child.isHidden = false;
    }
    const clone = reason.kind === 'clone' && this.table.byTid.get(reason.tid);
    if (clone) this.table.untoldClones.delete(clone);
    if (reason.kind === 'interrupt') this.owedInterrupt.settle();
    thread.wasGroupStopped = reason.kind === 'signal' && thread.state === 'paused';
    if (reason.kind === 'signal' && thread.state === 'signal') thread.signals.reported = reason.signal;
    thread.reason = reason;
    thread.turn = AT_ONCE;
    thread.pending = thread.action = undefined;
    this.handlerRuns.end(thread);
    this.table.waiting.delete(thread);
  }

  private finishResume(stop: Stop | undefined): void {
    this.handlerRuns.finishAll(this.collector, (thread) => this.filter.settle(thread));
    for (const thread of this.table.waiting) {
      // Otherwise it would arrive in some later resume, perhaps a plain step.
      if (thread.signals.hasOrdered && !thread.pending) finishSignals(thread, this.collector, true);
    }
    const takesAll = stop?.kind === 'thread' && this.table.client.options.profile.takesAllStops;
    for (const thread of takesAll ? this.table.waiting : []) if (this.filter.settle(thread)) this.takeEvent(thread);
    let isAllStopped = true;
    for (const thread of this.table.byTid.values()) {
      isAllStopped &&= thread.state !== 'running';
      thread.action = undefined;
      if (thread.passing && !thread.process.memory.sites.has(thread.passing.address)) thread.forgetBreakpoint();
      // Only a real event is worth a later report: the client will look at the thread and ask afresh.
      const kind = thread.pending?.kind;
      if (kind && FLEETING.includes(kind)) thread.pending = undefined;
    }
    this.table.waiting.clear();
    for (const { memory } of this.table.byPid.values()) if (isAllStopped) memory.forgetRetired();
    if (stop?.kind === 'exited' && this.table.processes().length === 0) this.owedInterrupt.settle();
    this.disarm();
    this.plan = undefined;
  }

  private checkNothingResumed(): Stop | undefined {
    if (!this.lostResumedThread) return undefined;
    this.lostResumedThread = false;
    if (this.plan?.isShared) return undefined;
    for (const thread of this.table.byTid.values()) if (thread.action) return undefined;
    const threads = this.table.list();
    // If the thread took its whole process along, the held ones are dying, and that exit is the event.
    const isDying = threads.some((thread) => ptrace(PTRACE.getEventMessage, thread.tid, 0, Buffer.alloc(8)) < 0);
    while (this.collector.collect(0));
    const [survivor] = threads;
    if (!survivor || isDying || this.table.processes().some((process) => process.isDying)) return undefined;
    if (this.table.departures.length > 0 || this.table.waiting.size > 0) return this.nextStop();
    if (this.table.client.options.nothingResumedEvents) return { kind: 'nothing-resumed' };
    return this.plan && { kind: 'thread', thread: survivor };
  }

  private runWaiting(): boolean {
    if (this.stepOver) return true;
    const { waiting } = this.table;
    const mayRun = (thread: Tracee): boolean => !this.departures.holdsBack(thread);
    const detours = new Map<Tracee, Detour>();
    for (const thread of waiting) {
      const site = thread.passing && mayRun(thread) ? unlessGone(() => siteToPass(thread)) : undefined;
      const detour = site && unlessGone(() => this.shortcuts.detourFor(thread, site));
      if (detour) detours.set(thread, detour);
      if (!site || detour) continue;
      const before = waiting.size;
      this.collector.stop(thread.process.threads);
      if (waiting.size !== before || !waiting.has(thread)) return this.proceed();
      waiting.delete(thread);
      this.stepOver = unlessGone(() => new StepOver(thread, site));
      return true;
    }
    let started = false;
    let inTurn = 0;
    let batchEnd = FIRST_BATCH;
    for (const thread of waiting) {
      if (!mayRun(thread)) continue;
      if (inTurn === batchEnd && this.plan) {
        if (this.collector.collect(0)) return true;
        batchEnd *= 2;
      }
      if (thread.turn !== AT_ONCE) inTurn++;
      thread.turn = ++this.releases;
      const detour = detours.get(thread);
      if (detour) unlessGone(() => this.shortcuts.take(thread, detour));
      waiting.delete(thread);
      thread.release(this.requestFor(thread));
      started = true;
    }
    return (waiting.size > 0 && this.departures.runVforks()) || started;
  }

  private requestFor(thread: Tracee): number {
    if (thread.state === 'group-stop') return PTRACE.listen;
    if (thread.action?.kind === 'step') return unlessGone(() => this.requestForStep(thread)) ?? PTRACE.singleStep;
    if (thread.signals.due) this.handlerRuns.beginIfDue(thread);
    return thread.process.caughtSyscalls ? PTRACE.syscall : PTRACE.continue;
  }

  private requestForStep(thread: Tracee): number {
    holdOffSignalsIfLeaving(thread);
    this.handlerRuns.beginIfDue(thread);
    return this.handlerRuns.has(thread) || this.shortcuts.runRange(thread) ? PTRACE.continue : PTRACE.singleStep;
  }

  private endStepOver(): void {
    this.stepOver?.end();
    this.stepOver = undefined;
  }
}
