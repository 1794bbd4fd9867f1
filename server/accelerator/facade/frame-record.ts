// Reads and writes the slots of a frame's record, by evaluating the variable's real location.
import { type EvaluationContext, evaluate } from '../../../debuginfo/dwarf/evaluate';
import { type Location, type Part, plainParts, Unavailable } from '../../../debuginfo/dwarf/location';
import { contains } from '../../../debuginfo/dwarf/model';
import type { Frame } from '../../../debuginfo/dwarf/unwind';
import { TargetError } from '../../target/errors';
import { wordBytes, wordValue } from '../../target/registers';
import type { Lane } from '../device/lane';
import type { Slot, ValueSlot } from './variable-locations';
import { depthOfRecord, padded, RECORD_SIZE, SLOT_SIZE } from './windows';

interface Located {
  readonly slot: Slot;
  readonly frame: Frame;
  /** Where the bytes are now. For a register of an outer frame that may be the stack. */
  readonly place: Location;
  readonly register?: number;
}

function locate(lane: Lane, offset: number): Located {
  const frames = lane.frames();
  const frame = frames[frames.length - depthOfRecord(offset)];
  const module = frame && lane.state.modules.at(frame.lookupPc);
  const slots = frame && module?.slotsAt(frame.lookupPc);
  const slot = slots?.slots[Math.floor((offset % RECORD_SIZE) / SLOT_SIZE)];
  if (!frame || !module || !slot) throw new Unavailable('the frame has no such variable');
  const context: EvaluationContext = {
    register: (number) => frame.register(number),
    contents: (location, size) => frame.contents(location, size),
    lane: () => frame.lane(),
    entryValue: (number) => frame.entryValue(number),
    cfa: () => frame.cfa(),
    frameBase() {
      const base = slots.frameBase.find((each) => contains(each, frame.lookupPc - module.bias));
      if (!base) throw new Unavailable('the function has no frame base here');
      return frame.addressOf(evaluate(base.expression, frame));
    },
  };
  const location = evaluate(slot.expression, context);
  const isWholeRegister = location.kind === 'register' && location.offset === undefined;
  return { slot, frame, place: frame.resolve(location), register: isWholeRegister ? location.number : undefined };
}

/** A pointer into one small space is narrower than the client takes it to be. */
function narrowPointer(lane: Lane, { pointerSpace: space }: ValueSlot): { space: bigint; size: number } | undefined {
  const size = space === undefined ? undefined : lane.state.device.conventions.pointerSize?.(space);
  return space !== undefined && size && size < 8 ? { space, size } : undefined;
}

function contents(lane: Lane, { slot, frame, place }: Located): Buffer {
  if (slot.holds === 'address') {
    if (place.kind !== 'memory') throw new Unavailable('the variable is not in memory');
    return wordBytes(lane.clientAddress(place.address, place.space));
  }
  const narrow = narrowPointer(lane, slot);
  const bytes = padded(frame.read(place, narrow?.size ?? slot.size), 0, slot.size);
  return slot.isPointer ? wordBytes(lane.clientAddress(wordValue(bytes), narrow?.space)) : bytes;
}

/** Ends where the slot does. */
export function readSlot(lane: Lane, offset: number, length: number): Buffer {
  const start = offset % SLOT_SIZE;
  return padded(contents(lane, locate(lane, offset)), start, Math.min(length, SLOT_SIZE - start));
}

export function writeSlot(lane: Lane, offset: number, bytes: Buffer): void {
  const located = locate(lane, offset);
  const { slot, place, register } = located;
  const { device, spaces } = lane.state;
  const start = offset % SLOT_SIZE;
  const isWritable = ({ location }: Part): boolean => location.kind === 'memory' || location.kind === 'register';
  if (slot.holds === 'address' || !plainParts(place, slot.size).every(isWritable) || start + bytes.length > slot.size) {
    throw new TargetError('refused', 'the compiler has left this value no place that could be written');
  }
  let value: Buffer = Buffer.from(contents(lane, located));
  bytes.copy(value, start);
  const narrow = narrowPointer(lane, slot);
  if (slot.isPointer) value = wordBytes(lane.devicePointer(wordValue(value), narrow?.space)).subarray(0, narrow?.size);
  if (register !== undefined && value.length < lane.registerSize(register)) {
    value = device.conventions.widen?.(value, slot.isSigned, register) ?? value;
  }
  for (const { location, size } of plainParts(place, value.length)) {
    const part = value.subarray(0, size);
    if (location.kind === 'memory') spaces.write(location.address, part, location.space, lane.id);
    if (location.kind === 'register') lane.writeRegister(location.number, location.offset ?? 0, part);
    value = value.subarray(size);
  }
  lane.state.forgetFrames();
}
