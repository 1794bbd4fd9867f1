// A machine as lldb's platform mode sees it, for one client. Failures of files are Node's errors, with a `code`.
import type { LaunchSettings } from './target';

export interface ListedProcess {
  readonly pid: number;
  readonly parent: number;
  readonly uid: number;
  readonly gid: number;
  readonly euid: number;
  readonly egid: number;
  /** Its program's path, or else its name. */
  readonly path: string;
  /** Leads to the program's own file, also if that has been deleted or replaced. */
  readonly file: string;
  readonly argv: readonly string[];
  /** Undefined where its program cannot be read. */
  readonly triple?: string;
  readonly isTraced: boolean;
}

/** Where a client finds the server of one run: at a port of the host that it has dialled, or at a Unix socket. */
export interface RunAddress {
  readonly pid: number;
  readonly port: number;
  readonly socket?: string;
}

export interface ShellResult {
  readonly code: number;
  readonly signal: number;
  /** Both streams, in order. */
  readonly output: Buffer;
}

/** No further packet is read until a promise of these is settled, so that replies stay in order. */
export interface Platform {
  /** Relative paths start here, and so do programs. */
  readonly directory: string;
  changeDirectory(path: string): void;
  /** The bytes of its absolute form. */
  resolve(path: string): Buffer;
  processes(): ListedProcess[];
  process(pid: number): ListedProcess | undefined;
  accountName(kind: 'user' | 'group', id: number): string | undefined;
  /** Undefined if it could not start, or has run out of time. */
  shell(command: string, directory: string | undefined, seconds: number | undefined): Promise<ShellResult | undefined>;
  /** Starts a program that nobody debugs. */
  start(argv: readonly string[], settings: LaunchSettings): Promise<void>;
  /** The pid of the last of those. */
  readonly started?: number;
  /** Ends a program or a run that this client has started. */
  kill(pid: number): void;
  startRun(): Promise<RunAddress>;
  /** The run for the program of the server's command line, once for each client. */
  startWaitingRun(): Promise<RunAddress | undefined>;
  /** The connection is not for the platform. A run takes it over, and answers `packet`. */
  handOver(packet: string, acknowledges: boolean): void;
}
