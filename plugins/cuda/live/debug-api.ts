// The CUDA Debugger API, through the addon. Its state belongs to the whole process, so there is one of it.
import { existsSync, readlinkSync } from 'node:fs';
import { builtFile, loadAddon } from '../../../native/load-addon';
import { logCall } from './call-log';
import type { Layouts } from './layouts';

export const LIBRARY = 'libcuda.so.1';
/** libcuda loads it, in the program and in the server. */
export const BACK_END = 'libcudadebugger.so.1';
/** That of CUDA 12.9. Older drivers have shorter call tables, and do not say so. */
const OLDEST_REVISION = 156;
const CALL_TIMEOUT_MS = 60_000;
const MAX_TEXT = 512;

// biome-ignore format: a table
export const RESULT = {
  success: 0, uninitialized: 0x05, internal: 0x0a, invalidWarp: 0x0d, suspendedDevice: 0x0f, runningDevice: 0x10,
  initializationFailure: 0x14, noEvent: 0x16, someWatchdogged: 0x17, communicationFailure: 0x1c,
  notInDeviceMemory: 0x1e, attachNotPossible: 0x28, noDevice: 0x27, recursiveCall: 0x2c,
} as const;

/** These are about the API as a whole. Any other is about one call's subject, and debugging can go on without it. */
const FATAL: readonly number[] = [
  RESULT.uninitialized,
  RESULT.internal,
  RESULT.initializationFailure,
  RESULT.communicationFailure,
  RESULT.recursiveCall,
];

export type MemoryKind = 'Global' | 'Param' | 'Shared' | 'Local' | 'Generic';

// biome-ignore format: a table
export type CallName =
  | 'initialize' | 'finalize' | 'initializeAttachStub' | 'clearAttachState' | 'requestCleanupOnDetach'
  | 'getSupportedDebuggerCapabilities' | 'getErrorStringEx' | 'getNextEvent' | 'acknowledgeSyncEvents'
  | 'getNumDevices' | 'getDeviceName' | 'getSmType' | 'getElfImageByHandle'
  | 'suspendDevice' | 'resumeDevice' | 'singleStepWarp' | 'setBreakpoint' | 'unsetBreakpoint'
  | 'getAdjustedCodeAddress' | 'resumeWarpsUntilPC'
  | 'getDeviceInfoSizes' | 'getDeviceInfo' | 'getGridInfo' | 'readWarpState' | 'readSmException' | 'readWarpResources'
  | 'readCallDepth' | 'readVirtualReturnAddress' | 'readRegisterRange' | 'writeRegister' | 'getNumPredicates'
  | 'readPredicates' | 'writePredicates' | 'readUniformRegisterRange' | 'writeUniformRegister'
  | 'getNumUniformPredicates' | 'readUniformPredicates' | 'writeUniformPredicates' | 'getHostAddrFromDeviceAddr'
  | `${'read' | 'write'}${MemoryKind}Memory`;

/** A buffer stands for a pointer. */
export type Argument = number | bigint | Buffer;
export type Version = readonly [major: number, minor: number, revision: number];

/** Waits so long for a call that has begun. Returns its result, or undefined if it has not ended. */
export type PendingCall = (milliseconds: number) => number | undefined;

export interface DriverFiles {
  /** Tells one libcuda from another. */
  readonly identity: string;
  /** Called at most once. Gives the paths to load, libcuda's last. */
  open(): string[];
}

interface Addon {
  readonly slots: Readonly<Record<CallName, number>>;
  readonly layouts: Layouts;
  enterNetwork(path: string, milliseconds: number): void;
  load(paths: readonly string[], milliseconds: number): [...driver: Version, ...header: Version];
  setGlobal(name: string, value: number): void;
  openTable(...args: [...version: Version, milliseconds: number]): number;
  listen(notified: () => void, milliseconds: number): number;
  call(args: readonly Argument[], milliseconds: number, slot: number): number | undefined;
  callEach(numbers: Uint32Array, answers: BigUint64Array, milliseconds: number, slot: number): number;
  collect(args: readonly Argument[], milliseconds: number): number | undefined;
  resultName(result: number): string;
  confinePorts(): boolean;
}

let loadedAddon: Addon | undefined;
let loadedDriver: { readonly identity: string; readonly numbers: ReturnType<Addon['load']> } | undefined;
/** The namespace of the API's thread, once that has left the server's. */
let network: string | undefined;

function theAddon(): Addon {
  if (!existsSync(builtFile('cuda.node')))
    throw new Error('it was built without cudadebugger.h; run plugins/cuda/fetch.sh and build again');
  loadedAddon ??= loadAddon<Addon>('cuda');
  return loadedAddon;
}

/** The driver's two halves meet at an abstract socket, whose name holds within one network namespace. */
export function joinNetworkOf(pid: number): void {
  const [addon, path] = [theAddon(), `/proc/${pid}/ns/net`];
  const wanted = readlinkSync(path);
  if (wanted === (network ?? readlinkSync('/proc/self/ns/net'))) return;
  try {
    addon.enterNetwork(path, CALL_TIMEOUT_MS);
  } catch (error) {
    const cause = `the program is in another network namespace, which the server cannot enter (${(error as Error).message})`;
    throw new Error(`${cause}; start the server in the program's container, or as root`);
  }
  network = wanted;
}

export class DebugApi {
  private static listener: () => void = () => {};
  /** The older of the driver's and the header's. */
  readonly version: Version;
  readonly layouts: Layouts;
  private readonly addon = theAddon();
  /** After an internal error the driver must not be called again. */
  private failure?: Error;
  private unfinished?: PendingCall;
  private readonly log = process.env.ACCEL_SERVER_CUDA_LOG;

