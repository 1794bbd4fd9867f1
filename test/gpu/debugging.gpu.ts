import { execFileSync, spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { KERNELS } from '../cuda/cubin';
import { attachesAndDetaches, EXITED, interruptsFullGpu, launch, reportsFault, tour } from '../cuda/stories';
import { run, scratchDirectory } from '../support/child';
import { connectGdb } from '../support/command-client';
import { gdbDriver } from '../support/drivers';
import { ROOT } from '../support/paths';
import { testIf } from '../support/requires';
import { startServer } from '../support/server';
import { cudaProgram, IS_REHEARSAL, withGpu } from './programs';

const succeeds = (file: string, ...args: string[]) => spawnSync(file, args).status === 0;

withGpu("the driver's own core dump of a fault is read", async () => {
  const dump = join(scratchDirectory(), 'dump');
  await run(cudaProgram('fault').command, {
    env: { CUDA_ENABLE_COREDUMP_ON_EXCEPTION: '1', CUDA_COREDUMP_FILE: dump },
  });
  const driver = gdbDriver(await connectGdb((await startServer(['core', ':0', dump])).port));
  expect((await driver.frames()).map((frame) => frame.split(' ')[0])).toEqual(['inlined', 'leaf', 'middle', 'nested']);
  expect([await driver.value('bias', 3), await driver.value('in_local[2]', 3)]).toEqual(['5', '3']);
});

for (const client of ['gdb', 'lldb']) {
  const withClient = testIf(client === 'gdb' || succeeds('lldb-22', '--version'), 'lldb-22 is not installed');
  withClient(`${client}: breakpoint, steps, barrier, calls and writes`, () => tour(client, cudaProgram('run')));
  withClient(`${client}: an illegal address`, () => reportsFault(client, cudaProgram('fault')));
  withClient(`${client}: attach and detach`, () => attachesAndDetaches(client, cudaProgram('spin')));
}

test('a spinning kernel that fills the GPU', () => interruptsFullGpu(cudaProgram('fill')));

test("any port that NVIDIA's library opens in the server is confined", async () => {
  const { driver, server } = await launch('gdb', cudaProgram('run'));
  await driver.breakAt(KERNELS, 'store');
  expect(await driver.move('continue')).toContain('hit Breakpoint');
  const files = readdirSync(`/proc/${server.pid}/fd`).map((fd) => readlinkSync(`/proc/${server.pid}/fd/${fd}`));
  const listeners = ['tcp', 'tcp6']
    .flatMap((table) => readFileSync(`/proc/${server.pid}/net/${table}`, 'utf8').split('\n'))
    .map((line) => line.trim().split(/ +/))
    .filter((row) => row[3] === '0A' && files.includes(`socket:[${row[9]}]`))
    .map((row) => Number.parseInt(row[1].split(':')[1], 16));
  expect(listeners).toContain(server.port);
  process.stdout.write(
    `TCP ports of the driver's library: ${listeners.filter((port) => port !== server.port).join() || 'none'}\n`,
  );
  expect(server.output.all).not.toContain('cannot be closed');
});

for (const framework of ['torch', 'triton']) {
  const isPossible = !IS_REHEARSAL && succeeds('python3', '-c', `import torch, ${framework}`);
  testIf(isPossible, `it needs a real GPU and Python's ${framework}`)(`a kernel of ${framework}`, async () => {
    const script = join(ROOT, 'test/gpu/frameworks.py');
    const python = execFileSync('python3', ['-c', 'import sys; print(sys.executable)'], { encoding: 'utf8' }).trim();
    const { raw, driver, server } = await launch('gdb', { command: [python, script, framework], env: {} });
    const line =
      readFileSync(script, 'utf8')
        .split('\n')
        .findIndex((text) => text.endsWith('@double')) + 1;
    await raw.command(framework === 'torch' ? 'monitor break-on-launch on' : `break frameworks.py:${line}`);
    await driver.move('continue');
    expect(await driver.threadName()).toMatch(framework === 'torch' ? /kernel.* block\(/ : /^double block\(0,0,0\)/);
    await raw.command(framework === 'torch' ? 'monitor break-on-launch off' : 'delete');
    expect(await driver.move('continue')).toMatch(EXITED);
    await server.waitFor(/sum 16256/);
  });
}
