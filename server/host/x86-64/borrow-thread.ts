import { wordBytes } from '../../target/registers';
import { check, PTRACE, ptrace, SIGINFO_SIZE } from '../ptrace';
import type { Tracee } from '../tracee';

/**
 * Readies a stopped thread to run code of ours, which ends with `signal`: all others are blocked, and a system call
 * that it was in is not restarted. Returns the way to put it back as it was.
 */
export function borrowThread({ tid, registers }: Tracee, signal: number): () => void {
  const restoreRegisters = registers.save();
  const [mask, signalInfo] = [Buffer.alloc(8), Buffer.alloc(SIGINFO_SIZE)];
  check(ptrace(PTRACE.getSignalMask, tid, 8, mask), tid);
  ptrace(PTRACE.getSignalInfo, tid, 0, signalInfo);
  ptrace(PTRACE.setSignalMask, tid, 8, wordBytes(~(1n << BigInt(signal - 1))));
  registers.set('orig_rax', -1n);
  return () => {
    ptrace(PTRACE.setSignalMask, tid, 8, mask);
    ptrace(PTRACE.setSignalInfo, tid, 0, signalInfo);
    restoreRegisters();
  };
}
