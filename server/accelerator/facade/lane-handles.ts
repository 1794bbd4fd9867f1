// The numbers by which windows name lanes. All devices draw on one supply.
import type { AddressSpace, Wave } from '../../../plugins/api';
import { TargetError } from '../../target/errors';
import { lanesOf, MAX_LANES, sameBlock } from '../model/coordinates';
import type { DeviceModel } from '../model/device-model';
import type { Lane } from '../model/lane';
import { GENERATION_SLOTS, WAVE_SLOTS } from './windows';

/** A lane's wave. It may have ended. */
export type Origin = Pick<Wave, 'id' | 'launch' | 'blockIndex'>;

interface Slot extends Origin {
  /** Absent once the device has gone. */
  owner?: LaneHandles;
  /** The client has read one of the wave's variables, so the user may have kept an address. */
  isKept: boolean;
}

const slots: (Slot | undefined)[] = [];
let [last, inUse] = [0, GENERATION_SLOTS];

/** Slots that are not kept go round. Only when all are kept do the oldest of those come to name other waves. */
function freeSlot(): number {
  for (let tried = 0; ; tried++) {
    if (tried === inUse && inUse < WAVE_SLOTS) inUse += GENERATION_SLOTS;
    // Many at once, so that the next search is short.
    if (tried === WAVE_SLOTS)
      for (const slot of slots.slice(last + 1, last + GENERATION_SLOTS)) if (slot) slot.isKept = false;
    last = (last % (inUse - 1)) + 1;
    const slot = slots[last];
    if (!slot || (!slot.owner?.isListed(slot.id) && (!slot.isKept || tried > WAVE_SLOTS))) return last;
  }
}

/** Whether the wave's lanes see the same copy of a space as those of `origin`. A lane's own spaces are not shared. */
export function sharesSpace(wave: Wave, origin: Origin, scope: AddressSpace['scope']): boolean {
  if (scope === 'lane' || scope === 'wave') return wave.id === origin.id;
  return scope === 'block' ? sameBlock(wave, origin) : wave.launch.id === origin.launch.id;
}

export class LaneHandles {
  private readonly byWave = new Map<number, number>();

  constructor(
    private readonly model: DeviceModel,
    /** A listed wave keeps its slot: clients know its frames by their addresses. */
    readonly isListed: (wave: number) => boolean,
  ) {}

  of({ wave: { id, launch, blockIndex }, index }: Lane): number {
    let slot = this.byWave.get(id);
    if (slot === undefined) {
      slot = freeSlot();
      slots[slot]?.owner?.byWave.delete(slots[slot]?.id ?? 0);
      slots[slot] = { owner: this, id, launch, blockIndex, isKept: false };
      this.byWave.set(id, slot);
    }
    return slot * MAX_LANES + index;
  }

  owns(handle: number): boolean {
    return slots[Math.floor(handle / MAX_LANES)]?.owner === this;
  }

  /** For a device that has gone. Its kept addresses go on naming nothing. */
  release(): void {
    for (const slot of this.byWave.values()) (slots[slot] as Slot).owner = undefined;
    this.byWave.clear();
  }

  keep(handle: number): void {
    (slots[Math.floor(handle / MAX_LANES)] as Slot).isKept = true;
  }

  /** A lane that sees the same copy of a space as the handle's did, which may have ended. */
  lane(handle: number, scope: AddressSpace['scope'] = 'lane'): Lane {
    const slot = slots[Math.floor(handle / MAX_LANES)] as Slot;
    let lane = this.model.lane({ wave: slot.id, lane: handle % MAX_LANES });
    const peer =
      lane || scope === 'lane' ? undefined : this.model.waves().find((wave) => sharesSpace(wave, slot, scope));
    lane ??= peer && this.model.lane({ wave: peer.id, lane: lanesOf(peer.live)[0] ?? 0 });
    if (!lane) throw new TargetError('bad-address', `that address belongs to a ${scope} that has ended`);
    return lane;
  }
}
