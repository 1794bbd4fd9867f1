// The client's watchpoints on one device.
import type { DeviceWatch } from '../../../plugins/api';
import { TargetError, unlessGone } from '../../target/errors';
import type { StopReason } from '../../target/stops';
import type { Watch } from '../../target/target';
import type { Scheduler } from '../control/scheduler';
import type { Accident } from '../control/terms';
import { sameBlock } from '../model/coordinates';
import type { ClientBreakpoints } from './client-breakpoints';
import type { DeviceThreads } from './device-threads';
import type { DeviceContext } from './shown-device';
import { parseWindow, spaceOfWindow } from './windows';

export class DeviceWatches {
  private applied: readonly Watch[] = [];
  private placed: readonly { readonly client: Watch; readonly device: DeviceWatch }[] = [];

  constructor(
    private readonly threads: DeviceThreads,
    private readonly breakpoints: ClientBreakpoints,
  ) {}

  /** Throws if the device cannot hold them. */
  update(): void {
    const { watches } = this.breakpoints;
    if (watches === this.applied) return;
    const placed = watches.flatMap((client) => this.place(client).map((device) => ({ client, device })));
    this.threads.model.device.execution?.setWatches?.(placed.map(({ device }) => device));
    [this.applied, this.placed] = [watches, placed];
  }

  /** Undefined if the client has removed the watchpoint since. */
  reasonFor(
    event: Extract<Accident, { kind: 'watch' }>,
    context: DeviceContext,
    scheduler: Scheduler,
  ): StopReason | undefined {
    const { model } = this.threads;
    const lane = model.lane(event.lane);
    const found = this.placed.find(({ device: { address, length, within } }) => {
      const owner = within && model.wave(within.lane.wave);
      const isInside = event.address >= address && event.address - address < length;
      return isInside && within?.space === event.space && (!owner || (lane && sameBlock(owner, lane.wave)));
    });
    if (!lane || !found) return undefined;
    // gdb ignores this stop if the watched expression needs the owner's frame, and the next one if it does not.
    const owner = found.device.within && this.threads.ofLane(found.device.within.lane);
    const isForeign = owner && owner !== this.threads.ofLane(lane.id);
    if (isForeign && found.device.on === 'write' && context.client.options.profile.bindsWatchpointsToThread) {
      context.tell(`Watched ${event.space} memory is written by ${lane.name()}`);
      scheduler.note({ ...event, lane: owner.id });
    }
    return { kind: 'watchpoint', access: found.device.on, address: found.client.address };
  }

  /** Nothing for another device's memory, or for a lane or block that has ended. */
  private place({ address, length, on }: Watch): DeviceWatch[] {
    const { model, handles } = this.threads;
    const window = parseWindow(address);
    if (on === 'execute' || (window && !handles.owns(window.handle))) return [];
    const at = window ? spaceOfWindow(model.spaces.list, window) : model.spaces.privateAddress(address);
    if (!window && !at && !model.device.execution?.setWatches && model.device.resolvePointer(address))
      throw refusal(`${model.device.name} cannot watch its memory`);
    if (!window && !at) return [{ address, length, on }];
    if (!at)
      throw refusal('a pointer variable or a value in a register cannot be watched; in gdb, try "watch -location"');
    if (!window)
      throw refusal(`that address is in ${at.space} memory of no particular lane; watch it through a variable`);
    if (!model.device.execution?.watchableSpaces?.includes(at.space))
      throw refusal(`${model.device.name} cannot watch ${at.space} memory`);
    const lane = unlessGone(() => handles.lane(window.handle, model.spaces.named(at.space).scope));
    return lane ? [{ address: at.address, length, on, within: { space: at.space, lane: lane.id } }] : [];
  }
}

const refusal = (cause: string): TargetError => new TargetError('refused', cause);
