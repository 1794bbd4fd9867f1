// Every lane hits a breakpoint, whatever the client does with the hit.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDirectory } from '../support/child';
import { connectGdb, gdbOn, lldbOn } from '../support/command-client';
import { hostProgram, kernel, launchOf, lineOf, placeOf } from '../support/programs';
import { withGdb } from '../support/requires';
import { serve, startForwarder } from '../support/server';
import { tourCommand } from './tour';
import { lanesIn } from './user';

const at = (mark: string) => placeOf('kernels.c', mark);
const upTo = (length: number) => Array.from({ length }, (_, i) => i);

test("gdb's log points, ignore counts and command lists see each lane", async () => {
  const { gdb } = await gdbOn(launchOf('stages', 1, 40));
  const commands = join(scratchDirectory(), 'commands');
  writeFileSync(commands, 'commands 4\nsilent\necho listed\\n\ncontinue\nend\n');
  await gdb.transcript(`
    (gdb) dprintf ${at('stage1')},"plain\\n"
    (gdb) dprintf ${at('stage2')},"sum %d\\n", sum
    (gdb) break ${at('stage3')}
    (gdb) ignore 3 1000
    (gdb) break ${at('stage5')}
    (gdb) source ${commands}`);
  const output = await gdb.command('continue');
  expect(output).toContain('exited normally');
  expect([output.match(/^plain$/gm).length, output.match(/^listed$/gm).length]).toEqual([40, 40]);
  expect(output.match(/^sum \d+/gm).sort()).toEqual(
    upTo(40)
      .map((lane) => `sum ${3 * lane}`)
      .sort(),
  );
  await gdb.transcript('(gdb) info breakpoints 3\n already hit 40 times');
});

test('an interrupt gets through while the next hit is always ready, and costs none of them', async () => {
  const { gdb } = await gdbOn(launchOf('stages', 1, 40));
  await gdb.transcript(`
    (gdb) break ${at('stage1')}
    (gdb) continue
    (gdb) ignore 1 1000
    (gdb) maint packet vCtrlC
    (gdb) continue
    SIGINT`);
  expect(await gdb.command('info breakpoints')).not.toContain('hit 40 times');
  await gdb.transcript('(gdb) continue\n exited normally\n(gdb) info breakpoints\n already hit 40 times');
});

test("lldb's auto-continue and ignore counts see each lane", async () => {
  const { lldb } = await lldbOn(launchOf('stages', 1, 40));
  await lldb.transcript(`
    (lldb) breakpoint set -y ${at('stage2')} --auto-continue true
    (lldb) breakpoint set -y ${at('stage3')} --ignore-count 37
    (lldb) continue
    stop reason = breakpoint 2
    (lldb) breakpoint list
    1: ... hit count = 40
    2: ... hit count = 38`);
});

for (const version of [13, 18]) {
  for (const displaced of ['on', 'off']) {
    withGdb(version)(
      `gdb ${version} tests a float in non-stop mode, with displaced stepping ${displaced}`,
      async () => {
        const command = launchOf('fill', 2, 40);
        const first = ['set sysroot /', 'set non-stop on', `set displaced-stepping ${displaced}`];
        const gdb = await connectGdb((await serve(command)).port, command[0], { first, gdbVersion: version });
        await gdb.command(`break ${at('fill')} if half == 38.5`);
        expect(lanesIn(await gdb.command('continue'))).toEqual(['1.37']);
      },
    );
  }
}

