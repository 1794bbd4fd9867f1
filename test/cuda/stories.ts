// What a user does with a live CUDA program. The stand-in and a real GPU go through the same stories.
import { Child } from '../support/child';
import { connectGdb, connectLldb } from '../support/command-client';
import { type Driver, gdbDriver, lldbDriver } from '../support/drivers';
import { placeOf } from '../support/programs';
import { type Server, startServer } from '../support/server';
import { KERNELS } from './cubin';

/** It prints `launched` and then `kernel status N`, at the mark `after`. A spinning kernel ends once `from[0]` is 0. */
export interface CudaProgram {
  command: string[];
  env: Record<string, string>;
  hostSource: string;
  spinsAt: readonly [file: string, mark: string];
}

export const EXITED = /exited normally|exited with status = 0/;
const at = (name: string, mark: string) => `${name} ${placeOf(KERNELS, mark)}`;

async function connect(client: string, port: number, program: string) {
  if (client === 'gdb') {
    const gdb = await connectGdb(port, program);
    return { raw: gdb, driver: gdbDriver(gdb) };
  }
  const lldb = await connectLldb(port, program);
  return { raw: lldb, driver: lldbDriver(lldb) };
}

export async function launch(client: string, { command, env }: Pick<CudaProgram, 'command' | 'env'>) {
  const server = await startServer([':0', ...command], { env });
  return { server, ...(await connect(client, server.port, command[0])) };
}

export async function tour(client: string, program: CudaProgram): Promise<void> {
  await tourOf(await launch(client, program), program);
}

export async function tourOf({ driver, server }: { driver: Driver; server: Server }, program: CudaProgram) {
  let name: string;
  const expectAfter = async (motion: Parameters<Driver['move']>[0], frame: string) => {
    const said = await driver.move(motion);
    expect([said, (await driver.frames())[0]]).toEqual([said, frame]);
    name ??= await driver.threadName();
    expect(await driver.threadName()).toBe(name);
  };
  await driver.breakAt(KERNELS, 'store');
  await expectAfter('continue', at('nested', 'store'));
  expect(name).toMatch(/^nested block\(0,0,0\) thread\((0|32),0,0\)$/);
  await driver.deleteBreakpoints();
  expect([await driver.value('bias'), await driver.value('from[3]')]).toEqual(['5', '103']);
  for (const [i, variable] of ['me', 'in_local[1]', 'pair.count', 'tile[7]', 'bias', 'out[1]'].entries()) {
    await driver.assign(variable, String(41 + i));
    expect([variable, await driver.value(variable)]).toEqual([variable, String(41 + i)]);
  }
  await expectAfter('next', at('nested', 'barrier'));
  await expectAfter('next', at('nested', 'call'));
  await driver.move('step');
  expect((await driver.frames()).map((frame) => frame.split(' ')[0])).toEqual(['middle', 'nested']);
  await expectAfter('next', at('middle', 'middle'));
  await driver.move('next');
  expect((await driver.frames())[0]).toMatch(/^middle /);
  await driver.move('finish');
  expect(await driver.frames()).toHaveLength(1);
  await driver.breakAt(program.hostSource, 'after');
  await driver.move('continue');
  expect(await driver.value('status')).toBe('0');
  expect(await driver.move('continue')).toMatch(EXITED);
  expect(server.output.all).not.toContain('plugin cuda');
}

export async function reportsFault(client: string, program: CudaProgram): Promise<void> {
  const { driver } = await launch(client, program);
  expect(await driver.move('continue')).toMatch(
    /\(CUDA exception (14|30)\) in kernel nested, block\(0,0,0\) thread\((0|32),0,0\)/,
  );
  expect(await driver.frames()).toEqual([
    at('inlined', 'inlined'),
    at('leaf', 'leaf'),
    at('middle', 'middle'),
    at('nested', 'call'),
  ]);
}

export async function attachesAndDetaches(
  client: string,
  { command, env, spinsAt }: CudaProgram,
  running?: Child,
): Promise<void> {
  const program = running ?? new Child(command, { env });
  if (!running) await program.waitFor(/launched/);
  for (const releases of [false, true]) {
    const server = await startServer(['--attach', ':0', String(program.pid)], { env });
    expect(server.output.all).not.toContain('plugin cuda');
    const { raw, driver } = await connect(client, server.port, command[0]);
    await driver.breakAt(...spinsAt);
    expect(await raw.command(client === 'gdb' ? 'info threads' : 'thread list')).toContain(
      'block(0,0,0) thread(32,0,0)',
    );
    if (releases) {
      await driver.move('continue');
      const frames = await driver.frames();
      expect(frames[0]).toContain(placeOf(...spinsAt));
      await driver.assign('*(int *) from', '0', frames.length - 1);
    }
    await raw.command('detach');
    expect(await server.exited).toBe(0);
    expect(server.output.all).not.toContain('plugin cuda');
  }
  expect(await program.finish()).toEqual({ status: 0, output: 'launched\nkernel status 0\n' });
}

export async function interruptsFullGpu(program: CudaProgram): Promise<void> {
  const { raw, server } = await launch('gdb', program);
  const stop = raw.command('continue');
  await server.waitFor(/launched/);
  raw.child.process.kill('SIGINT');
  expect(await stop).toContain('SIGINT');
  expect(await raw.command('monitor kernels')).toMatch(/grid\((\d+),1,1\) block\(\d+,1,1\): \1 of \1 blocks resident/);
  expect(await raw.command('info threads')).toMatch(/ block\(\d+,0,0\) thread\(\d+,0,0\)/);
}
