// Takes a stopped thread's signals further without running any of its code.
import type { EventCollector } from './event-collector';
import { PTRACE, ptrace } from './ptrace';
import type { Tracee } from './tracee';

/** Real signals may come first, and go on coming. */
const MAX_STOPS = 64;

/**
 * Runs the thread to the stop of each signal that was raised anew, where it gets its information back. With
 * `entersHandler`, the last one is delivered too, and the thread is left at the first instruction of its handler.
 * A signal without a handler stays due, since it would take the process away in the middle of a stop.
 */
export function finishSignals(thread: Tracee, collector: EventCollector, entersHandler: boolean): void {
  const { signals } = thread;
  for (let stops = 0; stops < MAX_STOPS; stops++) {
    const isFree = (thread.state === 'signal' || thread.state === 'paused') && thread.process.threads.has(thread);
    if (!isFree || thread.pending?.kind === 'signal' || signals.reported !== undefined) return;
    const expectsRaised = signals.hasRaised && signals.expectsRaised();
    if (!expectsRaised && !(entersHandler && signals.due?.isOrdered)) return;
    if (signals.due) {
      if (!signals.hasHandlerFor(signals.due.number)) return;
      // The kernel sets the handler's frame up, and then takes the interrupt.
      ptrace(PTRACE.interrupt, thread.tid);
    }
    thread.release(PTRACE.continue);
    collector.awaitStops([thread]);
  }
}
