// How the server finds the job's driver, and what an attach finds or leaves behind.
import { copyFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { connectUser } from '../device/user';
import { Child, scratchDirectory } from '../support/child';
import { connectGdb } from '../support/command-client';
import { gdbDriver } from '../support/drivers';
import { SERVER } from '../support/paths';
import { placeOf } from '../support/programs';
import { asRoot } from '../support/requires';
import { startServer } from '../support/server';
import { KERNELS } from './cubin';
import { type Scenario, standIn } from './stand-in';
import { EXITED, launch } from './stories';

const AS_NOBODY = ['setpriv', '--reuid=nobody', '--regid=nogroup', '--clear-groups'];

async function startJob(scenario: Scenario, { prefix = [], env = {} } = {}) {
  const program = standIn(scenario);
  const job = new Child([...prefix, ...program.command], { env: { ...program.env, ...env } });
  await job.waitFor(/launched|initialized/);
  const attach = async (options: { prefix?: string[]; env?: object } = {}) => {
    const server = await startServer(['--attach', ':0', String(job.pid)], {
      ...options,
      env: { ...program.env, ...options.env },
    });
    return { server, gdb: await connectGdb(server.port, program.command[0]) };
  };
  return { ...program, job, attach };
}

const HAS_WARPS = '(gdb) monitor kernels\nnested grid(1,1,1) block(64,1,1)';

test.each([580, 590] as const)(
  'driver %d: an attach after cuInit, before a context, sees the kernel',
  async (driver) => {
    const { job, attach, calls } = await startJob({ pauses: true, driver });
    const { gdb } = await attach();
    expect(calls()[0]).toBe(driver === 590 ? 'attach descriptor' : 'cudbgApiAttach');
    job.type('');
    await gdb.transcript(`(gdb) break ${placeOf(KERNELS, 'store')}\n(gdb) continue\nhit Breakpoint 1... nested`);
  },
);

test.each([580, 590] as const)('driver %d: an attach that fails says why, and the next one works', async (driver) => {
  const { attach } = await startJob({ effect: 'spin', attachError: 0x5_0000_000a, driver });
  const first = await attach();
  expect(first.server.output.all).toContain('has failed to attach, with code 0x50000000a');
  await first.gdb.transcript('(gdb) print (int) cudbgDebuggerInitialized\n= 0\n(gdb) detach\ndetached');
  await first.server.exited;
  await (await attach()).gdb.transcript(HAS_WARPS);
});

test('a request to attach that the driver has not taken is withdrawn, and the next one works', async () => {
  const { attach, unblock, calls } = await startJob({ effect: 'spin', ignoresAttach: true, driver: 590 });
  const first = await attach();
  expect(first.server.output.all).toContain('has not answered the request to attach');
  await first.gdb.command('detach');
  await first.server.exited;
  unblock();
  await (await attach()).gdb.transcript(HAS_WARPS);
  expect(calls().filter((call) => call === 'attach descriptor')).toHaveLength(1);
});

test('one that the driver has begun on is waited for', async () => {
  const { job, env, unblock } = await startJob({ effect: 'spin', attachesLate: true, driver: 590 });
  const server = new Child(['sh', '-c', 'exec "$@" 2>&1', 'sh', SERVER, '--attach', ':0', String(job.pid)], { env });
  await server.waitFor(/has begun to attach/);
  unblock();
  await server.waitFor(/Listening on port/);
  expect(server.output.all).not.toContain('Debugging of the CPU goes on');
});

test('a module that is loaded during a detach does not hold up the job', async () => {
  const { attach, calls } = await startJob({ effect: 'spin', extraModules: 1, loadsInDetach: true });
  const { gdb, server } = await attach();
  await gdb.command('detach');
  await server.exited;
  expect(server.output.all).not.toContain('could not release');
  expect(calls().slice(calls().indexOf('cudbgApiDetach')).join()).toMatch(/event 1,acknowledgeSyncEvents,.*event 11,/);
});

test.each(['gdb', 'lldb'] as const)('%s detaches from a job that ends meanwhile', async (name) => {
  const { job, command, env } = await startJob({ effect: 'spin', endsInDetach: true });
  const server = await startServer(['--attach', ':0', String(job.pid)], { env });
  const { client } = await connectUser(name, server.port, command[0]);
  await client.transcript(`${client.prompt} detach`);
  expect(await server.finish()).toEqual({ status: 0, output: expect.not.stringContaining('plugin cuda') });
  expect(await job.exited).toBe(7);
});

test('a fault that waits for a debugger is reported at the attach', async () => {
  const { attach, job } = await startJob({ effect: 'fault', waitsOnFault: true, warpsPerBlock: 1 });
  const { gdb, server } = await attach();
  const said = 'illegal address (CUDA exception 14) in kernel nested';
  await server.waitFor(/Device fault/);
  await gdb.transcript(`(gdb) info program\nSIGSEGV\n(gdb) monitor faults\n${said}`);
  expect((await gdbDriver(gdb).frames())[0]).toBe(`inlined ${placeOf(KERNELS, 'inlined')}`);
  expect(await gdb.command('continue')).toMatch(EXITED);
  await job.waitFor(/kernel status 700/);
});

test("in the separate view that fault is the first stop of the device's client", async () => {
  const { job, command, env } = await startJob({ effect: 'fault', waitsOnFault: true, warpsPerBlock: 1 });
  const { port } = await startServer(['--device-view', 'separate', '--attach', ':0', String(job.pid)], { env });
  await connectGdb(port, command[0]);
  await (await connectGdb(port, command[0])).transcript(`(gdb) info program\nSIGSEGV\n(gdb) backtrace\ninlined`);
});

// The stand-in checks that both halves agree.
test('the server counts GPUs as the job does, which has chosen one as it ran', async () => {
  const { attach } = await startJob({ effect: 'spin' }, { env: { CHOSEN_GPU: '3' } });
  await (await attach({ env: { CUDA_VISIBLE_DEVICES: '0,1', CUDA_DEVICE_ORDER: 'PCI_BUS_ID' } })).gdb.transcript(
    HAS_WARPS,
  );
});

test("a job's libcuda that has been replaced is named", async () => {
  const { command, env } = standIn({ effect: 'spin' });
  const library = join(scratchDirectory(), 'libcuda.so.1');
  copyFileSync(command[1], library);
  const job = new Child([command[0], library], { env });
  await job.waitFor(/launched/);
  rmSync(library);
  const server = await startServer(['--attach', ':0', String(job.pid)], { env });
  expect(server.output.all).toMatch(/libcuda has been removed or replaced/);
});

asRoot('the server follows a job into its network namespace, or says why it cannot', async () => {
  const { attach } = await startJob({ effect: 'spin' }, { prefix: ['unshare', '--net'] });
  const weak = await attach({ prefix: ['setpriv', '--bounding-set=-sys_admin'] });
  expect(weak.server.output.all).toMatch(/another network namespace, which the server cannot enter .*not permitted/);
  await weak.gdb.command('detach');
  await weak.server.exited;
  await (await attach()).gdb.transcript(HAS_WARPS);
});

asRoot("root does not load a libcuda that another user's job could have written", async () => {
  const { command, env } = standIn({ effect: 'spin' });
  const directory = env.STAND_IN_DIRECTORY;
  const copies = ['program', 'libcuda.so.1'].map((name) => join(directory, name));
  for (const [i, path] of command.entries()) copyFileSync(path, copies[i]);
  await new Child(['chown', '-R', 'nobody', directory]).exited;
  const job = new Child([...AS_NOBODY, ...copies], { env });
  await job.waitFor(/launched/);
  const server = await startServer(['--attach', ':0', String(job.pid)], { env });
  expect(server.output.all).toContain('libcuda.so.1 can be changed by another user');
});

asRoot("nor one that only the job's container has", async () => {
  const { command, env } = standIn({ effect: 'spin' });
  const script = 'mount -t tmpfs none "$0" && cp "$2" "$0" && exec "$1" "$0/libcuda.so.1"';
  const job = new Child(['unshare', '--mount', 'sh', '-c', script, scratchDirectory(), ...command], { env });
  await job.waitFor(/launched/);
  const server = await startServer(['--attach', ':0', String(job.pid)], { env });
  expect(server.output.all).toContain("libcuda.so.1 belongs to the job's container");
});

test('device printf is flushed at a stop, by a driver that can', async () => {
  const { driver, server } = await launch('gdb', standIn({ effect: 'print', driver: 590, warpsPerBlock: 1 }));
  await driver.breakAt(KERNELS, 'last');
  await driver.move('continue');
  await server.waitFor(/printed by warp 0/);
});
