// The ELF tables of a core.
import { ByteWriter } from '../../../../debuginfo/byte-writer';
import {
  HEADER_SIZE,
  MAGIC,
  PF,
  PROGRAM_HEADER_SIZE,
  PT,
  SECTION_FIELD,
  SECTION_HEADER_SIZE,
} from '../../../../debuginfo/elf-format';
import { ET_CORE, MANY_SEGMENTS } from '../../../../plugins/common/dump-file';
import { EM_X86_64, PAGE } from '../format/linux-notes';
import { SIGNATURE } from '../format/manifest';
import { sizeOf } from './address-space';
import type { Load } from './host-copy';

const SECTION_AT = 2 * HEADER_SIZE;
/** The file header, our signature, and a section header for a count of segments that the first cannot hold. */
export const PREAMBLE_SIZE: number = SECTION_AT + SECTION_HEADER_SIZE;

export function preamble(tableOffset: number, segmentCount: number): Buffer {
  const areMany = segmentCount >= MANY_SEGMENTS;
  const out = new ByteWriter().bytes(MAGIC).u8(1).align(16).integer(ET_CORE, 2).integer(EM_X86_64, 2).integer(1, 4);
  for (const word of [0, tableOffset, areMany ? SECTION_AT : 0]) out.integer(word, 8);
  out.integer(0, 4);
  const segments = [PROGRAM_HEADER_SIZE, Math.min(segmentCount, MANY_SEGMENTS)];
  for (const half of [HEADER_SIZE, ...segments, ...(areMany ? [SECTION_HEADER_SIZE, 1] : [0, 0]), 0])
    out.integer(half, 2);
  const bytes = Buffer.concat([out.finish(), SIGNATURE], PREAMBLE_SIZE);
  if (areMany) bytes.writeUInt32LE(segmentCount, SECTION_AT + SECTION_FIELD.info);
  return bytes;
}

/** Memory that is left out has no segment. With an empty one, gdb would show zeros there. */
export function programHeaders(notes: { offset: number; size: number }, loads: readonly Load[]): Buffer {
  const out = new ByteWriter().integer(PT.note, 4).integer(0, 4);
  for (const word of [notes.offset, 0, 0, notes.size, 0, 4]) out.integer(word, 8);
  for (const load of loads) {
    const has = (letter: string, flag: number): number => (load.area.permissions.includes(letter) ? flag : 0);
    out.integer(PT.load, 4).integer(PF.read | has('w', PF.write) | has('x', PF.execute), 4);
    for (const word of [load.offset, load.start, 0, sizeOf(load), sizeOf(load), PAGE]) out.integer(word, 8);
  }
  return out.finish();
}
