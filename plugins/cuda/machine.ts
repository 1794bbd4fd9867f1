// The registers, address spaces and exceptions of NVIDIA's GPUs, live or dumped.
import { constants } from 'node:os';
import type { AddressSpace, DeviceFault, DeviceRegister, Dim3, LaneId } from '../api';

export const INSTRUCTION_SIZE = 16;
export const LANES = 32;

/** `kind` is the top byte of a register's DWARF number. The register after the last of each file is a constant. */
export const REGISTER_FILES = {
  R: { kind: 0x05, count: 255 },
  P: { kind: 0x02, count: 7 },
  UR: { kind: 0x0b, count: 63 },
  UP: { kind: 0x09, count: 7 },
} as const;

export type RegisterFile = keyof typeof REGISTER_FILES;

export interface Register {
  readonly file: RegisterFile;
  readonly index: number;
}

const FILE_NAMES = Object.keys(REGISTER_FILES) as RegisterFile[];

export const REGISTERS: readonly DeviceRegister[] = FILE_NAMES.flatMap((file) =>
  Array.from(
    { length: REGISTER_FILES[file].count },
    (_, i): DeviceRegister => ({ name: file + i, size: 4, type: 'integer' }),
  ),
);

export function parseRegister(name: string): Register | undefined {
  const [, file, index] = /^(U?[RP])(\d+)$/.exec(name) ?? [];
  return file ? { file: file as RegisterFile, index: Number(index) } : undefined;
}

export function dwarfNumber({ file, index }: Register): number {
  return (REGISTER_FILES[file].kind << 24) | index;
}

export function registerOfDwarf(number: number): Register | undefined {
  const file = FILE_NAMES.find((name) => REGISTER_FILES[name].kind === number >>> 24);
  return file && { file, index: number & 0xffffff };
}

/** Callees keep R1, R2, R16 to R31, and every other group of four from R36 on. */
export function isPreserved(number: number): boolean {
  const register = registerOfDwarf(number);
  if (register?.file !== 'R') return false;
  const { index } = register;
  return index === 1 || index === 2 || (index >= 16 && index < 32) || (index >= 36 && (index & 4) !== 0);
}

/** `generic` is whatever a pointer means to one lane. */
export const SPACES: readonly AddressSpace[] = [
  { name: 'global', scope: 'device' },
  { name: 'constant', scope: 'device' },
  { name: 'param', scope: 'launch' },
  { name: 'shared', scope: 'block' },
  { name: 'local', scope: 'lane' },
  { name: 'generic', scope: 'lane' },
];

/** Of the generic addresses that stand for local memory, and of those for shared memory. */
export const WINDOW_SIZE: bigint = 1n << 24n;

/** The values of DW_AT_address_class whose addresses are offsets, not pointers. */
export const ADDRESS_CLASS = { local: 6n, param: 7n, shared: 8n } as const;

export function dim3At(bytes: Buffer, at: number): Dim3 {
  return [bytes.readUInt32LE(at), bytes.readUInt32LE(at + 4), bytes.readUInt32LE(at + 8)];
}

/** The driver gives zeros where there are no clusters. */
export function clusterSizeAt(bytes: Buffer, at: number): Dim3 | undefined {
  return bytes.readUInt32LE(at) === 0 ? undefined : dim3At(bytes, at);
}

/** BAR in any of its forms, or a cluster's UCGABAR_WAIT, as nvdisasm shows them for sm_75 to sm_120. */
export function isBarrier(instruction: Buffer): boolean {
  const opcode = instruction.readUInt16LE() & 0xfff;
  return (opcode & 0x1ff) === 0x11d || opcode === 0xdc7;
}

export function lowestBit(mask: number): number {
  return mask === 0 ? 0 : 31 - Math.clz32(mask & -mask);
}

const { SIGABRT, SIGBUS, SIGILL, SIGSEGV, SIGTRAP } = constants.signals;

// biome-ignore format: a table
const EXCEPTIONS: Readonly<Record<number, readonly [signal: number, words: string]>> = {
  1: [SIGSEGV, 'illegal address'], 2: [SIGSEGV, 'stack overflow'], 3: [SIGSEGV, 'hardware stack overflow'],
  4: [SIGILL, 'illegal instruction'], 5: [SIGSEGV, 'address out of range'], 6: [SIGBUS, 'misaligned address'],
  7: [SIGSEGV, 'wrong address space'], 8: [SIGILL, 'invalid pc'], 9: [SIGSEGV, 'hardware stack overflow'],
  10: [SIGSEGV, 'illegal address'], 11: [SIGBUS, 'misaligned address'], 12: [SIGABRT, 'failed assertion'],
  13: [SIGABRT, 'failed system call'], 14: [SIGSEGV, 'illegal address'],
  15: [SIGBUS, 'system-wide atomic on memory that cannot migrate'], 16: [SIGBUS, 'invalid system-wide atomic'],
  17: [SIGSEGV, 'cluster address out of range'], 18: [SIGSEGV, 'cluster block not present'],
  19: [SIGABRT, 'damaged stack canary'], 20: [SIGSEGV, 'bad tensor memory access'], 21: [SIGABRT, 'tensor memory leak'],
  22: [SIGILL, 'call that needs a newer driver'], 23: [SIGBUS, 'misaligned pc'], 24: [SIGILL, 'pc overflow'],
  25: [SIGILL, 'misaligned register'], 26: [SIGILL, 'illegal instruction encoding'],
  27: [SIGILL, 'illegal instruction parameter'], 28: [SIGILL, 'register out of range'],
  29: [SIGSEGV, 'invalid constant address'], 30: [SIGSEGV, 'MMU fault'], 31: [SIGILL, 'bad barrier arrival'],
  32: [SIGBUS, 'poisoned cluster memory'], 33: [SIGSEGV, 'API stack error'], 34: [SIGSEGV, 'block not present'],
  35: [SIGSEGV, 'stack overflow'],
};

export interface Exception {
  readonly code: number;
  readonly errorPc?: bigint;
  /** The block that a faulting access to a cluster's memory was meant for. */
  readonly targetBlock?: Dim3;
  /** Why the lane only stands for the warp. */
  readonly unknownWarp?: 'has exited' | 'belongs to a lost kernel';
}

export function exceptionFault(lane: LaneId, { code, errorPc, targetBlock, unknownWarp }: Exception): DeviceFault {
  const [signal, words] = EXCEPTIONS[code] ?? [SIGILL, 'unknown exception'];
  const target = targetBlock ? ` for block (${targetBlock})` : '';
  const note = unknownWarp ? ` of a warp that ${unknownWarp}, whose coordinates are unknown,` : '';
  return {
    kind: 'fault',
    lane,
    signal,
    faultPc: errorPc,
    description: `${words} (CUDA exception ${code})${target}${note}`,
  };
}

export function trapFault(lane: LaneId, description = 'trap or breakpoint instruction'): DeviceFault {
  return { kind: 'fault', lane, signal: SIGTRAP, description };
}
