// A breakpoint in memory, and how to tell that it is still there. A program may unmap, remap or rewrite its code at any
// time and without notice, so the server looks before each write.
import { native } from '../../native/host-addon';
import type { Hook } from '../target/host';
import type { BreakpointRule } from '../target/target';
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

/**
 * Whether the program has put something else in the place of `old`. The middle byte alone cannot tell, since the new
 * contents may have a trap instruction's value there. A program that patches the operands nearby keeps our trap.
 */
export function isReplaced(old: Pick<Excerpt, 'bytes'>, { bytes, at }: Pick<Excerpt, 'bytes' | 'at'>): boolean {
  const mostlyDiffers = (start: number, end: number): boolean => {
    let kept = 0;
    for (let i = start; i < end; i++) if (bytes[i] === old.bytes[i]) kept++;
    return 2 * kept < end - start;
  };
  const startsFiller = (code: Buffer): boolean => {
    for (let i = 1; i <= FILLER_RUN; i++) if (code[at + i] !== BREAKPOINT_INSTRUCTION) return false;
    return true;
  };
  return (
    (startsFiller(bytes) && !startsFiller(old.bytes)) || (mostlyDiffers(at + 1, bytes.length) && mostlyDiffers(0, at))
  );
}
