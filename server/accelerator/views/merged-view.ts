// Device threads beside the host's, on one connection.
import type { Plugin } from '../../../plugins/api';
import type { Dialect } from '../../clients/profile';
import type { AcceleratorPlugins } from '../../target/accelerators';
import { TargetError } from '../../target/errors';
import type { Host } from '../../target/host';
import type { RegisterInfo } from '../../target/registers';
import type {
  Allocator,
  Breakpoints,
  Launcher,
  Memory,
  Target,
  Thread,
  ThreadTable,
  Watchpoints,
} from '../../target/target';
import { type LaneSettings, resetSettings } from '../control/settings';
import { withSymbolFiles } from '../facade/announce/libraries';
import { deviceRegisterLayout } from '../facade/facade-thread';
import type { Presentation } from '../facade/presentation';
import type { ShownDevice } from '../facade/shown-device';
import { parseWindow } from '../facade/windows';
import type { DeviceModel } from '../model/device-model';
import { deviceCommands } from '../monitor/commands';
import type { PluginSet } from '../plugin-loader';
import type { AcceleratedProgram } from '../program';
import { MergedExecution } from './merged-execution';
import { MergedProcess } from './merged-process';
import { namedSpaces } from './named-spaces';
import type { View } from './view';

export class MergedView implements View {
  readonly target: Target;
  private readonly processes = new Map<number, MergedProcess>();
  private readonly execution: MergedExecution;
  private readonly settings: LaneSettings = {};
  /** The plugins whose registers the client has been told of. Other programs are spared them. */
  private readonly described = new Set<Plugin>();
  private readonly layouts = new Map<Dialect, readonly RegisterInfo[]>();

  constructor(
    private readonly host: Host,
    plugins: PluginSet,
  ) {
    const { processes } = this;
    this.execution = new MergedExecution(host, processes);
    const devices = (): ShownDevice[] => [...processes.values()].flatMap(({ presentation }) => presentation.devices);
    this.target = {
      ...host,
      execution: this.execution,
      launcher: host.launcher && this.launcher(host.launcher),
      files: withSymbolFiles(host.files, () =>
        [...processes.values()].map(({ presentation }) => presentation.herald.announcer),
      ),
      threads: this.threadTable(),
      memory: this.memory(),
      breakpoints: this.breakpoints(),
      watchpoints: this.watchpoints(),
      allocator: host.allocator && this.allocator(host.allocator),
      loader: { ...host.loader, libraries: (pid) => this.engage(pid)?.libraries() ?? host.loader.libraries(pid) },
      commands: deviceCommands({ plugins, devices, settings: this.settings }),
      addressSpaces: namedSpaces(plugins.loaded, devices),
      plugins: listedOnly(plugins.loaded),
      registerLayout: (dialect) => this.registerLayout(dialect),
      connect: (client) => {
        this.layouts.clear();
        this.execution.connect(client);
      },
      disconnect: () => {
        resetSettings(this.settings);
        this.execution.disconnect();
      },
    };
  }

  offers(): [] {
    return [];
  }

  presentationOf(pid: number): Presentation | undefined {
    return this.processes.get(pid)?.presentation;
  }

  devicesOf(pid: number): readonly ShownDevice[] {
    return this.presentationOf(pid)?.devices ?? [];
  }

  programStarted(program: AcceleratedProgram): void {
    const process = new MergedProcess(this.host, program, this.settings, () => this.wake());
    this.processes.set(program.pid, process);
    this.layouts.clear();
    this.execution.adopt(process);
  }

  programEnded({ pid }: AcceleratedProgram): void {
    this.processes.get(pid)?.presentation.end();
    this.processes.delete(pid);
  }

  librariesChanged({ pid }: AcceleratedProgram): void {
    this.processes.get(pid)?.shareJitInterface();
    this.processes.get(pid)?.embedded.update();
  }

  addDevice({ pid, hasStarted }: AcceleratedProgram, model: DeviceModel): void {
    const presentation = this.processes.get(pid)?.presentation;
    presentation?.addDevice(model);
    // The client of a late attach reads the whole list when it gets its first stop.
    if (!hasStarted) presentation?.herald.announcer.skipNews();
  }

  removeDevice({ pid }: AcceleratedProgram, model: DeviceModel): void {
    this.processes.get(pid)?.presentation.removeDevice(model);
  }

  wake(): void {
    this.execution.poll();
  }

  afterRuntimeHit(): undefined {
    return undefined;
  }

  private engage(pid: number): MergedProcess | undefined {
    if (!this.processes.has(pid)) this.host.takeInterestIn(pid);
    return this.processes.get(pid);
  }

