// What the kernel tells of a thread that sleeps too deeply to be stopped, as in a hung driver or a vfork.
import { readFileSync } from 'node:fs';
import { statusField } from './proc-fields';
import { SYSCALL } from './x86-64/abi';

const CLONING_CALLS: readonly number[] = [SYSCALL.vfork, SYSCALL.clone, SYSCALL.clone3];

function procText(tid: number, name: string): string {
  try {
    return readFileSync(`/proc/${tid}/${name}`, 'latin1').trim();
  } catch {
    return ''; // It has exited.
  }
}

export function sleepsUninterruptibly(tid: number): boolean {
  return statusField(tid, 'State')?.startsWith('D') ?? false;
}

/** Its state, and the kernel function in which it waits. */
export function describeWait(tid: number): string {
  const channel = procText(tid, 'wchan');
  return `state ${statusField(tid, 'State') ?? 'unknown'}${channel && channel !== '0' ? ` in ${channel}` : ''}`;
}

/** The only registers that can be had without a stop. `values` are the arguments of its system call, if it is in one. */
export function sleepingRegisters(tid: number): { sp: bigint; pc: bigint; values: readonly bigint[] } | undefined {
  const values = procText(tid, 'syscall').match(/0x\w+/g)?.map(BigInt) ?? [];
  const [sp, pc] = values.splice(-2);
  return sp !== undefined && pc !== undefined ? { sp, pc, values } : undefined;
}

/** The child that a thread in a vfork waits for. It is the newest, and runs in the thread's memory. */
export function vforkChildOf(tid: number): number | undefined {
  const child = Number(procText(tid, `task/${tid}/children`).split(' ').at(-1));
  const isCloning = CLONING_CALLS.includes(Number.parseInt(procText(tid, 'syscall'), 10));
  return child && isCloning && procText(child, 'maps') === procText(tid, 'maps') ? child : undefined;
}
