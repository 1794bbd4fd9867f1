// The real addon and adapter, driven by real clients, on the stand-in for libcuda.
import { readFileSync } from 'node:fs';
import { Child } from '../support/child';
import { connectGdb, connectLldb } from '../support/command-client';
import { gdbCommand } from '../support/paths';
import { reachesState } from '../support/processes';
import { placeOf } from '../support/programs';
import { withLldb } from '../support/requires';
import { startServer } from '../support/server';
import { Cubin, FIXTURES, KERNELS, OPCODES } from './cubin';
import { HEAP, STACK, WINDOWS } from './dump-writer';
import { PROGRAM, type Scenario, standIn } from './stand-in';

import { attachesAndDetaches, EXITED, interruptsFullGpu, launch, reportsFault, tour } from './stories';

const WARP_RESUME_NOT_POSSIBLE = 0x29;

describe.each(['gdb', 'lldb'])('%s', (client) => {
  test.each([
    ['eager loading', {}],
    ['lazy loading, two GPUs and CUDA 12.9', { isLazy: true, gpus: 2, driver: 575 as const }],
  ])('hits a pending breakpoint, steps across a barrier and through calls, and writes, with %s', (_, scenario) =>
    tour(client, standIn(scenario)),
  );

  test('reports a fault at the error pc, with kernel and lane', () =>
    reportsFault(client, standIn({ effect: 'fault' })));

  test.each([580, 590] as const)(
    'attaches to a spinning kernel, detaches, and attaches again, with driver %d',
    (driver) => attachesAndDetaches(client, standIn({ effect: 'spin', isLazy: true, holdsLock: true, driver })),
  );
});

test('the driver of an attached job stops waiting for a server that is killed, and takes no other', async () => {
  const { command, env } = standIn({ effect: 'spin' });
  const job = new Child(command, { env });
  await job.waitFor(/launched/);
  const server = await startServer(['--attach', ':0', String(job.pid)], { env });
  const guardians = readFileSync(`/proc/${server.pid}/task/${server.pid}/children`, 'latin1').trim().split(' ');
  process.kill(server.tracer, 'SIGKILL');
  for (const guardian of guardians) await reachesState(Number(guardian), /Z|gone/);
  const next = await startServer(['--attach', ':0', String(job.pid)], { env });
  expect(next.output.all).toContain('another debugger has, or had, the GPUs');
  const gdb = await connectGdb(next.port, command[0]);
  await gdb.transcript('(gdb) print (int) cudbgIpcFlag\n = 0');
});

test('a kernel that fills the GPU is interrupted and listed', () =>
  interruptsFullGpu(standIn({ effect: 'spin', blocks: 264, warpsPerBlock: 32 })));

test.each([13, 18].filter(gdbCommand))(
  'gdb %i finds the names of every lazy batch, from code in another',
  async (gdbVersion) => {
    const { command, env } = standIn({ isLazy: true, batches: 5, warpsPerBlock: 1 });
    const gdb = await connectGdb((await startServer([':0', ...command], { env })).port, command[0], { gdbVersion });
    await gdb.transcript(`
    (gdb) break leaf
    (gdb) continue
    Breakpoint 1, leaf
    (gdb) complete break fla
    break flat
    (gdb) info line twice_inlined
    of "...kernels.cu" starts at
    (gdb) directory ${FIXTURES}
    (gdb) list flat
    void flat
    (gdb) ptype Pair
    double weight
    (gdb) print &table
    (int (*)[4]) 0x...<table>
    (gdb) backtrace
    middle
    nested`);
  },
);

test.each([13, 18].filter(gdbCommand))(
  "gdb %i takes a -lineinfo module's own variable under lazy loading, though another module has the name",
  async (gdbVersion) => {
    const code = { fixture: 'sm90-lineinfo', chain: ['nested', 'middle', 'leaf'] };
    const { command, env } = standIn({ code, isLazy: true, batches: 5, extraModules: 1, warpsPerBlock: 1 });
    const gdb = await connectGdb((await startServer([':0', ...command], { env })).port, command[0], { gdbVersion });
    await gdb.transcript('(gdb) break leaf\n(gdb) continue\nBreakpoint 1');
    const address = BigInt(/0x\w+/.exec(await gdb.command('print &table'))?.[0] ?? 0);
    const { data } = new Cubin(code.fixture);
    expect(data.some((each) => address >= each.address && address - each.address < each.bytes.length)).toBe(true);
    await gdb.transcript('(gdb) print sizeof table\n= 16');
  },
);

