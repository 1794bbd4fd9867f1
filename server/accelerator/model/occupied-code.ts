import type { Range } from '../../../debuginfo/dwarf/model';
import { byAddress, countLeading } from '../../../debuginfo/range-table';
import type { Device } from '../../../plugins/api';
import { hasLane, lanesOf } from './coordinates';
import { unlessMissing } from './lane';

export class Places {
  private readonly pcs: readonly bigint[];

  constructor(pcs: ReadonlySet<bigint>) {
    this.pcs = [...pcs].sort(byAddress);
  }

  /** For a range of the image that has this bias. */
  isAnyIn({ start, end }: Range, bias: bigint): boolean {
    const { pcs } = this;
    const first = pcs[countLeading(pcs.length, (i) => (pcs[i] as bigint) < start + bias)];
    return first !== undefined && first < end + bias;
  }
}

const known = new WeakMap<Device, Places | undefined>();
const likely = new WeakMap<Device, Places>();

function search(device: Device): Places {
  const pcs = new Set<bigint>();
  for (const { id, pc, live, active } of device.waves()) {
    pcs.add(pc);
    for (const index of lanesOf(live)) {
      const lane = { wave: id, lane: index };
      if (!hasLane(active, index)) pcs.add(device.lanePc(lane));
      for (const { returnAddress } of device.callStack?.(lane) ?? []) pcs.add(returnAddress - 1n);
    }
  }
  return new Places(pcs);
}

/** An address in each frame of each lane of a dump. Undefined for a device that runs, or that must be unwound. */
export function occupiedCode(device: Device): Places | undefined {
  if (device.execution || !device.callStack) return undefined;
  if (!known.has(device))
    known.set(
      device,
      unlessMissing(() => search(device)),
    );
  return known.get(device);
}

/** Where the waves of a dump are, and where their kernels start. It reads no lane, and so may miss a caller. */
export function likelyCode(device: Device): Places {
  const pcs = (): bigint[] => [...device.launches().map(({ entry }) => entry), ...device.waves().map(({ pc }) => pc)];
  if (!likely.has(device)) likely.set(device, new Places(new Set(pcs())));
  return likely.get(device) as Places;
}
