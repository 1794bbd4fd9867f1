// One resume and one stop for host and devices together.
import { type Client, NO_CLIENT } from '../../target/client';
import type { Host } from '../../target/host';
import { type ExitStatus, NO_REASON, type ResumePlan, RUN_ALL, type Stop } from '../../target/stops';
import type { Execution, Thread } from '../../target/target';
import type { MergedProcess } from './merged-process';
import { PostponedStop } from './postponed-stop';
import type { Presentation } from './presentation';

/**
 * A device's stop would abort a function that the client calls on the host, so devices wait for it. But the function
 * may itself wait for a device, so not for ever.
 */
const CALL_GRACE_MS = 500;

export class MergedExecution implements Execution {
  private client: Client = NO_CLIENT;
  private afterCall?: NodeJS.Timeout;
  private postponed?: PostponedStop;
  /** For the children of the forks that lldb has just been told of. */
  private readonly bequests = new Map<number, (child: Presentation) => void>();

  constructor(
    private readonly host: Host,
    private readonly processes: ReadonlyMap<number, MergedProcess>,
  ) {}

  connect(client: Client): void {
    this.client = client;
    for (const process of this.processes.values()) process.presentation.setClient(client);
    this.host.connect({
      options: client.options,
      packetCount: 0,
      output: (text) => client.output(text),
      stopped: (stop) => this.hostStopped(stop),
    });
  }

  disconnect(): void {
    this.client = NO_CLIENT;
    this.postponed = undefined;
    this.haltDevices();
    this.host.disconnect();
    for (const process of this.processes.values()) {
      process.hostBreakpoints.clear();
      this.adopt(process);
    }
    this.poll();
  }

  /** For a process that has just started, or has lost its client. */
  adopt({ presentation }: MergedProcess): void {
    presentation.setClient(this.client);
    this.bequests.get(presentation.pid)?.(presentation);
    this.bequests.delete(presentation.pid);
    if (this.host.execution.isResumed || this.client.options.nonStop) presentation.resume(RUN_ALL);
  }

  resume(plan: ResumePlan): void {
    const processes = [...this.processes.values()];
    const isShared = processes.filter(({ presentation }) => presentation.resume(plan)).length > 0;
    if (this.postponed) return process.nextTick(() => this.poll());
    const isCall = (process: MergedProcess): boolean =>
      plan.freesProcess(process.program.pid) && process.isCallingFunction();
    if (!this.client.options.nonStop && !isShared && processes.some(isCall)) {
      this.afterCall = setTimeout(() => this.endCallGrace(), CALL_GRACE_MS);
    }
    // Queued ahead of the host's own start: a device that has a stop ready spares the host a start and a stop.
    if (processes.some(({ presentation }) => presentation.hasWork)) process.nextTick(() => this.poll());
    this.host.execution.resume({ actionFor: plan.actionFor, freesProcess: plan.freesProcess, isShared });
    this.bequests.clear();
  }

  /** gdb takes one thread's stop at a time, and needs no disguise. */
  shown(thread: Thread): Thread {
    if (!this.postponed || !this.client.options.takesAllStops) return thread;
    return this.postponed.disguise(thread, (pc) => this.processes.get(thread.pid)?.hostBreakpoints.has(pc) === true);
  }

  interrupt(): void {
    this.host.execution.interrupt();
  }

  freeze(): void {
    this.host.execution.freeze();
    this.haltDevices();
  }

  kill(pid: number): ExitStatus {
    this.forgetStopOf(pid);
    return this.host.execution.kill(pid);
  }

  detach(pid: number, keepStopped: boolean): void {
    this.forgetStopOf(pid);
    this.host.execution.detach(pid, keepStopped);
  }

  poll(): void {
    if (this.afterCall) return;
    if (this.postponed) return this.leadUpTo(this.postponed);
    for (const { presentation } of this.processes.values()) {
      for (let stop = presentation.poll(); stop; stop = presentation.poll()) {
        if (!this.client.options.nonStop) return this.deviceStopped(stop);
        this.client.stopped(stop);
      }
    }
  }

  private forgetStopOf(pid: number): void {
    if (this.postponed?.stop.thread.pid === pid) this.postponed = undefined;
  }

  private endCallGrace(): void {
    this.afterCall = undefined;
    this.poll();
  }

  private haltDevices(): void {
    clearTimeout(this.afterCall);
    this.afterCall = undefined;
    for (const { presentation } of this.processes.values()) presentation.halt();
  }

  private hostStopped(stop: Stop): void {
    const { nonStop, takesAllStops } = this.client.options;
    if (nonStop) return this.client.stopped(stop);
    if (takesAllStops) this.noteForks();
    // The program has been let go on past modules, which the user must find known at this stop.
    if (stop.kind === 'thread' && this.processes.get(stop.thread.pid)?.presentation.endBurst()) {
      this.postponed = PostponedStop.of(stop, this.host.threads.list());
      if (this.postponed) return this.leadUpTo(this.postponed);
    }
    this.haltDevices();
    this.client.stopped(stop);
  }

  private noteForks(): void {
    for (const { pid, reason } of this.host.threads.list()) {
      const parent = 'child' in reason ? this.processes.get(pid) : undefined;
      if (parent && 'child' in reason) this.bequests.set(reason.child, parent.presentation.bequest());
    }
  }

  /** The host stays where it is through the client's resumes, until nothing is left to announce. */
  private leadUpTo(postponed: PostponedStop): void {
    const presentation = this.processes.get(postponed.stop.thread.pid)?.presentation;
    if (presentation && !presentation.isResumed) return;
    presentation?.endBurst();
    const announcement = presentation?.pollAnnouncement();
    if (!announcement) this.postponed = undefined;
    this.haltDevices();
    this.client.stopped(announcement ?? postponed.stop);
  }

  private deviceStopped(stop: Stop): void {
    const { execution } = this.host;
    const { options } = this.client;
    this.haltDevices();
    // A client that cannot be told that nothing runs is shown a host thread, and carries on from there.
    const blamesHost = stop.kind === 'nothing-resumed' && !options.nothingResumedEvents;
    const hostStop =
      options.takesAllStops || blamesHost
        ? execution.halt(blamesHost ? NO_REASON : undefined)
        : void execution.freeze();
    if (hostStop && stop.kind === 'thread' && this.processes.get(stop.thread.pid)?.presentation.isHerald(stop.thread))
      this.postponed = PostponedStop.of(hostStop, this.host.threads.list());
    if (hostStop && options.takesAllStops) this.noteForks();
    if (hostStop && (blamesHost || hostStop.kind !== 'thread')) this.client.stopped(hostStop);
    else if (stop.kind !== 'thread' || this.processes.get(stop.thread.pid)?.presentation.findThread(stop.thread.tid))
      this.client.stopped(stop);
    // The program has ended while it was being stopped, and that is the event.
    else execution.resume(RUN_ALL);
  }
}
