// A breakpoint in memory, and how to tell that it is still there. A program may unmap, remap or rewrite its code at any
// time and without notice, so the server looks before each write.
import { native } from '../../native/host-addon';
import type { Hook } from '../target/host';
import type { BreakpointRule } from '../target/target';
import { decodeInstruction } from '../target/x86-64-instruction';
import { BREAKPOINT_INSTRUCTION, PAGE_SIZE } from './x86-64/abi';

/** One patched instruction, shared by the client's breakpoint and any hooks. */
export interface Site {
  readonly address: bigint;
  /** The program's code around the address. */
  code: Excerpt;
  rule?: BreakpointRule;
  readonly hooks: Set<Hook>;
  /** While above 0, the original byte is in place. */
  lifts: number;
}

/** Some bytes on either side of `bytes[at]`, as far as they are on its page. */
export interface Excerpt {
  readonly bytes: Buffer;
  readonly at: number;
  /** The address of the first. */
  readonly start: bigint;
}

export const EXCERPT_REACH = 16;
const OFFSET_IN_PAGE = BigInt(PAGE_SIZE - 1);
/** Compilers and JITs fill unused code with trap instructions. So many in a row are no operand. */
const FILLER_RUN = 4;

export function readExcerpt(fd: number, address: bigint): Excerpt | undefined {
  const offset = Number(address & OFFSET_IN_PAGE);
  const at = Math.min(offset, EXCERPT_REACH);
  const bytes = Buffer.allocUnsafe(at + Math.min(PAGE_SIZE - offset, 1 + EXCERPT_REACH));
  const start = address - BigInt(at);
  return native.readAt(fd, bytes, start) === bytes.length ? { bytes, at, start } : undefined;
}

const scratch = Buffer.alloc(2 * EXCERPT_REACH + 1);

/** The usual case, which is told without allocating: only the middle byte may have changed, and is `middle` now. */
export function isUnchanged(fd: number, { bytes, at, start }: Excerpt, middle: number): boolean {
  if (native.readAt(fd, scratch, start) < bytes.length || scratch[at] !== middle) return false;
  for (let i = 0; i < bytes.length; i++) if (scratch[i] !== bytes[i] && i !== at) return false;
  return true;
}

export function middleOf({ bytes, at }: Excerpt): number {
  return bytes[at] as number;
}

export type Code = Pick<Excerpt, 'bytes' | 'at'>;

export function startsFiller({ bytes, at }: Code): boolean {
  for (let i = 1; i <= FILLER_RUN; i++) if (bytes[at + i] !== BREAKPOINT_INSTRUCTION) return false;
  return true;
}

/** Whether the instructions after the middle one still start with their old bytes. */
function keepsOpcodes(old: Code, now: Code): boolean {
  const starts: number[] = [];
  for (let at = old.at; at < old.bytes.length; at += decodeInstruction(old.bytes.subarray(at))?.size ?? Infinity) {
    // Zeros are in any data too.
    if (at > old.at && old.bytes[at] !== 0) starts.push(at);
  }
  return starts.length > 0 && starts.every((at) => old.bytes[at] === now.bytes[at]);
}

/** Whether the middle byte lies inside an instruction. From any start, decoding soon falls into step with the code. */
function isOperand({ bytes, at }: Code): boolean {
  let votes = 0;
  for (let start = 0; start < at - EXCERPT_REACH / 2; start++) {
    let end = start;
    while (end < at) end += decodeInstruction(bytes.subarray(end))?.size ?? Infinity;
    if (end !== Infinity) votes += end > at ? 1 : -1;
  }
  return votes > 0;
}

/**
 * Whether the program has put something else in the place of `old`. The middle byte alone cannot tell, since the new
 * contents may have a trap instruction's value there. A program that patches only operands keeps our trap, however many
 * they are, and it may make its code writable in place of executable for that.
 */
export function isReplaced(old: Code, now: Code, isExecutable: () => boolean): boolean {
  if (startsFiller(now) && !startsFiller(old)) return true;
  const sides = [
    [0, now.at],
    [now.at + 1, now.bytes.length],
  ].filter(([start = 0, end = 0]) => start < end);
  const differing = sides.filter(([start = 0, end = 0]) => {
    const kept = now.bytes.subarray(start, end).filter((byte, i) => byte === old.bytes[start + i]);
    return 2 * kept.length < end - start;
  });
  if (differing.length === 0) return false;
  if (keepsOpcodes(old, now)) return false;
  // New code has no trap of its own where an instruction starts, unless as filler that never runs.
  return !isExecutable() || (differing.length === sides.length && isOperand(now));
}
