import { decodeOsText } from '../../bytes/os-text';
import { badAddress } from './errors';
import type { Memory, Viewpoint } from './target';

const MAX_STRING = 4096;
const STRING_CHUNK = 256;
const READ_AHEAD = 8192;

/** Reads whole values from one viewpoint. */
export class MemoryReader {
  constructor(
    private readonly memory: Pick<Memory, 'read'>,
    private readonly from: Viewpoint,
  ) {}

  /** For one walk over records that lie close together, as a heap's do. It does not see later writes. */
  readingAhead(): MemoryReader {
    let [start, block] = [0n, Buffer.alloc(0)];
    const read: Memory['read'] = (from, address, length) => {
      const at = Number(address - start);
      if (at >= 0 && at + length <= block.length) return block.subarray(at, at + length);
      [start, block] = [address, Buffer.from(this.memory.read(from, address, Math.max(length, READ_AHEAD)))];
      return block.subarray(0, length);
    };
    return new MemoryReader({ read }, this.from);
  }

  bytes(address: bigint, length: number): Buffer {
    const bytes = this.memory.read(this.from, address, length);
    if (bytes.length < length) throw badAddress(address + BigInt(bytes.length));
    return Buffer.from(bytes);
  }

  word(address: bigint): bigint {
    return this.bytes(address, 8).readBigUInt64LE();
  }

  text(address: bigint): string {
    let bytes = Buffer.alloc(0);
    while (!bytes.includes(0) && bytes.length < MAX_STRING) {
      bytes = Buffer.concat([bytes, this.memory.read(this.from, address + BigInt(bytes.length), STRING_CHUNK)]);
    }
    return decodeOsText(bytes, bytes.includes(0) ? bytes.indexOf(0) : bytes.length);
  }
}
