// The errors that cudadebugger.h lists for the calls that we make. One about a call's own subject must cost no more
// than that call.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { exceptionFault } from '../../plugins/cuda/machine';
import { placeOf } from '../support/programs';
import { Cubin, KERNELS } from './cubin';
import { HEAP, STACK, WINDOWS } from './dump-writer';
import { headerDirectory, type Scenario, standIn } from './stand-in';
import { EXITED, launch } from './stories';

const HEADER = readFileSync(join(headerDirectory(), 'cudadebugger.h'), 'utf8');
/** About the API as a whole. */
const FATAL = ['UNINITIALIZED', 'INTERNAL', 'INITIALIZATION_FAILURE', 'RECURSIVE_API_CALL'];
/** More often than any command calls. */
const ALWAYS = 1 << 20;

/** CALL, BRA and RET. */
const TRANSFERS = [0x943, 0x947, 0x950];

const codeOf = (name: string) => Number(new RegExp(`CUDBG_ERROR_${name} +=\\s*(0x\\w+)`).exec(HEADER)[1]);

function errorsOf(call: string): string[] {
  const declared = HEADER.indexOf(`(*${call})(`);
  const comment = HEADER.slice(HEADER.lastIndexOf('/**', declared), declared);
  const names = Array.from(
    comment.slice(comment.indexOf('\\return')).matchAll(/CUDBG_ERROR_(\w+)/g),
    ([, name]) => name,
  );
  const errors = [...new Set(names)].filter((name) => !FATAL.includes(name));
  expect(errors).not.toEqual([]);
  return errors;
}

async function stoppedAt(mark: string, scenario: Scenario = {}) {
  const program = standIn({ warpsPerBlock: 1, ...scenario });
  const session = await launch('gdb', program);
  await session.driver.breakAt(KERNELS, mark);
  expect(await session.driver.move('continue')).toContain('hit Breakpoint');
  await session.driver.deleteBreakpoints();
  return {
    ...session,
    /** Runs `body` while the call fails, and makes sure that it has come to that. */
    async failing(call: string, error: string, count: number, body: () => Promise<unknown>) {
      program.fail(call, codeOf(error), count);
      await body();
      expect([call, error, program.failuresLeft() < count]).toEqual([call, error, true]);
      program.fail('', 0, 0);
    },
    async finish() {
      expect(await session.driver.move('continue')).toMatch(EXITED);
      expect(session.server.output.all).not.toContain('Debugging of the CPU goes on');
    },
  };
}

/** A command that makes the call. */
const ACCESSES = {
  readWarpResources: 'monitor registers',
  readRegisterRange60: 'monitor registers',
  readPredicates: 'monitor registers',
  readUniformRegisterRange: 'monitor registers',
  readUniformPredicates: 'monitor registers',
  writeRegister: 'print $gpu_R40 = 77',
  writePredicates: 'print $gpu_P1 = 1',
  writeUniformRegister: 'print $gpu_UR4 = 77',
  writeUniformPredicates: 'print $gpu_UP1 = 1',
  readParamMemory: 'monitor read param 0x210 4',
  readSharedMemory: 'monitor read shared 0x400 4',
  readLocalMemory: `monitor read local ${STACK.pointer} 4`,
  readGenericMemory: `monitor read generic ${WINDOWS.local + BigInt(STACK.pointer)} 4`,
  readGlobalMemory: `monitor read constant ${HEAP} 4`,
  writeParamMemory: 'print bias = 77',
  writeSharedMemory: 'print tile[0] = 77',
  writeLocalMemory: 'print in_local[0] = 77',
  writeGenericMemory: 'print *(int *) 0x123400000000 = 77',
};

test('every exception of CUDA 12.9 to 13.2 has a name', () => {
  // The 13.2 header keeps the numbers of those that it has dropped, as reserved.
  const codes = Array.from(HEADER.matchAll(/CUDBG_EXCEPTION_\w+ += (\d+),/g), ([, code]) => Number(code)).filter(
    Boolean,
  );
  expect(codes.length).toBeGreaterThanOrEqual(35);
  const isUnnamed = (code: number) => exceptionFault({ wave: 1, lane: 0 }, { code }).description.includes('unknown');
  expect([...codes, 1000].filter(isUnnamed)).toEqual([1000]);
});

