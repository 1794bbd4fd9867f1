import { closeSync, constants, existsSync, openSync } from 'node:fs';
import { isatty } from 'node:tty';
import { encodeOsText } from '../../bytes/os-text';
import { absolutePath, expandHome } from '../../bytes/paths';
import { joinWords, splitWords } from '../../bytes/shell-words';
import { AT, auxvEntry } from '../../debuginfo/auxv';
import { native } from '../../native/host-addon';
import { errnoOf, messageOf, TargetError } from '../target/errors';
import type { Command, Launcher, LaunchSettings, Thread } from '../target/target';
import { attachTo } from './attach';
import { readAuxv } from './auxv';
import { finishSyscall } from './event-collector';
import { ForwardedTerminal } from './forwarded-terminal';
import { HostProcess } from './host-process';
import { inheritedEnvironment, inheritedState } from './inherited-state';
import { leaveLauncherGroup } from './launcher-process';
import { isProgramElsewhere } from './mapped-files';
import { processesNamed } from './named-processes';
import type { ProcessTable } from './process-table';
import { PTRACE, ptrace, STARTING_OPTIONS, traceOptions, waitFor } from './ptrace';
import type { RunControl } from './run-control';
import { describeWait } from './stuck-thread';
import type { TerminalSession } from './terminal-session';
import type { Tracee } from './tracee';

export interface LauncherOptions {
  /** A command that runs the program, by exec, as its last act. */
  readonly wrapper: readonly string[];
  /** The server's own descriptors that carry the protocol. The program must not get them. */
  readonly reservedDescriptors: readonly number[];
  warn(message: string): void;
  attached?(pid: number): void;
}

const START_TIMEOUT_MICROSECONDS = 60_000_000;

const POSIX_SHELL = /\/(a|ba|da|k|mk|z)?sh$/;

/** As in `--wrapper "$WRAPPER" --`, which scripts for gdbserver have. */
function isCommandLine([first = '', ...rest]: readonly string[]): boolean {
  return rest.length === 0 && /\s/.test(first) && !existsSync(encodeOsText(first));
}

export class HostLauncher implements Launcher {
  lastCommand?: Command;
  private terminal?: ForwardedTerminal;
  /** The process group that has our terminal, so that a program can read from it. */
  private foreground = 0;

  constructor(
    private readonly table: ProcessTable,
    private readonly control: RunControl,
    private readonly options: LauncherOptions,
    private readonly session: TerminalSession,
  ) {
    control.beforeStop = () => this.terminal?.flush();
    // A detached program that kept the terminal would be hung up on when we exit.
    table.processRemoved = (pid) => void native.passTerminal(pid, 0);
  }

  launch(argv: readonly string[], settings: LaunchSettings): Thread {
    const named = argv[0] || this.lastCommand?.program;
    const given = [joinWords(argv.slice(1)), settings.argumentString].filter(Boolean).join(' ');
    const argumentString = argv.length > 0 ? given : (this.lastCommand?.argumentString ?? '');
    if (!named) throw new TargetError('refused', 'no program to run; name one, in gdb by "set remote exec-file"');
    // A file in our directory is meant before one on PATH, wherever the program is to start.
    const program =
      existsSync(encodeOsText(named)) && (settings.directory || !named.includes('/')) ? absolutePath(named) : named;
    const pid = this.spawn(
      { program, argumentString },
      argv.length > 0 && !settings.argumentString ? argv.slice(1) : undefined,
      settings,
    );
    this.session.noteLaunch(pid);
    this.lastCommand = { program: named, argumentString };
    if (native.passTerminal(this.foreground, pid) || native.passTerminal(0, pid)) this.foreground = pid;

    const process = new HostProcess(this.table, pid, false, pid);
    const thread = this.table.addThread(process, pid);
    ptrace(PTRACE.setOptions, pid, 0, traceOptions(true, true));
    finishSyscall(thread);
    return this.adopt(process);
  }

  attach(pid: number): Thread {
    leaveLauncherGroup(this.options.reservedDescriptors.includes(0) && isatty(0));
    const thread = this.adopt(attachTo(pid, this.table, this.control));
    this.options.attached?.(pid);
    if (isProgramElsewhere(pid))
      this.options.warn(
        `process ${pid} is in a container, or its program has been replaced or deleted; its own file is /proc/${pid}/exe`,
      );
    return thread;
  }

  processesNamed(name: string): number[] {
    return processesNamed(name);
  }

  writeInput(bytes: Buffer): void {
    if (!this.terminal) throw new TargetError('refused', "the program's input does not come through the server");
    this.terminal.write(bytes);
  }

  sendSignal(pid: number, signal: number): void {
    process.kill(this.table.process(pid).pid, signal);
  }