  /** Throws, with the cause, unless the driver's libraries are there and new enough. */
  constructor({ identity, open }: DriverFiles) {
    loadedDriver ??= { identity, numbers: this.addon.load(open(), CALL_TIMEOUT_MS) };
    if (loadedDriver.identity !== identity)
      throw new Error(`the server has loaded another program's ${LIBRARY}; start a new server for this one`);
    const [major, minor, revision, ...header] = loadedDriver.numbers;
    if (revision === 0) throw new Error(`${LIBRARY} cannot load ${BACK_END}, which is part of NVIDIA's driver`);
    if (revision < OLDEST_REVISION)
      throw new Error(`${LIBRARY} is too old: it is of CUDA ${major}.${minor}, and 12.9 (driver 575) is needed`);
    this.version = revision < header[2] ? [major, minor, revision] : header;
    this.layouts = this.addon.layouts;
  }

  open(globals: Readonly<Record<string, number>>): void {
    for (const [name, value] of Object.entries(globals)) this.addon.setGlobal(`cudbg${name}`, value);
    this.check('cudbgGetAPI', this.addon.openTable(...this.version, CALL_TIMEOUT_MS));
  }

  /** `notified` hears of new events, and of the end of a call that was not waited for. */
  listen(notified: () => void): void {
    DebugApi.listener = notified;
    const result = this.addon.listen(() => DebugApi.listener(), CALL_TIMEOUT_MS);
    this.check('setNotifyNewEventCallback', result);
  }

  /** No event is listened for any more, whether or not the driver can still be told. */
  finalize(): void {
    DebugApi.listener = () => {};
    if (!this.failure && (!this.unfinished || this.unfinished(0) !== undefined)) this.attempt('finalize');
  }

  confinePorts(): boolean {
    return this.addon.confinePorts();
  }

  abandon(result: number): never {
    this.failure = new Error(`${LIBRARY} has failed with ${this.addon.resultName(result)}`);
    throw this.failure;
  }

  /** For a call that may block. No other can be made until it has ended. */
  begin(name: CallName, args: readonly Argument[], milliseconds: number): PendingCall {
    if (this.failure) throw this.failure;
    if (this.unfinished && this.unfinished(0) === undefined)
      throw new Error('the driver has not ended an earlier call');
    const endLine = this.log ? logCall(this.log, name, args) : undefined;
    let result = this.addon.call(args, milliseconds, this.addon.slots[name]);
    if (result !== undefined) endLine?.(result);
    const pending: PendingCall = (longer) => {
      if (result !== undefined) return result;
      result = this.addon.collect(args, longer);
      if (result !== undefined) endLine?.(result);
      return result;
    };
    this.unfinished = result === undefined ? pending : undefined;
    return pending;
  }

  /** Returns the result, whatever it is. */
  attempt(name: CallName, ...args: Argument[]): number {
    const result = this.begin(name, args, CALL_TIMEOUT_MS)(0);
    if (result === undefined) throw new Error(`${LIBRARY} does not answer ${name}`);
    return result;
  }

  /** For a call that debugging can do without. Returns why it has failed, and throws only if the API itself has. */
  refusalOf(name: CallName, ...args: Argument[]): string | undefined {
    return this.refusal(name, this.attempt(name, ...args));
  }

  refusal(name: CallName, result: number): string | undefined {
    if (FATAL.includes(result)) this.check(name, result);
    return result === RESULT.success ? undefined : this.describe(name, result);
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

  /**
   * For calls of one name that take numbers and answer with one. Undefined if they have to be made one by one, because
   * one of them fails or each is to be logged.
   */
  askEach(name: CallName, calls: readonly (readonly number[])[]): BigUint64Array | undefined {
    if (this.log || this.failure || this.unfinished) return undefined;
    const answers = new BigUint64Array(calls.length);
    const numbers = new Uint32Array(calls.length * (calls[0]?.length ?? 0));
    for (const [i, call] of calls.entries()) numbers.set(call, i * call.length);
    const result = this.addon.callEach(numbers, answers, CALL_TIMEOUT_MS, this.addon.slots[name]);
    return this.refusal(name, result) ? undefined : answers;
  }

  number(name: CallName, ...args: Argument[]): number {
    return this.ask(name, 4, ...args).readUInt32LE();
  }

  text(name: 'getDeviceName' | 'getSmType', gpu: number): string | undefined {
    const answer = Buffer.alloc(MAX_TEXT);
    return this.refusalOf(name, gpu, answer, MAX_TEXT - 1) ? undefined : terminated(answer);
  }

  check(name: string, result: number, ...harmless: number[]): void {
    if (result !== RESULT.success && !harmless.includes(result)) throw new Error(this.describe(name, result));
  }

  private describe(name: string, result: number): string {
    const words = Buffer.alloc(MAX_TEXT);
    const isInitialized = name !== 'cudbgGetAPI' && name !== 'initialize';
    if (isInitialized) this.attempt('getErrorStringEx', words, MAX_TEXT - 1, Buffer.alloc(4));
    const detail = terminated(words) && ` (${terminated(words)})`;
    return `${name} of ${LIBRARY} failed with ${this.addon.resultName(result)}${detail}`;
  }
}

/** A C string. */
export function terminated(text: Buffer): string {
  return text.toString('utf8').split('\0', 1)[0] ?? '';
}
