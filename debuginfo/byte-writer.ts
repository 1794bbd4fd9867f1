/** A growing little-endian buffer. */
export class ByteWriter {
  length = 0;
  /** From the pool: there is a writer for each expression. Every byte is written before it counts. */
  private buffer = Buffer.allocUnsafe(64);

  u8(value: number): this {
    const at = this.reserve(1);
    this.buffer[at] = value;
    return this;
  }

  /** Keeps the low `size` bytes, so negative values are written in two's complement. */
  integer(value: number | bigint, size: number): this {
    this.patch(this.reserve(size), value, size);
    return this;
  }

  patch(at: number, value: number | bigint, size: number): void {
    if (size === 4 && typeof value === 'number') return void this.buffer.writeUInt32LE(value >>> 0, at);
    if (size === 2 && typeof value === 'number') return void this.buffer.writeUInt16LE(value & 0xffff, at);
    if (size === 8 && typeof value === 'number') {
      this.buffer.writeUInt32LE(value >>> 0, at);
      return void this.buffer.writeUInt32LE(Math.floor(value / 2 ** 32) >>> 0, at + 4);
    }
    const bits = BigInt.asUintN(8 * size, BigInt(value));
    if (size === 8) this.buffer.writeBigUInt64LE(bits, at);
    else this.buffer.writeUIntLE(Number(bits), at, size);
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
    const at = this.reserve(Buffer.byteLength(text));
    this.buffer.write(text, at);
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
    if (this.length > this.buffer.length) this.buffer = Buffer.concat([this.buffer], 2 * this.length);
    return at;
  }
}

/** A string section that holds each string once. Offset 0 is the empty string. */
export class StringTable {
  private readonly out = new ByteWriter().u8(0);
  private readonly offsets = new Map([['', 0]]);

  add(text: string): number {
    const offset = this.offsets.get(text) ?? this.out.length;
    if (offset === this.out.length) this.out.string(text);
    this.offsets.set(text, offset);
    return offset;
  }

  finish(): Buffer {
    return this.out.finish();
  }
}
