// Finds the function that holds an address, without decoding or sorting the symbols: a large program has a million.
import { ByteReader } from './byte-reader';
import { type ElfSymbol, parseSymbol, STT, SYMBOL_SIZE } from './elf-format';

const PAGE = 4096;
const WORDS = SYMBOL_SIZE / 4;
/** Indexes of a symbol's 32-bit words. */
const WORD = { kind: 1, value: 2, valueHigh: 3, size: 4 };

export class SymbolIndex {
  private readonly words: Uint32Array;
  /** Functions are chained by the page that they start in. Symbol 0 is never one, and ends a chain. */
  private readonly firstInPage: Uint32Array;
  private readonly next: Uint32Array;
  private largest = 0;

  constructor(
    private readonly table: Buffer,
    private readonly names: Buffer,
  ) {
    const count = Math.floor(table.length / SYMBOL_SIZE);
    this.words = new Uint32Array(count * WORDS);
    table.copy(new Uint8Array(this.words.buffer));
    this.firstInPage = new Uint32Array(count + 1);
    this.next = new Uint32Array(count);
    for (let i = 1; i < count; i++) {
      const kind = this.words[i * WORDS + WORD.kind] as number;
      const isFunction = (kind & 0xf) === STT.function || (kind & 0xf) === STT.indirectFunction;
      if (!isFunction || kind >>> 16 === 0) continue;
      const chain = this.chainOf(this.start(i));
      this.next[i] = this.firstInPage[chain] as number;
      this.firstInPage[chain] = i;
      this.largest = Math.max(this.largest, this.size(i));
    }
  }

  /** Of aliases, the shortest name: `poll` and `MPI_Wait` rather than `__poll` and `PMPI_Wait`. */
  functionAt(pc: bigint): ElfSymbol | undefined {
    const address = Number(pc);
    const pages = Math.min(this.largest / PAGE + 2, address / PAGE + 1, this.firstInPage.length);
    for (let back = 0; back < pages; back++) {
      const found: ElfSymbol[] = [];
      for (let i = this.firstInPage[this.chainOf(address - back * PAGE)]; i; i = this.next[i]) {
        const offset = address - this.start(i);
        if (offset >= 0 && offset < (this.size(i) || 1))
          found.push(parseSymbol(new ByteReader(this.table, i * SYMBOL_SIZE), this.names));
      }
      if (found.length > 0) return found.sort((a, b) => Number(b.value - a.value) || a.name.length - b.name.length)[0];
    }
    return undefined;
  }

  private chainOf(address: number): number {
    return Math.floor(address / PAGE) % this.firstInPage.length;
  }

  private start(i: number): number {
    return (
      (this.words[i * WORDS + WORD.value] as number) + (this.words[i * WORDS + WORD.valueHigh] as number) * 2 ** 32
    );
  }

  private size(i: number): number {
    return this.words[i * WORDS + WORD.size] as number;
  }
}
