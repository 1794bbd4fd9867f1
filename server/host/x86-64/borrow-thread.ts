import { PTRACE, ptrace, SIGINFO_SIZE } from '../ptrace';
import { changeSignalMask, signalBit } from '../signal-delivery';
import type { Tracee } from '../tracee';

/**
 * Readies a stopped thread to run code of ours, which ends with `signal`: all others are blocked, and a system call
 * that it was in is not restarted. Returns the way to put it back as it was.
 */
export function borrowThread({ tid, registers }: Tracee, signal: number): () => void {
  const restoreRegisters = registers.snapshot();
  const signalInfo = Buffer.alloc(SIGINFO_SIZE);
  ptrace(PTRACE.getSignalInfo, tid, 0, signalInfo);
  const restoreMask = changeSignalMask(tid, () => ~signalBit(signal));
  registers.set('orig_rax', -1n);
  return () => {
    restoreMask();
    ptrace(PTRACE.setSignalInfo, tid, 0, signalInfo);
    restoreRegisters();
  };
}
