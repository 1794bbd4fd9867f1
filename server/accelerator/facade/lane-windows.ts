// The contents of one lane's windows, and the addresses by which a client reaches them.
import type { AddressSpace, Dim3, SpaceAddress } from '../../../plugins/api';
import { flatten } from '../../../plugins/common/flatten';
import { TargetError } from '../../target/errors';
import { wordBytes, wordValue } from '../../target/registers';
import { clusterOf, unflatten } from '../model/coordinates';
import { isMissingValue, type Lane } from '../model/lane';
import { holdsPointer } from '../model/stored-pointers';
import { BUILTIN_SIZE, BUILTINS, FOCUS_FIELDS, type FocusField, RESULT_AT, WARP_SIZE_AT } from './builtins';
import { readSlot, writeSlot } from './frame-record';
import {
  CACHE_LINE,
  END_OF_KERNEL,
  padded,
  parseWindow,
  refuseWindows,
  STACK_TOP,
  spaceOfWindow,
  spaceWindow,
  WINDOW,
  type WindowAddress,
  windowAddress,
} from './windows';

export const results = new WeakMap<Lane, Buffer>();

function asRefusal<T>(access: () => T): T {
  try {
    return access();
  } catch (error) {
    throw isMissingValue(error) && !(error instanceof TargetError)
      ? new TargetError('bad-address', error.message)
      : error;
  }
}

/** Users copy addresses from their client, so an address in a space's window is as good as one in the space. */
export function inSpace(spaces: readonly AddressSpace[], { name }: AddressSpace, address: bigint): SpaceAddress {
  const window = parseWindow(address);
  const at = window && spaceOfWindow(spaces, window);
  return at?.space === name ? at : { space: name, address };
}

/** Innermost first. A running kernel has a made-up caller, for `until` and `finish` to set their breakpoint in. */
export function returnAddresses(lane: Lane): bigint[] {
  const frames = lane.frames();
  const hasCaller = lane.model.device.execution && lane.model.modules.isInKernel(frames.at(-1)?.lookupPc ?? 0n);
  return [...frames.slice(1).map(({ pc }) => pc), ...(hasCaller ? [END_OF_KERNEL] : [])];
}

export function focusValue({ wave, index }: Lane, field: FocusField): Buffer {
  const values = {
    lane: index,
    gpu_thread: wave.firstThread + index,
    gpu_block: flatten(wave.blockIndex, wave.launch.grid),
  };
  return wordBytes(BigInt(values[field.name]), field.size);
}

/** The lane that a write to one of the focus registers asks for. */
export function laneAtFocus({ wave, threadIndex, model }: Lane, field: FocusField, bytes: Buffer): Lane {
  const index = Number(wordValue(bytes)) + (field.name === 'lane' ? wave.firstThread : 0);
  return field.name === 'gpu_block'
    ? model.findLane(unflatten(index, wave.launch.grid), threadIndex, wave.launch.id)
    : model.findLane(wave.blockIndex, unflatten(index, wave.blockSize), wave.launch.id);
}

export class LaneWindows {
  /** `readsLines`: the client reads memory by whole aligned lines, and cannot read one that starts with a gap. */
  constructor(
    readonly lane: Lane,
    private readonly handle: number,
    private readonly readsLines: boolean,
  ) {}

  /** The address by which a client reaches memory of this lane. */
  clientAddress(address: bigint, dwarfSpace?: bigint): bigint {
    const { spaces } = this.lane.model;
    const at = spaces.privateAddress(address, dwarfSpace);
    const skew = at && this.readsLines ? Number(BigInt.asUintN(64, -this.lane.startOf(at)) % BigInt(CACHE_LINE)) : 0;
    return at ? this.addressIn(at, skew) : address;
  }

  addressIn(at: SpaceAddress, skew: number): bigint {
    return spaceWindow(this.lane.model.spaces.list, at, this.handle, skew);
  }

  /** Gives an address to a result that is in registers, for as long as the lane is stopped. */
  showResult(bytes: Buffer): bigint {
    results.set(this.lane, bytes);
    return windowAddress(WINDOW.builtins, this.handle, RESULT_AT);
  }

  /** The reverse, for a pointer that the client stores. */
  devicePointer(address: bigint, dwarfSpace?: bigint): bigint {
    const window = parseWindow(address);
    if (!window) return address;
    const at = spaceOfWindow(this.lane.model.spaces.list, window);
    if (!at) throw new TargetError('refused', 'that value has no address on the device');
    return dwarfSpace === undefined ? this.lane.model.device.makePointer(at, this.lane.id) : at.address;
  }

