// A unit of .debug_info that is searched in place. Only the entries that answer a question are decoded.
import { ByteReader } from '../byte-reader';
import { FormatError } from '../errors';
import { AT, TAG } from './constants';
import { type Layout, layoutOf, readAttributes, skipAttributes } from './entry-layout';
import { readLineTable } from './line-reader';
import { contains, type LineTable, type Range } from './model';
import { type DwarfSections, type Encoding, type RawValue, Unit } from './unit';
import { type Abbreviation, readUnitHeader } from './unit-header';

export type RawAttributes = ReadonlyMap<number, RawValue>;

export interface UnitContext {
  readonly sections: DwarfSections;
  abbreviations(offset: number): ReadonlyMap<number, Abbreviation>;
  /** The bytes of the line table at that offset. */
  lineProgram(offset: number): Buffer;
}

/** A function or an inlined call that has code. */
interface Scope {
  readonly offset: number;
  readonly isInlined: boolean;
  readonly depth: number;
}

export class LazyUnit {
  readonly unit: Unit;
  readonly root: RawAttributes;
  private readonly encoding: Encoding;
  private readonly abbreviations: ReadonlyMap<number, Abbreviation>;
  private readonly rootOffset: number;
  private scopes?: (Scope & { ranges?: readonly Range[] })[];
  private cachedLines?: LineTable;

  /** `bytes` start with the unit's length. They may end soon after the root entry, if nothing else is asked for. */
  constructor(
    private readonly bytes: Buffer,
    private readonly context: UnitContext,
  ) {
    const reader = new ByteReader(bytes);
    const { encoding, abbreviations } = readUnitHeader(reader, reader.unitLength().offsetSize);
    this.encoding = encoding;
    this.abbreviations = context.abbreviations(abbreviations);
    this.rootOffset = reader.position;
    this.root = this.entryAt(this.rootOffset);
    this.unit = new Unit(context.sections, encoding, this.root, () => undefined);
  }

  /** `offset` counts from the unit's start. */
  entryAt(offset: number): RawAttributes {
    const reader = new ByteReader(this.bytes, offset);
    return readAttributes(reader, this.abbreviation(reader.uleb()), this.encoding);
  }

  rangesOf(entry: RawAttributes): readonly Range[] {
    const [ranges, low, high] = [entry.get(AT.ranges), entry.get(AT.lowPc), entry.get(AT.highPc)];
    if (ranges) return this.unit.ranges(ranges);
    const start = low && this.unit.address(low);
    // A linker leaves discarded functions at 0.
    return start && high ? [{ start, end: this.unit.address(high) ?? start + (high.value as bigint) }] : [];
  }

  /** The function that holds `pc`, and then the inlined calls in it that do. */
  scopesAt(pc: bigint): RawAttributes[] {
    this.scopes ??= this.listScopes();
    let chain: Scope[] = [];
    for (const scope of this.scopes) {
      const [outermost] = chain;
      if (outermost && scope.depth <= outermost.depth) break;
      if (scope.isInlined && !outermost) continue;
      scope.ranges ??= this.rangesOf(this.entryAt(scope.offset));
      if (scope.ranges.some((range) => contains(range, pc))) chain = scope.isInlined ? [...chain, scope] : [scope];
    }
    return chain.map(({ offset }) => this.entryAt(offset));
  }

  lines(): LineTable | undefined {
    const offset = this.root.get(AT.statementList);
    if (!offset || this.cachedLines) return this.cachedLines;
    const program = this.context.lineProgram(Number(offset.value));
    const sections: DwarfSections = (name) => (name === '.debug_line' ? program : this.context.sections(name));
    this.cachedLines = readLineTable(new Unit(sections, this.encoding, this.root, () => undefined), 0, true);
    return this.cachedLines;
  }

  private abbreviation(code: number): Abbreviation {
    const abbreviation = this.abbreviations.get(code);
    if (!abbreviation) throw new FormatError(`unknown abbreviation ${code} in .debug_info`);
    return abbreviation;
  }

  private listScopes(): Scope[] {
    const { encoding } = this;
    const layouts: Layout[] = [];
    const scopes: Scope[] = [];
    let depth = 0;
    for (const reader = new ByteReader(this.bytes, this.rootOffset); !reader.atEnd; ) {
      const offset = reader.position;
      const code = reader.uleb();
      if (code === 0) {
        depth--;
        continue;
      }
      layouts[code] ??= layoutOf(this.abbreviation(code), encoding);
      const { tag, hasChildren, hasCode, steps } = layouts[code];
      if (hasCode) scopes.push({ offset, depth, isInlined: tag === TAG.inlinedSubroutine });
      skipAttributes(reader, steps, encoding);
      if (hasChildren) depth++;
    }
    return scopes;
  }
}
