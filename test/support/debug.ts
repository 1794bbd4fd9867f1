import { run } from './child';
import { SERVER } from './paths';

/** The output of `accel-server debug` for these commands. `args` name the program, the processes or the dump. */
export async function debugInBatch(
  client: 'gdb' | 'lldb',
  args: readonly string[],
  commands: readonly string[],
  env = {},
) {
  const [batch, option] =
    client === 'gdb'
      ? [['-nx', '-batch'], '-ex']
      : [['--no-lldbinit', '-b', '-o', 'settings set auto-confirm true'], '-o'];
  const options = ['--with', client, ...batch, ...commands.flatMap((command) => [option, command])];
  return (await run(['sh', '-c', 'exec "$@" 2>&1', 'sh', SERVER, 'debug', ...options, ...args], { env })).output;
}
