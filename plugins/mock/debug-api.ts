// mockaccel_debug.h, as TypeScript sees it through the addon.
import { Socket } from 'node:net';
import { getSystemErrorName } from 'node:util';
import { builtFile, loadAddon } from '../../native/load-addon';

export const LANES = 32;
export const MAX_DATA = 65536;
export const APERTURES = {
  local: { base: 1n << 48n, size: 65536n },
  param: { base: 2n << 48n, size: 4096n },
} as const;

// biome-ignore format: in the header's order
const OPERATIONS = [
  'suspend', 'resume', 'takeEvents', 'acknowledgeModules', 'modules', 'moduleImage', 'launches', 'waves',
  'readWave', 'writeRegister', 'callStacks', 'readMemory', 'readAllLocals', 'writeMemory', 'insertBreakpoint',
  'removeBreakpoint', 'setWatches', 'deliverFault', 'readColumn', 'allocations', 'commonStacks',
] as const;
type Operation = (typeof OPERATIONS)[number];
const FIRST_OPERATION = 0x100;
export const EVENT = {
  breakpoint: 1,
  stepped: 2,
  fault: 3,
  watch: 4,
  stalled: 5,
  moduleLoaded: 6,
  moduleUnloaded: 7,
} as const;
export const RECORD_SIZE = {
  event: 32,
  module: 320,
  launch: 56,
  wave: 56,
  call: 16,
  watch: 32,
  allocation: 16,
} as const;
/** Offsets in `madbg_registers`. */
export const REGISTER_FILE = { pc: 0, x: 8 * LANES, f: 8 * LANES * 33, size: LANES * (8 * 33 + 4 * 32) } as const;

const FAILURES: Readonly<Record<string, string>> = {
  ESRCH: 'the lane has ended',
  EFAULT: 'the device has no such memory',
  EBUSY: 'the device is running',
  EINVAL: 'the device refused the request',
  EPIPE: 'the device has gone',
  ETIMEDOUT: 'the device does not answer',
};

type Handle = { readonly brand: unique symbol };

interface Addon {
  load(path: string): void;
  attach(endpoint: string): Handle;
  detach(session: Handle): void;
  openNotifier(session: Handle): number;
  perform(session: Handle, request: Uint8Array, input: Uint8Array, output: Uint8Array): number;
  askAhead(session: Handle, request: Uint8Array): void;
}

export interface Request {
  readonly space?: number;
  readonly lane?: number;
  readonly count?: number;
  readonly wave?: number;
  readonly address?: bigint | number;
}

const NO_INPUT = Buffer.alloc(0);
let addon: Addon | undefined;

export class DebugSession {
  private readonly addon: Addon;
  private readonly notifier: Socket;
  private readonly request = Buffer.alloc(32);
  private readonly output = Buffer.alloc(MAX_DATA);
  private handle?: Handle;

  constructor(endpoint: string, wake: () => void) {
    addon ??= loadAddon<Addon>('mock');
    this.addon = addon;
    addon.load(builtFile('libmockaccel-debug.so'));
    this.handle = addon.attach(endpoint);
    this.notifier = new Socket({ fd: addon.openNotifier(this.handle), writable: false });
    this.notifier.on('data', wake).on('end', wake).on('error', wake);
  }

  /** The result is valid until the next call. */
  perform(operation: Operation, fields: Request = {}, input: Buffer = NO_INPUT): Buffer {
    if (!this.handle) throw new Error(FAILURES.EPIPE);
    const size = this.addon.perform(this.handle, this.encode(operation, fields), input, this.output);
    if (size >= 0) return this.output.subarray(0, size);
    const code = getSystemErrorName(size);
    // A late answer would be taken for the next request's.
    if (code === 'ETIMEDOUT') this.close();
    throw new Error(FAILURES[code] ?? code);
  }

  /** For a read that is likely to be performed next. */
  askAhead(operation: Operation, fields: Request): void {
    if (this.handle) this.addon.askAhead(this.handle, this.encode(operation, fields));
  }

  close(): void {
    if (this.handle) this.addon.detach(this.handle);
    this.handle = undefined;
    this.notifier.destroy();
  }

  private encode(operation: Operation, fields: Request): Buffer {
    const { request } = this;
    request.writeUInt32LE(FIRST_OPERATION + OPERATIONS.indexOf(operation), 0);
    request.writeUInt32LE(fields.space ?? 0, 4);
    request.writeUInt32LE(fields.lane ?? 0, 8);
    request.writeUInt32LE(fields.count ?? 0, 12);
    request.writeUIntLE(fields.wave ?? 0, 16, 6);
    request.writeBigUInt64LE(BigInt(fields.address ?? 0), 24);
    return request;
  }
}

/** Decodes each record of a reply. */
export function decodeRecords<T>(reply: Buffer, size: number, decode: (reply: Buffer, at: number) => T): T[] {
  return Array.from({ length: reply.length / size }, (_, i) => decode(reply, i * size));
}

/** Ids are 64 bits wide, and count up from 1. */
export function idAt(reply: Buffer, at: number): number {
  return reply.readUIntLE(at, 6);
}
