// One unit's encoding: how its forms are laid out, and what its indexes and list offsets mean.
import { ByteReader } from '../byte-reader';
import { FormatError } from '../errors';
import { AT, FORM } from './constants';
import { decodeExpression, type ExpressionUnit } from './expression-codec';
import type { Expression, LocationEntry, Range } from './model';

export interface DwarfSections {
  /** Returns a section's bytes by name, such as `.debug_info`; empty if there is none. */
  (name: string): Buffer;
  /** For the sections of a split unit: the bases that its own first entry leaves out. */
  readonly skeleton?: ReadonlyMap<number, RawValue>;
}

export interface Encoding {
  readonly version: number;
  readonly offsetSize: number;
  readonly addressSize: number;
}

/** A value as its form holds it, before indexes and offsets are followed. */
export interface RawValue {
  readonly form: number;
  readonly value: bigint | Buffer | string;
}

// biome-ignore format: a table
const FIXED_SIZES: Readonly<Record<number, number>> = {
  [FORM.data1]: 1, [FORM.data2]: 2, [FORM.data4]: 4, [FORM.data8]: 8,
  [FORM.ref1]: 1, [FORM.ref2]: 2, [FORM.ref4]: 4, [FORM.ref8]: 8, [FORM.flag]: 1,
  [FORM.refSupplement4]: 4, [FORM.refSignature]: 8,
};

/** Undefined for a form whose values differ in size. */
export function sizeOfForm(form: number, encoding: Encoding): number | undefined {
  if (form >= FORM.strx1 && form <= FORM.addrx4) return ((form - FORM.strx1) % 4) + 1;
  switch (form) {
    case FORM.address:
      return encoding.addressSize;
    case FORM.refAddress:
      return encoding.version === 2 ? encoding.addressSize : encoding.offsetSize;
    case FORM.strp:
    case FORM.lineStrp:
    case FORM.sectionOffset:
    case FORM.strpSupplement:
    case FORM.gnuRefAlt:
    case FORM.gnuStrpAlt:
      return encoding.offsetSize;
    case FORM.flagPresent:
    case FORM.implicitConstant:
      return 0;
    default:
      return FIXED_SIZES[form];
  }
}

function readFormValue(reader: ByteReader, form: number, encoding: Encoding): RawValue['value'] {
  const size = sizeOfForm(form, encoding);
  if (size) return reader.unsigned(size);
  switch (form) {
    case FORM.sdata:
    case FORM.udata:
    case FORM.refUdata:
    case FORM.strx:
    case FORM.addrx:
    case FORM.loclistx:
    case FORM.rnglistx:
      return reader.bigLeb(form === FORM.sdata);
    case FORM.flagPresent:
      return 1n;
    case FORM.string:
      return reader.string();
    case FORM.data16:
      return reader.bytes(16);
    case FORM.block1:
      return reader.bytes(reader.u8());
    case FORM.block2:
    case FORM.block4:
      return reader.bytes(reader.number(form === FORM.block2 ? 2 : 4));
    case FORM.block:
    case FORM.expression:
      return reader.bytes(reader.uleb());
    default:
      throw new FormatError(`unsupported DWARF form 0x${form.toString(16)}`);
  }
}

export function readForm(reader: ByteReader, declared: number, encoding: Encoding): RawValue {
  const form = declared === FORM.indirect ? reader.uleb() : declared;
  return { form, value: readFormValue(reader, form, encoding) };
}

/** The kinds of entry in a DWARF 5 range list. Location lists have one more, at 5, which shifts the rest. */
const LIST = { end: 0, baseIndex: 1, indexes: 2, indexLength: 3, offsets: 4, base: 5, addresses: 6, addressLength: 7 };
const DEFAULT_LOCATION = 5;
const EVERYWHERE: Range = { start: 0n, end: (1n << 64n) - 1n };

export class Unit implements ExpressionUnit {
  readonly addressSize: number;
  private readonly expressions = new Map<string, Expression>();

  constructor(
    readonly sections: DwarfSections,
    readonly encoding: Encoding,
    /** The attributes of the unit's first entry, which hold the bases of its tables. */
    private readonly root: ReadonlyMap<number, RawValue>,
    readonly baseType: ExpressionUnit['baseType'],
  ) {
    this.addressSize = encoding.addressSize;
  }

  indexedAddress(index: number): bigint {
    return this.tableEntry('.debug_addr', AT.addressBase, index, this.addressSize);
  }

  address({ form, value }: RawValue): bigint | undefined {
    if (form === FORM.address) return value as bigint;
    const isIndex = form === FORM.addrx || (form >= FORM.addrx1 && form <= FORM.addrx4);
    return isIndex ? this.indexedAddress(Number(value)) : undefined;
  }

