import { isFaultSignal } from '../linux/describe-fault';
import { signalCode } from './ptrace';

/** Whether the thread's own instruction raised the signal that it is stopped for, and nobody sent it. */
export function isRealFault(tid: number, signal: number): boolean {
  return isFaultSignal(signal) && (signalCode(tid) ?? 0) > 0;
}
