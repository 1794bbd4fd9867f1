// Zstandard's two entropy codes, FSE and Huffman (RFC 8878, section 4).
import type { ByteReader } from '../byte-reader';
import { FormatError } from '../errors';

const MAX_HUFFMAN_BITS = 11;
const MAX_WEIGHTS = 255;
const WEIGHT_ACCURACY = 6;
/** Zeros before a stream, more than are read between two looks at `left`. */
const PADDING = 16;

export function check(holds: unknown): asserts holds {
  if (!holds) throw new FormatError('the zstd data is damaged');
}

const highestBit = (value: number): number => 31 - Math.clz32(value);

/** A stream that is read from its end, which a set bit marks. */
export class BackwardBits {
  /** Below 0 once more has been read than there was. */
  left: number;
  private readonly view: DataView;

  constructor(bytes: Buffer) {
    const last = bytes.at(-1);
    check(last);
    this.left = 8 * (bytes.length - 1) + highestBit(last);
    const padded = Buffer.allocUnsafe(PADDING + bytes.length + 4).fill(0, 0, PADDING);
    padded.set(bytes, PADDING);
    this.view = new DataView(padded.buffer, padded.byteOffset, padded.length);
  }

  /** At most 25 bits. */
  peek(count: number): number {
    const at = this.left - count + 8 * PADDING;
    return (this.view.getInt32(at >> 3, true) >>> (at & 7)) & ((1 << count) - 1);
  }

  read(count: number): number {
    if (count > 25) return this.read(count - 16) * 0x10000 + this.read(16);
    const value = this.peek(count);
    this.left -= count;
    return value;
  }
}

export class FseTable {
  private readonly symbols: Uint8Array;
  private readonly bits: Uint8Array;
  private readonly bases: Uint16Array;

  /** `counts` add up to 2 ** `accuracy`, where -1 is a symbol rarer than that can say, and counts as 1. */
  constructor(
    readonly accuracy: number,
    counts: readonly number[],
  ) {
    const size = 1 << accuracy;
    [this.symbols, this.bits, this.bases] = [new Uint8Array(size), new Uint8Array(size), new Uint16Array(size)];
    let [free, at] = [size, 0];
    for (const [symbol, count] of counts.entries()) if (count < 0) this.symbols[--free] = symbol;
    for (const [symbol, count] of counts.entries()) {
      for (let placed = 0; placed < count; at = (at + (size >> 1) + (size >> 3) + 3) & (size - 1)) {
        if (at >= free) continue;
        this.symbols[at] = symbol;
        placed++;
      }
    }
    const next = counts.map(Math.abs);
    for (const [state, symbol] of this.symbols.entries()) {
      const rank = next[symbol] as number;
      const bits = accuracy - highestBit(rank);
      next[symbol] = rank + 1;
      this.bits[state] = bits;
      this.bases[state] = (rank << bits) - size;
    }
  }

  static read(input: ByteReader, maxAccuracy: number, symbolCount: number): FseTable {
    let [held, heldBits] = [0, 0];
    const take = (count: number): number => {
      for (; heldBits < count; heldBits += 8) held |= input.u8() << heldBits;
      const value = held & ((1 << count) - 1);
      held >>= count;
      heldBits -= count;
      return value;
    };
    const accuracy = take(4) + 5;
    check(accuracy <= maxAccuracy);
    const counts: number[] = [];
    for (let remaining = 1 << accuracy; remaining > 0; ) {
      // Of the values from 0 to `remaining` + 1, the small ones take a bit less.
      const bits = highestBit(remaining + 1);
      const small = (2 << bits) - 2 - remaining;
      const low = take(bits);
      const count = (low >= small && take(1) ? low + (1 << bits) - small : low) - 1;
      counts.push(count);
      remaining -= Math.abs(count);
      for (let zeros = count === 0 ? 3 : 0; zeros === 3 && counts.length <= symbolCount; ) {
        zeros = take(2);
        counts.push(...Array<number>(zeros).fill(0));
      }
      check(counts.length <= symbolCount);
    }
    return new FseTable(accuracy, counts);
  }

  symbol(state: number): number {
    return this.symbols[state] as number;
  }

  next(state: number, stream: BackwardBits): number {
    return (this.bases[state] as number) + stream.read(this.bits[state] as number);
  }
}

/** Of all symbols but the last. */
function readWeights(input: ByteReader): number[] {
  const header = input.u8();
  if (header >= 128)
    return [...input.bytes((header - 126) >> 1)].flatMap((two) => [two >> 4, two & 15]).slice(0, header - 127);
  const body = input.take(header);
  const table = FseTable.read(body, WEIGHT_ACCURACY, MAX_HUFFMAN_BITS + 2);
  const stream = new BackwardBits(body.bytes());
  const weights: number[] = [];
  let [state, other] = [stream.read(table.accuracy), stream.read(table.accuracy)];
  // A state may take no bits, so the end of the stream alone does not bound this.
  while (stream.left >= 0) {
    check(weights.push(table.symbol(state)) < MAX_WEIGHTS);
    [state, other] = [other, table.next(state, stream)];
  }
  return [...weights, table.symbol(state)];
}

export class HuffmanTable {
  private readonly width: number;
  /** For each value of the next `width` bits, a symbol, and above that its length. */
  private readonly codes: Uint16Array;

  constructor(input: ByteReader) {
    const weights = readWeights(input);
    const total = weights.reduce((sum, weight) => sum + ((1 << weight) >> 1), 0);
    this.width = highestBit(total) + 1;
    const rest = (1 << this.width) - total;
    check(total > 0 && this.width <= MAX_HUFFMAN_BITS && (rest & (rest - 1)) === 0);
    weights.push(highestBit(rest) + 1);
    this.codes = new Uint16Array(1 << this.width);
    for (let weight = 1, at = 0; weight <= this.width; weight++) {
      for (let symbol = weights.indexOf(weight); symbol >= 0; symbol = weights.indexOf(weight, symbol + 1)) {
        const end = at + (1 << (weight - 1));
        this.codes.fill(symbol | ((this.width + 1 - weight) << 8), at, end);
        at = end;
      }
    }
  }

  decode(bytes: Buffer, output: Buffer): void {
    const stream = new BackwardBits(bytes);
    for (let at = 0; at < output.length; at++) {
      const code = this.codes[stream.peek(this.width)] as number;
      output[at] = code;
      stream.left -= code >> 8;
      check(stream.left >= 0);
    }
    check(stream.left === 0);
  }
}
