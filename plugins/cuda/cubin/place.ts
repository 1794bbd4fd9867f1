// In a cubin on disk every section is at 0. The driver places them when it loads one, and so does this.
import { bufferSource, ElfFile } from '../../../debuginfo/elf-file';
import {
  HEADER,
  RELOCATION_SIZES,
  SECTION_HEADER_SIZE,
  type Section,
  SHF,
  SHT,
  SYMBOL_SIZE,
} from '../../../debuginfo/elf-format';
import { FormatError } from '../../../debuginfo/errors';

const CODE_ALIGNMENT = 128;
const SECTION_ADDRESS_AT = 16;
const SYMBOL = { sectionAt: 6, valueAt: 8 };
/** R_CUDA_64 and R_CUDA_G64. The others change instructions. */
const ADDRESS_RELOCATIONS = [2, 4];

function place(image: Buffer, base: bigint, isPlaced: (section: Section) => boolean, alignment: number): void {
  const elf = new ElfFile(bufferSource(image));
  const sections = elf.sections();
  let free = base;
  const addresses = sections.map((section, i) => {
    const address = free + BigInt(alignment);
    free = address + BigInt(section.size - (section.size % alignment));
    const at = Number(image.readBigUInt64LE(HEADER.sections)) + SECTION_HEADER_SIZE * i + SECTION_ADDRESS_AT;
    image.writeBigUInt64LE(isPlaced(section) ? address : 0n, at);
    return image.readBigUInt64LE(at);
  });
  const add = (bytes: Buffer, at: number, a: bigint, b: bigint): void =>
    void bytes.writeBigUInt64LE(BigInt.asUintN(64, a + b), at);
  const symbols = elf.data(sections.find(({ type }) => type === SHT.symtab));
  const valueOfSymbol = (index: number): bigint => symbols.readBigUInt64LE(index * SYMBOL_SIZE + SYMBOL.valueAt);
  for (let index = 0; index < symbols.length / SYMBOL_SIZE; index++) {
    const address = addresses[symbols.readUInt16LE(index * SYMBOL_SIZE + SYMBOL.sectionAt)] ?? 0n;
    add(symbols, index * SYMBOL_SIZE + SYMBOL.valueAt, valueOfSymbol(index), address);
  }
  for (const section of sections) {
    const size = RELOCATION_SIZES[section.type];
    if (!size) continue;
    const [entries, target] = [elf.data(section), elf.data(sections[section.info])];
    for (let at = 0; at < entries.length; at += size) {
      if (!ADDRESS_RELOCATIONS.includes(entries.readUInt32LE(at + 8))) continue;
      const offset = entries.readUInt32LE(at);
      const addend = size > 16 ? entries.readBigUInt64LE(at + 16) : target.readBigUInt64LE(offset);
      add(target, offset, valueOfSymbol(entries.readUInt32LE(at + 12)), addend);
    }
  }
}

/** Changes `image`: its sections get addresses from `base` on, and its symbols and debug information follow them. */
export function placeCubin(
  image: Buffer,
  base = 0n,
  isPlaced = ({ flags }: Section): boolean => (flags & SHF.execute) !== 0,
  alignment = CODE_ALIGNMENT,
): Buffer {
  try {
    place(image, base, isPlaced, alignment);
    return image;
  } catch (error) {
    const isOutside = (error as NodeJS.ErrnoException).code?.startsWith('ERR_') === true;
    throw isOutside ? new FormatError('a table of a cubin points outside it') : error;
  }
}
