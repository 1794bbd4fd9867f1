// Function names and lines of a file that is too large to read whole. A unit is read when an address falls in it.
import { ByteReader } from '../byte-reader';
import type { ElfFile } from '../elf-file';
import { FormatError } from '../errors';
import { countLeading } from '../range-table';
import { AT, FORM } from './constants';
import { LazyUnit, type RawAttributes, type UnitContext } from './lazy-unit';
import { type LineTable, MAX_ORIGIN_CHAIN } from './model';
import type { RawValue } from './unit';
import { type Abbreviation, type Pieces, readAbbreviations, unitSize } from './unit-header';

export interface SourceScope {
  readonly name?: string;
  readonly linkageName?: string;
  /** The language has no namespaces or classes, so `name` says all. */
  readonly isC?: boolean;
  readonly file?: string;
  readonly line?: number;
}

/** In numbers, which cost far less to read and sort. A file's own addresses fit. */
interface UnitRange {
  readonly start: number;
  readonly end: number;
  readonly unitOffset: number;
}

/** DW_LANG_C89, C, C99, C11 and C17. */
const C_LANGUAGES = [0x1, 0x2, 0xc, 0x1d, 0x2c];
const MAX_NAME = 4096;
/** Room for a unit's header and its root entry. */
const ROOT_SIZE = 8192;

function lineAt({ sequences }: LineTable, pc: bigint): { file: number; line: number } | undefined {
  const rows = sequences.find(({ start, end }) => start && pc >= start && pc < end)?.rows ?? [];
  const last = countLeading(rows.length, (i) => (rows[i]?.address ?? 0n) <= pc) - 1;
  // Of the rows at one address, the last statement.
  for (let i = last; i >= 0 && rows[i]?.address === rows[last]?.address; i--) if (rows[i]?.isStatement) return rows[i];
  return rows[last];
}

const byStart = (a: UnitRange, b: UnitRange): number => a.start - b.start;

function rangeAt(sorted: readonly UnitRange[], address: number): UnitRange | undefined {
  const range = sorted[countLeading(sorted.length, (i) => (sorted[i] as UnitRange).start <= address) - 1];
  return range && address < range.end ? range : undefined;
}

export class SourceIndex {
  private readonly info: Pieces;
  private readonly strings: Pieces;
  private readonly context: UnitContext;
  private readonly units = new Map<number, LazyUnit>();
  private starts?: number[];
  private listed?: readonly UnitRange[];
  private unlisted?: readonly UnitRange[];

  /** `supplement` is the file into which dwz has moved what several files share. */
  constructor(
    private readonly elf: ElfFile,
    private readonly supplement: () => SourceIndex | undefined = () => undefined,
  ) {
    const pieces = (name: string): Pieces => elf.pieces(elf.section(name));
    const lines = pieces('.debug_line');
    const sections = new Map<string, Buffer>();
    const tables = new Map<number, Map<number, Abbreviation>>();
    this.info = pieces('.debug_info');
    this.strings = pieces('.debug_str');
    this.context = {
      sections(name) {
        if (!sections.has(name)) sections.set(name, elf.data(elf.section(name)));
        return sections.get(name) as Buffer;
      },
      abbreviations: (offset) => {
        const table =
          tables.get(offset) ?? readAbbreviations(new ByteReader(this.context.sections('.debug_abbrev'), offset));
        tables.set(offset, table);
        return table;
      },
      lineProgram: (offset) => lines(offset, unitSize(lines, offset)),
    };
  }

  /** Innermost first, inlined calls included. Empty where the file has nothing on `pc`. */
  describe(pc: bigint): SourceScope[] {
    this.listed ??= this.readAddressRanges().sort(byStart);
    const range = rangeAt(this.listed, Number(pc)) ?? rangeAt(this.unlistedRanges(), Number(pc));
    if (!range) return [];
    const unit = this.unitAt(range.unitOffset);
    const table = unit.lines();
    const place = (file: number, line: number): SourceScope =>
      line ? { file: table?.files[file - 1]?.name, line } : {};
    const row = table && lineAt(table, pc);
    let inner = row ? place(row.file, row.line) : {};
    const scopes = unit.scopesAt(pc).reverse();
    if (scopes.length === 0) return [inner];
    const isC = C_LANGUAGES.includes(Number(unit.root.get(AT.language)?.value));
    return scopes.map((entry) => {
      const scope = { ...this.namesOf(entry, unit, MAX_ORIGIN_CHAIN), ...inner, isC };
      const fileShift = Number(unit.unit.encoding.version >= 5);
      inner = place(Number(entry.get(AT.callFile)?.value) + fileShift, Number(entry.get(AT.callLine)?.value));
      return scope;
    });
  }