describe.each(['gdb', 'lldb'])('%s', (name) => {
  const start = async (...launch: Parameters<typeof launchOf>) =>
    (await (name === 'gdb' ? gdbOn : lldbOn)(launchOf(...launch)))[name];
  const deleteAll = name === 'gdb' ? 'delete' : 'breakpoint delete --force';

  test('the filter holds for a breakpoint that is set after it', async () => {
    const client = await start('stages', 1, 64);
    await client.command(`b ${at('stage2')}`);
    await client.command('continue');
    await client.monitor('filter threadIdx.x % 32 == 5');
    await client.command(deleteAll);
    await client.command(`b ${at('stage5')}`);
    expect(lanesIn((await client.command('continue')) + (await client.command('continue')))).toEqual(['0.5', '0.37']);
  });

  test('a breakpoint that is set where a step has ended is hit by the other lanes there', async () => {
    const client = await start('stages', 1, 32);
    await client.command(`tbreak ${at('stage2')}`);
    await client.command('continue');
    await client.command('next');
    await client.command(`b ${at('stage3')}`);
    expect(lanesIn(await client.command('continue'))).toEqual(['0.1']);
  });

  test("a condition of the client's finds its lane in a call that another lane's `next` goes over", async () => {
    const client = await start('stages', 1, 8);
    await client.command(`tbreak ${at('stage4')}`);
    await client.command('continue');
    await client.command(
      name === 'gdb' ? `break ${at('halve')} if value == 48.0` : `breakpoint set -y ${at('halve')} -c 'value == 48'`,
    );
    expect(lanesIn(await client.command('next'))).toEqual(['0.5']);
  });

  test('and one that holds for no lane leaves that `next` alone', async () => {
    const client = await start('stages', 1, 8);
    await client.command(`tbreak ${at('stage4')}`);
    await client.command('continue');
    await client.command(
      name === 'gdb' ? `break ${at('halve')} if value == 0.5` : `breakpoint set -y ${at('halve')} -c 'value == 1'`,
    );
    expect(await client.command('next')).toMatch(new RegExp(`\\b${lineOf('kernels.c', 'stage5')}(\\s+sum|:)`));
    expect(await client.command('p threadIdx.x')).toMatch(/ 0\n/);
  });

  test('`finish` from a hit that has cut a `next` short ends in that lane', async () => {
    const client = await start('stages', 1, 8);
    await client.command(`tbreak ${at('stage4')}`);
    await client.command('continue');
    await client.command(`b ${at('halve')}`);
    expect(lanesIn(await client.command('next'))).toEqual(['0.0']);
    expect(await client.command('finish')).toMatch(/(returned is|Return value:).* = 1\n/);
  });

  test('`finish` in a thread that did not stop last ends in that thread', async () => {
    const client = await start('stages', 1, 96);
    await client.command(`tbreak ${at('halve')}`);
    await client.command('continue');
    const list = await client.command(name === 'gdb' ? 'info threads' : 'thread list');
    const [, number] = /^[* ] +(?:thread #)?(\d+)\b.*thread\(64,0,0\)/m.exec(list);
    await client.command(`thread ${name === 'gdb' ? '' : 'select '}${number}`);
    expect(await client.command('finish')).toMatch(/(returned is|Return value:).* = 289\n/);
  });

  test('a slow call on the host ends, and the hits that waited for it come afterwards', async () => {
    const client = await start('fill', 2, 32);
    await client.command(`b ${at('fill')}`);
    await client.command('continue');
    await client.command(name === 'gdb' ? 'thread 1' : 'thread select 1');
    expect(await client.command('p (int) usleep(1200000) + twice(21)')).toMatch(/ 42\n/);
    expect(lanesIn(await client.command('continue'))).toEqual(['0.1']);
  });
});

for (const version of [13, 18]) {
  withGdb(version)(
    `gdb ${version}'s \`finish\` in another thread leaves the hits of the one that stopped last`,
    async () => {
      const command = launchOf('stages', 1, 64);
      const gdb = await connectGdb((await serve(command)).port, command[0], { gdbVersion: version });
      await gdb.transcript(`(gdb) break ${at('halve')}\n(gdb) continue`);
      const [, other] = /^ +(\d+) .*thread\((?:0|32),0,0\)/m.exec(await gdb.command('info threads'));
      await gdb.transcript(`
      (gdb) thread ${other}
      (gdb) info threads
      (gdb) finish
      Value returned
      (gdb) ignore 1 999
      (gdb) continue
      (gdb) info breakpoints
      already hit 32 times`);
    },
  );
}

test("in gdb a breakpoint at a return address is the user's own, and `continue` goes on to the next lane", async () => {
  const { gdb } = await gdbOn(launchOf('stages', 1, 32));
  await gdb.transcript(`
    (gdb) break ${at('halve')}
    (gdb) continue
    (gdb) up
    (gdb) break
    (gdb) continue
    thread(1,0,0)" hit Breakpoint 1`);
});

test("gdb's own condition finds its lane in an inlined call that another lane's `next` goes over", async () => {
  const { gdb } = await gdbOn(tourCommand('-O0'));
  await gdb.transcript(`
    (gdb) tbreak ${placeOf('tour/kernel.c', 'leaf')}
    (gdb) continue
    (gdb) break ${placeOf('tour/kernel.c', 'inlined')} if value == 12.0
    (gdb) next
    thread(5,0,0)" hit Breakpoint 2`);
});

test('under scheduler locking each `stepi` moves', async () => {
  const { gdb } = await gdbOn(launchOf('stages', 1, 32));
  await gdb.transcript(`
    (gdb) tbreak ${at('stage2')}
    (gdb) continue
    (gdb) set scheduler-locking on
    (gdb) set $before = $pc
    (gdb) stepi 3
    (gdb) print $pc - $before
    = 12`);
});

test('in the separate view, hits that are ignored over a slow link do not stop the host', async () => {
  const command = launchOf('fill', 1, 3);
  const { gdb: host, server } = await gdbOn(command, '--device-view', 'separate');
  await host.transcript('(gdb) continue\n is ready');
  let delayMs = 0;
  const device = await connectGdb(
    (
      await startForwarder(
        () => server.port,
        () => delayMs,
      )
    ).port,
    command[0],
  );
  await device.transcript(`(gdb) break ${at('fill')}\n(gdb) ignore 1 100`);
  const deviceEnd = device.command('continue');
  delayMs = 80;
  expect(await host.command('continue')).toMatch(/exited normally/);
  await deviceEnd;
  await device.transcript('(gdb) info breakpoints\n already hit 3 times');
});

test("a step is not cut short by another process's hits", async () => {
  const command = [hostProgram('modules.c'), kernel('kernels.c'), 'fork', '3'];
  const first = ['set sysroot /', 'set detach-on-fork off', 'set schedule-multiple on'];
  const gdb = await connectGdb((await serve(command)).port, command[0], { first });
  await gdb.transcript(`(gdb) break kernels.c:${lineOf('kernels.c', 'fill') - 2}\n(gdb) continue\n hit Breakpoint 1`);
  for (const line of ['float half', '@fill'])
    expect(await gdb.command('next')).toMatch(new RegExp(`^\\d+\\s.*${line}`, 'm'));
});
