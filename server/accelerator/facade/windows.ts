// Addresses that name what they belong to: tag (8 bits), lane handle (20 bits), offset (36 bits). They are not
// canonical on x86-64, so they never collide with host memory, and since each names its lane, clients may cache them.
// When handles run out, the tag's top three bits count up, and give a further generation of them.
import { OP } from '../../../debuginfo/dwarf/constants';
import { contains, type Expression, operation, type Range } from '../../../debuginfo/dwarf/model';
import type { AddressSpace, SpaceAddress } from '../../../plugins/api';
import { TargetError } from '../../target/errors';

export const WINDOW = {
  /** One return address for each frame, growing down from STACK_TOP. */
  stack: 0x41,
  /** For each frame, a slot for each place that a variable can be in. */
  record: 0x42,
  /** threadIdx, blockIdx, blockDim and gridDim. */
  builtins: 0x43,
  /** And on, one for each address space of the plugin. */
  firstSpace: 0x44,
  /** Those again, moved by a skew, so that memory which starts anywhere starts a line of lldb's cache. */
  firstSkewed: 0x54,
  /** Made-up code, and the JIT interface. */
  hooks: 0x5e,
  symbolFiles: 0x5f,
} as const;

export const GENERATION_SLOTS = 1 << 14;
const GENERATIONS = 5;
export const WAVE_SLOTS: number = GENERATIONS * GENERATION_SLOTS;
/** In a skewed window, the skew stands above an offset of this size. */
const SKEWED_SIZE = 1 << 27;
export const STACK_TOP = 0x8000;
export const CACHE_LINE = 512;
/** lldb reads whole lines, and a slot that cannot be read must fail alone. */
export const SLOT_SIZE: number = CACHE_LINE;
export const RECORD_SIZE = 1 << 24;

const HANDLE_MASK = (7n << 61n) | (0xfffffn << 36n);

export interface WindowAddress {
  readonly tag: number;
  readonly handle: number;
  readonly offset: number;
}

export function windowAddress(tag: number, handle: number, offset: number | bigint): bigint {
  return (BigInt((tag + 32 * (handle >> 20)) * 2 ** 20 + (handle & 0xfffff)) << 36n) + BigInt(offset);
}

const WINDOWS: Range = {
  start: windowAddress(WINDOW.stack, 0, 0),
  end: windowAddress(WINDOW.hooks, (GENERATIONS - 1) << 20, 0),
};

/** Made-up code starts on a page of the hooks' window. */
export const hookPage = (page: number): bigint => windowAddress(WINDOW.hooks, 0, 4096 * page);
/** For the code of previews. */
export const PREVIEWS: Range = { start: hookPage(1 << 20), end: hookPage(1 << 24) };
/** Where a thread stands that has nothing to do. */
export const IDLE_PC: bigint = hookPage(3);
/** What a kernel returns to. */
export const END_OF_KERNEL: bigint = hookPage(5) + 1n;
/** Where gdb has a breakpoint for as long as a stepping command lasts. */
export const STEPPING_HOOK: bigint = hookPage(5) + 16n;

/** Takes an address apart without BigInt arithmetic, each step of which allocates. */
const WORD = new BigUint64Array(1);
const HALVES = new Uint32Array(WORD.buffer);

export function parseWindow(address: bigint): WindowAddress | undefined {
  if (!contains(WINDOWS, address)) return undefined;
  WORD[0] = address;
  const [low, high] = [HALVES[0] as number, HALVES[1] as number];
  const generation = (high >>> 29) - 2;
  const handle = (generation << 20) | ((high >>> 4) & 0xfffff);
  return { tag: (high >>> 24) - 32 * generation, handle, offset: (high & 0xf) * 2 ** 32 + low };
}

/** A window means nothing to the program. Where no type says that a word is a pointer, it cannot be turned into one. */
export function refuseWindows(bytes: Buffer, isLaneAddress: (word: bigint) => boolean): void {
  for (let at = 0; at + 8 <= bytes.length; at++) {
    if ((bytes[at + 7] as number) < WINDOW.stack || !isLaneAddress(bytes.readBigUInt64LE(at))) continue;
    throw new TargetError(
      'refused',
      "the address of a lane's or a block's variable can be stored only in a pointer of that lane",
    );
  }
}

export function spaceWindow(spaces: readonly AddressSpace[], at: SpaceAddress, handle: number, skew: number): bigint {
  const index = spaces.findIndex(({ name }) => name === at.space);
  if (skew > 0 && WINDOW.firstSkewed + index < WINDOW.hooks && at.address < SKEWED_SIZE - skew)
    return windowAddress(WINDOW.firstSkewed + index, handle, skew * SKEWED_SIZE + skew + Number(at.address));
  return windowAddress(WINDOW.firstSpace + index, handle, at.address);
}

/** Undefined for a window that shows no address space. */
export function spaceOfWindow(
  spaces: readonly AddressSpace[],
  { tag, offset }: WindowAddress,
): SpaceAddress | undefined {
  const isSkewed = tag >= WINDOW.firstSkewed;
  const space = tag < WINDOW.hooks ? spaces[tag - (isSkewed ? WINDOW.firstSkewed : WINDOW.firstSpace)] : undefined;
  const address = isSkewed ? (offset % SKEWED_SIZE) - Math.floor(offset / SKEWED_SIZE) : offset;
  return space && address >= 0 ? { space: space.name, address: BigInt(address) } : undefined;
}

/** Depth counts from the kernel, which is 1, so a frame keeps its stack pointer for as long as it lives. */
export function stackPointer(handle: number, depth: number): bigint {
  return windowAddress(WINDOW.stack, handle, STACK_TOP - 8 * depth);
}

export function depthOfRecord(offset: number): number {
  return STACK_TOP / 8 - Math.floor(offset / RECORD_SIZE);
}

const RSP = operation(OP.breg0 + 7, 0);

/** For the client: the same place as in the window of handle 0, for whichever lane `rsp` belongs to. */
export function inLaneWindow(address: bigint): Expression {
  const base = address & ~HANDLE_MASK;
  // gdb's `info scope` takes a frame base that starts with a register for that alone, and fails on the rest.
  return [operation(OP.const8u, HANDLE_MASK), RSP, operation(OP.and), operation(OP.const8u, base), operation(OP.or)];
}

export function needsFrame(expression: Expression): boolean {
  return expression.includes(RSP);
}

/** For the client: the record of the frame that `rsp` belongs to. */
export const FRAME_RECORD: Expression = [
  ...inLaneWindow(windowAddress(WINDOW.record, 0, 0)),
  ...[RSP, operation(OP.constu, STACK_TOP - 8), operation(OP.and)],
  ...[operation(OP.lit0 + Math.log2(RECORD_SIZE / 8)), operation(OP.shl), operation(OP.or)],
];

/** Bytes of a made-up object that starts at `start`; what lies past its end reads as zeros. */
export function padded(object: Buffer, start: number, length: number): Buffer {
  if (start === 0 && length === object.length) return object;
  return start + length <= object.length
    ? object.subarray(start, start + length)
    : Buffer.concat([object.subarray(start)], length);
}