  read(window: WindowAddress, length: number): Buffer {
    const { tag, offset } = window;
    if (tag === WINDOW.stack) return asRefusal(() => this.readStack(offset, length));
    if (tag === WINDOW.record) return asRefusal(() => readSlot(this, offset, length));
    if (tag === WINDOW.builtins) return this.readBuiltins(offset, length);
    const at = this.spaceAddress(window);
    const bytes = this.lane.model.device.readMemory(at, length, this.lane.id);
    const isPrivate = (word: bigint): unknown => this.lane.model.spaces.privateAddress(word);
    return this.withPointers(at, bytes, isPrivate, (word) => this.clientAddress(word));
  }

  write(window: WindowAddress, bytes: Buffer, isLaneAddress: (word: bigint) => boolean): void {
    const { model, id } = this.lane;
    if (window.tag === WINDOW.record) asRefusal(() => writeSlot(this, window.offset, bytes));
    else {
      const at = this.spaceAddress(window);
      const converted = this.withPointers(at, bytes, parseWindow, (word) => this.devicePointer(word));
      refuseWindows(converted, isLaneAddress);
      model.device.writeMemory(at, converted, id);
    }
    model.forgetFrames();
  }

  /** The lane that an assignment in the window of built-in variables asks for. */
  laneAfterAssignment(offset: number, bytes: Buffer): Lane {
    const { lane } = this;
    const field = FOCUS_FIELDS.find((each) => each.offset === offset);
    if (field) return laneAtFocus(lane, field, bytes);
    if (offset + bytes.length > 2 * BUILTIN_SIZE)
      throw new TargetError('refused', 'only threadIdx and blockIdx can be changed');
    const values = this.builtins(0);
    bytes.copy(values, offset);
    const vector = (at: number): Dim3 => [
      values.readUInt32LE(at),
      values.readUInt32LE(at + 4),
      values.readUInt32LE(at + 8),
    ];
    return lane.model.findLane(vector(BUILTIN_SIZE), vector(0), lane.wave.launch.id);
  }

  /** A pointer that is stored in a structure or an array is shown as a window, like one that is a variable. */
  private withPointers(
    at: SpaceAddress,
    bytes: Buffer,
    mayBeOne: (word: bigint) => unknown,
    convert: (word: bigint) => bigint,
  ): Buffer {
    let result = bytes;
    for (let i = bytes.length < 8 ? 0 : Number(-at.address & 7n); i + 8 <= bytes.length; i += 8) {
      const word = result.readBigUInt64LE(i);
      if (word === 0n || !mayBeOne(word)) continue;
      // The plugin's buffer may be its cache, or valid only until its next call.
      if (result === bytes) result = Buffer.from(bytes);
      if (holdsPointer(this.lane, { ...at, address: at.address + BigInt(i) }))
        result.writeBigUInt64LE(convert(word), i);
    }
    return result;
  }

  private spaceAddress(window: WindowAddress): SpaceAddress {
    const at = spaceOfWindow(this.lane.model.spaces.list, window);
    if (at) return at;
    throw new TargetError('bad-address', "a device thread's stack cannot be changed, nor a function called on it");
  }

  private readBuiltins(offset: number, length: number): Buffer {
    if (offset < WARP_SIZE_AT) return padded(this.builtins(offset + length), offset, length);
    const { width } = this.lane.wave;
    const [start, bytes] =
      offset < RESULT_AT ? [WARP_SIZE_AT, width && wordBytes(BigInt(width), 4)] : [RESULT_AT, results.get(this.lane)];
    if (!bytes) throw new TargetError('bad-address', 'the device does not tell that value');
    return padded(bytes, offset - start, length);
  }

  /** At least as far as `end`. */
  private builtins(end: number): Buffer {
    const { threadIndex, wave } = this.lane;
    const bytes = Buffer.allocUnsafe(BUILTINS.length * BUILTIN_SIZE);
    const cluster = clusterOf(wave);
    let at = 0;
    for (const vector of [
      threadIndex,
      wave.blockIndex,
      wave.blockSize,
      wave.launch.grid,
      cluster.index,
      cluster.size,
    ]) {
      for (const value of vector) at = bytes.writeUInt32LE(value, at);
    }
    return end <= at ? bytes : Buffer.concat([bytes, ...FOCUS_FIELDS.map((field) => focusValue(this.lane, field))]);
  }

  /** Each frame's word is its return address. All around are zeros. */
  private readStack(offset: number, length: number): Buffer {
    const returns = returnAddresses(this.lane);
    const depth = this.lane.frames().length;
    const first = offset - (offset % 8);
    const words = Buffer.alloc(Math.ceil((Math.min(length, STACK_TOP) + offset - first) / 8) * 8);
    for (let at = 0; at < words.length; at += 8)
      words.writeBigUInt64LE(returns[depth - (STACK_TOP - first - at) / 8] ?? 0n, at);
    return words.subarray(offset - first, offset - first + length);
  }
}
