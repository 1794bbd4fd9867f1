// Starts and stops the device itself, and files its events.
import type { DeviceEvent, DeviceExecution, DeviceWatch } from '../../../plugins/api';
import { TargetError } from '../../target/errors';
import type { LoadedModule } from '../facade/loaded-module';
import type { DeviceContext } from './device-context';
import type { DeviceThreads } from './device-threads';
import type { PendingEvents } from './pending-events';

export class DeviceDriver {
  isRunning = false;
  /** Gets the events that belong to the run as a whole, and to no one wave. */
  progressed: (kind: 'stepped' | 'stalled') => void = () => {};
  private readonly planted = new Set<bigint>();
  private watches: readonly DeviceWatch[] = [];

  constructor(
    private readonly execution: DeviceExecution | undefined,
    private readonly threads: DeviceThreads,
    private readonly pending: PendingEvents,
    private readonly context: DeviceContext,
  ) {
    // A look at a running device stops it for a moment.
    threads.state.pause = () => {
      if (!this.isRunning) return;
      this.suspend();
      context.wake();
    };
  }

  start(run: 'all' | readonly number[], step?: number): void {
    this.plant();
    this.threads.state.forget(run === 'all' || step === undefined ? run : [step, ...run]);
    if (run === 'all') this.threads.unfold();
    this.isRunning = true;
    this.execution?.resume(run, step);
  }

  suspend(): void {
    if (!this.isRunning) return;
    this.execution?.suspend();
    this.isRunning = false;
    this.collect();
  }

  collect(): void {
    const events = this.execution?.takeEvents() ?? [];
    if (events.length > 0) this.isRunning = false;
    for (const event of events) this.file(event);
  }

  deliverFault(wave: number): void {
    this.execution?.deliverFault(wave);
    this.threads.state.forget('all');
    this.threads.unfold();
  }

  applySettings(): void {
    try {
      this.updateWatches();
    } catch (error) {
      // The client set them before this device came, and cannot be refused any more.
      if (!(error instanceof TargetError)) throw error;
      const { device, warn } = this.threads.state;
      warn(`the watchpoints do not cover ${device.name}: ${error.message}`);
    }
    this.updateLaunchBreaks();
  }

  updateLaunchBreaks(): void {
    this.pending.launchBreaks = undefined;
    if (!this.context.settings.breaksOnLaunch) return;
    this.pending.launchBreaks = {
      entries: new Set(),
      seen: new Set(this.threads.state.waves().map(({ launch }) => launch.id)),
    };
    for (const module of this.threads.state.modules.all()) this.addEntries(module);
  }

  /** Throws if the device cannot hold the client's watchpoints. */
  updateWatches(): void {
    const { watches } = this.context.breakpoints;
    if (watches === this.watches || !this.execution?.setWatches) return;
    this.threads.state.pause();
    this.execution.setWatches(watches);
    this.watches = watches;
  }

  private plant(): void {
    const { modules } = this.threads.state;
    const { rules } = this.context.breakpoints;
    const entries = this.pending.launchBreaks?.entries;
    for (const address of this.planted) {
      if (rules.has(address) || entries?.has(address)) continue;
      this.planted.delete(address);
      this.execution?.removeBreakpoint(address);
    }
    for (const address of [...rules.keys(), ...(entries ?? [])]) {
      if (this.planted.has(address) || !modules.at(address)) continue;
      this.planted.add(address);
      this.execution?.insertBreakpoint(address);
    }
  }

  private addEntries(module: LoadedModule): void {
    const entries = this.pending.launchBreaks?.entries;
    for (const { value } of entries ? module.kernels() : []) entries?.add(value + module.bias);
  }

  private file(event: DeviceEvent): void {
    const { modules } = this.threads.state;
    switch (event.kind) {
      case 'stepped':
      case 'stalled':
        return this.progressed(event.kind);
      case 'breakpoint':
        return this.pending.add(event.wave, event);
      case 'fault':
      case 'watch':
        return this.pending.add(event.lane.wave, event);
      case 'module-loaded': {
        const module = modules.add(event.module);
        if (module) this.addEntries(module);
        return this.context.moduleChanged(module, true, event.acknowledge);
      }
      case 'module-unloaded': {
        const module = modules.remove(event.id);
        // The device's breakpoints have gone with the code.
        for (const set of [this.planted, this.pending.launchBreaks?.entries ?? new Set<bigint>()]) {
          for (const address of set) if (!modules.at(address)) set.delete(address);
        }
        return this.context.moduleChanged(module, false, event.acknowledge);
      }
    }
  }
}
