// Shell commands, and programs that nobody debugs.
import type { ChildProcess, StdioOptions } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, closeSync, constants, openSync } from 'node:fs';
import { Socket } from 'node:net';
import { constants as os } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { encodeOsText } from '../../bytes/os-text';
import { absolutePath } from '../../bytes/paths';
import { native } from '../../native/host-addon';
import { inheritedEnvironment } from '../host/inherited-state';
import { spawnWithBytes } from '../host/spawn-bytes';
import { unlessSystemRefuses } from '../target/errors';
import type { ShellResult } from '../target/platform';
import type { LaunchSettings } from '../target/target';

/** What a command prints beyond this is dropped. */
const MAX_OUTPUT = 8 << 20;
const MAX_TIMER_MS = 2 ** 31 - 1;

/** In a session of its own. */
async function spawnIn(
  directory: string,
  argv: readonly [string, ...string[]],
  changes: LaunchSettings['environment'],
  stdio: StdioOptions,
): Promise<ChildProcess> {
  // Node cannot name a directory that is not UTF-8.
  const fd = openSync(encodeOsText(directory), constants.O_DIRECTORY);
  try {
    const environment = new Map([...inheritedEnvironment().set('PWD', directory), ...changes]);
    const child = spawnWithBytes(argv, environment, { stdio, detached: true, cwd: `/proc/self/fd/${fd}` });
    await once(child, 'spawn');
    return child;
  } finally {
    closeSync(fd);
  }
}

/** Undefined if the command had to be killed: for its time, or since it was `calledOff`. */
export async function runShell(
  command: string,
  directory: string,
  calledOff: AbortSignal,
  seconds = Infinity,
): Promise<ShellResult | undefined> {
  const { reading, writing } = native.openPipe();
  const parts: Buffer[] = [];
  let room = MAX_OUTPUT;
  new Socket({ fd: reading, writable: false }).on('data', (part: Buffer) => {
    if (room > 0) parts.push(part.subarray(0, room));
    room -= part.length;
  });
  const started = spawnIn(directory, ['/bin/sh', '-c', command], new Map(), ['ignore', writing, writing]);
  const child = await started.finally(() => closeSync(writing));
  let isKilled = false;
  const kill = (): void => {
    isKilled = true;
    unlessSystemRefuses(() => process.kill(-(child.pid as number), 'SIGKILL'));
  };
  const timer = setTimeout(kill, Math.min(1000 * seconds, MAX_TIMER_MS));
  calledOff.addEventListener('abort', kill);
  const [code, signal] = await once(child, 'exit');
  clearTimeout(timer);
  calledOff.removeEventListener('abort', kill);
  // What it has printed is in the pipe by now. The pipe's end may never come, if it has left a program in the background.
  await nextTurn();
  await nextTurn();
  room = 0;
  const number = signal ? os.signals[signal as NodeJS.Signals] : 0;
  return isKilled ? undefined : { code: code ?? 128 + number, signal: number, output: Buffer.concat(parts) };
}

export async function startProgram(
  argv: readonly string[],
  directory: string,
  settings: LaunchSettings,
): Promise<ChildProcess> {
  const [program = '', ...args] = argv;
  const { O_RDONLY, O_WRONLY, O_CREAT, O_TRUNC, O_NOCTTY, O_NONBLOCK, X_OK } = constants;
  // Where a word is not UTF-8, the start would fail only after the pid has been given out.
  if (program.includes('/')) accessSync(encodeOsText(absolutePath(directory, program)), X_OK);
  const files = new Map<string, number>();
  const open = (fd: number): number | 'ignore' | 'inherit' => {
    const path = settings.stdio[fd];
    if (!path) return fd === 0 ? 'ignore' : 'inherit';
    // Output and errors to one file share one position.
    const [key, flags] = fd === 0 ? [`<${path}`, O_RDONLY] : [`>${path}`, O_WRONLY | O_CREAT | O_TRUNC];
    // A FIFO must not hold up the platform. The program gets the descriptor as a blocking one.
    const name = encodeOsText(absolutePath(directory, path));
    files.set(key, files.get(key) ?? openSync(name, flags | O_NOCTTY | O_NONBLOCK));
    return files.get(key) as number;
  };
  try {
    return await spawnIn(directory, [program, ...args], settings.environment, [0, 1, 2].map(open));
  } finally {
    for (const fd of files.values()) closeSync(fd);
  }
}
