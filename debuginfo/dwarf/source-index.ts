// Function names and lines of a file that is too large to read whole. A unit is read when an address falls in it.
import { ByteReader } from '../byte-reader';
import type { ElfFile } from '../elf-file';
import { FormatError } from '../errors';
import { countLeading, RangeTable } from '../range-table';
import { AT, FORM } from './constants';
import { LazyUnit, type RawAttributes, type UnitContext } from './lazy-unit';
import { type LineTable, MAX_ORIGIN_CHAIN, type Range } from './model';
import type { RawValue } from './unit';
import { type Abbreviation, type Pieces, readAbbreviations, unitSize } from './unit-header';

export interface SourceScope {
  readonly name?: string;
  readonly linkageName?: string;
  readonly file?: string;
  readonly line?: number;
}

type UnitRange = Range & { readonly unitOffset: number };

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

export class SourceIndex {
  private readonly info: Pieces;
  private readonly strings: Pieces;
  private readonly context: UnitContext;
  private readonly units = new Map<number, LazyUnit>();
  private starts?: number[];
  private listed?: RangeTable<UnitRange>;
  private unlisted?: RangeTable<UnitRange>;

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
    this.listed ??= new RangeTable(this.readAddressRanges());
    const range = this.listed.at(pc) ?? this.unlistedRanges().at(pc);
    if (!range) return [];
    const unit = this.unitAt(range.unitOffset);
    const table = unit.lines();
    const place = (file: number, line: number): SourceScope =>
      line ? { file: table?.files[file - 1]?.name, line } : {};
    const row = table && lineAt(table, pc);
    let inner = row ? place(row.file, row.line) : {};
    const scopes = unit.scopesAt(pc).reverse();
    if (scopes.length === 0) return [inner];
    return scopes.map((entry) => {
      const scope = { ...this.namesOf(entry, unit, MAX_ORIGIN_CHAIN), ...inner };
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
      const [unitOffset, size] = [body.number(offsetSize), body.take(2).u8()];
      // The pairs are aligned to their own size.
      body.skip((setAt - body.position) & (2 * size - 1));
      while (!body.atEnd) {
        const [start, length] = [body.unsigned(size), body.unsigned(size)];
        if (start && length) ranges.push({ start, end: start + length, unitOffset });
      }
    }
    return ranges;
  }

  /** clang writes no .debug_aranges, so its units' ranges come from their root entries. */
  private unlistedRanges(): RangeTable<UnitRange> {
    if (this.unlisted) return this.unlisted;
    const listed = new Set(this.listed?.all().map(({ unitOffset }) => unitOffset));
    const rangesOf = (unitOffset: number): UnitRange[] => {
      try {
        const unit = new LazyUnit(this.info(unitOffset, ROOT_SIZE), this.context);
        return unit.rangesOf(unit.root).flatMap((range) => (range.start > 1n ? { ...range, unitOffset } : []));
      } catch (error) {
        // As for a type unit, which has no code.
        if (error instanceof FormatError) return [];
        throw error;
      }
    };
    this.unlisted = new RangeTable(this.unitStarts().flatMap((at) => (listed.has(at) ? [] : rangesOf(at))));
    return this.unlisted;
  }
}
