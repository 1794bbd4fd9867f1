// Instructions by their bytes, as LLVM's disassembler reads the loaded code. So the simulator needs no table of
// encodings for each model, and shares nothing with the plugin's reading of them.
import { execFileSync } from 'node:child_process';
import { u32 } from './memory';

export interface Decoded {
  mnemonic: string;
  operands: string[];
  offset: number;
  size: number;
}

const LONGEST = 12;
const SECTION_TABLE_AT = 40;
/** What the debugger may write: its breakpoint, and the end of a wave. */
const DEBUGGERS_OWN = '\ts_trap 1 // 0: BF920001\n\ts_endpgm // 0: BF810000\n';

export class Decoder {
  private readonly known = new Map<string, Decoded>();
  private readonly learned = new Set<string>();

  learn(image: Buffer): void {
    const contents = image.toString('latin1', 0, Number(image.readBigUInt64LE(SECTION_TABLE_AT)));
    if (this.learned.has(contents)) return;
    this.learned.add(contents);
    const listing = execFileSync('llvm-objdump-22', ['-d', '-'], { input: image, encoding: 'utf8' }) + DEBUGGERS_OWN;
    for (const [, mnemonic, rest, words] of listing.matchAll(/^\t(\w+)(.*?)\/\/ \w+:((?: \w{8})+)/gm)) {
      const bytes = u32(...words.match(/\w+/g).map((word) => Number.parseInt(word, 16)));
      const decoded = {
        mnemonic: mnemonic.replace(/_e(32|64)$/, ''),
        operands: rest.split(',').map((operand) => operand.trim().split(' ')[0]),
        offset: Number(/offset:(\S+)/.exec(rest)?.[1] ?? 0),
        size: bytes.length,
      };
      this.known.set(bytes.toString('hex'), decoded);
      // The hardware ignores the third operand of these, which compilers fill in different ways.
      if (/^v_(read|write)lane/.test(mnemonic)) this.known.set(bytes.fill(0, 7).toString('hex'), decoded);
    }
  }

  decode(read: (size: number) => Buffer): Decoded | undefined {
    for (let size = 4; size <= LONGEST; size += 4) {
      const found = this.known.get(read(size).toString('hex'));
      if (found) return found;
    }
    return undefined;
  }
}
