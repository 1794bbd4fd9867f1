// What waves have stopped for, and the client has not heard of. A wave with such an event does not run.
import type { DeviceFault, LaneId, Wave } from '../../../plugins/api';
import { lanesOf } from '../model/coordinates';
import type { Accident, LaneStop, Situation } from './terms';

/** Far more waves than a device holds at once. Those that have ended are then forgotten. */
const MAX_REMEMBERED = 1 << 16;

/** Where a wave has come to, and the lanes that have yet to hit a breakpoint there, if there is one. */
interface Arrival {
  /** These two are filled in at the first look, since thousands of waves may arrive at once. */
  pc?: bigint;
  lanes?: readonly number[];
  /** The first of the lanes is known to pass the condition. */
  isAccepted?: boolean;
  /** The client has been shown one of the wave's lanes here. */
  wasShown?: boolean;
}

/** A lane that is tested before the others of its wave, and that the filter does not keep from `goals`. */
export interface PreferredLane {
  readonly lane: LaneId;
  readonly goals: readonly bigint[];
}

export class WaitingEvents {
  /** Under `monitor break-on-launch`, the launches that have had their stop. */
  seenLaunches?: Set<number>;
  private readonly accidents = new Map<number, Accident[]>();
  private readonly arrivals = new Map<number, Arrival>();
  /** Arrivals that have nothing more to report, apart so that a search does not pass them again. */
  private readonly settled = new Map<number, Arrival>();
  /** The pcs of waves on a breakpoint that the device has not told of, and will when they run. */
  private readonly presumed = new Map<number, bigint>();
  /** Where waves had arrived when they were last resumed. */
  private readonly left = new Map<number, bigint | undefined>();

  constructor(private readonly situation: Situation) {}

  get hasAccident(): boolean {
    return this.accidents.size > 0;
  }

  /** Faults and watchpoints first, then `first`, and then the others as they arrived. A wave may come twice. */
  *waves(first?: number): Iterable<number> {
    yield* this.accidents.keys();
    if (first !== undefined && this.arrivals.has(first)) yield first;
    yield* this.arrivals.keys();
  }

  faults(): DeviceFault[] {
    return [...this.accidents.values()].flat().filter((accident) => accident.kind === 'fault');
  }

  addAccident(accident: Accident): void {
    const { wave } = accident.lane;
    const others = this.accidents.get(wave) ?? [];
    // Clients test every watchpoint that covers the address.
    const isSame = (other: Accident): boolean =>
      other.kind === 'watch' &&
      accident.kind === 'watch' &&
      other.address === accident.address &&
      other.space === accident.space &&
      other.lane.lane === accident.lane.lane;
    if (others.some(isSame)) return;
    // A fault comes first, and once, however often the device tells of it.
    const watches = others.filter(({ kind }) => kind !== 'fault');
    this.accidents.set(wave, accident.kind === 'fault' ? [accident, ...watches] : [...others, accident]);
  }

  arrive(wave: number): void {
    const pc = this.presumed.get(wave);
    // Its lanes have had their hits there.
    if (this.presumed.delete(wave) && pc === this.situation.wave(wave)?.pc)
      return void this.settled.set(wave, { pc, lanes: [] });
    this.arrivals.delete(wave);
    this.arrivals.set(wave, {});
  }

  /** For a wave that may be stepped from where it was suspended. A step would pass a breakpoint there without an event. */
  presumeArrival(wave: Wave): void {
    if (this.arrivalOf(wave)) return;
    if (this.presumed.get(wave.id) !== wave.pc) this.presumed.delete(wave.id);
    this.arrive(wave.id);
    // One that is still where it last arrived may not have moved, and would then pass the breakpoint without an event.
    if (wave.active && this.left.get(wave.id) !== wave.pc) this.presumed.set(wave.id, wave.pc);
  }

  /** Whether the wave can move on without a lane's hit or any other event being lost. */
  isSpent(wave: Wave): boolean {
    const arrival = this.arrivalOf(wave);
    return !this.accidents.has(wave.id) && (arrival?.lanes?.length === 0 || this.hasHadItsHit(wave, arrival));
  }

  lapse(wave: Wave): void {
    this.arrivals.delete(wave.id);
    this.settled.set(wave.id, { pc: wave.pc, lanes: [] });
  }