test('a read or write that fails is refused', async () => {
  const { raw, driver, failing, finish } = await stoppedAt('store');
  for (const [call, command] of Object.entries(ACCESSES)) {
    for (const error of errorsOf(call)) {
      // A write makes the plugin forget the registers that it has read.
      await raw.command(`print $gpu_R41 = $gpu_R41 + 1`);
      await raw.command('maintenance flush dcache');
      await failing(call, error, ALWAYS, async () =>
        expect(`${call} ${error}: ${await raw.command(command)}`).toMatch(/CUDBG_ERROR|Cannot access|Could not write/),
      );
    }
  }
  expect(await driver.value('bias')).toBe('5');
  await finish();
});

test('a step that is declined ends at the next instruction nonetheless', async () => {
  const { raw, failing, finish } = await stoppedAt('store', { warpsPerBlock: 2 });
  const pc = async () => BigInt(await raw.command('output/x $pc')) & ~15n;
  await raw.command('stepi');
  for (const call of ['singleStepWarp', 'readWarpState']) {
    for (const error of errorsOf(call)) {
      const before = await pc();
      await failing(call, error, ALWAYS, () => raw.command('stepi'));
      expect([call, error, await pc()]).toEqual([call, error, before + 16n]);
    }
  }
  await finish();
});

test('and so it does at a branch, a call and a return', async () => {
  const { raw, failing, finish } = await stoppedAt('call');
  const path = new Cubin('sm90-debug').path();
  const transfers = path.flatMap(({ opcode }, i) => (TRANSFERS.includes(opcode) ? i : []));
  const start = BigInt(await raw.command('output/x $pc'));
  const ahead = transfers.filter((i) => i > path.findIndex(({ pc }) => pc === start));
  expect(new Set(ahead.map((i) => path[i].opcode)).size).toBe(TRANSFERS.length);
  for (const i of ahead) {
    if (BigInt(await raw.command('output/x $pc')) !== path[i].pc)
      await raw.transcript(`(gdb) tbreak *${path[i].pc}\n(gdb) continue`);
    await failing('singleStepWarp', 'WARP_RESUME_NOT_POSSIBLE', ALWAYS, () => raw.command('stepi'));
    expect(BigInt(await raw.command('output/x $pc'))).toBe(path[i + 1].pc);
  }
  await finish();
});

test.each(['gdb', 'lldb'])('%s steps over a barrier at which the driver declines to step', async (client) => {
  const { driver } = await launch(client, standIn({ refusesAtBarrier: true }));
  await driver.breakAt(KERNELS, 'barrier');
  await driver.move('continue');
  await driver.deleteBreakpoints();
  const name = await driver.threadName();
  await driver.move('next');
  expect([await driver.frames(), await driver.threadName()]).toEqual([[`nested ${placeOf(KERNELS, 'call')}`], name]);
  expect(await driver.move('continue')).toMatch(EXITED);
});

test('a breakpoint that the driver declines is named, and the others work', async () => {
  const { raw, server, failing, finish } = await stoppedAt('store');
  const ahead = (count: number) => raw.command(`tbreak *($pc + ${16 * count})`);
  for (const call of ['setBreakpoint', 'getAdjustedCodeAddress', 'unsetBreakpoint']) {
    for (const error of errorsOf(call)) {
      await ahead(2);
      if (call === 'setBreakpoint') await ahead(3);
      await failing(call, error, 1, () => raw.transcript('(gdb) continue\nhit Temporary breakpoint'));
      if (call === 'setBreakpoint') await server.waitFor(new RegExp(`will not be hit: setBreakpoint .*${error}`));
      await raw.command('delete');
    }
  }
  await finish();
});

