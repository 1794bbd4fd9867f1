import type { Range } from '../../debuginfo/dwarf/model';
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

  constructor(
    private readonly file: DumpFile,
    extents: readonly Extent[],
  ) {
    this.extents = new RangeTable(
      extents.flatMap((each) =>
        each.size > 0 ? { ...each, start: each.address, end: each.address + BigInt(each.size) } : [],
      ),
    );
  }

  /** True also for bytes that were lost with the end of the file. */
  has(address: bigint): boolean {
    return this.extents.at(address) !== undefined;
  }

  /** Short, or empty, where the dump holds no more. */
  readAvailable(address: bigint, length: number): Buffer {
    const parts: Buffer[] = [];
    for (let done = 0; done < length; ) {
      const at = address + BigInt(done);
      const extent = this.extents.at(at);
      if (!extent) break;
      const skipped = Number(at - extent.address);
      const part = this.file.readAvailable(extent.offset + skipped, Math.min(length - done, extent.size - skipped));
      if (part.length === 0) break;
      parts.push(part);
      done += part.length;
    }
    return Buffer.concat(parts);
  }

  /** As `Device.readMemory`: throws, with the cause, if there is nothing at the address. */
  read(space: string, address: bigint, length: number): Buffer {
    const bytes = this.readAvailable(address, length);
    if (bytes.length > 0 || length === 0) return bytes;
    const what = `${space} memory at 0x${address.toString(16)}`;
    throw new Error(this.has(address) ? `the dump is cut short before ${what}` : `the dump holds no ${what}`);
  }
}

export const READ_ONLY = 'a core dump cannot be changed';

/** A dumped device's `writeRegister` and `writeMemory`. */
export function refuseWrite(): never {
  throw new Error(READ_ONLY);
}
