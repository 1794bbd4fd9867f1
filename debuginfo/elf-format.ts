// The records of 64-bit little-endian ELF.
import { ByteReader } from './byte-reader';

export const HEADER_SIZE = 64;
export const PROGRAM_HEADER_SIZE = 56;
export const SECTION_HEADER_SIZE = 64;
export const SYMBOL_SIZE = 24;
export const MAGIC: Buffer = Buffer.from('\x7fELF\x02\x01', 'latin1');
/** Offsets in the file header. */
export const HEADER = {
  type: 16,
  machine: 18,
  entry: 24,
  flags: 48,
  segments: 32,
  sections: 40,
  segmentCount: 56,
  sectionCount: 60,
  sectionNames: 62,
} as const;
/** Offsets in a section header. */
export const SECTION_FIELD = {
  type: 4,
  flags: 8,
  address: 16,
  offset: 24,
  size: 32,
  link: 40,
  info: 44,
  rowSize: 56,
} as const;

export const PT = { load: 1, dynamic: 2, note: 4, programHeaders: 6, threadLocal: 7, frameIndex: 0x6474e550 } as const;
export const DT = { needed: 1n, strings: 5n, symbols: 6n, stringsSize: 10n, debug: 21n } as const;
export const SHT = { progbits: 1, symtab: 2, strtab: 3, dynamic: 6, note: 7, nobits: 8, dynsym: 11 } as const;
/** By the type of their section: with an addend, and without. */
export const RELOCATION_SIZES: Readonly<Record<number, number>> = { 4: 24, 9: 16 };
export const PF = { execute: 1, write: 2, read: 4 } as const;
export const SHF = { write: 1, alloc: 2, execute: 4, compressed: 0x800 } as const;
export const STT = { object: 1, function: 2, indirectFunction: 10 } as const;
export const STB = { local: 0, global: 1 } as const;

export interface Segment {
  readonly type: number;
  readonly flags: number;
  readonly offset: number;
  readonly address: bigint;
  readonly fileSize: number;
  readonly memorySize: number;
}

export interface Section {
  readonly name: string;
  readonly type: number;
  readonly flags: number;
  readonly address: bigint;
  readonly offset: number;
  readonly size: number;
  readonly link: number;
  readonly info: number;
}

export interface ElfSymbol {
  readonly name: string;
  readonly type: number;
  readonly binding: number;
  readonly other: number;
  /** An index into the sections; 0 for an undefined symbol. */
  readonly section: number;
  readonly value: bigint;
  readonly size: number;
}

export function records<T>(table: Buffer, size: number, parse: (reader: ByteReader) => T): T[] {
  return Array.from({ length: Math.floor(table.length / size) }, (_, i) => parse(new ByteReader(table, i * size)));
}

export function parseSegments(table: Buffer): Segment[] {
  return records(table, PROGRAM_HEADER_SIZE, (reader) => {
    const [type, flags] = [reader.number(4), reader.number(4)];
    const [offset, address] = [reader.number(8), reader.take(16).unsigned(8)];
    return { type, flags, offset, address, fileSize: reader.number(8), memorySize: reader.number(8) };
  });
}

export function parseDynamic(table: Buffer): { tag: bigint; value: bigint }[] {
  return records(table, 16, (reader) => ({ tag: reader.unsigned(8), value: reader.unsigned(8) }));
}

export function parseSection(reader: ByteReader, names: Buffer | undefined): Section {
  const name = reader.number(4);
  return {
    name: names ? new ByteReader(names, name).string() : '',
    type: reader.number(4),
    flags: reader.take(8).number(4),
    address: reader.unsigned(8),
    offset: reader.number(8),
    size: reader.number(8),
    link: reader.number(4),
    info: reader.number(4),
  };
}

export function parseSymbol(reader: ByteReader, names: Buffer): ElfSymbol {
  const name = new ByteReader(names, reader.number(4)).string();
  const info = reader.u8();
  return {
    name,
    type: info & 0xf,
    binding: info >> 4,
    other: reader.u8(),
    section: reader.number(2),
    value: reader.unsigned(8),
    size: reader.number(8),
  };
}
