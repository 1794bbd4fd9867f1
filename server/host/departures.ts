// The ways a process leaves the server: detach, kill, and the release of a child that the client does not follow.
import { now } from '../../native/clock';
import { native } from '../../native/host-addon';
import type { ExitStatus } from '../target/stops';
import { isRealFault } from './describe-fault';
import type { EventCollector } from './event-collector';
import type { HostProcess } from './host-process';
import type { ProcessTable } from './process-table';
import { PTRACE, SIGNAL } from './ptrace';
import type { Tracee } from './tracee';

export const KILLED: ExitStatus = { signal: SIGNAL.SIGKILL };
const KILL_TIMEOUT_MS = 10_000;
const WAIT_SLICE_MICROSECONDS = 10_000;
/** Without word from the client, these are taken to be the debugger's own. */
const WITHHELD_SIGNALS = [SIGNAL.SIGTRAP, SIGNAL.SIGINT, SIGNAL.SIGSTOP];

export class Departures {
  /** Threads whose released vfork child still runs in their memory, and how to put the breakpoints back. */
  private readonly vforks = new Map<Tracee, (() => void)[]>();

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
    if (child) this.detach(child, false);
  }

  detach(process: HostProcess, keepStopped: boolean): void {
    this.collector.stop(process.threads);
    this.table.endProgram(process, 'detach');
    const parent = process.vforkParent;
    if (parent && this.table.byTid.get(parent.tid) === parent) this.liftForVfork(parent);
    else process.memory.removeAll();
    process.watches.clear();
    if (keepStopped) globalThis.process.kill(process.pid, 'SIGSTOP');
    // A thread in vfork can be detached only once it has stopped, which takes its child's exec or exit.
    const inVfork = [...process.threads].filter((thread) => thread.isInVfork && thread.state === 'running');
    const leaderLast = [...process.threads].sort((a, b) => Number(a.tid === a.pid) - Number(b.tid === b.pid));
    for (const thread of leaderLast) {
      this.passOnSignals(thread);
      this.abandon(thread);
    }
    for (const thread of inVfork) thread.isInVfork = false;
    this.collector.stop(inVfork);
    for (const thread of leaderLast) thread.release(PTRACE.detach);
    this.table.removeProcess(process, 'detach');
  }

  kill(process: HostProcess): void {
    const { pid } = process;
    for (const thread of process.threads) {
      const child = thread.pending && 'child' in thread.pending && this.table.byPid.get(thread.pending.child);
      if (child) this.kill(child);
    }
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

  private passOnSignals(thread: Tracee): void {
    const reason = thread.pending ?? thread.reason;
    const { programSignals } = this.table.client.options;
    // A real fault comes again by itself. Others are how gdb ends a function call, by a return to the stack.
    const isFault = reason.kind === 'signal' && isRealFault(thread.tid, reason.signal);
    if (reason.kind === 'signal' && thread.state === 'signal' && !isFault) {
      const { signal } = reason;
      if (programSignals ? programSignals.has(signal) : !WITHHELD_SIGNALS.includes(signal)) thread.deliver(signal);
    }
    for (const info of thread.deferred) thread.raise(info.readInt32LE());
  }
}
