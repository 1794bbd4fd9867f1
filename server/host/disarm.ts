// An attached program that the client holds stopped has nothing of ours in it: no breakpoint, no watchpoint and no trap
// flag. If the tracer is killed, the kernel lets the program go at once, and it would meet them before the guardian
// could act. A thread's next release puts them back.
import { unlessGone } from '../target/errors';
import type { EventCollector } from './event-collector';
import type { ProcessTable } from './process-table';
import { PTRACE, ptrace, SIGNAL } from './ptrace';
import { changeSignalMask, signalBit } from './signal-delivery';
import type { Tracee } from './tracee';
import { disableWatches, NO_SLOTS } from './x86-64/debug-registers';

export function disarmStopped(table: ProcessTable, collector: EventCollector): void {
  for (const process of table.byPid.values()) {
    if (!process.attached || process.isLeaving || !process.isHeld) continue;
    // A vfork child runs in its parent's memory.
    if ([...table.byPid.values()].some((other) => other.memory === process.memory && !other.isHeld)) continue;
    process.memory.disarm();
    for (const thread of process.threads) {
      if (thread.state === 'running') continue;
      if (thread.loadedWatches !== NO_SLOTS) disableWatches(thread.tid);
      thread.loadedWatches = NO_SLOTS;
      if (thread.isStepping && !thread.isInVfork) unlessGone(() => clearTrapFlag(thread, collector));
      if (thread.state === 'signal') unlessGone(() => thread.guardSignal());
    }
  }
}

/**
 * The kernel goes on stepping a thread until it is continued, even once its tracer has died. So it is continued, into
 * a stop of the same kind that comes before any of its code.
 */
function clearTrapFlag(thread: Tracee, collector: EventCollector): void {
  const { tid } = thread;
  thread.isStepping = false;
  if (thread.state !== 'signal') {
    ptrace(PTRACE.interrupt, tid);
    if (collector.runToOwnStop(thread, PTRACE.continue, 'paused') && thread.state === 'in-syscall') {
      thread.state = 'paused';
    }
    return;
  }
  const info = thread.signalInfo.read();
  const restoreMask = changeSignalMask(tid, (mask) => mask & ~signalBit(SIGNAL.SIGTRAP));
  thread.raise(SIGNAL.SIGTRAP);
  if (collector.runToOwnStop(thread, PTRACE.continue, 'trap')) thread.signalInfo.write(info);
  restoreMask();
}
