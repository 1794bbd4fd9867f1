// `accel-server debug`: a server and a client together, in this terminal.
import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import type { Readable } from 'node:stream';
import { parseArgs } from 'node:util';
import { absolutePath } from '../../bytes/paths';
import { builtFile } from '../../native/load-addon';
import { BUILT_IN_PLUGINS } from '../../plugins/built-in';
import { previewOfProgram } from '../accelerator/facade/preview';
import { hasOwnRoot } from '../host/files';
import { inheritedEnvironment } from '../host/inherited-state';
import { isProgramElsewhere } from '../host/mapped-files';
import { spawnWithBytes } from '../host/spawn-bytes';
import { errnoOf } from '../target/errors';
import { UsageError } from './command-line';

const text = { type: 'string' } as const;
const OPTIONS = { with: { ...text, default: 'gdb' }, attach: text, core: text, exe: text } as const;
const SERVER = builtFile('accel-server');
const PORT_PIPE = 3;

interface Request {
  readonly with: string;
  readonly attach?: string;
  readonly core?: string;
  readonly exe?: string;
  readonly program: readonly string[];
}

function parseRequest(args: string[]): Request {
  const { tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  const programAt = tokens.find(({ kind }) => kind === 'positional')?.index ?? args.length;
  const { values } = parseArgs({ args: args.slice(0, programAt), options: OPTIONS });
  const program = args.slice(programAt);
  if ([program[0], values.attach, values.core].filter((each) => each !== undefined).length !== 1) {
    throw new UsageError('debug takes one of a program, --attach PID and --core DUMP');
  }
  if (values.attach !== undefined && !/^\d+$/.test(values.attach)) throw new UsageError('--attach takes a process id');
  return { ...values, program };
}

/** In a session of its own, so that the terminal and its Ctrl-C stay the client's. It has no port if it failed. */
async function startServer(
  { core, exe, attach }: Request,
  isLldb: boolean,
  env: ReadonlyMap<string, string | undefined>,
): Promise<{ server: ChildProcess; port?: string }> {
  const options = ['--once', '--setsid', '--pipe', String(PORT_PIPE), ':0'];
  const args = core
    ? ['core', ...options, core, ...(exe ? ['--exe', exe] : [])]
    : isLldb
      ? ['--attach', ...options, String(attach)]
      : ['--multi', ...options];
  const server = spawnWithBytes([SERVER, ...args], env, { stdio: ['inherit', 'inherit', 'inherit', 'pipe'] });
  const pipe = server.stdio[PORT_PIPE] as Readable;
  const [written] = await Promise.race([once(pipe, 'data'), once(pipe, 'end')]);
  return { server, port: /\d+/.exec(String(written))?.[0] };
}

/** Until `run` there is no process whose list of libraries could have the preview. The server's will be the same. */
function previewCommands(program: string): string[] {
  const preview = BUILT_IN_PLUGINS.map(({ embedded }) => embedded && previewOfProgram(embedded, program)).find(Boolean);
  if (!preview) return [];
  const directory = mkdtempSync(join(tmpdir(), 'accel-server-'));
  process.on('exit', () => rmSync(directory, { recursive: true, force: true }));
  const path = join(directory, 'device-code.preview');
  writeFileSync(path, preview);
  return [`with confirm off -- add-symbol-file "${path.replace(/["\\]/g, '\\$&')}"`];
}

function gdbArguments({ program, attach, core }: Request, port: string): string[] {
  const commands = [
    // Otherwise gdb gets its files through the server, as the job sees them.
    ...(attach && hasOwnRoot(Number(attach)) ? [] : ['set sysroot /']),
    'set breakpoint pending on',
    `target ${core ? 'remote' : 'extended-remote'} :${port}`,
    ...(program[0] ? previewCommands(program[0]) : []),
    ...(attach ? [`attach ${attach}`] : []),
    ...(program[0] ? [`set remote exec-file ${program[0].includes('/') ? absolutePath(program[0]) : program[0]}`] : []),
  ];
  return ['-q', ...commands.flatMap((command) => ['-ex', command]), ...(program[0] ? ['--args', ...program] : [])];
}

function lldbArguments({ program, attach, exe }: Request, port?: string): string[] {
  if (port && attach) {
    // The host platform would open the job's files by their paths here.
    const root = hasOwnRoot(Number(attach)) ? ` --sysroot /proc/${attach}/root` : '';
    const commands = [
      `platform select remote-linux${root}`,
      `target create /proc/${attach}/exe`,
      `gdb-remote 127.0.0.1:${port}`,
    ];
    return commands.flatMap((command) => ['-o', command]);
  }
  // Without an executable lldb loads no vDSO, and so no device module.
  if (port) return ['-o', `gdb-remote 127.0.0.1:${port}`, '--', exe ?? builtFile('core-dump')];
  return attach ? ['--attach-pid', attach] : ['--', ...program];
}

/** Returns the client's exit status. */
export async function debug(args: string[]): Promise<number> {
  const request = parseRequest(args);
  const env = inheritedEnvironment().set('LLDB_DEBUGSERVER_PATH', SERVER);
  const isLldb = basename(request.with).includes('lldb');
  const pid = Number(request.attach);
  const startsOwnServer = !isLldb || request.core || (pid && (hasOwnRoot(pid) || isProgramElsewhere(pid)));
  const own = startsOwnServer ? await startServer(request, isLldb, env) : undefined;
  if (own && !own.port) return 1; // It has said why.
  // Ctrl-C is for the client.
  process.removeAllListeners('SIGINT').on('SIGINT', () => {});
  process.on('exit', () => own?.server.kill());
  const clientArgs = isLldb ? lldbArguments(request, own?.port) : gdbArguments(request, own?.port ?? '');
  try {
    const [status] = await once(spawnWithBytes([request.with, ...clientArgs], env, { stdio: 'inherit' }), 'exit');
    return status ?? 1;
  } catch (error) {
    if (errnoOf(error) !== 'ENOENT') throw error;
    throw new UsageError(`${request.with} is not installed; name another client with --with`);
  }
}