  /** Clients read it once for each program, so it changes only then, and only by growing. */
  private registerLayout(dialect: Dialect): readonly RegisterInfo[] {
    let layout = this.layouts.get(dialect);
    if (!layout) {
      for (const { program } of this.processes.values())
        for (const plugin of program.pluginsInUse()) this.described.add(plugin);
      layout = [...this.host.registerLayout(dialect), ...deviceRegisterLayout([...this.described], dialect)];
      this.layouts.set(dialect, layout);
    }
    return layout;
  }

  private launcher(launcher: Launcher): Launcher {
    return {
      launch: (argv, settings) => launcher.launch(argv, settings),
      attach: (pid) => this.execution.preferKernel(launcher.attach(pid)),
      processesNamed: (name) => launcher.processesNamed(name),
      writeInput: (bytes) => launcher.writeInput(bytes),
      sendSignal: (pid, signal) => launcher.sendSignal(pid, signal),
    };
  }

  private allocator(allocator: Allocator): Allocator {
    return {
      allocate: (pid, size, permissions) => {
        const start = allocator.allocate(pid, size, permissions);
        this.processes.get(pid)?.memory.scratch.add({ start, end: start + BigInt(size) });
        return start;
      },
      free: (pid, address) => {
        allocator.free(pid, address);
        this.processes.get(pid)?.memory.scratch.remove(address, () => true);
      },
    };
  }

  private threadTable(): ThreadTable {
    const { threads } = this.host;
    const shown = (thread: Thread): Thread => this.execution.shown(thread);
    const presentations = (): Presentation[] => [...this.processes.values()].map(({ presentation }) => presentation);
    return {
      processes: () => threads.processes(),
      list: () => [...threads.list().map(shown), ...presentations().flatMap((presentation) => presentation.threads())],
      find(tid) {
        const onHost = threads.find(tid);
        if (onHost) return shown(onHost);
        return presentations()
          .map((presentation) => presentation.findThread(tid))
          .find(Boolean);
      },
      hasUntoldExit: (pid) => threads.hasUntoldExit?.(pid) ?? false,
      listedForUser: () => threads.listedForUser?.(),
    };
  }

  private memory(): Memory {
    const of = (pid: number): Memory => this.engage(pid)?.variables ?? this.host.memory;
    return {
      read: (from, address, length) => of(from.pid).read(from, address, length),
      write: (from, address, bytes) => of(from.pid).write(from, address, bytes),
      region: (pid, address) => of(pid).region(pid, address),
    };
  }

  private breakpoints(): Breakpoints {
    const { breakpoints } = this.host;
    return {
      insert: (pid, address, rule) => {
        const process = this.engage(pid);
        if (process?.memory.claimsBreakpoint(pid, address)) return process.presentation.insertBreakpoint(address, rule);
        if (process?.embedded.isMeantForKernel(address)) return;
        breakpoints.insert(pid, address, rule);
        process?.presentation.breakpoints.onHost.add(address);
      },
      remove: (pid, address) => {
        const process = this.processes.get(pid);
        process?.presentation.breakpoints.remove(address);
        breakpoints.remove(pid, address);
      },
    };
  }

  /** Host and device share global memory, so a watchpoint is set on both. */
  private watchpoints(): Watchpoints {
    const { watchpoints } = this.host;
    return {
      slots: watchpoints.slots,
      insert: (pid, watch, rule) => {
        const process = this.processes.get(pid);
        if (process && watch.on === 'execute' && process.memory.claimsBreakpoint(pid, watch.address)) {
          return process.presentation.insertBreakpoint(watch.address, rule);
        }
        const onDevices = watch.on === 'execute' ? undefined : process?.presentation;
        process?.variables.refuseWatch(watch.address, watch.length);
        onDevices?.setWatch(watch, true);
        try {
          if (!parseWindow(watch.address)) watchpoints.insert(pid, watch, rule);
        } catch (error) {
          onDevices?.setWatch(watch, false);
          throw error;
        }
      },
      remove: (pid, watch) => {
        const presentation = this.processes.get(pid)?.presentation;
        if (watch.on === 'execute') presentation?.breakpoints.remove(watch.address);
        else presentation?.setWatch(watch, false);
        if (!parseWindow(watch.address)) watchpoints.remove(pid, watch);
      },
    };
  }
}

/** Here the server handles every runtime breakpoint itself. */
function listedOnly(plugins: readonly Plugin[]): AcceleratorPlugins {
  return {
    initialize: () => plugins.map(({ name }) => ({ plugin: name, id: 1, breakpoints: [] })),
    breakpointHit() {
      throw new TargetError('refused', 'in the merged view no plugin asks the client for breakpoints');
    },
  };
}
