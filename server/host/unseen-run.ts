// Runs a stopped process for a plugin's sake, without breakpoints and unknown to the client. Vendors' runtimes attach
// and detach a debugger only while their own threads run.
import { now } from '../../native/clock';
import { TargetError } from '../target/errors';
import { wordBytes } from '../target/registers';
import type { EventCollector } from './event-collector';
import type { HostProcess } from './host-process';
import { PTRACE, SIGNAL } from './ptrace';
import type { Tracee } from './tracee';
import { borrowThread } from './x86-64/borrow-thread';

const WAIT_SLICE_MICROSECONDS = 1000;
const RED_ZONE = 128n;
/** A called function returns to here, and so faults. */
const RETURN_ADDRESS = 0n;

/** One with an event stays where it is, so that the event is not lost. */
function isFree(thread: Tracee): boolean {
  return (
    thread.state !== 'running' && thread.state !== 'group-stop' && !thread.pending && thread.reason.kind !== 'signal'
  );
}

/** Returns whether `isDone` came true in time. The process is stopped again either way. */
export function runUnseen(
  process: HostProcess,
  collector: EventCollector,
  isDone: () => boolean,
  milliseconds: number,
): boolean {
  const restores = [...process.memory.sites.values()].map((site) => process.memory.lift(site));
  try {
    for (const deadline = now() + milliseconds; !isDone(); collector.collect(WAIT_SLICE_MICROSECONDS)) {
      if (now() > deadline || process.threads.size === 0) return false;
      for (const thread of process.threads) {
        if (!isFree(thread)) continue;
        thread.hit = thread.passing = undefined;
        thread.release(PTRACE.continue);
      }
    }
    return true;
  } finally {
    collector.stop(process.threads);
    for (const restore of restores) restore();
  }
}

/** Calls `void function(void)` on one thread. The others run meanwhile, since one of them may hold a lock. */
export function callUnseen(
  process: HostProcess,
  collector: EventCollector,
  address: bigint,
  milliseconds: number,
): void {
  const thread = [...process.threads].find(
    (each) => isFree(each) && each.state !== 'in-syscall' && each.signalToDeliver === 0,
  );
  if (!thread) throw new TargetError('refused', 'no thread of the program can call a function now');
  const { registers, hit, passing } = thread;
  const giveBack = borrowThread(thread, SIGNAL.SIGSEGV);
  const hasFaulted = (): boolean =>
    thread.state === 'signal' && thread.signalInfo.read().readInt32LE() === SIGNAL.SIGSEGV;
  try {
    const stack = ((registers.get('rsp') - RED_ZONE) & ~15n) - 8n;
    process.memory.write(stack, wordBytes(RETURN_ADDRESS));
    registers.set('rsp', stack);
    registers.set('rip', address);
    // It may have stopped for a SIGSEGV before, so the first look does not count.
    let looks = 0;
    if (
      !runUnseen(process, collector, () => looks++ > 0 && hasFaulted(), milliseconds) ||
      registers.pc !== RETURN_ADDRESS
    )
      throw new TargetError('refused', 'a function that was called in the program did not return');
  } finally {
    if (process.threads.has(thread)) {
      if (hasFaulted()) Object.assign(thread, { pending: undefined, signalToDeliver: 0 });
      Object.assign(thread, { hit, passing });
      giveBack();
    }
  }
}
