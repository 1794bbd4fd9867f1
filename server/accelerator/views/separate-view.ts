// lldb's accelerator design: each device is a second target, on a connection of its own.
import type { AcceleratorLoader, AcceleratorPlugins, Actions, HitOutcome } from '../../target/accelerators';
import { type Client, NO_CLIENT } from '../../target/client';
import { TargetError } from '../../target/errors';
import type { Host, ProgramEnd } from '../../target/host';
import type { Stop, StopReason } from '../../target/stops';
import type { Execution, Memory, MonitorCommand, Target } from '../../target/target';
import type { LaneSettings } from '../control/settings';
import { latestFirst } from '../facade/presentation';
import type { ShownDevice } from '../facade/shown-device';
import { parseWindow, WINDOW } from '../facade/windows';
import type { DeviceModel } from '../model/device-model';
import { deviceCommands } from '../monitor/commands';
import type { PluginSet } from '../plugin-loader';
import type { PluginSession } from '../plugin-session';
import type { AcceleratedProgram } from '../program';
import { DeviceTarget, type DeviceTargetOwner } from './device-target';
import { DeviceVariables } from './device-variables';
import { EmbeddedFiles } from './embedded-files';
import { Lockstep, type LockstepOwner } from './lockstep';
import { type View, viaView } from './view';

interface HostProgram {
  readonly sessions: readonly PluginSession[];
  readonly embedded: EmbeddedFiles;
}

export class SeparateView implements View, DeviceTargetOwner, LockstepOwner {
  readonly target: Target;
  /** The host's client has asked for the plugins' breakpoints, and opens device connections by itself. */
  isPaired = false;
  readonly settings: LaneSettings = {};
  private readonly programs = new Map<number, HostProgram>();
  private readonly lockstep: Lockstep;
  private readonly memory = this.sharedMemory();
  private deviceTargets: DeviceTarget[] = [];
  /** Devices that the host's client has not been told of. */
  private unannounced: DeviceTarget[] = [];
  /** Those that it was last told of, which a further connection is most likely meant for. */
  private lastAnnounced: readonly DeviceTarget[] = [];
  client: Client = NO_CLIENT;
  /** The client has lldb's accelerator loader, and so knows the newer forms of stop too. */
  private isModern = false;
  private lastActionsId = 0;
  /** The plugin of each breakpoint that the client has been asked to set. */
  private readonly delegated = new Map<number, string>();

  constructor(
    private readonly host: Host,
    private readonly plugins: PluginSet,
    private readonly deviceUrl: () => string,
  ) {
    this.lockstep = new Lockstep(host.execution, this);
    this.target = {
      ...host,
      execution: this.execution(),
      memory: {
        ...host.memory,
        read: (from, address, length) => (this.variablesOf(from.pid) ?? host.memory).read(from, address, length),
        write: (from, address, bytes) => (this.variablesOf(from.pid) ?? host.memory).write(from, address, bytes),
      },
      watchpoints: {
        ...host.watchpoints,
        insert: (pid, watch, rule) => {
          this.variablesOf(pid)?.refuseWatch(watch.address, watch.length);
          host.watchpoints.insert(pid, watch, rule);
        },
      },
      commands: this.commandsFor(() => this.deviceTargets),
      plugins: this.pluginPackets(),
      acceleratorLoader: this.loaderPackets(),
      connect: (client) => {
        this.client = client;
        host.connect(viaView(client, (stop) => this.hostStopped(stop)));
      },
      disconnect: () => this.disconnect(),
    };
  }

  devices(): readonly DeviceTarget[] {
    return this.deviceTargets;
  }

  devicesOf(pid: number): readonly ShownDevice[] {
    return this.deviceTargets.flatMap((each) => (each.pid === pid ? each.presentation.devices : []));
  }

  offers(): (() => Target)[] {
    const devices = [...new Set([...this.lastAnnounced, ...this.deviceTargets])];
    const claim = (device: DeviceTarget): Target => {
      device.isClaimed = true;
      return device.createTarget(this.commandsFor(() => [device]));
    };
    return devices.filter((each) => !each.isClaimed && !each.hasEnded).map((device) => () => claim(device));
  }

  programStarted({ pid, sessions, warn }: AcceleratedProgram): void {
    this.programs.set(pid, { sessions, embedded: new EmbeddedFiles(this.host, pid, sessions, warn) });
  }

