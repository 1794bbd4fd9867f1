import { fstatSync, readSync } from 'node:fs';
import { inflate, inflateSync, type ZlibOptions } from 'node:zlib';
import { ByteReader } from './byte-reader';
import {
  DT,
  type ElfSymbol,
  HEADER,
  HEADER_SIZE,
  MAGIC,
  PROGRAM_HEADER_SIZE,
  PT,
  parseDynamic,
  parseSection,
  parseSegments,
  parseSymbol,
  records,
  SECTION_HEADER_SIZE,
  type Section,
  type Segment,
  SHF,
  SHT,
  SYMBOL_SIZE,
} from './elf-format';
import { FormatError, unlessDamaged } from './errors';
import { unzstd } from './zstd/decoder';

export const MAX_SECTION_SIZE = 1 << 30;
/** zlib's least. With room to spare in one chunk, the output is not copied again. */
const MIN_CHUNK = 64;
const EXTENDED_INDEX = 0xffff;
export const COMPRESSION = { zlib: 1, zstd: 2, headerSize: 24 } as const;

export interface ByteSource {
  /** Throws FormatError unless the whole range is there. */
  read(offset: number, length: number): Buffer;
}

export function checkedSource(size: number, read: ByteSource['read']): ByteSource {
  return {
    read(offset, length) {
      if (offset + length > size) throw new FormatError('the file is cut short');
      if (length > MAX_SECTION_SIZE) throw new FormatError('a table or section is larger than 1 GiB');
      return read(offset, length);
    },
  };
}

export function bufferSource(bytes: Buffer): ByteSource {
  return checkedSource(bytes.length, (offset, length) => bytes.subarray(offset, offset + length));
}

export function fileSource(fd: number): ByteSource {
  return checkedSource(fstatSync(fd).size, (offset, length) => {
    const bytes = Buffer.allocUnsafe(length);
    return bytes.subarray(0, readSync(fd, bytes, 0, length, offset));
  });
}

const zlibOptions = (size: number): ZlibOptions => ({ maxOutputLength: size || 1, chunkSize: size + MIN_CHUNK });

function decompress(section: Section, bytes: Buffer): Buffer {
  const header = new ByteReader(bytes).take(COMPRESSION.headerSize);
  const [method, size] = [header.take(8).number(4), header.number(8)];
  const data = bytes.subarray(COMPRESSION.headerSize);
  if (size > MAX_SECTION_SIZE) throw new FormatError(`${section.name} is larger than 1 GiB`);
  try {
    if (method === COMPRESSION.zlib) return inflateSync(data, zlibOptions(size));
    if (method === COMPRESSION.zstd) return unzstd(data, size);
  } catch (error) {
    throw new FormatError(`cannot decompress ${section.name}: ${(error as Error).message}`);
  }
  throw new FormatError(`${section.name} is compressed by an unknown method, ${method}`);
}

/** Reads only what is asked for, so that large files cost little. */
export class ElfFile {
  private readonly header: Buffer;
  private sectionTable?: Section[];
  private names?: Buffer;
  private loads?: Segment[];
  private readonly inflated = new Map<Section, Buffer>();

  constructor(private readonly source: ByteSource) {
    this.header = source.read(0, HEADER_SIZE);
    if (!this.header.subarray(0, MAGIC.length).equals(MAGIC))
      throw new FormatError('not a 64-bit little-endian ELF file');
  }

  get entry(): bigint {
    return this.header.readBigUInt64LE(HEADER.entry);
  }

  segments(): Segment[] {
    const size = this.header.readUInt16LE(HEADER.segmentCount) * PROGRAM_HEADER_SIZE;
    return parseSegments(this.source.read(Number(this.header.readBigUInt64LE(HEADER.segments)), size));
  }

  sections(): readonly Section[] {
    this.sectionTable ??= this.readSections();
    return this.sectionTable;
  }

  section(name: string): Section | undefined {
    // Every library is asked for device code, and few have any.
    if (!this.sectionTable && !this.sectionNames()?.includes(name)) return undefined;
    return this.sections().find((section) => section.name === name);
  }

  /** Decompressed. Empty for a section that is absent. */
  data(section: Section | undefined): Buffer {
    if (!section || section.type === SHT.nobits) return Buffer.alloc(0);
    const ready = this.inflated.get(section);
    if (ready) return ready;
    const bytes = this.source.read(section.offset, section.size);
    return section.flags & SHF.compressed ? decompress(section, bytes) : bytes;
  }

  /** Does the work of `data` for a zlib section on another thread. Any error is left for `data` to find. */
  async inflateAhead(section: Section | undefined): Promise<void> {
    if (!section || !(section.flags & SHF.compressed) || section.size < COMPRESSION.headerSize) return;
    const [bytes, size] = [this.source.read(section.offset, section.size), this.dataSize(section)];
    if (bytes.readUInt32LE() !== COMPRESSION.zlib || size > MAX_SECTION_SIZE) return;
    await new Promise((resolve) => {
      inflate(bytes.subarray(COMPRESSION.headerSize), zlibOptions(size), (error, data) =>
        resolve(error ?? this.inflated.set(section, data)),
      );
    });
  }

