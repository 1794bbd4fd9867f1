import { type Registers, wordBytes } from '../../target/registers';
import { NO_REASON, type Stop, type StopReason } from '../../target/stops';
import type { Thread } from '../../target/target';

type ThreadStop = Extract<Stop, { kind: 'thread' }>;

/** The others change the set of processes, which the client would see too soon. It mostly goes on from them anyway. */
const POSTPONABLE: readonly StopReason['kind'][] = [
  'none',
  'breakpoint',
  'hardware-breakpoint',
  'watchpoint',
  'step',
  'signal',
  'interrupt',
];

/**
 * A stop of the host that waits while the client hears of modules. It cannot share a stop with the module loader: lldb
 * would then stay stopped even for a hit that it is to ignore.
 */
export class PostponedStop {
  private constructor(readonly stop: ThreadStop) {}

  /** Undefined for a stop that cannot wait. */
  static of(stop: Stop, hostThreads: readonly Thread[]): PostponedStop | undefined {
    const canWait = stop.kind === 'thread' && hostThreads.every(({ reason }) => POSTPONABLE.includes(reason.kind));
    return canWait ? new PostponedStop(stop) : undefined;
  }
}

/** A host thread, shown with no reason. `offset` takes it off a breakpoint that lldb would step it past. */
export function withoutReason(thread: Thread, offset: bigint): Thread {
  const { pid, tid, registers, signalInfo } = thread;
  const shifted: Registers = {
    get pc() {
      return registers.pc + offset;
    },
    read: (key) => (key === 'rip' ? wordBytes(shifted.pc) : registers.read(key)),
    write: (key, bytes) => registers.write(key, bytes),
    save: () => registers.save(),
  };
  return { pid, tid, signalInfo, reason: NO_REASON, isRunning: false, name: () => thread.name(), registers: shifted };
}
