// The handshakes with the driver in the program: launch, attach and detach. Whatever fails, the program is left as if
// no debugger had come.
import { closeSync, constants, openSync, readSync, writeSync } from 'node:fs';
import type { ApiFailure, HostProgram, PluginInstance } from '../../api';
import { watchApiErrors } from './api-errors';
import { DebugApi, joinNetworkOf, LIBRARY, RESULT } from './debug-api';
import { CudaDevice } from './device';
import { DriverGlobals, RUNTIME, refuseReplacedDriver } from './driver-globals';
import { driverFilesOf, withJobsGpus } from './job-driver';

/** Lazy loading, events for stops, faults of warps that have exited, and no events for context switches. */
const NEEDED_CAPABILITIES = 0xf;
/** Drivers before 590 ignore it. */
const FLUSH_PRINTF_ON_SUSPEND = 0x40;
/** A query that answers "not ready" has not failed. */
const SUPPRESS_NOT_READY = 1;
const ATTACH_DESCRIPTOR = 'InitiateDebuggerAttachProcedureFd';
const ERROR_CODE = 'ReportedDriverInternalErrorCode';
const PATIENCE_MS = 5000;
const RETRY_MS = 100;
/** For an attach that the driver has begun. It replays every module that the program has loaded. */
const ATTACH_MS = 120_000;

/** The API serves one program at a time. */
let connected: Connection | undefined;

class Connection implements PluginInstance {
  private readonly globals: DriverGlobals;
  private api?: DebugApi;
  private device?: CudaDevice;
  private isInitialized = false;
  private hasWrittenGlobals = false;
  private hasStartedEngine = false;

  constructor(private readonly host: HostProgram) {
    this.globals = new DriverGlobals(host);
  }

  /**
   * From 590 on the descriptor tells whether `cuInit` has run. An older driver shows no sign of it until there is a
   * context, and takes an attach either way.
   */
  get needsAttach(): boolean {
    const { globals } = this;
    if (!globals.has('ApiAttach')) return false;
    return (
      !globals.has(ATTACH_DESCRIPTOR) || this.attachDescriptor() >= 0 || globals.read('AttachHandlerAvailable') !== 0
    );
  }

  /** With the program stopped before it has initialised the driver. */
  launch(): void {
    withJobsGpus(this.host, () => {
      const api = this.introduce();
      this.raiseIpcFlag();
      this.host.offerDevice(this.initialize(api, sleep));
    });
  }

  attach(): void {
    const { host, globals } = this;
    withJobsGpus(host, () => {
      const api = this.introduce();
      const hasDescriptor = this.attachDescriptor() >= 0;
      if (hasDescriptor) this.askForEngine();
      else this.callForEngine();
      const device = this.initialize(api, () => {
        this.checkAttachError();
        this.letRun();
      });
      if (!hasDescriptor) api.call('initializeAttachStub');
      this.raiseIpcFlag();
      if (globals.read('ResumeForAttachDetach') !== 0)
        this.runToMilestone(device, 'attached', ATTACH_MS, () => device.serveReplay());
      device.execution.suspendAndCollect();
      host.offerDevice(device);
      // A fault may have been waiting for a debugger.
      setImmediate(() => host.wake());
    });
  }

  watchApiErrors(report: (failure: ApiFailure) => void): () => void {
    return watchApiErrors(this.host, report);
  }

  /** As cuda-gdb does, while the driver's other half can still answer. */
  prepareForKill(): void {
    this.finalize();
  }

  stop(cause: 'detach' | 'gone' | 'failed'): void {
    const failures = this.leave(({ detach: 'can-run', failed: 'held', gone: 'gone' } as const)[cause]);
    if (cause === 'detach' && failures.length > 0) throw failures[0];
  }

  /** `program` says what can be done with it: the handshake of a detach needs it to run. Returns the errors. */
  leave(program: 'gone' | 'held' | 'can-run'): unknown[] {
    const { api, device } = this;
    if (connected === this) connected = undefined;
    // Each step is tried whatever became of those before it.
    const steps = [
      () => program === 'can-run' && device && this.awaitStep(device),
      () => program !== 'gone' && device?.execution.clear(),
      () => program === 'can-run' && api && device && this.detach(api, device),
      // Otherwise the engine goes on waiting for us, and the program's next `cuInit` hangs or crashes.
      () => program === 'can-run' && !device && this.hasStartedEngine && this.callDetach(),
      () => program !== 'gone' && device?.gpus.resume(),
      () => program !== 'gone' && this.hasWrittenGlobals && this.eraseGlobals(),
      // A thread may have seen the flag just before it was cleared, and waits for an answer.
      () => program === 'can-run' && device?.execution.drainEvents(),
      () => this.finalize(),
    ];
    return steps.flatMap((step) => {
      try {
        step();
        return [];
      } catch (error) {
        return [error];
      }
    });
  }

