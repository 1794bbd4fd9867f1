// The CUDA Debugger API, through the addon. Its state belongs to the whole process, so there is one of it.
import { existsSync } from 'node:fs';
import { builtFile, loadAddon } from '../../../native/load-addon';
import { logCall } from './call-log';

export const LIBRARY = 'libcuda.so.1';
/** Older drivers have shorter call tables, and do not say so. */
const OLDEST_MAJOR = 13;
/** A step over a barrier lasts until the block's other warps have come. */
const CALL_TIMEOUT_MS = 60_000;
const MAX_TEXT = 512;

// biome-ignore format: a table
export const RESULT = {
  success: 0, uninitialized: 0x05, invalidWarp: 0x0d, suspendedDevice: 0x0f, runningDevice: 0x10, noEvent: 0x16,
  someWatchdogged: 0x17, notInDeviceMemory: 0x1e, attachNotPossible: 0x28,
} as const;

export type MemoryKind = 'Global' | 'Param' | 'Shared' | 'Local' | 'Generic';

// biome-ignore format: a table
export type CallName =
  | 'initialize' | 'finalize' | 'initializeAttachStub' | 'clearAttachState' | 'requestCleanupOnDetach'
  | 'getSupportedDebuggerCapabilities' | 'getErrorStringEx' | 'getNextEvent' | 'acknowledgeSyncEvents'
  | 'getNumDevices' | 'getDeviceName' | 'getSmType' | 'getElfImageByHandle'
  | 'suspendDevice' | 'resumeDevice' | 'singleStepWarp' | 'setBreakpoint' | 'unsetBreakpoint'
  | 'getDeviceInfoSizes' | 'getDeviceInfo' | 'getGridInfo' | 'readWarpState' | 'readSmException' | 'readWarpResources'
  | 'readCallDepth' | 'readVirtualReturnAddress' | 'readRegisterRange' | 'writeRegister' | 'getNumPredicates'
  | 'readPredicates' | 'writePredicates' | 'readUniformRegisterRange' | 'writeUniformRegister'
  | 'getNumUniformPredicates' | 'readUniformPredicates' | 'writeUniformPredicates' | 'getHostAddrFromDeviceAddr'
  | `${'read' | 'write'}${MemoryKind}Memory`;

/** A buffer stands for a pointer. */
export type Argument = number | bigint | Buffer;
export type Version = readonly [major: number, minor: number, revision: number];

interface Addon {
  readonly slots: Readonly<Record<CallName, number>>;
  load(library: string): [...driver: Version, ...header: Version];
  setGlobal(name: string, value: number): void;
  openTable(...args: [...version: Version, milliseconds: number]): number;
  listen(notified: () => void, milliseconds: number): number;
  call(slot: number, args: readonly Argument[], milliseconds: number): number;
  resultName(result: number): string;
  confinePorts(): boolean;
}

export class DebugApi {
  private static instance?: DebugApi;
  /** The older of the driver's and the header's. */
  readonly version: Version;
  private notified: () => void = () => {};
  /** After an internal error the driver must not be called again. */
  private failure?: Error;
  private readonly log = process.env.ACCEL_SERVER_CUDA_LOG;

  /** Throws, with the cause, unless the driver's library is there and new enough. */
  static load(): DebugApi {
    if (!existsSync(builtFile('cuda.node')))
      throw new Error('it was built without cudadebugger.h; run plugins/cuda/fetch.sh and build again');
    DebugApi.instance ??= new DebugApi(loadAddon<Addon>('cuda'));
    return DebugApi.instance;
  }

  private constructor(private readonly addon: Addon) {
    const [major, minor, revision, ...header] = addon.load(LIBRARY);
    if (major < OLDEST_MAJOR)
      throw new Error(`${LIBRARY} is too old: it is of CUDA ${major}.${minor}, and 13.0 (driver 580) is needed`);
    this.version = revision < header[2] ? [major, minor, revision] : header;
  }

  open(globals: Readonly<Record<string, number>>): void {
    for (const [name, value] of Object.entries(globals)) this.addon.setGlobal(name, value);
    this.check('cudbgGetAPI', this.addon.openTable(...this.version, CALL_TIMEOUT_MS));
  }

  listen(notified: () => void): void {
    this.notified = notified;
    this.check(
      'setNotifyNewEventCallback',
      this.addon.listen(() => this.notified(), CALL_TIMEOUT_MS),
    );
  }

  confinePorts(): boolean {
    return this.addon.confinePorts();
  }

  abandon(result: number): never {
    this.failure = new Error(`${LIBRARY} has failed with ${this.addon.resultName(result)}`);
    throw this.failure;
  }

  /** Returns the result, whatever it is. */
  attempt(name: CallName, ...args: Argument[]): number {
    if (this.failure) throw this.failure;
    const call = (): number => this.addon.call(this.addon.slots[name], args, CALL_TIMEOUT_MS);
    return this.log ? logCall(this.log, name, args, call) : call();
  }

  call(name: CallName, ...args: Argument[]): void {
    this.check(name, this.attempt(name, ...args));
  }

  /** For a call whose last argument points to its answer. */
  ask(name: CallName, size: number, ...args: Argument[]): Buffer {
    const answer = Buffer.alloc(size);
    this.call(name, ...args, answer);
    return answer;
  }

  number(name: CallName, ...args: Argument[]): number {
    return this.ask(name, 4, ...args).readUInt32LE();
  }

  text(name: 'getDeviceName' | 'getSmType', gpu: number): string {
    const answer = Buffer.alloc(MAX_TEXT);
    this.call(name, gpu, answer, MAX_TEXT - 1);
    return terminated(answer);
  }

  check(name: string, result: number, ...harmless: number[]): void {
    if (result === RESULT.success || harmless.includes(result)) return;
    const words = Buffer.alloc(MAX_TEXT);
    const isInitialized = name !== 'cudbgGetAPI' && name !== 'initialize';
    if (isInitialized) this.attempt('getErrorStringEx', words, MAX_TEXT - 1, Buffer.alloc(4));
    const detail = terminated(words) && ` (${terminated(words)})`;
    throw new Error(`${name} of ${LIBRARY} failed with ${this.addon.resultName(result)}${detail}`);
  }
}

function terminated(text: Buffer): string {
  return text.toString('utf8', 0, text.indexOf(0));
}
