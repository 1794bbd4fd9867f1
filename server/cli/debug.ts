// `accel-server debug`: a server and a client together, in this terminal.
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { absolutePath } from '../../bytes/paths';
import { BUILT_IN_PLUGINS } from '../../plugins/built-in';
import { previewOfProgram } from '../accelerator/facade/preview';
import { hasOwnRoot } from '../host/files';
import { spawnWithBytes } from '../host/spawn-bytes';
import { errnoOf } from '../target/errors';
import { companionOf, findClient, loadLldbCompanion } from './clients';
import { UsageError } from './command-line';
import { type DebugRequest, parseDebugRequest } from './debug-request';
import {
  clientEnvironment,
  hasFilesElsewhere,
  lldbTargetCommands,
  type OwnServer,
  type Service,
  startOwnServer,
} from './own-server';

async function serverFor(service: Service): Promise<OwnServer> {
  const own = await startOwnServer(service, ['inherit', 'inherit', 'inherit']);
  return own.port ? own : process.exit(1); // It has said why.
}

const portFor = async (service: Service): Promise<string | undefined> => (await serverFor(service)).port;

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

/** Each process is an inferior, and a resume is for them all, since the ranks of a job wait for each other. */
function attachCommands(pids: readonly number[]): string[] {
  const commands = pids.flatMap((pid, i) => [...(i > 0 ? ['add-inferior', `inferior ${i + 1}`] : []), `attach ${pid}`]);
  return pids.length > 1 ? [...commands, 'set schedule-multiple on', 'inferior 1'] : commands;
}

async function gdbArguments({ program, pids, core, clientArguments, loadsCompanion }: DebugRequest): Promise<string[]> {
  const [file] = program;
  const commands = [
    // Otherwise gdb gets its files through the server, as the job sees them.
    ...(pids.some(hasOwnRoot) ? [] : ['set sysroot /']),
    'set breakpoint pending on',
    ...(loadsCompanion ? [`source ${companionOf('gdb')}`] : []),
    `target ${core ? 'remote' : 'extended-remote'} :${await portFor(core ? { core } : 'any program')}`,
    ...(file
      ? [...previewCommands(file), `set remote exec-file ${file.includes('/') ? absolutePath(file) : file}`]
      : []),
    ...attachCommands(pids),
  ];
  return [
    '-q',
    ...commands.flatMap((command) => ['-ex', command]),
    ...clientArguments,
    ...(file ? ['--args', ...program] : []),
  ];
}

async function lldbArguments({
  program,
  pids,
  core,
  clientArguments,
  loadsCompanion,
}: DebugRequest): Promise<string[]> {
  const commands = loadsCompanion ? [loadLldbCompanion()] : [];
  const dump = core && (await serverFor({ core }));
  if (dump) commands.push(`gdb-remote 127.0.0.1:${dump.port}`);
  for (const pid of pids) {
    if (hasFilesElsewhere(pid))
      commands.push(...lldbTargetCommands(pid), `gdb-remote 127.0.0.1:${await portFor({ pid })}`);
    else
      commands.push(
        ...(pids.length > 1 ? [`target create -p host /proc/${pid}/exe`] : []),
        `process attach --pid ${pid}`,
      );
  }
  return [
    ...commands.flatMap((command) => ['-o', command]),
    ...clientArguments,
    '--',
    ...(dump?.executable ? [dump.executable] : program),
  ];
}

/** Returns the client's exit status. */
export async function debug(args: string[]): Promise<number> {
  const request = parseDebugRequest(args);
  const notInstalled = new UsageError(`${request.client} is not installed; name another client with --with`);
  const client = findClient(request.client);
  if (!client) throw notInstalled;
  const isLldb = basename(client).includes('lldb');
  if (isLldb && request.program.some((argument) => argument.includes('\n'))) {
    throw new UsageError('lldb would take what follows a newline in an argument for a command; use gdb');
  }
  const clientArguments = await (isLldb ? lldbArguments : gdbArguments)(request);
  // Ctrl-C is for the client.
  process.removeAllListeners('SIGINT').on('SIGINT', () => {});
  try {
    const [status] = await once(
      spawnWithBytes([client, ...clientArguments], clientEnvironment(), { stdio: 'inherit' }),
      'exit',
    );
    return status ?? 1;
  } catch (error) {
    throw errnoOf(error) === 'ENOENT' ? notInstalled : error;
  }
}
