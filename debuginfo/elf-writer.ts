import { ByteWriter, StringTable } from './byte-writer';
import {
  type ElfSymbol,
  HEADER,
  HEADER_SIZE,
  MAGIC,
  PROGRAM_HEADER_SIZE,
  PT,
  SECTION_HEADER_SIZE,
  type Section,
  SHF,
  SHT,
  STB,
  SYMBOL_SIZE,
} from './elf-format';

const ET_DYN = 3;
const EM_X86_64 = 62;

export interface NewSection {
  readonly name: string;
  readonly flags: number;
  readonly address: bigint;
  /** A number is the size of a section with no bytes in the file. */
  readonly content: Buffer | number;
}

/**
 * Ends a file whose header and section contents are in `out` already, with a symbol table and the section table.
 * A symbol's `section` counts from 1 in `sections`.
 */
export function appendTables(out: ByteWriter, sections: readonly Section[], symbols: readonly ElfSymbol[]): Buffer {
  const names = new StringTable();
  const locals = symbols.filter((symbol) => symbol.binding === STB.local);
  const symbolsAt = out.align(8).length;
  out.bytes(Buffer.alloc(SYMBOL_SIZE));
  for (const symbol of [...locals, ...symbols.filter((other) => other.binding !== STB.local)]) {
    out.integer(names.add(symbol.name), 4).u8((symbol.binding << 4) | symbol.type);
    out.u8(symbol.other).integer(symbol.section, 2).integer(symbol.value, 8).integer(symbol.size, 8);
  }

  const namesIndex = sections.length + 2;
  const table = { flags: 0, address: 0n, link: 0, info: 0 };
  const symtab = { name: '.symtab', type: SHT.symtab, offset: symbolsAt, size: out.length - symbolsAt };
  const all: Section[] = [...sections, { ...table, ...symtab, link: namesIndex, info: locals.length + 1 }];
  for (const name of [...all.map((section) => section.name), '.strtab']) names.add(name);
  all.push({ ...table, name: '.strtab', type: SHT.strtab, offset: out.length, size: names.finish().length });
  out.bytes(names.finish()).align(8);

  out.patch(HEADER.sections, out.length, 8);
  out.patch(HEADER.sectionCount, all.length + 1, 2);
  out.patch(HEADER.sectionNames, namesIndex, 2);
  out.bytes(Buffer.alloc(SECTION_HEADER_SIZE));
  for (const section of all) {
    out.integer(names.add(section.name), 4).integer(section.type, 4).integer(section.flags, 8);
    out.integer(section.address, 8).integer(section.offset, 8).integer(section.size, 8);
    out.integer(section.link, 4).integer(section.info, 4).integer(1, 8);
    out.integer(section.type === SHT.symtab ? SYMBOL_SIZE : 0, 8);
  }
  return out.finish();
}

/** An x86-64 shared object, linked at the sections' addresses. */
export function writeElf(sections: readonly NewSection[], symbols: readonly ElfSymbol[], hasSegments = true): Buffer {
  const segmentCount = hasSegments ? sections.filter((section) => section.flags & SHF.alloc).length : 0;
  const out = new ByteWriter().bytes(MAGIC).u8(1).align(16);
  out.integer(ET_DYN, 2).integer(EM_X86_64, 2).integer(1, 4).integer(0, 8).integer(HEADER_SIZE, 8).integer(0, 8);
  out.integer(0, 4).integer(HEADER_SIZE, 2).integer(PROGRAM_HEADER_SIZE, 2).integer(segmentCount, 2);
  out.integer(SECTION_HEADER_SIZE, 2).integer(0, 4);

  let offset = HEADER_SIZE + segmentCount * PROGRAM_HEADER_SIZE;
  const placed = sections.map(({ name, flags, address, content }): Section => {
    const [size, fileSize] = typeof content === 'number' ? [content, 0] : [content.length, content.length];
    if (hasSegments && flags & SHF.alloc) {
      out.integer(PT.load, 4).integer(4 | (flags & SHF.write ? 2 : 0) | (flags & SHF.execute ? 1 : 0), 4);
      for (const word of [offset, address, address, fileSize, size, 1]) out.integer(word, 8);
    }
    offset += fileSize;
    const type = typeof content === 'number' ? SHT.nobits : SHT.progbits;
    return { name, type, flags, address, offset: offset - fileSize, size, link: 0, info: 0 };
  });
  for (const { content } of sections) if (typeof content !== 'number') out.bytes(content);
  return appendTables(out, placed, symbols);
}
