// Takes the stacks of a process that nobody is tracing. Threads are held only while their stacks are copied.
import { explainRefusal } from '../host/attach';
import { peekAt } from '../host/peek';
import { isMidTransfer, REMAINDER_FRAME, sleepingRegisters, waitChannel } from '../host/stuck-thread';
import { SYSCALL_ARGUMENTS } from '../host/x86-64/abi';
import { type Calls, unwind } from '../linux/stacks/unwind';
import type { Stack, ThreadGroup } from '../report/samples';
import { type Registers, wordBytes, wordValue } from '../target/registers';
import type { LiveProcess } from './live-process';
import type { Task } from './process-tree';

/** Nearly every stack is smaller. A thread that needs more, or another stack too, is stopped again. */
const FIRST_COPY = 128n << 10n;
const LATER_COPY = 16n << 20n;
const MAX_STOPS = 3;
/** A leaf function may keep saved registers there. */
const RED_ZONE = 128n;
export const CANNOT_ATTACH = 'it cannot be attached';
export const STATES: Readonly<Record<string, ThreadGroup['state']>> = {
  R: 'running',
  D: 'stuck',
  T: 'stopped',
  t: 'stopped',
};

export interface ThreadSample extends Pick<ThreadGroup, 'name' | 'stack' | 'state' | 'channel'> {
  readonly id: number;
  readonly cpuTicks?: number;
  /** Its `pthread_t`. */
  readonly threadPointer?: bigint;
}

export interface ThreadsOfProcess {
  readonly threads: readonly ThreadSample[];
  readonly notes: readonly string[];
  /** A stop of the whole process would cut a thread's transfer short. */
  readonly isMidTransfer?: boolean;
}

interface Piece {
  readonly start: bigint;
  readonly bytes: Buffer;
}

interface Copy {
  readonly registers: Pick<Registers, 'pc' | 'read'>;
  readonly pieces: readonly Piece[];
  readonly threadPointer: bigint;
}

function copyStack(live: LiveProcess, sp: bigint, limit: bigint): Piece {
  const end = live.images.mappingAt(sp)?.end ?? sp + FIRST_COPY;
  const start = live.images.mappingAt(sp - RED_ZONE) ? sp - RED_ZONE : sp;
  return { start, bytes: live.read(start, Number(end - start < limit ? end - start : limit)) };
}

/** `lacked` is where the copy fell short, if it did. */
function unwindCopy(live: LiveProcess, { registers, pieces }: Copy): { calls: Calls; lacked?: bigint } {
  let lacked: bigint | undefined;
  const read = (address: bigint, length: number): Buffer => {
    for (const { start, bytes } of pieces) {
      const at = Number(address - start);
      if (at >= 0 && at + length <= bytes.length) return bytes.subarray(at, at + length);
    }
    lacked = address;
    return Buffer.alloc(0);
  };
  const calls = unwind(registers, read, live.images);
  return { calls, lacked: lacked !== undefined && live.images.mappingAt(lacked) ? lacked : undefined };
}

/** The kernel shows where a thread sleeps in a system call. The result holds only if it has not woken meanwhile. */
function unwindSleeper(live: LiveProcess, tid: number): Calls | undefined {
  const before = sleepingRegisters(tid);
  if (!before) return undefined;
  const isInStub = live.images.mappingAt(before.pc)?.name === '[vdso]' && isMidTransfer(tid);
  const pc = isInStub ? wordValue(live.read(before.sp + REMAINDER_FRAME.returnAddress, 8)) : before.pc;
  const known = new Map<string, bigint>(before.values.map((value, i) => [SYSCALL_ARGUMENTS[i] ?? '', value]));
  known.set('rsp', before.sp + (isInStub ? REMAINDER_FRAME.size : 0n));
  const read = (key: string): Buffer | undefined => (known.has(key) ? wordBytes(known.get(key) ?? 0n) : undefined);
  const calls = unwind({ pc, read }, live.read.bind(live), live.images);
  const after = sleepingRegisters(tid);
  return after?.sp === before.sp && after.pc === before.pc ? calls : undefined;
}

export async function sampleThreads(live: LiveProcess, tasks: readonly Task[]): Promise<ThreadsOfProcess> {
  const prepared = live.images.prepare();
  const calls = new Map<number, Calls | undefined>();
  const states = new Map(tasks.map(({ id, state }) => [id, STATES[state] ?? 'asleep']));
  const midTransfer = tasks.filter(({ id, state }) => state === 'S' && isMidTransfer(id)).map(({ id }) => id);
  // One in uninterruptible sleep would stop whenever it wakes, and then wait for us.
  for (const { id, state } of tasks) {
    const found = state === 'D' || midTransfer.includes(id) ? unwindSleeper(live, id) : undefined;
    if (found) calls.set(id, found);
    // Most such sleeps are short.
    else if (state === 'D') states.set(id, 'running');
  }

  const threadPointers = new Map<number, bigint>();
  const notes = new Set<string>();
  /** For each thread that is still to be unwound, the addresses that earlier copies lacked. */
  let due = new Map(tasks.flatMap(({ id }) => (calls.has(id) ? [] : [[id, [] as bigint[]]])));
  for (let stops = 0; stops < MAX_STOPS && due.size > 0; stops++) {
    const [copies, wanted] = [new Map<number, Copy>(), due];
    const { refused, late } = peekAt([...wanted.keys()], (tid, registers) => {
      const starts = [registers.get('rsp'), ...(wanted.get(tid) ?? [])];
      const pieces = starts.map((start) => copyStack(live, start, stops > 0 ? LATER_COPY : FIRST_COPY));
      if (registers.is64Bit) copies.set(tid, { registers, pieces, threadPointer: registers.get('fs_base') });
      else notes.add('this is a 32-bit program, whose stacks cannot be read');
    });
    due = new Map();
    for (const [tid, copy] of copies) {
      const { calls: found, lacked } = unwindCopy(live, copy);
      calls.set(tid, found);
      threadPointers.set(tid, copy.threadPointer);
      if (lacked !== undefined) due.set(tid, [...(wanted.get(tid) ?? []), lacked]);
    }
    for (const tid of [...refused, ...late]) calls.set(tid, calls.get(tid) ?? unwindSleeper(live, tid));
    for (const tid of late) states.set(tid, 'stuck');
    if (refused.length > 0)
      notes.add(`${CANNOT_ATTACH}, so running threads have no stacks: ${explainRefusal(live.pid)}`);
  }

  await prepared;
  const stacks = new Map<string, Stack>();
  const threads = tasks.flatMap(({ id, name, cpuTicks }): ThreadSample[] => {
    if (!calls.has(id)) return [];
    const found = calls.get(id) ?? { pcs: [], reachesStart: false };
    const key = `${found.pcs} ${found.reachesStart}`;
    const stack = stacks.get(key) ?? live.stackOf(found);
    stacks.set(key, stack);
    const state = states.get(id) ?? 'asleep';
    const channel = state === 'stuck' ? waitChannel(id) : undefined;
    const own = name === tasks[0]?.name ? undefined : name;
    return [{ id, name: own, stack, state, channel, cpuTicks, threadPointer: threadPointers.get(id) }];
  });
  return { threads, notes: [...notes], isMidTransfer: midTransfer.length > 0 };
}
