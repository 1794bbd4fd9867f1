// Where a value is, in the general form that heterogeneous debugging needs: any place can be entered at an offset, and
// be part of another. Sizes and offsets are whole bytes.
import { FormatError } from '../errors';

/** A register that no callee saved, a frame that cannot be found, or a value that the compiler has not kept. */
export class Unavailable extends Error {}

export interface Part {
  readonly location: Location;
  readonly size: number;
}

/** `space` is a DWARF address space; without it the address is an ordinary pointer. */
export type MemoryLocation = { readonly kind: 'memory'; readonly address: bigint; readonly space?: bigint };

export type Location =
  | MemoryLocation
  | { readonly kind: 'register'; readonly number: number; readonly offset?: number }
  | { readonly kind: 'value'; readonly bytes: Buffer }
  | { readonly kind: 'composite'; readonly parts: readonly Part[] }
  | { readonly kind: 'undefined' };

/** A part that is not made of others. */
export type PlainPart = Part & { readonly location: Exclude<Location, { kind: 'composite' }> };

export function valueLocation(value: bigint): Location {
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeBigUInt64LE(BigInt.asUintN(64, value));
  return { kind: 'value', bytes };
}

export const toWord = (bytes: Buffer): bigint =>
  (bytes.length >= 8 ? bytes : Buffer.concat([bytes], 8)).readBigUInt64LE();

export function offsetBy(location: Location, bytes: bigint): Location {
  if (location.kind === 'undefined' || bytes === 0n) return location;
  if (location.kind === 'memory') return { ...location, address: BigInt.asUintN(64, location.address + bytes) };
  let offset = Number(bytes) + (location.kind === 'register' ? (location.offset ?? 0) : 0);
  if (offset < 0) throw new FormatError('a DWARF location starts before its storage');
  if (location.kind === 'register') return { ...location, offset };
  if (location.kind === 'value') return { kind: 'value', bytes: location.bytes.subarray(offset) };
  const parts = location.parts.flatMap(({ location: inner, size }) => {
    const skipped = Math.min(offset, size);
    offset -= skipped;
    return skipped === size ? [] : [{ location: offsetBy(inner, BigInt(skipped)), size: size - skipped }];
  });
  return { kind: 'composite', parts };
}

/** The places of the first `size` bytes, in order. */
export function plainParts(location: Location, size: number): PlainPart[] {
  if (location.kind !== 'composite') return [{ location, size }];
  let left = size;
  return location.parts.flatMap((part) => {
    const taken = Math.min(left, part.size);
    left -= taken;
    return taken > 0 ? plainParts(part.location, taken) : [];
  });
}
