import { getSystemErrorName } from 'node:util';
import { TargetError } from '../../target/errors';
import type { EventCollector } from '../event-collector';
import { PTRACE, SIGNAL } from '../ptrace';
import type { Tracee } from '../tracee';
import { SYSCALL_ARGUMENTS, SYSCALL_INSTRUCTION } from './abi';
import { borrowThread } from './borrow-thread';

/** Makes a stopped thread perform one system call, and leaves no trace of it. The other threads must be stopped. */
export function injectSyscall(
  thread: Tracee,
  collector: EventCollector,
  number: number,
  values: readonly bigint[],
): bigint {
  const { registers } = thread;
  const { memory } = thread.process;
  const { pc } = registers;
  const code = Buffer.from(memory.read(pc, SYSCALL_INSTRUCTION.length));
  memory.write(pc, SYSCALL_INSTRUCTION);
  const endLifts = [pc, pc + 1n].flatMap((at) => memory.sites.get(at) ?? []).map((site) => memory.lift(site));
  const giveBack = borrowThread(thread, SIGNAL.SIGTRAP);
  registers.set('rax', BigInt(number));
  for (const [i, name] of SYSCALL_ARGUMENTS.entries()) registers.set(name, values[i] ?? 0n);
  const hasEnded = collector.runToOwnStop(thread, PTRACE.singleStep, 'trap');
  thread.isStepping = true;
  // A thread that has not come back is inside the call, and needs the instruction no more.
  memory.write(pc, code);
  for (const endLift of endLifts) endLift();
  if (thread.state === 'running') {
    thread.calls.adopt(true, giveBack);
    throw new TargetError('refused', "the program's call has not returned; the thread will go on when it does");
  }
  try {
    if (!hasEnded) throw new TargetError('refused', 'the program cannot run code at its pc');
    const result = BigInt.asIntN(64, registers.get('rax'));
    if (result < 0n)
      throw new TargetError('refused', `the program's call failed: ${getSystemErrorName(Number(result))}`);
    return result;
  } finally {
    giveBack();
  }
}
