// Zstandard (RFC 8878), without dictionaries. Node has it only from version 22 on, and the synchronous decoders for
// older ones can loop for ever on damaged data. Here the work is bounded by the sizes of input and output.
import { ByteReader } from '../byte-reader';
import { FormatError } from '../errors';
import { BackwardBits, check, FseTable, HuffmanTable } from './entropy';

const MAGIC = 0xfd2fb528;
/** Without its lowest four bits. */
const SKIPPABLE_MAGIC = 0x184d2a5;
const MAX_BLOCK = 128 << 10;
/** Of a block, and of its literals. Their fourth kind is compressed with the previous block's table. */
const KIND = { raw: 0, run: 1, compressed: 2 };
const TABLE_MODE = { predefined: 0, single: 1, described: 2 };
/** From this length on a call into the runtime is quicker than a loop. */
const LONG_COPY = 48;

/** How one of a sequence's three numbers is written: a symbol, which stands for a base and a count of further bits. */
interface Field {
  readonly maxAccuracy: number;
  readonly predefined: FseTable;
  readonly bits: readonly number[];
  readonly bases: readonly number[];
}

const times = (count: number, value: number): number[] => Array<number>(count).fill(value);
const fromTo = (first: number, last: number): number[] => times(last - first + 1, first).map((each, i) => each + i);

function field(least: number, bits: number[], maxAccuracy: number, predefined: FseTable): Field {
  const bases = bits.map((_, symbol) => bits.slice(0, symbol).reduce((sum, count) => sum + 2 ** count, least));
  return { maxAccuracy, predefined, bits, bases };
}

const LITERAL_LENGTH = field(
  0,
  [...times(16, 0), 1, 1, 1, 1, 2, 2, 3, 3, 4, ...fromTo(6, 16)],
  9,
  new FseTable(6, [4, 3, ...times(11, 2), 1, 1, 1, ...times(9, 2), 3, 2, ...times(5, 1), ...times(4, -1)]),
);
const MATCH_LENGTH = field(
  3,
  [...times(32, 0), 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, ...fromTo(7, 16)],
  9,
  new FseTable(6, [1, 4, 3, ...times(6, 2), ...times(37, 1), ...times(7, -1)]),
);
const OFFSET = field(1, fromTo(0, 31), 8, new FseTable(5, [...times(6, 1), 2, 2, 2, ...times(15, 1), ...times(5, -1)]));

/** One frame, and what its blocks hand on to each other. */
class Frame {
  private huffman?: HuffmanTable;
  private readonly tables = new Map<Field, FseTable>();
  private latest = 1;
  private second = 4;
  private third = 8;
  at = 0;

  constructor(private readonly output: Buffer) {}

  read(input: ByteReader): void {
    const flags = input.u8();
    const [hasChecksum, isOneSegment, sizeField] = [flags & 4, (flags >> 5) & 1, flags >> 6];
    check(!(flags & 8));
    // All of the output is at hand, so the window's size does not matter.
    input.skip(1 - isOneSegment);
    if (input.bytes((1 << (flags & 3)) >> 1).some(Boolean)) throw new FormatError('the zstd data needs a dictionary');
    input.skip(sizeField ? 1 << sizeField : isOneSegment);
    for (let header = 0; !(header & 1); ) {
      header = input.number(3);
      const [kind, size] = [(header >> 1) & 3, header >> 3];
      check(kind <= KIND.compressed && size <= MAX_BLOCK);
      if (kind === KIND.raw) this.claim(size).set(input.bytes(size));
      else if (kind === KIND.run) this.claim(size).fill(input.u8());
      else this.readBlock(input.take(size));
    }
    input.skip(hasChecksum);
  }

  private claim(size: number): Buffer {
    check(this.at + size <= this.output.length);
    this.at += size;
    return this.output.subarray(this.at - size, this.at);
  }

  private readBlock(block: ByteReader): void {
    const literals = this.readLiterals(block);
    const first = block.u8();
    const count = first < 128 ? first : first < 255 ? ((first - 128) << 8) + block.u8() : block.number(2) + 0x7f00;
    const rest = literals.subarray(count > 0 ? this.runSequences(block, count, literals) : 0);
    this.claim(rest.length).set(rest);
  }

