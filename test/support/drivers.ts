// What a user does, in each client's own words, so that one transcript serves them all.
import { basename } from 'node:path';
import type { Gdb, Lldb } from './command-client';
import { DapClient } from './dap-client';
import { lineOf, placeOf, source } from './programs';

export type Motion = 'continue' | 'next' | 'step' | 'finish';

export interface Driver {
  breakAt(file: string, mark: string, condition?: string): Promise<void>;
  deleteBreakpoints(): Promise<void>;
  /** Returns what the client says of the stop or exit. */
  move(motion: Motion): Promise<string>;
  until(file: string, mark: string): Promise<string>;
  monitor(command: string): Promise<string>;
  /** Every thread's frames and variables, as an editor does at a stop. */
  readEverything(): Promise<unknown>;
  /** `function file:line`, innermost first. */
  frames(): Promise<string[]>;
  threadName(): Promise<string>;
  value(expression: string, frame?: number): Promise<string>;
  assign(variable: string, value: string, frame?: number): Promise<void>;
}

function found(pattern: RegExp, output: string): string {
  const match = pattern.exec(output);
  if (!match) throw new Error(`${pattern} is not in:\n${output}`);
  return match[1];
}

/** The kernel's made-up caller, unless a lane has ended there. */
const KERNEL_CALLER = /^.*#[1-9].*<end of kernel>.*/m;

const framesIn = (pattern: RegExp, output: string) =>
  Array.from(output.replace(KERNEL_CALLER, '').matchAll(pattern), ([, name, path, line]) =>
    path ? `${name} ${basename(path)}:${line}` : name,
  );

export function gdbDriver(gdb: Gdb): Driver {
  const inFrame = (frame: number, command: string) => gdb.command(`frame apply level ${frame} -q ${command}`);
  return {
    breakAt: (file, mark, condition) =>
      gdb.transcript(`(gdb) break ${placeOf(file, mark)}${condition ? ` if ${condition}` : ''}\n Breakpoint`),
    until: (file, mark) => gdb.command(`until ${lineOf(file, mark)}`),
    monitor: (command) => gdb.monitor(command),
    readEverything: () =>
      gdb.transcript('(gdb) info threads\n Frame\n(gdb) thread apply all -ascending backtrace -full\n #0'),
    deleteBreakpoints: () => gdb.transcript('(gdb) delete'),
    move: (motion) => gdb.command(motion),
    frames: async () =>
      framesIn(/^#\d+ +(?:0x\w+ in )?(\S+) \(.*?(?: at (\S+):(\d+))?$/gm, await gdb.command('backtrace')),
    async threadName() {
      const number = found(/thread is ([\d.]+)/, await gdb.command('thread'));
      return found(/"(.*?)"/, await gdb.command(`info threads ${number}`));
    },
    value: async (expression, frame = 0) => found(/^\$\d+ = (.*)/m, await inFrame(frame, `print ${expression}`)),
    assign: async (variable, value, frame = 0) =>
      void found(/^(\$\d+) = /m, await inFrame(frame, `print ${variable} = ${value}`)),
  };
}

export function lldbDriver(lldb: Lldb): Driver {
  const value = async (expression: string, frame = 0) => {
    await lldb.command(`frame select ${frame}`);
    const output = await lldb.command(`expression -- ${expression}`);
    await lldb.command('frame select 0');
    return found(/\$\d+ = (.*)/, output);
  };
  return {
    breakAt: (file, mark, condition) =>
      lldb.transcript(
        `(lldb) breakpoint set -y ${placeOf(file, mark)}${condition ? ` -c '${condition}'` : ''}\n Breakpoint`,
      ),
    until: (file, mark) => lldb.command(`thread until ${lineOf(file, mark)}`),
    monitor: (command) => lldb.monitor(command),
    readEverything: () =>
      lldb.transcript(
        `(lldb) script print('read', len([str(each) for thread in lldb.process for frame in thread for each in [thread, frame, *frame.variables]]))\n read`,
      ),
    deleteBreakpoints: () => lldb.transcript('(lldb) breakpoint delete --force'),
    move: (motion) => lldb.command(motion),
    frames: async () =>
      framesIn(/frame #\d+: 0x\w+(?: .*?`([\w:]+)(?:.* at (\S+?):(\d+))?)?/g, await lldb.command('thread backtrace')),
    threadName: async () => found(/name = '(.*?)'/, await lldb.command('thread info')),
    value,
    assign: async (variable, assigned, frame) => void (await value(`${variable} = ${assigned}`, frame)),
  };
}

/** Attaches as an IDE would; the program starts at the first `continue`. */
export async function dapDriver(port: number, program: string): Promise<Driver> {
  const dap = new DapClient();
  await dap.request('initialize', {
    adapterID: 'lldb-dap',
    linesStartAt1: true,
    columnsStartAt1: true,
    pathFormat: 'path',
  });
  const attach = dap.send('attach', { program, stopOnEntry: true, attachCommands: [`gdb-remote 127.0.0.1:${port}`] });
  await dap.event('initialized');
  await dap.request('configurationDone');
  await dap.response(attach);
  let { threadId } = (await dap.event('stopped')).body;
  const lines = new Map<string, object[]>();
  const setLines = (file: string, list: object[]) => {
    lines.set(file, list);
    return dap.request('setBreakpoints', {
      // The cubins name their source without its directory.
      source: { path: file.endsWith('.cu') ? basename(file) : source(file) },
      breakpoints: list,
    });
  };
  const stack = async () => (await dap.request('stackTrace', { threadId })).stackFrames;
  const value = async (expression: string, frame = 0) =>
    (await dap.request('evaluate', { expression, frameId: (await stack())[frame].id, context: 'watch' })).result;
  // The first answer to this is the list from the time of the attach.
  await dap.request('threads');
  return {
    breakAt: (file, mark, condition) =>
      setLines(file, [...(lines.get(file) ?? []), { line: lineOf(file, mark), condition }]),
    until: () => Promise.reject(new Error('DAP has no such request')),
    monitor: async (command) =>
      (await dap.request('evaluate', { expression: `\`process plugin packet monitor ${command}`, context: 'repl' }))
        .result,
    async readEverything() {
      for (const { id } of (await dap.request('threads')).threads) {
        for (const frame of (await dap.request('stackTrace', { threadId: id })).stackFrames) {
          const { scopes } = await dap.request('scopes', { frameId: frame.id });
          for (const { variablesReference } of scopes) await dap.request('variables', { variablesReference });
        }
      }
    },
    async deleteBreakpoints() {
      for (const file of lines.keys()) await setLines(file, []);
    },
    async move(motion) {
      const before = dap.printed().length;
      await dap.request({ step: 'stepIn', finish: 'stepOut' }[motion] ?? motion, { threadId });
      const { event, body } = await dap.event('stopped', 'exited');
      threadId = body.threadId;
      return event === 'exited'
        ? `exited with status = ${body.exitCode}`
        : `${body.description}${dap.printed().slice(before)}`;
    },
    frames: async () =>
      (await stack())
        .filter(({ name }, i) => i === 0 || !name.includes('<end of kernel>'))
        .map(({ name, source: file, line }) => `${/[\w:]+/.exec(name)[0]} ${file?.name}:${line}`),
    threadName: async () => (await dap.request('threads')).threads.find(({ id }) => id === threadId).name,
    value,
    assign: async (variable, assigned, frame) => void (await value(`${variable} = ${assigned}`, frame)),
  };
}
