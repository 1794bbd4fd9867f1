// The command line of `accel-server debug`.
import { parseArgs } from 'node:util';
import { UsageError } from './command-line';

const text = { type: 'string' } as const;
const OPTIONS = {
  with: { ...text, default: 'gdb' },
  attach: { ...text, multiple: true },
  core: { ...text, multiple: true },
  exe: text,
  sysroot: text,
  'no-companion': { type: 'boolean' },
} as const;

/** The options of gdb and lldb, which must be known to tell their values from the program. Either takes one dash or two. */
const CLIENT_FLAGS =
  /^--?(batch|batch-silent|b|nx|n|nh|no-lldbinit|tui|q|quiet|Q|readnow|return-child-result|no-use-colors)$/;
const CLIENT_OPTIONS =
  /^--?(i?ex|i?x|(init-)?(eval-)?command|d|directory|i|interpreter|[oOsSkK]|(one-line|source)(-before-file|-on-crash)?)$/;

export interface DebugRequest {
  readonly client: string;
  readonly pids: readonly number[];
  /** The files and options for `accel-server core`. */
  readonly core?: readonly string[];
  readonly program: readonly string[];
  readonly clientArguments: readonly string[];
  readonly loadsCompanion: boolean;
}

function split(args: readonly string[]): Record<'own' | 'clientArguments' | 'program', string[]> {
  const [own, clientArguments, rest]: [string[], string[], string[]] = [[], [], [...args]];
  for (let word = rest[0]; word !== undefined && word !== '--'; word = rest[0]) {
    const [name = '', value] = word.split('=');
    const length =
      value === undefined && (CLIENT_OPTIONS.test(name) || /^--(with|attach|core|exe|sysroot)$/.test(name)) ? 2 : 1;
    if (CLIENT_OPTIONS.test(name) || CLIENT_FLAGS.test(name)) clientArguments.push(...rest.splice(0, length));
    else if (word.startsWith('-')) own.push(...rest.splice(0, length));
    // As from `--attach $(pgrep job)`.
    else if (/^\d+$/.test(word) && own.some((each) => each.startsWith('--attach')))
      own.push('--attach', ...rest.splice(0, 1));
    else if (own.some((each) => each.startsWith('--core'))) own.push('--core', ...rest.splice(0, 1));
    else break;
  }
  return { own, clientArguments, program: rest.slice(rest[0] === '--' ? 1 : 0) };
}

export function parseDebugRequest(args: readonly string[]): DebugRequest {
  const { own, clientArguments, program } = split(args);
  const { values } = parseArgs({ args: own, options: OPTIONS });
  const { attach, core, exe, sysroot } = values;
  const coreOptions = Object.entries({ exe, sysroot }).flatMap(([name, path]) => (path ? `--${name}=${path}` : []));
  if ([program[0], attach, core].filter((each) => each !== undefined).length !== 1)
    throw new UsageError('debug takes one of a program, --attach PID and --core DUMP');
  const pids = attach?.flatMap((list) => list.trim().split(/[\s,]+/)) ?? [];
  if (!pids.every((pid) => /^[1-9]\d*$/.test(pid))) throw new UsageError('--attach takes process ids');
  const loadsCompanion = !values['no-companion'];
  return {
    client: values.with,
    pids: [...new Set(pids.map(Number))],
    core: core && [...coreOptions, '--', ...core],
    program,
    clientArguments,
    loadsCompanion,
  };
}
