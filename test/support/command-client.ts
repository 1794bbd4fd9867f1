// gdb and lldb, driven as a user drives them: by typing commands.
import type { SpawnOptions } from 'node:child_process';
import { Child } from './child';
import { gdbCommand, lldbCommand } from './paths';
import { serve } from './server';

export interface ClientOptions extends SpawnOptions {
  /** A command to run the client under. */
  prefix?: readonly string[];
  /** 13 unless given. */
  gdbVersion?: number;
}

/** `...` stands for any text within a line. */
function linePattern(line: string): string {
  const literal = (text: string) => text.replace(/[^\w ]/g, '\\$&').replace(/ +/g, '[ \\t]+');
  return line.split('...').map(literal).join('.*');
}

/** The lines in that order, with anything between them. */
export const linesPattern = (lines: readonly string[]) =>
  new RegExp(lines.map((line) => linePattern(line.trim())).join('[^]*'));

export abstract class CommandClient {
  abstract readonly prompt: string;
  readonly child: Child;

  constructor(command: readonly string[], options: ClientOptions) {
    // One pipe, so that errors stay in order with the rest.
    this.child = new Child([...(options.prefix ?? []), 'sh', '-c', 'exec "$0" "$@" 2>&1', ...command], options);
  }

  /** Returns the output, once the command has finished. */
  abstract command(text: string): Promise<string>;

  monitor(command: string): Promise<string> {
    return this.command(`${this.prompt === '(gdb)' ? '' : 'process plugin packet '}monitor ${command}`);
  }

  /** Each command's output must hold the lines that follow it here, in that order. */
  async transcript(text: string): Promise<void> {
    for (const block of text.split(`${this.prompt} `).slice(1)) {
      const [command, ...expected] = block.trim().split('\n');
      const output = await this.command(command);
      const pattern = linesPattern(expected);
      if (!pattern.test(output) || (expected.length === 0 && /^error:|^Undefined|Cannot /m.test(output))) {
        const story = this.child.output.all.slice(-3000);
        throw new Error(
          `${command}\n--- expected:\n${expected.join('\n')}\n--- got:\n${output}\n--- so far:\n${story}`,
        );
      }
    }
  }
}

export class Gdb extends CommandClient {
  readonly prompt = '(gdb)';
  private readonly ready: Promise<unknown>;

  constructor(program: string | undefined, options: ClientOptions = {}) {
    const settings = ['width 0', 'height 0', 'confirm off', 'breakpoint pending on', 'prompt <gdb>'];
    // Where the C library's debug information is installed, reading it takes half of a short test. Likewise for lldb.
    settings.push('debug-file-directory');
    super(
      [
        gdbCommand(options.gdbVersion ?? 13),
        '-q',
        '-nx',
        ...settings.flatMap((each) => ['-iex', `set ${each}`]),
        ...(program ? [program] : []),
      ],
      options,
    );
    this.ready = this.child.waitFor(/<gdb>/);
  }

  async command(text: string): Promise<string> {
    await this.ready;
    this.child.type(text);
    return (await this.child.waitFor(/<gdb>/)).before;
  }
}

export class Lldb extends CommandClient {
  readonly prompt = '(lldb)';

  /** Commands that come from a file run synchronously, so each has finished before the next begins. */
  constructor(program: string | undefined, version = 22, options: ClientOptions = {}) {
    const settings = [
      'auto-confirm true',
      'symbols.enable-external-lookup false',
      'stop-line-count-before 0',
      'stop-line-count-after 0',
      'stop-disassembly-display never',
    ];
    const source = 'command source --stop-on-error false --stop-on-continue false /dev/stdin';
    const args = [
      ...settings.flatMap((each) => ['-O', `settings set ${each}`]),
      '-o',
      source,
      ...(program ? [program] : []),
    ];
    // Through cat, since /dev/stdin cannot be opened where it is a socket.
    super(
      [
        'bash',
        '-c',
        'exec "$0" "$@" < <(exec cat 2>/dev/null)',
        lldbCommand(version),
        '--no-lldbinit',
        '--batch',
        ...args,
      ],
      options,
    );
  }

  async command(text: string): Promise<string> {
    this.child.type(`${text}\nsettings show auto-confirm`);
    const { before } = await this.child.waitFor(/auto-confirm \(boolean\) = true.*\n/);
    return before.replace(/^\(lldb\) .*\n/gm, '');
  }
}

export async function connectGdb(port: number, program?: string, options: ClientOptions & { first?: string[] } = {}) {
  const gdb = new Gdb(program, options);
  for (const command of options.first ?? ['set sysroot /']) await gdb.command(command);
  await gdb.transcript(`(gdb) target remote :${port}\n Remote debugging using`);
  return gdb;
}

export async function connectLldb(port: number, program?: string, version = 22, options: ClientOptions = {}) {
  const lldb = new Lldb(program, version, options);
  await lldb.transcript(`(lldb) gdb-remote 127.0.0.1:${port}`);
  return lldb;
}

export async function gdbOn(command: readonly string[], ...serverOptions: string[]) {
  const server = await serve(command, ...serverOptions);
  return { server, gdb: await connectGdb(server.port, command[0]) };
}

export async function lldbOn(command: readonly string[], version = 22, ...serverOptions: string[]) {
  const server = await serve(command, ...serverOptions);
  return { server, lldb: await connectLldb(server.port, command[0], version) };
}