  /** For a wave that `take` has found nothing in, and that is about to run. */
  settle(wave: number): void {
    this.settled.set(wave, { pc: this.arrivals.get(wave)?.pc, lanes: [] });
    this.arrivals.delete(wave);
  }

  /** For waves that run on, after which the device tells of their next hits. */
  forget(waves: 'all' | readonly number[], stepped?: number): void {
    for (const [wave, pc] of this.presumed) {
      if (wave === stepped || !this.situation.hasBreakpoint(pc)) this.presumed.delete(wave);
    }
    if (this.left.size > MAX_REMEMBERED)
      for (const wave of this.left.keys()) if (!this.situation.wave(wave)) this.left.delete(wave);
    for (const table of [this.arrivals, this.settled]) {
      for (const wave of waves === 'all' ? table.keys() : waves)
        if (table.has(wave)) this.left.set(wave, table.get(wave)?.pc);
      if (waves === 'all') table.clear();
      else for (const wave of waves) table.delete(wave);
    }
  }

  /** The client has been shown the lane where it is, which is all that a hit there would tell it. */
  shown(wave: Wave, lane: number): void {
    const arrival = this.arrivalOf(wave);
    if (!arrival) return;
    arrival.lanes = arrival.lanes?.filter((other) => other !== lane);
    arrival.wasShown = true;
    arrival.isAccepted = false;
  }

  /** Whether `take` would find something. */
  holds(wave: Wave): boolean {
    if (this.accidents.has(wave.id) || this.arrivals.get(wave.id)?.isAccepted) return true;
    return this.firstHit(wave) !== undefined || this.isLaunching(wave);
  }

  /** Takes the wave's next event. Lanes whose condition is false are dropped on the way. */
  take(id: number, preferred?: PreferredLane): LaneStop | undefined {
    const accident = this.takeAccident(id);
    const wave = accident || !this.arrivals.has(id) ? undefined : this.situation.wave(id);
    if (!wave) return accident;
    const lane = this.firstHit(wave, preferred);
    if (lane === undefined && !this.isLaunching(wave)) return undefined;
    this.seenLaunches?.add(wave.launch.id);
    const first = lane ?? lanesOf(wave.active)[0] ?? 0;
    return { kind: lane === undefined ? 'launch' : 'hit', lane: { wave: id, lane: first } };
  }

  takeAccident(wave: number): Accident | undefined {
    const accidents = this.accidents.get(wave);
    if (accidents?.length === 1) this.accidents.delete(wave);
    return accidents?.shift();
  }

  private arrivalOf(wave: Wave): Arrival | undefined {
    const arrival = this.arrivals.get(wave.id) ?? this.settled.get(wave.id);
    if (arrival && !arrival.lanes) Object.assign(arrival, { pc: wave.pc, lanes: lanesOf(wave.active) });
    return arrival?.pc === wave.pc ? arrival : undefined;
  }

  /** Asked at the resume and not at the stop, since the user may give the breakpoint a condition in between. */
  private hasHadItsHit(wave: Wave, arrival: Arrival | undefined): boolean {
    return arrival?.wasShown === true && this.situation.reportsOneLane(wave.pc);
  }

  private isLaunching(wave: Wave): boolean {
    const { id, entry } = wave.launch;
    return this.seenLaunches?.has(id) === false && wave.pc === entry && this.arrivalOf(wave) !== undefined;
  }

  private firstHit(wave: Wave, preferred?: PreferredLane): number | undefined {
    const arrival = this.arrivalOf(wave);
    if (!arrival?.lanes || !this.situation.hasBreakpoint(wave.pc) || this.hasHadItsHit(wave, arrival)) return undefined;
    const first = preferred?.lane.wave === wave.id ? preferred.lane.lane : -1;
    const lanes = arrival.lanes.includes(first)
      ? [first, ...arrival.lanes.filter((lane) => lane !== first)]
      : arrival.lanes;
    const at = lanes.findIndex((lane) =>
      this.situation.accepts({ wave: wave.id, lane }, wave.pc, lane === first && !!preferred?.goals.includes(wave.pc)),
    );
    arrival.isAccepted = at >= 0;
    arrival.lanes = at < 0 ? [] : lanes.slice(at);
    return lanes[at];
  }
}
