// amd-dbgapi through the addon: loading, calls, errors and results. The library has one instance in a process.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { builtFile, loadAddon } from '../../native/load-addon';
import { KNOWN_MINORS, KNOWN_VERSIONS, LOG_WARNINGS, STATUS } from './constants';

const SONAME = 'librocm-dbgapi.so.0';

/** A pointer is a buffer, or null. */
type Argument = number | bigint | Buffer | null;
type Functions = Readonly<Record<string, ((...args: Argument[]) => number) | undefined>>;

/** What the library asks of a process. A throw refuses. */
export interface Client {
  /** A live process's pid, or a core file's note. */
  readonly subject: number | Buffer;
  insertBreakpoint(id: number, address: bigint): void;
  removeBreakpoint(id: number): void;
  read(address: bigint, length: number): Buffer;
  write(address: bigint, bytes: Buffer): void;
  /** For a dump's files, which may have moved. */
  readonly findFile?: (path: string) => string;
}

interface Handlers {
  subject(client: number): number | Buffer;
  insertBreakpoint(client: number, id: number, address: bigint): void;
  removeBreakpoint(client: number, id: number): void;
  read(client: number, address: bigint, length: number): Buffer;
  write(client: number, address: bigint, bytes: Buffer): void;
  log(message: string): void;
}

interface Addon {
  load(path: string): Functions;
  callbacks(handlers: Handlers): bigint;
  copy(pointer: bigint, size?: number): Buffer;
  free(pointer: bigint): void;
  duplicate(fd: number): number;
  awaitReadable(fd: number, timeoutMs: number): void;
}

export class DbgapiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Undefined if the call fails with that status. */
export function unless<T>(status: number, call: () => T): T | undefined {
  try {
    return call();
  } catch (error) {
    if (error instanceof DbgapiError && error.status === status) return undefined;
    throw error;
  }
}

export const wordBuffer = (value = 0): Buffer => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
export const numberIn = (word: Buffer, at = 0): number => Number(word.readBigUInt64LE(at));

function loadFunctions(addon: Addon): Functions {
  const installed = join(process.env.ROCM_PATH ?? '/opt/rocm', 'lib', SONAME);
  try {
    return addon.load(existsSync(installed) ? installed : SONAME);
  } catch (error) {
    throw new Error(`${(error as Error).message}. Install ROCm's rocm-dbgapi, or set ROCM_PATH or LD_LIBRARY_PATH`);
  }
}

let loaded: { readonly addon: Addon; readonly functions: Functions } | undefined;
let current: Dbgapi | undefined;

/** Throws, in words for the user, if the library cannot be used. */
export function openDbgapi(): Dbgapi {
  if (!loaded) {
    if (!existsSync(builtFile('amd.node'))) {
      throw new Error(
        `the addon was built without amd-dbgapi.h ${KNOWN_VERSIONS}. Install ROCm's rocm-dbgapi or run plugins/amd/fetch.sh, and build again`,
      );
    }
    const addon = loadAddon<Addon>('amd');
    loaded = { addon, functions: loadFunctions(addon) };
  }
  if (!current || current.failure) current = new Dbgapi(loaded.addon, loaded.functions);
  return current;
}

/** The library from `initialize` to a fatal error, which ends all its handles. */
export class Dbgapi {
  readonly version: string;
  failure?: DbgapiError;
  private readonly clients = new Map<number, Client>();
  private lastClient = 0;
  private lastMessage = '';

