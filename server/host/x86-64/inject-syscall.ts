import { getSystemErrorName } from 'node:util';
import { TargetError } from '../../target/errors';
import { check, PTRACE, ptrace, SIGNAL, waitFor } from '../ptrace';
import type { Tracee } from '../tracee';
import { SYSCALL_ARGUMENTS, SYSCALL_INSTRUCTION } from './abi';
import { borrowThread } from './borrow-thread';

const TIMEOUT_MICROSECONDS = 10_000_000;

/** Makes a stopped thread perform one system call, and leaves no trace of it. The other threads must be stopped. */
export function injectSyscall(thread: Tracee, number: number, values: readonly bigint[]): bigint {
  const { tid, registers } = thread;
  const { memory } = thread.process;
  const { pc } = registers;
  const giveBack = borrowThread(thread, SIGNAL.SIGTRAP);
  let restoreCode: (() => void) | undefined;
  try {
    restoreCode = memory.patch(pc, SYSCALL_INSTRUCTION);
    registers.set('rax', BigInt(number));
    for (const [i, name] of SYSCALL_ARGUMENTS.entries()) registers.set(name, values[i] ?? 0n);
    // An old interrupt may stop the thread before it has moved.
    do check(ptrace(PTRACE.singleStep, tid), tid);
    while (waitFor(tid, TIMEOUT_MICROSECONDS)?.status.kind === 'paused');
    registers.forget();
    const result = BigInt.asIntN(64, registers.get('rax'));
    if (registers.pc === pc) throw new TargetError('refused', 'the program cannot run code at its pc');
    if (result < 0n)
      throw new TargetError('refused', `the program's call failed: ${getSystemErrorName(Number(result))}`);
    return result;
  } finally {
    restoreCode?.();
    giveBack();
  }
}
