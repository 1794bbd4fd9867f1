import { type Client, NO_CLIENT } from '../target/client';
import { TargetError } from '../target/errors';
import type { ProcessObserver, ProgramEnd } from '../target/host';
import type { Stop } from '../target/stops';
import type { ThreadTable } from '../target/target';
import type { HostProcess } from './host-process';
import { Tracee } from './tracee';

/** Every traced process and thread. */
export class ProcessTable implements ThreadTable {
  client: Client = NO_CLIENT;
  /** `client` only stands in for one that has gone. */
  isUnattended = false;
  observer?: ProcessObserver;
  processRemoved: (pid: number) => void = () => {};
  readonly byPid = new Map<number, HostProcess>();
  readonly byTid = new Map<number, Tracee>();
  /** Stopped threads that the client believes to be running. They are served in this order, so that none starves. */
  readonly waiting = new Set<Tracee>();
  /** New threads that the client must neither see nor resume before it has heard of their creation. */
  readonly untoldClones = new Set<Tracee>();
  /** Counts the stops that the user has seen. */
  listings = 0;
  /** Events that belong to no living thread. */
  readonly departures: Stop[] = [];

  processes(): HostProcess[] {
    return [...this.byPid.values()].filter((process) => !process.isHidden);
  }

  list(): Tracee[] {
    // flatMap takes ten times as long.
    const all = ([] as Tracee[]).concat(...this.processes().map((process) => [...process.threads]));
    return this.untoldClones.size === 0 ? all : all.filter((thread) => !this.untoldClones.has(thread));
  }

  find(tid: number): Tracee | undefined {
    const thread = this.byTid.get(tid);
    return thread?.process.isHidden ? undefined : thread;
  }

  hasUntoldExit(pid?: number): boolean {
    return this.departures.some((stop) => stop.kind === 'exited' && (pid === undefined || stop.pid === pid));
  }

  wantsExitOf(tid: number): boolean {
    return this.client.options.threadEvents || this.client.options.reportsExitOf.has(tid);
  }

  listedForUser(): void {
    this.listings++;
  }

  process(pid: number): HostProcess {
    const process = this.byPid.get(pid);
    if (!process || process.isLeaving) throw new TargetError('no-process', `process ${pid} is not being debugged`);
    return process;
  }

  addThread(process: HostProcess, tid: number): Tracee {
    const thread = new Tracee(process, tid);
    this.byPid.set(process.pid, process);
    this.byTid.set(tid, thread);
    process.threads.add(thread);
    return thread;
  }

  removeThread(thread: Tracee): void {
    if (!this.byTid.delete(thread.tid)) return;
    this.waiting.delete(thread);
    thread.process.threads.delete(thread);
    this.untoldClones.delete(thread);
    thread.stopGuardingSignal();
    thread.closeFiles();
  }

  removeProcess(process: HostProcess, cause: ProgramEnd): void {
    this.endProgram(process, cause);
    for (const thread of process.threads) this.removeThread(thread);
    this.byPid.delete(process.pid);
    process.memory.close();
    this.processRemoved(process.pid);
  }

  announce(process: HostProcess): void {
    // A vfork child runs in its parent's memory, which the observer knows already.
    if (process.isAnnounced || process.vforkParent) return;
    if (!process.memory.isAccessible) return;
    process.isAnnounced = true;
    this.observer?.programStarted(process.pid, process.origin);
  }

  endProgram(process: HostProcess, cause: ProgramEnd): void {
    if (!process.isAnnounced) return;
    process.isAnnounced = false;
    this.observer?.programEnded(process.pid, cause);
  }
}
