// Carries out the scheduler's decisions on one device, and feeds it the device's events.
import type { DeviceEvent, DeviceExecution, Flow, LaneId, Wave } from '../../../plugins/api';
import { messageOf } from '../../target/errors';
import { lanesOf } from '../model/coordinates';
import type { DeviceModel } from '../model/device-model';
import { isMissingValue, Lane, unlessMissing } from '../model/lane';
import type { LoadedModule } from '../model/loaded-module';
import { Scheduler } from './scheduler';
import { SearchProgress } from './search-progress';
import type { LaneSettings } from './settings';
import { type Decision, type Freedom, HOLD, type Intent, type LaneStop } from './terms';

/** Steps mostly end at once. They go on without the event loop for this long, and then let an interrupt in. */
const BURST_MS = 10;
const OVERDUE_MS = 1000;
const OVERDUE_BEFORE_HINT = 5;
const HINT =
  'accel-server: this step may be waiting for a wave that has stopped at a breakpoint. Interrupt it and continue to see.';
const LONG_STEP_HINT =
  'accel-server: this step is taking long. Interrupt it, and "monitor where" shows what the lanes are waiting for.';

export interface DriverContext {
  readonly settings: LaneSettings;
  readonly breakpoints: ReadonlyMap<bigint, unknown>;
  /** Tests the condition of the breakpoint at `pc`. */
  passesCondition(lane: LaneId, pc: bigint): boolean;
  isHeld(wave: number): boolean;
  mayStartWaves(): boolean;
  moduleChanged(module: LoadedModule | undefined, isLoaded: boolean, acknowledge: () => void): void;
  tell(line: string): void;
  /** Asks for another `advance`, soon. */
  wake(): void;
}

export class Driver {
  readonly scheduler: Scheduler;
  private readonly execution?: DeviceExecution;
  private readonly planted = new Set<bigint>();
  /** The kernels' addresses, under `monitor break-on-launch`. */
  private readonly entries = new Set<bigint>();
  private freedom: Freedom = 'full';
  private overdue?: NodeJS.Timeout;
  private readonly tell = (line: string): void => this.context.tell(line);
  private readonly search = new SearchProgress(this.tell);

  constructor(
    private readonly model: DeviceModel,
    private readonly context: DriverContext,
  ) {
    const { settings, breakpoints } = context;
    this.execution = model.device.execution;
    this.scheduler = new Scheduler({
      abilities: this.execution?.abilities ?? {},
      wave: (id) => model.wave(id),
      waves: () => model.waves(),
      lanePc: (lane) => model.lane(lane)?.pc ?? 0n,
      fingerprint: (wave) => this.fingerprint(wave),
      returnAddress: (lane) => model.lane(lane)?.frames()[1]?.pc,
      flowAt: (pc) => this.flowAt(pc),
      hasBreakpoint: (pc) => breakpoints.has(pc),
      accepts: (id, pc, isExempt) => this.accepts(id, pc, isExempt),
      reportsOneLane(pc) {
        const module = model.modules.at(pc);
        return settings.reportsOneLane ?? (module !== undefined && settings.hits?.isPlain(module, pc) === true);
      },
      isHeld: (wave) => context.isHeld(wave),
      mayStartWaves: () => context.mayStartWaves(),
    });
  }

  intend(intent: Intent): void {
    if (intent === this.scheduler.intent) return this.scheduler.retry();
    this.suspend();
    this.scheduler.intend(intent);
    this.search.startOver();
    clearInterval(this.overdue);
    if (intent.kind !== 'step' && intent.kind !== 'run-lane') return;
    let count = 0;
    this.overdue = setInterval(() => {
      this.suspend();
      this.scheduler.note({ kind: 'overdue' });
      if (++count === OVERDUE_BEFORE_HINT)
        this.context.tell(this.hasEventsBesides(intent.lane.wave) ? HINT : LONG_STEP_HINT);
      this.context.wake();
    }, OVERDUE_MS);
  }

  /** The program has gone or is being let go, and its device must not be suspended for that. */
  abandon(): void {
    clearInterval(this.overdue);
    this.scheduler.intend(HOLD);
  }

  /** Returns a stop, or else keeps the device going. */
  advance(freedom: Freedom): LaneStop | undefined {
    if (freedom !== this.freedom && this.scheduler.intent.kind === 'run') this.suspend();
    this.freedom = freedom;
    for (const deadline = performance.now() + BURST_MS; !this.model.device.isRunning; ) {
      const decision = this.decide();
      if (decision.kind === 'stop') return decision.stop;
      if (decision.kind === 'wait') return undefined;
      if (decision.kind !== 'again') this.start(decision);
      if (performance.now() > deadline) return void this.context.wake();
    }
    return undefined;
  }

  hasEventsBesides(wave?: number): boolean {
    return [...this.scheduler.events.waves()].some((other) => other !== wave);
  }

  suspend(): void {
    if (!this.model.device.isRunning) return;
    this.execution?.suspend();
    this.collect();
  }

