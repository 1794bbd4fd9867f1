// The machine, as one connection to the platform sees it.
import type { ChildProcess } from 'node:child_process';
import { constants, statSync } from 'node:fs';
import type { Socket } from 'node:net';
import { encodeOsText } from '../../bytes/os-text';
import { absolutePath, expandHome } from '../../bytes/paths';
import { hostFiles } from '../host/files';
import { errnoOf, TargetError } from '../target/errors';
import type { Platform, RunAddress, ShellResult } from '../target/platform';
import type { Files, LaunchSettings, Target } from '../target/target';
import { runShell, startProgram } from './commands';
import { accountName, describeProcess, listProcesses } from './processes';
import type { Run, Runs } from './runs';

export interface PlatformOptions {
  readonly runs: Runs;
  readonly address: Omit<RunAddress, 'pid'>;
  /** The command line of a run. */
  runArguments(directory: string, hasProgram: boolean): string[];
  /** Whether the server's command line has one. */
  readonly hasProgram: boolean;
}

const WRITES = constants.O_WRONLY | constants.O_RDWR | constants.O_CREAT;

function noProcess(): never {
  throw new TargetError('no-current-process', 'a platform debugs nothing by itself');
}

export class PlatformClient implements Platform {
  directory: string = absolutePath();
  started?: number;
  readonly processes: Platform['processes'] = listProcesses;
  readonly process: Platform['process'] = describeProcess;
  readonly accountName: Platform['accountName'] = accountName;
  private readonly runs: Run[] = [];
  private readonly programs = new Map<number, ChildProcess>();
  private readonly gone = new AbortController();
  private hasAskedForWaiting = false;

  constructor(
    private readonly socket: Socket,
    private readonly options: PlatformOptions,
  ) {}

  get target(): Target {
    const refusals = { executable: noProcess, auxv: noProcess, libraries: noProcess };
    return {
      platform: this,
      files: this.files(),
      commands: [],
      threads: { processes: () => [], list: () => [], find: () => undefined },
      memory: { read: noProcess, write: noProcess, region: noProcess },
      loader: { ...refusals, rendezvousPointer: noProcess, threadLocalAddress: noProcess },
      registerLayout: noProcess,
      connect() {},
      disconnect: () => {
        this.gone.abort();
        for (const run of this.runs) this.options.runs.dismissIfWaiting(run);
      },
    };
  }

  changeDirectory(path: string): void {
    if (!statSync(this.resolve(path)).isDirectory()) throw new TargetError('refused', `${path} is no directory`);
    this.directory = this.absolute(path);
  }

  resolve(path: string): Buffer {
    return encodeOsText(this.absolute(path));
  }

  shell(command: string, directory = '', seconds?: number): Promise<ShellResult | undefined> {
    return this.inTurn(runShell(command, this.absolute(directory), this.gone.signal, seconds));
  }

  async start(argv: readonly string[], settings: LaunchSettings): Promise<void> {
    this.started = undefined;
    const child = await this.inTurn(startProgram(argv, this.directory, settings));
    const pid = child.pid as number;
    this.programs.set(
      pid,
      child.on('exit', () => this.programs.delete(pid)),
    );
    this.started = pid;
  }

  kill(pid: number): void {
    const [program, run] = [this.programs.get(pid), this.runs.find((each) => each.pid === pid)];
    if (!program && !run) throw new TargetError('no-process', `this client has not started process ${pid}`);
    program?.kill('SIGKILL');
    run?.kill();
  }

  startRun(): Promise<RunAddress> {
    return this.reserve(false);
  }

  async startWaitingRun(): Promise<RunAddress | undefined> {
    const isDue = this.options.hasProgram && !this.hasAskedForWaiting;
    this.hasAskedForWaiting = true;
    return isDue ? this.reserve(true) : undefined;
  }

  handOver(packet: string, acknowledges: boolean): void {
    const { runs, runArguments, hasProgram } = this.options;
    // A debugger that dials without having asked for a run gets a new one.
    const run = runs.claim() ?? runs.start(runArguments(this.directory, hasProgram));
    run.take(this.socket, { packet, acknowledges });
  }

  private async reserve(hasProgram: boolean): Promise<RunAddress> {
    const { runs, runArguments, address } = this.options;
    const run = await this.inTurn(runs.reserve(runArguments(this.directory, hasProgram)));
    this.runs.push(run);
    if (this.socket.destroyed) runs.dismissIfWaiting(run);
    return { pid: run.pid, ...address };
  }

  private inTurn<T>(work: Promise<T>): Promise<T> {
    this.socket.pause();
    // The reply goes out first.
    return work.finally(() => setImmediate(() => this.socket.resume()));
  }

  private absolute(path: string): string {
    return absolutePath(this.directory, expandHome(path));
  }

  /** lldb fetches a job's program and libraries through the platform, and in a container their paths mean other files. */
  private files(): Files {
    return {
      buildId: hostFiles.buildId,
      withEntry: (_, path, use) => use(this.resolve(path)),
      open: (_, path, flags, mode) => {
        const job = flags & WRITES ? undefined : this.runs.findLast((run) => run.attachedPid)?.attachedPid;
        try {
          return hostFiles.open(job ?? 0, this.absolute(path), flags, mode);
        } catch (error) {
          if (!job || errnoOf(error) !== 'ENOENT') throw error;
          return hostFiles.open(0, this.absolute(path), flags, mode);
        }
      },
    };
  }
}
