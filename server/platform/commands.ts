// Shell commands, and programs that nobody debugs.
import type { ChildProcess, StdioOptions } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, closeSync, constants, openSync } from 'node:fs';
import { constants as os } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { encodeOsText } from '../../bytes/os-text';
import { absolutePath } from '../../bytes/paths';
import { inheritedEnvironment } from '../host/inherited-state';
import { spawnWithBytes } from '../host/spawn-bytes';
import type { ShellResult } from '../target/platform';
import type { LaunchSettings } from '../target/target';

/** What a command prints beyond this is dropped. */
const MAX_OUTPUT = 8 << 20;
const MAX_TIMER_MS = 2 ** 31 - 1;

/** In a session of its own. The shell changes the directory, since Node cannot name one that is not UTF-8. */
function spawnIn(
  directory: string,
  [script, ...words]: readonly [string, ...string[]],
  changes: LaunchSettings['environment'],
  stdio: StdioOptions,
): ChildProcess {
  const argv = ['/bin/sh', '-c', `cd -- "$1" || exit; shift; ${script}`, 'sh', directory, ...words] as const;
  return spawnWithBytes(argv, new Map([...inheritedEnvironment(), ...changes]), { stdio, detached: true });
}

export async function runShell(
  command: string,
  directory: string,
  seconds = Infinity,
): Promise<ShellResult | undefined> {
  const child = spawnIn(directory, ['exec /bin/sh -c "$1" 2>&1', command], new Map(), ['ignore', 'pipe', 'ignore']);
  const parts: Buffer[] = [];
  let room = MAX_OUTPUT;
  child.stdout?.on('data', (part: Buffer) => {
    if (room > 0) parts.push(part.subarray(0, room));
    room -= part.length;
  });
  let isLate = false;
  const timer = setTimeout(
    () => {
      isLate = true;
      process.kill(-(child.pid as number), 'SIGKILL');
    },
    Math.min(1000 * seconds, MAX_TIMER_MS),
  );
  const [code, signal] = await once(child, 'exit').finally(() => clearTimeout(timer));
  // What it has printed is in the pipe by now. The pipe's end may never come, if it has left a program in the background.
  await nextTurn();
  await nextTurn();
  room = 0;
  const number = signal ? os.signals[signal as NodeJS.Signals] : 0;
  return isLate ? undefined : { code: code ?? 128 + number, signal: number, output: Buffer.concat(parts) };
}

export async function startProgram(
  argv: readonly string[],
  directory: string,
  settings: LaunchSettings,
): Promise<ChildProcess> {
  const [program = ''] = argv;
  const { O_RDONLY, O_WRONLY, O_CREAT, O_TRUNC, O_NOCTTY, X_OK } = constants;
  // The shell would fail only after the pid has been given out.
  if (program.includes('/')) accessSync(encodeOsText(absolutePath(directory, program)), X_OK);
  const files = new Map<string, number>();
  const open = (fd: number): number | 'ignore' | 'inherit' => {
    const path = settings.stdio[fd];
    if (!path) return fd === 0 ? 'ignore' : 'inherit';
    // Output and errors to one file share one position.
    const [key, flags] = fd === 0 ? [`<${path}`, O_RDONLY] : [`>${path}`, O_WRONLY | O_CREAT | O_TRUNC];
    files.set(key, files.get(key) ?? openSync(encodeOsText(absolutePath(directory, path)), flags | O_NOCTTY));
    return files.get(key) as number;
  };
  try {
    const child = spawnIn(directory, ['exec "$@"', ...argv], settings.environment, [0, 1, 2].map(open));
    await once(child, 'spawn');
    return child;
  } finally {
    for (const fd of files.values()) closeSync(fd);
  }
}
