// Under lazy loading the server keeps a copy of a cubin for each batch of its functions. Most of a cubin is of no use
// to it: PTX, relocations, and the code and register maps of all other functions.
import { ByteWriter } from '../../../debuginfo/byte-writer';
import { bufferSource, ElfFile } from '../../../debuginfo/elf-file';
import {
  HEADER,
  HEADER_SIZE,
  SECTION_FIELD,
  SECTION_HEADER_SIZE,
  type Section,
  SHT,
} from '../../../debuginfo/elf-format';
import { FormatError } from '../../../debuginfo/errors';
import { REGISTER_MAP, RegisterMap } from './register-map';

const ALWAYS_NEEDED = /^\.(debug_|(sh)?strtab$|symtab)/;

/** A copy in which only the sections of `loaded`, by index, have an address. */
export function slimImage(image: Buffer, loaded: ReadonlySet<number>): Buffer {
  const elf = new ElfFile(bufferSource(image));
  const sections = elf.sections();
  const contents = (section: Section, index: number): Buffer => {
    if (loaded.has(index) || ALWAYS_NEEDED.test(section.name))
      return image.subarray(section.offset).subarray(0, section.size);
    if (section.name !== REGISTER_MAP) return Buffer.alloc(0);
    const functions = elf.symbols().filter((symbol) => loaded.has(symbol.section));
    try {
      return new RegisterMap(elf.data(section)).excerpt(functions.map(({ name }) => name));
    } catch (error) {
      // It is kept as it is, and the user hears of the damage when it is read.
      if (error instanceof FormatError) return elf.data(section);
      throw error;
    }
  };
  const tableAt = Number(image.readBigUInt64LE(HEADER.sections));
  const out = new ByteWriter()
    .bytes(image.subarray(0, HEADER_SIZE))
    .bytes(image.subarray(tableAt, tableAt + sections.length * SECTION_HEADER_SIZE));
  out.patch(HEADER.sections, HEADER_SIZE, 8);
  out.patch(HEADER.segmentCount, 0, 2);
  // The first header holds counts, and no section.
  for (const [index, section] of [...sections.entries()].slice(1)) {
    const header = HEADER_SIZE + index * SECTION_HEADER_SIZE;
    if (!loaded.has(index)) out.patch(header + SECTION_FIELD.address, 0, 8);
    if (section.type === SHT.nobits) continue;
    const bytes = contents(section, index);
    out.patch(header + SECTION_FIELD.offset, out.length, 8);
    out.patch(header + SECTION_FIELD.size, bytes.length, 8);
    out.bytes(bytes);
  }
  // Without the writer's spare room.
  return Buffer.from(out.finish());
}