  /** Those of the entry, or of the declaration or inline original that it stands for. */
  private namesOf(entry: RawAttributes, unit: LazyUnit, hopsLeft: number): SourceScope {
    const origin = entry.get(AT.abstractOrigin) ?? entry.get(AT.specification);
    const names = origin && hopsLeft > 0 ? this.namesAt(origin, unit, hopsLeft - 1) : {};
    return {
      name: this.text(entry.get(AT.name), unit) ?? names.name,
      linkageName: this.text(entry.get(AT.linkageName) ?? entry.get(AT.mipsLinkageName), unit) ?? names.linkageName,
    };
  }

  private namesAt({ form, value }: RawValue, from: LazyUnit, hopsLeft: number): SourceScope {
    const offset = Number(value);
    if (form === FORM.gnuRefAlt || form === FORM.refSupplement4)
      return this.supplement()?.namesAt({ form: FORM.refAddress, value }, from, hopsLeft) ?? {};
    if (form !== FORM.refAddress) return this.namesOf(from.entryAt(offset), from, hopsLeft);
    const starts = this.unitStarts();
    const start = starts[countLeading(starts.length, (i) => (starts[i] as number) <= offset) - 1] ?? 0;
    const unit = this.unitAt(start);
    return this.namesOf(unit.entryAt(offset - start), unit, hopsLeft);
  }

  private text(raw: RawValue | undefined, { unit }: LazyUnit): string | undefined {
    if (!raw) return undefined;
    if (raw.form === FORM.gnuStrpAlt || raw.form === FORM.strpSupplement)
      return this.supplement()?.stringAt(Number(raw.value));
    const offset = unit.stringOffset(raw);
    return offset === undefined ? unit.string(raw) : this.stringAt(offset);
  }

  private stringAt(offset: number): string | undefined {
    const bytes = this.strings(offset, MAX_NAME);
    return bytes.includes(0) ? new ByteReader(bytes).string() : undefined;
  }

  private unitAt(offset: number): LazyUnit {
    const unit = this.units.get(offset) ?? new LazyUnit(this.info(offset, unitSize(this.info, offset)), this.context);
    this.units.set(offset, unit);
    return unit;
  }

  private unitStarts(): readonly number[] {
    if (this.starts) return this.starts;
    this.starts = [];
    const size = this.elf.dataSize(this.elf.section('.debug_info'));
    for (let at = 0; at < size; at += unitSize(this.info, at)) this.starts.push(at);
    return this.starts;
  }

  private readAddressRanges(): UnitRange[] {
    const ranges: UnitRange[] = [];
    for (const reader = new ByteReader(this.context.sections('.debug_aranges')); !reader.atEnd; ) {
      const setAt = reader.position;
      const { body, offsetSize } = reader.unit();
      body.skip(2);
      const unitOffset = body.number(offsetSize);
      const size = body.u8();
      body.skip(1);
      // The pairs are aligned to their own size.
      body.skip((setAt - body.position) & (2 * size - 1));
      while (!body.atEnd) {
        const start = body.number(size);
        const length = body.number(size);
        if (start && length) ranges.push({ start, end: start + length, unitOffset });
      }
    }
    return ranges;
  }

  /** clang writes no .debug_aranges, so its units' ranges come from their root entries. */
  private unlistedRanges(): readonly UnitRange[] {
    if (this.unlisted) return this.unlisted;
    const listed = new Set(this.listed?.map(({ unitOffset }) => unitOffset));
    const rangesOf = (unitOffset: number): UnitRange[] => {
      try {
        const unit = new LazyUnit(this.info(unitOffset, ROOT_SIZE), this.context);
        return unit
          .rangesOf(unit.root)
          .flatMap(({ start, end }) => (start > 1n ? { start: Number(start), end: Number(end), unitOffset } : []));
      } catch (error) {
        // As for a type unit, which has no code.
        if (error instanceof FormatError) return [];
        throw error;
      }
    };
    this.unlisted = this.unitStarts()
      .flatMap((at) => (listed.has(at) ? [] : rangesOf(at)))
      .sort(byStart);
    return this.unlisted;
  }
}
