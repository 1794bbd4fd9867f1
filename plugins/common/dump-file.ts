// A dump on disk. Dumps are ELF files that may be larger than memory, or cut short, so only what is asked for is read.
import { fstatSync, readSync } from 'node:fs';
import type { Image } from '../../debuginfo/code-object';
import { type ByteSource, MAX_SECTION_SIZE } from '../../debuginfo/elf-file';
import {
  HEADER,
  HEADER_SIZE,
  MAGIC,
  PROGRAM_HEADER_SIZE,
  PT,
  parseSegments,
  SECTION_FIELD,
  type Segment,
} from '../../debuginfo/elf-format';
import { type Note, parseNotes } from '../../debuginfo/elf-notes';
import { FormatError } from '../../debuginfo/errors';

export const ET_CORE = 4;
/** In the file header, for a count that is in the first section header. */
export const MANY_SEGMENTS = 0xffff;
const PAGE = 4096;
const READ_AHEAD = 32 * PAGE;
const PAGES_KEPT = 512;

export class DumpFile implements ByteSource {
  readonly size: number;
  /** ELF's file header. */
  readonly header: Buffer;
  /** What the user should know about a dump that can be used nonetheless. The server prints them when it opens it. */
  readonly warnings = new Set<string>();
  private knownNotes?: Note[];
  private readonly pages = new Map<number, Buffer>();

  /** Throws FormatError unless the file is an ELF core file. */
  constructor(
    readonly path: string,
    private readonly fd: number,
  ) {
    this.size = fstatSync(fd).size;
    this.header = this.readAvailable(0, HEADER_SIZE);
    const start = this.header.toString('hex', 0, MAGIC.length);
    if (this.size === 0) throw new FormatError('it is empty');
    if (!MAGIC.toString('hex').startsWith(start)) throw new FormatError('it is not a 64-bit little-endian ELF file');
    if (this.size < HEADER_SIZE) throw new FormatError('it is cut short inside its ELF header');
    if (this.header.readUInt16LE(HEADER.type) !== ET_CORE)
      throw new FormatError('it is a program or a library, not a core dump');
  }

  get machine(): number {
    return this.header.readUInt16LE(HEADER.machine);
  }

  segmentTable(): Buffer {
    const offsetOf = (field: number): number => Number(this.header.readBigUInt64LE(field));
    let count = this.header.readUInt16LE(HEADER.segmentCount);
    if (count === MANY_SEGMENTS) count = this.read(offsetOf(HEADER.sections) + SECTION_FIELD.info, 4).readUInt32LE();
    return this.read(offsetOf(HEADER.segments), count * PROGRAM_HEADER_SIZE);
  }

  segments(): Segment[] {
    return parseSegments(this.segmentTable());
  }

  notes(): readonly Note[] {
    this.knownNotes ??= this.segments().flatMap(({ type, offset, fileSize }) =>
      type === PT.note ? [...parseNotes(this.read(offset, fileSize))] : [],
    );
    return this.knownNotes;
  }

  read(offset: number, length: number): Buffer {
    if (offset + length > this.size) throw new FormatError('the dump is cut short');
    return this.readAvailable(offset, length);
  }

  /** Short, or empty, where the file ends. */
  readAvailable(offset: number, length: number): Buffer {
    const count = Math.max(0, Math.min(length, this.size - offset));
    if (count > MAX_SECTION_SIZE) throw new FormatError('a table of the dump is larger than 1 GiB');
    const start = offset % PAGE;
    if (count === 0 || start + count > PAGE) return this.readDirectly(offset, count);
    // A copy, since a caller may change it.
    return Buffer.from(this.page(offset - start).subarray(start, start + count));
  }

  /** What the file has of a module, none of which is read yet. */
  imageAt(offset: number, size: number): Image {
    return {
      length: Math.max(0, Math.min(size, this.size - offset)),
      read: (at, length) => this.read(offset + at, length),
    };
  }

  /** Call it with the end of anything that the dump's tables promise. */
  expectUpTo(end: number): void {
    if (end > this.size) this.warnings.add(`it is cut short at ${this.size} bytes, so some of its state is missing`);
  }

  /** A search reads a few words of lane after lane, and those lie side by side. */
  private page(offset: number): Buffer {
    if (!this.pages.has(offset)) {
      const length = this.pages.has(offset - PAGE) && this.pages.has(offset - 2 * PAGE) ? READ_AHEAD : PAGE;
      if (this.pages.size >= PAGES_KEPT) this.pages.clear();
      const bytes = this.readDirectly(offset, length);
      for (let at = 0; at < length; at += PAGE) this.pages.set(offset + at, bytes.subarray(at, at + PAGE));
    }
    return this.pages.get(offset) as Buffer;
  }

  private readDirectly(offset: number, count: number): Buffer {
    const bytes = Buffer.allocUnsafe(count);
    return count === 0 ? bytes : bytes.subarray(0, readSync(this.fd, bytes, 0, count, offset));
  }
}
