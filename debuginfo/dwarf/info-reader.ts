// Reads .debug_info of DWARF 2 to 5 into the model.
import { ByteReader } from '../byte-reader';
import { FormatError } from '../errors';
import { countLeading } from '../range-table';
import { AT, ENCODING, FORM, TAG } from './constants';
import { type Layout, readAttributes } from './entry-layout';
import { EntryTree } from './entry-tree';
import { readLineTable } from './line-reader';
import type { Entry, Range, Value } from './model';
import { type BaseType, NUMBER } from './typed-value';
import { type DwarfSections, type Encoding, type RawValue, readForm, Unit } from './unit';
import { type Abbreviation, readAbbreviations, readUnitHeader } from './unit-header';

/** Before DWARF 4 their expressions have block forms, and their lists constant forms. */
const LOCATION_ATTRIBUTES: readonly number[] = [AT.location, AT.frameBase];
const EXPRESSION_ATTRIBUTES: readonly number[] = [...LOCATION_ATTRIBUTES, AT.memberLocation, AT.upperBound, AT.count];
const PLAIN_CONSTANTS: readonly number[] = [
  AT.addressClass,
  AT.declarationFile,
  AT.declarationLine,
  AT.callFile,
  AT.callLine,
];
const FOREIGN_REFERENCES: readonly number[] = [
  FORM.refSignature,
  FORM.refSupplement4,
  FORM.strpSupplement,
  FORM.gnuRefAlt,
  FORM.gnuStrpAlt,
];
const CONSTANT_ENCODINGS: Readonly<Record<number, Extract<Value, { kind: 'constant' }>['encoding']>> = {
  [FORM.data1]: 1,
  [FORM.data2]: 2,
  [FORM.data4]: 4,
  [FORM.data8]: 8,
  [FORM.sdata]: 'signed',
  [FORM.udata]: 'unsigned',
};

type RawValues = ReadonlyMap<number, RawValue>;

/** Its attributes are decoded, and its children made, when they are first asked for. */
class LazyEntry implements Entry {
  readonly tag: number;
  #attributes?: Map<number, Value>;
  #children?: Entry[];
  #mend?: () => void;
  readonly #number: number;
  readonly #decoder: EntryDecoder;

  constructor(tag: number, number: number, decoder: EntryDecoder) {
    this.tag = tag === TAG.skeletonUnit ? TAG.compileUnit : tag;
    this.#number = number;
    this.#decoder = decoder;
  }

  get attributes(): Map<number, Value> {
    this.#attributes ??= this.#decoder.decode(this.#number);
    return this.#attributes;
  }

  get children(): Entry[] {
    if (!this.#children) {
      this.#children = this.#decoder.makeChildren(this.#number);
      this.#mend?.();
    }
    return this.#children;
  }

  set children(children: Entry[]) {
    // References lead to the original ones, which must then exist.
    void this.children;
    this.#children = children;
  }

  get parent(): Entry | undefined {
    return this.#decoder.parentOf(this.#number);
  }

  peekAtCode(): readonly Range[] | undefined {
    return this.#attributes || this.tag !== TAG.subprogram ? undefined : this.#decoder.peekAtCode(this.#number);
  }

  whenOpened(mend: () => void): void {
    if (this.#children) mend();
    else this.#mend = mend;
  }
}

/** Most constants are of one byte, and entries share their values. */
const BYTES = Array.from({ length: 256 }, (_, i): Value => ({ kind: 'constant', value: BigInt(i), encoding: 1 }));

function baseType(values: RawValues | undefined): BaseType | undefined {
  const [size, encoding] = [AT.byteSize, AT.encoding].map((name) => Number(values?.get(name)?.value));
  if (!size || size > 8 || encoding === ENCODING.complexFloat) return undefined;
  if (encoding === ENCODING.float) return size === 4 || size === 8 ? [BigInt(8 * size), NUMBER.float] : undefined;
  const isSigned = encoding === ENCODING.signed || encoding === ENCODING.signedChar;
  return [BigInt(8 * size), isSigned ? NUMBER.signed : NUMBER.unsigned];
}

/** What the units of one file share. */
interface InfoSection {
  readonly sections: DwarfSections;
  readonly bytes: Buffer;
  /** In the order of the section. */
  readonly units: EntryDecoder[];
  readonly damaged?: (error: FormatError) => void;
}

class EntryDecoder {
  readonly root?: Entry;
  private readonly tree: EntryTree;
  private readonly entries: (LazyEntry | undefined)[];
  /** By the offset in the section. Many entries have the same type. */
  private readonly references = new Map<number, Value>();
  private cachedUnit?: Unit;

