// NVIDIA's own libraries, as far as they go without a GPU. They run in a user and a network namespace of their own: as
// root they would make device files, and they listen on a TCP port.
import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { Child, run, scratchDirectory } from '../support/child';
import { Gdb } from '../support/command-client';
import { CACHE, SERVER } from '../support/paths';
import { cpuProgram, placeOf } from '../support/programs';
import { testIf } from '../support/requires';
import { FIXTURES } from './cubin';

const SOURCE = join(FIXTURES, 'driver-user.c');
const APART = ['unshare', '--user', '--map-root-user', '--net'];
const NO_DEVICE = 100;
const directoryOf = (driver: number) => join(CACHE, `cuda/driver-${driver}/cuda-compat`);
const libcudaOf = (driver: number) => join(directoryOf(driver), 'libcuda.so.1');

const withoutGpu = testIf(
  spawnSync(APART[0], [...APART.slice(1), 'true']).status === 0 && !existsSync('/proc/driver/nvidia'),
  'it needs user namespaces, and a machine without a driver of its own',
);

const GLOBALS_ARE_CLEAR = ['IpcFlag', 'DebuggerInitialized', 'DebuggerCapabilities', 'ApiClientPid']
  .map((name) => `(gdb) print (int) cudbg${name}\n= 0\n`)
  .join('');

/** The server's library path has nothing of NVIDIA's, so it must take the program's. */
async function launch(library: string, ...programEnvironment: string[]) {
  const program = cpuProgram(SOURCE);
  const gdb = new Gdb(program, { prefix: APART });
  await gdb.command('set sysroot /');
  await gdb.command(
    `target remote | ${SERVER} --wrapper env ${programEnvironment.join(' ')} -- - ${program} ${library}`,
  );
  await gdb.command(`break ${placeOf(SOURCE, 'initialized')}`);
  return gdb;
}

for (const [driver, version] of [
  [575, '12.9'],
  [590, '13.1'],
] as const) {
  const LD_LIBRARY_PATH = directoryOf(driver);

  withoutGpu(`driver ${driver}: doctor finds CUDA ${version}`, async () => {
    const { output } = await run([...APART, SERVER, 'doctor'], { env: { LD_LIBRARY_PATH } });
    expect(output).toContain(`libcuda.so.1 has the debugger API of CUDA ${version}, but no GPU was found`);
  });

  withoutGpu(`driver ${driver}: a launch gets as far as looking for a GPU, and the program is unharmed`, async () => {
    const gdb = await launch(libcudaOf(driver), `LD_LIBRARY_PATH=${LD_LIBRARY_PATH}`);
    await gdb.transcript(`
      (gdb) monitor api-errors stop
      (gdb) continue
      failed calls of its runtime do not stop the program
      Breakpoint 1, main
      (gdb) monitor devices
      no GPU was found
      ${GLOBALS_ARE_CLEAR}
      (gdb) continue
      exited normally`);
    expect(gdb.child.output.all).toContain(`second cuInit: ${NO_DEVICE}`);
  });

  withoutGpu(`driver ${driver}: a job survives an attach and a detach`, async () => {
    const program = cpuProgram(SOURCE);
    const job = new Child([...APART, program, libcudaOf(driver)], { env: { LD_LIBRARY_PATH } });
    await job.waitFor(/first cuInit/);
    const gdb = new Gdb(program, {
      prefix: ['nsenter', '--user', '--net', '--preserve-credentials', '--target', String(job.pid)],
    });
    await gdb.command('set sysroot /');
    const said = await gdb.command(`target remote | ${SERVER} --attach - ${job.pid}`);
    // Driver 590 shows that its cuInit has failed, and is left alone. In the older one the debug engine is started.
    expect(said.includes('CUDBG_ERROR_NO_DEVICE_AVAILABLE')).toBe(driver === 575);
    await gdb.transcript(`${GLOBALS_ARE_CLEAR}(gdb) detach\ndetached`);
    job.process.stdin.end();
    expect(await job.finish()).toEqual({
      status: 0,
      output: `first cuInit: ${NO_DEVICE}\nsecond cuInit: ${NO_DEVICE}\n`,
    });
  });
}

withoutGpu('a missing libcudadebugger is named', async () => {
  const alone = join(scratchDirectory(), 'libcuda.so.1');
  copyFileSync(libcudaOf(590), alone);
  const gdb = await launch(alone);
  await gdb.transcript(`
    (gdb) continue
    Breakpoint 1, main
    (gdb) monitor devices
    libcuda.so.1 cannot load libcudadebugger.so.1`);
});
