import { getSystemErrorName } from 'node:util';
import { TargetError } from '../../target/errors';
import type { EventCollector } from '../event-collector';
import { PTRACE, SIGNAL } from '../ptrace';
import type { Tracee } from '../tracee';
import { SYSCALL, SYSCALL_ARGUMENTS, SYSCALL_INSTRUCTION } from './abi';
import { borrowThread } from './borrow-thread';

const PR_SET_DUMPABLE = 4n;

/** Makes a stopped thread perform one system call, and leaves no trace of it. The other threads must be stopped. */
export function injectSyscall(
  thread: Tracee,
  collector: EventCollector,
  number: number,
  values: readonly bigint[],
): bigint {
  const { memory } = thread.process;
  const { pc } = thread.registers;
  const code = Buffer.from(memory.read(pc, SYSCALL_INSTRUCTION.length));
  memory.write(pc, SYSCALL_INSTRUCTION);
  const endLifts = [pc, pc + 1n].flatMap((at) => memory.sites.get(at) ?? []).map((site) => memory.lift(site));
  try {
    return syscallAt(pc, thread, collector, number, values);
  } finally {
    // A thread that has not come back is inside the call, and needs the instruction no more.
    memory.write(pc, code);
    for (const endLift of endLifts) endLift();
  }
}

/**
 * Runs `use` while a new child of an undumpable program is dumpable. Otherwise its memory would be closed to a server
 * without CAP_SYS_PTRACE, and it would die of the breakpoints that it has inherited. It stays stopped meanwhile.
 */
export function whileDumpable(child: Tracee, collector: EventCollector, use: () => void): void {
  const forkInstruction = child.registers.pc - BigInt(SYSCALL_INSTRUCTION.length);
  const setDumpable = (value: bigint): bigint =>
    syscallAt(forkInstruction, child, collector, SYSCALL.prctl, [PR_SET_DUMPABLE, value]);
  setDumpable(1n);
  try {
    use();
  } finally {
    setDumpable(0n);
  }
}

function syscallAt(
  instruction: bigint,
  thread: Tracee,
  collector: EventCollector,
  number: number,
  values: readonly bigint[],
): bigint {
  const { registers } = thread;
  const giveBack = borrowThread(thread, SIGNAL.SIGTRAP);
  registers.set('rip', instruction);
  registers.set('rax', BigInt(number));
  for (const [i, name] of SYSCALL_ARGUMENTS.entries()) registers.set(name, values[i] ?? 0n);
  const {
    pending,
    signals: { due },
  } = thread;
  const hasEnded = collector.runToOwnStop(thread, PTRACE.singleStep, 'trap');
  thread.isStepping = true;
  if (thread.state === 'running') {
    thread.calls.adopt({ rewind: giveBack });
    throw new TargetError('refused', "the program's call has not returned; the thread will go on when it does");
  }
  try {
    if (!hasEnded) {
      // The fault is ours, and not for the program or the client.
      [thread.pending, thread.signals.due] = [pending, due];
      throw new TargetError('refused', 'the program cannot run code at its pc');
    }
    const result = BigInt.asIntN(64, registers.get('rax'));
    if (result < 0n)
      throw new TargetError('refused', `the program's call failed: ${getSystemErrorName(Number(result))}`);
    return result;
  } finally {
    giveBack();
  }
}
