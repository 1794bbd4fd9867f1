// A dump on disk. Dumps are ELF files that may be larger than memory, or cut short, so only what is asked for is read.
import { constants, fstatSync, openSync, readSync } from 'node:fs';
import { encodeOsText } from '../../bytes/os-text';
import { type ByteSource, MAX_SECTION_SIZE } from '../../debuginfo/elf-file';
import { HEADER, HEADER_SIZE, MAGIC } from '../../debuginfo/elf-format';
import { FormatError } from '../../debuginfo/errors';

const ET_CORE = 4;
const COMPRESSORS: Readonly<Record<string, string>> = { '1f8b': 'gzip', '28b52ffd': 'zstd', fd377a58: 'xz' };

export class DumpFile implements ByteSource {
  readonly size: number;
  /** ELF's file header. */
  readonly header: Buffer;
  /** What the user should know about a dump that can be used nonetheless. The server prints them when it opens it. */
  readonly warnings = new Set<string>();
  private readonly fd: number;

  /** Throws FormatError unless the file is an ELF core file. */
  constructor(readonly path: string) {
    // Opening a FIFO must not wait for a writer.
    this.fd = openSync(encodeOsText(path), constants.O_NONBLOCK | constants.O_NOCTTY);
    const status = fstatSync(this.fd);
    if (!status.isFile()) throw new FormatError('it is not a regular file');
    this.size = status.size;
    this.header = this.readAvailable(0, HEADER_SIZE);
    const start = this.header.toString('hex', 0, MAGIC.length);
    const compressor = Object.entries(COMPRESSORS).find(([magic]) => start.startsWith(magic))?.[1];
    if (compressor) throw new FormatError(`it is compressed with ${compressor}; unpack it first`);
    if (this.size === 0) throw new FormatError('it is empty');
    if (!MAGIC.toString('hex').startsWith(start)) throw new FormatError('it is not a 64-bit little-endian ELF file');
    if (this.size < HEADER_SIZE) throw new FormatError('it is cut short inside its ELF header');
    if (this.header.readUInt16LE(HEADER.type) !== ET_CORE)
      throw new FormatError('it is a program or a library, not a core dump');
  }

  get machine(): number {
    return this.header.readUInt16LE(HEADER.machine);
  }

  read(offset: number, length: number): Buffer {
    if (offset + length > this.size) throw new FormatError('the dump is cut short');
    return this.readAvailable(offset, length);
  }

  /** Short, or empty, where the file ends. */
  readAvailable(offset: number, length: number): Buffer {
    const count = Math.max(0, Math.min(length, this.size - offset));
    if (count > MAX_SECTION_SIZE) throw new FormatError('a table of the dump is larger than 1 GiB');
    const bytes = Buffer.allocUnsafe(count);
    return count === 0 ? bytes : bytes.subarray(0, readSync(this.fd, bytes, 0, count, offset));
  }

  /** Call it with the end of anything that the dump's tables promise. */
  expectUpTo(end: number): void {
    if (end > this.size) this.warnings.add(`it is cut short at ${this.size} bytes, so some of its state is missing`);
  }
}
