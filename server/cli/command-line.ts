// The server's command lines: gdbserver's, lldb-server's after the word `gdbserver`, and that of `core`.
import { readFileSync } from 'node:fs';
import { type ParseArgsConfig, parseArgs } from 'node:util';
import { isUtf8Text } from '../../bytes/os-text';
import type { DeviceViewName } from '../accelerator/accelerators';
import type { DumpFiles } from '../accelerator/dump/read/open-dumps';
import { type ClientProfile, GDB, LLDB } from '../clients/profile';
import { messageOf } from '../target/errors';
import { type Address, parseAddress } from '../transport/address';
import type { LogSettings } from './logs';

export class UsageError extends Error {}
/** A right command that cannot be carried out. Its message is all that is shown. */
export class Refusal extends Error {}

export interface ServerConfig {
  /** Whose command line it was, and so the profile of a client that does not show which it is. */
  readonly profile: ClientProfile;
  readonly address: Address;
  readonly dialsClient: boolean;
  readonly program: readonly string[];
  /** A pid or a program's name. */
  readonly attach?: string;
  /** Served in place of a program. */
  readonly dump?: DumpFiles;
  readonly once: boolean;
  readonly multi: boolean;
  readonly wrapper: readonly string[];
  readonly environment: readonly string[];
  /** Where programs start, if not where the server has. */
  readonly directory?: string;
  readonly disableAslr: boolean;
  readonly throughShell: boolean;
  /** The shell expands the arguments of `program`. */
  readonly expandsArguments: boolean;
  readonly newSession: boolean;
  /** Where to write the port: a FIFO's path, or a descriptor. */
  readonly portPipe?: string | number;
  readonly logs: LogSettings;
  readonly disabledPackets: readonly string[];
  readonly view: DeviceViewName;
  readonly deviceUrl?: string;
  readonly plugins?: readonly string[];
  readonly allowedUsers: readonly number[];
}

const [flag, value, values] = [{ type: 'boolean' }, { type: 'string' }, { type: 'string', multiple: true }] as const;

export const PLUGIN_OPTIONS = { plugin: values, 'no-plugins': flag } as const;

const OPTIONS = {
  help: { ...flag, short: 'h' },
  version: flag,
  attach: { ...value, short: 'a' },
  exe: value,
  sysroot: value,
  once: flag,
  multi: flag,
  'disable-randomization': flag,
  'no-disable-randomization': flag,
  'startup-with-shell': flag,
  'no-startup-with-shell': flag,
  'disable-packet': values,
  'no-escape-args': flag,
  debug: values,
  'debug-file': value,
  'debug-format': value,
  'remote-debug': flag,
  'packet-log': value,
  fd: value,
  'reverse-connect': flag,
  'named-pipe': value,
  pipe: value,
  setsid: { ...flag, short: 'S' },
  env: { ...values, short: 'e' },
  'device-view': value,
  'device-url': value,
  ...PLUGIN_OPTIONS,
  'allow-user': values,
  // lldb and scripts written for the other servers pass these, which change nothing here.
  'native-regs': flag,
  'log-file': { ...value, short: 'l' },
  'log-channels': { ...value, short: 'c' },
  'log-flags': value,
  'event-loop-debug': flag,
} as const satisfies ParseArgsConfig['options'];

const DISABLEABLE = ['vCont', 'vConts', 'T', 'Tthread', 'qC', 'qfThreadInfo', 'threads'];

function disabledPackets(lists: readonly string[] = []): string[] {
  const names = lists.flatMap((list) => list.split(','));
  const unknown = names.find((name) => !DISABLEABLE.includes(name));
  if (unknown !== undefined) throw new UsageError(`--disable-packet takes ${DISABLEABLE.join(', ')}, not "${unknown}"`);
  return names;
}

/** The value of `--debug` is optional, and the next word is one only if it names components. */
function withDebugValue(args: readonly string[], at: number): string[] {
  const next = args[at + 1] ?? '';
  const isValue = /^([-+]?(all|threads|remote|event-loop)(,|$))+$/.test(next);
  return args.toSpliced(at, isValue ? 2 : 1, `--debug=${isValue ? next : 'threads'}`);
}

function userId(user: string): number {
  const row = readFileSync('/etc/passwd', 'utf8')
    .split('\n')
    .find((line) => line.startsWith(`${user}:`));
  const id = /^\d+$/.test(user) ? user : row?.split(':')[2];
  if (id === undefined)
    throw new UsageError(`/etc/passwd has no user ${user}; give the number that "id -u ${user}" prints`);
  return Number(id);
}

function descriptor(text: string, option: string): number {
  if (!/^\d+$/.test(text)) throw new UsageError(`--${option} takes the number of a file descriptor`);
  return Number(text);
}

/** The word after one of these is not its value if it looks like an address or another option. */
function lacksValue({
  name,
  value = '-',
  inlineValue,
}: {
  name: string;
  value?: string;
  inlineValue?: boolean;
}): boolean {
  return /^debug-(file|format)$/.test(name) && !inlineValue && /^-$|^stdio$|^--|:/.test(value);
}

