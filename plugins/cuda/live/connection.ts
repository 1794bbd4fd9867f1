// The handshakes with the driver in the program: launch, attach and detach. Whatever fails, the program is left as if
// no debugger had come.
import type { HostProgram, PluginInstance } from '../../api';
import { DebugApi, LIBRARY, RESULT } from './debug-api';
import { CudaDevice } from './device';

export const RUNTIME = 'libcuda.so';
/** Lazy loading, events for stops, faults of warps that have exited, and no events for context switches. */
const CAPABILITIES = 0xf;
const PATIENCE_MS = 5000;
const RETRY_MS = 100;
/** The driver replays every module that the program has loaded. */
const REPLAY_MS = 120_000;

/** The API serves one program at a time. */
let connected: Connection | undefined;

class Connection implements PluginInstance {
  private api?: DebugApi;
  private device?: CudaDevice;
  private isInitialized = false;
  private hasWrittenGlobals = false;

  constructor(private readonly host: HostProgram) {}

  get isDriverRunning(): boolean {
    const name = 'cudbgAttachHandlerAvailable';
    return this.host.findSymbol(name, RUNTIME) !== undefined && this.read(name) !== 0;
  }

  /** With the program stopped before it has initialised the driver. */
  launch(): void {
    const api = this.introduce();
    this.raiseIpcFlag();
    this.host.offerDevice(this.initialize(api, sleep));
  }

  attach(): void {
    const { host } = this;
    const api = this.introduce();
    const letRun = (): void => void host.runUntil(() => false, RETRY_MS);
    const wasLocked = (): boolean => {
      // The code is sticky, and that of an earlier attempt must not be taken for this one's.
      host.writeMemory(this.symbol('cudbgReportedDriverInternalErrorCode'), Buffer.alloc(8));
      host.callFunction(this.symbol('cudbgApiAttach'), PATIENCE_MS);
      return this.read('cudbgReportedDriverInternalErrorCode') === RESULT.attachNotPossible;
    };
    if (!retry(() => !wasLocked(), letRun)) throw new Error(`${LIBRARY} in the program does not let a debugger attach`);
    const device = this.initialize(api, letRun);
    api.call('initializeAttachStub');
    this.raiseIpcFlag();
    if (this.read('cudbgResumeForAttachDetach') !== 0) this.runToMilestone(device, 'attached', REPLAY_MS);
    device.gpus.suspend();
    host.offerDevice(device);
  }

  stop(cause: 'detach' | 'gone' | 'failed'): void {
    const { api, device } = this;
    if (connected === this) connected = undefined;
    // Each step is tried whatever became of those before it.
    const steps = [
      () => cause !== 'gone' && device?.execution.clear(),
      () => cause === 'detach' && api && device && this.detach(api, device),
      () => cause !== 'gone' && device?.gpus.resume(),
      () => cause !== 'gone' && this.hasWrittenGlobals && this.eraseGlobals(),
      () => this.isInitialized && api?.attempt('finalize'),
    ];
    const failures = steps.flatMap((step) => {
      try {
        step();
        return [];
      } catch (error) {
        return [error];
      }
    });
    if (cause === 'detach' && failures.length > 0) throw failures[0];
  }

  private introduce(): DebugApi {
    if (connected)
      throw new Error(`the GPUs of process ${connected.host.pid} are being debugged, and one is the limit`);
    const api = DebugApi.load();
    // A debugger that was killed has left the driver half attached, whatever became of the flag.
    const isHalfAttached = this.read('cudbgDebuggerInitialized') !== 0 && this.read('cudbgDebuggerCapabilities') !== 0;
    if (this.read('cudbgIpcFlag') !== 0 || isHalfAttached)
      throw new Error('another debugger has, or had, the GPUs of this program');
    const shared = { cudbgApiClientPid: process.pid, cudbgApiClientRevision: api.version[2], cudbgSessionId: 0 };
    api.open(shared);
    this.api = api;
    connected = this;
    this.hasWrittenGlobals = true;
    for (const [name, value] of Object.entries(shared)) this.write(name, value);
    this.write('cudbgDebuggerCapabilities', CAPABILITIES);
    return api;
  }