  constructor(
    private readonly info: InfoSection,
    private readonly encoding: Encoding,
    readonly unitOffset: number,
    body: ByteReader,
    abbreviations: ReadonlyMap<number, Abbreviation>,
  ) {
    this.tree = new EntryTree(body, abbreviations, encoding);
    this.entries = Array(this.tree.offsets.length).fill(undefined);
    if (this.entries.length > 0) this.root = this.make(0);
  }

  makeChildren(number: number): Entry[] {
    return this.tree.childrenOf(number).map((child) => this.make(child));
  }

  parentOf(number: number): Entry | undefined {
    return number === 0 ? undefined : this.entries[this.tree.parents[number] as number];
  }

  decode(number: number): Map<number, Value> {
    const attributes = new Map<number, Value>();
    const reader = this.readerAt(number);
    try {
      for (const { name, form, implicit } of this.layoutAt(reader).attributes) {
        const value =
          form === FORM.implicitConstant
            ? this.resolve(name, { form: FORM.sdata, value: implicit }, number)
            : this.read(name, form, reader, number);
        if (value) attributes.set(name, value);
      }
    } catch (error) {
      if (!(error instanceof FormatError) || !this.info.damaged) throw error;
      this.info.damaged(error);
      // Without the attribute, a client would show the entry wrongly.
      return new Map();
    }
    return attributes;
  }

  /** Most functions are passed over by their addresses alone, which nvcc writes first. */
  peekAtCode(number: number): readonly Range[] | undefined {
    const reader = this.readerAt(number);
    const { hasCode, attributes } = this.layoutAt(reader);
    if (!hasCode) return [];
    const isAddress = (i: number, name: number): boolean =>
      attributes[i]?.name === name && attributes[i].form === FORM.address;
    if (!isAddress(0, AT.lowPc) || !isAddress(1, AT.highPc)) return undefined;
    const { addressSize } = this.encoding;
    return [{ start: reader.unsigned(addressSize), end: reader.unsigned(addressSize) }];
  }

  private make(number: number): Entry {
    const entry = new LazyEntry(this.layoutAt(this.readerAt(number)).tag, number, this);
    this.entries[number] = entry;
    return entry;
  }

  /** Opens the entries around it. */
  private entry(number: number): Entry {
    if (!this.entries[number]) void this.entry(this.tree.parents[number] as number).children;
    return this.entries[number] as Entry;
  }

  private readerAt(number: number): ByteReader {
    return new ByteReader(this.info.bytes, this.tree.offsets[number]);
  }

  private layoutAt(reader: ByteReader): Layout {
    return this.tree.layouts.get(reader.uleb()) as Layout;
  }

  private rawValues(number: number): RawValues {
    const reader = this.readerAt(number);
    return readAttributes(reader, this.layoutAt(reader), this.encoding);
  }

  private get unit(): Unit {
    this.cachedUnit ??= new Unit(this.info.sections, this.encoding, this.rawValues(0), (offset) => {
      const number = this.tree.numberAt(this.unitOffset + offset);
      return number === undefined ? undefined : baseType(this.rawValues(number));
    });
    return this.cachedUnit;
  }

  /** The commonest forms take a shorter way than `resolve`. */
  private read(name: number, form: number, reader: ByteReader, owner: number): Value | undefined {
    if (name !== AT.sibling && form === FORM.ref4) return this.reference(this.unitOffset + reader.number(4));
    if (form === FORM.data1 && this.encoding.version < 5 && PLAIN_CONSTANTS.includes(name)) return BYTES[reader.u8()];
    return this.resolve(name, readForm(reader, form, this.encoding), owner);
  }

