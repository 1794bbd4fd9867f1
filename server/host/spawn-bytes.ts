// Node gives a child only arguments and variables that are UTF-8. Others go through the launcher, escaped.
import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { encodeOsText, isUtf8Text } from '../../bytes/os-text';
import { builtFile } from '../../native/load-addon';

const percentEscaped = (text: string): string => encodeOsText(text).toString('hex').replace(/../g, '%$&');

export function spawnWithBytes(
  argv: readonly [string, ...string[]],
  environment: ReadonlyMap<string, string | undefined>,
  options: Pick<SpawnOptions, 'stdio' | 'detached' | 'cwd'>,
): ChildProcess {
  const variables = [...environment].flatMap(([name, value]) => (value === undefined ? [] : [[name, value] as const]));
  if ([...argv, ...variables.flat()].every(isUtf8Text)) {
    return spawn(argv[0], argv.slice(1), { env: Object.fromEntries(variables), ...options });
  }
  const env = Object.fromEntries(variables.map((pair) => pair.map(percentEscaped)));
  return spawn(builtFile('accel-server'), ['--run-escaped', ...argv.map(percentEscaped)], { env, ...options });
}
