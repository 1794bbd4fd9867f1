// One device on a connection of its own. It is shown as the host's program with other threads and modules, so that a
// client finds an executable and the vDSO in the usual way, wherever it runs.

import type { Dialect } from '../../clients/profile';
import type { AcceleratorLoader } from '../../target/accelerators';
import { type Client, NO_CLIENT } from '../../target/client';
import type { Host } from '../../target/host';
import type { RegisterInfo } from '../../target/registers';
import { soon } from '../../target/soon';
import { type ExitStatus, NO_REASON, type ResumePlan, RUN_ALL, type Stop, type StopReason } from '../../target/stops';
import type { Breakpoints, MonitorCommand, Target, Thread, ThreadTable } from '../../target/target';
import { type LaneSettings, resetSettings } from '../control/settings';
import { withSymbolFiles } from '../facade/announce/libraries';
import { deviceRegisterLayout, StandInThread } from '../facade/facade-thread';
import { Presentation } from '../facade/presentation';
import { PresentedMemory } from '../facade/presented-memory';
import type { DeviceModel } from '../model/device-model';
import { namedSpaces } from './named-spaces';

const KILLED: ExitStatus = { signal: 9 };
const WATCH_SLOTS = 4;

export interface DeviceTargetOwner {
  readonly settings: LaneSettings;
  devices(): readonly DeviceTarget[];
  /** The device's client has resumed it, has been told of a stop, or has gone. */
  deviceChanged(device: DeviceTarget, change: 'resumed' | 'stopped' | 'left'): void;
  loaderAdopted(): void;
}

export class DeviceTarget {
  readonly presentation: Presentation;
  readonly memory: PresentedMemory;
  isClaimed = false;
  private readonly idle: StandInThread;
  /** How the program ended, once it has. A client that holds the device hears of it when it next resumes. */
  private ending?: { readonly status: ExitStatus; isKnown: boolean };
  private isAwaited = false;

  constructor(
    private readonly host: Host,
    readonly pid: number,
    readonly model: DeviceModel,
    private readonly owner: DeviceTargetOwner,
  ) {
    this.presentation = new Presentation(pid, host, owner.settings, () => this.poll());
    this.presentation.addDevice(model);
    this.memory = new PresentedMemory(host, this.presentation);
    this.idle = new StandInThread(pid, `${model.device.name} (idle)`);
  }

  get hasClient(): boolean {
    return this.presentation.client !== NO_CLIENT;
  }

  get hasEnded(): boolean {
    return this.ending !== undefined;
  }

  get isHeld(): boolean {
    return this.hasClient && !this.isAwaited && !this.ending && !this.presentation.client.options.nonStop;
  }

  get isBusy(): boolean {
    return !this.ending && this.model.device.launches().length > 0;
  }

  /** A device without a client goes on when the host does. */
  followHost(): void {
    if (this.hasClient || this.presentation.plan || this.ending) return;
    this.presentation.resume(RUN_ALL);
    this.presentation.wake();
  }

  end(status: ExitStatus): void {
    if (this.ending) return;
    this.ending = { status, isKnown: false };
    this.presentation.end();
    this.presentation.wake();
  }

  private resume(plan: ResumePlan): void {
    this.idle.reason = NO_REASON;
    this.isAwaited = true;
    this.presentation.resume(plan);
    this.owner.deviceChanged(this, 'resumed');
    soon(() => this.poll());
  }

  private interrupt(): void {
    soon(() => this.stopFor({ kind: 'interrupt' }));
  }

  stopFor(reason: StopReason): void {
    if (!this.isAwaited || this.ending) return;
    this.presentation.halt();
    this.report({ kind: 'thread', thread: this.blame(reason) });
  }

  private freeze(): void {
    this.isAwaited = false;
    this.presentation.halt();
    if (this.threads().every(({ reason }) => reason.kind === 'none')) this.blame({ kind: 'start' });
  }

  /** The device is part of its program. The host's client hears of this as of any other kill. */
  private kill(): ExitStatus {
    if (!this.ending) process.kill(this.pid, 'SIGKILL');
    this.ending = { status: KILLED, isKnown: true };
    return KILLED;
  }

