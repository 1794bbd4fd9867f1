// .nv_debug_info_reg_sass: where each PTX register is kept, over which instructions.
import { ByteReader } from '../../../debuginfo/byte-reader';
import { INSTRUCTION_SIZE, REGISTER_FILES } from '../machine';

export const REGISTER_MAP = '.nv_debug_info_reg_sass';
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
  /** The instruction at `start` seems to write the place, which until then holds something else. */
  readonly startsWithWrite: boolean;
}

/** An entry is a word, the name of a PTX register, and three more words. */
const [BEFORE_NAME, AFTER_NAME] = [4, 12];

/** The residences of a PTX register, such as `%r10`, in one function. */
export type FunctionRegisters = (name: string) => readonly Residence[];

/** Passes the entries of one function. A library's cubin has millions, and few belong to a variable. */
function skipEntries(reader: ByteReader, section: Buffer, found?: (at: number, nameEnd: number) => void): void {
  for (let left = reader.number(4); left > 0; left--) {
    const at = reader.position;
    let end = at + BEFORE_NAME;
    while (section[end]) end++;
    reader.skip(end + 1 + AFTER_NAME - at);
    found?.(at, end);
  }
}

/** Where the entries of each PTX register of one function are. */
function indexEntries(section: Buffer, start: number): Map<string, number[]> {
  const entries = new Map<string, number[]>();
  skipEntries(new ByteReader(section, start), section, (at, nameEnd) => {
    const name = section.toString('latin1', at + BEFORE_NAME, nameEnd);
    if (!entries.get(name)?.push(at)) entries.set(name, [at]);
  });
  return entries;
}

export class RegisterMap {
  /** Where each function's name, entries and end are. */
  private readonly functions = new Map<string, readonly [name: number, entries: number, end: number]>();

  constructor(private readonly section: Buffer) {
    for (const reader = new ByteReader(section); !reader.atEnd; ) {
      const [start, symbol, entries] = [reader.position, reader.string(), reader.position];
      skipEntries(reader, section);
      this.functions.set(symbol, [start, entries, reader.position]);
    }
  }

  /** The section as it would be with these functions alone. */
  excerpt(symbols: readonly string[]): Buffer {
    const spans = symbols.map((symbol) => this.functions.get(symbol)).filter((span) => span !== undefined);
    return Buffer.concat(spans.map(([start, , end]) => this.section.subarray(start, end)));
  }

  /** By its symbol. `code` is the function's own. */
  ofFunction(symbol: string, code: Buffer): FunctionRegisters | undefined {
    const { section } = this;
    const [, start] = this.functions.get(symbol) ?? [];
    if (start === undefined) return undefined;
    let entries: Map<string, number[]> | undefined;
    const known = new Map<string, readonly Residence[]>();
    const read: FunctionRegisters = (name) => {
      entries ??= indexEntries(section, start);
      const residences = (entries.get(name) ?? []).map((at): Residence => {
        const field = (index: number): number => section.readUInt32LE(at + BEFORE_NAME + name.length + 1 + 4 * index);
        return {
          word: section.readUInt32LE(at) & 3,
          place: field(0),
          start: field(1),
          end: field(2) + INSTRUCTION_SIZE,
          startsWithWrite: mayWrite(code[field(1) + DESTINATION_BYTE], field(0)),
        };
      });
      return name.startsWith('%rs') ? withoutEarlyStarts(residences, code) : residences;
    };
    return (name) => known.get(name) ?? (known.set(name, read(name)).get(name) as Residence[]);
  }
}

/** A wide result fills an aligned pair of registers, or four. A place in memory is written by a store. */
function mayWrite(destination: number | undefined, place: number): boolean {
  const [kind, number] = [place >>> 24, place & 0xffffff];
  const register = kind === PLACE.half || kind === PLACE.uniformHalf ? number >> 1 : number;
  return (
    kind === PLACE.local ||
    kind === PLACE.spilled ||
    [register, register & ~1, register & ~3].includes(destination ?? -1)
  );
}

/**
 * A 16-bit value is written by merging it into a register, which to the compiler is a use of the old contents. So the map
 * has it there from long before. This moves such residences to after the first instruction that writes their register.
 */
function withoutEarlyStarts(all: readonly Residence[], code: Buffer): Residence[] {
  const firstWrite = (residences: readonly Residence[], register: number): number => {
    for (const { start, end } of residences.toSorted((a, b) => a.start - b.start)) {
      for (let at = start; at < end; at += INSTRUCTION_SIZE) if (code[at + DESTINATION_BYTE] === register) return at;
    }
    return -INSTRUCTION_SIZE;
  };
  return all.map((residence) => {
    const [kind, number] = [residence.place >>> 24, residence.place & 0xffffff];
    if (kind !== REGISTER_FILES.R.kind && kind !== PLACE.half) return residence;
    const sameRegister = all.filter(({ place }) => place === residence.place);
    const written = firstWrite(sameRegister, kind === PLACE.half ? number >> 1 : number);
    return written > residence.start
      ? { ...residence, start: written + INSTRUCTION_SIZE, startsWithWrite: false }
      : residence;
  });
}

/** DWARF names a PTX register by a number whose bytes spell it. Undefined for a real register's number. */
export function ptxName(number: bigint): string | undefined {
  let name = '';
  for (let rest = number; rest > 0n; rest >>= 8n) name = String.fromCharCode(Number(rest & 0xffn)) + name;
  return name.startsWith('%') ? name : undefined;
}
