// A compiled part of an expression, and how its value is read from a lane.
import { type Location, offsetBy, toWord, Unavailable } from '../../../../debuginfo/dwarf/location';
import type { Frame } from '../../../../debuginfo/dwarf/unwind';
import { isMissingValue, type Lane } from '../lane';
import {
  type ArrayType,
  type CType,
  INT,
  isScalar,
  type Member,
  type PointerType,
  pointerTo,
  type ScalarType,
} from './c-types';
import { converter, decoder, formatScalar, type Refusal, type Scalar } from './numbers';
import { ExpressionError } from './syntax';

/** Where an expression is evaluated. */
export interface Site {
  readonly lane: Lane;
  readonly frame: Frame;
}

export interface Term {
  readonly type: CType;
  readonly at: number;
  /** Of a scalar. */
  readonly value?: (site: Site) => Scalar;
  /** Of an object. Its registers are the lane's live ones. */
  readonly place?: (site: Site) => Location;
  /** For a record that is nowhere in the device, such as `threadIdx`. */
  readonly member?: (member: Member) => Term;
}

export interface ScalarTerm extends Term {
  readonly type: ScalarType;
  readonly value: (site: Site) => Scalar;
}

const MAX_ELEMENTS_SHOWN = 16;
const MAX_DEPTH_SHOWN = 3;

export function refusalAt(at: number): Refusal {
  return (why) => {
    throw new ExpressionError(why, at);
  };
}

/** Gives a value that the lane does not have a place in the text. */
function pointing<T>(at: number, read: (site: Site) => T): (site: Site) => T {
  return (site) => {
    try {
      return read(site);
    } catch (error) {
      throw isMissingValue(error) && !(error instanceof ExpressionError)
        ? new ExpressionError(error.message, at)
        : error;
    }
  };
}

function readWhole({ frame }: Site, place: Location, size: number): Buffer {
  const bytes = frame.read(place, size);
  if (bytes.length < size) throw new Unavailable('the compiler has not kept all of that value');
  return bytes;
}

/** Every pointer of an expression is a generic one. */
function genericPointer({ lane }: Site, address: bigint, space: bigint | undefined): bigint {
  const at = space === undefined ? undefined : lane.model.spaces.privateAddress(address, space);
  return at ? lane.model.device.makePointer(at, lane.id) : address;
}

function loadPointer(site: Site, place: Location, { space }: PointerType): bigint {
  const size = (space !== undefined && site.lane.model.device.conventions.pointerSize?.(space)) || 8;
  const address = toWord(readWhole(site, place, size));
  if (size >= 8) return address;
  // A small space starts at 0, so its null pointer is all ones.
  return address === BigInt.asUintN(8 * size, -1n) ? 0n : genericPointer(site, address, space);
}

/** A reference stands for what it refers to. */
export function objectAt(type: CType, at: number, find: (site: Site) => Location): Term {
  const place = pointing(at, find);
  if (!isScalar(type)) return { type, at, place };
  if (type.kind === 'pointer') {
    const value = pointing(at, (site) => loadPointer(site, find(site), type));
    return type.isReference ? pointee({ type, at, value }, at) : { type, at, place, value };
  }
  const decode = decoder(type);
  return { type, at, place, value: pointing(at, (site) => decode(readWhole(site, find(site), type.size))) };
}

export function pointee({ type, value }: ScalarTerm, at: number): Term {
  if (type.kind !== 'pointer') throw new ExpressionError(`${type.name} is not a pointer`, at);
  return objectAt(type.target(), at, (site) => ({ kind: 'memory', address: value(site) as bigint }));
}

export function addressOf({ type, place }: Term, at: number): ScalarTerm {
  if (!place) throw new ExpressionError('that value has no address', at);
  const value = pointing(at, (site) => {
    const location = place(site);
    if (location.kind !== 'memory') throw new Unavailable('the variable is not in memory');
    return genericPointer(site, location.address, location.space);
  });
  return { type: pointerTo(type), at, value };
}

