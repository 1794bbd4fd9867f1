// The hardware stops past the access that has faulted: just past it with precise memory, and else some way on.
import { connectGdb } from '../support/command-client';
import { placeOf } from '../support/programs';
import { amdHost, amdKernel, amdLaunch, gdbOnAmd, onEachGpu, simulate, withDbgapi } from './support';

const KERNELS = '../amd/programs/kernels.c';

onEachGpu((gpu) => {
  const launchOf = (name: string) => [amdHost('launch.c'), amdKernel(gpu, KERNELS), name, '1', '32'];

  test.each(['precise', 'not precise'])('a fault names its access and its lane where memory is %s', async (kind) => {
    const command = launchOf('late');
    const { driver, serve } = await simulate(gpu);
    driver.isPlain = kind !== 'precise';
    const gdb = await connectGdb((await serve(':0', ...command)).port, command[0]);
    await gdb.transcript(`
      (gdb) continue
      bad address 0x40 in kernel late, ... thread(9,0,0), at ${placeOf(KERNELS, 'late')}
      (gdb) backtrace
      #0 ... late (...${placeOf(KERNELS, 'late')}
      (gdb) monitor disassemble
      => ... flat_store_dword`);
    expect(driver.instructionAt(driver.queue.waves[0].pc).mnemonic).toBe(driver.isPlain ? 's_waitcnt' : 's_nop');
    await gdb.transcript('(gdb) continue\n exited with code 01');
  });

  async function withoutPreciseMemory(name: string, ...flags: string[]) {
    const command = launchOf(name).with(1, amdKernel(gpu, KERNELS, ...flags));
    const { driver, serve } = await simulate(gpu);
    driver.isPlain = true;
    return connectGdb((await serve(':0', ...command)).port, command[0]);
  }

  test('an access that a branch has skipped is not blamed', async () => {
    const gdb = await withoutPreciseMemory('skipping');
    await gdb.transcript('(gdb) continue\n bad address (of any active lane of the wave) in kernel skipping');
    await gdb.transcript('(gdb) monitor disassemble\n => ... s_waitcnt');
  });

  test('a variable whose register has been reused since the fault is not read from it', async () => {
    const gdb = await withoutPreciseMemory('reusing', '-O2');
    await gdb.transcript(`(gdb) continue\n in kernel reusing, ... at ${placeOf(KERNELS, 'reusing')}`);
    await gdb.transcript('(gdb) print index\n Cannot access memory');
  });

  test('`finish` shows a union rightly, or not at all', async () => {
    const { gdb } = await gdbOnAmd(gpu, launchOf('unions'));
    await gdb.transcript(`
      (gdb) tbreak filled
      (gdb) tbreak padded
      (gdb) continue
      (gdb) finish
      words = {1, 2, 3, 4}
      (gdb) continue`);
    expect(await gdb.command('finish')).toContain('Cannot determine contents');
  });

  test('a load that has overwritten its null pointer still names its lane', async () => {
    const { gdb } = await gdbOnAmd(gpu, launchOf('peek'));
    await gdb.transcript(`
      (gdb) continue
      bad address...in kernel peek, block(0,0,0) thread(9,0,0), at ${placeOf(KERNELS, 'peek')}
      (gdb) print place
      = (int *) 0x0`);
  });
});

withDbgapi('hits that a condition drops', () => {
  test('share the suspensions of their queue', async () => {
    const blocks = 320;
    const { gdb, driver } = await gdbOnAmd('gfx942', amdLaunch('gfx942', 'fill', blocks, 1));
    await gdb.transcript(`(gdb) break ${placeOf('kernels.c', 'fill')} if id < 0\n(gdb) continue\n exited normally`);
    expect(driver.suspensions).toBeLessThan(blocks / 4);
  });
});