  /** As `data`, for a large section of which little is needed. A range that goes past its end is cut short. */
  pieces(section: Section | undefined): (offset: number, length: number) => Buffer {
    if (section && section.type !== SHT.nobits && !(section.flags & SHF.compressed)) {
      return (offset, length) =>
        offset < section.size
          ? this.source.read(section.offset + offset, Math.min(length, section.size - offset))
          : Buffer.alloc(0);
    }
    let whole: Buffer | undefined;
    return (offset, length) => {
      whole ??= this.data(section);
      return whole.subarray(offset, offset + length);
    };
  }

  /** The bytes that are loaded at an address. */
  readLoaded(address: bigint, length: number): Buffer {
    this.loads ??= this.segments().filter(({ type }) => type === PT.load);
    const load = this.loads.find((each) => address >= each.address && address - each.address < each.fileSize);
    if (!load) throw new FormatError('an address is in no segment of the file');
    return this.source.read(load.offset + Number(address - load.address), length);
  }

  /** The size that `data` would have, found without decompressing it. */
  dataSize(section: Section | undefined): number {
    if (!section || section.type === SHT.nobits) return 0;
    if (!(section.flags & SHF.compressed) || section.size < COMPRESSION.headerSize) return section.size;
    return Number(this.source.read(section.offset + 8, 8).readBigUInt64LE());
  }

  /** By default the full table, or the dynamic one of a stripped file. */
  symbols(table = this.sectionOfType(SHT.symtab) ?? this.sectionOfType(SHT.dynsym)): ElfSymbol[] {
    const names = this.linkedData(table);
    return records(this.data(table), SYMBOL_SIZE, (reader) => parseSymbol(reader, names)).slice(1);
  }

  /** A defined symbol, found without decoding the others. */
  findSymbol(name: string): ElfSymbol | undefined {
    const needle = Buffer.from(`${name}\0`);
    for (const table of [this.sectionOfType(SHT.dynsym), this.sectionOfType(SHT.symtab)]) {
      const names = this.linkedData(table);
      const offsets = new Set<number>();
      for (let at = names.indexOf(needle); at >= 0; at = names.indexOf(needle, at + 1)) offsets.add(at);
      const entries = offsets.size > 0 ? this.data(table) : Buffer.alloc(0);
      for (let at = 0; at + SYMBOL_SIZE <= entries.length; at += SYMBOL_SIZE) {
        const symbol = offsets.has(entries.readUInt32LE(at)) && parseSymbol(new ByteReader(entries, at), names);
        if (symbol && symbol.section !== 0) return symbol;
      }
    }
    return undefined;
  }

  neededLibraries(): string[] {
    const dynamic = this.sectionOfType(SHT.dynamic);
    const names = this.linkedData(dynamic);
    return parseDynamic(this.data(dynamic))
      .filter(({ tag }) => tag === DT.needed)
      .map(({ value }) => new ByteReader(names, Number(value)).string());
  }

  sectionOfType(type: number): Section | undefined {
    return this.sections().find((section) => section.type === type);
  }

  linkedData(section: Section | undefined): Buffer {
    return this.data(section && this.sections()[section.link]);
  }

  private get sectionsOffset(): number {
    return Number(this.header.readBigUInt64LE(HEADER.sections));
  }

  /** Counts that do not fit the file header are kept in the first. */
  private unnamedSection(index: number): Section {
    const bytes = this.source.read(this.sectionsOffset + index * SECTION_HEADER_SIZE, SECTION_HEADER_SIZE);
    return parseSection(new ByteReader(bytes), undefined);
  }

  private sectionNames(): Buffer | undefined {
    const index = this.sectionsOffset && this.header.readUInt16LE(HEADER.sectionNames);
    if (index)
      this.names ??= this.data(this.unnamedSection(index === EXTENDED_INDEX ? this.unnamedSection(0).link : index));
    return this.names;
  }

  private readSections(): Section[] {
    if (this.sectionsOffset === 0) return [];
    const count = this.header.readUInt16LE(HEADER.sectionCount) || this.unnamedSection(0).size;
    const names = this.sectionNames();
    const table = this.source.read(this.sectionsOffset, count * SECTION_HEADER_SIZE);
    return records(table, SECTION_HEADER_SIZE, (reader) => parseSection(reader, names));
  }
}

const NT_GNU_BUILD_ID = 3;

export function buildIdOf(elf: ElfFile): Buffer | undefined {
  const section = unlessDamaged(() => elf.section('.note.gnu.build-id'));
  const segments = section ? [] : elf.segments().filter(({ type }) => type === PT.note);
  for (const notes of [elf.data(section), ...segments.map((each) => elf.readLoaded(each.address, each.fileSize))]) {
    for (const reader = new ByteReader(notes); !reader.atEnd; ) {
      const [nameSize, size, type] = [reader.number(4), reader.number(4), reader.number(4)];
      const [name, body] = [reader.bytes((nameSize + 3) & ~3), reader.bytes((size + 3) & ~3)];
      if (type === NT_GNU_BUILD_ID && name.toString('latin1') === 'GNU\0') return body.subarray(0, size);
    }
  }
  return undefined;
}
