import { isFaultSignal } from '../linux/describe-fault';
import { SIGNAL, signalCode } from './ptrace';
import type { Tracee } from './tracee';

const FAULT_ADDRESS_OFFSET = 16;

/** Whether the thread's own instruction raised the signal that it is stopped for, and nobody sent it. */
export function isRealFault(tid: number, signal: number): boolean {
  return isFaultSignal(signal) && (signalCode(tid) ?? 0) > 0;
}

/**
 * Whether the thread has come to a client's breakpoint in memory that it may not execute. That is how gdb ends a
 * function call, on the stack, so the fault is not the program's even where the user has SIGSEGV passed.
 */
export function standsForBreakpoint(thread: Tracee, signal: number): boolean {
  if (signal !== SIGNAL.SIGSEGV) return false;
  const { pc } = thread.registers;
  if (!thread.memory.sites.get(pc)?.rule || !isRealFault(thread.tid, signal)) return false;
  return thread.signalInfo.read().readBigUInt64LE(FAULT_ADDRESS_OFFSET) === pc;
}
