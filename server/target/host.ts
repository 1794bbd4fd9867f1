// What the accelerator layer needs of the host, beyond what a client does.
import type { ExitStatus, Stop, StopReason } from './stops';
import type { Breakpoints, Execution, Target, Thread, Watchpoints } from './target';

/** 'request' is a launch or an attach. */
export type ProgramOrigin = 'request' | 'exec' | 'fork';
export type ProgramEnd = 'detach' | 'exec' | ExitStatus;

export interface ProcessObserver {
  /** The process is stopped, and has a program that the observer has not seen. */
  programStarted(pid: number, origin: ProgramOrigin): void;
  /** Before a detach the process is still there, stopped. Otherwise the program is gone already. */
  programEnded(pid: number, cause: ProgramEnd): void;
  /** By the server. `programEnded` follows. */
  programWillBeKilled?(pid: number): void;
}

/** The server's own breakpoint. It runs with the process stopped, and returns a reason to show the user a stop. */
export type Hook = (thread: Thread) => StopReason | undefined;

/** The program, whose path is empty, or one of its libraries. */
export interface HostFile {
  readonly path: string;
  readonly bias: bigint;
}

export interface ProgramObjects {
  /** The program first. */
  list(): readonly HostFile[];
  /** Gives nothing for a file that is not the one in memory, and may give nothing for one without `name` in it. */
  inspect<T>(file: HostFile, name: string, look: (fd: number) => T): T | undefined;
  /** Gives nothing if the file has no separate debug file that we can find. */
  inspectDebugFile<T>(file: HostFile, look: (fd: number) => T): T | undefined;
  findSymbol(name: string, library?: string): bigint | undefined;
  /** Whether the library is loaded, or will be before the program starts. */
  usesLibrary(library: string): boolean;
  /** Calls back after libraries are mapped and before their constructors run. Returns the way to stop. */
  watch(changed: () => void): () => void;
}

export interface HostExecution extends Execution {
  /** In all-stop mode, whether the client awaits a stop. */
  readonly isResumed: boolean;
  /** It has been interrupted, and is about to say so. */
  readonly hasInterrupt: boolean;
  /** Ends that resume. Returns the host's own stop if one came first, and else blames `reason` on a thread. */
  halt(reason?: StopReason): Stop | undefined;
  /** Keeps every thread stopped, unknown to the client, until the returned function is called. */
  hold(): () => void;
}

export interface Host extends Target {
  readonly execution: HostExecution;
  readonly breakpoints: Breakpoints;
  readonly watchpoints: Watchpoints;
  observe(observer: ProcessObserver): void;
  /** The observer hears of a forked child only when it runs, or at this call: most are detached at once. */
  takeInterestIn(pid: number): void;
  /** Returns the way to remove it. */
  addHook(pid: number, address: bigint, hook: Hook): () => void;
  objects(pid: number): ProgramObjects;
  /** Writes a byte that is put back if the server is killed and the program lives on. Returns the way to call that off. */
  writeGuarded(pid: number, address: bigint, byte: number): () => void;
  /** These run a stopped process without its breakpoints, unknown to the client, and stop it again. */
  runUntil(pid: number, isDone: () => boolean, milliseconds: number, goal?: bigint): boolean;
  callFunction(pid: number, address: bigint, milliseconds: number, poll?: () => void): void;
}