test('a breakpoint that the driver moves still stops the warp', async () => {
  const { driver } = await launch('gdb', standIn({ adjustment: 1, warpsPerBlock: 1 }));
  await driver.breakAt(KERNELS, 'store');
  expect(await driver.move('continue')).toMatch(/breakpoint that the driver has moved from 0x7ff0/);
  expect(await driver.frames()).toEqual([`nested ${placeOf(KERNELS, 'store')}`]);
});

test.each([
  ...errorsOf('getGridInfo').map((error) => [
    'getGridInfo',
    error,
    'fault',
    'illegal address .* of a warp that belongs to a lost kernel',
  ]),
  ...errorsOf('readCallDepth').map((error) => ['readCallDepth', error, 'fault', 'illegal address .* in kernel nested']),
  ...errorsOf('readSmException').map((error) => ['readSmException', error, 'faultAfterExit', 'unknown exception']),
  ...errorsOf('getDeviceName').map((error) => ['getDeviceName', error, 'fault', 'illegal address .* in kernel nested']),
])('a fault is reported although %s fails with %s', async (call, error, effect, said) => {
  const program = standIn({ effect: effect as Scenario['effect'], warpsPerBlock: 1 });
  program.fail(call, codeOf(error), ALWAYS);
  const { driver, server } = await launch('gdb', program);
  expect(await driver.move('continue')).toMatch(new RegExp(said));
  expect(program.failuresLeft()).toBeLessThan(ALWAYS);
  expect(await driver.move('continue')).toMatch(EXITED);
  expect(server.output.all).not.toContain('Debugging of the CPU goes on');
});

test('an image that cannot be fetched is named, and later ones work', async () => {
  const program = standIn({ extraModules: 1 });
  program.fail('getElfImageByHandle', codeOf(errorsOf('getElfImageByHandle')[0]));
  const { driver, server } = await launch('gdb', program);
  await driver.breakAt(KERNELS, 'store');
  expect(await driver.move('continue')).toContain('hit Breakpoint');
  expect(server.output.all).toMatch(/will have no names .*getElfImageByHandle/);
});

/** Ends with the prompt that Ctrl-C has got back. */
async function blockedInStep() {
  const program = standIn({ blocksAtBarrier: true });
  const session = await launch('gdb', program);
  const { raw, driver, server } = session;
  await driver.breakAt(KERNELS, 'barrier');
  await driver.move('continue');
  await driver.deleteBreakpoints();
  await driver.breakAt(KERNELS, 'last');
  const stop = driver.move('next');
  await server.waitFor(/a step is blocked/);
  raw.child.process.kill('SIGINT');
  expect(await stop).toContain('SIGINT');
  expect(server.output.all).toContain('a step waits for other warps');
  return { ...session, program };
}

test('Ctrl-C interrupts a step that blocks, and debugging goes on once it has ended', async () => {
  const { raw, driver, program } = await blockedInStep();
  expect(await raw.command(`monitor read global ${HEAP} 4`)).toContain('cannot be read until a step has ended');
  program.unblock();
  await driver.move('continue');
  expect(await driver.frames()).toEqual([`nested ${placeOf(KERNELS, 'last')}`]);
});

test('a detach after such a step has ended takes the breakpoints out', async () => {
  const { raw, server, program } = await blockedInStep();
  program.unblock();
  await raw.transcript('(gdb) detach\ndetached');
  await server.waitFor(/kernel status 0/);
  expect(
    program
      .calls()
      .filter((call) => /Breakpoint|finalize/.test(call))
      .slice(-2),
  ).toEqual(['unsetBreakpoint 0', 'finalize']);
});

test('a detach during such a step waits for it, and then lets the GPU go', async () => {
  const { raw, server, program } = await blockedInStep();
  const detached = raw.transcript('(gdb) detach\ndetached');
  await server.waitFor(/waiting for a step to end/);
  program.unblock();
  await detached;
  await server.waitFor(/kernel status 0/);
  expect(program.calls().join()).toMatch(/unsetBreakpoint 0,clearAttachState,.*resumeDevice 0,.*finalize$/);
});

test('a program is killed in the middle of such a step', async () => {
  const { raw, server } = await blockedInStep();
  await raw.transcript('(gdb) kill\nkilled');
  expect(await server.exited).toBe(0);
});
