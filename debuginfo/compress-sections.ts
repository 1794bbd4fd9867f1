import { constants, deflateSync } from 'node:zlib';
import { ByteWriter } from './byte-writer';
import { bufferSource, COMPRESSION, ElfFile } from './elf-file';
import { HEADER, SECTION_FIELD, SECTION_HEADER_SIZE, SHF } from './elf-format';

const LEAST_SIZE = 16 << 10;

/** With its large debug sections compressed by zlib. They go to the end, and zeros take their place, which a client that reads ahead gets as a run. */
export function withCompressedDebugInfo(file: Buffer): Buffer {
  if (file.length < LEAST_SIZE) return file;
  const elf = new ElfFile(bufferSource(file));
  const out = new ByteWriter().bytes(file);
  const table = Number(file.readBigUInt64LE(HEADER.sections));
  for (const [i, section] of elf.sections().entries()) {
    if (!section.name.startsWith('.debug_') || section.size < LEAST_SIZE) continue;
    const [header, start] = [table + i * SECTION_HEADER_SIZE, out.align(8).length];
    // The method, the size and the alignment.
    for (const word of [COMPRESSION.zlib, section.size, 1]) out.integer(word, 8);
    out.bytes(deflateSync(elf.data(section), { level: constants.Z_BEST_SPEED }));
    out.finish().fill(0, section.offset, section.offset + section.size);
    out.patch(header + SECTION_FIELD.flags, section.flags | SHF.compressed, 8);
    out.patch(header + SECTION_FIELD.offset, start, 8);
    out.patch(header + SECTION_FIELD.size, out.length - start, 8);
  }
  return out.finish();
}
