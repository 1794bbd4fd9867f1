// gdb keeps a kernel's breakpoint while its module is away.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { connectGdb, Gdb } from '../support/command-client';
import { CACHE } from '../support/paths';
import { hostProgram, kernel, launchOf, placeOf } from '../support/programs';
import { testIf, withGdb } from '../support/requires';
import { serve, startServer } from '../support/server';
import { lanesIn } from './user';

const FILL = placeOf('kernels.c', 'fill');
/** Its dynamic loader has SystemTap probes, as those of Fedora and Ubuntu do, and Debian 12's does not. */
const NEWER_LIBC = join(CACHE, 'gdb-18/usr/lib/x86_64-linux-gnu');

async function hitsUntilExit(gdb: Gdb) {
  let output = '';
  while (!/exited normally/.test(output)) output += await gdb.command('continue');
  expect(output).not.toMatch(/Error in re-setting|interface failed/);
  return lanesIn(output);
}

for (const gdbVersion of [13, 18]) {
  describe(`gdb ${gdbVersion}`, () => {
    const it = withGdb(gdbVersion);

    for (const sysroot of ['/', 'target:']) {
      it(`with sysroot ${sysroot}, hits it again at a second and a third \`run\``, async () => {
        const [program, ...args] = launchOf('fill', 1, 8);
        const gdb = new Gdb(program, { gdbVersion });
        await gdb.transcript(`
          (gdb) set sysroot ${sysroot}
          (gdb) target extended-remote :${(await startServer(['--multi', ':0'])).port}
          (gdb) set remote exec-file ${program}
          (gdb) tbreak fill
          (gdb) run ${args.join(' ')}
          (gdb) break ${FILL} if id == 5
          (gdb) run
          thread(5,0,0)" hit Breakpoint 2
          (gdb) continue
          exited normally
          (gdb) run
          thread(5,0,0)" hit Breakpoint 2`);
      });
    }

    const reloads = async (...flags: string[]) => {
      const command = [hostProgram('alternate.c', ...flags), kernel('kernels.c'), kernel('other-kernel.c')];
      const gdb = await connectGdb((await serve(command)).port, command[0], { gdbVersion });
      await gdb.command(`break ${FILL} if id == 1`);
      expect(await hitsUntilExit(gdb)).toEqual(Array(3).fill('0.1'));
      return gdb;
    };
    it('hits it each time that its module returns, with another at that address in between', async () =>
      void (await reloads()));

    testIf(existsSync(NEWER_LIBC), 'gdb 18 could not be installed')(
      'and with a dynamic loader that has probes',
      async () => {
        const gdb = await reloads(
          `-Wl,--dynamic-linker=${NEWER_LIBC}/ld-linux-x86-64.so.2,-rpath,${NEWER_LIBC},--disable-new-dtags`,
        );
        await gdb.transcript('(gdb) info probes stap rtld unmap_complete\n unmap_complete');
      },
    );

    it('hits it in every forked rank', async () => {
      const command = [hostProgram('modules.c'), kernel('kernels.c'), 'fork', '6'];
      const first = ['set sysroot /', 'set detach-on-fork off', 'set schedule-multiple on'];
      const gdb = await connectGdb((await serve(command)).port, command[0], { first, gdbVersion });
      await gdb.command(`break ${FILL} if id == 31`);
      let output = '';
      for (; !/Inferior 1 .* exited/.test(output); await gdb.command('inferior 1'))
        output += await gdb.command('continue');
      expect(lanesIn(output)).toHaveLength(6);
    });
  });
}

test('a gdb that cannot find the dynamic loader still hears of modules', async () => {
  const command = launchOf('fill', 1, 8);
  const gdb = await connectGdb((await serve(command)).port, command[0], { first: ['set sysroot /nonexistent'] });
  expect(gdb.child.output.all).toContain('Unable to find dynamic linker breakpoint function');
  await gdb.command(`break ${FILL} if id == 1`);
  expect(await hitsUntilExit(gdb)).toEqual(['0.1']);
});
