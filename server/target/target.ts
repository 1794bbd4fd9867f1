// What a session serves: the host, a device, or the two merged. A capability is an object that is there or not.

import type { Dialect } from '../clients/profile';
import type { AcceleratorLoader, AcceleratorPlugins, AddressSpaces } from './accelerators';
import type { Client } from './client';
import type { Platform } from './platform';
import type { RegisterInfo, Registers } from './registers';
import type { Access, ExitStatus, ResumePlan, StopReason } from './stops';

export interface Target {
  readonly threads: ThreadTable;
  readonly memory: Memory;
  readonly loader: Loader;
  readonly files: Files;
  readonly commands: readonly MonitorCommand[];
  readonly execution?: Execution;
  readonly breakpoints?: Breakpoints;
  readonly watchpoints?: Watchpoints;
  readonly launcher?: Launcher;
  readonly allocator?: Allocator;
  readonly syscalls?: SyscallCatcher;
  readonly osTables?: readonly OsTable[];
  readonly addressSpaces?: AddressSpaces;
  readonly plugins?: AcceleratorPlugins;
  readonly acceleratorLoader?: AcceleratorLoader;
  readonly platform?: Platform;
  /** Undefined for a thread that is not the kernel's. */
  readonly threadDetails?: (tid: number) => ThreadDetails | undefined;
  /** What was launched last, if anything was. */
  readonly lastCommand?: () => Command | undefined;
  registerLayout(dialect: Dialect): readonly RegisterInfo[];
  connect(client: Client): void;
  /** Takes out all that the client put in. What was running runs on. */
  disconnect(): void;
}

export interface Thread {
  readonly pid: number;
  /** Unique in the target, not only in the process. */
  readonly tid: number;
  readonly reason: StopReason;
  readonly isRunning: boolean;
  readonly registers: Registers;
  readonly signalInfo?: { read(): Buffer; write(bytes: Buffer): void };
  name(): string;
  /** The top of a made-up stack, and what else of it a client would ask for at every stop. */
  stackTop?(): MemoryExcerpt[];
  /** Memory that must be sent with a stop that the user sees, since the client cannot read it rightly by itself. */
  takeSpaceEnds?(): MemoryExcerpt[];
}

export interface MemoryExcerpt {
  readonly address: bigint;
  readonly bytes: Buffer;
}

export interface ThreadDetails {
  readonly name: string;
  /** The processor that it ran on last. */
  readonly core?: string;
  /** The bytes of its `pthread_t`, in hex. */
  readonly handle?: string;
}

export interface ProcessInfo {
  readonly pid: number;
  readonly attached: boolean;
}

export interface ThreadTable {
  processes(): readonly ProcessInfo[];
  list(): readonly Thread[];
  find(tid: number): Thread | undefined;
  /** Whether the process, or any, has gone without the client having heard. Its next resume will tell it. */
  hasUntoldExit?(pid?: number): boolean;
  /** Clients ask for the whole list only at a stop that they show to the user. */
  listedForUser?(): void;
}

/** Whose memory is meant. */
export interface Viewpoint {
  readonly pid: number;
  readonly thread?: Thread;
}

export interface MemoryRegion {
  readonly start: bigint;
  readonly end: bigint;
  /** Some of `rwx`; undefined for a gap between mappings. */
  readonly permissions?: string;
  readonly name?: string;
  readonly fileOffset?: number;
}

export interface Memory {
  /** Returns what can be read from the start of the range, and throws if that is nothing. Valid until the next read. */
  read(from: Viewpoint, address: bigint, length: number): Buffer;
  write(from: Viewpoint, address: bigint, bytes: Buffer): void;
  region(pid: number, address: bigint): MemoryRegion;
}

export interface Library {
  readonly path: string;
  readonly linkMap: bigint;
  readonly bias: bigint;
  readonly dynamic: bigint;
  /** The address of the `r_debug` that lists it. */
  readonly namespace: bigint;
}

