// Among many threads, a step or a busy breakpoint stops the program long before all have been let go. So they go in
// batches, with a look for events after each, and those that are left need not be stopped again. To the program that is
// a scheduler that has not got to them yet. They go first the next time, so none starves.
import type { Tracee } from './tracee';

/** Each further batch is twice as large, since a look for events takes the kernel through every thread. */
export const FIRST_BATCH = 32;

/** The `turn` of a thread that goes before any batch: it is new to us, or the client steps it, gives it a signal, or has just heard of it. */
export const AT_ONCE = 0;

/** Their events are reported in this order too. */
export function orderByTurn(waiting: Set<Tracee>): void {
  if (waiting.size < 2) return;
  const ordered = [...waiting].sort((a, b) => a.turn - b.turn);
  waiting.clear();
  for (const thread of ordered) waiting.add(thread);
}
