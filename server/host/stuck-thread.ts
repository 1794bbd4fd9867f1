// What the kernel tells of a thread that sleeps too deeply to be stopped, as in a hung driver or a vfork.
import { procText, statusField } from './proc-fields';
import { SYSCALL } from './x86-64/abi';

const CLONING_CALLS: readonly number[] = [SYSCALL.vfork, SYSCALL.clone, SYSCALL.clone3];
/** write, writev, sendfile, sendto, sendmsg, splice, sendmmsg and pwritev2. */
const SENDING_CALLS: readonly number[] = [1, 20, 40, 44, 46, 275, 307, 328];
/** For recvfrom, recvmsg and recvmmsg, which argument has the flags. */
const RECEIVE_FLAGS = new Map([
  [45, 3],
  [47, 2],
  [299, 3],
]);
const MSG_WAITALL = 0x100;

export function sleepsUninterruptibly(tid: number): boolean {
  return statusField(tid, 'State')?.startsWith('D') ?? false;
}

/** The kernel function in which it waits. */
export function waitChannel(tid: number): string | undefined {
  return procText(tid, 'wchan').replace(/^0$/, '') || undefined;
}

export function describeWait(tid: number): string {
  const channel = waitChannel(tid);
  return `state ${statusField(tid, 'State') ?? 'unknown'}${channel ? ` in ${channel}` : ''}`;
}

/** The only registers that can be had without a stop. `values` are the arguments of its system call, if it is in one. */
export function sleepingRegisters(tid: number): { sp: bigint; pc: bigint; values: readonly bigint[] } | undefined {
  const values = procText(tid, 'syscall').match(/0x\w+/g)?.map(BigInt) ?? [];
  const [sp, pc] = values.splice(-2);
  return sp !== undefined && pc !== undefined ? { sp, pc, values } : undefined;
}

/** Whether it sleeps in a call that any stop would end early, with part of its bytes moved. */
export function isMidTransfer(tid: number): boolean {
  const [number, ...values] = procText(tid, 'syscall').split(' ').map(Number);
  const flags = values[RECEIVE_FLAGS.get(number ?? -1) ?? -1] ?? 0;
  return SENDING_CALLS.includes(number ?? -1) || (flags & MSG_WAITALL) !== 0;
}

/** Of the stub in native/remainder.cc, the only code in the vDSO that transfers bytes. It has no unwind rules. */
export const REMAINDER_FRAME = { returnAddress: 24n, size: 184n } as const;

/** The child that a thread in a vfork waits for. It is the newest, and runs in the thread's memory. */
export function vforkChildOf(tid: number): number | undefined {
  const child = Number(procText(tid, `task/${tid}/children`).trim().split(' ').at(-1));
  const isCloning = CLONING_CALLS.includes(Number.parseInt(procText(tid, 'syscall'), 10));
  return child && isCloning && procText(child, 'maps') === procText(tid, 'maps') ? child : undefined;
}
