// Takes a stepping thread through the handler of one of glibc's own signals, unknown to the client.
import { unlessGone } from '../target/errors';
import type { EventCollector } from './event-collector';
import { PTRACE } from './ptrace';
import { LIBC_SIGNALS } from './signal-delivery';
import { siteToPass } from './step-over';
import type { Tracee } from './tracee';

/** The handlers wait for nothing, but that of a cancellation may never return. */
const PATIENCE_MICROSECONDS = 250_000;

export class HandlerRuns {
  private readonly removers = new Map<Tracee, () => void>();

  has(thread: Tracee): boolean {
    return this.removers.has(thread);
  }

  /** If such a signal is due, the thread is to be continued, until it is back where it is now. */
  beginIfDue(thread: Tracee): void {
    const { due } = thread.signals;
    if (due && LIBC_SIGNALS.includes(due.number) && !due.isOrdered && !this.has(thread))
      unlessGone(() => this.begin(thread));
  }

  private begin(thread: Tracee): void {
    // After another thread's stop, gdb takes up a step again by continuing into a breakpoint at the pc.
    if (thread.action?.kind !== 'step' && !thread.process.memory.sites.get(thread.registers.pc)?.rule) return;
    const stack = thread.registers.get('rsp');
    const remove = thread.process.memory.addHook(thread.registers.pc, ({ tid }) => {
      if (tid === thread.tid && thread.registers.get('rsp') === stack) this.end(thread);
      return undefined;
    });
    this.removers.set(thread, remove);
  }

  end(thread: Tracee): void {
    if (this.removers.size === 0) return;
    this.removers.get(thread)?.();
    this.removers.delete(thread);
  }

  /**
   * For a stop of all threads, which are stopped already. gdb would take the handler for the end of its step, so the
   * threads go on alone to where they were. `settle` runs the hook there, and says whether the thread has an event.
   */
  finishAll(collector: EventCollector, settle: (thread: Tracee) => boolean): void {
    if (this.removers.size === 0) return;
    for (const thread of this.removers.keys()) {
      const isMidway = (): boolean =>
        thread.state !== 'running' && !settle(thread) && this.has(thread) && !siteToPass(thread);
      for (let isOnTime = true; isOnTime && unlessGone(isMidway); ) {
        thread.release(PTRACE.continue);
        isOnTime = collector.collect(PATIENCE_MICROSECONDS, thread.tid);
        collector.stop([thread]);
      }
      this.end(thread);
    }
  }
}
