// The contract's run control, where the device stops as a whole, on the library's, where each wave goes by itself.
import type { DeviceEvent, DeviceExecution, DeviceWatch, RunAbilities, Wave } from '../api';
import { Breakpoints } from './breakpoints';
import { PROCESS, STATUS, STOP, WAVE_CREATION } from './constants';
import { unless } from './dbgapi';
import type { AmdDevice } from './device';
import { explainFault, type Fault, FOREIGN_BREAKPOINT, faultOf } from './faults';
import { Watches } from './watches';

/** No event tells that a wave has ended or waits at a barrier, so a run of only some waves is looked at, ever more rarely. */
const LOOK_MS = { first: 4, longest: 250 };
const STOP_PATIENCE_MS = 10_000;
const NOTIFIER_WAIT_MS = 5;

type Goal = 'run' | 'step';

/** A wave that the library has reported as stopped. */
interface Held {
  /** What the runtime is told if the wave's fault is passed on. */
  exception?: number;
  /** `deliverFault` has been called. */
  delivers?: boolean;
}

export class Execution implements DeviceExecution {
  readonly breakpoints: Breakpoints;
  readonly notifier: number;
  readonly abilities: RunAbilities = {
    flowAt: (address) => {
      // Without precise memory a wave that runs stops further past a fault or a watched access than one that is stepped.
      const flow = this.device.isPrecise ? this.device.code.at(address)?.flowAt(address) : undefined;
      const instruction = flow?.instructionAt(address);
      return instruction && flow?.flowOf(instruction);
    },
  };
  readonly watchableSpaces = ['private_lane'];
  private readonly watches: Watches;
  private readonly held = new Map<number, Held>();
  /** What the current run asks of waves. Those that are also held wait for a buffer to step in. */
  private readonly goals = new Map<number, Goal>();
  /** Where a hit or a step has left a wave, so that a breakpoint there is not to stop it again. */
  private readonly reported = new Map<number, bigint>();
  /** The library's handles for waves that execute a copy of the instruction under a breakpoint. */
  private readonly displaced = new Map<number, number>();
  private readonly events: DeviceEvent[] = [];
  private isRunning = true;
  private look?: NodeJS.Timeout;
  /** Thrown where no caller of the contract could catch it. */
  private failure?: unknown;

  constructor(
    private readonly device: AmdDevice,
    private readonly wake: () => void,
  ) {
    this.breakpoints = new Breakpoints(device);
    this.watches = new Watches(device);
    this.notifier = device.process.api.number('process', device.process.handle, PROCESS.notifier, 4);
  }

  /** Handles whatever the library has to tell. */
  poll(): void {
    this.unattended(() => this.advance());
  }

  suspend(): void {
    clearTimeout(this.look);
    if (!this.isRunning) return;
    const { process } = this.device;
    const { api, handle } = process;
    this.isRunning = false;
    process.allowProgress(false);
    api.call('process_set_wave_creation', handle, WAVE_CREATION.stop);
    this.collect();
    const moving = (): number[] => this.device.stopped.ids().filter((wave) => !this.held.has(wave));
    for (const wave of moving()) unless(STATUS.invalidWave, () => api.call('wave_stop', wave));
    const deadline = performance.now() + STOP_PATIENCE_MS;
    for (this.collect(); moving().length > 0; this.collect()) {
      if (performance.now() > deadline) throw new Error('a wave does not stop');
      api.addon.awaitReadable(this.notifier, NOTIFIER_WAIT_MS);
    }
    const alive = new Set(this.device.stopped.ids());
    for (const wave of [...this.held.keys(), ...this.goals.keys()]) if (!alive.has(wave)) this.waveEnded(wave);
    this.goals.clear();
  }

  resume(run: 'all' | readonly number[], step?: number, lookMs = LOOK_MS.first): void {
    // A module may have come since the server last asked.
    if (this.events.length > 0) return this.wake();
    const { api, handle } = this.device.process;
    this.goals.clear();
    for (const wave of run === 'all' ? this.held.keys() : run) if (this.held.has(wave)) this.goals.set(wave, 'run');
    if (step !== undefined && this.held.has(step)) this.goals.set(step, 'step');
    const origins = new Map(run === 'all' ? [] : [...this.goals.keys()].map((id) => [id, this.device.stopped.pc(id)]));
    this.watches.remember();
    this.isRunning = true;
    this.startWaves();
    if (run === 'all') api.call('process_set_wave_creation', handle, WAVE_CREATION.normal);
    this.device.process.allowProgress(true);
    if (run === 'all') return;
    const look = (): void => {
      this.suspend();
      if (this.events.length > 0) return;
      if ([...origins].every(([wave, pc]) => this.isStuck(wave, pc))) this.events.push({ kind: 'stalled' });
      else this.resume(run, step, Math.min(2 * lookMs, LOOK_MS.longest));
    };
    this.look = setTimeout(() => this.unattended(look), lookMs);
  }

  takeEvents(): readonly DeviceEvent[] {
    const failure = this.failure ?? this.device.process.api.failure;
    if (failure) throw failure;
    return this.events.splice(0);
  }

  insertBreakpoint(address: bigint): void {
    this.breakpoints.insert(address);
  }

  removeBreakpoint(address: bigint): void {
    this.breakpoints.remove(address);
  }

  deliverFault(wave: number): void {
    const held = this.held.get(wave);
    if (held) held.delivers = true;
  }

