// gdb's `.gdb_index`. With one, gdb reads no DWARF until it needs a unit.
import { ByteWriter } from './byte-writer';
import type { Range } from './dwarf/model';

const VERSION = 8;
const FUNCTION_IN_FIRST_UNIT = 3 << 28;
const HEADER_SIZE = 24;
const [UNIT_SIZE, RANGE_SIZE, SLOT_SIZE] = [16, 20, 8];

function hashOf(name: string): number {
  let hash = 0;
  for (const byte of Buffer.from(name.toLowerCase())) hash = (Math.imul(hash, 67) + byte - 113) >>> 0;
  return hash;
}

/** For a file with one unit, which covers `code` and has functions of these `names`. gdb also finds it by the address of an ELF symbol. */
export function writeGdbIndex(unitSize: number, code: readonly Range[], names: ReadonlySet<string>): Buffer {
  const slotCount = 2 ** Math.ceil(Math.log2(1.25 * names.size + 1));
  const slots = Buffer.alloc(SLOT_SIZE * slotCount);
  // Every name has the list of units at the start of the constants.
  const constants = new ByteWriter().integer(1, 4).integer(FUNCTION_IN_FIRST_UNIT, 4);
  for (const name of names) {
    const hash = hashOf(name);
    let slot = hash % slotCount;
    while (slots.readUInt32LE(SLOT_SIZE * slot)) slot = (slot + (((17 * hash) % slotCount) | 1)) % slotCount;
    slots.writeUInt32LE(constants.length, SLOT_SIZE * slot);
    constants.string(name);
  }
  const rangesAt = HEADER_SIZE + UNIT_SIZE;
  const slotsAt = rangesAt + RANGE_SIZE * code.length;
  const out = new ByteWriter();
  // The offsets are those of the units, type units, ranges, slots and constants.
  for (const word of [VERSION, HEADER_SIZE, rangesAt, rangesAt, slotsAt, slotsAt + slots.length]) out.integer(word, 4);
  out.integer(0, 8).integer(unitSize, 8);
  for (const { start, end } of code) out.integer(start, 8).integer(end, 8).integer(0, 4);
  return out.bytes(slots).bytes(constants.finish()).finish();
}
