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

function writeList<T extends Range>(out: ByteWriter, entries: readonly T[], writeRest: (entry: T) => void): void {
  // A base of 0 makes the addresses absolute, whatever the unit's own base is.
  out.integer(-1, ADDRESS_SIZE).integer(0, ADDRESS_SIZE);
  for (const entry of entries) {
    out.integer(entry.start, ADDRESS_SIZE).integer(entry.end, ADDRESS_SIZE);
    writeRest(entry);
  }
  out.integer(0, ADDRESS_SIZE).integer(0, ADDRESS_SIZE);
}

class InfoWriter {
  private readonly info = new ByteWriter();
  private readonly abbreviations = new ByteWriter();
  private readonly lines = new ByteWriter();
  private readonly locations = new ByteWriter();
  private readonly ranges = new ByteWriter();
  private readonly strings = new StringTable();
  private readonly shapes: Shape = { next: new Map() };
  private lastCode = 0;
  private readonly offsets = new Map<Entry, number>();
  private readonly references: { at: number; target: Entry }[] = [];

  writeUnit(root: Entry): void {
    this.info.sized(() => {
      this.info.integer(VERSION, 2).integer(0, 4).u8(ADDRESS_SIZE);
      this.writeEntry(root);
    });
  }

  finish(): Map<string, Buffer> {
    for (const { at, target } of this.references) {
      const offset = this.offsets.get(target);
      if (offset === undefined) throw new FormatError('a reference leads to an entry that is not in any unit');
      this.info.patch(at, offset, 4);
    }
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
    for (const value of entry.attributes.values()) this.writeValue(value);
    for (const child of entry.children) this.writeEntry(child);
    if (entry.children.length > 0) this.info.u8(0);
  }

  private abbreviationCode({ tag, attributes, children }: Entry): number {
    const hasChildren = Number(children.length > 0);
    let shape = follow(this.shapes, 2 * tag + hasChildren);
    for (const [name, value] of attributes) shape = follow(shape, 256 * name + formOf(value));
    if (shape.code === undefined) {
      shape.code = ++this.lastCode;
      const fields = [...attributes].flatMap(([name, value]) => [name, formOf(value)]);
      for (const field of [shape.code, tag, hasChildren, ...fields, 0, 0]) this.abbreviations.uleb(field);
    }
    return shape.code;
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
      case 'reference':
        this.references.push({ at: info.length, target: value.value });
        info.integer(0, 4);
        break;
      case 'block':
      case 'expression': {
        const bytes = value.kind === 'block' ? value.value : encodeExpression(value.value);
        info.uleb(bytes.length).bytes(bytes);
        break;
      }
      case 'locations': {
        const encoded = new Map<Expression, Buffer>();
        info.integer(this.locations.length, 4);
        writeList(this.locations, value.value, ({ expression }) => {
          const bytes = encoded.get(expression) ?? encodeExpression(expression);
          encoded.set(expression, bytes);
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

/** The sections, by name. */
export function writeDebugInfo(units: readonly Entry[]): Map<string, Buffer> {
  const writer = new InfoWriter();
  for (const unit of units) writer.writeUnit(unit);
  return writer.finish();
}
