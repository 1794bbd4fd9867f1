// What the stand-in cannot play: real branches, faults, values and jobs.
import { execSync } from 'node:child_process';
import { EXITED, launch } from '../cuda/stories';
import { Child } from '../support/child';
import { connectGdb } from '../support/command-client';
import { placeOf } from '../support/programs';
import { startServer } from '../support/server';
import { HARDWARE, onGpu, withGpu } from './programs';

const at = (mark: string) => placeOf(HARDWARE, mark);

for (const [kind, signal, mark] of [
  [0, 'SIGSEGV', 'trouble'],
  [1, 'SIGBUS', 'trouble'],
  [2, 'SIGSEGV', 'trouble'],
  [3, 'SIGABRT', 'assert'],
  [5, 'SIGTRAP', 'brkpt'],
] as const) {
  withGpu(`fault ${kind}, between two other launches, is a ${signal} in its kernel and warp`, async () => {
    const { raw, driver } = await launch('gdb', onGpu('trouble', kind));
    const said = await driver.move('continue');
    expect(said).toMatch(/in kernel trouble, block\(2,0,0\) thread\((32|37),0,0\)/);
    expect(said).toContain(signal);
    expect(await raw.command('backtrace')).toContain(at(mark));
  });
}

withGpu('`next` follows its lane through a branch that divides the warp, a shuffle and a loop', async () => {
  const { driver } = await launch('gdb', onGpu('diverge'));
  await driver.breakAt(HARDWARE, 'odd');
  await driver.move('continue');
  await driver.deleteBreakpoints();
  for (const mark of ['odd-more', 'join', 'shuffle', 'loop', 'after-loop']) {
    await driver.move('next');
    expect(await driver.frames()).toEqual([`diverge ${at(mark)}`]);
  }
  expect([await driver.value('me'), await driver.value('value'), await driver.value('neighbour')]).toEqual([
    '1',
    '-102',
    '151',
  ]);
});

withGpu('templates, recursion, and managed, pinned and dynamic shared memory', async () => {
  const { raw, server } = await launch('gdb', onGpu('language'));
  await raw.transcript(`
    (gdb) tbreak ${at('language')} if me == 5
    (gdb) continue
    (gdb) print by_value
    {x = 1.5, y = -2}
    (gdb) print {*to_shared, *pinned, small}
    {6, 1000, -5}
    (gdb) print {*to_local, managed[2], fixed[3]}
    {2, 0.5, 1.5}
    (gdb) tbreak ${at('base')} if n == 1
    (gdb) continue
    (gdb) backtrace
    factorial (n=1)
    factorial (n=4)
    language<float>
    (gdb) continue
    exited normally`);
  await server.waitFor(/from the GPU: 1017/);
});

withGpu('a condition finds one lane of a grid that is larger than the GPU', async () => {
  const { raw, driver } = await launch('gdb', onGpu('squares', 4096));
  await raw.transcript(`
    (gdb) break ${at('square')} if index == 1000003
    (gdb) continue
    "squares block(3906,0,0) thread(67,0,0)" hit Breakpoint 1`);
  expect(await driver.move('continue')).toMatch(EXITED);
});

withGpu('a fault that waits for a debugger is the first stop after an attach', async () => {
  const { command } = onGpu('fault');
  const job = new Child(command, { env: { CUDA_DEVICE_WAITS_ON_EXCEPTION: '1' } });
  await job.waitFor(/attach/i);
  const server = await startServer(['--attach', ':0', String(job.pid)]);
  await (await connectGdb(server.port, command[0])).transcript('(gdb) monitor faults\nin kernel nested');
});

withGpu('a failed call of the runtime stops the program in it', async () => {
  const program = onGpu('greedy');
  const { raw } = await launch('gdb', program);
  await raw.transcript(`
    (gdb) monitor api-errors stop
    (gdb) continue
    cudaMalloc ... cudaErrorMemoryAllocation (2)
    (gdb) backtrace
    ${placeOf(program.hostSource, 'greedy')}`);
});

withGpu('what a kernel has printed is out at a stop, from driver 590 on', async () => {
  const { raw, server } = await launch('gdb', onGpu('chatter'));
  await raw.transcript(`(gdb) break ${at('said')}\n(gdb) continue\nhit Breakpoint 1`);
  const driver = Number.parseInt(
    execSync('nvidia-smi --query-gpu=driver_version --format=csv,noheader').toString(),
    10,
  );
  if (driver < 590) await raw.command('continue');
  await server.waitFor(/said before the stop/);
});

withGpu('a lane knows its cluster, on sm_90 or later', async () => {
  const { raw } = await launch('gdb', onGpu('clusters'));
  await raw.transcript(`
    (gdb) break ${at('square')} if blockIdx.x == 5
    (gdb) continue
    (gdb) print {clusterIdx.x, clusterDim.x}
    {2, 2}`);
});

for (const ending of ['detach', 'SIGTERM'] as const) {
  withGpu(`a job that keeps launching is right after a hit and a ${ending}`, async () => {
    const { command } = onGpu('work');
    const job = new Child(command);
    await job.waitFor(/working/);
    const server = await startServer(['--attach', ':0', String(job.pid)]);
    const gdb = await connectGdb(server.port, command[0]);
    await gdb.transcript(`(gdb) break ${at('count')}\n(gdb) continue\n "count block(0,0,0)`);
    if (ending === 'detach') await gdb.command(ending);
    else server.process.kill(ending);
    await server.exited;
    job.process.stdin.end();
    expect(await job.finish()).toEqual({
      status: 0,
      output: 'working\nthe total is right\nlaunched\nkernel status 0\n',
    });
  });
}
