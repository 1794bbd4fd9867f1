// Failed calls of HIP's runtime. It tells a debugger of none, and its libraries are stripped to the API's own symbols,
// so a call is caught at its entry and again where it returns. That costs two stops, which is why only the functions
// are watched that the user's own code imports.
import { ElfFile, fileSource } from '../../debuginfo/elf-file';
import type { ApiFailure, HostProgram, HostThread, ProgramFile, RuntimeBreakpoint } from '../api';
import { describeError } from './hip-errors';

const NOT_READY = 600;
/** Watching a call takes a hundred times as long as most calls do, so unasked a function is watched only this often. */
const MOST_CALLS = 500;
/** They return something else, repeat an earlier error, or are polled. */
const UNWATCHED =
  /^hip(GetError(Name|String)|\w*(Get|PeekAt)LastError|ApiName|GetCmdName|\w+ActivityCallback|KernelNameRef\w*|GetStreamDeviceId|CreateChannelDesc|(Event|Stream)Query)(_spt)?$/;

interface Call {
  readonly name: string;
  readonly returnAddress: bigint;
}

/** Of the executable, or of a library that has debug information. */
function importsOf({ path, inspect }: ProgramFile): string[] {
  const symbols = inspect('hip', (fd) => {
    const elf = new ElfFile(fileSource(fd));
    return path === '' || elf.section('.debug_info') ? elf.symbols() : [];
  });
  return (symbols ?? []).filter(({ section }) => section === 0).map(({ name }) => name.replace(/@.*/, ''));
}

export class ApiErrorWatch {
  private readonly files = new Set<string>();
  /** The ways to remove the breakpoints, by function and by return address. */
  private readonly breakpoints = new Map<string | bigint, () => void>();
  /** Those under way, by thread and by the stack pointer that they return with. */
  private readonly calls = new Map<string, Call>();
  private readonly counts = new Map<string, number>();

  constructor(
    private readonly host: HostProgram,
    private readonly library: string,
    private readonly report: (failure: ApiFailure) => void,
    private readonly watchesAll: boolean,
  ) {}

  /** Covers the files that have been loaded since the last time. */
  extend(): void {
    for (const file of this.host.files()) {
      if (this.files.has(file.path)) continue;
      this.files.add(file.path);
      for (const name of importsOf(file)) {
        if (!/^hip[A-Z]/.test(name) || UNWATCHED.test(name)) continue;
        this.breakAt(name, { function: name, library: this.library }, (thread) => this.entered(name, thread));
      }
    }
  }

  stop(): void {
    for (const remove of this.breakpoints.values()) remove();
  }

  private breakAt(key: string | bigint, location: RuntimeBreakpoint['location'], hit: (by: HostThread) => void): void {
    if (this.breakpoints.has(key)) return;
    const breakpoint = { location, symbols: [], offersDevice: false };
    this.breakpoints.set(key, this.host.addBreakpoint({ ...breakpoint, hit: (_, thread) => thread && hit(thread) }));
  }

  private entered(name: string, thread: HostThread): void {
    if (!this.watchesAll) this.count(name);
    const stackPointer = thread.register('rsp');
    const returnAddress = this.host.readMemory(stackPointer, 8).readBigUInt64LE();
    const key = `${thread.tid} ${stackPointer + 8n}`;
    // A function that ends by jumping to another keeps the name that the program has called.
    if (this.calls.get(key)?.returnAddress !== returnAddress) this.calls.set(key, { name, returnAddress });
    this.breakAt(returnAddress, { address: returnAddress }, (returning) => this.returned(returnAddress, returning));
  }

  private count(name: string): void {
    const count = (this.counts.get(name) ?? 0) + 1;
    this.counts.set(name, count);
    if (count !== MOST_CALLS) return;
    // Its entry stays, so that no later file has it watched again.
    this.breakpoints.get(name)?.();
    this.breakpoints.set(name, () => {});
    this.host.warn(
      `after ${count} calls, failures of ${name} are no longer printed; "monitor api-errors stop" sees all`,
    );
  }

  private returned(address: bigint, thread: HostThread): void {
    const key = `${thread.tid} ${thread.register('rsp')}`;
    const call = this.calls.get(key);
    if (call?.returnAddress !== address) return;
    this.calls.delete(key);
    if (![...this.calls.values()].some(({ returnAddress }) => returnAddress === address)) {
      this.breakpoints.get(address)?.();
      this.breakpoints.delete(address);
    }
    const code = Number(BigInt.asIntN(32, thread.register('rax')));
    if (code !== 0 && code !== NOT_READY) this.report({ call: call.name, error: describeError(code) });
  }
}
