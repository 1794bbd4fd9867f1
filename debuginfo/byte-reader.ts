import { FormatError } from './errors';

const MAX_LEB_BYTES = 19;
const SAFE_LEB_BITS = 49;
/** Puts a number together without BigInt arithmetic, each step of which allocates. */
const WORD = new BigUint64Array(1);
const HALVES = new Uint32Array(WORD.buffer);

/** Buffer's own is slower, since it takes strings too. */
const { indexOf } = Uint8Array.prototype;

function uint32At(bytes: Buffer, at: number): number {
  const low = (bytes[at] as number) | ((bytes[at + 1] as number) << 8) | ((bytes[at + 2] as number) << 16);
  return low + (bytes[at + 3] as number) * 2 ** 24;
}

/** A little-endian cursor that throws FormatError past its end. */
export class ByteReader {
  constructor(
    private readonly buffer: Buffer,
    public position = 0,
    private readonly end = buffer.length,
  ) {}

  get atEnd(): boolean {
    return this.position >= this.end;
  }

  /** Moves past `size` bytes and returns where they start. */
  skip(size: number): number {
    const start = this.position;
    if (!(size >= 0 && start >= 0 && start + size <= this.end)) throw new FormatError('the data ends too soon');
    this.position += size;
    return start;
  }

  /** A reader of the next `size` bytes, with the same positions. */
  take(size: number): ByteReader {
    return new ByteReader(this.buffer, this.skip(size), this.position);
  }

  bytes(size: number = this.end - this.position): Buffer {
    return this.buffer.subarray(this.skip(size), this.position);
  }

  u8(): number {
    const isInside = this.position < this.end && this.position >= 0;
    return this.buffer[isInside ? this.position++ : this.skip(1)] as number;
  }

  /** For sizes and offsets, which fit a number. */
  number(size: number): number {
    if (size === 4) return uint32At(this.buffer, this.skip(4));
    if (size === 8) return uint32At(this.buffer, this.skip(8)) + uint32At(this.buffer, this.position - 4) * 2 ** 32;
    return size > 6 ? Number(this.unsigned(size)) : this.buffer.readUIntLE(this.skip(size), size);
  }

  unsigned(size: number): bigint {
    if (size === 8) {
      HALVES[0] = uint32At(this.buffer, this.skip(8));
      HALVES[1] = uint32At(this.buffer, this.position - 4);
      return WORD[0] as bigint;
    }
    if (size < 1 || size > 6) throw new FormatError(`unsupported integer size ${size}`);
    return BigInt(this.number(size));
  }

  signed(size: number): bigint {
    return BigInt.asIntN(8 * size, this.unsigned(size));
  }

  uleb(): number {
    const first = this.u8();
    if (first < 0x80) return first;
    const second = this.u8();
    if (second < 0x80) return (first & 0x7f) | (second << 7);
    const third = this.u8();
    if (third < 0x80) return (first & 0x7f) | ((second & 0x7f) << 7) | (third << 14);
    this.position -= 3;
    return Number(this.bigLeb(false));
  }

  sleb(): number {
    const first = this.u8();
    if (first < 0x80) return first < 0x40 ? first : first - 0x80;
    const second = this.u8();
    if (second < 0x80) return (((first & 0x7f) | (second << 7)) << 18) >> 18;
    this.position -= 2;
    return Number(this.bigLeb(true));
  }

  bigLeb(signed: boolean): bigint {
    const first = this.u8();
    if (first < 0x80) return BigInt(signed && first >= 0x40 ? first - 0x80 : first);
    this.position--;
    let value = 0n;
    let bits = 7;
    // Most fit a number, which is much quicker.
    for (let low = 0; bits <= SAFE_LEB_BITS; bits += 7) {
      const byte = this.u8();
      low += (byte & 0x7f) * 2 ** (bits - 7);
      if (byte < 0x80) return BigInt(signed && byte >= 0x40 ? low - 2 ** bits : low);
      if (bits === SAFE_LEB_BITS) value = BigInt(low);
    }
    for (; bits <= 7 * MAX_LEB_BYTES; bits += 7) {
      const byte = this.u8();
      value |= BigInt(byte & 0x7f) << BigInt(bits - 7);
      if (byte < 0x80) return signed ? BigInt.asIntN(bits, value) : value;
    }
    throw new FormatError('a LEB128 number is too long');
  }

  /** NUL-terminated. */
  string(): string {
    return this.buffer.toString('utf8', this.skipString(), this.position - 1);
  }

  /** Returns where it starts. */
  skipString(): number {
    return this.skip(indexOf.call(this.buffer, 0, this.position) - this.position + 1 || -1);
  }

  /** A DWARF unit's length field, which also gives the size of offsets inside it. */
  unitLength(): { length: number; offsetSize: number } {
    const length = this.number(4);
    return length === 0xffffffff ? { length: this.number(8), offsetSize: 8 } : { length, offsetSize: 4 };
  }

  /** Enters a DWARF unit. */
  unit(): { body: ByteReader; offsetSize: number } {
    const { length, offsetSize } = this.unitLength();
    return { body: this.take(length), offsetSize };
  }
}
