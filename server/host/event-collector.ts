// Turns wait statuses into thread state and pending events. It never decides who runs next.
import { now } from '../../native/clock';
import { native } from '../../native/host-addon';
import { describeFault, isFaultSignal } from '../linux/describe-fault';
import { TargetError, unlessGone } from '../target/errors';
import type { ExitStatus, StopReason } from '../target/stops';
import { standsForBreakpoint } from './describe-fault';
import { HostProcess } from './host-process';
import { statusField } from './proc-fields';
import type { ProcessTable } from './process-table';
import {
  ANY_THREAD,
  eventMessage,
  hasQueuedTrap,
  PTRACE,
  ptrace,
  SIGNAL,
  signalCode,
  syscallPhase,
  traceOptions,
  type WaitStatus,
  waitFor,
} from './ptrace';
import { LIBC_SIGNALS } from './signal-delivery';
import { sleepsUninterruptibly } from './stuck-thread';
import type { Tracee } from './tracee';
import { cloneFlags, SYSCALL, syscallNumber, TRAP } from './x86-64/abi';
import { takeTriggeredSlot } from './x86-64/debug-registers';
import { whileDumpable } from './x86-64/inject-syscall';
import { hideStop, TIMED_WAIT } from './x86-64/interrupted-wait';

const CLONE_VM = 0x100n;
const STOP_SIGNALS = [SIGNAL.SIGSTOP, SIGNAL.SIGTSTP, SIGNAL.SIGTTIN, SIGNAL.SIGTTOU];
/** A thread that has not stopped by then is overdue, and the session goes on without it. */
const STOP_TIMEOUT_MS = 3000;
/** The same, for a thread in uninterruptible sleep, which may never end. */
const SLEEPER_TIMEOUT_MS = 250;
const WAIT_SLICE_MICROSECONDS = 200;

export interface CollectorListener {
  /** The thread has stopped or gone, and this comes before its event is looked at. */
  threadChanged(thread: Tracee, status: WaitStatus): 'handled' | undefined;
  threadCreated(thread: Tracee, parent: Tracee): void;
  threadRemoved(thread: Tracee): void;
  stepEnded(thread: Tracee): void;
}

export class EventCollector {
  /** How many statuses have been taken. */
  count = 0;
  /** A child's first stop can arrive before the event of its parent. */
  private readonly early = new Map<number, WaitStatus>();

  constructor(
    private readonly table: ProcessTable,
    private readonly listener: CollectorListener,
  ) {}

  /** Takes one status from the kernel, if one comes in time. */
  collect(microseconds: number, tid = ANY_THREAD): boolean {
    const change = waitFor(tid, microseconds);
    if (change) this.take(change.tid, change.status);
    return change !== undefined;
  }

  /** Stops the threads, and any that they create meanwhile. Events that come first are kept. */
  stop(threads: Iterable<Tracee>): void {
    const running = [...threads].filter((thread) => this.isExpected(thread));
    // An interrupt of a thread that has stopped already would end its next run before it began, and so on at every stop.
    if (running.length > 1) while (this.collect(0));
    for (const thread of running) if (this.isExpected(thread)) ptrace(PTRACE.interrupt, thread.tid);
    if (running.length > 0) this.awaitStops(running);
  }

  /** For threads that are on their way to a stop. */
  awaitStops(threads: readonly Tracee[]): void {
    const start = now();
    for (const thread of threads) {
      while (this.isExpected(thread)) {
        // Waiting for one thread is far cheaper than for any, but it may be stuck behind another's exit or exec.
        if (this.collect(WAIT_SLICE_MICROSECONDS, thread.tid)) continue;
        while (this.collect(0));
        const waited = now() - start;
        if (waited < SLEEPER_TIMEOUT_MS || !this.isExpected(thread)) continue;
        if (waited > STOP_TIMEOUT_MS || sleepsUninterruptibly(thread.tid)) this.giveUpOn(thread);
      }
    }
  }