  setWatches(watches: readonly DeviceWatch[]): void {
    this.watches.replace(watches);
  }

  /** Nothing is called afterwards. */
  abandon(): void {
    clearTimeout(this.look);
  }

  private unattended(action: () => void): void {
    try {
      if (!this.failure) action();
    } catch (error) {
      this.failure = error;
    }
    if (this.failure || this.events.length > 0) this.wake();
  }

  private advance(): void {
    const { process } = this.device;
    process.allowProgress(false);
    this.collect();
    if (this.events.length > 0) return this.suspend();
    if (!this.isRunning) return;
    this.startWaves();
    process.allowProgress(true);
  }

  private isStuck(wave: number, origin: bigint): boolean {
    if (!this.held.has(wave)) return true;
    const module = this.device.stopped.pc(wave) === origin ? this.device.code.at(origin) : undefined;
    // Generations differ in whether a waiting wave's pc is at the barrier or after it.
    const nearby = module?.lookBack(origin, 2) ?? [];
    return nearby.some((each) => module?.architecture.isBarrier(each.address, module.bytesOf(each)));
  }

  private startWaves(): void {
    const { api } = this.device.process;
    this.device.stopped.forget();
    for (const [wave, goal] of this.goals) {
      const held = this.held.get(wave);
      if (!held) continue;
      const exception = (held.delivers && held.exception) || 0;
      const from = this.reported.get(wave);
      const saved = from === undefined || exception ? undefined : this.breakpoints.saved.get(from);
      if (saved && from === this.device.stopped.pc(wave)) {
        const handle = unless(STATUS.noDisplacedBuffer, () => api.result('displaced_stepping_start', wave, saved));
        if (handle === undefined) continue;
        this.displaced.set(wave, handle);
      }
      this.held.delete(wave);
      this.device.stopped.showFaultAt(wave, undefined);
      api.call('wave_resume', wave, Number(goal === 'step' || this.displaced.has(wave)), exception);
    }
  }

  private collect(): void {
    for (const event of this.device.process.takeEvents()) {
      if (event.kind === 'wave') {
        const reason = this.device.stopped.stopReason(event.wave);
        if (reason === undefined) this.waveEnded(event.wave);
        else this.waveStopped(event.wave, reason);
      } else if (event.kind === 'runtime') this.watches.runtimeChanged();
      else this.refreshModules();
    }
  }

  /**
   * The program goes on at once, and may launch the new code. That is safe, since an event suspends the device, which
   * holds new waves at their first instruction until the server has set its breakpoints and resumes.
   */
  private refreshModules(): void {
    const { added, removed } = this.device.code.refresh();
    const acknowledge = (): void => {};
    for (const module of removed) {
      this.breakpoints.forget(module);
      this.events.push({ kind: 'module-unloaded', id: module.id, acknowledge });
    }
    for (const module of added) this.events.push({ kind: 'module-loaded', module, acknowledge });
  }

  private waveEnded(wave: number): void {
    if (this.goals.get(wave) === 'step') this.events.push({ kind: 'stepped' });
    for (const table of [this.held, this.goals, this.reported, this.displaced]) table.delete(wave);
  }

  private waveStopped(id: number, reason: number): void {
    const { process, stopped } = this.device;
    const displaced = this.displaced.get(id);
    if (displaced) process.api.call('displaced_stepping_complete', id, displaced);
    this.displaced.delete(id);
    stopped.forget();
    // A wave that had no chance to run is still where it has been reported.
    if (reason & STOP.step || this.reported.get(id) !== stopped.pc(id)) this.reported.delete(id);
    if (!this.goals.has(id)) this.goals.set(id, 'run');

    const isOurs = (reason & STOP.breakpoint) !== 0 && !displaced && this.backUpToBreakpoint(id);
    const fault = faultOf(reason) ?? (reason & STOP.breakpoint && !isOurs ? FOREIGN_BREAKPOINT : undefined);
    this.held.set(id, { exception: fault?.exception });
    const wave = fault || reason & STOP.watchpoint ? stopped.get(id) : undefined;
    const findings = !wave ? [] : fault ? [this.faulted(wave, fault)] : this.watches.hitsBy(wave);
    this.events.push(...findings);
    if (isOurs) this.events.push({ kind: 'breakpoint', wave: id });
    else if (!fault && reason & STOP.step && this.goals.get(id) === 'step') {
      this.reported.set(id, stopped.pc(id));
      this.goals.delete(id);
      this.events.push({ kind: 'stepped' });
    }
  }

  /** False for a breakpoint instruction that belongs to the program. */
  private backUpToBreakpoint(wave: number): boolean {
    const { stopped } = this.device;
    const address = stopped.pc(wave) - stopped.architecture(wave).pcAdjustment;
    if (!this.breakpoints.saved.has(address)) return false;
    this.backUp(wave, address);
    return true;
  }

  /** The hardware has gone past the access. Put back, the wave tries it again unless its fault is delivered. */
  private faulted(wave: Wave, fault: Fault): DeviceEvent {
    const { event, canRepeat } = explainFault(fault, wave, this.device);
    if (canRepeat && event.faultPc !== undefined) this.backUp(wave.id, event.faultPc);
    return event;
  }

  private backUp(wave: number, address: bigint): void {
    this.device.stopped.setPc(wave, address);
    this.reported.set(wave, address);
  }
}
