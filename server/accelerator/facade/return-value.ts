import type { Entry } from '../../../debuginfo/dwarf/model';
import { scalarsOf, sizeOf, typeOf } from '../../../debuginfo/dwarf/types';
import { wordBytes } from '../../target/registers';
import type { LaneWindows } from './lane-windows';

const MAX_IN_REGISTERS = 16;
export const RETURN_REGISTERS: readonly string[] = ['rax', 'rdx', 'xmm0', 'xmm1'];

/**
 * The result of a function that has just returned, in the registers where an x86-64 one would have left it, so that
 * `finish` prints it. For a larger result `rax` stays 0, and the client says that it cannot read the value.
 */
export function returnRegisters(windows: LaneWindows, callee: Entry): Map<string, Buffer> {
  const { lane } = windows;
  const registers = new Map<string, Buffer>();
  const type = typeOf(callee);
  const size = sizeOf(type);
  const { returnValue } = lane.model.device.conventions;
  if (!returnValue || size === 0 || size > MAX_IN_REGISTERS) return registers;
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
