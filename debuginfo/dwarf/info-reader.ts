// Reads .debug_info of DWARF 2 to 5 into the model.
import { ByteReader } from '../byte-reader';
import { FormatError } from '../errors';
import { AT, ENCODING, FORM, TAG } from './constants';
import { type Layout, layoutOf, readAttributes, skipAttributes } from './entry-layout';
import { decodeExpression } from './expression-codec';
import { readLineTable } from './line-reader';
import type { Entry, Value } from './model';
import { type BaseType, NUMBER } from './typed-value';
import { type DwarfSections, type Encoding, type RawValue, Unit } from './unit';
import { type Abbreviation, readAbbreviations, readUnitHeader } from './unit-header';

export const MAX_ENTRY_DEPTH = 512;
/** Before DWARF 4 their expressions have block forms, and their lists constant forms. */
const LOCATION_ATTRIBUTES: readonly number[] = [AT.location, AT.frameBase];
const EXPRESSION_ATTRIBUTES: readonly number[] = [...LOCATION_ATTRIBUTES, AT.memberLocation, AT.upperBound, AT.count];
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

/** Its attributes are decoded when they are first asked for. */
class LazyEntry implements Entry {
  readonly tag: number;
  children: Entry[] = [];
  #attributes?: Map<number, Value>;
  readonly #layout: Layout;
  readonly #position: number;
  readonly #decoder: EntryDecoder;

  constructor(layout: Layout, position: number, decoder: EntryDecoder) {
    this.tag = layout.tag === TAG.skeletonUnit ? TAG.compileUnit : layout.tag;
    [this.#layout, this.#position, this.#decoder] = [layout, position, decoder];
  }

  get attributes(): Map<number, Value> {
    this.#attributes ??= this.#decoder.decode(this.rawValues());
    return this.#attributes;
  }

  rawValues(): RawValues {
    return this.#decoder.rawValues(this.#layout, this.#position);
  }
}

/** Adds each entry to `byOffset`, and returns the root. */
function readEntries(
  body: ByteReader,
  abbreviations: Map<number, Abbreviation>,
  decoder: EntryDecoder,
  byOffset: Map<number, LazyEntry>,
): LazyEntry | undefined {
  const layouts = new Map<number, Layout>();
  const parents: Entry[] = [];
  let root: LazyEntry | undefined;
  do {
    const offset = body.position;
    const code = body.uleb();
    if (code === 0) {
      parents.pop();
      continue;
    }
    const abbreviation = abbreviations.get(code);
    if (!abbreviation) throw new FormatError(`unknown abbreviation ${code} in .debug_info`);
    const layout = layouts.get(code) ?? layoutOf(abbreviation, decoder.encoding);
    layouts.set(code, layout);
    const entry = new LazyEntry(layout, body.position, decoder);
    skipAttributes(body, layout.steps, decoder.encoding);
    root ??= entry;
    byOffset.set(offset, entry);
    parents.at(-1)?.children.push(entry);
    if (abbreviation.hasChildren && parents.push(entry) > MAX_ENTRY_DEPTH) {
      throw new FormatError(`debug information is nested more than ${MAX_ENTRY_DEPTH} deep`);
    }
  } while (parents.length > 0 && !body.atEnd);
  return root;
}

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
  readonly byOffset: Map<number, LazyEntry>;
  readonly damaged?: (error: FormatError) => void;
}

class EntryDecoder {
  root?: LazyEntry;
  private cachedUnit?: Unit;

  constructor(
    private readonly info: InfoSection,
    readonly encoding: Encoding,
    private readonly unitOffset: number,
  ) {}

  rawValues(layout: Layout, position: number): RawValues {
    return readAttributes(new ByteReader(this.info.bytes, position), layout, this.encoding);
  }

  decode(values: RawValues): Map<number, Value> {
    const attributes = new Map<number, Value>();
    for (const [name, raw] of values) {
      try {
        const value = this.resolve(name, raw, values);
        if (value) attributes.set(name, value);
      } catch (error) {
        if (!(error instanceof FormatError) || !this.info.damaged) throw error;
        this.info.damaged(error);
        // Without the attribute, a client would show the entry wrongly.
        return new Map();
      }
    }
    return attributes;
  }

  private get unit(): Unit {
    const { sections, byOffset } = this.info;
    const typeAt = (offset: number): BaseType | undefined =>
      baseType(byOffset.get(this.unitOffset + offset)?.rawValues());
    this.cachedUnit ??= new Unit(sections, this.encoding, this.root?.rawValues() ?? new Map(), typeAt);
    return this.cachedUnit;
  }

  /** Undefined for what only describes the encoding, or points into a section that the model leaves out. */
  private resolve(name: number, raw: RawValue, owner: RawValues): Value | undefined {
    const { unit } = this;
    const { form, value } = raw;
    if (name === AT.sibling || name === AT.macroInfo) return undefined;
    if (Buffer.isBuffer(value)) {
      const isExpression = form === FORM.expression || EXPRESSION_ATTRIBUTES.includes(name);
      return isExpression ? { kind: 'expression', value: decodeExpression(value, unit) } : { kind: 'block', value };
    }
    if (typeof value === 'string') return { kind: 'string', value };
    if (name === AT.statementList) return { kind: 'lines', value: readLineTable(unit, Number(value)) };
    if (name === AT.ranges) return { kind: 'ranges', value: unit.ranges(raw) };
    if (LOCATION_ATTRIBUTES.includes(name)) return { kind: 'locations', value: unit.locations(raw) };
    if (form === FORM.flag || form === FORM.flagPresent) return { kind: 'flag', value: value !== 0n };
    if (FOREIGN_REFERENCES.includes(form))
      throw new FormatError('DWARF that refers to other files or type units is not supported');
    if (form >= FORM.refAddress && form <= FORM.refUdata) return this.reference(form, Number(value));
    const encoding = CONSTANT_ENCODINGS[form];
    if (encoding) return this.constant(name, { kind: 'constant', value, encoding }, owner);
    const address = unit.address(raw);
    if (address !== undefined) return { kind: 'address', value: address };
    const text = unit.string(raw);
    return text === undefined ? undefined : { kind: 'string', value: text };
  }

  private reference(form: number, offset: number): Value {
    const target = this.info.byOffset.get(form === FORM.refAddress ? offset : this.unitOffset + offset);
    if (!target) throw new FormatError('a reference in .debug_info leads to no entry');
    return { kind: 'reference', value: target };
  }

  private constant(name: number, constant: Extract<Value, { kind: 'constant' }>, owner: RawValues): Value {
    if (name === AT.highPc) {
      const lowPc = owner.get(AT.lowPc);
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
  const info: InfoSection = { sections, bytes: sections('.debug_info'), byOffset: new Map(), damaged };
  const tables = new Map<number, Map<number, Abbreviation>>();
  const roots: Entry[] = [];
  for (const reader = new ByteReader(info.bytes); !reader.atEnd; ) {
    const unitOffset = reader.position;
    const { body, offsetSize } = reader.unit();
    const { encoding, abbreviations } = readUnitHeader(body, offsetSize);
    const table =
      tables.get(abbreviations) ?? readAbbreviations(new ByteReader(sections('.debug_abbrev'), abbreviations));
    tables.set(abbreviations, table);
    const decoder = new EntryDecoder(info, encoding, unitOffset);
    decoder.root = readEntries(body, table, decoder, info.byOffset);
    if (decoder.root) roots.push(decoder.root);
  }
  // References may lead forward and into other units, so decoding waits until every entry exists.
  if (!damaged) for (const entry of info.byOffset.values()) void entry.attributes;
  return roots;
}
