// Events that waves have stopped for, and that the client has not heard of. A wave with one does not run.
import type { DeviceEvent, LaneId } from '../../../plugins/api';
import { NO_CLIENT } from '../../target/client';
import type { StopReason } from '../../target/stops';
import { describeLane, lanesOf } from './coordinates';
import type { DeviceContext } from './device-context';
import type { DeviceThreads } from './device-threads';
import type { Lane } from './lane';

type Pending =
  | Extract<DeviceEvent, { kind: 'fault' | 'watch' }>
  /** `lanes` are those still to be offered, where the client tests them one by one. */
  | { readonly kind: 'breakpoint'; readonly lanes?: readonly number[] };

const SLOW_REPEATS = 256;
const SLOW_CONDITION =
  'accel-server: the client is testing a condition itself, one lane at a time. "monitor filter" can narrow the search.\n';

export interface Finding {
  readonly lane: LaneId;
  readonly reason: StopReason;
  /** Other lanes at the breakpoint, which a condition that only the client knows might hold for. */
  readonly untested?: readonly number[];
  /** The hit is one that was put back, to offer its next lane. */
  readonly isRepeat?: boolean;
}

export class PendingEvents {
  /** `monitor break-on-launch`: the kernels' addresses, and the launches that have stopped there. */
  launchBreaks?: { readonly entries: Set<bigint>; readonly seen: Set<number> };
  private readonly faults = new Map<number, Pending>();
  private readonly others = new Map<number, Pending>();
  /** A wave whose hit has been put back goes first, so that one thread can stand for its lanes in turn. */
  private repeated: readonly number[] = [];
  private repeats = 0;

  constructor(
    private readonly threads: DeviceThreads,
    private readonly context: DeviceContext,
  ) {
    threads.eventfulWaves = () => [...this.faults.keys(), ...this.others.keys()];
  }

  get isEmpty(): boolean {
    return this.faults.size + this.others.size === 0;
  }

  get hasFault(): boolean {
    return this.faults.size > 0;
  }

  add(wave: number, event: Pending): void {
    (event.kind === 'fault' ? this.faults : this.others).set(wave, event);
    if (event.kind === 'breakpoint' && event.lanes) this.repeated = [wave];
  }

  dropHit(wave: number): void {
    if (this.others.get(wave)?.kind === 'breakpoint') this.others.delete(wave);
  }

  /**
   * Takes the next event that the client should hear of, faults first, and drops on the way those that it should not.
   * `led` is a lane that the client is stepping, which goes first and is exempt from the filter.
   * Conditions may take seconds, so after `deadline` the rest is left for a later call.
   */
  take(waves: 'all' | readonly number[], led?: LaneId, deadline = Number.POSITIVE_INFINITY): Finding | undefined {
    const { faults, others } = this;
    const among = (events: Map<number, Pending>, candidates: Iterable<number>): Finding | undefined => {
      for (const wave of candidates) {
        const event = events.get(wave);
        const finding = event && events.delete(wave) && this.examine(wave, event, led);
        if (finding) return finding;
        if (events === others && performance.now() > deadline) break;
      }
      return undefined;
    };
    if (waves !== 'all') return among(faults, waves) ?? among(others, waves);
    return among(faults, faults.keys()) ?? among(others, this.repeated) ?? among(others, others.keys());
  }

  private examine(wave: number, event: Pending, led: LaneId | undefined): Finding | undefined {
    if (event.kind === 'breakpoint') return this.examineHit(wave, event.lanes, led);
    const lane = this.threads.state.lane(event.lane);
    if (!lane) return undefined;
    if (event.kind === 'watch') {
      const watch = this.context.breakpoints.watchAt(event.address);
      return watch && { lane: lane.id, reason: { kind: 'watchpoint', access: watch.on, address: watch.address } };
    }
    const { modules } = lane.state;
    const place = modules.at(lane.pc)?.describe(lane.pc)[0]?.place;
    const where = `kernel ${modules.functionName(lane.wave.launch.entry)}, ${describeLane(lane.wave.blockIndex, lane.threadIndex)}`;
    const description = `Device fault: ${event.description} in ${where}${place ? `, at ${place}` : ''}`;
    return { lane: lane.id, reason: { kind: 'signal', signal: event.signal, description } };
  }

  private examineHit(
    id: number,
    remaining: readonly number[] | undefined,
    led: LaneId | undefined,
  ): Finding | undefined {
    const { state, probe } = this.threads;
    const wave = state.wave(id);
    if (!wave) return undefined;
    if (remaining && ++this.repeats === SLOW_REPEATS) this.context.client.output(Buffer.from(SLOW_CONDITION));
    const rule = this.context.breakpoints.rules.get(wave.pc);
    const { filter } = this.context.settings;
    const active = remaining ?? lanesOf(wave.active);
    // Lanes that are threads already go first, so that the user stays with the same one.
    const known = [...(led?.wave === id ? [led] : []), ...this.threads.ofWave(id).map((thread) => thread.id)];
    const lanes =
      known.length > 0
        ? [...new Set([...known.map(({ lane }) => lane).filter((lane) => active.includes(lane)), ...active])]
        : active;

    for (const [i, index] of rule ? lanes.entries() : []) {
      const lane = { wave: id, lane: index };
      const isLed = led?.wave === id && led.lane === index;
      if (filter && !isLed && !filter.accepts(state.lane(lane) as Lane)) continue;
      probe.moveTo(lane);
      if (rule?.test && !rule.test(probe)) continue;
      this.launchBreaks?.seen.add(wave.launch.id);
      // Debug information that must be read again is read now, and not while the client waits for an answer.
      state.modules.at(wave.pc)?.code.units();
      return {
        lane,
        reason: { kind: 'breakpoint' },
        untested: rule?.test ? [] : lanes.slice(i + 1),
        isRepeat: remaining !== undefined,
      };
    }
    if (
      !this.launchBreaks ||
      this.context.client === NO_CLIENT ||
      wave.pc !== wave.launch.entry ||
      this.launchBreaks.seen.has(wave.launch.id)
    )
      return undefined;
    this.launchBreaks.seen.add(wave.launch.id);
    const description = `Kernel ${state.modules.functionName(wave.pc)} is starting, with grid (${wave.launch.grid}) and block (${wave.launch.block})`;
    return { lane: { wave: id, lane: lanes[0] ?? 0 }, reason: { kind: 'notice', description } };
  }
}
