// .nv_debug_info_reg_sass: where each PTX register is kept, over which instructions.
import { ByteReader } from '../../../debuginfo/byte-reader';
import { INSTRUCTION_SIZE } from '../machine';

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

/** DWARF names a PTX register by a number whose bytes spell it. Undefined for a real register's number. */
export function ptxName(number: bigint): string | undefined {
  const name = Buffer.from(number.toString(16), 'hex').toString('latin1');
  return name.startsWith('%') ? name : undefined;
}
