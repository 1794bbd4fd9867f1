import { closeSync, openSync, readSync, writeSync } from 'node:fs';

/** Another process's memory. An access throws unless all of it is mapped. */
export class ProcessMemory {
  private readonly fd: number;

  constructor(readonly pid: number) {
    this.fd = openSync(`/proc/${pid}/mem`, 'r+');
  }

  read(address: number, size: number): Buffer {
    const bytes = Buffer.alloc(size);
    if (readSync(this.fd, bytes, 0, size, address) < size) throw new RangeError('unmapped');
    return bytes;
  }

  write(address: number, bytes: Uint8Array): void {
    if (writeSync(this.fd, bytes, 0, bytes.length, address) < bytes.length) throw new RangeError('unmapped');
  }

  word(address: number): number {
    return wordAt(this.read(address, 8), 0);
  }

  close(): void {
    closeSync(this.fd);
  }
}

export const wordAt = (bytes: Buffer, at: number) => Number(bytes.readBigUInt64LE(at));
export const u32 = (...values: number[]) => Buffer.from(Uint32Array.from(values).buffer);
export const u64 = (...values: (number | bigint)[]) => Buffer.from(BigUint64Array.from(values, BigInt).buffer);