  poll(): void {
    if (this.ending) {
      if (!this.isAwaited || this.ending.isKnown) return;
      this.ending.isKnown = true;
      return this.report({ kind: 'exited', pid: this.pid, status: this.ending.status });
    }
    const { options } = this.presentation.client;
    for (let stop = this.presentation.poll(); stop; stop = options.nonStop ? this.presentation.poll() : undefined) {
      const isUntellable = stop.kind === 'nothing-resumed' && !options.nothingResumedEvents;
      this.report(isUntellable ? { kind: 'thread', thread: this.blame(NO_REASON) } : stop);
    }
  }

  /** For a new connection. */
  createTarget(commands: readonly MonitorCommand[]): Target {
    const { host, presentation, memory, model, pid } = this;
    const layouts = new Map<Dialect, readonly RegisterInfo[]>();
    let isDetached = false;
    const threads: ThreadTable = {
      // As an attached process, it outlives a client that quits.
      processes: () => (this.ending?.isKnown || isDetached ? [] : [{ pid, attached: true }]),
      list: () => (threads.processes().length > 0 ? this.threads() : []),
      find: (tid) => (tid === this.idle.tid ? this.idle : presentation.findThread(tid)),
    };
    // No device thread runs host code, so a breakpoint there is simply never hit.
    const breakpoints: Breakpoints = {
      insert: (_, address, rule) => {
        if (this.ending || !memory.claimsBreakpoint(pid, address)) presentation.breakpoints.onHost.add(address);
        else presentation.insertBreakpoint(address, rule);
      },
      remove: (_, address) => presentation.breakpoints.remove(address),
    };
    const acceleratorLoader: AcceleratorLoader = {
      adopt: () => {
        presentation.herald.announcer.usesLoader = true;
        this.owner.loaderAdopted();
        return model.plugin.name;
      },
      libraries: (_, full) => presentation.herald.announcer.libraries(full),
    };
    return {
      threads,
      memory,
      commands,
      breakpoints,
      acceleratorLoader,
      files: withSymbolFiles(host.files, () => [presentation.herald.announcer]),
      loader: {
        ...host.loader,
        libraries: () => presentation.herald.libraries(host.loader.libraries(pid).slice(0, 1)),
      },
      addressSpaces: namedSpaces([model.plugin], () => presentation.devices),
      watchpoints: model.device.execution?.setWatches && {
        slots: WATCH_SLOTS,
        insert: (_, watch, rule) =>
          watch.on === 'execute' ? breakpoints.insert(pid, watch.address, rule) : presentation.setWatch(watch, true),
        remove: (_, watch) =>
          watch.on === 'execute' ? breakpoints.remove(pid, watch.address) : presentation.setWatch(watch, false),
      },
      execution: {
        resume: (plan) => this.resume(plan),
        interrupt: () => this.interrupt(),
        freeze: () => this.freeze(),
        kill: () => this.kill(),
        detach: () => {
          isDetached = true;
          this.leave();
        },
      },
      registerLayout(dialect) {
        const layout = layouts.get(dialect) ?? [
          ...host.registerLayout(dialect),
          ...deviceRegisterLayout([model.plugin], dialect),
        ];
        layouts.set(dialect, layout);
        return layout;
      },
      connect: (client: Client) => {
        presentation.halt();
        presentation.setClient(client);
        this.freeze();
      },
      disconnect: () => {
        this.isClaimed = false;
        this.leave();
      },
    };
  }

  private leave(): void {
    if (!this.hasClient) return;
    this.isAwaited = false;
    this.presentation.halt();
    // The clients of all devices share the settings.
    if (!this.owner.devices().some((other) => other !== this && other.hasClient)) resetSettings(this.owner.settings);
    this.presentation.setClient(NO_CLIENT);
    this.followHost();
    this.owner.deviceChanged(this, 'left');
  }

  /** A stop needs a thread, so there is always one. */
  private threads(): Thread[] {
    const threads = this.presentation.threads();
    return threads.length > 0 ? threads : [this.idle];
  }

  private blame(reason: StopReason): Thread {
    return this.presentation.blame(reason) ?? Object.assign(this.idle, { reason });
  }

  private report(stop: Stop): void {
    const { client } = this.presentation;
    this.isAwaited = client.options.nonStop;
    const isForUser = stop.kind === 'thread' && stop.thread !== this.presentation.herald.thread;
    if (isForUser) this.owner.deviceChanged(this, 'stopped');
    client.stopped(stop);
  }
}
