// Starts the servers under comparison, and links with a delay.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { resolve } from 'node:path';
import type { Readable } from 'node:stream';

export const OURS: string = resolve('dist/accel-server');
export const GDBSERVER = 'gdbserver';
export const LLDB_SERVER = '/usr/lib/llvm-22/bin/lldb-server';

export interface Listening {
  readonly port: number;
  readonly process: ChildProcess;
  stop(): Promise<unknown>;
}

function firstMatch(stream: Readable, pattern: RegExp): Promise<string> {
  let text = '';
  return new Promise((found, failed) => {
    stream.on('end', () => failed(new Error(`the server ended with: ${text}`)));
    stream.on('data', (chunk) => {
      text += chunk;
      const match = pattern.exec(text);
      if (match) found(match[1] as string);
    });
  });
}

/** `subject` is a command, or the pid to attach to. */
export async function listen(
  server: string,
  form: 'gdb' | 'lldb',
  subject: readonly string[] | number,
): Promise<Listening> {
  const args = form === 'gdb' ? ['--once', '127.0.0.1:0'] : ['gdbserver', '--pipe', '3', '127.0.0.1:0'];
  const rest =
    typeof subject === 'number' ? ['--attach', String(subject)] : [...(form === 'gdb' ? [] : ['--']), ...subject];
  const process = spawn(server, [...args, ...rest], { stdio: ['ignore', 'ignore', 'pipe', 'pipe'] });
  const exited = once(process, 'exit');
  process.stderr?.resume();
  const port = await firstMatch(
    process.stdio[form === 'gdb' ? 2 : 3] as Readable,
    /(?:^|Listening on port )(\d+)[\0\n]/,
  );
  return { port: Number(port), process, stop: () => Promise.all([process.kill('SIGTERM'), exited]) };
}

/** A port that leads to `port`, for one connection, with this round-trip time. */
export async function slowLink(port: number, roundTripMs: number): Promise<number> {
  const carry = (from: Socket, to: Socket): void => {
    from.setNoDelay().on('error', () => to.destroy());
    from.on('data', (chunk) => setTimeout(() => to.write(chunk), roundTripMs / 2));
    from.on('end', () => setTimeout(() => to.end(), roundTripMs / 2));
  };
  const link = createServer((client) => {
    const server = connect(port, '127.0.0.1');
    carry(client, server);
    carry(server, client);
    link.close();
  }).listen(0, '127.0.0.1');
  await once(link, 'listening');
  return (link.address() as AddressInfo).port;
}
