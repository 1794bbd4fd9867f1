// Some waits fail with EINTR at a stop, although no handler has run. native/interrupted_wait.h makes them go on.
import { native } from '../../../native/host-addon';
import { unlessGone } from '../../target/errors';
import { ERRNO } from '../ptrace';
import type { Tracee } from '../tracee';
import type { ThreadRegisters } from './thread-registers';

/** What becomes of a wait that has a time-out. One without always goes on. */
export const TIMED_WAIT = { fails: 0, startsAnew: 1, stillEnds: 2 } as const;
const INTERRUPTED = BigInt.asUintN(64, BigInt(-ERRNO.EINTR));

export function resumeInterruptedWait(registers: ThreadRegisters): void {
  if (unlessGone(() => registers.get('rax')) !== INTERRUPTED) return;
  native.resumeInterruptedWait(registers.tid, TIMED_WAIT.startsAnew);
  registers.forget();
}

/** For a thread that has just stopped, with no register read yet. In an attached job its release finishes a write that was cut short. */
export function hideStop(
  thread: Tracee,
  timed: number = thread.state === 'signal' ? TIMED_WAIT.stillEnds : TIMED_WAIT.startsAnew,
): void {
  thread.mayBeCutShort = native.resumeInterruptedWait(thread.tid, timed) && thread.process.attached;
}

export function resumeInterruptedWaits(threads: Iterable<Tracee>): void {
  for (const { state, registers } of threads) if (state === 'paused') resumeInterruptedWait(registers);
}
