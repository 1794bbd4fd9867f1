// Tells the program's own memory from the GPUs'. Theirs is in the same address space, reserved but not accessible.
import { readFileSync } from 'node:fs';
import { decodeOsText } from '../../../bytes/os-text';
import { contains, type Range } from '../../../debuginfo/dwarf/model';

/** A stale answer could only be about a mapping that has just been replaced. */
const MAX_AGE_MS = 100;

export interface Mapping extends Range {
  readonly isAccessible: boolean;
  /** The file's device and inode. */
  readonly identity: string;
  readonly path: string;
}

export function mappingsOf(pid: number): Mapping[] {
  const lines = decodeOsText(readFileSync(`/proc/${pid}/maps`)).matchAll(
    /^(\w+)-(\w+) (...). \w+ (\S+ \d+) *([^\n]*)/gm,
  );
  return Array.from(lines, ([, start, end, permissions, identity = '', path = '']) => ({
    start: BigInt(`0x${start}`),
    end: BigInt(`0x${end}`),
    isAccessible: permissions !== '---',
    identity,
    path,
  }));
}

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
    try {
      this.ranges = mappingsOf(this.pid).filter(
        ({ isAccessible, path }) => isAccessible && !path.includes('/dev/nvidia-uvm'),
      );
    } catch {
      // The program has just ended.
      this.ranges = [];
    }
    this.readAt = performance.now();
    this.isFresh = true;
    setImmediate(() => {
      this.isFresh = false;
    });
  }
}
