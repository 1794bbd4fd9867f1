// What goes into the scheduler, and what comes out.
import type { Range } from '../../../debuginfo/dwarf/model';
import type { DeviceEvent, Flow, LaneId, RunAbilities, Wave } from '../../../plugins/api';

/** A lane that the user steps. With `leavesHits`, its wave's other hits at the starting place lapse. */
interface Leading {
  readonly lane: LaneId;
  readonly leavesHits: boolean;
}

/** What the client wants of a device. */
export type Intent =
  | { readonly kind: 'hold' }
  | { readonly kind: 'run' }
  /** The step past a breakpoint. What the user asked for shows only in the resume after it. */
  | { readonly kind: 'step-over'; readonly lane: LaneId }
  /** One instruction, or as many as leave the lane inside `range`. */
  | (Leading & { readonly kind: 'step'; readonly range?: Range })
  /** Until the lane hits a breakpoint. The filter does not keep it from `goals`, of which the first is the likeliest. */
  | (Leading & { readonly kind: 'run-lane'; readonly goals: readonly bigint[] });

export const HOLD: Intent = { kind: 'hold' };
export const RUN: Intent = { kind: 'run' };

/** What a device may do while a step or a call goes on elsewhere. In 'quiet' it runs, but its events wait. */
export type Freedom = 'none' | 'quiet' | 'full';

export type WaveEvent = Exclude<DeviceEvent, { kind: 'module-loaded' | 'module-unloaded' }>;
export type Accident = Extract<DeviceEvent, { kind: 'fault' | 'watch' }>;

export type LaneStop =
  | Accident
  | { readonly kind: 'hit' | 'launch' | 'stepped' | 'ended'; readonly lane: LaneId }
  /** A step-over has ended with the lane at a breakpoint that the client must not see it on. */
  | { readonly kind: 'passed'; readonly lane: LaneId }
  | { readonly kind: 'refused'; readonly lane: LaneId; readonly cause: string };

export type Decision =
  | { readonly kind: 'resume'; readonly waves: 'all' | readonly number[]; readonly step?: number }
  /** A device without `runTo` gets a breakpoint there. */
  | { readonly kind: 'run-to'; readonly wave: number; readonly address: bigint }
  | { readonly kind: 'stop'; readonly stop: LaneStop }
  /** There is more to look through. */
  | { readonly kind: 'again' }
  /** Nothing can be done until the next input. */
  | { readonly kind: 'wait' };

/** What the scheduler asks about a suspended device, and about what is set in it. */
export interface Situation {
  readonly abilities: RunAbilities;
  wave(id: number): Wave | undefined;
  waves(): readonly Wave[];
  lanePc(lane: LaneId): bigint;
  /** Equal at two stops if the wave has the same pc and active lanes, and the first of those the same registers. */
  fingerprint(wave: Wave): string;
  returnAddress(lane: LaneId): bigint | undefined;
  flowAt(pc: bigint): Flow | undefined;
  hasBreakpoint(pc: bigint): boolean;
  /** Whether the lane passes the breakpoint's condition and, unless it is exempt, the filter. */
  accepts(lane: LaneId, pc: bigint, isExempt: boolean): boolean;
  /** Whether one lane's hit at `pc` stands for its wave's. */
  reportsOneLane(pc: bigint): boolean;
  /** In non-stop mode, whether the user has a thread of the wave stopped. */
  isHeld(wave: number): boolean;
  /** False while the client has yet to hear of a module, whose code must not run until it has. */
  mayStartWaves(): boolean;
}
