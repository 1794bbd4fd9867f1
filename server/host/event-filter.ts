// Judges a thread's event: runs hooks and conditions, and deals with what the client has not asked to see.
import { TargetError } from '../target/errors';
import type { StopReason } from '../target/stops';
import type { Departures } from './departures';
import { standsForBreakpoint } from './describe-fault';
import type { EventCollector } from './event-collector';
import type { ProcessTable } from './process-table';
import type { Tracee } from './tracee';
import { isSyscallInstruction } from './x86-64/abi';

export class EventFilter {
  constructor(
    private readonly table: ProcessTable,
    private readonly collector: EventCollector,
    private readonly departures: Departures,
  ) {}

  stepEnded(thread: Tracee): void {
    if (thread.action?.kind !== 'step') return;
    const { range } = thread.action;
    const pc = range && thread.registers.pc;
    const goesOn = range && pc && pc >= range.start && pc < range.end && !thread.process.memory.sites.get(pc)?.rule;
    if (goesOn) thread.stepsInRange++;
    else thread.pending = { kind: 'step' };
  }

  /** Returns whether an event is left for the client. */
  settle(thread: Tracee): boolean {
    // At this event lldb puts its breakpoints back, although another thread's child may still be running.
    if (thread.pending?.kind === 'vfork-done' && this.departures.holdsBack(thread)) return false;
    try {
      if (thread.hasRunRange && !thread.pending) this.stepEnded(thread);
      thread.hasRunRange = false;
      if (thread.hit !== undefined) this.settleHit(thread, thread.hit);
      if (thread.pending && !this.isForClient(thread, thread.pending)) thread.pending = undefined;
    } catch (error) {
      if (!(error instanceof TargetError)) throw error;
      thread.pending = undefined; // It was killed, and its exit is on the way.
    }
    return thread.pending !== undefined;
  }

  private settleHit(thread: Tracee, address: bigint): void {
    thread.hit = undefined;
    const site = thread.process.memory.sites.get(address);
    if (!site || thread.registers.pc !== address) return;
    if (site.hooks.size > 0 && thread.passing?.address !== address && !thread.process.vforkParent) {
      this.collector.stop(thread.process.threads);
      for (const hook of [...site.hooks]) thread.pending = hook(thread) ?? thread.pending;
    }
    const reported = site.rule !== undefined && (site.rule.test?.(thread) ?? true);
    if (reported) thread.pending = { kind: 'breakpoint' };
    const isSyscall = isSyscallInstruction(site.code.bytes, site.code.at);
    thread.passing = { address, reported, listings: this.table.listings, isSyscall };
  }

  private isForClient(thread: Tracee, reason: StopReason): boolean {
    const { options } = this.table.client;
    switch (reason.kind) {
      case 'breakpoint': {
        const { pc } = thread.registers;
        return pc === thread.passing?.address && thread.process.memory.sites.get(pc)?.rule !== undefined;
      }
      case 'signal':
        // The client that wanted to see it may have gone since.
        if (thread.action?.kind === 'step' || !options.passedSignals.has(reason.signal)) return true;
        if (standsForBreakpoint(thread, reason.signal)) return true;
        thread.pending = undefined;
        if (thread.state === 'signal') thread.signals.deliver({ number: reason.signal });
        return false;
      case 'watchpoint':
      case 'hardware-breakpoint':
        return thread.process.watches.covers(reason.kind === 'watchpoint' ? reason.address : thread.registers.pc);
      case 'fork':
      case 'vfork':
        if (reason.kind === 'fork' ? options.forkEvents : options.vforkEvents) return true;
        this.departures.releaseChild(reason.child);
        return false;
      case 'vfork-done':
        return options.vforkEvents;
      case 'exec':
        this.table.announce(thread.process);
        return options.execEvents;
      default:
        return true;
    }
  }
}
