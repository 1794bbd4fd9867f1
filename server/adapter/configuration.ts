// An editor's launch or attach configuration, as lldb-dap's, with whatever server that needs.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { loadLldbCompanion, quotedForLldb } from '../cli/clients';
import { hasFilesElsewhere, lldbTargetCommands, type Service, startOwnServer } from '../cli/own-server';
import { inheritedEnvironment } from '../host/inherited-state';
import { RequestFailure } from './peer';

/** All other fields are lldb-dap's, and are passed on. */
export interface Configuration {
  readonly program?: string;
  readonly cwd?: string;
  readonly stopOnEntry?: boolean;
  readonly initCommands?: readonly string[];
  readonly attachCommands?: readonly string[];
  readonly waitFor?: boolean;
  /** A process picker gives a string. */
  readonly pid?: number | string;
  /** `HOST:PORT` of a server that is listening. */
  readonly remote?: number | string;
  /** A command that serves on its standard streams, such as `ssh HOST accel-server - PROGRAM`. */
  readonly serverCommand?: readonly string[];
  readonly dump?: string;
  readonly coreFile?: string;
  readonly monitorCommands?: readonly string[];
}

export interface Start {
  readonly request: 'launch' | 'attach';
  readonly values: object;
  readonly isDump: boolean;
}

/** What lasts as long as one run of the program. */
export interface Helpers {
  /** For the words of a server that the adapter has started. */
  output(text: string): void;
  onEnd(action: () => void): void;
}

export const refusal = (format: string): RequestFailure =>
  new RequestFailure(format, { error: { id: 1, format: format.replace(/[{}]/g, ''), showUser: true } });

async function ownServer(service: Service, helpers: Helpers): Promise<{ connect: string; executable?: string }> {
  const { server, port, executable } = await startOwnServer(service, ['ignore', 'ignore', 'pipe']);
  helpers.onEnd(() => server.kill());
  const words = server.stderr?.setEncoding('utf8');
  if (!port) throw refusal(((await words?.toArray()) ?? []).join('').replace(/\nExiting\n$/, ''));
  words?.on('data', (text: string) => helpers.output(text.replace(/^(Listening on|Remote debugging).*\n/gm, '')));
  return { connect: `gdb-remote 127.0.0.1:${port}`, executable };
}

/** lldb cannot use a pipe, so it gets a socket in a directory that is this user's alone. */
async function pipedServer(
  [file = '', ...args]: readonly string[],
  cwd: string | undefined,
  helpers: Helpers,
): Promise<string> {
  const server = spawn(file, args, { cwd, env: Object.fromEntries(inheritedEnvironment()) });
  await once(server, 'spawn').catch((error: Error) => Promise.reject(refusal(`cannot run ${file}: ${error.message}`)));
  server.stderr.setEncoding('utf8').on('data', helpers.output);
  const directory = mkdtempSync(join(tmpdir(), 'accel-server-'));
  const listener = createServer((socket) => {
    for (const stream of [socket, server.stdin]) stream.on('error', () => socket.destroy());
    socket.pipe(server.stdin);
    server.stdout.pipe(socket);
  });
  helpers.onEnd(() => {
    // At the end of its input a server cleans up and exits, on whatever machine.
    server.stdin.end();
    listener.close();
    rmSync(directory, { recursive: true, force: true });
  });
  await once(listener.listen(join(directory, 'server')), 'listening');
  return `process connect --plugin gdb-remote ${quotedForLldb(`unix-connect://${directory}/server`)}`;
}

function remoteAddress(remote: number | string): string {
  const address = String(remote).replace(/^:?(\d+)$/, '127.0.0.1:$1');
  if (!/^([\w.-]+|\[[\da-f:]+\]):\d+$/i.test(address)) throw refusal(`"remote" must be HOST:PORT, not ${remote}`);
  return address;
}

function checkLists(configuration: Configuration): void {
  for (const name of ['serverCommand', 'monitorCommands', 'initCommands'] as const) {
    const list: unknown = configuration[name] ?? [];
    if (!Array.isArray(list) || list.some((each) => typeof each !== 'string'))
      throw refusal(`"${name}" must be a list of strings`);
  }
}

export async function prepareStart(
  request: Start['request'],
  configuration: Configuration,
  helpers: Helpers,
): Promise<Start> {
  checkLists(configuration);
  const { pid: pidText, remote, serverCommand, coreFile, dump = coreFile, monitorCommands: _, ...rest } = configuration;
  const { program, cwd } = rest;
  if ([pidText, remote, serverCommand, dump].filter((each) => each !== undefined).length > 1)
    throw refusal('give only one of "pid", "remote", "serverCommand" and "dump"');
  // A command after `?` shows only if it fails.
  const initCommands = [`?${loadLldbCompanion()}`, ...(rest.initCommands ?? [])];
  const values = { enableAutoVariableSummaries: true, ...rest, initCommands };
  const attachBy = (commands: string[], more = {}): Start => ({
    request: 'attach',
    values: { ...values, attachCommands: commands.map((command) => `?!${command}`), ...more },
    isDump: dump !== undefined,
  });
  if (dump !== undefined) {
    const exe = program && resolve(cwd ?? '', program);
    const { connect, executable } = await ownServer(
      { core: [resolve(cwd ?? '', dump), ...(exe ? ['--exe', exe] : [])] },
      helpers,
    );
    return attachBy([connect], { program: executable, stopOnEntry: true });
  }
  if (serverCommand) return attachBy([await pipedServer(serverCommand, cwd, helpers)]);
  if (remote !== undefined) return attachBy([`gdb-remote ${remoteAddress(remote)}`]);
  if (pidText === undefined) return { request, values, isDump: false };
  if (!/^[1-9]\d*$/.test(String(pidText))) throw refusal(`"pid" must be a process id, not ${JSON.stringify(pidText)}`);
  const pid = Number(pidText);
  if (!hasFilesElsewhere(pid)) return { request: 'attach', values: { ...values, pid }, isDump: false };
  return attachBy([...lldbTargetCommands(pid), (await ownServer({ pid }, helpers)).connect], { program: undefined });
}
