// A symbol file for gdb whose DWARF is made only if gdb reads it. Its headers, symbols and index come at once, so each
// unit and each debug section gets a fixed amount of room. Replies shorten runs, so spare room costs little.
import { rangeOf } from '../../../debuginfo/code-object';
import { AT, TAG } from '../../../debuginfo/dwarf/constants';
import { startOfUnit, writeDebugInfoOfFiles } from '../../../debuginfo/dwarf/info-writer';
import { codeRanges, type Entry, newEntry, type Range } from '../../../debuginfo/dwarf/model';
import { unitSizes } from '../../../debuginfo/dwarf/unit-header';
import { bufferSource, ElfFile } from '../../../debuginfo/elf-file';
import { HEADER, SECTION_FIELD, SECTION_HEADER_SIZE, SHT } from '../../../debuginfo/elf-format';
import { FormatError, unlessDamaged } from '../../../debuginfo/errors';
import { type IndexedUnit, writeGdbIndex } from '../../../debuginfo/gdb-index-writer';
import type { Device } from '../../../plugins/api';
import { releaseIfOld } from '../model/image-cache';
import { BUILTINS } from './builtins';
import { namesOfEntries, namesOfSymbols } from './indexed-names';
import { hasCode, type ModulePart } from './module-parts';
import { translatePart, withoutUnits } from './module-translation';
import { type SymbolFileBytes, writeSymbolFile } from './symbol-file';
import { padded } from './windows';

const SPARE = 4096;
const INFO = '.debug_info';
const SECTIONS = [INFO, '.debug_abbrev', '.debug_line', '.debug_ranges', '.debug_str'] as const;
/** On opening a file gdb reads so much of each debug section, only to see that it does not start with `ZLIB`. */
const LEAD = 12;
const TOO_LARGE = 'it takes more room than its size had led to expect';

type Room = Record<(typeof SECTIONS)[number], number>;

/** What the index says of a part. */
interface Plan {
  readonly part: ModulePart;
  readonly units: readonly IndexedUnit[];
  readonly room: Room;
}

/** Every unit has the coordinates, for frames without debug information too. One is enough for gdb to find them. */
const haveCoordinates = new WeakSet<Device>();

function withCoordinates(units: IndexedUnit[], { module, isFirst }: ModulePart): IndexedUnit[] {
  const { device } = module.spaces;
  const [first, ...others] = units;
  if (!first || !isFirst || haveCoordinates.has(device)) return units;
  haveCoordinates.add(device);
  const variables = new Set([...(first.names.variables ?? []), ...BUILTINS, 'warpSize']);
  return [{ ...first, names: { ...first.names, variables } }, ...others];
}

/** The room is several times what the cubins of template libraries need. */
function planOf(part: ModulePart): Plan {
  const { code, bias } = part.module;
  const size = (name: string): number => code.elf.dataSize(code.elf.section(name));
  const placed = (ranges: readonly Range[]): Range[] =>
    ranges.flatMap(({ start, end }) => (hasCode(part, start) ? { start: start + bias, end: end + bias } : []));
  const [info, lines, symbols] = [size(INFO), size('.debug_line'), size('.symtab')];
  const ofEntries = (): IndexedUnit[] => {
    const sizes = unitSizes(code.elf.pieces(code.elf.section(INFO)), info);
    return code.units().map((unit, i) => ({
      size: 3 * (sizes[i] ?? 0) + SPARE,
      code: placed(codeRanges(unit)),
      names: namesOfEntries(unit, part),
    }));
  };
  const ofLines = (): IndexedUnit[] => [
    { size: 2 * (lines + symbols) + SPARE, code: placed(code.codeSections.map(rangeOf)), names: namesOfSymbols(code) },
  ];
  const units = withCoordinates(code.tolerating([], info > 0 ? ofEntries : ofLines), part);
  const room: Room = {
    [INFO]: units.reduce((sum, unit) => sum + unit.size, 0),
    '.debug_abbrev': 2 * size('.debug_abbrev') + SPARE,
    '.debug_line': 3 * lines + SPARE,
    '.debug_ranges':
      2 * symbols + SPARE + (info > 0 ? 4 * size('.debug_ranges') + 8 * size('.debug_rnglists') : 8 * lines),
    '.debug_str': info + 2 * (size('.debug_str') + size('.strtab')) + SPARE,
  };
  return { part, units, room };
}

const roomOf = (plans: readonly Plan[], name: keyof Room): number =>
  plans.reduce((sum, { room }) => sum + room[name], 0);