  /** Undefined for what only describes the encoding, or points into a section that the model leaves out. */
  private resolve(name: number, raw: RawValue, owner: number): Value | undefined {
    const { unit } = this;
    const { form, value } = raw;
    if (name === AT.sibling || name === AT.macroInfo) return undefined;
    if (Buffer.isBuffer(value)) {
      const isExpression = form === FORM.expression || EXPRESSION_ATTRIBUTES.includes(name);
      return isExpression ? { kind: 'expression', value: unit.expression(value) } : { kind: 'block', value };
    }
    if (typeof value === 'string') return { kind: 'string', value };
    if (name === AT.statementList)
      return { kind: 'lines', value: readLineTable(unit, Number(value), !!this.info.damaged) };
    if (name === AT.ranges) return { kind: 'ranges', value: unit.ranges(raw) };
    if (LOCATION_ATTRIBUTES.includes(name)) return { kind: 'locations', value: unit.locations(raw) };
    if (form === FORM.flag || form === FORM.flagPresent) return { kind: 'flag', value: value !== 0n };
    if (FOREIGN_REFERENCES.includes(form))
      throw new FormatError('DWARF that refers to other files or type units is not supported');
    if (form >= FORM.refAddress && form <= FORM.refUdata)
      return this.reference((form === FORM.refAddress ? 0 : this.unitOffset) + Number(value));
    const encoding = CONSTANT_ENCODINGS[form];
    if (encoding) return this.constant(name, { kind: 'constant', value, encoding }, owner);
    const address = unit.address(raw);
    if (address !== undefined) return { kind: 'address', value: address };
    const text = unit.string(raw);
    return text === undefined ? undefined : { kind: 'string', value: text };
  }

  private reference(offset: number): Value {
    let value = this.references.get(offset);
    if (value) return value;
    const { units } = this.info;
    const unit = units[countLeading(units.length, (i) => (units[i] as EntryDecoder).unitOffset <= offset) - 1];
    const number = unit?.tree.numberAt(offset);
    if (!unit || number === undefined) throw new FormatError('a reference in .debug_info leads to no entry');
    value = { kind: 'reference', value: unit.entry(number) };
    this.references.set(offset, value);
    return value;
  }

  private constant(name: number, constant: Extract<Value, { kind: 'constant' }>, owner: number): Value {
    if (name === AT.highPc) {
      const lowPc = this.rawValues(owner).get(AT.lowPc);
      return { kind: 'address', value: ((lowPc && this.unit.address(lowPc)) ?? 0n) + constant.value };
    }
    const countsFromZero = this.unit.encoding.version >= 5 && (name === AT.declarationFile || name === AT.callFile);
    return countsFromZero ? { kind: 'constant', value: constant.value + 1n, encoding: 'unsigned' } : constant;
  }
}

/**
 * The root entry of each unit. With `damaged`, an entry is decoded only when it is looked at, and one that cannot be has
 * no attributes.
 */
export function readDebugInfo(sections: DwarfSections, damaged?: (error: FormatError) => void): Entry[] {
  const info: InfoSection = { sections, bytes: sections('.debug_info'), units: [], damaged };
  const tables = new Map<number, Map<number, Abbreviation>>();
  for (const reader = new ByteReader(info.bytes); !reader.atEnd; ) {
    const unitOffset = reader.position;
    const { body, offsetSize } = reader.unit();
    const { encoding, abbreviations } = readUnitHeader(body, offsetSize);
    const table =
      tables.get(abbreviations) ?? readAbbreviations(new ByteReader(sections('.debug_abbrev'), abbreviations));
    tables.set(abbreviations, table);
    info.units.push(new EntryDecoder(info, encoding, unitOffset, body, table));
  }
  const roots = info.units.flatMap(({ root }) => root ?? []);
  const check = (entry: Entry): void => {
    void entry.attributes;
    entry.children.forEach(check);
  };
  // References may lead forward and into other units, so decoding waits until every unit is known.
  if (!damaged) roots.forEach(check);
  return roots;
}