export interface Loader {
  executable(pid: number): string;
  auxv(pid: number): Buffer;
  /** The program itself comes first. Empty until the dynamic loader has started. */
  libraries(pid: number): readonly Library[];
  /** The process is not one of this machine, where lldb would look for its program. */
  readonly namesProgram?: boolean;
  /** The address of the program's pointer to `r_debug`. */
  rendezvousPointer(pid: number): bigint | undefined;
  threadLocalAddress(thread: Thread, linkMap: bigint, offset: bigint): bigint;
}

/** Paths as process `pid` sees them; 0 is the server. Failures are Node's errors, with a `code`. */
export interface Files {
  open(pid: number, path: string, flags: number, mode: number): number;
  /** For an open file whose bytes are made as they are read. It may give fewer. Undefined for any other file. */
  readMadeUp?(fd: number, offset: number, length: number): Buffer | undefined;
  /** Undefined for a file that is not ELF, or has no build id. */
  buildId(fd: number): Buffer | undefined;
  /** Calls `use` with a path of ours for the directory entry itself. */
  withEntry<T>(pid: number, path: string, use: (path: Buffer) => T): T;
}

export interface OsTable {
  readonly name: string;
  readonly title: string;
  rows(): readonly Readonly<Record<string, string>>[];
}

export interface MonitorCommand {
  readonly name: string;
  readonly usage: string;
  readonly summary: string;
  /** For a command that a script sends as a packet, or that takes long enough for the user to type Ctrl-C. */
  readonly answersInOnePacket?: boolean;
  /** `print` is for progress: lldb gives up on a command that is silent for a few seconds. */
  run(words: readonly string[], from: Viewpoint, print: (text: string) => void): string;
}

export interface Execution {
  resume(plan: ResumePlan): void;
  /** Causes one stop, if anything is running. */
  interrupt(): void;
  /** Stops everything without a report, for a client that has just arrived or has left non-stop mode. */
  freeze(): void;
  kill(pid: number): ExitStatus;
  detach(pid: number, keepStopped: boolean): void;
}

export interface BreakpointRule {
  /** Runs at each hit, and says whether the client hears of it. Without it the client hears of all. */
  readonly test?: (thread: Thread) => boolean;
  /** The thread that the client had selected when it set the breakpoint. */
  readonly setFrom?: number;
}

export interface Breakpoints {
  /** A second insert at one address replaces the rule. */
  insert(pid: number, address: bigint, rule: BreakpointRule): void;
  remove(pid: number, address: bigint): void;
}

export interface Watch {
  readonly address: bigint;
  readonly length: number;
  readonly on: Access | 'execute';
}

export interface Watchpoints {
  readonly slots: number;
  /** Covers threads created later. Throws and changes nothing when it does not fit. */
  insert(pid: number, watch: Watch, rule: BreakpointRule): void;
  remove(pid: number, watch: Watch): void;
}

export interface LaunchSettings {
  /** Changes to the server's own environment; undefined removes a variable. */
  environment: Map<string, string | undefined>;
  directory?: string;
  /** Files for descriptors 0, 1 and 2. */
  stdio: (string | undefined)[];
  /** Descriptors without a file go to the client, not to the server's own. */
  forwardOutput: boolean;
  disableAslr: boolean;
  throughShell: boolean;
  /** Further arguments as a user typed them. A shell expands them, and without one they are only split into words. */
  argumentString?: string;
}

export interface Command {
  readonly program: string;
  /** As a shell reads them. */
  readonly argumentString: string;
}

export interface Launcher {
  /** An empty `argv[0]` means the last program, and an empty `argv` its arguments too. Returns its only thread, stopped. */
  launch(argv: readonly string[], settings: LaunchSettings): Thread;
  attach(pid: number): Thread;
  processesNamed(name: string): number[];
  writeInput(bytes: Buffer): void;
  sendSignal(pid: number, signal: number): void;
}

export interface Allocator {
  allocate(pid: number, size: number, permissions: string): bigint;
  free(pid: number, address: bigint): void;
}

export interface SyscallCatcher {
  catchSyscalls(pid: number, which: 'all' | ReadonlySet<number> | undefined): void;
}