  private introduce(): DebugApi {
    const { host, globals } = this;
    if (connected)
      throw new Error(`the GPUs of process ${connected.host.pid} are being debugged, and one is the limit`);
    // A debugger that was killed has left the driver half attached, whatever became of the flag.
    const isHalfAttached = globals.read('DebuggerInitialized') !== 0 && globals.read('DebuggerCapabilities') !== 0;
    if (globals.read('IpcFlag') !== 0 || isHalfAttached)
      throw new Error('another debugger has, or had, the GPUs of this program');
    joinNetworkOf(host.pid);
    const api = new DebugApi(driverFilesOf(host, globals.address('GetAPI')));
    const shared = { ApiClientPid: process.pid, ApiClientRevision: api.version[2], SessionId: 0 };
    api.open(shared);
    this.api = api;
    connected = this;
    this.hasWrittenGlobals = true;
    for (const [name, value] of Object.entries(shared)) globals.write(name, value);
    globals.write('DebuggerCapabilities', NEEDED_CAPABILITIES | FLUSH_PRINTF_ON_SUSPEND);
    globals.write('ReportDriverApiErrorFlags', SUPPRESS_NOT_READY);
    return api;
  }

  private attachDescriptor(): number {
    return this.globals.has(ATTACH_DESCRIPTOR) ? this.globals.read(ATTACH_DESCRIPTOR) : -1;
  }

  /** A thread of the driver starts the debug engine, at a moment that is safe. */
  private askForEngine(): void {
    const { host, globals } = this;
    this.clearAttachError();
    this.hasStartedEngine = true;
    if (globals.read('DebuggerInitialized') !== 0) return;
    const pipe = `/proc/${host.pid}/fd/${this.attachDescriptor()}`;
    const answersIn = (limit: number): unknown => host.runTo?.(globals.address('ReportAttachProcedureFinished'), limit);
    passByte(pipe, 'write');
    if (!answersIn(PATIENCE_MS)) {
      // Left in the pipe, the request would start the engine after we have gone.
      this.hasStartedEngine = !passByte(pipe, 'read');
      if (this.hasStartedEngine) host.warn(`waiting for ${LIBRARY} in the program, which has begun to attach`);
      if (!this.hasStartedEngine || !answersIn(ATTACH_MS))
        throw new Error(`${LIBRARY} in the program has not answered the request to attach`);
    }
    this.checkAttachError();
  }

  private callForEngine(): void {
    const { host, globals } = this;
    const wasFree = (): boolean => {
      this.clearAttachError();
      this.hasStartedEngine = true;
      // The call cannot be taken back, and an engine that starts after we have gone would wait for us for ever.
      host.callFunction(globals.address('ApiAttach'), ATTACH_MS);
      // This code also means that a lock of the driver was held.
      return globals.read(ERROR_CODE) !== RESULT.attachNotPossible;
    };
    retry(wasFree, () => this.letRun());
    this.checkAttachError();
  }

  /** The code is sticky, and that of an earlier attempt must not be taken for this one's. */
  private clearAttachError(): void {
    this.host.writeMemory(this.globals.address(ERROR_CODE), Buffer.alloc(8));
  }

  private checkAttachError(): void {
    const code = this.globals.readLong(ERROR_CODE);
    if (code !== 0n) this.hasStartedEngine = false;
    if (this.globals.read(ERROR_CODE) === RESULT.attachNotPossible)
      throw new Error(`${LIBRARY} in the program does not let a debugger attach, as in a client of MPS`);
    if (code !== 0n)
      throw new Error(`${LIBRARY} in the program has failed to attach, with code 0x${code.toString(16)}`);
  }

  private letRun(): void {
    this.host.runUntil(() => false, RETRY_MS);
  }

