// Takes the stacks of a process that nobody is tracing. Threads are held only while their stacks are copied.
import { explainRefusal } from '../host/attach';
import { peekAt } from '../host/peek';
import { sleepingRegisters } from '../host/stuck-thread';
import { SYSCALL_ARGUMENTS } from '../host/x86-64/abi';
import { type Calls, unwind } from '../linux/stacks/unwind';
import type { Stack, ThreadGroup } from '../report/samples';
import { type Registers, wordBytes } from '../target/registers';
import type { LiveProcess } from './live-process';
import { procText, type Task } from './process-tree';

/** Nearly every stack is smaller. A thread that needs more is stopped once more, and unwound in place. */
const COPIED_BYTES = 128n << 10n;
/** A leaf function may keep saved registers there. */
const RED_ZONE = 128n;
export const STATES: Readonly<Record<string, ThreadGroup['state']>> = {
  R: 'running',
  D: 'stuck',
  T: 'stopped',
  t: 'stopped',
};

export interface ThreadSample extends Pick<ThreadGroup, 'stack' | 'state' | 'channel'> {
  readonly id: number;
  readonly cpuTicks?: number;
  /** Its `pthread_t`. */
  readonly threadPointer?: bigint;
}

export interface ThreadsOfProcess {
  readonly threads: readonly ThreadSample[];
  readonly notes: readonly string[];
}

interface Copy {
  readonly registers: Pick<Registers, 'pc' | 'read'>;
  readonly start: bigint;
  readonly bytes: Buffer;
  readonly threadPointer?: bigint;
}

function copyStack(live: LiveProcess, sp: bigint): Pick<Copy, 'start' | 'bytes'> {
  const end = live.images.mappingAt(sp)?.end ?? sp + COPIED_BYTES;
  const start = live.images.mappingAt(sp - RED_ZONE) ? sp - RED_ZONE : sp;
  return { start, bytes: live.read(start, Number(end - start < COPIED_BYTES ? end - start : COPIED_BYTES)) };
}

/** The kernel shows where a thread sleeps in a system call. The result holds only if it has not woken meanwhile. */
function unwindSleeper(live: LiveProcess, tid: number): Calls | undefined {
  const before = sleepingRegisters(tid);
  if (!before) return undefined;
  const known = new Map<string, bigint>(before.values.map((value, i) => [SYSCALL_ARGUMENTS[i] ?? '', value])).set(
    'rsp',
    before.sp,
  );
  const read = (key: string): Buffer | undefined => (known.has(key) ? wordBytes(known.get(key) ?? 0n) : undefined);
  const calls = unwind({ pc: before.pc, read }, live.read.bind(live), live.images);
  const after = sleepingRegisters(tid);
  return after?.sp === before.sp && after.pc === before.pc ? calls : undefined;
}

export function sampleThreads(live: LiveProcess, tasks: readonly Task[]): ThreadsOfProcess {
  const copies = new Map<number, Copy>();
  const notes: string[] = [];
  let is64Bit = true;
  // One in uninterruptible sleep would stop whenever it wakes, and then wait for us.
  const stoppable = tasks.filter(({ state }) => state !== 'D').map(({ id }) => id);
  const { refused, late } = peekAt(stoppable, (tid, registers) => {
    is64Bit &&= registers.is64Bit;
    copies.set(tid, { registers, threadPointer: registers.get('fs_base'), ...copyStack(live, registers.get('rsp')) });
  });
  if (!is64Bit) return { threads: [], notes: ['this is a 32-bit program, whose stacks cannot be read'] };
  if (refused.length > 0)
    notes.push(`only sleeping threads have stacks, since it cannot be attached: ${explainRefusal(live.pid)}`);

  const calls = new Map<number, Calls | undefined>();
  const again: number[] = [];
  for (const [tid, { registers, start, bytes }] of copies) {
    let isShort = false;
    const read = (address: bigint, length: number): Buffer => {
      const at = Number(address - start);
      isShort ||= at < 0 || at + length > bytes.length;
      return bytes.subarray(isShort ? bytes.length : at, at + length);
    };
    calls.set(tid, unwind(registers, read, live.images));
    if (isShort) again.push(tid);
  }
  for (const { id, state } of tasks) {
    if (state !== 'D' && !refused.includes(id) && !late.includes(id)) continue;
    calls.set(id, unwindSleeper(live, id));
    // Most such sleeps are short.
    if (state === 'D' && !calls.get(id)) again.push(id);
  }
  for (const tid of again)
    peekAt([tid], (_, registers) => calls.set(tid, unwind(registers, live.read.bind(live), live.images)));

  const stacks = new Map<string, Stack>();
  const threads = tasks.flatMap(({ id, state: letter, cpuTicks }): ThreadSample[] => {
    if (!calls.has(id)) return [];
    const found = calls.get(id) ?? { pcs: [], isWhole: false };
    const key = `${found.pcs} ${found.isWhole}`;
    const stack = stacks.get(key) ?? live.stackOf(found);
    stacks.set(key, stack);
    const state = late.includes(id)
      ? 'stuck'
      : letter === 'D' && again.includes(id)
        ? 'running'
        : (STATES[letter] ?? 'asleep');
    const channel = state === 'stuck' ? procText(`${id}/wchan`)?.replace(/^0$/, '') || undefined : undefined;
    return [{ id, stack, state, channel, cpuTicks, threadPointer: copies.get(id)?.threadPointer }];
  });
  return { threads, notes };
}
