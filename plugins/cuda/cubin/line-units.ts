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
import { nameParts } from '../../common/demangle';

export const AT_LINKAGE_NAME = 0x2007;
const AT_INLINE = 0x20;
const LANGUAGE_C_PLUS_PLUS = 4;
/** Its operands are the number of the calling row, or 0, and the callee's name. */
const INLINED_CALL = 0x90;
const MAX_INLINE_DEPTH = 256;

function names(symbol: string): [number, Value][] {
  // The optimizer's private copy of a function is named $KERNEL$FUNCTION.
  const own = symbol.replace(/^\$[^$]+\$/, '');
  return [
    [AT.name, stringValue(nameParts(own).at(-1) ?? own)],
    [AT_LINKAGE_NAME, stringValue(own)],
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

class UnitBuilder {
  private readonly origins = new Map<string, Entry>();
  private readonly calls = new Map<Entry, Map<string, { entry: Entry; ranges: Range[] }>>();

  constructor(
    private readonly source: BareLineTable,
    private readonly strings: Buffer,
  ) {}

  build(functions: readonly (Range & { name: string })[]): Entry {
    const { table } = this.source;
    const entries = table.sequences.flatMap((sequence) => {
      const range = { start: sequence.rows[0]?.address ?? 0n, end: sequence.end };
      return functions.filter(({ start }) => contains(range, start)).map((each) => this.subprogram(each, sequence));
    });
    const [file] = table.files;
    const directory = table.directories[(file?.directory ?? 0) - 1] ?? '.';
    const attributes: [number, Value][] = [
      [AT.name, stringValue(file?.name ?? '?')],
      [AT.compilationDirectory, stringValue(directory)],
      [AT.language, constantValue(LANGUAGE_C_PLUS_PLUS)],
      [AT.statementList, { kind: 'lines', value: table }],
    ];
    return newEntry(TAG.compileUnit, attributes, [...this.origins.values(), ...entries]);
  }

  private subprogram(own: Range & { name: string }, { rows, end }: LineSequence): Entry {
    const entry = newEntry(TAG.subprogram, [
      ...names(own.name),
      [AT.lowPc, { kind: 'address', value: own.start }],
      [AT.highPc, { kind: 'address', value: own.end }],
    ]);
    for (const [i, row] of rows.entries()) {
      const range = { start: row.address, end: rows[i + 1]?.address ?? end };
      if (range.end <= range.start || !contains(own, range.start)) continue;
      let parent = entry;
      for (const call of this.inlinedCalls(row, rows)) parent = this.extendCall(parent, call, range);
    }
    return entry;
  }

  /** Outermost first. */
  private inlinedCalls(innermost: LineRow, rows: readonly LineRow[]): { callee: string; site: LineRow }[] {
    const { headerRest } = this.source;
    const stringsBase = headerRest.length >= 4 ? headerRest.readUInt32LE() : 0;
    const calls = [];
    for (let row = innermost; row.extension?.[0] === INLINED_CALL && calls.length < MAX_INLINE_DEPTH; ) {
      const operands = new ByteReader(row.extension, 1);
      const site = rows[operands.uleb() - 1];
      if (!site) break;
      calls.push({ callee: new ByteReader(this.strings, stringsBase + operands.uleb()).string(), site });
      row = site;
    }
    return calls.reverse();
  }

  private extendCall(parent: Entry, { callee, site }: { callee: string; site: LineRow }, range: Range): Entry {
    const siblings = this.calls.get(parent) ?? new Map<string, { entry: Entry; ranges: Range[] }>();
    this.calls.set(parent, siblings);
    const key = `${callee} ${site.file} ${site.line}`;
    let call = siblings.get(key);
    if (!call) {
      const ranges: Range[] = [];
      const entry = newEntry(TAG.inlinedSubroutine, [
        [AT.abstractOrigin, { kind: 'reference', value: this.origin(callee) }],
        [AT.ranges, { kind: 'ranges', value: ranges }],
        [AT.callFile, constantValue(site.file)],
        [AT.callLine, constantValue(site.line)],
      ]);
      call = { entry, ranges };
      siblings.set(key, call);
      parent.children.push(entry);
    }
    const adjoining = call.ranges.at(-1)?.end === range.start ? call.ranges.pop() : undefined;
    call.ranges.push({ start: (adjoining ?? range).start, end: range.end });
    return call.entry;
  }

  private origin(callee: string): Entry {
    const entry =
      this.origins.get(callee) ?? newEntry(TAG.subprogram, [...names(callee), [AT_INLINE, constantValue(1)]]);
    this.origins.set(callee, entry);
    return entry;
  }
}

export function unitsFromLines(code: CodeObject): Entry[] {
  const section = (name: string): Buffer => code.elf.data(code.elf.section(name));
  const functions = functionRanges(code);
  return readBareLineTables(section).map((table) => new UnitBuilder(table, section('.debug_str')).build(functions));
}
