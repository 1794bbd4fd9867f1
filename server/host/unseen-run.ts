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
import { FAULTING_RETURN } from './x86-64/inferior-calls';
import { resumeInterruptedWaits } from './x86-64/interrupted-wait';

const WAIT_SLICE_MICROSECONDS = 1000;
const RED_ZONE = 128n;

/** gdb takes its breakpoints out at each stop, so one that has gone may be back for the next resume. */
function mayHaveHitForClient({ hit, process }: Tracee): boolean {
  const site = hit === undefined ? undefined : process.memory.sites.get(hit);
  return hit !== undefined && (!site || site.rule !== undefined);
}

/** One with an event stays where it is, so that the event is not lost. */
function isFree(thread: Tracee): boolean {
  const { state, pending, signals } = thread;
  if (pending || signals.reported !== undefined || mayHaveHitForClient(thread)) return false;
  return state !== 'running' && state !== 'group-stop';
}

/** Returns whether `isDone` came true, or a thread reached `goal`, in time. The process is stopped again either way. */
export function runUnseen(
  process: HostProcess,
  collector: EventCollector,
  isDone: () => boolean,
  milliseconds: number,
  goal?: bigint,
): boolean {
  const others = [...process.memory.sites.values()].filter(({ address }) => address !== goal);
  const restores = others.map((site) => process.memory.lift(site));
  if (goal !== undefined) restores.push(process.memory.addHook(goal, () => undefined));
  const hasArrived = (): boolean => goal !== undefined && [...process.threads].some(({ hit }) => hit === goal);
  try {
    for (
      const deadline = now() + milliseconds;
      !isDone() && !hasArrived();
      collector.collect(WAIT_SLICE_MICROSECONDS)
    ) {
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
    resumeInterruptedWaits(process.threads);
    for (const restore of restores) restore();
  }
}

/**
 * Calls `void function(void)` on one thread. The others run meanwhile, since one of them may hold a lock.
 * A function that is late is left to finish when the thread next runs.
 */
export function callUnseen(
  process: HostProcess,
  collector: EventCollector,
  address: bigint,
  milliseconds: number,
  poll?: () => void,
): void {
  const thread = [...process.threads].find(
    (each) => isFree(each) && each.state !== 'in-syscall' && !each.signals.due && !each.calls.hasOrphan,
  );
  if (!thread) throw new TargetError('refused', 'no thread of the program can call a function now');
  const { registers, hit, passing } = thread;
  const stack = ((registers.get('rsp') - RED_ZONE) & ~15n) - 8n;
  process.memory.write(stack, wordBytes(FAULTING_RETURN));
  const giveBack = borrowThread(thread, SIGNAL.SIGSEGV);
  let endedAt: bigint | undefined;
  const rewind = (): void => {
    endedAt = registers.pc;
    giveBack();
    Object.assign(thread, { hit, passing });
  };
  thread.calls.adopt({ slot: stack, rewind });
  registers.set('rsp', stack);
  registers.set('rip', address);
  const hasEnded = (): boolean => {
    poll?.();
    return endedAt !== undefined;
  };
  runUnseen(process, collector, hasEnded, milliseconds);
  if (endedAt !== FAULTING_RETURN) {
    throw new TargetError('refused', 'a function that was called in the program did not return');
  }
}
