// Reads and writes the slots of a frame's record, by evaluating the variable's real location.
import { type Location, type Part, plainParts, Unavailable } from '../../../debuginfo/dwarf/location';
import type { Expression } from '../../../debuginfo/dwarf/model';
import type { Frame } from '../../../debuginfo/dwarf/unwind';
import { TargetError } from '../../target/errors';
import { wordBytes, wordValue } from '../../target/registers';
import { type Lane, unlessMissing } from '../model/lane';
import { locate, staysPut } from '../model/variables';
import type { LaneWindows } from './lane-windows';
import { slotsAt } from './module-translation';
import type { Slot, ValueSlot } from './variable-locations';
import { depthOfRecord, padded, RECORD_SIZE, SLOT_SIZE } from './windows';

interface Placed {
  /** Where the bytes are now. For a register of an outer frame that may be the stack. */
  readonly place: Location;
  readonly register?: number;
}

interface Located extends Placed {
  readonly slot: Slot;
  readonly frame: Frame;
  /** Every place that holds the value, if the plugin can tell. */
  copies(): Placed[];
}

function findSlot(lane: Lane, offset: number): Located {
  const frames = lane.frames();
  const frame = frames[frames.length - depthOfRecord(offset)];
  const module = frame && lane.model.modules.at(frame.lookupPc);
  const slots = module && slotsAt(module, frame.lookupPc);
  const slot = slots?.slots[Math.floor((offset % RECORD_SIZE) / SLOT_SIZE)];
  if (!frame || !module || !slot) throw new Unavailable('the frame has no such variable');
  const placed = (expression: Expression): Placed => {
    const location = locate(expression, frame, module);
    const isWholeRegister = location.kind === 'register' && location.offset === undefined;
    return { place: frame.resolve(location), register: isWholeRegister ? location.number : undefined };
  };
  // The client has chosen the slot by the faulting pc, but the registers are those of where the wave has run on to.
  const reachedPc = frame === frames[0] && lane.isActive ? lane.wave.reachedPc : undefined;
  const last = slot.expression.at(-1);
  const copiesNow = (): readonly Expression[] | undefined =>
    last && lane.model.device.conventions.copiesAt?.(last, (reachedPc ?? frame.lookupPc) - module.bias);
  const isKept =
    reachedPc === undefined || !slot.variable || staysPut(slot.variable, module, frame.lookupPc, reachedPc);
  const [expression] = (reachedPc !== undefined && copiesNow()) || (isKept ? [slot.expression] : []);
  if (!expression) throw new Unavailable('the wave has run on since its fault, and no longer keeps this value');
  // A callee need not have saved every copy.
  const copies = (): Placed[] => (copiesNow() ?? []).flatMap((copy) => unlessMissing(() => placed(copy)) ?? []);
  return { slot, frame, copies, ...placed(expression) };
}

/** A pointer into one small space is narrower than the client takes it to be. */
function narrowPointer(lane: Lane, { pointerSpace: space }: ValueSlot): { space: bigint; size: number } | undefined {
  const size = space === undefined ? undefined : lane.model.device.conventions.pointerSize?.(space);
  return space !== undefined && size && size < 8 ? { space, size } : undefined;
}

function contents(windows: LaneWindows, { slot, frame, place }: Located): Buffer {
  if (slot.holds === 'address') {
    if (place.kind !== 'memory') throw new Unavailable('the variable is not in memory');
    return wordBytes(windows.clientAddress(place.address, place.space));
  }
  const narrow = narrowPointer(windows.lane, slot);
  const bytes = padded(frame.read(place, narrow?.size ?? slot.size), 0, slot.size);
  return slot.isPointer ? wordBytes(windows.clientAddress(wordValue(bytes), narrow?.space)) : bytes;
}

/** Ends where the slot does. */
export function readSlot(windows: LaneWindows, offset: number, length: number): Buffer {
  const start = offset % SLOT_SIZE;
  return padded(contents(windows, findSlot(windows.lane, offset)), start, Math.min(length, SLOT_SIZE - start));
}

export function writeSlot(windows: LaneWindows, offset: number, bytes: Buffer): void {
  const { lane } = windows;
  const located = findSlot(lane, offset);
  const { slot } = located;
  const copies = located.copies();
  const targets = copies.length > 0 ? copies : [located];
  const start = offset % SLOT_SIZE;
  const isWritable = ({ location }: Part): boolean => location.kind === 'memory' || location.kind === 'register';
  const isFixed = (size: number): boolean => !targets.every(({ place }) => plainParts(place, size).every(isWritable));
  if (slot.holds === 'address' || isFixed(slot.size) || start + bytes.length > slot.size) {
    throw new TargetError('refused', 'the compiler has left this value no place that could be written');
  }
  let value: Buffer = Buffer.from(contents(windows, located));
  bytes.copy(value, start);
  const narrow = narrowPointer(lane, slot);
  if (slot.isPointer)
    value = wordBytes(windows.devicePointer(wordValue(value), narrow?.space)).subarray(0, narrow?.size);
  for (const target of targets) store(lane, target, value, slot.isSigned);
}

function store(lane: Lane, { place, register }: Placed, bytes: Buffer, isSigned: boolean): void {
  const { device, spaces } = lane.model;
  let value = bytes;
  if (register !== undefined && value.length < lane.registerSize(register)) {
    value = device.conventions.widen?.(value, isSigned, register) ?? value;
  }
  for (const { location, size } of plainParts(place, value.length)) {
    const part = value.subarray(0, size);
    if (location.kind === 'memory') spaces.write(location.address, part, location.space, lane.id);
    if (location.kind === 'register') lane.writeRegister(location.number, location.offset ?? 0, part);
    value = value.subarray(size);
  }
}
