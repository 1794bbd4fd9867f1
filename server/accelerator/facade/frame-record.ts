// Reads and writes the slots of a frame's record, by evaluating the variable's real location.
import { type EvaluationContext, evaluate, type Location } from '../../../debuginfo/dwarf/evaluate';
import { contains } from '../../../debuginfo/dwarf/model';
import { type Frame, Unavailable } from '../../../debuginfo/dwarf/unwind';
import { TargetError } from '../../target/errors';
import { wordBytes, wordValue } from '../../target/registers';
import type { Lane } from '../device/lane';
import type { Slot } from './variable-locations';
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
    load: (address, size, space) => frame.load(address, size, space),
    cfa: () => frame.cfa(),
    frameBase() {
      const base = slots.frameBase.find((each) => contains(each, frame.lookupPc - module.bias));
      if (!base) throw new Unavailable('the function has no frame base here');
      return frame.addressOf(evaluate(base.expression, frame));
    },
  };
  const location = evaluate(slot.expression, context);
  if (location.kind !== 'register') return { slot, frame, place: location };
  return { slot, frame, place: frame.locate(location.number), register: location.number };
}

function contents(lane: Lane, { slot, frame, place }: Located): Buffer {
  if (slot.holds === 'address') {
    if (place.kind !== 'memory') throw new Unavailable('the variable is not in memory');
    return wordBytes(lane.clientAddress(place.address, place.space));
  }
  const bytes = frame.read(place, slot.size);
  return slot.isPointer ? wordBytes(lane.clientAddress(wordValue(bytes))) : padded(bytes, 0, slot.size);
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
  if (slot.holds === 'address' || place.kind === 'value' || start + bytes.length > slot.size) {
    throw new TargetError('refused', 'the compiler has left this value no place that could be written');
  }
  let value: Buffer = Buffer.from(contents(lane, located));
  bytes.copy(value, start);
  if (slot.isPointer) value = wordBytes(lane.devicePointer(wordValue(value)));
  if (register !== undefined && value.length < lane.registerSize(register)) {
    value = device.conventions.widen?.(value, slot.isSigned, register) ?? value;
  }
  if (place.kind === 'memory') spaces.write(place.address, value, place.space, lane.id);
  else {
    const whole = Buffer.from(lane.readRegister(place.number));
    value.copy(whole);
    device.writeRegister(lane.id, lane.registerName(place.number), whole);
  }
  lane.state.forgetFrames();
}
