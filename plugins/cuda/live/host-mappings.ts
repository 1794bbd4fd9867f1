// Tells the program's own memory from the GPUs'. Theirs is in the same address space, reserved but not accessible.
import { readFileSync } from 'node:fs';
import { contains, type Range } from '../../../debuginfo/dwarf/model';

/** A stale answer could only be about a mapping that has just been replaced. */
const MAX_AGE_MS = 100;

export class HostMappings {
  private ranges: Range[] = [];
  private readAt = Number.NEGATIVE_INFINITY;
  private isFresh = false;

  constructor(private readonly pid: number) {}

  /** Managed memory is not the host's: a read from the host would move its pages, which a suspended GPU blocks. */
  has(address: bigint): boolean {
    const isListed = (): boolean => this.ranges.some((range) => contains(range, address));
    if (performance.now() - this.readAt < MAX_AGE_MS && isListed()) return true;
    if (!this.isFresh) this.read();
    return isListed();
  }

  private read(): void {
    let text = '';
    try {
      text = readFileSync(`/proc/${this.pid}/maps`, 'latin1');
    } catch {
      // The program has just ended.
    }
    this.ranges = Array.from(text.matchAll(/^(\w+)-(\w+) (?!---|.*\/dev\/nvidia-uvm)/gm), ([, start, end]) => ({
      start: BigInt(`0x${start}`),
      end: BigInt(`0x${end}`),
    }));
    this.readAt = performance.now();
    this.isFresh = true;
    setImmediate(() => {
      this.isFresh = false;
    });
  }
}
