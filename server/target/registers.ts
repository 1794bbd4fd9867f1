export interface RegisterInfo {
  readonly name: string;
  /** What `Registers` calls it. The dialects give some names to values of different shapes. */
  readonly key: string;
  readonly size: number;
  /** A type of gdb's target descriptions. */
  readonly type: string;
  /** gdb's feature name, or lldb's register set. */
  readonly set: string;
  /** gdb's group, where the type does not imply it. */
  readonly group?: string;
  readonly dwarf?: number;
  /** lldb's role for it: pc, sp, fp, flags, tp or argN. */
  readonly generic?: string;
  /** The names of registers whose values change when this one is written. */
  readonly overlaps?: readonly string[];
  /** It is a part of another register, and has no key of its own in `Registers`. */
  readonly sliceOf?: { readonly key: string; readonly offset: number };
  /** Left out of `g` and `G`, and read one at a time. */
  readonly onDemand?: boolean;
}

export interface Registers {
  readonly pc: bigint;
  /** Undefined where this thread has no such register. */
  read(key: string): Buffer | undefined;
  /** The same as hex digits, where that is quicker. */
  readHex?(key: string): string | undefined;
  /** Those of a list that is asked for again and again, joined. `other` gives the digits of one that is not quick. */
  readAllHex?(infos: readonly RegisterInfo[], other: (info: RegisterInfo) => string): string;
  write(key: string, bytes: Buffer): void;
  /** Returns a function that puts every register back. */
  save(): () => void;
}

const WORD = new BigUint64Array(1);
const WORD_BYTES = new Uint8Array(WORD.buffer);

export function hexOf(registers: Registers, key: string): string | undefined {
  return registers.readHex ? registers.readHex(key) : registers.read(key)?.toString('hex');
}

export function wordBytes(value: bigint, size = 8): Buffer {
  // From the pool, since a view of a small buffer of its own costs a real allocation.
  const bytes = Buffer.allocUnsafe(size);
  WORD[0] = value;
  for (let i = 0; i < size; i++) bytes[i] = WORD_BYTES[i] ?? 0;
  return bytes;
}

/** The low 64 bits, without sign. */
export function wordValue(bytes: Buffer): bigint {
  return (bytes.length >= 8 ? bytes : Buffer.concat([bytes], 8)).readBigUInt64LE();
}