  private initialize(api: DebugApi, pause: () => void): CudaDevice {
    let result: number = RESULT.success;
    retry(() => {
      result = api.attempt('initialize');
      return result !== RESULT.uninitialized && result !== RESULT.attachNotPossible;
    }, pause);
    const isConfined = api.confinePorts();
    api.check('initialize', result, RESULT.someWatchdogged);
    this.isInitialized = true;
    if (!isConfined) this.host.warn(`${LIBRARY} listens on a TCP port, which cannot be closed to other machines here`);
    if ((api.number('getSupportedDebuggerCapabilities') & CAPABILITIES) !== CAPABILITIES)
      throw new Error(`${LIBRARY} lacks a capability of its debugger API`);
    const device = new CudaDevice(api, this.host);
    this.device = device;
    api.listen(() => device.execution.notify());
    return device;
  }

  private detach(api: DebugApi, device: CudaDevice): void {
    api.call('clearAttachState');
    this.host.callFunction(this.symbol('cudbgApiDetach'), PATIENCE_MS);
    const cleanUp = this.read('cudbgResumeForAttachDetach');
    if (cleanUp !== 0) api.call('requestCleanupOnDetach', cleanUp);
    this.write('cudbgDebuggerInitialized', 0);
    this.write('cudbgDebuggerCapabilities', 0);
    if (cleanUp === 0) return;
    const letGpusRun = (): void => device.gpus.resume();
    this.runToMilestone(device, 'detached', PATIENCE_MS, letGpusRun);
  }

  private runToMilestone(
    device: CudaDevice,
    name: 'attached' | 'detached',
    limit: number,
    meanwhile?: () => void,
  ): void {
    const isDone = (): boolean => {
      device.serveUnoffered();
      meanwhile?.();
      return device.execution.milestones.has(name);
    };
    if (!this.host.runUntil(isDone, limit)) throw new Error(`${LIBRARY} in the program has not ${name} in time`);
  }

  /** From now on the driver waits for us at each event. */
  private raiseIpcFlag(): void {
    this.host.writeGuarded(this.symbol('cudbgIpcFlag'), 1);
  }

  private eraseGlobals(): void {
    for (const name of ['IpcFlag', 'DebuggerCapabilities', 'ApiClientPid', 'ApiClientRevision'])
      this.write(`cudbg${name}`, 0);
  }

  private symbol(name: string): bigint {
    const address = this.host.findSymbol(name, RUNTIME);
    if (address === undefined) throw new Error(`${LIBRARY} in the program has no ${name}`);
    return address;
  }

  private read(name: string): number {
    return this.host.readMemory(this.symbol(name), 4).readUInt32LE();
  }

  private write(name: string, value: number): void {
    this.host.writeMemory(this.symbol(name), Buffer.from(Uint32Array.of(value).buffer));
  }
}

function sleep(): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, RETRY_MS);
}

function retry(succeeds: () => boolean, pause: () => void): boolean {
  for (const deadline = performance.now() + PATIENCE_MS; !succeeds(); pause()) {
    if (performance.now() > deadline) return false;
  }
  return true;
}

export function start(host: HostProgram): PluginInstance {
  const connection = new Connection(host);
  if (connection.isDriverRunning) {
    try {
      connection.attach();
    } catch (error) {
      // The server has no instance yet that it could stop.
      connection.stop('failed');
      throw error;
    }
    return connection;
  }
  let isLaunched = false;
  const remove = host.addBreakpoint({
    location: { function: 'cuInit', library: RUNTIME },
    symbols: [],
    offersDevice: true,
    hit() {
      // lldb sets this breakpoint by name alone, and may hit a wrapper before the driver is there.
      if (isLaunched || host.findSymbol('cudbgIpcFlag', RUNTIME) === undefined) return;
      isLaunched = true;
      remove();
      connection.launch();
    },
  });
  return connection;
}
