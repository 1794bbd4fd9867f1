// Under lazy loading the server keeps a copy of a cubin for each batch of its functions. Most of a cubin is of no use
// to it: PTX, relocations, and the code and register maps of all other functions.
import { ByteWriter } from '../../../debuginfo/byte-writer';
import { bufferSource, ElfFile } from '../../../debuginfo/elf-file';
import {
  type ElfSymbol,
  HEADER,
  HEADER_SIZE,
  SECTION_FIELD,
  SECTION_HEADER_SIZE,
  type Section,
  SHT,
  STT,
} from '../../../debuginfo/elf-format';
import { FormatError } from '../../../debuginfo/errors';
import { REGISTER_MAP, RegisterMap } from './register-map';

const ALWAYS_NEEDED = /^\.(debug_|(sh)?strtab$|symtab)/;

/** Makes the copies of one cubin. What the driver does not change from batch to batch is looked through only once. */
export class SlimImages {
  private registerMap?: RegisterMap;
  private symbols?: readonly ElfSymbol[];

  /** A copy of `image` in which only the sections of `loaded`, by index, have an address. */
  copy(image: Buffer, loaded: ReadonlySet<number>, elf = new ElfFile(bufferSource(image))): Buffer {
    const sections = elf.sections();
    const tableAt = Number(image.readBigUInt64LE(HEADER.sections));
    const out = new ByteWriter()
      .bytes(image.subarray(0, HEADER_SIZE))
      .bytes(image.subarray(tableAt, tableAt + sections.length * SECTION_HEADER_SIZE));
    out.patch(HEADER.sections, HEADER_SIZE, 8);
    out.patch(HEADER.segmentCount, 0, 2);
    const contents: Buffer[] = [];
    let end = out.length;
    // The first header holds counts, and no section.
    for (let index = 1; index < sections.length; index++) {
      const section = sections[index] as Section;
      const header = HEADER_SIZE + index * SECTION_HEADER_SIZE;
      if (!loaded.has(index)) out.patch(header + SECTION_FIELD.address, 0, 8);
      if (section.type === SHT.nobits) continue;
      const bytes =
        loaded.has(index) || ALWAYS_NEEDED.test(section.name)
          ? image.subarray(section.offset).subarray(0, section.size)
          : section.name === REGISTER_MAP
            ? this.registersOf(loaded, elf, section)
            : undefined;
      out.patch(header + SECTION_FIELD.offset, end, 8);
      out.patch(header + SECTION_FIELD.size, bytes?.length ?? 0, 8);
      if (bytes) contents.push(bytes);
      end += bytes?.length ?? 0;
    }
    return Buffer.concat([out.finish(), ...contents]);
  }

  private registersOf(loaded: ReadonlySet<number>, elf: ElfFile, section: Section): Buffer {
    this.symbols ??= elf.symbols().filter(({ type }) => type === STT.function);
    const bytes = elf.data(section);
    // A copy, which does not keep the whole image in memory.
    this.registerMap ??= new RegisterMap(Buffer.from(bytes));
    try {
      const names = this.symbols.flatMap((symbol) => (loaded.has(symbol.section) ? symbol.name : []));
      return this.registerMap.excerpt(names);
    } catch (error) {
      // It is kept as it is, and the user hears of the damage when it is read.
      if (error instanceof FormatError) return bytes;
      throw error;
    }
  }
}
