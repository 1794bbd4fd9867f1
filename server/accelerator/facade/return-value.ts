import { AT } from '../../../debuginfo/dwarf/constants';
import { attribute, type Entry } from '../../../debuginfo/dwarf/model';
import { type Scalar, scalarsOf, sizeOf, typeOf } from '../../../debuginfo/dwarf/types';
import type { Conventions } from '../../../plugins/api';
import { wordBytes } from '../../target/registers';
import { unlessMissing } from '../model/lane';
import type { LaneWindows } from './lane-windows';

const MAX_IN_REGISTERS = 16;
const PASS_BY_REFERENCE = 4n;
export const RETURN_REGISTERS: readonly string[] = ['rax', 'rdx', 'xmm0', 'xmm1'];

const isByReference = (type?: Entry): boolean =>
  type !== undefined && attribute(type, AT.callingConvention, 'constant') === PASS_BY_REFERENCE;

/** Whether the plugin refuses a small result by its type alone. */
export function losesResult(callee: Entry, { returnValue }: Conventions): boolean {
  const type = typeOf(callee);
  const size = sizeOf(type);
  if (!type?.children.length || size > MAX_IN_REGISTERS || isByReference(type)) return false;
  return !unlessMissing(() => returnValue?.(size, scalarsOf(type), () => Buffer.alloc(8)));
}

/** 0 where the value is lost, and the client then says that it cannot read it. */
function largeResultAddress(windows: LaneWindows, size: number, scalars: readonly Scalar[]): bigint {
  const { lane } = windows;
  const { device } = lane.model;
  const result = device.conventions.largeReturnValue?.(size, scalars, (number) => lane.readPart(number), lane.pc);
  if (!result) return 0n;
  if (!Buffer.isBuffer(result)) return windows.clientAddress(device.makePointer(result, lane.id));
  for (const { kind, offset, size: bytes } of scalars) {
    if (kind === 'pointer' && bytes === 8)
      result.writeBigUInt64LE(windows.clientAddress(result.readBigUInt64LE(offset)), offset);
  }
  return windows.showResult(result);
}

/**
 * The result of a function that has just returned, in the registers where an x86-64 one would have left it, so that
 * `finish` prints it. For a larger result that is its address, in `rax`.
 */
export function returnRegisters(windows: LaneWindows, callee: Entry): Map<string, Buffer> {
  const { lane } = windows;
  const registers = new Map<string, Buffer>();
  const type = typeOf(callee);
  const size = sizeOf(type);
  const { returnValue } = lane.model.device.conventions;
  if (isByReference(type) || size > MAX_IN_REGISTERS) {
    return registers.set(
      'rax',
      wordBytes(largeResultAddress(windows, size, isByReference(type) ? [] : scalarsOf(type))),
    );
  }
  if (!returnValue || size === 0) return registers;
  const scalars = scalarsOf(type);
  const value = Buffer.concat([returnValue(size, scalars, (number) => lane.readPart(number))], MAX_IN_REGISTERS);
  const [integers, floats] = [RETURN_REGISTERS.slice(0, 2), RETURN_REGISTERS.slice(2)];
  for (let at = 0; at < size; at += 8) {
    const kinds = scalars
      .filter(({ offset, size: bytes }) => offset < at + 8 && offset + bytes > at)
      .map(({ kind }) => kind);
    const word = value.readBigUInt64LE(at);
    const isFloat = kinds.length > 0 && kinds.every((kind) => kind === 'float');
    const name = (isFloat ? floats : integers).shift() as string;
    registers.set(name, wordBytes(kinds[0] === 'pointer' ? windows.clientAddress(word) : word, isFloat ? 16 : 8));
  }
  return registers;
}
