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

const HASH_FACTOR = 31;

/** Passes the entries of one function. A library's cubin has millions, and few belong to a variable. */
function skipEntries(reader: ByteReader, section: Buffer): void {
  const count = reader.number(4);
  let at = reader.position;
  for (let i = 0; i < count && at <= section.length; i++) {
    at += BEFORE_NAME;
    while (section[at]) at++;
    at += 1 + AFTER_NAME;
  }
  reader.skip(at - reader.position);
}

/** Where the entries of each PTX register of one function are. It is a hash table, since most names are never needed. */
class EntryIndex {
  private readonly offsets: Int32Array;
  /** One more than the number of the bucket's last entry, and of the one before each entry. */
  private readonly last: Int32Array;
  private readonly previous: Int32Array;

  constructor(
    private readonly section: Buffer,
    start: number,
  ) {
    const count = section.readUInt32LE(start);
    const offsets = new Int32Array(count);
    const last = new Int32Array(count + 1);
    const previous = new Int32Array(count);
    for (let i = 0, at = start + 4; i < count; i++) {
      offsets[i] = at;
      let hash = 0;
      for (at += BEFORE_NAME; section[at]; at++) hash = (hash * HASH_FACTOR + (section[at] as number)) & 0xffffff;
      at += 1 + AFTER_NAME;
      previous[i] = last[hash % last.length] as number;
      last[hash % last.length] = i + 1;
    }
    [this.offsets, this.last, this.previous] = [offsets, last, previous];
  }

  find(name: string): number[] {
    const { section, offsets, last, previous } = this;
    let hash = 0;
    for (let i = 0; i < name.length; i++) hash = (hash * HASH_FACTOR + name.charCodeAt(i)) & 0xffffff;
    const found: number[] = [];
    for (let next = last[hash % last.length] as number; next > 0; next = previous[next - 1] as number) {
      const at = offsets[next - 1] as number;
      let same = 0;
      while (same < name.length && section[at + BEFORE_NAME + same] === name.charCodeAt(same)) same++;
      if (same === name.length && section[at + BEFORE_NAME + same] === 0) found.push(at);
    }
    return found.reverse();
  }
}

type Span = readonly [name: number, entries: number, end: number];

/** Throws FormatError where it is damaged. */
export class RegisterMap {
  /** Those that have been passed so far. */
  private readonly functions = new Map<string, Span>();
  private passed = 0;
  /** What has ended the scan. Finding it again may take a pass over the whole section. */
  private damage?: unknown;

  constructor(private readonly section: Buffer) {}

  /** The section as it would be with these functions alone. */
  excerpt(symbols: readonly string[]): Buffer {
    const spans = symbols.map((symbol) => this.spanOf(symbol)).filter((span) => span !== undefined);
    return Buffer.concat(spans.map(([start, , end]) => this.section.subarray(start, end)));
  }

  private spanOf(symbol: string): Span | undefined {
    const { section, functions } = this;
    while (this.passed < section.length && !functions.has(symbol)) this.passFunction();
    return functions.get(symbol);
  }

  private passFunction(): void {
    if (this.damage) throw this.damage;
    try {
      const reader = new ByteReader(this.section, this.passed);
      const [start, name, entries] = [reader.position, reader.string(), reader.position];
      skipEntries(reader, this.section);
      this.passed = reader.position;
      this.functions.set(name, [start, entries, reader.position]);
    } catch (error) {
      this.damage = error;
      throw error;
    }
  }

  /** By its symbol. `code` is the function's own. */
  ofFunction(symbol: string, code: Buffer): FunctionRegisters | undefined {
    const { section } = this;
    const [, start] = this.spanOf(symbol) ?? [];
    if (start === undefined) return undefined;
    let entries: EntryIndex | undefined;
    const known = new Map<string, readonly Residence[]>();
    const read: FunctionRegisters = (name) => {
      entries ??= new EntryIndex(section, start);
      const residences = entries.find(name).map((at): Residence => {
        const reader = new ByteReader(section, at + BEFORE_NAME + name.length + 1);
        const place = reader.number(4);
        const start = reader.number(4);
        return {
          word: (section[at] as number) & 3,
          place,
          start,
          end: reader.number(4) + INSTRUCTION_SIZE,
          startsWithWrite: mayWrite(code[start + DESTINATION_BYTE], place),
        };
      });
      return name.startsWith('%rs') ? withoutEarlyStarts(residences, code) : residences;
    };
    return (name) => known.get(name) ?? (known.set(name, read(name)).get(name) as Residence[]);
  }
}

/** A wide result fills an aligned pair of registers, or four. A place in memory is written by a store. */
function mayWrite(destination: number | undefined, place: number): boolean {
  const kind = place >>> 24;
  const register = (place & 0xffffff) >> (kind === PLACE.half || kind === PLACE.uniformHalf ? 1 : 0);
  return (
    kind === PLACE.local ||
    kind === PLACE.spilled ||
    destination === register ||
    destination === (register & ~1) ||
    destination === (register & ~3)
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