  /**
   * Lets a stopped thread go by `request`, to a stop that the caller has arranged and that leaves no event. Returns
   * whether that stop came; anything else is recorded as usual.
   */
  runToOwnStop(thread: Tracee, request: number, expected: 'paused' | 'trap'): boolean {
    const { tid } = thread;
    thread.registers.forget();
    for (let signal = 0; ; ) {
      ptrace(request, tid, 0, signal);
      const status = waitFor(tid, STOP_TIMEOUT_MS * 1000)?.status;
      signal = status?.kind === 'signal' ? status.signal : 0;
      if (expected === 'trap' ? signal === SIGNAL.SIGTRAP : status?.kind === expected) return true;
      // An old interrupt may come first, and SIGSTOP cannot be blocked.
      if (status?.kind === 'paused' || signal === SIGNAL.SIGSTOP) continue;
      thread.state = 'running';
      if (status) this.take(tid, status);
      else this.giveUpOn(thread);
      return false;
    }
  }

  private isExpected(thread: Tracee): boolean {
    return thread.state === 'running' && !thread.isStuck && this.table.byTid.get(thread.tid) === thread;
  }

  private giveUpOn(thread: Tracee): void {
    ptrace(PTRACE.interrupt, thread.tid);
    thread.isOverdue = true;
  }

  private take(tid: number, status: WaitStatus): void {
    this.count++;
    try {
      this.record(tid, status);
    } catch (error) {
      // The thread was killed while we looked at it; its exit is still to come.
      if (!(error instanceof TargetError)) throw error;
    }
  }

  private record(tid: number, status: WaitStatus): void {
    if (status.kind === 'exec') return this.recordExec(tid);
    const thread = this.table.byTid.get(tid);
    if (status.kind === 'gone') return this.recordExit(tid, thread, status.status);
    if (status.kind === 'exiting') return this.recordExiting(tid, thread);
    if (!thread) return void this.early.set(tid, status);
    if (status.kind === 'paused' && hasQueuedTrap(tid)) return void ptrace(PTRACE.continue, tid);
    // The step is one instruction from its trap, where the signal can go back ahead of those that came after it.
    if (status.kind === 'paused' && status.signal === SIGNAL.SIGTRAP && thread.signals.hasPostponed) {
      return void ptrace(PTRACE.singleStep, tid);
    }

    const { kind } = status;
    thread.state = kind === 'signal' || kind === 'paused' ? kind : 'in-syscall';
    thread.isOverdue = false;
    thread.registers.forget();
    if (thread.needsOptions) setOptions(thread);
    // Under a tracer even a signal that is ignored interrupts a wait. Where calls are caught, the exit stop comes first.
    if (kind === 'signal' ? status.signal !== SIGNAL.SIGTRAP : kind === 'paused' || kind === 'syscall') {
      // A client's stops may come again and again, and a time-out that started anew at each would never end.
      if (this.table.client.options.staysUnnoticed) hideStop(thread);
      else hideStop(thread, TIMED_WAIT.fails);
    }
    if (thread.action) this.table.waiting.add(thread);
    if (!this.listener.threadChanged(thread, status)) this.recordStop(thread, status);
    if (thread.signals.hasPostponed) thread.signals.resumePostponed();
  }

  private recordStop(thread: Tracee, status: WaitStatus): void {
    switch (status.kind) {
      case 'paused':
        return this.recordPause(thread, status.signal);
      case 'signal':
        if (thread.calls.hasOrphan && thread.calls.takeOrphanSignal(status.signal)) return;
        return status.signal === SIGNAL.SIGTRAP ? this.recordTrap(thread) : this.recordSignal(thread, status.signal);
      case 'syscall':
        return this.recordSyscall(thread);
      case 'vfork-done':
        // The vfork may have begun before the attach.
        if (thread.isInVfork) thread.pending = { kind: 'vfork-done' };
        thread.isInVfork = false;
        return;
      case 'fork':
      case 'vfork':
      case 'clone':
        return this.recordChild(thread, status.kind);
    }
  }

  private recordPause(thread: Tracee, signal: number): void {
    if (signal === SIGNAL.SIGTRAP) return;
    if (thread.reportsGroupStop) thread.pending = { kind: 'signal', signal };
    else if (thread.process.obeysJobControl) thread.state = 'group-stop';
    thread.reportsGroupStop = false;
  }