  private adopt(process: HostProcess): Thread {
    const threads = [...process.threads];
    const thread = threads.find(({ isStuck }) => !isStuck) ?? threads[0];
    if (!thread || !is64Bit(thread)) {
      if (process.attached) this.control.departures.detach(process, false);
      else this.control.departures.kill(process);
      throw new TargetError('refused', 'this is a 32-bit program; only x86-64 programs can be debugged');
    }
    for (const { tid, nameFile } of threads.filter(({ isStuck }) => isStuck)) {
      this.options.warn(`thread ${tid} (${nameFile.read()}) cannot be stopped: ${describeWait(tid)}`);
    }
    thread.reason = { kind: 'start' };
    this.table.announce(process);
    return thread;
  }

  /** Returns with the program at its exec stop. `words` are its arguments, where no shell has to expand them. */
  private spawn(
    { program, argumentString }: Command,
    words: readonly string[] | undefined,
    settings: LaunchSettings,
  ): number {
    const { wrapper, reservedDescriptors, warn } = this.options;
    const own = inheritedEnvironment();
    const environment = new Map([...own, ...settings.environment]);
    const shell = own.get('SHELL') ?? '';
    const prefix = (isCommandLine(wrapper) && wrapper[0]) || joinWords(wrapper);
    // Words are not put into the script, which as one argument has a far lower limit on its length.
    const script = words
      ? [`exec ${prefix} "$0" "$@"`, program, ...words]
      : [`exec ${prefix} ${joinWords([program])} ${argumentString}`];
    const command = settings.throughShell
      ? [POSIX_SHELL.test(shell) ? shell : '/bin/sh', '-c', ...script]
      : [...splitWords(prefix), program, ...(words ?? splitWords(argumentString))];
    const inherited = inheritedState();
    const opened: number[] = [];
    try {
      const { pid, aslrError } = native.spawn(
        {
          ...inherited,
          descriptors: inherited.descriptors.filter((fd) => !reservedDescriptors.includes(fd)),
          argv: command.map(encodeOsText),
          environment: [...environment].flatMap(([name, value]) =>
            value === undefined ? [] : [encodeOsText(`${name}=${value}`)],
          ),
          directory: encodeOsText(expandHome(settings.directory ?? '.')),
          stdio: this.chooseStdio(settings, opened),
          disableAslr: settings.disableAslr,
        },
        STARTING_OPTIONS,
      );
      if (aslrError) warn(`addresses will differ from run to run: cannot turn off randomization (${aslrError})`);
      awaitExecs(pid, 1 + Number(settings.throughShell) + Number(wrapper.length > 0), program);
      return pid;
    } catch (error) {
      throw errnoOf(error) ? new TargetError('refused', messageOf(error)) : error;
    } finally {
      for (const fd of opened) closeSync(fd);
    }
  }

  private chooseStdio(settings: LaunchSettings, opened: number[]): number[] {
    const { O_RDONLY, O_WRONLY, O_CREAT, O_TRUNC, O_NOCTTY } = constants;
    const open = (path: string, fd: number): number => {
      const flags = O_NOCTTY | (fd === 0 ? O_RDONLY : O_WRONLY | O_CREAT | O_TRUNC);
      opened.push(openSync(encodeOsText(absolutePath(settings.directory ?? '.', path)), flags));
      return opened.at(-1) as number;
    };
    this.terminal?.close();
    this.terminal = undefined;
    const chosen: number[] = [];
    for (const fd of [0, 1, 2]) {
      const path = settings.stdio[fd];
      // Opened twice, one file would have two positions, and the streams would overwrite each other.
      if (path) chosen.push(fd === 2 && path === settings.stdio[1] ? (chosen[1] as number) : open(path, fd));
      else if (settings.forwardOutput) {
        this.terminal ??= new ForwardedTerminal((bytes) => this.table.client.output(bytes));
        chosen.push(this.terminal.programSide);
      } else if (this.options.reservedDescriptors.includes(fd)) chosen.push(fd === 0 ? open('/dev/null', 0) : 2);
      else chosen.push(fd);
    }
    return chosen;
  }
}

/** A stuck thread shows no segment registers. The 32-bit form of the auxiliary vector reads as having no entry point. */
function is64Bit(thread: Tracee): boolean {
  return thread.isStuck ? auxvEntry(readAuxv(thread.process), AT.entry) !== undefined : thread.registers.is64Bit;
}

/** Lets a shell and a wrapper run until they have become the program. */
function awaitExecs(pid: number, count: number, program: string): void {
  for (let seen = 0; ; ) {
    const status = waitFor(pid, START_TIMEOUT_MICROSECONDS)?.status;
    if (!status) {
      process.kill(pid, 'SIGKILL');
      throw new TargetError('refused', `cannot run ${program}: the wrapper or shell never executed it`);
    }
    // The shell or wrapper has said why on stderr.
    if (status.kind === 'gone') {
      const how = 'code' in status.status ? `code ${status.status.code}` : `signal ${status.status.signal}`;
      throw new TargetError('refused', `During startup program exited with ${how}.`);
    }
    if (status.kind === 'exec' && ++seen === count) return;
    ptrace(PTRACE.continue, pid, 0, status.kind === 'signal' ? status.signal : 0);
  }
}