test('in the separate view a second client debugs the GPU', async () => {
  const { command, env } = standIn({ isLazy: true });
  const server = await startServer(['--device-view', 'separate', ':0', ...command], { env });
  const host = await connectGdb(server.port, command[0]);
  await host.transcript('(gdb) continue\nStand-in GPU is ready');
  const device = await connectGdb(server.port, command[0]);
  await device.command(`break ${placeOf(KERNELS, 'inlined')}`);
  const stop = device.command('continue');
  void host.command('continue').catch(() => {});
  expect(await stop).toMatch(/hit Breakpoint 1\S* inlined/);
});

withLldb(23)('lldb 23 opens the GPU as a second target by itself', async () => {
  const { command, env } = standIn();
  const server = await startServer(['--device-view', 'separate', ':0', ...command], { env });
  const lldb = await connectLldb(server.port, command[0], 23);
  await lldb.transcript(`
    (lldb) continue
    Stand-in GPU (idle)
    (lldb) b ${placeOf(KERNELS, 'store')}
    (lldb) command script import test/support/both_targets.py
    (lldb) script print(both_targets.continue_both(lldb.debugger))
    device stopped in nested`);
});

test('every lane hits a breakpoint once, and a condition picks one lane', async () => {
  const { raw } = await launch('gdb', standIn({ blocks: 3 }));
  await raw.transcript(`
    (gdb) break ${placeOf(KERNELS, 'barrier')} if me == 37 && blockIdx.x == 2
    (gdb) break ${placeOf(KERNELS, 'last')}
    (gdb) ignore 2 1000
    (gdb) continue
    "nested block(2,0,0) thread(37,0,0)" hit Breakpoint 1
    (gdb) continue
    exited normally
    (gdb) info breakpoints
    already hit 1 time
    already hit 192 times`);
});

test('each register file is written, and a generic pointer reaches the stack', async () => {
  const { raw } = await launch('gdb', standIn());
  await raw.transcript(`
    (gdb) break ${placeOf(KERNELS, 'store')}
    (gdb) continue
    (gdb) print $gpu_P1 = $gpu_UP2 = 1
    (gdb) print $gpu_UR4 = 9
    (gdb) monitor registers
    P1 0x1
    UR4 0x9
    UP2 0x1
    (gdb) print in_local[0] = 77
    (gdb) print *(int *) ${WINDOWS.local + BigInt(STACK.pointer)}
    = 77`);
});

test.each([
  ['fault', 'SIGSEGV'],
  ['faultAfterExit', 'misaligned address (CUDA exception 6) of a warp that has exited'],
] as const)('after a %s the program gets its error', async (effect, said) => {
  const { raw, server } = await launch('gdb', standIn({ effect, warpsPerBlock: 1 }));
  await raw.transcript(`(gdb) continue\n${said}\n(gdb) continue\nexited normally`);
  await server.waitFor(/kernel status 700/);
});

test('a warp that has returned since its fault has the frames of where it is', async () => {
  const path = new Cubin('sm90-debug').path();
  const fault = path.findIndex(({ name, opcode }) => name === 'leaf' && OPCODES.load.includes(opcode));
  const overrun = path.findLastIndex(({ name }) => name === 'leaf') + 1 - fault;
  const { driver } = await launch('gdb', standIn({ effect: 'fault', overrun }));
  const [access, reached] = [path[fault], path[fault + overrun]].map(({ pc }) => `(0x${pc.toString(16)})`);
  expect(await driver.move('continue')).toContain(
    `at ${placeOf(KERNELS, 'inlined')} ${access}; the wave has run on to ${placeOf(KERNELS, 'middle')} ${reached}`,
  );
  expect(await driver.frames()).toEqual([`middle ${placeOf(KERNELS, 'middle')}`, `nested ${placeOf(KERNELS, 'call')}`]);
});

