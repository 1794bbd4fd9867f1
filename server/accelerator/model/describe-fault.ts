import type { DeviceFault } from '../../../plugins/api';
import { hexAddress } from '../../target/errors';
import { describeLane } from './coordinates';
import { type Lane, unlessMissing } from './lane';

/** Names the line of the access, and also where the wave is if the fault was noticed late. */
export function describeFault({ description, faultPc }: DeviceFault, lane: Lane): string {
  const { modules } = lane.model;
  const { wave } = lane;
  const placeOf = (pc: bigint): string | undefined => modules.at(pc)?.describe(pc)[0]?.place;
  const exactly = (pc: bigint): string => `${placeOf(pc) ?? modules.functionName(pc)} (${hexAddress(pc)})`;
  const shown = unlessMissing(() => lane.pc) ?? 0n;
  const [access, reached] = [faultPc ?? shown, wave.reachedPc ?? shown];
  const where = `kernel ${modules.functionName(wave.launch.entry)}, ${describeLane(wave.blockIndex, lane.threadIndex)}`;
  const place = access === reached ? placeOf(access) : `${exactly(access)}; the wave has run on to ${exactly(reached)}`;
  return `Device fault: ${description} in ${where}${place ? `, at ${place}` : ''}`;
}
