// One resume and one stop for host and devices together.

import { type Client, NO_CLIENT } from '../../target/client';
import type { Host } from '../../target/host';
import { soon } from '../../target/soon';
import { type ExitStatus, NO_REASON, type ResumePlan, RUN_ALL, type Stop } from '../../target/stops';
import type { Execution, Thread } from '../../target/target';
import type { Herald } from '../facade/announce/herald';
import { leastOf, type Presentation } from '../facade/presentation';
import { HostCall } from './host-call';
import type { MergedProcess } from './merged-process';
import { PostponedStop, withoutReason } from './postponed-stop';
import { viaView } from './view';

export class MergedExecution implements Execution {
  private client: Client = NO_CLIENT;
  private call?: HostCall;
  /** The host thread whose stop a lane has taken over. */
  private excused?: Thread;
  private postponed?: PostponedStop;
  /** For the children of the forks that lldb has just been told of. */
  private readonly inheritances = new Map<number, (child: Herald) => void>();

  constructor(
    private readonly host: Host,
    private readonly processes: ReadonlyMap<number, MergedProcess>,
  ) {}

  connect(client: Client): void {
    this.client = client;
    for (const process of this.processes.values()) process.presentation.setClient(client);
    this.host.connect(viaView(client, (stop) => this.hostStopped(stop)));
  }

  disconnect(): void {
    this.client = NO_CLIENT;
    this.haltDevices();
    this.postponed = this.call = this.excused = undefined;
    this.host.disconnect();
    for (const process of this.processes.values()) this.adopt(process);
    this.poll();
  }

  /** For a process that has just started, or has lost its client. */
  adopt({ presentation }: MergedProcess): void {
    presentation.setClient(this.client);
    this.inheritances.get(presentation.pid)?.(presentation.herald);
    this.inheritances.delete(presentation.pid);
    if (this.host.execution.isResumed || this.client.options.nonStop) presentation.resume(RUN_ALL);
  }

  resume(plan: ResumePlan): void {
    this.excused = undefined;
    const processes = [...this.processes.values()];
    const isShared = processes.filter(({ presentation }) => presentation.resume(plan)).length > 0;
    if (this.postponed) return soon(() => this.poll());
    if (this.call?.isOver) this.call = undefined;
    for (const { presentation } of this.client.options.nonStop || isShared ? [] : processes)
      this.call ??= HostCall.startingIn(presentation, this.host);
    this.call?.resumed();
    // Queued ahead of the host's own start: a device that has a stop ready spares the host a start and a stop.
    if (processes.some(({ presentation }) => presentation.hasWork)) soon(() => this.poll());
    this.host.execution.resume({ actionFor: plan.actionFor, freesProcess: plan.freesProcess, isShared });
    this.inheritances.clear();
  }

  /** gdb takes one thread's stop at a time, and needs no disguise for one that is postponed. */
  shown(thread: Thread): Thread {
    const isPostponed = this.postponed && this.client.options.profile.takesAllStops && thread.reason.kind !== 'none';
    if (!isPostponed && thread !== this.excused) return thread;
    const isOnBreakpoint =
      isPostponed && this.processes.get(thread.pid)?.presentation.breakpoints.isAt(thread.registers.pc);
    return withoutReason(thread, isOnBreakpoint ? 1n : 0n);
  }

  interrupt(): void {
    this.host.execution.interrupt();
  }

  freeze(): void {
    this.host.execution.freeze();
    this.haltDevices();
    for (const thread of this.host.threads.list()) this.preferKernel(thread);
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
    if (this.postponed) return this.leadUpTo(this.postponed);
    // A device that always has the next hit ready would otherwise keep the user from ever stopping it.
    if (!this.client.options.nonStop && this.host.execution.hasInterrupt) return;
    // The devices of other processes wait for a step too.
    const all = [...this.processes.values()].map(({ presentation }) => presentation);
    const steps = ({ freedomOfOthers }: Presentation): number => Number(freedomOfOthers !== 'full');
    let freedom = this.call?.freedom ?? 'full';
    for (const presentation of all.sort((a, b) => steps(b) - steps(a))) {
      for (let stop = presentation.poll(freedom); stop; stop = presentation.poll(freedom)) {
        if (!this.client.options.nonStop) return this.deviceStopped(stop);
        this.client.stopped(stop);
      }
      freedom = leastOf([freedom, presentation.freedomOfOthers]);
    }
  }

  /** Whoever interrupts or attaches to a program with a running kernel wants to see that, not the host waiting for it. */
  preferKernel(thread: Thread): Thread {
    const isPause = thread.reason.kind === 'interrupt' || thread.reason.kind === 'start';
    if (!isPause || this.call || this.excused || this.client.options.nonStop) return thread;
    const lane = this.processes.get(thread.pid)?.presentation.blame(thread.reason);
    if (lane) this.excused = thread;
    return lane ?? thread;
  }

  private forgetStopOf(pid: number): void {
    if (this.postponed?.stop.thread.pid === pid) this.postponed = undefined;
  }

  private haltDevices(): void {
    this.call?.stopped();
    for (const { presentation } of this.processes.values()) presentation.halt();
  }

  private hostStopped(stop: Stop): void {
    const { nonStop, profile } = this.client.options;
    if (nonStop) return this.client.stopped(stop);
    if (profile.takesAllStops) this.noteForks();
    // The program has been let go on past modules, which the user must find known at this stop.
    if (stop.kind === 'thread' && this.processes.get(stop.thread.pid)?.presentation.herald.endBurst()) {
      this.postponed = PostponedStop.of(stop, this.host.threads.list());
      if (this.postponed) return this.leadUpTo(this.postponed);
    }
    this.haltDevices();
    this.client.stopped(stop.kind === 'thread' ? { ...stop, thread: this.preferKernel(stop.thread) } : stop);
  }

  private noteForks(): void {
    for (const { pid, reason } of this.host.threads.list()) {
      const parent = 'child' in reason ? this.processes.get(pid) : undefined;
      if (parent && 'child' in reason)
        this.inheritances.set(reason.child, parent.presentation.herald.captureForForkChild());
    }
  }

  /** The host stays where it is through the client's resumes, until nothing is left to announce. */
  private leadUpTo(postponed: PostponedStop): void {
    const presentation = this.processes.get(postponed.stop.thread.pid)?.presentation;
    if (presentation && !presentation.plan) return;
    presentation?.herald.endBurst();
    const announcement = presentation?.herald.announce();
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
      options.profile.takesAllStops || blamesHost
        ? execution.halt(blamesHost ? NO_REASON : undefined)
        : void execution.freeze();
    if (
      hostStop &&
      stop.kind === 'thread' &&
      this.processes.get(stop.thread.pid)?.presentation.herald.thread === stop.thread
    )
      this.postponed = PostponedStop.of(hostStop, this.host.threads.list());
    if (hostStop && options.profile.takesAllStops) this.noteForks();
    if (hostStop && (blamesHost || hostStop.kind !== 'thread')) this.client.stopped(hostStop);
    else if (stop.kind !== 'thread' || this.processes.get(stop.thread.pid)?.presentation.findThread(stop.thread.tid))
      this.client.stopped(stop);
    // The program has ended while it was being stopped, and that is the event.
    else execution.resume(RUN_ALL);
  }
}