test('a kernel is listed while it runs, and no longer once it has ended', async () => {
  const { command, env } = standIn({ effect: 'spin' });
  const server = await startServer([':0', ...command], { env });
  const gdb = await connectGdb(server.port, command[0], { first: ['set sysroot /', 'set non-stop on'] });
  await gdb.command(`break ${placeOf(PROGRAM, 'after')}`);
  await gdb.command('continue -a &');
  await server.waitFor(/launched/);
  await gdb.transcript(`(gdb) monitor kernels\nnested grid(1,1,1)\n(gdb) set {int} ${HEAP} = 0`);
  await gdb.child.waitFor(/hit Breakpoint 1/);
  await gdb.transcript('(gdb) monitor kernels\nNo kernel is running');
});

test('a failed call of the runtime is printed or stops, and a query that is not ready does neither', async () => {
  const said = 'API error: cudaMalloc failed with cudaErrorMemoryAllocation (2): out of memory';
  const printing = await launch('gdb', standIn({ failsCalls: true }));
  const output = await printing.driver.move('continue');
  expect([output.match(/API error.*/g), EXITED.test(output)]).toEqual([[said], true]);
  const { raw } = await launch('gdb', standIn({ failsCalls: true }));
  await raw.transcript(`
    (gdb) monitor api-errors stop
    (gdb) continue
    ${said}
    (gdb) backtrace
    main ...${placeOf(PROGRAM, 'run')}
    (gdb) continue
    exited normally`);
});

test('`monitor faults` lists the faults that warps stand at, reported or not', async () => {
  const { raw, driver } = await launch('gdb', standIn({ effect: 'fault', blocks: 10 }));
  expect(await raw.command('monitor faults')).toContain('No wave has a fault');
  await driver.move('continue');
  const listed = (await raw.command('monitor faults')).trim().split('\n');
  expect(new Set(listed.filter((line) => line.includes(`, at ${placeOf(KERNELS, 'inlined')}`))).size).toBe(16);
  expect(listed.at(-1)).toBe('... and 4 more waves with a fault');
  await driver.move('continue');
  expect(await raw.command('monitor faults')).toContain('and 3 more');
});

test.each(['gdb', 'lldb'])('%s knows the cluster of a lane, and of a fault', async (client) => {
  const { raw, driver } = await launch(client, standIn({ effect: 'fault', exception: 18, blocks: 6, clusterSize: 2 }));
  await raw.monitor('filter clusterIdx.x == 2 && blockIdx.x % clusterDim.x == 1');
  await driver.breakAt(KERNELS, 'store');
  await driver.move('continue');
  await driver.deleteBreakpoints();
  await driver.move('next');
  expect(await driver.value('100 * blockIdx.x + 10 * clusterIdx.x + clusterDim.x')).toBe('522');
  expect(await raw.monitor('kernels')).toContain('grid(6,1,1) block(64,1,1) cluster(2,1,1)');
  expect(await driver.move('continue')).toContain('cluster block not present (CUDA exception 18) for block (7,0,0)');
});

test('an assignment reaches every register that holds a copy of the variable', async () => {
  const code = { fixture: 'sm90-types', chain: ['types', 'narrow', 'keep'] };
  const { raw, driver } = await launch('gdb', standIn({ code, warpsPerBlock: 1 }));
  await raw.command('monitor break-on-launch on');
  await driver.move('continue');
  // Here the register map has `letter` in R0, and in R16, which survives the call that follows.
  await raw.transcript(`
    (gdb) tbreak *${new Cubin(code.fixture).entry('narrow') + 0x100n}
    (gdb) continue
    (gdb) print letter = 77
    (gdb) output {$gpu_R0 & 0xff, $gpu_R16 & 0xff}
    {77, 77}`);
});

test.each(['gdb', 'lldb'])('%s assigns to a pointer that is in registers', async (client) => {
  const { driver } = await launch(client, standIn({ warpsPerBlock: 1 }));
  await driver.breakAt(KERNELS, 'leaf');
  await driver.move('continue');
  await driver.assign('from', `(const int *) ${HEAP + 8n}`);
  expect(await driver.value('from[1]')).toBe('103');
});

