// The ways a process leaves the server: detach, kill, and the release of a child that the client does not follow.
import { now } from '../../native/clock';
import { native } from '../../native/host-addon';
import { unlessGone } from '../target/errors';
import type { ExitStatus } from '../target/stops';
import type { EventCollector } from './event-collector';
import { finishSignals } from './finish-signals';
import type { HostProcess } from './host-process';
import type { ProcessTable } from './process-table';
import { PTRACE, SIGNAL } from './ptrace';
import type { Tracee } from './tracee';

export const KILLED: ExitStatus = { signal: SIGNAL.SIGKILL };
const KILL_TIMEOUT_MS = 10_000;
const WAIT_SLICE_MICROSECONDS = 10_000;

export class Departures {
  /** Threads whose released vfork child still runs in their memory, and how to put the breakpoints back. */
  private readonly vforks = new Map<Tracee, (() => void)[]>();
  private readonly leaving = new Set<HostProcess>();

  constructor(
    private readonly table: ProcessTable,
    private readonly collector: EventCollector,
  ) {}

  /** While breakpoints are out for a vfork child, its parent's other threads would run through them. */
  holdsBack(thread: Tracee): boolean {
    if (this.vforks.size === 0 || thread.isInVfork) return false;
    return [...this.vforks.keys()].some((parent) => parent.process === thread.process);
  }

  /** Lets the vforks that hold threads back come to their end, which runs no code. lldb may resume none of them. */
  runVforks(): boolean {
    const held = [...this.vforks.keys()].filter((parent) => parent.state !== 'running');
    for (const parent of held) parent.release(PTRACE.continue);
    return held.length > 0;
  }

  endVfork(parent: Tracee): void {
    for (const restore of this.vforks.get(parent) ?? []) restore();
    this.vforks.delete(parent);
  }

  /** The thread is leaving with an event that the client never heard of. */
  abandon(thread: Tracee): void {
    const { pending } = thread;
    thread.pending = undefined;
    this.endVfork(thread);
    if (pending?.kind === 'fork' || pending?.kind === 'vfork') this.releaseChild(pending.child);
  }

  releaseChild(pid: number): void {
    const child = this.table.byPid.get(pid);
    if (child && !child.isLeaving) this.detach(child, false);
  }

  detach(process: HostProcess, keepStopped: boolean): void {
    this.collector.stop(process.threads);
    for (const thread of process.threads) {
      unlessGone(() => {
        thread.calls.commitEdits();
        thread.calls.abandon();
      });
    }
    this.table.endProgram(process, 'detach');
    // A plugin may have run it, even to its end. Its memory's descriptor and its pid are then no longer its own.
    if (this.table.byPid.get(process.pid) !== process) return this.forgetEventsOf(process.pid);
    const parent = process.vforkParent;
    if (parent && this.table.byTid.get(parent.tid) === parent) this.liftForVfork(parent);
    else process.memory.removeAll();
    process.watches.clear();
    process.caughtSyscalls = undefined;
    if (keepStopped) globalThis.process.kill(process.pid, 'SIGSTOP');
    process.isHidden = process.isLeaving = true;
    for (const thread of process.threads) {
      thread.action = undefined;
      this.table.waiting.delete(thread);
    }
    this.leaving.add(process);
    this.letGo(process);
  }

  /** Goes on with the detaches that wait for a thread. */
  continueDetaches(): void {
    if (this.leaving.size > 0) for (const process of this.leaving) this.letGo(process);
  }

  /** For an attach to a process whose last detach still waits for a thread. */
  callOffDetach(process: HostProcess): void {
    this.leaving.delete(process);
    process.isHidden = process.isLeaving = false;
  }

  /** The threads that a detach waits for. */
  stragglers(): Tracee[] {
    return [...this.leaving].flatMap(({ threads }) => [...threads]);
  }

  /** Only a stopped thread can be detached, and one in a call of the debugger's has to finish that first. */
  private letGo(process: HostProcess): void {
    const stopped = [...process.threads].filter((thread) => thread.state !== 'running');
    const leaderLast = stopped.sort((a, b) => Number(a.tid === a.pid) - Number(b.tid === b.pid));
    for (const thread of leaderLast) {
      thread.passOnSignal();
      if (thread.signals.hasRaised) {
        finishSignals(thread, this.collector, false);
        // A real signal may have come first.
        thread.passOnSignal();
      }
      this.abandon(thread);
    }
    for (const thread of leaderLast.filter(({ state }) => state !== 'running')) {
      thread.release(thread.calls.hasOrphan ? PTRACE.continue : PTRACE.detach);
      if (!thread.calls.hasOrphan) this.table.removeThread(thread);
    }
    if (process.threads.size > 0) return;
    this.leaving.delete(process);
    if (this.table.byPid.get(process.pid) === process) this.table.removeProcess(process, 'detach');
  }

  kill(process: HostProcess): void {
    const { pid } = process;
    for (const thread of process.threads) {
      const child = thread.pending && 'child' in thread.pending && this.table.byPid.get(thread.pending.child);
      if (child) this.kill(child);
    }
    if (process.isAnnounced) this.table.observer?.programWillBeKilled?.(pid);
    if (this.table.byPid.has(pid)) native.signalThread(pid, pid, SIGNAL.SIGKILL);
    for (const thread of process.threads) thread.raise(SIGNAL.SIGKILL);
    const deadline = now() + KILL_TIMEOUT_MS;
    while (this.table.byPid.has(pid) && now() < deadline) this.collector.collect(WAIT_SLICE_MICROSECONDS);
    if (this.table.byPid.has(pid)) this.table.removeProcess(process, KILLED);
    this.forgetEventsOf(pid);
  }

  forgetEventsOf(pid: number): void {
    const others = this.table.departures.filter(
      (stop) => (stop.kind === 'exited' ? stop.pid : 'thread' in stop && stop.thread.pid) !== pid,
    );
    this.table.departures.splice(0, Number.POSITIVE_INFINITY, ...others);
  }

  private liftForVfork(parent: Tracee): void {
    const { memory, threads } = parent.process;
    // A client that follows vforks has taken its own breakpoints out by now.
    if (memory.sites.size === 0 && !this.table.client.options.vforkEvents) return;
    this.collector.stop(threads);
    this.vforks.set(
      parent,
      [...memory.sites.values()].map((site) => memory.lift(site)),
    );
  }
}
