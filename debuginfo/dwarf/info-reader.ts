// Reads .debug_info of DWARF 2 to 5 into the model.
import { ByteReader } from '../byte-reader';
import { FormatError } from '../errors';
import { AT, ENCODING, FORM, TAG } from './constants';
import { decodeExpression } from './expression-codec';
import { readLineTable } from './line-reader';
import type { Entry, Value } from './model';
import { type BaseType, NUMBER } from './typed-value';
import { type DwarfSections, type Encoding, type RawValue, readForm, Unit } from './unit';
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

interface RawEntry {
  readonly entry: Entry;
  readonly values: Map<number, RawValue>;
}

/** Adds each entry to `byOffset`, and returns them in order, the root first. */
function readEntries(
  body: ByteReader,
  encoding: Encoding,
  abbreviations: Map<number, Abbreviation>,
  byOffset: Map<number, RawEntry>,
): RawEntry[] {
  const entries: RawEntry[] = [];
  const parents: Entry[] = [];
  do {
    const offset = body.position;
    const code = body.uleb();
    if (code === 0) {
      parents.pop();
      continue;
    }
    const abbreviation = abbreviations.get(code);
    if (!abbreviation) throw new FormatError(`unknown abbreviation ${code} in .debug_info`);
    const tag = abbreviation.tag === TAG.skeletonUnit ? TAG.compileUnit : abbreviation.tag;
    const raw: RawEntry = { entry: { tag, attributes: new Map(), children: [] }, values: new Map() };
    for (const { name, form, implicit } of abbreviation.attributes) {
      const isImplicit = form === FORM.implicitConstant;
      raw.values.set(name, isImplicit ? { form: FORM.sdata, value: implicit } : readForm(body, form, encoding));
    }
    entries.push(raw);
    byOffset.set(offset, raw);
    parents.at(-1)?.children.push(raw.entry);
    if (abbreviation.hasChildren && parents.push(raw.entry) > MAX_ENTRY_DEPTH) {
      throw new FormatError(`debug information is nested more than ${MAX_ENTRY_DEPTH} deep`);
    }
  } while (parents.length > 0 && !body.atEnd);
  return entries;
}

function baseType(raw: RawEntry | undefined): BaseType | undefined {
  const [size, encoding] = [AT.byteSize, AT.encoding].map((name) => Number(raw?.values.get(name)?.value));
  if (!size || size > 8 || encoding === ENCODING.complexFloat) return undefined;
  if (encoding === ENCODING.float) return size === 4 || size === 8 ? [BigInt(8 * size), NUMBER.float] : undefined;
  const isSigned = encoding === ENCODING.signed || encoding === ENCODING.signedChar;
  return [BigInt(8 * size), isSigned ? NUMBER.signed : NUMBER.unsigned];
}

class AttributeResolver {
  constructor(
    private readonly unit: Unit,
    private readonly unitOffset: number,
    private readonly byOffset: ReadonlyMap<number, RawEntry>,
  ) {}

  /** Undefined for what only describes the encoding, or points into a section that the model leaves out. */
  resolve(name: number, raw: RawValue, owner: RawEntry): Value | undefined {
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
    const target = this.byOffset.get(form === FORM.refAddress ? offset : this.unitOffset + offset);
    if (!target) throw new FormatError('a reference in .debug_info leads to no entry');
    return { kind: 'reference', value: target.entry };
  }

  private constant(name: number, constant: Extract<Value, { kind: 'constant' }>, owner: RawEntry): Value {
    if (name === AT.highPc) {
      const lowPc = owner.values.get(AT.lowPc);
      return { kind: 'address', value: ((lowPc && this.unit.address(lowPc)) ?? 0n) + constant.value };
    }
    const countsFromZero = this.unit.encoding.version >= 5 && (name === AT.declarationFile || name === AT.callFile);
    return countsFromZero ? { kind: 'constant', value: constant.value + 1n, encoding: 'unsigned' } : constant;
  }
}

/** The root entry of each unit. */
export function readDebugInfo(sections: DwarfSections): Entry[] {
  const reader = new ByteReader(sections('.debug_info'));
  const byOffset = new Map<number, RawEntry>();
  const tables = new Map<number, Map<number, Abbreviation>>();
  const units: { root: Entry; entries: RawEntry[]; resolver: AttributeResolver }[] = [];
  while (!reader.atEnd) {
    const unitOffset = reader.position;
    const { body, offsetSize } = reader.unit();
    const { encoding, abbreviations } = readUnitHeader(body, offsetSize);
    const table =
      tables.get(abbreviations) ?? readAbbreviations(new ByteReader(sections('.debug_abbrev'), abbreviations));
    tables.set(abbreviations, table);
    const entries = readEntries(body, encoding, table, byOffset);
    const [root] = entries;
    if (!root) continue;
    const unit = new Unit(sections, encoding, root.values, (offset) => baseType(byOffset.get(unitOffset + offset)));
    units.push({ root: root.entry, entries, resolver: new AttributeResolver(unit, unitOffset, byOffset) });
  }
  // References may lead forward and into other units, so they wait until every entry exists.
  for (const { entries, resolver } of units) {
    for (const raw of entries) {
      for (const [name, value] of raw.values) {
        const resolved = resolver.resolve(name, value, raw);
        if (resolved) raw.entry.attributes.set(name, resolved);
      }
    }
  }
  return units.map(({ root }) => root);
}
