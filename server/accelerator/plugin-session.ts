// One plugin at work in one program: the services that it gets, and the owner of its runtime breakpoints.
import type {
  ApiFailure,
  Device,
  HostProgram,
  HostThread,
  Plugin,
  PluginInstance,
  ProgramFile,
  RuntimeBreakpoint,
} from '../../plugins/api';
import type { RequestedBreakpoint } from '../target/accelerators';
import { messageOf } from '../target/errors';
import type { Host } from '../target/host';
import { MemoryReader } from '../target/memory-reader';
import { wordValue } from '../target/registers';
import type { StopReason } from '../target/stops';
import type { Thread } from '../target/target';
import { DeviceModel } from './model/device-model';
import { guardDevice } from './model/guarded-device';

export interface PluginSessionOwner {
  addDevice(model: DeviceModel): void;
  removeDevice(model: DeviceModel): void;
  wake(): void;
  afterRuntimeHit(): StopReason | undefined;
  warn(message: string): void;
  pluginFailed(plugin: Plugin, problem: string): void;
}

interface Registration {
  readonly breakpoint: RuntimeBreakpoint;
  /** The client sets this one, and tells us of its hits. */
  isDelegated: boolean;
  planted?: { readonly address: bigint; remove(): void };
}

const NO_API_ERRORS = 'it has failed, so failed calls of its runtime do not stop the program';
let lastBreakpointId = 0;

function hostThread({ tid, registers }: Thread): HostThread {
  return {
    tid,
    register(name) {
      const bytes = registers.read(name);
      if (!bytes) throw new Error(`a host thread has no register ${name}`);
      return wordValue(bytes);
    },
  };
}

export class PluginSession implements HostProgram {
  /** Whether the program has shown any sign of the plugin's runtime. */
  hasFoundRuntime = false;
  private readonly reader: MemoryReader;
  private readonly breakpoints = new Map<number, Registration>();
  private readonly devices = new Map<Device, DeviceModel>();
  private readonly guards: (() => void)[] = [];
  private instance?: PluginInstance;
  private stopsAtApiErrors = false;
  private isOver = false;
  private stopWatchingApi?: () => void;
  /** The stop that the runtime breakpoint at hand has given cause for. */
  private apiStop?: StopReason;

  constructor(
    readonly plugin: Plugin,
    readonly pid: number,
    private readonly host: Host,
    private readonly owner: PluginSessionOwner,
  ) {
    this.reader = new MemoryReader(host.memory, { pid });
  }

  /** So that one which no device has is known not to be loaded. A dump may lack the device. */
  get seesEveryModule(): boolean {
    return !this.isOver && this.host.launcher !== undefined;
  }

  start(): void {
    this.attempt('cannot start', () => {
      this.instance = this.plugin.start(this);
    });
  }

  stop(cause: Parameters<PluginInstance['stop']>[0]): void {
    if (this.isOver) return;
    this.isOver = true;
    for (const { planted } of this.breakpoints.values()) planted?.remove();
    this.breakpoints.clear();
    for (const device of [...this.devices.keys()]) this.withdrawDevice(device);
    try {
      this.instance?.stop(cause);
    } catch (error) {
      // A detach lets the program run, and one that has come to its end meanwhile has left nothing to release.
      if (cause !== 'detach' || this.hasThreads())
        this.owner.warn(`plugin ${this.plugin.name} could not release its device: ${messageOf(error)}`);
    }
    for (const callOff of this.guards.splice(0)) callOff();
  }

  prepareForKill(): void {
    if (!this.isOver) this.attempt('cannot prepare for the kill', () => this.instance?.prepareForKill?.());
  }

  /** Ends the watch if there is no `failed`, which may return a reason to stop the thread. */
  watchApiErrors(failed?: (failure: ApiFailure) => StopReason | undefined, stops = false): void {
    if (this.isOver && stops) this.warn(NO_API_ERRORS);
    if (this.isOver || (!failed === !this.stopWatchingApi && stops === this.stopsAtApiErrors)) return;
    this.stopsAtApiErrors = stops;
    this.attempt('cannot watch for failed calls', () => {
      this.stopWatchingApi?.();
      this.stopWatchingApi =
        failed &&
        this.instance?.watchApiErrors?.((failure) => {
          this.apiStop = failed(failure) ?? this.apiStop;
        }, stops);
    });
  }

  findSymbol(name: string, library?: string): bigint | undefined {
    return this.host.objects(this.pid).findSymbol(name, library);
  }

  files(): ProgramFile[] {
    const objects = this.host.objects(this.pid);
    return objects
      .list()
      .map((file) => ({ path: file.path, inspect: (name, look) => objects.inspect(file, name, look) }));
  }

  readMemory(address: bigint, length: number): Buffer {
    return this.reader.bytes(address, length);
  }

  writeMemory(address: bigint, bytes: Buffer): void {
    this.host.memory.write({ pid: this.pid }, address, bytes);
  }

