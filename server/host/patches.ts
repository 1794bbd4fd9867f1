// Runs of code of our own in a program's memory. Each is hidden or undone only while it is still there, whole.
import { native } from '../../native/host-addon';

export interface Patch {
  readonly address: bigint;
  readonly original: Buffer;
  readonly ours: Buffer;
}

const scratch = Buffer.alloc(32);

/** Whether the memory behind `fd` has these few bytes at `address`, from the one at `start` on. */
export function holds(fd: number, address: bigint, bytes: Buffer, start = 0): boolean {
  if (native.readAt(fd, scratch, address) < bytes.length) return false;
  for (let i = start; i < bytes.length; i++) if (scratch[i] !== bytes[i]) return false;
  return true;
}

export class Patches {
  private readonly byAddress = new Map<bigint, Patch>();
  /** Most reads are of stacks, which lie above all code. */
  private highest = 0n;

  constructor(private readonly fd: number) {}

  /** Returns whether the patch is in place now. It is written only over its original. */
  apply(patch: Patch): boolean {
    const { address, original, ours } = patch;
    const earlier = this.byAddress.get(address);
    if ((earlier === patch || earlier?.ours.equals(ours)) && holds(this.fd, address, ours)) return true;
    if (earlier) undo(this.fd, earlier);
    if (!holds(this.fd, address, original)) return false;
    this.byAddress.set(address, patch);
    const last = address + BigInt(ours.length);
    if (last > this.highest) this.highest = last;
    return native.writeAt(this.fd, ours, address) === ours.length;
  }

  /** Changes `bytes`, which were read from `address`, to what the program has put there. */
  hide(address: bigint, bytes: Buffer): void {
    if (this.byAddress.size === 0 || address > this.highest) return;
    for (const patch of this.byAddress.values()) {
      const shift = Number(patch.address - address);
      if (shift >= bytes.length || -shift >= patch.ours.length || !holds(this.fd, patch.address, patch.ours)) continue;
      patch.original.copy(bytes, Math.max(shift, 0), Math.max(-shift, 0));
    }
  }

  /** For the memory of a fork child. */
  undoIn(fd: number): void {
    for (const patch of this.byAddress.values()) undo(fd, patch);
  }

  /** No thread may be in any of them. */
  undoAll(): void {
    this.undoIn(this.fd);
    this.byAddress.clear();
  }
}

function undo(fd: number, { address, original, ours }: Patch): void {
  if (holds(fd, address, ours)) native.writeAt(fd, original, address);
}
