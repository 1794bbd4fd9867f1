// The mock device's registers, spaces and calling convention (RISC-V's LP64F).
import type { AddressSpace, Conventions, DeviceRegister } from '../api';

const numbered = (prefix: string, first: number, last: number): string[] =>
  Array.from({ length: last - first + 1 }, (_, i) => `${prefix}${first + i}`);

/** By DWARF number, which is also the debug API's. */
export const REGISTER_NAMES: readonly string[] = [
  ...['zero', 'ra', 'sp', 'gp', 'tp', 't0', 't1', 't2', 's0', 's1'],
  ...[...numbered('a', 0, 7), ...numbered('s', 2, 11), ...numbered('t', 3, 6)],
  ...[
    ...numbered('ft', 0, 7),
    'fs0',
    'fs1',
    ...numbered('fa', 0, 7),
    ...numbered('fs', 2, 11),
    ...numbered('ft', 8, 11),
  ],
];
export const FIRST_FLOAT = 32;
const [A0, A1, FA0, FA1] = [10, 11, 42, 43];

export const REGISTERS: readonly DeviceRegister[] = REGISTER_NAMES.map((name, number) =>
  number < FIRST_FLOAT ? { name, size: 8, type: 'integer' } : { name, size: 4, type: 'float' },
);

/** In the debug API's order, which counts from 1. */
export const SPACES: readonly AddressSpace[] = [
  { name: 'global', scope: 'device' },
  { name: 'constant', scope: 'device' },
  { name: 'param', scope: 'launch' },
  { name: 'shared', scope: 'block' },
  { name: 'local', scope: 'lane' },
];

export const CONVENTIONS: Conventions = {
  instructionAlignment: 4,
  stackPointer: 2,
  isCharUnsigned: true,
  registerName: (number) => REGISTER_NAMES[number],
  isPreserved: (number) => /^(zero|[gt]p|f?s\d+)$/.test(REGISTER_NAMES[number] ?? ''),
  isKernel: (_, section) => section.name === '.kernels',

  widen(value, isSigned, number) {
    if (number >= FIRST_FLOAT) return value;
    // Even an unsigned 32-bit value is kept sign-extended.
    const isNegative = (isSigned || value.length === 4) && value.readInt8(value.length - 1) < 0;
    return Buffer.concat([value, Buffer.alloc(8 - value.length, isNegative ? 0xff : 0)]);
  },

  returnValue(size, scalars, register) {
    const isFloat = scalars.map(({ kind, size: bytes }) => kind === 'float' && bytes === 4);
    const usesFloatRegisters =
      scalars.length <= 2 && isFloat.includes(true) && scalars.every(({ kind }, i) => isFloat[i] || kind === 'integer');
    if (!usesFloatRegisters) return Buffer.concat([register(A0), register(A1)], size);
    const value = Buffer.alloc(size);
    const floatRegisters = [FA0, FA1];
    for (const [i, scalar] of scalars.entries()) {
      register((isFloat[i] && floatRegisters.shift()) || A0).copy(value, scalar.offset, 0, scalar.size);
    }
    return value;
  },
};