  programEnded({ pid }: AcceleratedProgram, cause: ProgramEnd): void {
    this.programs.delete(pid);
    for (const device of this.deviceTargets)
      if (device.pid === pid) this.endDevice(device, typeof cause === 'object' ? cause : undefined);
  }

  librariesChanged({ pid }: AcceleratedProgram): void {
    this.programs.get(pid)?.embedded.update();
  }

  addDevice({ pid, hasStarted }: AcceleratedProgram, model: DeviceModel): void {
    const device = new DeviceTarget(this.host, pid, model, this);
    this.deviceTargets.push(device);
    this.unannounced.push(device);
    // A plugin may offer its device at any time, not only at a breakpoint.
    if (hasStarted) setImmediate(() => this.stopHostFor(() => this.afterRuntimeHit()));
  }

  removeDevice(_: AcceleratedProgram, model: DeviceModel): void {
    const device = this.deviceTargets.find((candidate) => candidate.model === model);
    if (device) this.endDevice(device);
  }

  wake(): void {
    for (const device of this.deviceTargets) device.poll();
  }

  afterRuntimeHit(): StopReason | undefined {
    const [device] = this.unannounced;
    if (!device) return undefined;
    if (this.client === NO_CLIENT) return void this.releaseDevices();
    const description = `${device.model.device.name} is ready. To debug it, connect a second client to ${this.deviceUrl()}`;
    return { kind: 'notice', description };
  }

  deviceChanged(device: DeviceTarget, change: 'resumed' | 'stopped' | 'left'): void {
    if (change === 'stopped') this.lockstep.deviceStopped();
    else this.lockstep.deviceResumed(device);
  }

  loaderAdopted(): void {
    this.isModern ||= this.isPaired;
  }

  stopHost({ model }: DeviceTarget): void {
    const description = `${model.device.name} is stopped, so the host has stopped too. Continue both.`;
    this.stopHostFor(() =>
      this.isModern ? { kind: 'target-sync', plugin: model.plugin.name } : { kind: 'notice', description },
    );
  }

  private stopHostFor(reason: () => StopReason | undefined): void {
    const because = this.host.execution.isResumed ? reason() : undefined;
    const stop = because && this.host.execution.halt(because);
    if (stop) this.hostStopped(stop);
    else this.lockstep.changed();
  }

  private hostStopped(stop: Stop): void {
    this.lockstep.changed();
    // Any other client finds the way to the device in the stop's words.
    const isNotice = stop.kind === 'thread' && stop.thread.reason.kind === 'notice';
    const news = isNotice ? this.unannounced.splice(0) : [];
    if (news.length > 0) this.lastAnnounced = news;
    const actions = this.isModern
      ? news.map((device) => this.actionsFor(device.model.plugin.name, undefined, device))
      : [];
    this.client.stopped(stop.kind === 'thread' ? { ...stop, actions } : stop);
  }

  private releaseDevices(): void {
    this.unannounced = [];
    for (const device of this.deviceTargets) device.followHost();
  }

  private endDevice(device: DeviceTarget, status: Exclude<ProgramEnd, string> = { code: 0 }): void {
    device.end(status);
    device.presentation.removeDevice(device.model);
    this.deviceTargets = this.deviceTargets.filter((other) => other !== device);
    this.unannounced = this.unannounced.filter((other) => other !== device);
    this.lockstep.changed();
  }

  private disconnect(): void {
    this.client = NO_CLIENT;
    this.isPaired = this.isModern = false;
    this.delegated.clear();
    this.lockstep.changed();
    this.host.disconnect();
    for (const session of this.sessions()) session.reclaimBreakpoints();
    if (this.host.execution.isResumed) this.releaseDevices();
  }

  private sessions(): PluginSession[] {
    return [...this.programs.values()].flatMap(({ sessions }) => sessions);
  }

  private commandsFor(devices: () => readonly DeviceTarget[]): MonitorCommand[] {
    return deviceCommands({
      plugins: this.plugins,
      settings: this.settings,
      url: this.deviceUrl,
      devices: () => devices().flatMap(({ presentation }) => presentation.devices),
    });
  }

