// What must be read before a unit's entries can be.
import { ByteReader } from '../byte-reader';
import { FormatError } from '../errors';
import { FORM } from './constants';
import type { Encoding } from './unit';

const UNIT_TYPE = { compile: 1, partial: 3, skeleton: 4, split: 5 };

interface UnitHeader {
  readonly encoding: Encoding;
  readonly abbreviations: number;
  /** What a skeleton and its split unit share. */
  readonly splitId?: bigint;
}

export interface Abbreviation {
  readonly tag: number;
  readonly hasChildren: boolean;
  readonly attributes: readonly { name: number; form: number; implicit: bigint }[];
}

export function readAbbreviations(reader: ByteReader): Map<number, Abbreviation> {
  const table = new Map<number, Abbreviation>();
  for (let code = reader.uleb(); code !== 0; code = reader.uleb()) {
    const [tag, hasChildren] = [reader.uleb(), reader.u8() !== 0];
    const attributes = [];
    for (let name = reader.uleb(), form = reader.uleb(); name !== 0; name = reader.uleb(), form = reader.uleb()) {
      attributes.push({ name, form, implicit: form === FORM.implicitConstant ? reader.bigLeb(true) : 0n });
    }
    table.set(code, { tag, hasChildren, attributes });
  }
  return table;
}

export function readUnitHeader(body: ByteReader, offsetSize: number): UnitHeader {
  const version = body.number(2);
  if (version < 2 || version > 5) throw new FormatError(`unsupported DWARF version ${version}`);
  if (version < 5) {
    const abbreviations = body.number(offsetSize);
    return { abbreviations, encoding: { version, offsetSize, addressSize: body.u8() } };
  }
  const [type, addressSize, abbreviations] = [body.u8(), body.u8(), body.number(offsetSize)];
  if (!Object.values(UNIT_TYPE).includes(type)) throw new FormatError('DWARF type units are not supported');
  const splitId = type >= UNIT_TYPE.skeleton ? body.unsigned(8) : undefined;
  return { abbreviations, splitId, encoding: { version, offsetSize, addressSize } };
}

/** Reads a part of a section. */
export type Pieces = (offset: number, length: number) => Buffer;
const MAX_LENGTH_FIELD = 12;

/** With its length field. */
export function unitSize(pieces: Pieces, offset: number): number {
  const reader = new ByteReader(pieces(offset, MAX_LENGTH_FIELD));
  return reader.unitLength().length + reader.position;
}

export function unitSizes(pieces: Pieces, sectionSize: number): number[] {
  const sizes: number[] = [];
  for (let at = 0; at < sectionSize; at += sizes.at(-1) as number) sizes.push(unitSize(pieces, at));
  return sizes;
}