  private recordTrap(thread: Tracee): void {
    const code = signalCode(thread.tid);
    if (code === undefined) return;
    if (code === TRAP.breakpoint) {
      const address = thread.registers.pc - 1n;
      if (!thread.memory.claimTrapAt(address)) return this.recordOwnTrap(thread);
      thread.registers.set('rip', address);
      // For a thread that was run in place of being stepped, this is arriving, and not yet hitting.
      if (!thread.hasRunRange) thread.hit = address;
      return;
    }
    const slot =
      code === TRAP.hardware || code === TRAP.step ? takeTriggeredSlot(thread.tid, thread.loadedWatches) : undefined;
    if (slot) {
      const { watch, rule } = slot.owner;
      if (watch.on !== 'execute') thread.pending = { kind: 'watchpoint', access: watch.on, address: slot.address };
      else if (rule.test?.(thread) ?? true) thread.pending = { kind: 'hardware-breakpoint' };
    } else if (thread.isStepping && (code === TRAP.step || code === TRAP.syscallStep || code === TRAP.handlerStep)) {
      if (code === TRAP.handlerStep) thread.state = 'paused';
      this.listener.stepEnded(thread);
    } else this.recordSignal(thread, SIGNAL.SIGTRAP);
  }

  /** The thread has run a trap instruction of the program's own. */
  recordOwnTrap(thread: Tracee): void {
    this.recordSignal(thread, SIGNAL.SIGTRAP);
    if (thread.pending?.kind === 'signal') thread.pending = { ...thread.pending, isTrapInstruction: true };
  }

  recordSignal(thread: Tracee, signal: number): void {
    if (thread.signals.recognize(signal)) return;
    const { passedSignals, profile, staysUnnoticed } = this.table.client.options;
    // A client that steps must see the signal, or it would find itself in the handler without knowing why.
    const isPassed =
      passedSignals.has(signal) && thread.action?.kind !== 'step' && !standsForBreakpoint(thread, signal);
    const isHarmless = staysUnnoticed && !isPassed && thread.signals.survives(signal);
    if (isPassed || isHarmless || (profile.hidesLibcSignals && LIBC_SIGNALS.includes(signal))) {
      if (STOP_SIGNALS.includes(signal)) thread.process.obeysJobControl = true;
      thread.signals.due = { number: signal };
    } else {
      const description = isFaultSignal(signal) ? describeFault(thread.signalInfo.read()) : undefined;
      thread.pending = { kind: 'signal', signal, description };
    }
  }

  private recordSyscall(thread: Tracee): void {
    const caught = thread.process.caughtSyscalls;
    const number = syscallNumber(thread.registers);
    if (caught === 'all' || caught?.has(number)) {
      thread.pending = { kind: 'syscall', phase: syscallPhase(thread.tid), number };
    }
  }

  private recordChild(parent: Tracee, event: 'fork' | 'vfork' | 'clone'): void {
    const isVfork = event === 'vfork';
    const tid = eventMessage(parent.tid);
    // A takeover may have found the child before this event.
    if (tid === undefined || this.table.byTid.has(tid)) return;
    const first = this.early.get(tid) ?? waitFor(tid, SLEEPER_TIMEOUT_MS * 1000)?.status;
    this.early.delete(tid);
    parent.isInVfork = isVfork;
    if (first ? first.kind === 'gone' : !Number(statusField(tid, 'TracerPid'))) return;
    if (first?.kind === 'exiting') return void ptrace(PTRACE.continue, tid);

    // The kind of event follows the exit signal, so it does not say whether the child is a thread.
    const { process } = parent;
    const isSibling = native.signalThread(process.pid, tid, 0) === 0;
    const flags = isSibling ? CLONE_VM : cloneFlags(parent.registers, process.reader);
    const sharesMemory = (flags & CLONE_VM) !== 0n;
    // Clients show as threads all children that share the memory, and those that do not signal their parent.
    const isThread = event === 'clone' || (!isVfork && sharesMemory);
    const child = this.table.addThread(isThread ? process : this.forkProcess(parent, tid, isVfork), tid);
    if (first) {
      child.state = 'paused';
      setOptions(child);
    } else child.isOverdue = child.needsOptions = true;
    child.isOutsider = isThread && !isSibling;
    if (isThread && !sharesMemory) child.ownMemory = process.memory.copyFor(tid, false);
    if (first && !child.memory.isAccessible && process.memory.sites.size > 0) {
      unlessGone(() =>
        whileDumpable(child, this, () => {
          if (isThread) child.ownMemory = process.memory.copyFor(tid, false);
          else child.process.memory = process.memory.copyFor(tid, true);
        }),
      );
    }
    if (isThread) this.listener.threadCreated(child, parent);
    else parent.pending = { kind: isVfork ? 'vfork' : 'fork', child: tid };
  }

