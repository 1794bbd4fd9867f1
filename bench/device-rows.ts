// Device work, on the mock accelerator, which no peer can debug.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { lineOf } from '../test/support/programs';
import { type ClientName, type Script, timeScript } from './clients';
import { DUMP_ROWS } from './cuda-dump';
import { CUDA_ROWS } from './cuda-rows';
import { rowsOfFigures } from './figures';

import { BLOCK, count, FILL_LINE, FOUND, GRID_LANES, LAST_HALF, launchOf, ONE_RESIDENT, RESIDENT_LANES } from './lanes';
import { INLINED_KERNELS, KERNELS, LAUNCH, MODULES, OTHER_KERNELS } from './programs';

import { expecting, type Row } from './row';

const FILL = `kernels.c:${FILL_LINE}`;

/** `cpu` is that of all the server's threads, in ms, and includes its spinning for the client's next packet. */
type Figures = Record<'wall' | 'cpu' | 'megabytes', number>;
const COMPANION = { gdb: 'source companions/accel_gdb.py', lldb: 'command script import companions/accel_lldb.py' };
const WALL = { wall: '' };
const CPU = { cpu: ", the server's CPU time" };
const MEMORY = { megabytes: ", the server's peak memory in MB" };

const monitor = (client: ClientName, command: string): string =>
  `${client === 'gdb' ? '' : 'process plugin packet '}monitor ${command}`;
const breakAt = (client: ClientName, place: string): string[] => [
  ...(client === 'gdb' ? ['set breakpoint pending on'] : []),
  `b ${place}`,
];

/** A command that prints what the server, which is the program's tracer, has used so far. */
function usage(client: ClientName): string {
  const pid = client === 'gdb' ? 'gdb.selected_inferior().pid' : 'lldb.process.id';
  const lines = [
    'import glob, re',
    `field = lambda pid, name: re.search(name + r':\\s*(\\d+)', open(f'/proc/{pid}/status').read())[1]`,
    `server = field(${pid}, 'TracerPid')`,
    `times = [int(open(path).read().split()[0]) for path in glob.glob(f'/proc/{server}/task/*/schedstat')]`,
    `print('@usage', sum(times), field(server, 'VmHWM'))`,
  ];
  return `${client === 'gdb' ? 'python' : 'script'} ${lines.join('; ')}`;
}

async function measure(client: ClientName, server: string, script: Script): Promise<Figures> {
  let samples: number[][] = [];
  const wall = await timeScript(client, server, {
    ...script,
    before: [...(script.before ?? []), usage(client)],
    after: [usage(client), ...(script.after ?? [])],
    check(output) {
      script.check(output);
      samples = Array.from(output.matchAll(/^@usage (\d+) (\d+)/gm), (match) => match.slice(1).map(Number));
    },
  });
  const [[from = Number.NaN] = [], [to = Number.NaN, kilobytes = Number.NaN] = []] = samples;
  return { wall, cpu: (to - from) / 1e6, megabytes: kilobytes / 1024 };
}

function rows(
  name: string,
  figures: Partial<Record<keyof Figures, string>>,
  run: (client: ClientName, server: string) => Promise<Figures>,
): Row[] {
  return (['gdb', 'lldb'] as const).flatMap((through) =>
    rowsOfFigures({ name: `Device: ${name}`, through, peers: [] }, figures, (server) => run(through, server)),
  );
}

const scripted = (name: string, figures: Parameters<typeof rows>[1], script: (client: ClientName) => Script): Row[] =>
  rows(name, figures, (client, server) => measure(client, server, script(client)));

/** From the server's start to the client's end. The job must then finish with the right result. */
async function attachAndLeave(client: ClientName, server: string): Promise<Figures> {
  const [program = '', ...args] = launchOf('spin', RESIDENT_LANES);
  const job = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  try {
    await once(job.stdout, 'data');
    const start = performance.now();
    const figures = await measure(client, server, {
      command: [program],
      attach: job.pid,
      timed: [monitor(client, 'where')],
      after: ['detach'],
      check: expecting(
        /^270336 lanes\n {2}await kernels.c:\d+\n {2}spin kernels.c:\d+\n/m,
        'block (0,0,0)-(263,0,0) thread (0,0,0)-(1023,0,0)',
      ),
    });
    const wall = performance.now() - start;
    job.stdin.end('\n');
    expecting(`status 0, sum ${2 * RESIDENT_LANES}\n`)(String(await once(job.stdout, 'data')));
    return { ...figures, wall };
  } finally {
    job.kill('SIGKILL');
  }
}

/** Every wave of a full device has hit the breakpoint, so the list of threads is as long as it gets. */
function amongHits(client: ClientName, timed: string, ...results: (string | RegExp)[]): Script {
  return {
    command: launchOf('fill', RESIDENT_LANES),
    before: [...breakAt(client, 'fill'), 'continue'],
    timed: [timed],
    after: [monitor(client, 'kernels')],
    check: expecting('264 of 264 blocks resident', ...results),
  };
}

