// A look at threads that writes nothing into their process's memory. Each is let go as soon as it has been looked at, and the kernel
// lets all go if we die.
import { now } from '../../native/clock';
import { unlessGone } from '../target/errors';
import { ERRNO, PTRACE, ptrace, type WaitStatus, waitFor } from './ptrace';
import { resumeInterruptedWait } from './x86-64/interrupted-wait';
import { ThreadRegisters } from './x86-64/thread-registers';

/** Even a thread that is ready to stop must first get a core. */
const STOP_TIMEOUT_MS = 2000;
const WAIT_SLICE_MICROSECONDS = 200;
const STRAGGLER_POLL_MS = 10;

export interface PeekResult {
  /** The kernel would not let us trace these. */
  readonly refused: readonly number[];
  /** These have not stopped in time. */
  readonly late: readonly number[];
}

/** They stop when they wake, and must then be let go. */
const stragglers = new Set<number>();

function letGo(tid: number, status: WaitStatus, look?: (registers: ThreadRegisters) => void): void {
  if (status.kind === 'gone') return;
  const owner = { tid, isStuck: false, clientManagesRestart: true, noteEdit() {} };
  try {
    unlessGone(() => look?.(new ThreadRegisters(owner)));
    // This drops what it has read, and the looker's copy must outlast the stop.
    resumeInterruptedWait(new ThreadRegisters(owner));
  } finally {
    ptrace(PTRACE.detach, tid, 0, status.kind === 'signal' ? status.signal : 0);
  }
}

function releaseStragglers(): void {
  for (const tid of stragglers) {
    const change = waitFor(tid, 0);
    if (!change) continue;
    stragglers.delete(tid);
    letGo(tid, change.status);
  }
}

function pollStragglers(): void {
  releaseStragglers();
  if (stragglers.size > 0) setTimeout(pollStragglers, STRAGGLER_POLL_MS).unref();
}

/** Calls `look` for each thread while it is stopped. One that has ended is left out. */
export function peekAt(tids: readonly number[], look: (tid: number, registers: ThreadRegisters) => void): PeekResult {
  const [awaited, refused] = [new Set<number>(), [] as number[]];
  const take = (tid: number, microseconds: number): boolean => {
    const change = waitFor(tid, microseconds);
    if (change && awaited.delete(tid)) letGo(tid, change.status, (registers) => look(tid, registers));
    return change !== undefined;
  };
  for (const tid of tids.filter((each) => !stragglers.has(each))) {
    const result = ptrace(PTRACE.seize, tid);
    if (result === -ERRNO.EPERM) refused.push(tid);
    if (result < 0) continue;
    ptrace(PTRACE.interrupt, tid);
    awaited.add(tid);
  }
  for (const deadline = now() + STOP_TIMEOUT_MS; awaited.size > 0 && now() < deadline; ) {
    releaseStragglers();
    // Not for any child: that would take the statuses of Node's own.
    const [first = 0] = awaited;
    if (![...awaited].filter((tid) => take(tid, 0)).length) take(first, WAIT_SLICE_MICROSECONDS);
  }
  for (const tid of awaited) stragglers.add(tid);
  if (awaited.size > 0) pollStragglers();
  return { refused, late: tids.filter((tid) => stragglers.has(tid)) };
}