  private forkProcess(parent: Tracee, pid: number, isVfork: boolean): HostProcess {
    const { memory, attached, caughtSyscalls } = parent.process;
    const child = new HostProcess(this.table, pid, attached, isVfork ? memory.share() : memory.copyFor(pid, true));
    child.isHidden = child.isUnclaimedChild = true;
    child.origin = 'fork';
    child.caughtSyscalls = caughtSyscalls;
    if (isVfork) child.vforkParent = parent;
    return child;
  }

  /** Whichever thread called exec now has the leader's tid, and the others are gone. */
  private recordExec(pid: number): void {
    const process = this.table.byPid.get(pid);
    const caller = this.table.byTid.get(eventMessage(pid) ?? pid);
    if (!process) {
      // It shared a process's memory without being one of its threads, and now has a life of its own.
      if (caller) this.removeThread(caller);
      return void ptrace(PTRACE.detach, pid);
    }
    this.table.endProgram(process, 'exec');
    this.removeThreads(process);
    process.replaceProgram();
    const thread = this.table.addThread(process, pid);
    thread.state = 'in-syscall';
    thread.action = caller?.action;
    setOptions(thread);
    const reason: StopReason = { kind: 'exec', path: unlessGone(() => process.executable()) ?? '' };
    if (!process.caughtSyscalls) finishSyscall(thread);
    thread.pending = reason;
    if (thread.action) this.table.waiting.add(thread);
  }

  /** A leader that exits alone stays a zombie, and reports nothing more until the last thread has gone. */
  private recordExiting(tid: number, thread: Tracee | undefined): void {
    try {
      if (!thread || thread.tid !== thread.pid) return;
      thread.registers.forget();
      const exitsAlone = syscallNumber(thread.registers) === SYSCALL.exit && thread.process.threads.size > 1;
      thread.process.isDying = !exitsAlone;
      this.removeThread(thread);
      if (exitsAlone) this.noteThreadExit(thread, 0);
    } finally {
      ptrace(PTRACE.continue, tid);
    }
  }

  private recordExit(tid: number, thread: Tracee | undefined, status: ExitStatus): void {
    this.early.delete(tid);
    if (thread) this.removeThread(thread);
    const process = this.table.byPid.get(tid);
    if (process) {
      this.removeThreads(process);
      this.table.removeProcess(process, status);
      if (!process.isHidden) this.table.departures.push({ kind: 'exited', pid: tid, status });
    } else if (thread) this.noteThreadExit(thread, 'code' in status ? status.code : 0);
  }

  private noteThreadExit(thread: Tracee, code: number): void {
    if (this.table.wantsExitOf(thread.tid)) this.table.departures.push({ kind: 'thread-exited', thread, code });
  }

  /** The program has gone. Outsiders live on, and are let go. */
  private removeThreads(process: HostProcess): void {
    const outsiders = [...process.threads].filter(({ isOutsider }) => isOutsider);
    this.stop(outsiders);
    if (outsiders.length > 0) process.memory.removeAll();
    for (const thread of outsiders) thread.release(PTRACE.detach);
    for (const thread of process.threads) this.removeThread(thread);
  }

  private removeThread(thread: Tracee): void {
    this.table.removeThread(thread);
    this.listener.threadRemoved(thread);
  }
}

function setOptions(thread: Tracee): void {
  thread.needsOptions = false;
  ptrace(PTRACE.setOptions, thread.tid, 0, traceOptions(!thread.process.attached, thread.tid === thread.pid));
}

/** At an exec stop the call has not returned: `rax` is not yet its result, and a step would not move the pc. */
export function finishSyscall(thread: Tracee): void {
  do ptrace(PTRACE.syscall, thread.tid);
  while (waitFor(thread.tid, STOP_TIMEOUT_MS * 1000)?.status.kind === 'paused');
  thread.state = 'paused';
  thread.registers.forget();
}
