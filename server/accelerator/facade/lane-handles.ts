// The numbers by which windows name lanes. All devices draw on one supply.
import type { AddressSpace, Wave } from '../../../plugins/api';
import { TargetError } from '../../target/errors';
import { lanesOf, MAX_LANES, sameBlock } from '../model/coordinates';
import type { DeviceModel } from '../model/device-model';
import type { Lane } from '../model/lane';
import { GENERATION_SLOTS, WAVE_SLOTS } from './windows';

interface Slot extends Pick<Wave, 'id' | 'launch' | 'blockIndex'> {
  readonly owner: LaneHandles;
  /** The client has read one of the wave's variables, so the user may have kept an address. */
  isKept: boolean;
}

const slots: (Slot | undefined)[] = [];
let [last, inUse] = [0, GENERATION_SLOTS];

/** Slots that are not kept go round. Only when all are kept do the oldest of those come to name other waves. */
function freeSlot(): number {
  for (let tried = 0; ; tried++) {
    if (tried === inUse && inUse < WAVE_SLOTS) inUse += GENERATION_SLOTS;
    last = (last % (inUse - 1)) + 1;
    const slot = slots[last];
    if (!slot || (!slot.owner.isListed(slot.id) && (!slot.isKept || tried > WAVE_SLOTS))) return last;
  }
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
      slots[slot]?.owner.byWave.delete(slots[slot]?.id ?? 0);
      slots[slot] = { owner: this, id, launch, blockIndex, isKept: false };
      this.byWave.set(id, slot);
    }
    return slot * MAX_LANES + index;
  }

  owns(handle: number): boolean {
    return slots[Math.floor(handle / MAX_LANES)]?.owner === this;
  }

  keep(handle: number): void {
    (slots[Math.floor(handle / MAX_LANES)] as Slot).isKept = true;
  }

  /** A lane that sees the same copy of a space as the handle's did, which may have ended. */
  lane(handle: number, scope: AddressSpace['scope'] = 'lane'): Lane {
    const slot = slots[Math.floor(handle / MAX_LANES)] as Slot;
    const shares = (wave: Wave): boolean =>
      scope === 'wave'
        ? wave.id === slot.id
        : scope === 'block'
          ? sameBlock(wave, slot)
          : wave.launch.id === slot.launch.id;
    let lane = this.model.lane({ wave: slot.id, lane: handle % MAX_LANES });
    const heir = lane || scope === 'lane' ? undefined : this.model.waves().find(shares);
    lane ??= heir && this.model.lane({ wave: heir.id, lane: lanesOf(heir.live)[0] ?? 0 });
    if (!lane) throw new TargetError('bad-address', `that address belongs to a ${scope} that has ended`);
    return lane;
  }
}
