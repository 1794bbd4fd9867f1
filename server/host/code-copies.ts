// A program that moves or copies its code takes our traps along, as a compacting JIT does. They are found again by the
// code around them, which is remembered of every breakpoint that the program has had.
import { native } from '../../native/host-addon';
import type { Mapping } from '../linux/mappings';
import { touchedPages } from '../linux/page-map';
import { unlessSystemRefuses } from '../target/errors';
import { mappingsOf } from './live-mappings';
import { type Code, EXCERPT_REACH, type Excerpt, middleOf, startsFiller } from './site';
import { BREAKPOINT_INSTRUCTION } from './x86-64/abi';

/** Other breakpoints nearby have come along. */
const MAX_TRAPS = 8;
/** So many equal bytes, zeros and filler aside, are no accident in code. */
const CONVINCING = 12;
/** Data repeats itself, so there they must also have so many values. */
const VARIED = 8;
/** Where the words of an excerpt start, from its middle. A copy leaves at least one of them whole. */
const WORD_PLACES = [-16, -12, -8, -4, 1, 5, 9, 13];
const FILLER_WORD = Buffer.alloc(4, BREAKPOINT_INSTRUCTION).readInt32LE();
const CHUNK_SIZE = 1 << 20;

export interface Suspect {
  readonly address: bigint;
  readonly isCode: boolean;
}

/** Whether the byte may be part of an operand that a move changes: a jump's or a call's, one relative to `rip`, or an address. */
function isRelocatable({ bytes }: Code, index: number): boolean {
  for (let distance = 1; distance <= 8; distance++) {
    const [prefix = 0, byte] = [bytes[index - distance - 1], bytes[index - distance]];
    // What the excerpt cuts off may be anything.
    if (byte === undefined) return distance <= 4;
    const isMove = (byte & 0xf8) === 0xb8;
    const isBranch = byte === 0xe8 || byte === 0xe9 || (prefix === 0x0f && (byte & 0xf0) === 0x80);
    if (distance <= 4 ? isMove || isBranch || (byte & 0xc7) === 0x05 : isMove && (prefix & 0xf8) === 0x48) return true;
  }
  return false;
}

/** Infinity unless `code` is `original` with our trap in it. */
function differences(original: Code, code: Code, isCode: boolean): number {
  const before = Math.min(original.at, code.at);
  const after = Math.min(original.bytes.length - original.at, code.bytes.length - code.at);
  const telling: (number | undefined)[] = [];
  let [traps, relocated] = [0, 0];
  for (let i = -before; i < after; i++) {
    const [old, now] = [original.bytes[original.at + i], code.bytes[code.at + i]];
    if (old === now) {
      if (now !== 0 && now !== BREAKPOINT_INSTRUCTION) telling.push(now);
    } else if (now === BREAKPOINT_INSTRUCTION) traps++;
    else if (isRelocatable(original, original.at + i)) relocated++;
    else return Infinity;
  }
  const isLong = telling.length >= CONVINCING;
  // A short function among zeros says little, and so counts only in code, and unchanged.
  const isUnchanged = relocated === 0 && before + after > EXCERPT_REACH;
  const isSure = isCode ? isLong || isUnchanged : isLong && new Set(telling).size >= VARIED;
  return isSure && traps <= MAX_TRAPS ? traps + relocated : Infinity;
}

function keyOf({ bytes, at }: Code, place: number): number | undefined {
  const word = at + place >= 0 && at + place + 4 <= bytes.length ? bytes.readInt32LE(at + place) : 0;
  return word === 0 || word === FILLER_WORD ? undefined : (word + place) >> 1;
}

const addressOf = ({ start, at }: Excerpt): bigint => start + BigInt(at);

const isOfFile = ({ inode, isShared, permissions }: Mapping): boolean =>
  inode !== 0 && !isShared && !permissions.includes('w');

export class CodeCopies {
  private readonly known = new Set<string>();
  private readonly unindexed: Excerpt[] = [];
  private readonly byWord = new Map<number, Excerpt[]>();
  /** Where code has gone from under a trap. */
  private readonly lost = new Set<bigint>();
  private files: readonly Mapping[] = [];
  /** Then a copy may be in any memory: a JIT makes its code writable in place of executable while it moves it. */
  private hasSeenGeneratedCode = false;

  get hasGeneratedCode(): boolean {
    return this.hasSeenGeneratedCode;
  }

  get hasLostTraps(): boolean {
    return this.lost.size > 0;
  }

  remember(pid: number, code: Excerpt): void {
    if (!this.isNew(code)) return;
    this.known.add(code.bytes.toString('latin1'));
    this.unindexed.push(code);
    this.hasSeenGeneratedCode ||= this.isGenerated(pid, code);
  }

