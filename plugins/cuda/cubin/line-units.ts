// `-lineinfo` leaves a line table and no .debug_info. This makes the functions and inlined calls that clients need.
import { ByteReader } from '../../../debuginfo/byte-reader';
import type { CodeObject } from '../../../debuginfo/code-object';
import { AT, TAG } from '../../../debuginfo/dwarf/constants';
import { type BareLineTable, readBareLineTables } from '../../../debuginfo/dwarf/line-reader';
import {
  constantValue,
  contains,
  type Entry,
  type LineRow,
  type LineSequence,
  newEntry,
  type Range,
  stringValue,
  type Value,
} from '../../../debuginfo/dwarf/model';
import { STT } from '../../../debuginfo/elf-format';
import { countLeading } from '../../../debuginfo/range-table';
import { nameParts } from '../../common/demangle';

export const FILE_TAG = '__nv_static_';
const AT_INLINE = 0x20;
export const LANGUAGE_C_PLUS_PLUS = 4;
/** Its operands are the number of the calling row, or 0, and the callee's name. */
const INLINED_CALL = 0x90;
const MAX_INLINE_DEPTH = 256;

/** With `-rdc=true` a static function's or variable's symbol starts with a tag of its file, which no client can demangle. */
export function withoutFileTag(symbol: string): string {
  const length = symbol.startsWith(FILE_TAG) ? /^(\d+)_/.exec(symbol.slice(FILE_TAG.length)) : null;
  return length ? symbol.slice(FILE_TAG.length + length[0].length + Number(length[1]) + 1) : symbol;
}

function names(symbol: string): [number, Value][] {
  // The optimizer's private copy of a function is named $KERNEL$FUNCTION.
  const own = withoutFileTag(symbol.replace(/^\$[^$]+\$/, ''));
  return [
    [AT.name, stringValue(nameParts(own).at(-1) ?? own)],
    [AT.mipsLinkageName, stringValue(own)],
  ];
}

/** A kernel's symbol spans the functions that follow it in its section, so each is cut off at the next. */
function functionRanges(code: CodeObject): (Range & { name: string })[] {
  const symbols = code
    .symbols()
    .filter(({ type, value }) => type === STT.function && code.isCode(value))
    .sort((a, b) => Number(a.value - b.value));
  return symbols.flatMap(({ name, value, size }, i) => {
    const [own, next] = [value + BigInt(size), symbols[i + 1]?.value];
    const end = next !== undefined && next < own ? next : own;
    return end > value ? { name, start: value, end } : [];
  });
}

interface InlinedCall {
  readonly entry: Entry;
  readonly ranges: { start: bigint; end: bigint }[];
}

class UnitBuilder {
  private readonly origins = new Map<string, Entry>();
  private readonly originsByOffset = new Map<number, Entry>();
  private readonly calls = new Map<Entry, Map<string, InlinedCall>>();

  constructor(
    private readonly source: BareLineTable,
    private readonly strings: Buffer,
    private readonly code: CodeObject,
  ) {}

  build(functions: readonly (Range & { name: string })[]): Entry {
    const { table } = this.source;
    const entries = table.sequences.flatMap((sequence) => {
      const [from, to] = [sequence.start, sequence.end].map((address) =>
        countLeading(functions.length, (i) => (functions[i] as Range).start < address),
      );
      return functions.slice(from, to).map((each) => this.subprogram(each, sequence));
    });
    const [file] = table.files;
    const directory = table.directories[(file?.directory ?? 0) - 1] ?? '.';
    const attributes: [number, Value][] = [
      [AT.name, stringValue(file?.name ?? '?')],
      [AT.compilationDirectory, stringValue(directory)],
      [AT.language, constantValue(LANGUAGE_C_PLUS_PLUS)],
      [AT.statementList, { kind: 'lines', value: table }],
    ];
    return newEntry(TAG.compileUnit, attributes, entries);
  }

