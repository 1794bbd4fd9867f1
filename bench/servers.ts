// Starts the servers under comparison.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Readable } from 'node:stream';

export const OURS: string = resolve('dist/accel-server');
export const GDBSERVER = 'gdbserver';
export const LLDB_SERVER = '/usr/lib/llvm-22/bin/lldb-server';

export interface Started {
  /** A port, or a path. */
  readonly address: string;
  readonly pid: number;
  stop(): Promise<unknown>;
}

export function firstMatch(stream: Readable, pattern: RegExp): Promise<string> {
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
export async function startServer(
  server: string,
  form: 'gdb' | 'lldb',
  subject: readonly string[] | number,
  path?: string,
): Promise<Started> {
  const args = [...(form === 'gdb' ? ['--once'] : ['gdbserver', '--pipe', '3']), path ?? '127.0.0.1:0'];
  const rest =
    typeof subject === 'number' ? ['--attach', String(subject)] : [...(form === 'gdb' ? [] : ['--']), ...subject];
  const process = spawn(server, [...args, ...rest], { stdio: ['ignore', 'ignore', 'pipe', 'pipe'] });
  const exited = once(process, 'exit');
  process.stderr?.resume();
  const ready = form === 'lldb' ? /^(.*)\0/ : path ? /(created)/ : /Listening on port (\d+)\n/;
  const port = await firstMatch(process.stdio[form === 'gdb' ? 2 : 3] as Readable, ready);
  // Ours is a launcher, whose child does the work.
  const pid = Number(
    server === OURS ? readFileSync(`/proc/${process.pid}/task/${process.pid}/children`, 'latin1') : process.pid,
  );
  return { address: path ?? port, pid, stop: () => Promise.all([process.kill('SIGKILL'), exited]) };
}
