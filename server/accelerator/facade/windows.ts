// Addresses that name what they belong to: tag (8 bits), lane handle (20 bits), offset (36 bits). They are not
// canonical on x86-64, so they never collide with host memory, and since each names its lane, clients may cache them.
import { OP } from '../../../debuginfo/dwarf/constants';
import { contains, type Expression, operation, type Range } from '../../../debuginfo/dwarf/model';

export const WINDOW = {
  /** One return address for each frame, growing down from STACK_TOP. */
  stack: 0x41,
  /** For each frame, a slot for each place that a variable can be in. */
  record: 0x42,
  /** threadIdx, blockIdx, blockDim and gridDim. */
  builtins: 0x43,
  /** And on, one for each address space of the plugin. */
  firstSpace: 0x44,
  /** The JIT interface. */
  hooks: 0x60,
  symbolFiles: 0x61,
} as const;

export const LANE_BITS = 6;
export const WAVE_SLOTS = 1 << 14;
export const WINDOW_SIZE = 1n << 36n;
export const STACK_TOP = 0x8000;
export const MAX_FRAMES = STACK_TOP / 8 - 1;
export const CACHE_LINE = 512;
/** lldb reads whole lines, and a slot that cannot be read must fail alone. */
export const SLOT_SIZE: number = CACHE_LINE;
export const RECORD_SIZE = 1 << 24;

const HANDLE_MASK = 0xfffffn << 36n;

export interface WindowAddress {
  readonly tag: number;
  readonly handle: number;
  readonly offset: number;
}

export function windowAddress(tag: number, handle: number, offset: number | bigint): bigint {
  return (BigInt(tag * 2 ** 20 + handle) << 36n) + BigInt(offset);
}

export const WINDOWS: Range = {
  start: windowAddress(WINDOW.stack, 0, 0),
  end: windowAddress(WINDOW.symbolFiles + 1, 0, 0),
};

/** Takes an address apart without BigInt arithmetic, each step of which allocates. */
const WORD = new BigUint64Array(1);
const HALVES = new Uint32Array(WORD.buffer);

export function parseWindow(address: bigint): WindowAddress | undefined {
  if (!contains(WINDOWS, address)) return undefined;
  WORD[0] = address;
  const [low, high] = [HALVES[0] as number, HALVES[1] as number];
  return { tag: high >>> 24, handle: (high >>> 4) & 0xfffff, offset: (high & 0xf) * 2 ** 32 + low };
}

/** Depth counts from the kernel, which is 1, so a frame keeps its stack pointer for as long as it lives. */
export function stackPointer(handle: number, depth: number): bigint {
  return windowAddress(WINDOW.stack, handle, STACK_TOP - 8 * depth);
}

export function depthOfRecord(offset: number): number {
  return STACK_TOP / 8 - Math.floor(offset / RECORD_SIZE);
}

const RSP = operation(OP.breg0 + 7, 0);

/** For the client: an address in a window of whichever lane `rsp` belongs to. */
export function inLaneWindow(tag: number, offset: number | bigint): Expression {
  const base = windowAddress(tag, 0, offset);
  return [RSP, operation(OP.const8u, HANDLE_MASK), operation(OP.and), operation(OP.const8u, base), operation(OP.or)];
}

/** For the client: the record of the frame that `rsp` belongs to. */
export const FRAME_RECORD: Expression = [
  ...inLaneWindow(WINDOW.record, 0),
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
