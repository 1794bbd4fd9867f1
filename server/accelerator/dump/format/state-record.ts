// The registers, call stacks and private memory of a wave, or the memory of a block or a launch.
import { ByteReader } from '../../../../debuginfo/byte-reader';
import type { ByteWriter } from '../../../../debuginfo/byte-writer';
import type { Call } from '../../../../plugins/api';

/** In place of a lane, for memory that all see alike. */
export const ALL_LANES = 0xff;
const UNKNOWN_ADDRESS = (1n << 64n) - 1n;
const UNKNOWN_COUNT = 0xffffffff;

export interface SavedRegister {
  readonly index: number;
  /** Of one lane's part. */
  readonly size: number;
  /** The parts side by side from lane 0 on, or one part that all lanes have. */
  readonly bytes: Buffer;
}

/** Lanes that are in one place. Each member is undefined where the device would not tell. */
export interface SavedLanes {
  mask: bigint;
  readonly pc: bigint | undefined;
  readonly calls: readonly Call[] | undefined;
}

export interface SavedMemory {
  readonly space: number;
  readonly lane: number;
  readonly address: bigint;
  readonly bytes: Buffer;
}

export interface StateRecord {
  readonly registers: readonly SavedRegister[];
  readonly lanes: readonly SavedLanes[];
  readonly memory: readonly SavedMemory[];
}

export function encodeState({ registers, lanes, memory }: StateRecord, out: ByteWriter): void {
  out.integer(registers.length, 4);
  for (const { index, size, bytes } of registers)
    out.integer(index, 2).integer(size, 2).integer(bytes.length, 4).bytes(bytes);
  out.integer(lanes.length, 4);
  for (const { mask, pc = UNKNOWN_ADDRESS, calls } of lanes) {
    out.integer(mask, 8).integer(pc, 8);
    out.integer(calls?.length ?? UNKNOWN_COUNT, 4);
    for (const { returnAddress, cfa = UNKNOWN_ADDRESS } of calls ?? []) out.integer(returnAddress, 8).integer(cfa, 8);
  }
  out.integer(memory.length, 4);
  // There is one for each lane, and arithmetic on a bigint is slow.
  let [recent, low, high] = [0n, 0, 0];
  for (const { space, lane, address, bytes } of memory) {
    if (address !== recent) [recent, low, high] = [address, Number(address & 0xffffffffn), Number(address >> 32n)];
    out.u8(space).u8(lane).integer(low, 4).integer(high, 4).integer(bytes.length, 4).bytes(bytes);
  }
}

/** What follows the three lists is for later releases, and is not looked at. */
export function decodeState(bytes: Buffer): StateRecord {
  const reader = new ByteReader(bytes);
  const items = <T>(read: () => T, count = reader.number(4)): T[] => {
    const all: T[] = [];
    while (all.length < count) all.push(read());
    return all;
  };
  const address = (): bigint | undefined => {
    const value = reader.unsigned(8);
    return value === UNKNOWN_ADDRESS ? undefined : value;
  };
  const sized = (): Buffer => reader.bytes(reader.number(4));
  const call = (): Call => ({ returnAddress: reader.unsigned(8), cfa: address() });
  return {
    registers: items(() => ({ index: reader.number(2), size: reader.number(2), bytes: sized() })),
    lanes: items(() => {
      const [mask, pc, depth] = [reader.unsigned(8), address(), reader.number(4)];
      return { mask, pc, calls: depth === UNKNOWN_COUNT ? undefined : items(call, depth) };
    }),
    memory: items(() => ({ space: reader.u8(), lane: reader.u8(), address: reader.unsigned(8), bytes: sized() })),
  };
}