/** Splits off the program, whose own options are not ours, and the wrapper, which ends at `--`. */
function split(
  args: readonly string[],
  isLldbServerLine: boolean,
): { own: string[]; program: string[]; wrapper: string[] } {
  // gdbserver's --attach takes no value; its pid stands where a program would.
  const options = isLldbServerLine ? OPTIONS : { ...OPTIONS, attach: flag };
  const { tokens } = parseArgs({ args: [...args], options, strict: false, tokens: true });
  let wantsAddress = true;
  for (const token of tokens) {
    const [before, after] = [args.slice(0, token.index), args.slice(token.index + 1)];
    if (token.kind === 'option' && token.name === 'debug' && !token.inlineValue) {
      return split(withDebugValue(args, token.index), isLldbServerLine);
    }
    if (token.kind === 'option' && token.name === 'wrapper') {
      const end = after.indexOf('--');
      if (end < 1) throw new UsageError('--wrapper takes a command, and "--" after it');
      return { ...split([...before, ...after.slice(end + 1)], isLldbServerLine), wrapper: after.slice(0, end) };
    }
    // The words are gdbserver's, which scripts look for.
    if (token.kind === 'option' && !Object.hasOwn(options, token.name)) {
      throw new UsageError(`Unknown argument: ${args[token.index]}`);
    }
    if (token.kind === 'option' && lacksValue(token))
      throw new UsageError(`Missing argument value for: ${token.rawName}`);
    if (token.kind === 'option-terminator') {
      return wantsAddress
        ? { own: [...before, '--', ...after.slice(0, 1)], program: after.slice(1), wrapper: [] }
        : { own: before, program: after, wrapper: [] };
    }
    if (token.kind === 'positional' && !wantsAddress)
      return { own: before, program: args.slice(token.index), wrapper: [] };
    if (token.kind === 'positional' || token.name === 'fd') wantsAddress = false;
  }
  return { own: [...args], program: [], wrapper: [] };
}

export function parseCommandLine(commandLine: readonly string[]): ServerConfig | 'help' | 'version' {
  if (['version', 'v'].includes(commandLine[0] ?? '')) return 'version';
  const isLldbServerLine = ['gdbserver', 'g'].includes(commandLine[0] ?? '');
  const isCore = commandLine[0] === 'core';
  const { own, program, wrapper } = isCore
    ? { own: commandLine.slice(1), program: [], wrapper: [] }
    : split(commandLine.slice(isLldbServerLine ? 1 : 0), isLldbServerLine);
  const pidIsProgram = !isLldbServerLine && own.includes('--attach');
  if (pidIsProgram && program.length !== 1) throw new UsageError('--attach takes an address and one process id');
  const args = own.map((arg) => (pidIsProgram && arg === '--attach' ? `--attach=${program.pop()}` : arg));
  const { values: given, positionals } = parseStrictly(args);
  if (given.help || given.version) return given.help ? 'help' : 'version';

  const [addressText] = positionals;
  if (given.fd === undefined && addressText === undefined) throw new UsageError('an address is needed, such as :2345');
  const address: Address | undefined =
    given.fd === undefined ? parseAddress(addressText ?? '') : { kind: 'descriptor', fd: descriptor(given.fd, 'fd') };
  if (!address)
    throw new UsageError(
      `${addressText} is not an address; give HOST:PORT, :PORT, a socket's path, a serial line or -`,
    );
  if ('path' in address && !isUtf8Text(address.path)) throw new UsageError('the path of an address must be UTF-8');
  if (given.attach !== undefined && program.length > 0) throw new UsageError('give a program or --attach, not both');
  const paths = positionals.slice(given.fd === undefined ? 1 : 0);
  if (isCore && (paths.length === 0 || given.multi)) throw new UsageError('core takes an address and a dump');
  if (!isCore && (given.exe ?? given.sysroot) !== undefined)
    throw new UsageError('--exe and --sysroot belong to "accel-server core"');
  if (!isCore && !isLldbServerLine && program.length === 0 && given.attach === undefined && !given.multi) {
    throw new UsageError('give a program to run, --attach and a process id, or --multi');
  }
  const view = given['device-view'] ?? (process.env.ACCEL_SERVER_DEVICE_VIEW || 'merged');
  if (view !== 'merged' && view !== 'separate')
    throw new UsageError(`the device view is "merged" or "separate", not "${view}"`);
  const deviceUrl = given['device-url'];

  return {
    profile: isLldbServerLine ? LLDB : GDB,
    address,
    program,
    wrapper,
    view: isCore ? 'merged' : view,
    dump: isCore ? { paths, program: given.exe, sysroot: given.sysroot } : undefined,
    dialsClient: given['reverse-connect'] ?? false,
    attach: given.attach,
    once: given.once ?? false,
    multi: given.multi ?? false,
    environment: given.env ?? [],
    disableAslr: !given['no-disable-randomization'],
    throughShell: given['startup-with-shell'] ?? (!isLldbServerLine && !given['no-startup-with-shell']),
    newSession: given.setsid ?? false,
    portPipe: given.pipe === undefined ? given['named-pipe'] : descriptor(given.pipe, 'pipe'),
    expandsArguments: given['no-escape-args'] ?? false,
    logs: {
      file: given['packet-log'] ?? given['debug-file'],
      format: given['debug-format'],
      components: [
        ...(given['packet-log'] !== undefined || given['remote-debug'] ? ['remote'] : []),
        ...(given.debug?.flatMap((list) => (list || 'threads').split(',')) ?? []),
      ],
    },
    disabledPackets: disabledPackets(given['disable-packet']),
    deviceUrl: deviceUrl === undefined || deviceUrl.includes('://') ? deviceUrl : `connect://${deviceUrl}`,
    plugins: given['no-plugins'] ? [] : given.plugin,
    allowedUsers: given['allow-user']?.map(userId) ?? [],
  };
}

function parseStrictly(
  args: string[],
): ReturnType<typeof parseArgs<{ options: typeof OPTIONS; allowPositionals: true }>> {
  try {
    return parseArgs({ args, options: OPTIONS, allowPositionals: true });
  } catch (error) {
    throw new UsageError(messageOf(error).replace(/\. To specify a positional.*/s, ''));
  }
}
