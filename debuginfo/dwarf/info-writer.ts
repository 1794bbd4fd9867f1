// Writes the model as DWARF 4, which every client reads.
import { ByteWriter, StringTable } from '../byte-writer';
import { FormatError } from '../errors';
import { FORM } from './constants';
import { encodeExpression } from './expression-codec';
import { writeLineTable } from './line-writer';
import type { Entry, Expression, Range, Value } from './model';

const VERSION = 4;
const ADDRESS_SIZE = 8;
const CONSTANT_FORMS = {
  1: FORM.data1,
  2: FORM.data2,
  4: FORM.data4,
  8: FORM.data8,
  signed: FORM.sdata,
  unsigned: FORM.udata,
};
const FORMS = {
  address: FORM.address,
  flag: FORM.flag,
  string: FORM.strp,
  block: FORM.block,
  reference: FORM.refAddress,
  expression: FORM.expression,
  locations: FORM.sectionOffset,
  ranges: FORM.sectionOffset,
  lines: FORM.sectionOffset,
};

const formOf = (value: Value): number =>
  value.kind === 'constant' ? CONSTANT_FORMS[value.encoding] : FORMS[value.kind];

/** A tree of the abbreviations so far, by tag and then by each attribute. */
interface Shape {
  code?: number;
  readonly next: Map<number, Shape>;
}

function follow(shape: Shape, key: number): Shape {
  let next = shape.next.get(key);
  if (!next) {
    next = { next: new Map() };
    shape.next.set(key, next);
  }
  return next;
}

/** A base of 0 makes a list's addresses absolute, whatever the unit's own base is. */
const ABSOLUTE = Buffer.alloc(2 * ADDRESS_SIZE).fill(0xff, 0, ADDRESS_SIZE);
const END_OF_LIST = Buffer.alloc(2 * ADDRESS_SIZE);

function writeList<T extends Range>(out: ByteWriter, entries: readonly T[], writeRest: (entry: T) => void): void {
  out.bytes(ABSOLUTE);
  for (const entry of entries) {
    out.integer(entry.start, ADDRESS_SIZE).integer(entry.end, ADDRESS_SIZE);
    writeRest(entry);
  }
  out.bytes(END_OF_LIST);
}

class InfoWriter {
  private readonly info = new ByteWriter();
  private readonly abbreviations = new ByteWriter();
  private readonly lines = new ByteWriter();
  private readonly locations = new ByteWriter();
  private readonly ranges = new ByteWriter();
  private readonly strings: StringTable;
  private readonly shapes: Shape = { next: new Map() };
  private lastCode = 0;
  private readonly offsets = new Map<Entry, number>();
  private readonly references: { at: number; target: Entry }[] = [];
  /** Many variables have the same location. */
  private readonly encoded = new Map<Expression, Buffer>();

  constructor(private readonly lead: number) {
    for (const out of [this.abbreviations, this.lines, this.ranges]) out.bytes(Buffer.alloc(lead));
    this.strings = new StringTable(Math.max(lead, 1));
  }

  writeUnit(root: Entry, size?: number): void {
    const start = this.info.length;
    this.info.sized(() => {
      this.info.integer(VERSION, 2).integer(this.lead, 4).u8(ADDRESS_SIZE);
      this.writeEntry(root);
      const spare = size === undefined ? 0 : start + size - this.info.length;
      if (spare < 0) throw new FormatError('a unit takes too much room');
      this.info.bytes(Buffer.alloc(spare));
    });
  }

  /** Later units do not refer to those so far, which can then be freed. */
  resolveReferences(): void {
    for (const { at, target } of this.references.splice(0)) {
      const offset = this.offsets.get(target);
      if (offset === undefined) throw new FormatError('a reference leads to an entry that is not in any unit');
      this.info.patch(at, offset, 4);
    }
    this.offsets.clear();
  }

