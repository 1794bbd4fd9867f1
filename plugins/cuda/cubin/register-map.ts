// .nv_debug_info_reg_sass: where each PTX register is kept, over which instructions.
import { ByteReader } from '../../../debuginfo/byte-reader';
import { INSTRUCTION_SIZE, REGISTER_FILES } from '../machine';

/** The kinds of place besides whole registers. */
export const PLACE = { half: 0x04, local: 0x06, spilled: 0x07, uniformHalf: 0x0a } as const;
/** Of an instruction: the number of the register that it writes. */
const DESTINATION_BYTE = 2;

export interface Residence {
  /** Which 32 bits of the PTX register. */
  readonly word: number;
  /** The top byte is the kind of place. */
  readonly place: number;
  /** Offsets in the function. `end` is the first that is not covered. */
  readonly start: number;
  readonly end: number;
}

/** By the name of a PTX register, such as `%r10`. */
export type FunctionRegisters = ReadonlyMap<string, readonly Residence[]>;

/** By the function's symbol. */
export function readRegisterMap(section: Buffer): Map<string, FunctionRegisters> {
  const functions = new Map<string, FunctionRegisters>();
  for (const reader = new ByteReader(section); !reader.atEnd; ) {
    const registers = new Map<string, Residence[]>();
    functions.set(reader.string(), registers);
    for (let left = reader.number(4); left > 0; left--) {
      const [word, name] = [reader.number(4) & 3, reader.string()];
      const [place, start, last] = [reader.number(4), reader.number(4), reader.number(4)];
      const residences = registers.get(name) ?? [];
      residences.push({ word, place, start, end: last + INSTRUCTION_SIZE });
      registers.set(name, residences);
    }
  }
  return functions;
}

/**
 * A 16-bit value is written by merging it into a register, which to the compiler is a use of the old contents. So the map
 * has it there from long before. This moves such residences to after the first instruction that writes their register.
 */
export function withoutEarlyStarts(registers: FunctionRegisters, code: Buffer): FunctionRegisters {
  const firstWrite = (residences: readonly Residence[], register: number): number => {
    for (const { start, end } of residences.toSorted((a, b) => a.start - b.start)) {
      for (let at = start; at < end; at += INSTRUCTION_SIZE) if (code[at + DESTINATION_BYTE] === register) return at;
    }
    return -INSTRUCTION_SIZE;
  };
  const settle = (residence: Residence, _: number, all: readonly Residence[]): Residence => {
    const [kind, number] = [residence.place >>> 24, residence.place & 0xffffff];
    if (kind !== REGISTER_FILES.R.kind && kind !== PLACE.half) return residence;
    const sameRegister = all.filter(({ place }) => place === residence.place);
    const written = firstWrite(sameRegister, kind === PLACE.half ? number >> 1 : number);
    return written > residence.start ? { ...residence, start: written + INSTRUCTION_SIZE } : residence;
  };
  return new Map(Array.from(registers, ([name, all]) => [name, name.startsWith('%rs') ? all.map(settle) : all]));
}

/** DWARF names a PTX register by a number whose bytes spell it. Undefined for a real register's number. */
export function ptxName(number: bigint): string | undefined {
  const name = Buffer.from(number.toString(16), 'hex').toString('latin1');
  return name.startsWith('%') ? name : undefined;
}
