// A symbol file whose DWARF is made only if the client reads it. A dump of a real job has hundreds of modules, and its
// waves are in a few. Headers and symbols come at once, so each debug section gets a fixed amount of room.
import { TAG } from '../../../debuginfo/dwarf/constants';
import { writeDebugInfo } from '../../../debuginfo/dwarf/info-writer';
import { newEntry } from '../../../debuginfo/dwarf/model';
import { bufferSource, ElfFile } from '../../../debuginfo/elf-file';
import { HEADER, SECTION_FIELD, SECTION_HEADER_SIZE, SHT } from '../../../debuginfo/elf-format';
import { writeGdbIndex } from '../../../debuginfo/gdb-index-writer';
import type { LoadedModule } from '../model/loaded-module';
import { translateModule, withoutUnits } from './module-translation';
import { writeSymbolFile } from './symbol-file';
import { padded } from './windows';

/** Smaller ones cost less when they share a file. */
const LEAST_LINES = 16 << 10;
const SPARE = 4096;
/** On opening a file gdb reads so much of each debug section, only to see that it does not start with `ZLIB`. */
const COMPRESSION_PROBE = 12;
const INFO = '.debug_info';

export interface SymbolFileBytes {
  readonly length: number;
  /** Zeros follow the end. */
  read(offset: number, length: number): Buffer;
}

/** A module of a dump, with one line table and no more, in which no wave is. */
export function canBeDeferred(module: LoadedModule): boolean {
  const { elf } = module.code;
  const [lines, { device }] = [elf.section('.debug_line'), module.spaces];
  if (device.execution || elf.section(INFO) || elf.dataSize(lines) < LEAST_LINES) return false;
  const hasOneTable = (table: Buffer): boolean => table.readUInt32LE() + 4 === table.length;
  return (
    module.code.tolerating(false, () => hasOneTable(elf.data(lines))) &&
    !device.launches().some(({ entry }) => module.code.isCode(entry - module.bias))
  );
}

/** Several times what the cubins of template libraries need. */
function roomFor({ code: { elf } }: LoadedModule): Map<string, number> {
  const size = (name: string): number => elf.dataSize(elf.section(name));
  const lines = size('.debug_line');
  return new Map([
    [INFO, 2 * lines + 2 * size('.symtab') + SPARE],
    ['.debug_abbrev', SPARE],
    ['.debug_line', 2 * lines + SPARE],
    ['.debug_ranges', 8 * lines + size('.symtab')],
    ['.debug_str', 2 * (size('.debug_str') + size('.strtab')) + SPARE],
  ]);
}

const [ZERO, NINE, END, TEMPLATE] = Buffer.from('09EI');
const isDigit = (byte = 0): boolean => byte >= (ZERO as number) && byte <= (NINE as number);

/**
 * The names of functions that may exist only inlined, and so have no symbol. Demangling would take as long as
 * translating, so this takes whatever looks like a length and a name. A name too many only makes gdb read the unit.
 */
function possibleNames(strings: Buffer): Set<string> {
  const text = strings.toString('latin1');
  const names = new Set(text.match(/(?<![^\0])(?!_Z)\w+/g));
  for (let at = 1; at < strings.length; at++) {
    if (isDigit(strings[at]) || !isDigit(strings[at - 1])) continue;
    // The name before it may end in digits.
    for (let first = at - 1, length = 0; first >= at - 2 && isDigit(strings[first]); first--) {
      length += ((strings[first] as number) - (ZERO as number)) * 10 ** (at - 1 - first);
      const isLast = strings[at + length] === END || strings[at + length] === TEMPLATE;
      if (length > 0 && (isLast || text.endsWith('_Z', first) || text.endsWith('_ZL', first)))
        names.add(text.slice(at, at + length));
    }
  }
  return names;
}

export class DeferredFile implements SymbolFileBytes {
  readonly length: number;
  private readonly head: Buffer;
  private readonly room: Map<string, number>;
  private sections?: Map<string, Buffer>;

  constructor(private readonly module: LoadedModule) {
    const { elf } = module.code;
    this.room = roomFor(module);
    const index = writeGdbIndex(
      this.room.get(INFO) ?? 0,
      module.codeRanges,
      possibleNames(elf.data(elf.section('.debug_str'))),
    );
    const extra = [['.gdb_index', index] as const, ...this.room];
    this.head = writeSymbolFile([withoutUnits(module)], extra);
    // gdb needs no segments, and would take a packet for each.
    this.head.writeUInt16LE(0, HEADER.segmentCount);
    const table = Number(this.head.readBigUInt64LE(HEADER.sections));
    let end = this.head.length;
    for (const [i, { name, size }] of new ElfFile(bufferSource(this.head)).sections().entries()) {
      if (!this.room.has(name)) continue;
      const header = this.head.subarray(table + i * SECTION_HEADER_SIZE);
      header.writeUInt32LE(SHT.progbits, SECTION_FIELD.type);
      header.writeBigUInt64LE(BigInt(end), SECTION_FIELD.offset);
      end += size;
    }
    this.length = end;
  }

  read(offset: number, length: number): Buffer {
    let start = this.head.length;
    // A read stops at the end of a part, so that reading ahead makes nothing.
    if (offset < start) return this.head.subarray(offset, offset + length);
    for (const [name, size] of this.room) {
      if (offset === start && length === COMPRESSION_PROBE) break;
      if (offset < start + size) {
        this.sections ??= this.translate();
        return padded(this.sections.get(name) as Buffer, offset - start, Math.min(length, start + size - offset));
      }
      start += size;
    }
    return Buffer.alloc(length);
  }

  private translate(): Map<string, Buffer> {
    const { module, room } = this;
    const { units } = translateModule(module);
    const fits = (sections: Map<string, Buffer>): boolean =>
      [...room].every(([name, size]) => (sections.get(name) as Buffer).length <= size);
    let sections = writeDebugInfo(units);
    if (!fits(sections)) {
      module.code.problem ??= 'it takes more room than its line table had led to expect';
      for (const entry of units.flatMap(({ children }) => children))
        entry.children = entry.children.filter(({ tag }) => tag !== TAG.inlinedSubroutine);
      sections = writeDebugInfo(units);
    }
    if (units.length !== 1 || !fits(sections)) sections = writeDebugInfo([newEntry(TAG.compileUnit, [])]);
    // The index has promised a unit of this length.
    sections.get(INFO)?.writeUInt32LE((room.get(INFO) ?? 0) - 4);
    module.tellOfProblem();
    module.code.release();
    return sections;
  }
}
