import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run, scratchDirectory } from '../support/child';
import { connectGdb, connectLldb } from '../support/command-client';
import { type Driver, gdbDriver, lldbDriver } from '../support/drivers';
import { SERVER } from '../support/paths';
import { placeOf } from '../support/programs';
import { startServer } from '../support/server';
import { hipProgram, hipSource, serveHip, withHip } from './hip';
import { gpuCore } from './simulator/core-writer';
import { amdHost, amdKernel, gdbOnAmd, LIBRARY_ENVIRONMENT, onEachGpu, withDbgapi } from './support';

const KERNELS = '../amd/programs/kernels.c';
const env = LIBRARY_ENVIRONMENT;

function saved(core: Buffer): string {
  const path = join(scratchDirectory(), 'core');
  writeFileSync(path, core);
  return path;
}

async function observe(driver: Driver) {
  const seen = [await driver.threadName(), ...(await driver.frames())];
  for (const [expression, frame] of [
    ['value', 0],
    ['id', 1],
    ['mine[1]', 1],
    ['(*data)[1 + id]', 1],
  ]) {
    seen.push(await driver.value(expression, frame));
  }
  return seen;
}

async function crash(gpu: string) {
  const command = [amdHost('launch.c'), amdKernel(gpu, KERNELS), 'crash', '2', '64'];
  const session = await gdbOnAmd(gpu, command);
  await session.gdb.transcript('(gdb) continue\n received signal SIGSEGV');
  return { ...session, program: command[0] };
}

onEachGpu((gpu) => {
  test("a core file that is merged with the host's has the frames and values of the live run", async () => {
    const { gdb, driver, program } = await crash(gpu);
    const live = await observe(gdbDriver(gdb));
    const frames = [`poke ${placeOf(KERNELS, 'poke')}`, `crash ${placeOf(KERNELS, 'crash')}`];
    expect(live).toEqual(['crash block(1,0,0) thread(6,0,0)', ...frames, '140', '70', '1071', '210']);
    const hostCore = saved(Buffer.alloc(0));
    await gdb.transcript(`(gdb) thread 1\n(gdb) gcore ${hostCore}\n Saved corefile`);
    const core = saved(gpuCore(driver, readFileSync(hostCore)));

    const open = () => startServer(['core', '--once', ':0', core, '--exe', program], { env });
    const server = await open();
    expect(server.output.all).toContain('Device fault: bad address 0x40 in kernel crash, block(1,0,0) thread(6,0,0)');
    const inGdb = await connectGdb(server.port, program);
    expect(await observe(gdbDriver(inGdb))).toEqual(live);
    await inGdb.transcript('(gdb) print value = 1\n Cannot access memory\n(gdb) print value\n = 140');
    await inGdb.command('detach');
    expect(await server.exited).toBe(0);
    expect(await observe(lldbDriver(await connectLldb((await open()).port, program)))).toEqual(live);
  });
});

withHip("the runtime's own core file, which holds only what is mapped for the GPU,", () => {
  const crashLine = placeOf(hipSource('single'), 'crash');

  async function dump() {
    const program = hipProgram('single', 22);
    const { server, driver } = await serveHip('gfx942', [program, 'crash']);
    await (await connectGdb(server.port, program)).transcript('(gdb) continue\n received signal SIGSEGV');
    return { program, core: saved(gpuCore(driver)) };
  }

  test('gets its symbols from the program', async () => {
    const { program, core } = await dump();
    const open = () => startServer(['core', '--once', ':0', core, '--exe', program], { env });
    const server = await open();
    expect(server.output.all).toContain(`bad address 0x0 in kernel crash, block(0,0,0) thread(5,0,0), at ${crashLine}`);
    const gdb = await connectGdb(server.port, program);
    for (const driver of [gdbDriver(gdb), lldbDriver(await connectLldb((await open()).port, program))]) {
      expect(await driver.frames()).toEqual([`crash ${crashLine}`]);
      expect([await driver.value('(long) place'), await driver.value('counter')]).toEqual(['0', '100']);
    }
    await gdb.command('detach');
    expect(await server.exited).toBe(0);
  });

  test('opens without the program, or with another build of it, and says what it lacks', async () => {
    const { core } = await dump();
    for (const [options, advice] of [
      [[], 'name the program or library that has it with --exe'],
      [['--exe', hipProgram('single', 24)], 'single does not have that code'],
    ]) {
      const { output } = await startServer(['core', ':0', core, ...options], { env });
      expect(output.all).toMatch(new RegExp(`has no symbols; .*${advice}`));
      expect(output.all).toContain('Device fault: bad address');
    }
  });
});

withDbgapi('a damaged core file', () => {
  test('is refused with the cause', async () => {
    const { driver } = await crash('gfx942');
    const whole = gpuCore(driver);
    const note = whole.indexOf('AMDGPU\0');
    const changed = (at: number, value: number) => Buffer.from(whole).fill(value, at, at + 1);
    for (const [core, cause] of [
      [changed(note, 0x58), 'it has no AMDGPU note'],
      [changed(note + 8 + 32, 9), 'its AMDGPU note is cut short'],
      [whole.subarray(0, note + 50), 'the dump is cut short'],
      [whole.subarray(0, note + 1000), 'amd-dbgapi'],
    ]) {
      const { status, output } = await run([SERVER, 'core', ':0', saved(core)], { env });
      expect([status, output]).toEqual([1, expect.stringMatching(`Cannot open .*: ${cause}`)]);
    }
  });
});