  constructor(
    readonly addon: Addon,
    private readonly functions: Functions,
  ) {
    const parts = [wordBuffer(), wordBuffer(), wordBuffer()];
    this.call('get_version', ...parts);
    const [major, minor = 0, patch] = parts.map((part) => numberIn(part));
    this.version = [major, minor, patch].join('.');
    if (major !== 0 || minor < KNOWN_MINORS.first || minor > KNOWN_MINORS.last) {
      throw new Error(
        `amd-dbgapi has version ${this.version}, and only ${KNOWN_VERSIONS} (from ROCm 6.3 on) are known`,
      );
    }
    const client = (id: number): Client => this.clients.get(id) as Client;
    const callbacks = addon.callbacks({
      subject: (id) => client(id).subject,
      insertBreakpoint: (id, breakpoint, address) => client(id).insertBreakpoint(breakpoint, address),
      removeBreakpoint: (id, breakpoint) => client(id).removeBreakpoint(breakpoint),
      read: (id, address, length) => client(id).read(address, length),
      write: (id, address, bytes) => client(id).write(address, bytes),
      log: (message) => {
        this.lastMessage = message.split('\n')[0] ?? '';
      },
    });
    this.call('initialize', callbacks);
    this.call('set_log_level', LOG_WARNINGS);
  }

  /** Returns the process's handle, and the way to detach. */
  attach(client: Client): { readonly handle: number; detach(): void } {
    const id = ++this.lastClient;
    this.clients.set(id, client);
    const handle = this.result('process_attach', id);
    const detach = (): void => {
      if (!this.failure) this.call('process_detach', handle);
      this.clients.delete(id);
    };
    return { handle, detach };
  }

  /** Whether a function has the parameters that it got in that version. */
  has(name: string, version: string): boolean {
    return `${name}@${version}` in this.functions;
  }

  /** `name` is without the `amd_dbgapi_` prefix. */
  call(name: string, ...args: Argument[]): void {
    if (this.failure) throw this.failure;
    const bound = this.functions[name];
    if (!bound) throw new Error(`this amd-dbgapi has no ${name} of a known version`);
    this.lastMessage = '';
    const status = bound(...args);
    if (status === 0) return;
    const text = wordBuffer();
    this.functions.get_status_string?.(status, text);
    const words = this.lastMessage || (numberIn(text) ? this.addon.copy(text.readBigUInt64LE()) : `status ${status}`);
    const error = new DbgapiError(status, `amd-dbgapi's ${name} failed: ${words}`);
    if (status === STATUS.fatal) {
      this.failure = error;
      // This lets go of the driver, and makes room for another instance.
      this.functions.finalize?.();
    }
    throw error;
  }

  /** For a function whose last parameter receives a handle or a number. */
  result(name: string, ...args: Argument[]): number {
    const value = wordBuffer();
    this.call(name, ...args, value);
    return numberIn(value);
  }

  /** The library wants the answer's exact size. */
  info(kind: string, handle: number, query: number, size: number): Buffer {
    const value = Buffer.alloc(Math.max(size, 8));
    this.call(`${kind}_get_info`, handle, query, size, value);
    return value;
  }

  word(kind: string, handle: number, query: number): bigint {
    return this.info(kind, handle, query, 8).readBigUInt64LE();
  }

  number(kind: string, handle: number, query: number, size = 8): number {
    return numberIn(this.info(kind, handle, query, size));
  }

  text(kind: string, handle: number, query: number): string {
    return this.take(this.word(kind, handle, query)).toString();
  }

  /** The lists of a process can say that nothing has changed, which we do not ask. */
  list(name: string, owner: number): number[] {
    const [count, pointer] = [wordBuffer(), wordBuffer()];
    this.call(name, owner, count, pointer, ...(name.startsWith('process_') ? [null] : []));
    return this.takeHandles(pointer.readBigUInt64LE(), numberIn(count));
  }

  takeHandles(pointer: bigint, count: number): number[] {
    const bytes = this.take(pointer, 8 * count);
    return Array.from({ length: count }, (_, i) => numberIn(bytes, 8 * i));
  }

  /** Copies and frees what the library has allocated for us: so many bytes, or a string. */
  take(pointer: bigint, size?: number): Buffer {
    const bytes = size === 0 ? Buffer.alloc(0) : this.addon.copy(pointer, size);
    this.addon.free(pointer);
    return bytes;
  }
}