  collect(): void {
    for (const event of this.execution?.takeEvents() ?? []) this.file(event);
  }

  deliverFault(wave: number): void {
    this.execution?.deliverFault(wave);
    this.model.forget('all');
  }

  updateLaunchBreaks(): void {
    const { model, context, scheduler } = this;
    this.entries.clear();
    scheduler.events.seenLaunches = context.settings.breaksOnLaunch
      ? new Set(model.waves().map(({ launch }) => launch.id))
      : undefined;
    for (const module of model.modules.all()) this.addEntries(module);
  }

  private accepts(id: LaneId, pc: bigint, isExempt: boolean): boolean {
    const { model, context } = this;
    const { intent } = this.scheduler;
    const { hits } = context.settings;
    const isStepping = 'lane' in intent && intent.lane.wave === id.wave && intent.lane.lane === id.lane;
    const wave = model.wave(id.wave);
    const role = isExempt ? 'at-goal' : isStepping ? 'stepping' : 'other';
    const isWanted = !hits || !wave || hits.accepts(new Lane(model, wave, id.lane), role, this.tell);
    if (isWanted && context.passesCondition(id, pc)) return true;
    if (wave) this.search.noteDropped(wave);
    return false;
  }

  /** A plugin may refuse a question about a lane. That ends the lane's step, and nothing else. */
  private decide(): Decision {
    try {
      return this.model.spaces.withSharedLines(() => this.scheduler.decide(this.freedom));
    } catch (error) {
      const { intent } = this.scheduler;
      if (!isMissingValue(error) || !('lane' in intent)) throw error;
      this.intend(HOLD);
      return { kind: 'stop', stop: { kind: 'refused', lane: intent.lane, cause: messageOf(error) } };
    }
  }

  private start(decision: Extract<Decision, { kind: 'resume' | 'run-to' }>): void {
    const runTo = this.execution?.abilities?.runTo;
    this.plant(decision.kind === 'run-to' && !runTo ? decision.address : undefined);
    if (decision.kind === 'run-to') {
      this.model.forget([decision.wave]);
      if (runTo) runTo(decision.wave, decision.address);
      else this.execution?.resume([decision.wave]);
    } else {
      const { waves, step } = decision;
      this.model.forget(waves === 'all' || step === undefined ? waves : [step, ...waves]);
      this.execution?.resume(waves, step);
    }
    if (decision.kind === 'run-to' || decision.step !== undefined) this.collect();
    // A device that has gone ignores the command, and the scheduler would give it again and again.
    if (this.model.device.isGone && this.scheduler.intent.kind === 'run') this.intend(HOLD);
  }

  private fingerprint({ id, pc, active }: Wave): string {
    const { plugin, device } = this.model;
    const lane = { wave: id, lane: lanesOf(active)[0] ?? 0 };
    const values = plugin.registers.map(({ name }) =>
      unlessMissing(() => device.readRegister(lane, name))?.toString('hex'),
    );
    return `${pc} ${active} ${values}`;
  }

  private flowAt(pc: bigint): Flow | undefined {
    const flowAt = this.execution?.abilities?.flowAt;
    const module = flowAt && !this.entries.has(pc) ? this.model.modules.at(pc) : undefined;
    return module && unlessMissing(() => flowAt?.(pc, module.code.bytesFrom(pc - module.bias)));
  }

  /** `goal` is for one run. */
  private plant(goal?: bigint): void {
    const { breakpoints } = this.context;
    const { modules, device } = this.model;
    for (const address of this.planted) {
      if (breakpoints.has(address) || this.entries.has(address) || address === goal) continue;
      this.planted.delete(address);
      this.execution?.removeBreakpoint(address);
    }
    for (const address of [...breakpoints.keys(), ...this.entries, ...(goal === undefined ? [] : [goal])]) {
      if (this.planted.has(address) || !modules.at(address)) continue;
      if (address % BigInt(device.conventions.instructionAlignment) !== 0n) continue;
      this.planted.add(address);
      this.execution?.insertBreakpoint(address);
    }
  }

  private addEntries(module: LoadedModule): void {
    if (!this.context.settings.breaksOnLaunch) return;
    const { isRuntimeKernel } = this.model.device.conventions;
    for (const { name, value } of module.kernels()) if (!isRuntimeKernel?.(name)) this.entries.add(value + module.bias);
  }

  private file(event: DeviceEvent): void {
    const { modules } = this.model;
    if (event.kind === 'module-loaded') {
      const module = modules.add(event.module);
      if (module) this.addEntries(module);
      this.context.moduleChanged(module, true, event.acknowledge);
    } else if (event.kind === 'module-unloaded') {
      const module = modules.remove(event.id);
      // The device's breakpoints have gone with the code.
      for (const set of [this.planted, this.entries]) {
        for (const address of set) if (!modules.at(address)) set.delete(address);
      }
      this.context.moduleChanged(module, false, event.acknowledge);
    } else {
      if (event.kind === 'stepped' && event.movedOthers) this.model.forget('all');
      this.scheduler.note(event);
    }
  }
}
