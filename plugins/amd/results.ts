// Where a function leaves its result: in vector registers from v0 on, or else where its caller has told it in v0.
import { Unavailable } from '../../debuginfo/dwarf/location';
import type { Scalar } from '../../debuginfo/dwarf/types';
import type { SpaceAddress } from '../api';
import { FRAME_BASES, ZERO } from './entry-values';
import type { Module } from './modules';
import { PART_SIZE } from './registers';

const MOST_RESULT_REGISTERS = 16;

/** This lane's part of a register. */
export type ReadRegister = (name: string) => Buffer;

const overlap = (scalars: readonly Scalar[]): boolean =>
  scalars.some(
    ({ offset }, i) => i > 0 && offset < (scalars[i - 1] as Scalar).offset + (scalars[i - 1] as Scalar).size,
  );

/** A union is laid out as its most aligned member, and the bytes after that each get a register. */
function isFilledWithWords(size: number, scalars: readonly Scalar[]): boolean {
  const widest = Math.max(...scalars.map((scalar) => scalar.size));
  const offsets = new Set(scalars.flatMap((scalar) => (scalar.size === widest ? scalar.offset : [])));
  return offsets.size * widest === size && scalars.every((scalar) => scalar.size >= PART_SIZE);
}

/** A small aggregate is packed, and in a larger one each member starts a register. Undefined if the type does not tell. */
function membersOf(size: number, scalars: readonly Scalar[]): readonly Pick<Scalar, 'offset' | 'size'>[] | undefined {
  const packed = [{ offset: 0, size }];
  if (size <= 8) return packed;
  if (scalars.some(({ isBitField }) => isBitField)) return undefined;
  if (!overlap(scalars)) return scalars;
  return isFilledWithWords(size, scalars) ? packed : undefined;
}

export function resultInRegisters(size: number, scalars: readonly Scalar[], read: ReadRegister): Buffer {
  const value = Buffer.alloc(size);
  const members = membersOf(size, scalars);
  if (!members) throw new Unavailable('the type does not tell which registers hold the result');
  let next = 0;
  for (const { offset, size: bytes } of members) {
    for (let at = 0; at < bytes; at += PART_SIZE) read(`v${next++}`).copy(value, offset + at, 0, bytes - at);
  }
  return value;
}

/** The callee does not return the address, so it is what the caller's code has put into v0, if that can be followed. */
function resultInMemory(module: Module, returnAddress: bigint, read: ReadRegister): SpaceAddress | undefined {
  const [, call] = module.lookBack(returnAddress, 2);
  const pointer = call && module.valuesAt(call.address)?.get({ register: 'v0' });
  if (pointer?.origin === ZERO) return { space: 'private_lane', address: BigInt(pointer.addend >>> 0) };
  const base =
    pointer && FRAME_BASES.includes(pointer.origin) && module.valuesAt(returnAddress)?.findBase(pointer.origin);
  if (!pointer || !base || !('register' in base.place) || base.place.lane !== undefined) return undefined;
  const { isScaled, lanes } = module.stackModel;
  const frame = (read(base.place.register).readUInt32LE() - base.addend) / (isScaled ? lanes : 1);
  return { space: 'private_lane', address: BigInt(frame + pointer.addend) };
}

export function largeResult(
  size: number,
  scalars: readonly Scalar[],
  read: ReadRegister,
  caller: Module,
  returnAddress: bigint,
): Buffer | SpaceAddress | undefined {
  const words = (bytes: number): number => Math.ceil(bytes / PART_SIZE);
  const registers = scalars.reduce((sum, scalar) => sum + words(scalar.size), 0);
  if (scalars.length === 0 || words(size) > 2 * MOST_RESULT_REGISTERS)
    return resultInMemory(caller, returnAddress, read);
  // For a union or bit-fields, or many narrow members, the scalars do not tell what the compiler has done.
  if (overlap(scalars) || scalars.some(({ isBitField }) => isBitField)) return undefined;
  if (registers <= MOST_RESULT_REGISTERS) return resultInRegisters(size, scalars, read);
  return scalars.every((scalar) => scalar.size >= PART_SIZE) ? resultInMemory(caller, returnAddress, read) : undefined;
}
