// The contents of one lane's windows.
import type { Dim3 } from '../../../plugins/api';
import { TargetError } from '../../target/errors';
import { isMissingValue, type Lane } from '../device/lane';
import { readSlot, writeSlot } from './frame-record';
import { BUILTIN_SIZE, BUILTINS } from './translate-dwarf';
import { padded, STACK_TOP, WINDOW, type WindowAddress } from './windows';

function builtins({ threadIndex, wave }: Lane): Buffer {
  const bytes = Buffer.allocUnsafe(BUILTINS.length * BUILTIN_SIZE);
  let at = 0;
  for (const vector of [threadIndex, wave.blockIndex, wave.blockSize, wave.launch.grid]) {
    for (const value of vector) at = bytes.writeUInt32LE(value, at);
  }
  return bytes;
}

/** Each frame's word is its return address. The kernel's, and all around, are 0. */
function readStack(lane: Lane, offset: number, length: number): Buffer {
  const frames = lane.frames();
  const first = offset - (offset % 8);
  const words = Buffer.alloc(Math.ceil((Math.min(length, STACK_TOP) + offset - first) / 8) * 8);
  for (let at = 0; at < words.length; at += 8) {
    const depth = (STACK_TOP - first - at) / 8;
    words.writeBigUInt64LE((depth <= frames.length && frames[frames.length - depth + 1]?.pc) || 0n, at);
  }
  return words.subarray(offset - first, offset - first + length);
}

function asRefusal<T>(access: () => T): T {
  try {
    return access();
  } catch (error) {
    throw isMissingValue(error) && !(error instanceof TargetError)
      ? new TargetError('bad-address', error.message)
      : error;
  }
}

function spaceAddress(lane: Lane, { tag, offset }: WindowAddress): { space: string; address: bigint } {
  const space = lane.state.spaces.ofWindow(tag);
  if (!space)
    throw new TargetError('bad-address', "a device thread's stack cannot be changed, nor a function called on it");
  return { space: space.name, address: BigInt(offset) };
}

export function readWindow(lane: Lane, window: WindowAddress, length: number): Buffer {
  const { tag, offset } = window;
  if (tag === WINDOW.stack) return readStack(lane, offset, length);
  if (tag === WINDOW.record) return asRefusal(() => readSlot(lane, offset, length));
  if (tag === WINDOW.builtins) return padded(builtins(lane), offset, length);
  return lane.state.device.readMemory(spaceAddress(lane, window), length, lane.id);
}

export function writeWindow(lane: Lane, window: WindowAddress, bytes: Buffer): void {
  if (window.tag === WINDOW.record) asRefusal(() => writeSlot(lane, window.offset, bytes));
  else lane.state.device.writeMemory(spaceAddress(lane, window), bytes, lane.id);
  lane.state.forgetFrames();
}

/** The lane that an assignment to `threadIdx` or `blockIdx` asks for. */
export function laneAfterAssignment(lane: Lane, offset: number, bytes: Buffer): Lane {
  const values = builtins(lane);
  if (offset + bytes.length > 2 * BUILTIN_SIZE) throw new TargetError('refused', "a launch's sizes cannot be changed");
  bytes.copy(values, offset);
  const vector = (at: number): Dim3 => [
    values.readUInt32LE(at),
    values.readUInt32LE(at + 4),
    values.readUInt32LE(at + 8),
  ];
  return lane.state.findLane(vector(BUILTIN_SIZE), vector(0), lane.wave.launch.id);
}
