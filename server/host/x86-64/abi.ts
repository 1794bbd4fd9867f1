// Instructions, trap codes and system call conventions.

import type { GeneralRegister } from '../../linux/x86-64/user-registers';
import type { MemoryReader } from '../../target/memory-reader';
import type { ThreadRegisters } from './thread-registers';

export const BREAKPOINT_INSTRUCTION = 0xcc;
export const SYSCALL_INSTRUCTION: Buffer = Buffer.from([0x0f, 0x05]);
export const PAGE_SIZE = 4096;
export const SYSCALL = {
  open: 2,
  close: 3,
  mmap: 9,
  munmap: 11,
  dup2: 33,
  clone: 56,
  vfork: 58,
  exit: 60,
  prctl: 157,
  clone3: 435,
} as const;
export const SYSCALL_ARGUMENTS: readonly GeneralRegister[] = ['rdi', 'rsi', 'rdx', 'r10', 'r8', 'r9'];

/** The `si_code` of a SIGTRAP. A step over `syscall` and a step into a signal handler each have their own. */
export const TRAP = { syscallStep: 1, step: 2, hardware: 4, handlerStep: 5, breakpoint: 0x80 } as const;

/** Whether `syscall` or `int $0x80` is at `code[at]`, as far as the code reaches. */
export function isSyscallInstruction(code: Buffer, at: number): boolean {
  const second = code[at] === 0x0f ? 0x05 : code[at] === 0xcd ? 0x80 : undefined;
  return second !== undefined && (code[at + 1] ?? second) === second;
}

export function syscallNumber(registers: ThreadRegisters): number {
  return Number(BigInt.asIntN(32, registers.get('orig_rax')));
}

/** The flags of the call that a thread is stopped in at a fork or clone event. */
export function cloneFlags(registers: ThreadRegisters, memory: MemoryReader): bigint {
  const number = syscallNumber(registers);
  if (number === SYSCALL.clone) return registers.get('rdi');
  return number === SYSCALL.clone3 ? memory.word(registers.get('rdi')) : 0n;
}