/** An array becomes a pointer to its first element. */
export function scalar(term: Term): ScalarTerm {
  const { type, at, value } = term;
  if (type.kind === 'array') return addressOf({ ...term, type: type.element }, at);
  if (!isScalar(type) || !value) throw new ExpressionError(`cannot calculate with ${type.name}`, at);
  return { type, at, value };
}

export function converted({ type: from, at, value }: ScalarTerm, type: ScalarType): ScalarTerm {
  const isSame = from.kind === 'integer' && type.kind === 'integer' && !type.isBool;
  if (from === type || (isSame && from.size === type.size && from.isSigned === type.isSigned))
    return { type, at, value };
  const convert = converter(from, type, refusalAt(at));
  return { type, at, value: (site) => convert(value(site)) };
}

export function memberOf(owner: Term, member: Member, at: number): Term {
  if (owner.member) return { ...owner.member(member), at };
  const { type, bits } = member;
  const [offset, start] = [BigInt(member.offset), owner.place];
  if (!start) throw new ExpressionError('that value has no members', at);
  const place = (site: Site): Location => offsetBy(start(site), offset);
  if (!bits || type.kind !== 'integer') return objectAt(type, at, place);
  const { skipped, width } = bits;
  const cut = type.isSigned ? BigInt.asIntN : BigInt.asUintN;
  // Arithmetic takes a bit-field that fits in an `int` for one.
  const result = width < 32 && type.size >= 4 && !type.enumerators ? INT : type;
  const value = pointing(at, (site) => {
    const bytes = readWhole(site, place(site), Math.ceil((skipped + width) / 8));
    const field = cut(width, bytes.reduceRight((word, byte) => (word << 8n) | BigInt(byte), 0n) >> BigInt(skipped));
    return result.size === 8 ? field : Number(field);
  });
  return { type: result, at, value };
}

function spaceOf({ lane }: Site, place: Location): string | undefined {
  return place.kind === 'memory' ? lane.model.spaces.resolve(place.address, place.space)?.space : undefined;
}

/** The array need not be in memory. An index may leave it, but not its address space. */
export function elementOf(
  { place }: Term,
  { element, count }: ArrayType,
  index: (site: Site) => Scalar,
  at: number,
): Term {
  const size = BigInt(element.size);
  if (!place || !size) throw new ExpressionError(`the size of ${element.name} is not known`, at);
  return objectAt(element, at, (site) => {
    const [start, i] = [place(site), index(site)];
    const found = offsetBy(start, BigInt(i) * size);
    if ((i < 0 || i >= count) && spaceOf(site, found) !== spaceOf(site, start))
      throw new Unavailable("the element is outside the array's memory");
    return found;
  });
}

/** Structures and arrays as an initializer would list them. */
export function formatter(term: Term, depth = 0): (site: Site) => string {
  const { type, at, value } = term;
  if (isScalar(type) && value) return (site) => formatScalar(value(site), type);
  if (type.kind !== 'record' && type.kind !== 'array') throw new ExpressionError(`cannot show ${type.name}`, at);
  if (depth === MAX_DEPTH_SHOWN) return () => '{...}';
  const part = (inner: Term, name = ''): ((site: Site) => string) => {
    const format = inner.type.kind === 'opaque' ? () => `<${inner.type.name}>` : formatter(inner, depth + 1);
    return name ? (site) => `${name} = ${format(site)}` : format;
  };
  const parts =
    type.kind === 'record'
      ? type.members().map((member) => part(memberOf(term, member, at), member.name))
      : Array.from({ length: Math.min(type.count, MAX_ELEMENTS_SHOWN) }, (_, i) =>
          part(elementOf(term, type, () => i, at)),
        );
  if (type.kind === 'array' && type.count !== parts.length) parts.push(() => '...');
  return (site) => `{${parts.map((format) => format(site)).join(', ')}}`;
}