const manyModules = (modules: number): Row[] =>
  rows(
    `a breakpoint in the last of ${count(modules)} modules`,
    { ...WALL, cpu: ", the server's CPU time for each, in microseconds", ...MEMORY },
    async (client, server) => {
      const figures = await measure(client, server, {
        command: [MODULES, OTHER_KERNELS, 'many', String(modules - 1), KERNELS],
        before: breakAt(client, FILL),
        timed: ['continue'],
        after: ['b dot'],
        check: expecting('fill block(0,0,0) thread(0,0,0)', `${modules - 1} locations`),
      });
      return { ...figures, cpu: (1000 * figures.cpu) / modules };
    },
  );

const NO_DEBUGGER = 'no debugger';
const reloads = (['gdb', 'lldb'] as const).map(
  (through): Row => ({
    name: 'Device: load a module, run its kernel and unload it',
    through,
    size: 100,
    peers: [NO_DEBUGGER],
    async time(server, size) {
      const command = [MODULES, KERNELS, 'reload', String(size)];
      if (server !== NO_DEBUGGER)
        return timeScript(through, server, {
          command,
          timed: ['continue'],
          check: expecting(/exited (normally|with status = 0)/),
        });
      const start = performance.now();
      expecting(`${size} good`)(execFileSync(MODULES, command.slice(1), { encoding: 'utf8' }));
      return performance.now() - start;
    },
  }),
);

const inlinedRows = rowsOfFigures(
  { name: 'Device: `next` over 8,000 inlined instructions', through: 'gdb', peers: [] },
  { wall: '', requests: ', in step requests' },
  async (server) => {
    let requests = Number.NaN;
    const wall = await timeScript('gdb', server, {
      command: [LAUNCH, INLINED_KERNELS, 'churning', '1', '32'],
      before: [
        ...breakAt('gdb', `inlined.c:${lineOf('inlined.c', 'call')}`),
        'continue',
        'delete',
        'set debug remote 1',
      ],
      timed: ['next'],
      check(output) {
        expecting('@after')(output);
        requests = output.match(/\$vCont;[sr]/g)?.length ?? 0;
      },
    });
    return { wall, requests };
  },
);

export const DEVICE_ROWS: readonly Row[] = [
  ...scripted('run to a kernel breakpoint', WALL, (client) => ({
    command: launchOf('fill', BLOCK),
    before: breakAt(client, 'fill'),
    timed: ['continue', 'bt'],
    check: expecting('fill block(0,0,0)'),
  })),
  ...scripted(
    `a condition that holds for the last of ${count(GRID_LANES)} lanes`,
    { ...WALL, ...MEMORY },
    (client) => ({
      command: launchOf('fill', GRID_LANES),
      before:
        client === 'gdb'
          ? breakAt(client, `${FILL} if id == ${GRID_LANES - 1}`)
          : [
              ...breakAt(client, FILL),
              monitor(client, `filter blockIdx.x * ${BLOCK} + threadIdx.x == ${GRID_LANES - 1}`),
            ],
      timed: ['continue'],
      after: ['p id + 1'],
      check: expecting('block(1023,0,0) thread(1023,0,0)', ` ${GRID_LANES}\n`),
    }),
  ),
  ...scripted(
    `a float condition for the last of ${count(GRID_LANES)} lanes, with the companion`,
    { ...WALL, ...CPU },
    (client) => ({
      command: launchOf('fill', GRID_LANES),
      before:
        client === 'gdb'
          ? [COMPANION.gdb, ...breakAt(client, `${FILL} if ${LAST_HALF}`)]
          : [COMPANION.lldb, `breakpoint set -y ${FILL} -c '${LAST_HALF}'`],
      timed: ['continue'],
      check: expecting('block(1023,0,0) thread(1023,0,0)'),
    }),
  ),
  ...scripted(`\`find\` among ${count(RESIDENT_LANES)} lanes`, { ...WALL, ...CPU }, (client) => ({
    command: launchOf('fill', RESIDENT_LANES),
    before: [COMPANION[client], ...breakAt(client, FILL), 'continue'],
    timed: [`lanes if ${ONE_RESIDENT}`],
    check: expecting(...FOUND),
  })),
  ...scripted(
    `\`find\` among ${count(RESIDENT_LANES)} lanes, of a caller's variable`,
    { ...WALL, ...CPU },
    (client) => ({
      command: launchOf('spin', RESIDENT_LANES),
      before: [COMPANION[client], ...breakAt(client, 'await'), 'continue'],
      timed: ['lanes if id == 200001'],
      check: expecting(...FOUND),
    }),
  ),
  ...rows(`attach, \`where\` and detach among ${count(RESIDENT_LANES)} lanes`, { ...WALL, ...MEMORY }, attachAndLeave),
  ...scripted(`\`next\` among ${count(RESIDENT_LANES)} lanes`, { ...WALL, ...CPU }, (client) =>
    amongHits(client, 'next', /^(-> )?\d+\s+float half/m),
  ),
  ...scripted(`list threads among ${count(RESIDENT_LANES)} lanes`, { ...WALL, ...CPU, ...MEMORY }, (client) =>
    amongHits(client, client === 'gdb' ? 'info threads' : 'thread list', 'fill block(7,0,0) thread(992,0,0)'),
  ),
  ...manyModules(200),
  ...manyModules(2000),
  ...reloads,
  ...inlinedRows,
  ...DUMP_ROWS,
  ...CUDA_ROWS,
];
