// The server's side of native/guardian.cc: a journal of the bytes that we have replaced.
import { closeSync } from 'node:fs';
import { native } from '../../native/host-addon';
import { builtFile } from '../../native/load-addon';

const ENTRY_SIZE = 16;

export class Guardian {
  private readonly descriptors: ReturnType<typeof native.startGuardian>;
  private readonly slots = new Map<bigint, number>();
  private readonly freeSlots: number[] = [];

  constructor(memoryFd: number) {
    this.descriptors = native.startGuardian(builtFile('accel-guardian'), memoryFd);
  }

  /** Must come before the byte is written. */
  note(address: bigint, original: number, ours: number): void {
    const slot = this.slots.get(address) ?? this.freeSlots.pop() ?? this.slots.size;
    this.slots.set(address, slot);
    this.write(slot, address, original, ours);
  }

  forget(address: bigint): void {
    const slot = this.slots.get(address);
    if (slot === undefined) return;
    this.slots.delete(address);
    this.freeSlots.push(slot);
    this.write(slot, 0n);
  }

  dismiss(): void {
    closeSync(this.descriptors.journal);
    closeSync(this.descriptors.lifeline);
  }

  private write(slot: number, address: bigint, ...bytes: number[]): void {
    const entry = Buffer.alloc(ENTRY_SIZE);
    entry.set(bytes, entry.writeBigUInt64LE(address));
    native.writeAt(this.descriptors.journal, entry, BigInt(slot * ENTRY_SIZE));
  }
}