  finish(): Map<string, Buffer> {
    return new Map([
      ['.debug_info', this.info.finish()],
      ['.debug_abbrev', this.abbreviations.u8(0).finish()],
      ['.debug_line', this.lines.finish()],
      ['.debug_loc', this.locations.finish()],
      ['.debug_ranges', this.ranges.finish()],
      ['.debug_str', this.strings.finish()],
    ]);
  }

  private writeEntry(entry: Entry): void {
    this.offsets.set(entry, this.info.length);
    this.info.uleb(this.abbreviationCode(entry));
    entry.attributes.forEach(this.writeValue, this);
    for (const child of entry.children) this.writeEntry(child);
    if (entry.children.length > 0) this.info.u8(0);
  }

  private abbreviationCode({ tag, attributes, children }: Entry): number {
    const hasChildren = Number(children.length > 0);
    let shape = follow(this.shapes, 2 * tag + hasChildren);
    attributes.forEach((value, name) => {
      shape = follow(shape, 256 * name + formOf(value));
    });
    if (shape.code === undefined) {
      shape.code = ++this.lastCode;
      const fields = [...attributes].flatMap(([name, value]) => [name, formOf(value)]);
      for (const field of [shape.code, tag, hasChildren, ...fields, 0, 0]) this.abbreviations.uleb(field);
    }
    return shape.code;
  }

  private encode(expression: Expression): Buffer {
    let bytes = this.encoded.get(expression);
    if (!bytes) {
      bytes = encodeExpression(expression);
      this.encoded.set(expression, bytes);
    }
    return bytes;
  }

  private writeValue(value: Value): void {
    const { info } = this;
    switch (value.kind) {
      case 'address':
        info.integer(value.value, ADDRESS_SIZE);
        break;
      case 'constant':
        if (typeof value.encoding === 'number') info.integer(value.value, value.encoding);
        else info[value.encoding === 'signed' ? 'sleb' : 'uleb'](value.value);
        break;
      case 'flag':
        info.u8(Number(value.value));
        break;
      case 'string':
        info.integer(this.strings.add(value.value), 4);
        break;
      case 'reference': {
        const offset = this.offsets.get(value.value);
        if (offset === undefined) this.references.push({ at: info.length, target: value.value });
        info.integer(offset ?? 0, 4);
        break;
      }
      case 'block':
      case 'expression': {
        const bytes = value.kind === 'block' ? value.value : this.encode(value.value);
        info.uleb(bytes.length).bytes(bytes);
        break;
      }
      case 'locations': {
        info.integer(this.locations.length, 4);
        writeList(this.locations, value.value, ({ expression }) => {
          const bytes = this.encode(expression);
          this.locations.integer(bytes.length, 2).bytes(bytes);
        });
        break;
      }
      case 'ranges':
        info.integer(this.ranges.length, 4);
        writeList(this.ranges, value.value, () => {});
        break;
      case 'lines':
        info.integer(this.lines.length, 4);
        writeLineTable(this.lines, value.value);
    }
  }
}

/** For a file whose layout has been told before its contents were known. */
export interface FixedLayout {
  /** Each unit is padded to its size. */
  readonly sizes: readonly number[];
  /** So many zeros start the sections of abbreviations, lines, ranges and strings. */
  readonly lead: number;
}

/** The first unit's header, and the code of its root's abbreviation. */
export function startOfUnit(size: number, lead: number): Buffer {
  return new ByteWriter()
    .integer(size - 4, 4)
    .integer(VERSION, 2)
    .integer(lead, 4)
    .u8(ADDRESS_SIZE)
    .u8(1)
    .finish();
}

/** The sections, by name, for the units of several files. Each file's are written before the next are asked for. */
export function writeDebugInfoOfFiles(files: Iterable<readonly Entry[]>, layout?: FixedLayout): Map<string, Buffer> {
  const writer = new InfoWriter(layout?.lead ?? 0);
  let count = 0;
  for (const units of files) {
    for (const unit of units) writer.writeUnit(unit, layout?.sizes[count++]);
    writer.resolveReferences();
  }
  return writer.finish();
}

export function writeDebugInfo(units: readonly Entry[]): Map<string, Buffer> {
  return writeDebugInfoOfFiles([units]);
}
