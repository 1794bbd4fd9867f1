// The client's watchpoints on one device.
import type { DeviceWatch, LaneId, Wave } from '../../../plugins/api';
import { TargetError, unlessGone } from '../../target/errors';
import type { StopReason } from '../../target/stops';
import type { Watch } from '../../target/target';
import type { Scheduler } from '../control/scheduler';
import type { Accident } from '../control/terms';
import { lanesOf } from '../model/coordinates';
import type { Lane } from '../model/lane';
import { LaneSet } from '../model/lane-set';
import type { ClientBreakpoints } from './client-breakpoints';
import type { DeviceThreads } from './device-threads';
import { sharesSpace } from './lane-handles';
import type { LaneThread } from './lane-thread';
import type { DeviceContext } from './shown-device';
import { parseWindow, spaceOfWindow } from './windows';

interface Placed {
  readonly client: Watch;
  readonly device: DeviceWatch;
  /** For memory that is not global: the wave through which the client has named it. */
  readonly origin?: Wave;
}

type WatchEvent = Extract<Accident, { kind: 'watch' }>;

export class DeviceWatches {
  private applied: readonly Watch[] = [];
  private placed: readonly Placed[] = [];
  /** Events that repeat another lane's access for the thread that owns the watchpoint. */
  private readonly echoes = new WeakMap<WatchEvent, Watch['on']>();

  constructor(
    private readonly threads: DeviceThreads,
    private readonly breakpoints: ClientBreakpoints,
  ) {}

  /** Throws if the device cannot hold them. */
  update(): void {
    const { watches } = this.breakpoints;
    if (watches === this.applied) return;
    const placed = watches.flatMap((client) => this.place(client));
    this.threads.model.device.execution?.setWatches?.(placed.map(({ device }) => device));
    [this.applied, this.placed] = [watches, placed];
  }

  /** Undefined if the client has removed the watchpoint since. */
  stopFor(
    event: WatchEvent,
    context: DeviceContext,
    scheduler: Scheduler,
  ): { lane: LaneId; reason: StopReason } | undefined {
    const { model } = this.threads;
    const wave = model.wave(event.lane.wave);
    const echoed = this.echoes.get(event);
    const found =
      wave &&
      this.placed.find((each) => (echoed ?? each.client.on) === each.client.on && this.covers(each, event, wave));
    if (!wave || !found) return undefined;
    const lanes = lanesOf(event.lanes ?? 0n).flatMap((lane) => model.lane({ wave: wave.id, lane }) ?? []);
    const isWanted = (lane: Lane): unknown => lane.isActive && context.settings.hits?.passesFilter(lane);
    const lane = (lanes.length > 1 ? lanes.findLast(isWanted) : undefined) ?? model.lane(event.lane);
    if (!lane) return undefined;
    const { on, within } = found.device;
    const owner = echoed || !within ? undefined : this.boundThread(within.lane, context);
    const isForeign = owner !== undefined && owner !== this.threads.ofLane(lane.id);
    if (isForeign || lanes.length > 1) {
      const all = new LaneSet();
      for (const { index } of lanes.length > 0 ? lanes : [lane]) all.add(wave, index);
      context.tell(`Watched ${event.space ?? 'global'} memory is accessed by ${all.lines()}`);
    }
    if (isForeign) {
      const echo = { ...event, lane: owner.id, lanes: undefined };
      this.echoes.set(echo, on);
      scheduler.note(echo);
    }
    return { lane: lane.id, reason: { kind: 'watchpoint', access: on, address: found.client.address } };
  }

  private covers({ device: { address, length, within }, origin }: Placed, event: WatchEvent, wave: Wave): boolean {
    if (event.address < address || event.address - address >= length || within?.space !== event.space) return false;
    if (!within || !origin) return true;
    const { scope } = this.threads.model.spaces.named(within.space);
    return sharesSpace(wave, origin, scope) && (scope !== 'lane' || within.lane.lane === event.lane.lane);
  }

  /** gdb ignores other threads for a watchpoint that needs a frame. Such a one has a breakpoint in the frame's caller. */
  private boundThread(lane: LaneId, { client }: DeviceContext): LaneThread | undefined {
    const thread = client.options.profile.bindsWatchpointsToThread ? this.threads.ofLane(lane) : undefined;
    return thread?.returnAddresses().some((address) => this.breakpoints.rules.has(address)) ? thread : undefined;
  }

  /** Nothing for another device's memory, or for a lane or block that has ended. */
  private place(client: Watch): Placed[] {
    const { address, length, on } = client;
    const { model, handles } = this.threads;
    const window = parseWindow(address);
    if (on === 'execute' || (window && !handles.owns(window.handle))) return [];
    const at = window ? spaceOfWindow(model.spaces.list, window) : model.spaces.privateAddress(address);
    if (!window && !at && !model.device.execution?.setWatches && model.device.resolvePointer(address))
      throw refusal(`${model.device.name} cannot watch its memory`);
    if (!window && !at) return [{ client, device: { address, length, on } }];
    if (!at)
      throw refusal('a pointer variable or a value in a register cannot be watched; in gdb, try "watch -location"');
    if (!window)
      throw refusal(`that address is in ${at.space} memory of no particular lane; watch it through a variable`);
    if (!model.device.execution?.watchableSpaces?.includes(at.space))
      throw refusal(`${model.device.name} cannot watch ${at.space} memory`);
    const lane = unlessGone(() => handles.lane(window.handle, model.spaces.named(at.space).scope));
    if (!lane) return [];
    return [
      {
        client,
        origin: lane.wave,
        device: { address: at.address, length, on, within: { space: at.space, lane: lane.id } },
      },
    ];
  }
}

const refusal = (cause: string): TargetError => new TargetError('refused', cause);