  private initialize(api: DebugApi, pause: () => void): CudaDevice {
    let result: number = RESULT.success;
    retry(() => {
      result = api.attempt('initialize');
      return result !== RESULT.uninitialized && result !== RESULT.attachNotPossible;
    }, pause);
    const isConfined = api.confinePorts();
    if (result === RESULT.noDevice) throw new Error('no GPU was found (CUDBG_ERROR_NO_DEVICE_AVAILABLE)');
    api.check('initialize', result, RESULT.someWatchdogged);
    this.isInitialized = true;
    if (!isConfined) this.host.warn(`${LIBRARY} listens on a TCP port, which cannot be closed to other machines here`);
    const device = new CudaDevice(api, this.host);
    this.device = device;
    if ((api.number('getSupportedDebuggerCapabilities') & NEEDED_CAPABILITIES) !== NEEDED_CAPABILITIES)
      throw new Error(`${LIBRARY} lacks a capability of its debugger API`);
    api.listen(() => device.execution.notify());
    return device;
  }

  /**
   * Until a step has ended the driver takes no call, so leaving sooner would leave the GPUs suspended and the
   * breakpoints in. The warps that it waits for may in turn wait for the program.
   */
  private awaitStep({ execution }: CudaDevice): void {
    const endsIn = (limit: number): boolean => this.host.runUntil(() => execution.abandonStep(), limit);
    if (execution.abandonStep() || endsIn(RETRY_MS)) return;
    this.host.warn('waiting for a step to end, since the GPU cannot be let go before. The program runs meanwhile');
    endsIn(Number.POSITIVE_INFINITY);
  }

  private detach(api: DebugApi, device: CudaDevice): void {
    const { globals } = this;
    device.gpus.suspend();
    api.call('clearAttachState');
    // The call may need the GPUs to finish some work.
    device.gpus.resume();
    this.callDetach();
    device.gpus.suspend();
    const cleanUp = globals.read('ResumeForAttachDetach');
    if (cleanUp !== 0) api.call('requestCleanupOnDetach', cleanUp);
    globals.write('DebuggerInitialized', 0);
    globals.write('DebuggerCapabilities', 0);
    if (cleanUp === 0) return;
    this.runToMilestone(device, 'detached', PATIENCE_MS, () => {
      device.gpus.resume();
      device.execution.drainEvents();
    });
  }

  private callDetach(): void {
    // Other threads go on loading modules, and may hold a lock that the call needs while they wait for us.
    this.host.callFunction(this.globals.address('ApiDetach'), PATIENCE_MS, () => this.device?.execution.drainEvents());
  }

  private runToMilestone(device: CudaDevice, name: 'attached' | 'detached', limit: number, serve: () => void): void {
    const isDone = (): boolean => {
      serve();
      return device.execution.milestones.has(name);
    };
    if (!this.host.runUntil(isDone, limit)) throw new Error(`${LIBRARY} in the program has not ${name} in time`);
  }

  private finalize(): void {
    if (!this.isInitialized) return;
    this.isInitialized = false;
    this.api?.finalize();
  }

  /** From now on the driver waits for us at each event. */
  private raiseIpcFlag(): void {
    this.host.writeGuarded(this.globals.address('IpcFlag'), 1);
  }

  private eraseGlobals(): void {
    for (const name of [
      'IpcFlag',
      'DebuggerInitialized',
      'DebuggerCapabilities',
      'ApiClientPid',
      'ApiClientRevision',
      'ReportDriverApiErrorFlags',
    ])
      this.globals.write(name, 0);
  }
}

/** Returns whether the pipe had a byte, or room for one. */
function passByte(pipe: string, way: 'read' | 'write'): boolean {
  const fd = openSync(pipe, (way === 'read' ? constants.O_RDONLY : constants.O_WRONLY) | constants.O_NONBLOCK);
  try {
    return (way === 'read' ? readSync(fd, Buffer.alloc(1)) : writeSync(fd, Buffer.alloc(1))) === 1;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EAGAIN') return false;
    throw error;
  } finally {
    closeSync(fd);
  }
}

function sleep(): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, RETRY_MS);
}

/** The caller finds out for itself whether it has succeeded in the end. */
function retry(succeeds: () => boolean, pause: () => void): void {
  for (const deadline = performance.now() + PATIENCE_MS; !succeeds() && performance.now() < deadline; ) pause();
}

export function start(host: HostProgram): PluginInstance {
  refuseReplacedDriver(host);
  const connection = new Connection(host);
  if (connection.needsAttach) {
    try {
      connection.attach();
    } catch (error) {
      // The server has no instance yet that it could stop.
      connection.leave('can-run');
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
      if (isLaunched || !new DriverGlobals(host).has('IpcFlag')) return;
      isLaunched = true;
      remove();
      connection.launch();
    },
  });
  return connection;
}
