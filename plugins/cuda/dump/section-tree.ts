// A CUDA dump is a tree of ELF sections: each belongs to one row of its parent's table. A full GPU has a million, so
// only the links are kept in memory, and a section's header is read again when it is needed.
import { HEADER, SECTION_FIELD, SECTION_HEADER_SIZE } from '../../../debuginfo/elf-format';
import { FormatError } from '../../../debuginfo/errors';
import type { DumpFile } from '../../common/dump-file';
import type { Extent } from '../../common/dumped-memory';

/** Added to SHT_LOUSER. */
// biome-ignore format: a table
export const SECTION = {
  managed: 1, global: 2, local: 3, shared: 4, registers: 5, relocatedImage: 7, backtrace: 8, devices: 9, contexts: 10,
  sms: 11, grids: 12, blocks: 13, warps: 14, lanes: 15, modules: 16, predicates: 17, parameters: 18,
  uniformRegisters: 19, uniformPredicates: 20, constantBanks: 21,
} as const;

const SHT_LOUSER = 0x80000000;
const SHT_STRTAB = 3;
const STRINGS = 0xff;
const HEADERS_PER_READ = 16384;
const MAX_SECTIONS = 1 << 26;
const MAX_TABLE_SIZE = 1 << 24;
const MAX_NAME = 256;
const ROOTS: readonly number[] = [SECTION.managed, SECTION.global, SECTION.devices, STRINGS];

export interface RowId {
  readonly table: number;
  readonly index: number;
}

export interface Row extends RowId {
  /** Fields that an older driver did not write are 0. */
  readonly bytes: Buffer;
}

/** The parent of the sections that have none. */
export const TOP: RowId = { table: 0, index: 0 };

export class SectionTree {
  private readonly tableOffset: number;
  private readonly types: Uint8Array;
  private readonly parentRows: Uint32Array;
  /** The children of each section as a linked list, the last first. 0 ends it. */
  private readonly lastChild: Uint32Array;
  private readonly previousSibling: Uint32Array;

  constructor(private readonly file: DumpFile) {
    this.tableOffset = Number(file.header.readBigUInt64LE(HEADER.sections));
    const count = this.countSections();
    this.types = new Uint8Array(count);
    this.parentRows = new Uint32Array(count);
    this.lastChild = new Uint32Array(count);
    this.previousSibling = new Uint32Array(count);
    for (let first = 0; first < count; first += HEADERS_PER_READ)
      this.link(first, Math.min(HEADERS_PER_READ, count - first));
  }

  children({ table, index }: RowId, type: number): number[] {
    const found: number[] = [];
    for (let at = this.lastChild[table]; at; at = this.previousSibling[at]) {
      if (this.types[at] === type && this.parentRows[at] === index) found.push(at);
    }
    return found.reverse();
  }

  extents(parent: RowId, type: number): Extent[] {
    return this.children(parent, type).map((section) => this.header(section));
  }

  /** The whole rows that the file holds of a child table, each padded to `width`. */
  rows(parent: RowId, type: number, width: number): Row[] {
    const [table] = this.children(parent, type);
    if (table === undefined) return [];
    const { offset, size, rowSize } = this.header(table);
    if (size === 0) return [];
    if (rowSize < 8 || size > MAX_TABLE_SIZE) throw new FormatError(`section ${table} is damaged: it is no table`);
    const data = this.file.readAvailable(offset, size);
    return Array.from({ length: Math.floor(data.length / rowSize) }, (_, index) => {
      const bytes = data.subarray(index * rowSize, (index + 1) * rowSize);
      return { table, index, bytes: rowSize < width ? Buffer.concat([bytes], width) : bytes };
    });
  }

  /** The file has two string tables, and the one that does not name sections is meant. */
  string(offset: bigint): string {
    const tables = this.children(TOP, STRINGS);
    const named = this.file.header.readUInt16LE(HEADER.sectionNames);
    const sectionNames = named === 0xffff ? this.rawHeader(0).readUInt32LE(SECTION_FIELD.link) : named;
    const table = tables.find((section) => section !== sectionNames) ?? tables[0];
    if (table === undefined) return '';
    const text = this.file.readAvailable(this.header(table).offset + Number(offset), MAX_NAME).toString('latin1');
    return /^[ -~]*/.exec(text)?.[0] ?? '';
  }

  private rawHeader(section: number): Buffer {
    return this.file.read(this.tableOffset + section * SECTION_HEADER_SIZE, SECTION_HEADER_SIZE);
  }

  private header(section: number): Extent & { readonly rowSize: number } {
    const bytes = this.rawHeader(section);
    const number = (at: number): number => Number(bytes.readBigUInt64LE(at));
    const address = bytes.readBigUInt64LE(SECTION_FIELD.address);
    return {
      address,
      offset: number(SECTION_FIELD.offset),
      size: number(SECTION_FIELD.size),
      rowSize: number(SECTION_FIELD.rowSize),
    };
  }

  private countSections(): number {
    const { file, tableOffset } = this;
    const present = Math.floor((file.size - tableOffset) / SECTION_HEADER_SIZE);
    if (tableOffset === 0) throw new FormatError('it has no section table; the driver did not finish writing it');
    if (present < 1) {
      throw new FormatError(
        `it is cut short at ${file.size} bytes, before the section table at ${tableOffset} that says what they hold`,
      );
    }
    // A count that does not fit the file header is kept in the first section header.
    const declared = file.header.readUInt16LE(HEADER.sectionCount) || this.header(0).size;
    file.expectUpTo(tableOffset + declared * SECTION_HEADER_SIZE);
    if (Math.min(declared, present) > MAX_SECTIONS) throw new FormatError(`it claims to have ${declared} sections`);
    return Math.min(declared, present);
  }

  private link(first: number, count: number): void {
    const bytes = this.file.read(this.tableOffset + first * SECTION_HEADER_SIZE, count * SECTION_HEADER_SIZE);
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    const word = (at: number): number => view.getUint32(at, true);
    const long = (at: number): number => word(at) + word(at + 4) * 2 ** 32;
    let end = 0;
    for (let section = first, at = 0; at < bytes.length; section++, at += SECTION_HEADER_SIZE) {
      const elfType = word(at + SECTION_FIELD.type);
      const type = elfType === SHT_STRTAB ? STRINGS : elfType - SHT_LOUSER;
      const isRoot = ROOTS.includes(type);
      const parent = isRoot ? 0 : word(at + SECTION_FIELD.link);
      if (section === 0 || type <= 0 || type > STRINGS || parent >= this.types.length) continue;
      this.types[section] = type;
      this.parentRows[section] = isRoot ? 0 : word(at + SECTION_FIELD.info);
      this.previousSibling[section] = this.lastChild[parent] ?? 0;
      this.lastChild[parent] = section;
      end = Math.max(end, long(at + SECTION_FIELD.offset) + long(at + SECTION_FIELD.size));
    }
    this.file.expectUpTo(end);
  }
}
