// Decides which waves run, and what is reported next. It is a state machine: `intend` and `note` are its inputs, and
// `decide` gives a command for the device or a stop. It has no clock, and does not know what a client has read.
//
// - Every active lane that reaches a breakpoint hits it. Its wave stays there until each hit has been reported or
//   dropped by a condition, so a step-over moves nothing while other lanes have theirs to come.
// - A step belongs to its lane. Its wave moves with it, and the wave's other hits at the starting place lapse.
// - Other waves run only when the step cannot go on without them, at a barrier or in a spin: see UserStep.
// - A wave that is stepped alone runs through code in which no step could find anything: see run-ahead.ts.
import { contains } from '../../../debuginfo/dwarf/model';
import type { LaneId, Wave } from '../../../plugins/api';
import { hasLane, sameBlock } from '../model/coordinates';
import { runAheadTo } from './run-ahead';
import { type Decision, type Freedom, HOLD, type Intent, type LaneStop, type Situation, type WaveEvent } from './terms';
import { UserStep } from './user-step';
import { WaitingEvents } from './waiting-events';

/** Conditions may take seconds for a whole device, so one decision looks at only this many waves. */
const WAVES_A_DECISION = 16;
const AGAIN: Decision = { kind: 'again' };
const WAIT: Decision = { kind: 'wait' };

type Leading = Extract<Intent, { kind: 'step' | 'run-lane' }>;

/** How far the current intent has got. */
interface Progress {
  /** The lane's pc before its latest instruction. Undefined until the first decision. */
  from?: bigint;
  hasExecuted?: boolean;
  hasStalled?: boolean;
  /** Turns in a row that have moved nothing. */
  stalledTurns: number;
  /** The device has declined to step the lane's wave, and can move it only along with all others. */
  isDeclined?: boolean;
}

export class Scheduler {
  readonly events: WaitingEvents;
  intent: Intent = HOLD;
  private progress: Progress = { stalledTurns: 0 };
  private step?: UserStep;
  /** The latest command: the wave that it steps, and how many waves take turns at that. */
  private command: { stepped?: number; executesLane?: boolean; turns?: number } = {};
  private turn = 0;
  /** Of the latest stop. Its wave's hits come first, and it is the first to hit there. */
  private current?: LaneId;

  constructor(private readonly situation: Situation) {
    this.events = new WaitingEvents(situation);
  }

  /** What other devices may do meanwhile. They wait for a step as this one's other waves do. */
  get freedomOfOthers(): Freedom {
    const { intent, step } = this;
    if (!('lane' in intent)) return 'full';
    if (intent.kind === 'step-over' || !step) return 'none';
    return step.needs === 'device' || step.needs === 'held' ? 'full' : step.letsOthersRun ? 'quiet' : 'none';
  }

  intend(intent: Intent): void {
    this.intent = intent;
    this.progress = { stalledTurns: 0 };
    if (intent.kind === 'run') this.step = undefined;
    if (intent.kind !== 'step' && intent.kind !== 'run-lane') return;
    const { wave, lane } = intent.lane;
    if (this.step?.lane.wave !== wave || this.step.lane.lane !== lane) this.step = new UserStep(intent.lane);
    this.retry();
  }

  /** The user may have let go of a wave that the step was waiting for. */
  retry(): void {
    if (this.step?.needs === 'held') this.step.needs = 'device';
  }

  /** For a new client. */
  forgetStep(): void {
    this.step = this.current = undefined;
  }

  /** 'overdue' says that a step is taking long. That may let more waves run, and changes nothing else. */
  note(event: WaveEvent | { readonly kind: 'overdue' }): void {
    const { step, progress, command } = this;
    switch (event.kind) {
      case 'overdue':
        return step?.overdue();
      case 'fault':
      case 'watch':
        return this.events.addAccident(event);
      case 'stalled':
        progress.hasStalled = true;
        if (this.intent.kind === 'step-over' || !step) return;
        if (event.needsAll && command.stepped === step.lane.wave && !progress.isDeclined) {
          [progress.isDeclined, step.needs] = [true, 'device'];
        } else if (++progress.stalledTurns >= (command.turns ?? 1)) {
          progress.stalledTurns = 0;
          step.stalled();
        }
        return;
      case 'breakpoint':
        return this.arrive(event.wave);
      case 'stepped':
        progress.hasExecuted ||= command.executesLane;
        progress.isDeclined &&= command.stepped !== step?.lane.wave;
        if (command.stepped !== undefined) this.arrive(command.stepped);
    }
  }

