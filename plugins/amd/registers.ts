// Clients learn registers and spaces before any GPU is known, so these are the names that any of them may have.
// Which of them a wave has, their sizes and their DWARF numbers come from the library.
import { OP } from '../../debuginfo/dwarf/constants';
import { type Expression, operation } from '../../debuginfo/dwarf/model';
import type { AddressSpace, DeviceRegister } from '../api';

/** A lane's part of a vector register. */
export const PART_SIZE = 4;

/** Turns the location of a whole vector into that of this lane's part. */
export const OWN_PART: Expression = [
  operation(OP.pushLane),
  operation(OP.constu, PART_SIZE),
  operation(OP.mul),
  operation(OP.offset),
];

export const isVector = (name: string): boolean => /^[va]\d+$/.test(name);

/** By every version of the calling convention: from s32, v40 and a32 on, every other group of eight. */
export function isCalleeSaved(name: string): boolean {
  const index = Number(name.slice(1)) - (name.startsWith('v') ? 40 : 32);
  return index >= 0 && index % 16 < 8;
}

export function listRegisters(): DeviceRegister[] {
  const numbered = (prefix: string, count: number): string[] => Array.from({ length: count }, (_, i) => prefix + i);
  const sized = (size: number, names: string[]): DeviceRegister[] =>
    names.map((name) => ({ name, size, type: 'integer' }));
  return [
    ...sized(8, ['pc', 'exec', 'vcc', 'flat_scratch']),
    ...sized(4, ['m0', 'status', 'mode', 'trapsts', ...numbered('s', 106)]),
    ...sized(PART_SIZE, [...numbered('v', 256), ...numbered('a', 256)]),
  ];
}

/** By the library's names. `local` is the LDS. */
export const SPACES: readonly AddressSpace[] = [
  { name: 'global', scope: 'device' },
  { name: 'local', scope: 'block' },
  { name: 'private_lane', scope: 'lane' },
  { name: 'private_wave', scope: 'wave' },
];
