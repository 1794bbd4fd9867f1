// A process's mappings, as /proc/PID/maps lists them.
import type { MemoryRegion } from '../target/target';

export const DELETED_SUFFIX = ' (deleted)';
/** lldb walks the regions until one ends here. One more would wrap round to 0. */
const END_OF_MEMORY = (1n << 64n) - 1n;

export interface Mapping extends MemoryRegion {
  readonly permissions: string;
  readonly fileOffset: number;
  readonly isShared: boolean;
  /** 0 for memory without a file. */
  readonly inode: number;
}

export function parseMappings(text: string): Mapping[] {
  return Array.from(
    text.matchAll(/^([\da-f]+)-([\da-f]+) (...)(\S*) ([\da-f]+) \S+ (\d+) *([^\n]*)/gm),
    ([, start, end, flags = '', sharing, offset, inode, name]) => ({
      start: BigInt(`0x${start}`),
      end: BigInt(`0x${end}`),
      permissions: flags.replaceAll('-', ''),
      name: name || undefined,
      fileOffset: Number(`0x${offset}`),
      isShared: sharing === 's',
      inode: Number(inode),
    }),
  );
}

/** The mapping, or else the gap from the address to the next one. */
export function regionAt(mappings: readonly MemoryRegion[], address: bigint): MemoryRegion {
  const next = mappings.find((mapping) => mapping.end > address);
  return next && next.start <= address ? next : { start: address, end: next?.start ?? END_OF_MEMORY };
}
