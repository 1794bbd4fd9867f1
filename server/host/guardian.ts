// The server's side of native/guardian.cc: a journal of the bytes that we have replaced, and of the signals that
// we hold back.
import { closeSync } from 'node:fs';
import { native } from '../../native/host-addon';
import { builtFile } from '../../native/load-addon';
import type { Thread } from '../target/target';

const ENTRY_SIZE = 48;
const INFO_OFFSET = 16;

export class Guardian {
  private readonly descriptors: ReturnType<typeof native.startGuardian>;
  private readonly slots = new Map<bigint, number>();
  private readonly freeSlots: number[] = [];

  constructor(memoryFd: number) {
    this.descriptors = native.startGuardian(builtFile('accel-guardian'), memoryFd);
  }

  /** Must come before the byte is written. */
  note(address: bigint, original: number, ours: number): void {
    this.write(this.slotFor(address), address, (entry, at) => entry.set([original, ours], at));
  }

  /** `info` is its `siginfo_t`. Returns the way to forget it. */
  noteSignal({ pid, tid }: Thread, info: Buffer): () => void {
    const key = -BigInt(tid);
    this.write(this.slotFor(key), (BigInt(pid) << 32n) | BigInt(tid), (entry) => info.copy(entry, INFO_OFFSET));
    return () => this.forget(key);
  }

  forget(address: bigint): void {
    const slot = this.slots.get(address);
    if (slot === undefined) return;
    this.slots.delete(address);
    this.freeSlots.push(slot);
    this.write(slot, 0n);
  }

  dismiss(): void {
    this.slots.clear();
    closeSync(this.descriptors.journal);
    closeSync(this.descriptors.lifeline);
  }

  private slotFor(key: bigint): number {
    const slot = this.slots.get(key) ?? this.freeSlots.pop() ?? this.slots.size;
    this.slots.set(key, slot);
    return slot;
  }

  private write(slot: number, place: bigint, fill?: (entry: Buffer, at: number) => void): void {
    const entry = Buffer.alloc(ENTRY_SIZE);
    fill?.(entry, entry.writeBigUInt64LE(place));
    native.writeAt(this.descriptors.journal, entry, BigInt(slot * ENTRY_SIZE));
  }
}