  string(raw: RawValue): string | undefined {
    const { form, value } = raw;
    if (typeof value === 'string') return value;
    if (form === FORM.lineStrp) return new ByteReader(this.sections('.debug_line_str'), Number(value)).string();
    const offset = this.stringOffset(raw);
    return offset === undefined ? undefined : new ByteReader(this.sections('.debug_str'), offset).string();
  }

  /** For a string that is in .debug_str. */
  stringOffset({ form, value }: RawValue): number | undefined {
    if (form === FORM.strp) return Number(value);
    if (form !== FORM.strx && (form < FORM.strx1 || form > FORM.strx4)) return undefined;
    const { offsetSize } = this.encoding;
    return Number(this.tableEntry('.debug_str_offsets', AT.stringOffsetsBase, Number(value), offsetSize));
  }

  ranges(raw: RawValue): Range[] {
    const section = this.encoding.version < 5 ? '.debug_ranges' : '.debug_rnglists';
    return Array.from(this.list(this.listReader(section, AT.rangeListsBase, raw), false)).filter(isNotEmpty);
  }

  locations(raw: RawValue): LocationEntry[] {
    const isOld = this.encoding.version < 5;
    const reader = this.listReader(isOld ? '.debug_loc' : '.debug_loclists', AT.locationListsBase, raw);
    return Array.from(this.list(reader, true), ({ start, end }) => ({
      start,
      end,
      expression: this.expression(reader.bytes(isOld ? reader.number(2) : reader.uleb())),
    })).filter(isNotEmpty);
  }

  /** The same bytes give the same object, since many variables have the same location. */
  expression(bytes: Buffer): Expression {
    const key = bytes.toString('latin1');
    let expression = this.expressions.get(key);
    if (!expression) {
      expression = decodeExpression(bytes, this);
      this.expressions.set(key, expression);
    }
    return expression;
  }

  private base(name: number): number {
    return Number(this.ofRoot(name)?.value ?? 0);
  }

  private ofRoot(name: number): RawValue | undefined {
    return this.root.get(name) ?? this.sections.skeleton?.get(name);
  }

  private tableEntry(section: string, baseName: number, index: number, size: number): bigint {
    return new ByteReader(this.sections(section), this.base(baseName) + index * size).unsigned(size);
  }

  private listReader(section: string, baseName: number, { form, value }: RawValue): ByteReader {
    const isIndex = form === FORM.loclistx || form === FORM.rnglistx;
    const offset = isIndex
      ? this.base(baseName) + Number(this.tableEntry(section, baseName, Number(value), this.encoding.offsetSize))
      : Number(value);
    return new ByteReader(this.sections(section), offset);
  }

  /** After each range, `reader` stands at what follows it in the entry. */
  private list(reader: ByteReader, isLocations: boolean): Iterable<Range> {
    const lowPc = this.ofRoot(AT.lowPc);
    const base = (lowPc && this.address(lowPc)) ?? 0n;
    return this.encoding.version < 5 ? this.pairList(reader, base) : this.taggedList(reader, base, isLocations);
  }

  private *pairList(reader: ByteReader, unitBase: bigint): Iterable<Range> {
    for (let base = unitBase; ; ) {
      const start = reader.unsigned(this.addressSize);
      const end = reader.unsigned(this.addressSize);
      if (start === 0n && end === 0n) return;
      if (start === BigInt.asUintN(8 * this.addressSize, -1n)) base = end;
      else yield { start: base + start, end: base + end };
    }
  }

  private *taggedList(reader: ByteReader, unitBase: bigint, isLocations: boolean): Iterable<Range> {
    const indexed = (): bigint => this.indexedAddress(reader.uleb());
    const direct = (): bigint => reader.unsigned(this.addressSize);
    for (let base = unitBase, tag = reader.u8(); tag !== LIST.end; tag = reader.u8()) {
      const kind = isLocations && tag > DEFAULT_LOCATION ? tag - 1 : tag;
      if (isLocations && tag === DEFAULT_LOCATION) yield EVERYWHERE;
      else if (kind === LIST.baseIndex || kind === LIST.base) base = kind === LIST.base ? direct() : indexed();
      else if (kind === LIST.indexes) yield { start: indexed(), end: indexed() };
      else if (kind === LIST.addresses) yield { start: direct(), end: direct() };
      else if (kind === LIST.offsets) yield { start: base + reader.bigLeb(false), end: base + reader.bigLeb(false) };
      else if (kind === LIST.indexLength || kind === LIST.addressLength) {
        const start = kind === LIST.indexLength ? indexed() : direct();
        yield { start, end: start + reader.bigLeb(false) };
      } else throw new FormatError(`unknown kind of list entry, ${tag}`);
    }
  }
}

function isNotEmpty(range: Range): boolean {
  return range.end > range.start;
}
