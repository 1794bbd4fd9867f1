import type { Range } from '../../debuginfo/dwarf/model';
import { PT } from '../../debuginfo/elf-format';
import { RangeTable } from '../../debuginfo/range-table';
import type { DumpFile } from './dump-file';

/** Memory at `address` whose bytes lie at `offset` in the dump. */
export interface Extent {
  readonly address: bigint;
  readonly offset: number;
  readonly size: number;
}

/** One address space, as far as a dump holds it. */
export class DumpedMemory {
  private readonly extents: RangeTable<Extent & Range>;

  /** `beneath` has what this file lacks. */
  constructor(
    private readonly file: DumpFile,
    extents: readonly Extent[],
    private readonly beneath?: DumpedMemory,
  ) {
    this.extents = new RangeTable(
      extents.flatMap((each) =>
        each.size > 0 ? { ...each, start: each.address, end: each.address + BigInt(each.size) } : [],
      ),
    );
  }

  /** True also for bytes that were lost with the end of the file. */
  has(address: bigint): boolean {
    return this.extents.at(address) !== undefined || this.beneath?.has(address) === true;
  }

  /** How much of the range, which starts where this file has nothing, comes before its next memory. */
  gapAt(address: bigint, length: number): number {
    const next = this.extents.after(address);
    return next ? Math.min(length, Number(next.start - address)) : length;
  }

  /** Short, or empty, where the dump holds no more. */
  readAvailable(address: bigint, length: number): Buffer {
    const parts: Buffer[] = [];
    for (let done = 0; done < length; ) {
      const at = address + BigInt(done);
      const extent = this.extents.at(at);
      const skipped = Number(at - (extent?.address ?? at));
      const part = extent
        ? this.file.readAvailable(extent.offset + skipped, Math.min(length - done, extent.size - skipped))
        : this.beneath?.readAvailable(at, this.gapAt(at, length - done));
      if (!part?.length) break;
      parts.push(part);
      done += part.length;
    }
    return Buffer.concat(parts);
  }

  /** As `Device.readMemory`: throws, with the cause, if there is nothing at the address. */
  read(space: string, address: bigint, length: number): Buffer {
    const bytes = this.readAvailable(address, length);
    if (bytes.length > 0 || length === 0) return bytes;
    if (!this.has(address)) throw notInDump(space, address);
    throw new Error(`the dump is cut short before ${space} memory at 0x${address.toString(16)}`);
  }
}

export function notInDump(space: string, address: bigint): Error {
  return new Error(`${space} memory at 0x${address.toString(16)} is not in this dump`);
}

/** That of a core's loadable segments. */
export function loadedMemory(file: DumpFile, beneath?: DumpedMemory): DumpedMemory {
  const extents = file
    .segments()
    .filter(({ type }) => type === PT.load)
    .map(({ address, offset, fileSize }) => ({ address, offset, size: fileSize }));
  for (const { offset, size } of extents) if (size > 0) file.expectUpTo(offset + size);
  return new DumpedMemory(file, extents, beneath);
}

export const READ_ONLY = 'a core dump cannot be changed';

/** A dumped device's `writeRegister` and `writeMemory`. */
export function refuseWrite(): never {
  throw new Error(READ_ONLY);
}