  private readLiterals(block: ByteReader): Buffer {
    const first = block.u8();
    const [kind, format] = [first & 3, (first >> 2) & 3];
    if (kind < KIND.compressed) {
      const size = format & 1 ? (first >> 4) + 16 * block.number(format === 1 ? 1 : 2) : first >> 3;
      check(size <= MAX_BLOCK);
      return kind === KIND.raw ? block.bytes(size) : Buffer.alloc(size, block.u8());
    }
    // Two sizes of 10, 14 or 18 bits each.
    const more = Math.max(format, 1) + 1;
    const [sizes, limit] = [(first >> 4) + 16 * block.number(more), 2 ** (4 * more + 2)];
    const [literals, body] = [Buffer.allocUnsafe(sizes % limit), block.take(Math.floor(sizes / limit))];
    if (kind === KIND.compressed) this.huffman = new HuffmanTable(body);
    check(this.huffman);
    const lengths = format === 0 ? [undefined] : [body.number(2), body.number(2), body.number(2), undefined];
    const share = Math.ceil(literals.length / lengths.length);
    for (const [i, length] of lengths.entries())
      this.huffman.decode(body.bytes(length), literals.subarray(i * share, (i + 1) * share));
    return literals;
  }

  private readTable(block: ByteReader, field: Field, mode: number): FseTable {
    const { predefined, maxAccuracy, bits } = field;
    if (mode === TABLE_MODE.predefined) this.tables.set(field, predefined);
    if (mode === TABLE_MODE.described) this.tables.set(field, FseTable.read(block, maxAccuracy, bits.length));
    if (mode === TABLE_MODE.single) {
      const symbol = block.u8();
      check(symbol < bits.length);
      this.tables.set(field, new FseTable(0, [...times(symbol, 0), 1]));
    }
    const table = this.tables.get(field);
    check(table);
    return table;
  }

  /** Each copies some literals, and then some earlier output. Returns how many literals they have used. */
  private runSequences(block: ByteReader, count: number, literals: Buffer): number {
    const modes = block.u8();
    const runs = this.readTable(block, LITERAL_LENGTH, modes >> 6);
    const offsets = this.readTable(block, OFFSET, (modes >> 4) & 3);
    const matches = this.readTable(block, MATCH_LENGTH, (modes >> 2) & 3);
    const stream = new BackwardBits(block.bytes());
    const numberOf = ({ bases, bits }: Field, symbol: number): number =>
      (bases[symbol] as number) + stream.read(bits[symbol] as number);
    let runState = stream.read(runs.accuracy);
    let offsetState = stream.read(offsets.accuracy);
    let matchState = stream.read(matches.accuracy);
    let used = 0;
    for (let left = count - 1; left >= 0; left--) {
      const offset = numberOf(OFFSET, offsets.symbol(offsetState));
      const match = numberOf(MATCH_LENGTH, matches.symbol(matchState));
      const run = numberOf(LITERAL_LENGTH, runs.symbol(runState));
      if (left > 0) {
        runState = runs.next(runState, stream);
        matchState = matches.next(matchState, stream);
        offsetState = offsets.next(offsetState, stream);
      }
      const distance = this.distanceOf(offset, run);
      check(stream.left >= 0 && used + run <= literals.length && distance > 0 && distance <= this.at + run);
      check(this.at + run + match <= this.output.length);
      this.copy(literals, used, run);
      used += run;
      // A match may overlap what it makes, and then repeats.
      for (let start = this.at - distance, end = this.at + match; this.at < end; )
        this.copy(this.output, start, Math.min(end - this.at, this.at - start));
    }
    check(stream.left === 0);
    return used;
  }

  /** The offsets 1 to 3 name recent distances. */
  private distanceOf(offset: number, run: number): number {
    const { latest, second, third } = this;
    const rank = offset > 3 ? -1 : offset - (run > 0 ? 1 : 0);
    if (rank === 0) return latest;
    this.latest = rank < 0 ? offset - 3 : rank === 1 ? second : rank === 2 ? third : latest - 1;
    this.second = latest;
    if (rank !== 1) this.third = second;
    return this.latest;
  }

  private copy(from: Buffer, start: number, length: number): void {
    const { output, at } = this;
    if (length >= LONG_COPY) from.copy(output, at, start, start + length);
    else for (let i = 0; i < length; i++) output[at + i] = from[start + i] as number;
    this.at += length;
  }
}

/** `size` is the most that the data may hold. Throws FormatError. */
export function unzstd(data: Buffer, size: number): Buffer {
  const [input, output] = [new ByteReader(data), Buffer.alloc(size)];
  let at = 0;
  while (!input.atEnd) {
    const magic = input.number(4);
    if (magic >>> 4 === SKIPPABLE_MAGIC) {
      input.skip(input.number(4));
      continue;
    }
    check(magic === MAGIC);
    const frame = new Frame(output.subarray(at));
    frame.read(input);
    at += frame.at;
  }
  return output.subarray(0, at);
}
