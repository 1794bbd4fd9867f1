/** Takes a number apart without BigInt arithmetic, each step of which allocates. */
const WORD = new BigUint64Array(1);
const [HALVES, BYTES] = [new Uint32Array(WORD.buffer), new Uint8Array(WORD.buffer)];

/** A growing little-endian buffer. */
export class ByteWriter {
  length = 0;
  /** From the pool: there is a writer for each expression. Every byte is written before it counts. */
  private buffer = Buffer.allocUnsafe(64);

  u8(value: number): this {
    const at = this.length < this.buffer.length ? this.length++ : this.reserve(1);
    this.buffer[at] = value;
    return this;
  }

  /** Keeps the low `size` bytes, so negative values are written in two's complement. */
  integer(value: number | bigint, size: number): this {
    this.patch(this.reserve(size), value, size);
    return this;
  }

  patch(at: number, value: number | bigint, size: number): void {
    if (typeof value === 'bigint') WORD[0] = value;
    else {
      HALVES[0] = value;
      HALVES[1] = size > 4 ? Math.floor(value / 2 ** 32) : 0;
    }
    const { buffer } = this;
    for (let i = 0; i < size; i++) buffer[at + i] = BYTES[i] as number;
  }

  uleb(value: number | bigint): this {
    if (value >= 0 && value < 0x80) return this.u8(Number(value));
    if (value > 0 && value < 2 ** 31) return this.u8((Number(value) & 0x7f) | 0x80).uleb(Number(value) >> 7);
    let rest = BigInt(value);
    for (; rest >= 0x80n; rest >>= 7n) this.u8(Number(rest & 0x7fn) | 0x80);
    return this.u8(Number(rest));
  }

  sleb(value: number | bigint): this {
    if (value >= -0x40 && value < 0x40) return this.u8(Number(value) & 0x7f);
    if (value > -(2 ** 31) && value < 2 ** 31) return this.u8((Number(value) & 0x7f) | 0x80).sleb(Number(value) >> 7);
    let rest = BigInt(value);
    for (; rest >= 0x40n || rest < -0x40n; rest >>= 7n) this.u8(Number(rest & 0x7fn) | 0x80);
    return this.u8(Number(rest & 0x7fn));
  }

  bytes(bytes: Uint8Array): this {
    const at = this.reserve(bytes.length);
    this.buffer.set(bytes, at);
    return this;
  }

  string(text: string): this {
    // UTF-8 takes at most three bytes for each code unit.
    const at = this.reserve(3 * text.length);
    this.length = at + this.buffer.write(text, at);
    return this.u8(0);
  }

  /** Pads with zeros. */
  align(multiple: number): this {
    while (this.length % multiple !== 0) this.u8(0);
    return this;
  }

  /** Writes what `body` writes, after its length in four bytes. */
  sized(body: () => void): this {
    const at = this.reserve(4);
    body();
    this.patch(at, this.length - at - 4, 4);
    return this;
  }

  finish(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  private reserve(size: number): number {
    const at = this.length;
    this.length += size;
    if (this.length > this.buffer.length) {
      const larger = Buffer.allocUnsafe(2 * this.length);
      larger.set(this.buffer);
      this.buffer = larger;
    }
    return at;
  }
}

/** A string section that holds each string once. Offset 0 is the empty string. */
export class StringTable {
  private readonly out = new ByteWriter();
  private readonly offsets = new Map([['', 0]]);

  /** It starts with so many zeros. */
  constructor(lead = 1) {
    this.out.bytes(Buffer.alloc(lead));
  }

  add(text: string): number {
    let offset = this.offsets.get(text);
    if (offset === undefined) {
      offset = this.out.length;
      this.offsets.set(text, offset);
      this.out.string(text);
    }
    return offset;
  }

  finish(): Buffer {
    return this.out.finish();
  }
}