/** Throws FormatError if they do not fit. */
function sectionsOf(plans: readonly Plan[], unitsOf: (plan: Plan) => readonly Entry[]): Buffer[] {
  const sizes = plans.flatMap((plan) => plan.units.map(({ size }) => size));
  // One module's entries at a time are in memory.
  function* files(): Iterable<readonly Entry[]> {
    for (const plan of plans) {
      yield unitsOf(plan);
      releaseIfOld(plan.part.module.image);
    }
  }
  const sections = writeDebugInfoOfFiles(files(), { sizes, lead: LEAD });
  return SECTIONS.map((name) => {
    const bytes = sections.get(name) as Buffer;
    if (bytes.length > roomOf(plans, name)) throw new FormatError(`${name} takes too much room`);
    return bytes;
  });
}

/** gdb complains of a unit that does not cover what the index has promised. */
function asPromised({ units }: Plan, entries: readonly Entry[]): Entry[] {
  return units.map(({ code }, i) => {
    const unit = entries[i] ?? newEntry(TAG.compileUnit, []);
    unit.attributes.set(AT.ranges, { kind: 'ranges', value: code });
    return unit;
  });
}

const translated = (plan: Plan): Entry[] => asPromised(plan, translatePart(plan.part).units);

function emptied(plan: Plan): Entry[] {
  plan.part.module.code.problem ??= TOO_LARGE;
  return asPromised(plan, []);
}

/** Gives up the inlined calls of a part that does not fit its room, and then everything. */
function shrunk(plan: Plan): Entry[] {
  const units = translated(plan);
  const fits = (): unknown => unlessDamaged(() => sectionsOf([plan], () => units));
  if (fits()) return units;
  plan.part.module.code.problem ??= TOO_LARGE;
  for (const entry of units.flatMap(({ children }) => children))
    entry.children = entry.children.filter(({ tag }) => tag !== TAG.inlinedSubroutine);
  return fits() ? units : emptied(plan);
}

export class DeferredFile implements SymbolFileBytes {
  readonly length: number;
  private readonly plans: readonly Plan[];
  /** Up to the debug sections. */
  private readonly head: Buffer;
  /** Where each of its tables starts. */
  private readonly cuts: number[];
  private sections?: readonly Buffer[];

  constructor(parts: readonly ModulePart[]) {
    this.plans = parts.map(planOf);
    const units = this.plans.flatMap((plan) => plan.units);
    const rooms = SECTIONS.map((name) => [name, 0] as const);
    const extra = units.length > 0 ? [['.gdb_index', writeGdbIndex(units)] as const, ...rooms] : [];
    this.head = writeSymbolFile(parts.map(withoutUnits), extra, false);
    const table = Number(this.head.readBigUInt64LE(HEADER.sections));
    let end = this.head.length;
    const sections = new ElfFile(bufferSource(this.head)).sections();
    this.cuts = [...sections.flatMap(({ type, offset }) => (type === SHT.nobits ? [] : offset)), table, end];
    for (const [i, { name }] of sections.entries()) {
      const section = SECTIONS.find((each) => each === name);
      if (!section) continue;
      const size = roomOf(this.plans, section);
      const header = this.head.subarray(table + i * SECTION_HEADER_SIZE);
      header.writeUInt32LE(SHT.progbits, SECTION_FIELD.type);
      header.writeBigUInt64LE(BigInt(end), SECTION_FIELD.offset);
      header.writeBigUInt64LE(BigInt(size), SECTION_FIELD.size);
      end += size;
    }
    this.length = end;
  }

  /** gdb reads ahead, so this stops at the end of each table, and of each debug section's lead. */
  read(offset: number, length: number): Buffer {
    if (offset < this.head.length)
      return this.head.subarray(offset, Math.min(offset + length, ...this.cuts.filter((cut) => cut > offset)));
    let at = offset - this.head.length;
    for (const [i, name] of offset < this.length ? SECTIONS.entries() : []) {
      const room = roomOf(this.plans, name);
      if (at < LEAD) return this.leadOf(name).subarray(at, at + length);
      if (at < room) {
        this.sections ??= this.translate();
        return padded(this.sections[i] as Buffer, at, Math.min(length, room - at));
      }
      at -= room;
    }
    return Buffer.alloc(length);
  }

  /** It does not depend on what the units hold. */
  private leadOf(name: string): Buffer {
    const [first] = this.plans.flatMap(({ units }) => units);
    return name === INFO ? startOfUnit(first?.size ?? 0, LEAD) : Buffer.alloc(LEAD);
  }

  private translate(): Buffer[] {
    const { plans } = this;
    const sections =
      unlessDamaged(() => sectionsOf(plans, translated)) ??
      unlessDamaged(() => sectionsOf(plans, shrunk)) ??
      sectionsOf(plans, emptied);
    for (const { part } of plans) part.module.tellOfProblem();
    return sections;
  }
}
