// Where a device keeps one pc for a whole wave, a lane that is switched off is not there. It waits elsewhere in that
// function, or in a caller, if the call was made without it.
import { AT } from '../../../debuginfo/dwarf/constants';
import { offsetBy, toWord, Unavailable } from '../../../debuginfo/dwarf/location';
import { contains } from '../../../debuginfo/dwarf/model';
import type { Frame } from '../../../debuginfo/dwarf/unwind';
import type { LanePlace } from '../../../plugins/api';
import type { DeviceModel } from './device-model';
import { unlessMissing } from './lane';
import { locate, locationsOf, withBias } from './variables';

const PC_SIZE = 8;

/** `DW_AT_LLVM_lane_pc` locates an array with each lane's pc. That of a lane which has not entered is undefined. */
function placeIn(frame: Frame, model: DeviceModel): LanePlace {
  const module = model.modules.at(frame.lookupPc);
  const described = locationsOf(module?.functionAt(frame.lookupPc)?.attributes.get(AT.llvmLanePc));
  const { expression } = described.find((each) => module && contains(each, frame.lookupPc - module.bias)) ?? {};
  if (!module || !expression?.length) return model.device.conventions.inferLanePc?.(frame);
  const location = offsetBy(locate(withBias(expression, module.bias), frame, module), BigInt(PC_SIZE * frame.lane()));
  const first = location.kind === 'composite' ? location.parts[0]?.location : location;
  if (first?.kind === 'undefined') return 'not-entered';
  const pc = toWord(frame.contents(location, PC_SIZE));
  if (!module.code.isCode(pc - module.bias)) throw new Unavailable("the lane's pc is not in its module");
  return pc;
}

/** `frames` are the wave's, which stand for the lane's where nothing better is known. */
export function ownFrames(frames: Frame[], model: DeviceModel): Frame[] {
  for (const [depth, frame] of frames.entries()) {
    const place = unlessMissing(() => placeIn(frame, model));
    if (place === 'not-entered') continue;
    frame.waitsAt = place;
    return frames.slice(depth);
  }
  return frames;
}