  /** Its inlined calls are found when they are first asked for. Their origins are in no unit. */
  private subprogram(own: Range & { name: string }, sequence: LineSequence): Entry {
    const entry = newEntry(TAG.subprogram, [
      ...names(own.name),
      [AT.lowPc, { kind: 'address', value: own.start }],
      [AT.highPc, { kind: 'address', value: own.end }],
    ]);
    let isFilled = false;
    const fill = (): void => this.code.tolerating(undefined, () => this.addInlinedCalls(entry, own, sequence));
    return {
      ...entry,
      get children() {
        if (!isFilled) fill();
        isFilled = true;
        return entry.children;
      },
    };
  }

  private addInlinedCalls(entry: Entry, own: Range, { rows, end }: LineSequence): void {
    const known = new Map<Buffer, readonly InlinedCall[]>();
    for (let i = 0; i < rows.length; i++) {
      const row = rows[i] as LineRow;
      const start = row.address;
      const next = rows[i + 1]?.address ?? end;
      if (next <= start || !contains(own, start)) continue;
      const calls = this.inlinedCalls(row, rows, entry, known);
      for (let depth = 0; depth < calls.length; depth++) {
        const { ranges } = calls[depth] as InlinedCall;
        const last = ranges[ranges.length - 1];
        if (last?.end === start) last.end = next;
        else ranges.push({ start, end: next });
      }
    }
  }

  /** Outermost first. Rows share their opcode until the next one, and `known` has the calls that each has led to. */
  private inlinedCalls(
    { extension }: LineRow,
    rows: readonly LineRow[],
    subprogram: Entry,
    known: Map<Buffer, readonly InlinedCall[]>,
    depth = 0,
  ): readonly InlinedCall[] {
    if (extension?.[0] !== INLINED_CALL || depth === MAX_INLINE_DEPTH) return [];
    const cached = known.get(extension);
    if (cached) return cached;
    const operands = new ByteReader(extension, 1);
    const site = rows[operands.uleb() - 1];
    if (!site) return [];
    const outer = this.inlinedCalls(site, rows, subprogram, known, depth + 1);
    const calls =
      outer.length < MAX_INLINE_DEPTH
        ? [...outer, this.callIn(outer.at(-1)?.entry ?? subprogram, operands.uleb(), site)]
        : outer;
    known.set(extension, calls);
    return calls;
  }

  private callIn(parent: Entry, nameOffset: number, site: LineRow): InlinedCall {
    const siblings = this.calls.get(parent) ?? new Map<string, InlinedCall>();
    this.calls.set(parent, siblings);
    const key = `${nameOffset} ${site.file} ${site.line}`;
    let call = siblings.get(key);
    if (!call) {
      const ranges: InlinedCall['ranges'] = [];
      const entry = newEntry(TAG.inlinedSubroutine, [
        [AT.abstractOrigin, { kind: 'reference', value: this.origin(nameOffset) }],
        [AT.ranges, { kind: 'ranges', value: ranges }],
        [AT.callFile, constantValue(site.file)],
        [AT.callLine, constantValue(site.line)],
      ]);
      call = { entry, ranges };
      siblings.set(key, call);
      parent.children.push(entry);
    }
    return call;
  }

  private origin(nameOffset: number): Entry {
    const known = this.originsByOffset.get(nameOffset);
    if (known) return known;
    const { headerRest } = this.source;
    const stringsBase = headerRest.length >= 4 ? headerRest.readUInt32LE() : 0;
    const callee = new ByteReader(this.strings, stringsBase + nameOffset).string();
    const entry =
      this.origins.get(callee) ?? newEntry(TAG.subprogram, [...names(callee), [AT_INLINE, constantValue(1)]]);
    this.origins.set(callee, entry);
    this.originsByOffset.set(nameOffset, entry);
    return entry;
  }
}

export function unitsFromLines(code: CodeObject): Entry[] {
  const section = (name: string): Buffer => code.elf.data(code.elf.section(name));
  const [functions, strings] = [functionRanges(code), section('.debug_str')];
  return readBareLineTables(section).map((table) => new UnitBuilder(table, strings, code).build(functions));
}