  decide(freedom: Freedom): Decision {
    const { intent } = this;
    if (intent.kind === 'hold') return WAIT;
    if (intent.kind === 'run') {
      if (freedom === 'none' || !this.situation.mayStartWaves()) return WAIT;
      return freedom === 'quiet' ? this.runQuietly() : this.run();
    }
    const wave = this.situation.wave(intent.lane.wave);
    if (!wave || !hasLane(wave.live, intent.lane.lane)) return this.stop({ kind: 'ended', lane: intent.lane });
    return intent.kind === 'step-over'
      ? this.stepOver(intent.lane, wave)
      : this.lead(intent, this.step as UserStep, wave);
  }

  private arrive(id: number): void {
    const { step, situation } = this;
    this.events.arrive(id);
    this.progress.stalledTurns = 0;
    if (id === step?.lane.wave || this.command.turns === undefined) step?.somethingMoved();
    const wave = id === step?.lane.wave ? situation.wave(id) : undefined;
    if (wave) step?.moved(wave, () => situation.fingerprint(wave));
  }

  private run(): Decision {
    let looks = 0;
    for (const wave of this.events.waves(this.current?.wave)) {
      const stop = this.events.take(wave, this.current && { lane: this.current, goals: [] });
      if (stop) return this.stop(stop);
      this.events.settle(wave);
      if (++looks === WAVES_A_DECISION) return AGAIN;
    }
    return this.resume('all');
  }

  private runQuietly(): Decision {
    const waves = this.situation.waves();
    const free = waves.filter((wave) => !this.events.holds(wave));
    if (free.length === waves.length) return this.resume('all');
    if (free.length === 0 || this.progress.hasStalled || this.situation.abilities.runsSubsets === false) return WAIT;
    return this.resume(free.map(({ id }) => id));
  }

  /** The client has the breakpoint out, and must hear of this thread next. So no other wave runs, even at a barrier. */
  private stepOver(lane: LaneId, wave: Wave): Decision {
    const { events, situation, progress } = this;
    const isActive = hasLane(wave.active, lane.lane);
    if (!progress.hasExecuted) {
      const accident = progress.from === undefined ? undefined : events.takeAccident(wave.id);
      if (accident) return this.stop(accident);
      const wouldWait = !isActive || progress.hasStalled || situation.abilities.stepRunsBlock?.(wave.id);
      if (wouldWait || !events.isSpent(wave)) return this.stop({ kind: 'passed', lane });
      progress.from = wave.pc;
      return this.resume([], wave);
    }
    const accident = events.takeAccident(wave.id);
    if (accident) return this.stop(accident);
    const pc = situation.lanePc(lane);
    // A loop of one instruction, whose breakpoint the client is about to put back.
    if (pc === progress.from) return this.stop({ kind: 'passed', lane });
    if (!situation.hasBreakpoint(pc)) return this.stop({ kind: 'stepped', lane });
    return this.stop({ kind: isActive && situation.accepts(lane, wave.pc, false) ? 'hit' : 'passed', lane });
  }

