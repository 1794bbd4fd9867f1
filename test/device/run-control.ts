// The part of the shared suite that needs only the merged view.
import { connectGdb } from '../support/command-client';
import { lineOf, placeOf } from '../support/programs';
import type { Rig } from './suite';
import { type ClientName, connectUser, EXITED, lanesIn } from './user';

export function runControlSuite({ lanes, launchOf, prepare }: Rig): void {
  async function start(...launch: Parameters<Rig['launchOf']>) {
    const command = launchOf(...launch);
    const { port } = await (await prepare()).serve(':0', ...command);
    return [port, command[0]] as const;
  }

  describe.each<ClientName>(['gdb', 'lldb'])('%s', (name) => {
    async function hitsAt(mark: string, blocks: number, threads: number, everyLane: string) {
      const { client } = await connectUser(name, ...(await start('exchange', blocks, threads)));
      await client.command(`b ${placeOf('kernels.c', mark)}`);
      await client.monitor(`every-lane ${everyLane}`);
      let output = '';
      while (!/exited/.test(output)) output += await client.command('continue');
      expect(output).toMatch(EXITED);
      return lanesIn(output).sort();
    }

    test.each(['before', 'barrier', 'end'])('reports each lane once on the line %s', async (mark) => {
      const all = Array.from({ length: lanes + 2 }, (_, thread) => `0.${thread}`);
      expect(await hitsAt(mark, 1, lanes + 2, 'on')).toEqual(all.sort());
    });

    test.each(['before', 'barrier', 'end'])(
      'with every-lane off, reports each wave once on the line %s',
      async (mark) => {
        expect(await hitsAt(mark, 2, 2 * lanes, 'off')).toEqual(['0.0', `0.${lanes}`, '1.0', `1.${lanes}`]);
      },
    );
  });

  test('`next` over a call that waits for another wave comes back', async () => {
    const gdb = await connectGdb(...(await start('handshake', 1, 2 * lanes)));
    await gdb.transcript(`
      (gdb) tbreak handshake
      (gdb) continue
      (gdb) until ${lineOf('kernels.c', 'shake')}
      (gdb) print **data
      = 0
      (gdb) next
      ${lineOf('kernels.c', 'shaken')} (*data)[1] = 5`);
  });

  test('`finish` prints results of each kind', async () => {
    const gdb = await connectGdb(...(await start('results', 1, 1)));
    await gdb.transcript('(gdb) break results\n(gdb) continue\n(gdb) rbreak ^give_\n give_pointer');
    const values = [];
    for (let i = 0; i < 5; i++) {
      await gdb.command('continue');
      values.push(/returned is \$\d+ = (.*)/.exec(await gdb.command('finish'))[1]);
    }
    expect(values.slice(0, 4)).toEqual(['1.5', '-2.25', '{ratio = 0.5, count = -7}', '{a = 3.5, b = 4.5}']);
    await gdb.transcript('(gdb) print *$\n = 41');
  });

  test('break-on-launch stops once at the entry of a kernel', async () => {
    const gdb = await connectGdb(...(await start('fill', 4, 64)));
    await gdb.transcript(`
      (gdb) monitor break-on-launch on
      (gdb) continue
      Kernel fill is starting, with grid (4,1,1) and block (64,1,1)
      (gdb) monitor kernels
      fill grid(4,1,1) block(64,1,1): 4 of 4 blocks resident
      (gdb) continue
      exited normally`);
  });

  test('in non-stop mode gdb breaks, steps and finishes on a lane', async () => {
    const gdb = await connectGdb(...(await start('recurse', 1, 4)), { first: ['set sysroot /', 'set non-stop on'] });
    await gdb.command('break recurse');
    const [, thread] = /Thread (\d+) .* hit Breakpoint 1/.exec(await gdb.command('continue'));
    await gdb.transcript(`
      (gdb) thread ${thread}
      (gdb) step
      descend (depth=2)
      (gdb) finish
      Value returned is $1 = 4
      (gdb) continue
      exited normally`);
  });
}