  writeGuarded(address: bigint, byte: number): void {
    this.guards.push(this.host.writeGuarded(this.pid, address, byte));
  }

  runUntil(isDone: () => boolean, milliseconds: number): boolean {
    return this.host.runUntil(this.pid, isDone, milliseconds);
  }

  runTo(address: bigint, milliseconds: number): boolean {
    return this.host.runUntil(this.pid, () => false, milliseconds, address);
  }

  callFunction(address: bigint, milliseconds: number, poll?: () => void): void {
    this.host.callFunction(this.pid, address, milliseconds, poll);
  }

  addBreakpoint(breakpoint: RuntimeBreakpoint): () => void {
    const id = ++lastBreakpointId;
    const registration: Registration = { breakpoint, isDelegated: false };
    this.breakpoints.set(id, registration);
    this.plant(id, registration);
    return () => {
      registration.planted?.remove();
      this.breakpoints.delete(id);
    };
  }

  offerDevice(device: Device): void {
    // The server may be in the middle of using the device, so it is taken away only afterwards.
    const lost = (error: unknown): unknown => setImmediate(() => this.loseDevice(error));
    const guarded = guardDevice(device, {
      lost,
      isWithdrawn: () => !this.devices.has(device),
      paused: () => setImmediate(() => this.wake()),
    });
    const memory = { reader: this.reader, write: this.writeMemory.bind(this) };
    const model = new DeviceModel(this.plugin, guarded, memory, (message) => this.owner.warn(message));
    this.hasFoundRuntime = true;
    this.devices.set(device, model);
    this.owner.addDevice(model);
  }

  withdrawDevice(device: Device): void {
    const model = this.devices.get(device);
    if (model) this.owner.removeDevice(model);
    this.devices.delete(device);
  }

  wake(): void {
    if (!this.isOver) this.owner.wake();
  }

  warn(message: string): void {
    this.owner.warn(`plugin ${this.plugin.name}: ${message}`);
  }

  /** Breakpoints by name follow their libraries. */
  librariesChanged(): void {
    this.attempt('cannot set a breakpoint', () => {
      for (const [id, registration] of this.breakpoints) this.plant(id, registration);
    });
  }

  /** Hands the client the breakpoints that it must know of, and has not been given yet. */
  delegateBreakpoints(): RequestedBreakpoint[] {
    const due = [...this.breakpoints].filter(
      ([, { breakpoint, isDelegated }]) => breakpoint.offersDevice && !isDelegated,
    );
    return due.map(([id, registration]) => {
      registration.isDelegated = true;
      this.plant(id, registration);
      // Without the library: lldb wants its exact file name, and would not find a runtime that is linked in.
      const { location, symbols } = registration.breakpoint;
      return { id, symbols, location: 'function' in location ? { function: location.function } : location };
    });
  }

  hasDelegated(id: number): boolean {
    return this.breakpoints.get(id)?.isDelegated === true;
  }

  reclaimBreakpoints(): void {
    for (const registration of this.breakpoints.values()) registration.isDelegated = false;
    this.librariesChanged();
  }

  hit(id: number, symbols: ReadonlyMap<string, bigint>, thread?: HostThread): void {
    this.attempt('failed at a runtime breakpoint', () => this.breakpoints.get(id)?.breakpoint.hit(symbols, thread));
  }

  private plant(id: number, registration: Registration): void {
    const { location, symbols } = registration.breakpoint;
    const library = 'function' in location ? location.library : undefined;
    const wanted = 'address' in location ? location.address : this.findSymbol(location.function, library);
    const address = registration.isDelegated ? undefined : wanted;
    this.hasFoundRuntime ||= wanted !== undefined;
    if (address === registration.planted?.address) return;
    registration.planted?.remove();
    registration.planted = undefined;
    if (address === undefined) return;
    const remove = this.host.addHook(this.pid, address, (thread) => {
      this.apiStop = undefined;
      const values = symbols.map((name) => [name, this.findSymbol(name, library) ?? this.findSymbol(name)] as const);
      this.hit(
        id,
        new Map(values.filter((pair): pair is [string, bigint] => pair[1] !== undefined)),
        hostThread(thread),
      );
      return this.apiStop ?? this.owner.afterRuntimeHit();
    });
    registration.planted = { address, remove };
  }

  /** A device also goes when its program exits or execs, and the plugin may be the first to notice. */
  private loseDevice(error: unknown): void {
    const release = this.host.execution.hold();
    if (this.hasThreads()) this.fail('has lost its device', error);
    release();
  }

  private hasThreads(): boolean {
    return this.host.threads.list().some(({ pid }) => pid === this.pid);
  }

  private attempt(failure: string, action: () => void): void {
    try {
      action();
    } catch (error) {
      this.fail(failure, error);
    }
  }

  private fail(failure: string, error: unknown): void {
    if (this.isOver) return;
    this.stop('failed');
    this.owner.pluginFailed(this.plugin, `${failure}: ${messageOf(error)}`);
    if (this.stopsAtApiErrors) this.warn(NO_API_ERRORS);
  }
}