  noteLost(address: bigint): void {
    this.lost.add(address);
  }

  /** Where generated code has had a breakpoint whose copy could be taken for one of `code`, and stands for another byte. */
  twinOf(pid: number, code: Excerpt): bigint | undefined {
    if (!this.hasGeneratedCode || !this.isNew(code)) return undefined;
    const trapped = { ...code, bytes: Buffer.from(code.bytes) };
    trapped.bytes[code.at] = BREAKPOINT_INSTRUCTION;
    const twin = this.likest(trapped, true).find(
      (other) => middleOf(other) !== middleOf(code) && addressOf(other) !== addressOf(code),
    );
    return twin && this.isGenerated(pid, code) ? addressOf(twin) : undefined;
  }

  /** The byte that a trap stands for, if the code around it is that of a breakpoint and leaves no doubt. */
  originalOf(code: Excerpt, isCode: boolean): number | undefined {
    const [best, ...others] = this.likest(code, isCode);
    if (!best || others.some((other) => middleOf(other) !== middleOf(best))) return undefined;
    // At its own address we have taken the breakpoint out, so that trap is the program's.
    return addressOf(best) !== addressOf(code) || this.lost.has(addressOf(code)) ? middleOf(best) : undefined;
  }

  /** The traps in a stopped process that `originalOf` knows. `fd` is its memory. */
  suspects(pid: number, fd: number, scope: 'in-code' | 'anywhere'): Suspect[] {
    const found: Suspect[] = [];
    for (const mapping of this.known.size > 0 ? mappingsOf(pid) : []) {
      const isCode = mapping.permissions.includes('x');
      const isOwnData = mapping.inode === 0 && mapping.permissions.includes('w');
      const isSearched = isCode ? !isOfFile(mapping) : isOwnData && this.hasGeneratedCode && scope === 'anywhere';
      if (!isSearched || mapping.name?.startsWith('[v')) continue;
      for (const { start, end } of unlessSystemRefuses(() => [...touchedPages(pid, mapping, 'any')]) ?? []) {
        for (const address of this.search(fd, start, end, isCode)) found.push({ address, isCode });
      }
    }
    return found;
  }

  private *search(fd: number, start: bigint, end: bigint, isCode: boolean): Iterable<bigint> {
    const chunk = Buffer.allocUnsafe(Math.min(Number(end - start), CHUNK_SIZE));
    // The chunks overlap, so that each trap is seen with all of its excerpt.
    for (let from = start; from < end; from += BigInt(CHUNK_SIZE - 2 * EXCERPT_REACH)) {
      const wanted = chunk.subarray(0, Number(end - from));
      const bytes = wanted.subarray(0, Math.max(native.readAt(fd, wanted, from), 0));
      for (
        let at = bytes.indexOf(BREAKPOINT_INSTRUCTION);
        at >= 0;
        at = bytes.indexOf(BREAKPOINT_INSTRUCTION, at + 1)
      ) {
        while (startsFiller({ bytes, at })) at++;
        if (this.originalOf({ bytes, at, start: from }, isCode) !== undefined) yield from + BigInt(at);
      }
    }
  }

  /** The remembered excerpts that differ least from the code around a trap. */
  private likest(code: Excerpt, isCode: boolean): Excerpt[] {
    let [found, fewest]: [Excerpt[], number] = [[], Infinity];
    if (startsFiller(code)) return found;
    this.index();
    for (const place of WORD_PLACES) {
      const key = keyOf(code, place);
      for (const original of (key !== undefined && this.byWord.get(key)) || []) {
        const count = differences(original, code, isCode);
        if (count < fewest) [found, fewest] = [[], count];
        if (count === fewest && count < Infinity) found.push(original);
      }
    }
    return found;
  }

  private isNew(code: Excerpt): boolean {
    return middleOf(code) !== BREAKPOINT_INSTRUCTION && !this.known.has(code.bytes.toString('latin1'));
  }

  private isGenerated(pid: number, code: Excerpt): boolean {
    const isInFile = (): boolean => this.files.some(({ start, end }) => code.start >= start && code.start < end);
    if (isInFile()) return false;
    this.files = mappingsOf(pid).filter((mapping) => isOfFile(mapping) || mapping.name === '[vdso]');
    return !isInFile();
  }

  private index(): void {
    for (let code = this.unindexed.pop(); code; code = this.unindexed.pop()) {
      for (const place of WORD_PLACES) {
        const key = keyOf(code, place);
        if (key !== undefined && !this.byWord.get(key)?.push(code)) this.byWord.set(key, [code]);
      }
    }
  }
}
