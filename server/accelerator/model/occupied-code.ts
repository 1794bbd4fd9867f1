import type { Device } from '../../../plugins/api';
import { hasLane, lanesOf } from './coordinates';
import { unlessMissing } from './lane';

const known = new WeakMap<Device, readonly bigint[] | undefined>();

function search(device: Device): bigint[] {
  const pcs = new Set<bigint>();
  for (const { id, pc, live, active } of device.waves()) {
    pcs.add(pc);
    for (const index of lanesOf(live)) {
      const lane = { wave: id, lane: index };
      if (!hasLane(active, index)) pcs.add(device.lanePc(lane));
      for (const { returnAddress } of device.callStack?.(lane) ?? []) pcs.add(returnAddress - 1n);
    }
  }
  return [...pcs];
}

/** An address in each frame of each lane of a dump. Undefined for a device that runs, or that must be unwound. */
export function occupiedCode(device: Device): readonly bigint[] | undefined {
  if (device.execution || !device.callStack) return undefined;
  if (!known.has(device))
    known.set(
      device,
      unlessMissing(() => search(device)),
    );
  return known.get(device);
}
