import { hexAddress, TargetError } from '../../target/errors';
import type { BreakpointRule, Watch } from '../../target/target';
import { PTRACE, ptrace } from '../ptrace';

export const DEBUG_SLOTS = 4;
const USER_OFFSET = 848;
const STATUS = USER_OFFSET + 8 * 6;
const CONTROL = USER_OFFSET + 8 * 7;
const USER_SPACE_END = 0x7ffffffff000n;
/** x86 cannot trap reads alone; clients tell them from writes by the value. */
const CONDITION = { execute: 0, write: 1, read: 3, any: 3 };
const LENGTH_BITS: Readonly<Record<number, number>> = { 1: 0, 2: 1, 4: 3, 8: 2 };

export interface ArmedWatch {
  readonly watch: Watch;
  readonly rule: BreakpointRule;
}

interface Slot {
  readonly address: bigint;
  readonly bits: number;
  readonly owner: ArmedWatch;
}

/** Covers the range with aligned pieces of 1, 2, 4 or 8 bytes. Gives up once they cannot fit. */
function split(owner: ArmedWatch): Slot[] {
  const { on, address, length } = owner.watch;
  const slots: Slot[] = [];
  const end = address + BigInt(on === 'execute' ? 1 : length);
  for (let at = address; at < end && slots.length <= DEBUG_SLOTS; ) {
    const size = [8n, 4n, 2n].find((candidate) => at % candidate === 0n && at + candidate <= end) ?? 1n;
    slots.push({ address: at, bits: CONDITION[on] | ((LENGTH_BITS[Number(size)] ?? 0) << 2), owner });
    at += size;
  }
  return slots;
}

const sameWatch = (a: Watch, b: Watch): boolean => a.address === b.address && a.length === b.length && a.on === b.on;

export function disableWatches(tid: number): void {
  ptrace(PTRACE.pokeUser, tid, CONTROL, 0);
}

/** A process's watchpoints. New threads start with none, so each thread gets them before it runs. */
export class DebugRegisters {
  /** Replaced, never changed, so that a thread can tell whether it has the latest. */
  slots: readonly Slot[] = NO_SLOTS;
  private watches: readonly ArmedWatch[] = [];

  insert(watch: Watch, rule: BreakpointRule): void {
    if (watch.length === 0 || watch.address + BigInt(watch.length) > USER_SPACE_END) {
      throw new TargetError('bad-address', `cannot watch ${watch.length} bytes at ${hexAddress(watch.address)}`);
    }
    this.assign([...this.watches.filter((armed) => !sameWatch(armed.watch, watch)), { watch, rule }]);
  }

  remove(watch: Watch): void {
    this.assign(this.watches.filter((armed) => !sameWatch(armed.watch, watch)));
  }

  covers(slotAddress: bigint): boolean {
    return this.slots.some((slot) => slot.address === slotAddress);
  }

  clear(): void {
    this.assign([]);
  }

  /** The control register is off while the addresses change: the kernel checks each write against it. */
  load(tid: number): void {
    disableWatches(tid);
    let control = 0;
    this.slots.forEach((slot, i) => {
      ptrace(PTRACE.pokeUser, tid, USER_OFFSET + 8 * i, slot.address);
      control |= (1 << (2 * i)) | (slot.bits << (16 + 4 * i));
    });
    if (control) ptrace(PTRACE.pokeUser, tid, CONTROL, control >>> 0);
  }

  private assign(watches: readonly ArmedWatch[]): void {
    const slots = watches
      .flatMap(split)
      .filter((slot, i, all) => all.findIndex((o) => o.address === slot.address && o.bits === slot.bits) === i);
    if (slots.length > DEBUG_SLOTS) {
      throw new TargetError('no-slot', `the processor's ${DEBUG_SLOTS} debug registers cannot cover this as well`);
    }
    this.watches = watches;
    this.slots = slots.length > 0 ? slots : NO_SLOTS;
  }
}

export const NO_SLOTS: readonly Slot[] = [];
const statusWord = Buffer.alloc(8);

/** The slot that caused the thread's trap, among those that the thread ran with. */
export function takeTriggeredSlot(tid: number, slots: readonly Slot[]): Slot | undefined {
  if (slots.length === 0 || ptrace(PTRACE.peekUser, tid, STATUS, statusWord) < 0) return undefined;
  const slot = slots.findLast((_, i) => statusWord.readUInt8() & (1 << i));
  if (slot) ptrace(PTRACE.pokeUser, tid, STATUS, 0);
  return slot;
}
