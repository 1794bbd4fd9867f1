// Device work, on the mock accelerator, which no peer can debug.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type ClientName, type Script, timeScript } from './clients';
import { KERNELS, LAUNCH, MODULES, OTHER_KERNELS } from './programs';
import { expecting, type Row } from './row';

const BLOCK = 1024;
const launchOf = (kernel: string, lanes: number): string[] => [
  LAUNCH,
  KERNELS,
  kernel,
  String(Math.ceil(lanes / BLOCK)),
  String(BLOCK),
];
const lineOf = (mark: string): number =>
  readFileSync('test/programs/kernels.c', 'utf8')
    .split('\n')
    .findIndex((line) => line.endsWith(`@${mark}`)) + 1;
const monitor = (client: ClientName, command: string): string =>
  `${client === 'gdb' ? '' : 'process plugin packet '}monitor ${command}`;
const pending = (client: ClientName): string[] => (client === 'gdb' ? ['set breakpoint pending on'] : []);

function rows(
  name: string,
  size: number | undefined,
  time: (client: ClientName, server: string, n: number) => Promise<number>,
): Row[] {
  return (['gdb', 'lldb'] as const).map((through) => ({
    name,
    size,
    through,
    peers: [],
    time: (server, n) => time(through, server, n),
  }));
}

function scripted(name: string, size: number | undefined, script: (client: ClientName, n: number) => Script): Row[] {
  return rows(name, size, (client, server, n) => timeScript(client, server, script(client, n)));
}

/** Attaches to a kernel that spins with this many lanes resident, which must then finish with the right result. */
async function onSpinningJob(
  client: ClientName,
  server: string,
  lanes: number,
  script: Omit<Script, 'command'>,
): Promise<number> {
  const [program = '', ...args] = launchOf('spin', lanes);
  const job = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  try {
    await once(job.stdout, 'data');
    const took = await timeScript(client, server, { ...script, command: [program], attach: job.pid });
    job.stdin.end('\n');
    expecting('status 0')(String(await once(job.stdout, 'data')));
    return took;
  } finally {
    job.kill('SIGKILL');
  }
}

const resident = (n: number): number => Math.ceil(n / BLOCK) * BLOCK;

export const DEVICE_ROWS: readonly Row[] = [
  ...scripted('Device: run to a kernel breakpoint', undefined, (client) => ({
    command: launchOf('fill', BLOCK),
    before: [...pending(client), 'b fill'],
    timed: ['continue', 'bt'],
    check: expecting('fill block(0,0,0)'),
  })),
  ...scripted('Device: a condition that holds for the last of many lanes', 104_448, (client, n) => ({
    command: launchOf('fill', n),
    before:
      client === 'gdb'
        ? [...pending(client), `b kernels.c:${lineOf('fill')} if id == ${resident(n) - 1}`]
        : [
            `b kernels.c:${lineOf('fill')}`,
            monitor(client, `filter blockIdx.x * ${BLOCK} + threadIdx.x == ${resident(n) - 1}`),
          ],
    timed: ['continue'],
    check: expecting(`block(${resident(n) / BLOCK - 1},0,0) thread(${BLOCK - 1},0,0)`),
  })),
  ...rows('Device: attach, `where` and detach, among lanes', 26_624, (client, server, n) =>
    onSpinningJob(client, server, n, {
      timed: [monitor(client, 'where'), 'detach'],
      timesConnecting: true,
      check: expecting(`${resident(n)} lanes`),
    }),
  ),
  ...rows('Device: `stepi` and list threads, among lanes', 26_624, (client, server, n) =>
    onSpinningJob(client, server, n, {
      before: [client === 'gdb' ? 'thread 2' : 'thread select 2'],
      timed: ['stepi', client === 'gdb' ? 'info threads' : 'thread list'],
      after: ['detach'],
      check: expecting('spin block('),
    }),
  ),
  ...scripted('Device: a breakpoint in the last of many modules', 200, (client, n) => ({
    command: [MODULES, OTHER_KERNELS, 'many', String(n), KERNELS],
    before: [...pending(client), `b kernels.c:${lineOf('fill')}`],
    timed: ['continue'],
    check: expecting('fill block(0,0,0)'),
  })),
];