  private execution(): Execution {
    const { execution } = this.host;
    return {
      resume: (plan) => {
        execution.resume(plan);
        this.releaseDevices();
        this.lockstep.changed();
      },
      interrupt: () => execution.interrupt(),
      freeze: () => execution.freeze(),
      kill: (pid) => execution.kill(pid),
      detach: (pid, keepStopped) => execution.detach(pid, keepStopped),
    };
  }

  private variablesOf(pid: number): DeviceVariables | undefined {
    const { embedded } = this.programs.get(pid) ?? {};
    const { client, settings } = this;
    const byFocus = (): ShownDevice[] => latestFirst(this.devicesOf(pid));
    return embedded && new DeviceVariables(this.memory, { client, settings, byFocus }, embedded);
  }

  /** The host's, with the devices' own, and with their symbol files for lldb's loader. */
  private sharedMemory(): Memory {
    const holderOf = (pid: number, address: bigint): Memory =>
      this.deviceTargets.find(({ pid: own, model }) => own === pid && model.device.resolvePointer(address))?.memory ??
      this.host.memory;
    return {
      region: (pid, address) => this.host.memory.region(pid, address),
      write: (from, address, bytes) => holderOf(from.pid, address).write(from, address, bytes),
      read: (from, address, length) => {
        const window = parseWindow(address);
        const devices = window?.tag === WINDOW.symbolFiles ? this.deviceTargets : [];
        const file =
          window &&
          devices.map(({ presentation }) => presentation.herald.announcer.read(window, address, length)).find(Boolean);
        return file ?? holderOf(from.pid, address).read(from, address, length);
      },
    };
  }

  /** lldb skips actions whose id it has just seen, so each has a new one. */
  private actionsFor(plugin: string, session: PluginSession | undefined, device?: DeviceTarget): Actions {
    const connection = device && {
      sessionName: device.model.device.name,
      url: this.deviceUrl(),
      executable: this.host.loader.executable(device.pid),
    };
    const breakpoints = session?.delegateBreakpoints() ?? [];
    for (const { id } of breakpoints) this.delegated.set(id, plugin);
    return { plugin, id: ++this.lastActionsId, breakpoints, connection };
  }

  private takeUnannounced(session: PluginSession): DeviceTarget[] {
    const devices = this.unannounced.filter(({ pid, model }) => pid === session.pid && model.plugin === session.plugin);
    this.unannounced = this.unannounced.filter((device) => !devices.includes(device));
    return devices;
  }

  private pluginPackets(): AcceleratorPlugins {
    return {
      initialize: () => {
        this.isPaired = true;
        this.lastAnnounced = [];
        this.unannounced = this.deviceTargets.filter(({ isClaimed }) => !isClaimed);
        return this.sessions().flatMap((session) => {
          const [first, ...more] = this.takeUnannounced(session);
          return [first, ...more].map((device) => this.actionsFor(session.plugin.name, session, device));
        });
      },
      breakpointHit: (plugin, id, symbols): HitOutcome => {
        const session = this.sessions().find(
          (candidate) => candidate.plugin.name === plugin && candidate.hasDelegated(id),
        );
        if (this.delegated.get(id) !== plugin)
          throw new TargetError('refused', `no plugin named ${plugin} has asked for breakpoint ${id}`);
        // lldb keeps a breakpoint across a fork or exec. The new program's own, at that place, has been handled already.
        session?.hit(id, symbols);
        // A reply has room for one connection. The others are listed by `monitor devices`.
        const sessions = session ? [session] : this.sessions().filter((each) => each.plugin.name === plugin);
        const [device, ...later] = sessions.flatMap((each) => this.takeUnannounced(each));
        this.unannounced.push(...later);
        if (device) this.lastAnnounced = [device];
        return {
          actions: this.actionsFor(plugin, session, device),
          resumeHost: !device,
          disableBreakpoint: session !== undefined && !session.hasDelegated(id),
        };
      },
    };
  }

  private loaderPackets(): AcceleratorLoader {
    return {
      adopt: () => {
        this.isModern = true;
        return undefined;
      },
      libraries: (plugin, full) => {
        if (!this.plugins.loaded.some(({ name }) => name === plugin))
          throw new TargetError('refused', `no plugin is named ${plugin}`);
        const devices = this.deviceTargets.filter(({ model }) => model.plugin.name === plugin);
        return devices.flatMap(({ presentation }) => presentation.herald.announcer.libraries(full));
      },
    };
  }
}
