// Times one piece of work through gdb or lldb.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { type LinkName, openLink } from './links';

export type ClientName = 'gdb' | 'lldb';

export interface Script {
  readonly command: readonly string[];
  readonly before?: readonly string[];
  /** Without it the whole run is timed, with the start of the server. The client starts it, unless gdb is given a link. */
  readonly timed?: readonly string[];
  readonly after?: readonly string[];
  readonly attach?: number;
  readonly timesConnecting?: boolean;
  /** Loopback TCP by default. */
  readonly link?: LinkName;
  /** Gives the number of the client's packets over a slow link, in place of the time. */
  readonly countsPackets?: boolean;
  /** Throws if the result is wrong. */
  check(output: string): void;
}

const run = promisify(execFile);
const CLOCK = "print('@clock', __import__('time').monotonic())";

async function runClient(
  client: ClientName,
  program: string,
  lines: readonly string[],
  server?: string,
): Promise<string> {
  // Reading the C library's separate debug information would dwarf all else.
  const args =
    client === 'gdb'
      ? ['-q', '-nx', '-batch', '-iex', 'set debug-file-directory', ...lines.flatMap((line) => ['-ex', line])]
      : [
          '--no-lldbinit',
          '--batch',
          '-O',
          'settings set symbols.enable-external-lookup false',
          ...lines.flatMap((line) => ['-o', line]),
        ];
  const env = { ...process.env, DEBUGINFOD_URLS: '', LLDB_DEBUGSERVER_PATH: server };
  const { stdout, stderr } = await run(client === 'gdb' ? 'gdb' : 'lldb-22', [...args, program], {
    env,
    maxBuffer: 1 << 28,
  });
  return stdout + stderr;
}

async function timeWhole(client: ClientName, server: string, script: Script): Promise<number> {
  const { command, before = [], check } = script;
  const [program = '', ...args] = command;
  const begun = performance.now();
  const link = client === 'gdb' ? await openLink(script.link ?? 'stdio', server, client, command) : undefined;
  const start = link
    ? ['set sysroot /', `target remote ${link.address}`]
    : [`settings set target.run-args ${args.join(' ')}`];
  const lines = client === 'gdb' ? before : before.with(before.indexOf('continue'), 'run');
  const output = await runClient(client, program, [...start, ...lines], server);
  const took = performance.now() - begun;
  await link?.close();
  check(output);
  return took;
}

export async function timeScript(client: ClientName, server: string, script: Script): Promise<number> {
  const { command, before = [], timed, after = [] } = script;
  if (!timed) return timeWhole(client, server, script);
  const link = await openLink(script.link ?? 'tcp', server, client, script.attach ?? command);
  try {
    const connect =
      client === 'gdb'
        ? ['set sysroot /', `target remote ${link.address}`]
        : [`process connect --plugin gdb-remote ${link.address}`];
    const clock = `${client === 'gdb' ? 'python' : 'script'} ${CLOCK}`;
    const head = script.timesConnecting ? [clock, ...connect, ...before] : [...connect, ...before, clock];
    const output = await runClient(client, command[0] ?? '', [...head, ...timed, clock, ...after]);
    script.check(output);
    const [from = Number.NaN, to = Number.NaN] = Array.from(output.matchAll(/^@clock (.*)/gm), (match) =>
      Number(match[1]),
    );
    return script.countsPackets ? (link.packets?.() ?? Number.NaN) : 1000 * (to - from);
  } finally {
    await link.close();
  }
}