  private lead(intent: Leading, step: UserStep, wave: Wave): Decision {
    const { events, situation, progress } = this;
    const { lane } = intent;
    if (progress.from === undefined) {
      progress.from = situation.lanePc(lane);
      // A client that has passed over another lane's hit sends the step again, and wants the remaining hits too.
      if (intent.leavesHits && !step.wasInterrupted) events.lapse(wave);
    }
    const goals = intent.kind === 'run-lane' ? intent.goals : [];
    const steps = intent.kind === 'step' || step.isProbing || situation.abilities.runsSubsets === false;
    if (steps) events.presumeArrival(wave);
    const own = events.take(wave.id, { lane, goals });
    if (own) return this.stop(own);
    if (intent.kind === 'step' && this.hasFinishedStep(intent, wave)) return this.stop({ kind: 'stepped', lane });

    const blocks = steps && situation.abilities.stepRunsBlock?.(wave.id) === true;
    if (step.needs === 'wave' && (wave.active === 0n || blocks)) step.needs = 'block';
    if (step.needs === 'held') return WAIT;
    const mayAllRun = step.needs === 'device' || (step.letsOthersRun && !step.isProbing);
    const others = step.needs === 'wave' && !mayAllRun ? [] : situation.waves().filter(({ id }) => id !== wave.id);
    const companions: Wave[] = [];
    for (const other of others) {
      const isNeeded = step.needs === 'device' || (step.needs === 'block' && sameBlock(other, wave));
      if (situation.isHeld(other.id) || !(isNeeded || mayAllRun)) continue;
      if (situation.abilities.runsSubsets === false) events.presumeArrival(other);
      const stop = isNeeded ? events.take(other.id) : undefined;
      if (stop) return this.stop(stop);
      if (isNeeded || !events.holds(other)) companions.push(other);
    }
    const isAlone = steps && step.needs === 'wave' && !step.letsOthersRun && !step.isProbing;
    const ahead = isAlone ? this.addressAhead(intent, wave) : undefined;
    if (ahead !== undefined) {
      this.resume([wave.id], wave);
      return { kind: 'run-to', wave: wave.id, address: ahead };
    }
    const isEveryone = mayAllRun && companions.length === others.length && situation.mayStartWaves();
    if (isEveryone && intent.kind === 'run-lane' && !step.isProbing) return this.resume('all');
    if (isEveryone && progress.isDeclined) return this.resume('all', wave);
    if (situation.abilities.runsSubsets === false) return this.takeTurn(wave, blocks ? [] : companions);
    const ids = companions.map(({ id }) => id);
    if (steps) return this.resume(isEveryone ? 'all' : ids, wave);
    const [address] = goals;
    if (ids.length > 0 || address === undefined || !situation.abilities.runTo) return this.resume([wave.id, ...ids]);
    events.forget([wave.id]);
    this.command = { stepped: wave.id };
    return { kind: 'run-to', wave: wave.id, address };
  }

  /** Where many steps would certainly take the lane, with nothing to report on the way. */
  private addressAhead(intent: Leading, wave: Wave): bigint | undefined {
    const { situation } = this;
    const range = intent.kind === 'step' ? intent.range : undefined;
    const canRunAlone = situation.abilities.runTo || situation.abilities.runsSubsets !== false;
    if (!canRunAlone || !hasLane(wave.active, intent.lane.lane) || (intent.kind === 'step' && !range)) return undefined;
    return runAheadTo(situation, wave.pc, () => situation.returnAddress(intent.lane), range);
  }

  /** A device steps waves, so one step of a lane lasts until the lane has executed an instruction and is active again. */
  private hasFinishedStep({ lane, range }: Extract<Intent, { kind: 'step' }>, wave: Wave): boolean {
    const { progress } = this;
    // A lane that waited at a barrier has executed it without ever being active.
    if (!hasLane(wave.active, lane.lane) || (!progress.hasExecuted && wave.pc === progress.from)) return false;
    if (!range || !contains(range, wave.pc)) return true;
    [progress.hasExecuted, progress.from] = [false, wave.pc];
    return false;
  }

  private takeTurn(leader: Wave, companions: readonly Wave[]): Decision {
    const waves = [leader, ...companions.filter(({ id }) => !this.situation.abilities.stepRunsBlock?.(id))];
    const decision = this.resume([], waves[this.turn++ % waves.length]);
    this.command.turns = waves.length;
    return decision;
  }

  private resume(waves: 'all' | readonly number[], stepped?: Wave): Decision {
    const { intent, events } = this;
    events.forget(waves, stepped?.id);
    if (stepped) events.lapse(stepped);
    const isLeader = 'lane' in intent && intent.lane.wave === stepped?.id;
    this.command = { stepped: stepped?.id, executesLane: isLeader && hasLane(stepped.active, intent.lane.lane) };
    return { kind: 'resume', waves, step: stepped?.id };
  }

  private stop(stop: LaneStop): Decision {
    const { step } = this;
    const wave = this.situation.wave(stop.lane.wave);
    // A lane that is only shown past its breakpoint, as one with a fault, has not had its hit.
    if (wave && (stop.kind === 'hit' || stop.kind === 'stepped')) this.events.shown(wave, stop.lane.lane);
    if (step) step.wasInterrupted = stop.lane.wave === step.lane.wave && stop.lane.lane !== step.lane.lane;
    this.current = stop.lane;
    return { kind: 'stop', stop };
  }
}