test.each(['gdb', 'lldb'])('%s follows pointers into local and shared memory', async (client) => {
  const { driver } = await launch(client, standIn({ warpsPerBlock: 1 }));
  await driver.breakAt(KERNELS, 'leaf');
  await driver.move('continue');
  await driver.assign('tile[2]', '61', 2);
  await driver.move('continue');
  await driver.assign('from', `(const int *) ${WINDOWS.shared + 0x400n}`);
  expect([await driver.value('threadIdx.x'), await driver.value('from[2]')]).toEqual(['1', '61']);
  await driver.assign('in_local[1]', '63', 2);
  // `leaf` has no frame, and that of `middle` takes 32 bytes.
  await driver.assign('from', `(const int *) ${WINDOWS.local + BigInt(STACK.pointer + 32)}`);
  expect(await driver.value('from[1]')).toBe('63');
});

test("a step across a barrier loses no hit of the block's other warps", async () => {
  const { raw, driver } = await launch('gdb', standIn({ warpsPerBlock: 3 }));
  const [barrier] = new Cubin('sm90-debug').find('nested', 'barrier');
  await driver.breakAt(KERNELS, 'store');
  await driver.move('continue');
  await driver.deleteBreakpoints();
  await driver.move('next');
  await raw.monitor('filter threadIdx.x == 32 || threadIdx.x == 64');
  for (const address of [barrier - 32n, barrier]) await raw.command(`break *${address}`);
  const hits = new Set();
  for (let said = await driver.move('next'); !EXITED.test(said); said = await driver.move('continue'))
    hits.add(/thread\((32|64),0,0\)" hit Breakpoint (\d)/.exec(said)?.slice(1).join(' at '));
  expect([...hits].filter(Boolean).sort()).toEqual(['32 at 2', '32 at 3', '64 at 2', '64 at 3']);
});

async function expectCpuAlone(scenario: Scenario, message: RegExp) {
  const { driver, server } = await launch('gdb', standIn(scenario));
  await driver.breakAt(PROGRAM, 'after');
  expect(await driver.move('continue')).toMatch(message);
  expect(await driver.value('status')).toBe('0');
  expect(await driver.move('continue')).toMatch(EXITED);
  expect(server.output.all).toContain('Debugging of the CPU goes on');
}

test.each([
  ['is too old', { driver: 550 as const }, /libcuda.so.1 is too old: it is of CUDA 12.4/],
  ['refuses to initialise', { initializeResult: 0x14 }, /libcuda.so.1 failed with CUDBG_ERROR_INITIALIZATION_FAILURE/],
  ['fails later', { failsInternally: true }, /libcuda.so.1 has failed with CUDBG_ERROR_INTERNAL/],
])('a driver that %s costs only the debugging of the GPU', (_, scenario, message) => expectCpuAlone(scenario, message));

test.each([
  ['a plain line', 'store', 'barrier', 1],
  ['a call', 'call', 'last', 3],
])(
  '`next` over %s moves the GPU in few calls, and in steps if the driver declines those',
  async (_, from, to, count) => {
    const [moves, pcs] = [[], []];
    for (const declines of [false, true]) {
      const program = standIn({ warpsPerBlock: 1 });
      const { raw, driver } = await launch('gdb', program);
      await driver.breakAt(KERNELS, from);
      await driver.move('continue');
      await driver.deleteBreakpoints();
      if (declines) program.fail('resumeWarpsUntilPC60', WARP_RESUME_NOT_POSSIBLE, 1 << 20);
      const before = program.calls().length;
      await driver.move('next');
      expect(await driver.frames()).toEqual([`nested ${placeOf(KERNELS, to)}`]);
      moves.push(
        program
          .calls()
          .slice(before)
          .filter((call) => /^(resume|singleStep)/.test(call)).length,
      );
      pcs.push(await raw.command('output/x $pc'));
    }
    expect([moves[0], moves[1] > 20, pcs[0]]).toEqual([count, true, pcs[1]]);
  },
);
