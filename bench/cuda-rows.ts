// Live CUDA programs on the stand-in for libcuda, beside cuda-gdb on the same stand-in.
import { KERNELS } from '../test/cuda/cubin';
import { type Scenario, standIn } from '../test/cuda/stand-in';
import { cleanUp, scratchDirectory } from '../test/support/child';
import { placeOf } from '../test/support/programs';
import { timeScript } from './clients';
import { CUDA_GDB, connecting, cpuTimeIn, hasCudaTools, libraryCubin, runGdb, TIMES, usageCommand } from './cuda-tools';
import { rowsOfFigures } from './figures';
import { expecting, type Row } from './row';

const MOVES = /^(singleStepWarp|resumeWarpsUntilPC|resumeDevice)/;
const BOUNDARY = 'boundary';

/** Runs to a mark in the kernels, and then does `commands`. Returns the calls of the driver that those have made. */
async function session(server: string, scenario: Scenario, mark: string, commands: string[], result: string) {
  const { command, calls, ...program } = standIn({ warpsPerBlock: 1, ...scenario });
  const env = { ...program.env, TMPDIR: scratchDirectory() };
  const boundary = `shell echo ${BOUNDARY} >>$STAND_IN_DIRECTORY/calls`;
  const script = [
    `break ${placeOf(KERNELS, mark)}`,
    'continue',
    'delete',
    boundary,
    ...commands,
    boundary,
    usageCommand(env.TMPDIR),
    'kill',
  ];
  const start =
    server === CUDA_GDB
      ? [`starti ${command.slice(1).join(' ')}`]
      : connecting('TCP', env.TMPDIR, (address) => `${server} ${address} ${command.join(' ')}`);
  try {
    const begun = performance.now();
    const output = await runGdb(server, [...start, ...script], command.slice(0, 1), env);
    const wall = performance.now() - begun;
    expecting(result)(output);
    const all = calls();
    return { wall, cpu: cpuTimeIn(output), calls: all.slice(all.indexOf(BOUNDARY) + 1, all.lastIndexOf(BOUNDARY)) };
  } finally {
    await cleanUp();
  }
}

const libraryCode = (typeCount: number): Scenario['code'] =>
  typeCount ? { fixture: libraryCubin('-G', typeCount), chain: ['nested', 'middle', 'leaf'] } : undefined;

const toBreakpoint = (name: string, typeCount: number, scenario: Scenario): Row[] =>
  rowsOfFigures(
    { name: `Whole: to a breakpoint in a CUDA -G cubin ${name}`, through: 'gdb', peers: [CUDA_GDB] },
    TIMES,
    async (server) => {
      const code = libraryCode(typeCount);
      const { wall, cpu } = await session(server, { ...scenario, code }, 'store', ['print bias'], '$1 = 5');
      return { wall, cpu };
    },
  );

const throughLldb = (name: string, scenario: Scenario): Row => ({
  name: `Whole: to a breakpoint in a CUDA -G cubin ${name}`,
  through: 'lldb',
  peers: [],
  async time(server) {
    const { command, env } = standIn({ warpsPerBlock: 1, ...scenario, code: libraryCode(1) });
    const before = [
      `breakpoint set -y ${placeOf(KERNELS, 'store')}`,
      'continue',
      'frame variable bias',
      'process kill',
    ];
    // lldb starts the server, which takes the stand-in's directory from its environment.
    Object.assign(process.env, env);
    try {
      return await timeScript('lldb', server, { command, before, check: expecting('bias = 5') });
    } finally {
      await cleanUp();
    }
  },
});

const next = (name: string, from: string, to: string): Row[] =>
  rowsOfFigures(
    { name: `CUDA \`next\` ${name}`, through: 'gdb', peers: [CUDA_GDB], unit: 'calls' },
    { moves: ', calls that move the GPU', all: ', all calls of the driver' },
    async (server) => {
      const { calls } = await session(server, { logsReads: true }, from, ['next', 'backtrace 1'], placeOf(KERNELS, to));
      return { moves: calls.filter((call) => MOVES.test(call)).length, all: calls.length };
    },
  );

export const CUDA_ROWS: readonly Row[] = hasCudaTools
  ? [
      ...toBreakpoint('of four small functions', 0, {}),
      ...toBreakpoint('of 15 MB, loaded at once', 1, {}),
      ...toBreakpoint('of 15 MB, in 14 lazy batches', 1, { isLazy: true, batches: 14 }),
      throughLldb('of 15 MB, loaded at once', {}),
      throughLldb('of 15 MB, in 14 lazy batches', { isLazy: true, batches: 14 }),
      ...toBreakpoint('of 130 MB, loaded at once', 10, {}),
      ...toBreakpoint('of 130 MB, in 14 lazy batches', 10, { isLazy: true, batches: 14 }),
      ...next('on a plain line', 'store', 'barrier'),
      ...next('over a small call', 'call', 'last'),
    ]
  : [];
