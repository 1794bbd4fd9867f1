import { Gdb } from '../support/command-client';
import { hostProgram, placeOf } from '../support/programs';
import { serve } from '../support/server';
import { type ClientName, connectUser, EXITED } from './user';

const SOURCE = 'failing-calls.c';
const DEVICE = 'API error: ma_set_device failed with MA_FAILED (5): cannot choose that device: No such device';
const LOAD =
  'API error: ma_module_load failed with MA_FAILED (5): cannot read /no/such 100%.elf: No such file or directory';

async function start(name: ClientName, count: number, ...options: string[]) {
  const program = hostProgram(SOURCE);
  return connectUser(name, (await serve([program, String(count)], ...options)).port, program);
}

/** lldb prints a program's output whenever it gets round to it. */
async function errorsUntilExit({ client, move }: Awaited<ReturnType<typeof start>>, last?: string) {
  expect(await move('continue')).toMatch(EXITED);
  if (last && !client.child.output.all.includes(last)) await client.child.waitFor(/ma_module_load failed.*\n/);
  return client.child.output.all.match(/API error.*/g) ?? [];
}

describe.each(['gdb', 'lldb'] as const)('%s', (name) => {
  test('prints each failed call by default, and the program goes on', async () => {
    expect(await errorsUntilExit(await start(name, 2), LOAD)).toEqual([DEVICE, DEVICE, LOAD]);
  });

  test.each(['merged', 'separate'])("stops with the host's stack in the %s view", async (view) => {
    const user = await start(name, 1, '--device-view', view);
    expect(await user.monitor('api-errors stop')).toContain('stops the program');
    for (const [said, mark] of [
      [DEVICE, 'device'],
      [LOAD, 'load'],
    ]) {
      expect(await user.move('continue')).toContain(said);
      expect(await user.frames()).toContain(`main ${placeOf(SOURCE, mark)}`);
    }
    expect(await user.move('continue')).toMatch(EXITED);
  });
});

test('under `ignore` nothing is printed', async () => {
  const user = await start('gdb', 2);
  await user.monitor('api-errors ignore');
  expect(await errorsUntilExit(user)).toEqual([]);
});

test('a call that fails again and again is printed ten times', async () => {
  const errors = await errorsUntilExit(await start('gdb', 500));
  expect(errors).toEqual([...Array(9).fill(DEVICE), `${DEVICE} (further ones like it are not printed)`, LOAD]);
});

test('the choice can be made before a program exists, is told, and is checked', async () => {
  const program = hostProgram(SOURCE);
  const server = await serve([], '--multi');
  const gdb = new Gdb(program);
  await gdb.transcript(`
    (gdb) set sysroot /
    (gdb) target extended-remote :${server.port}
    (gdb) monitor api-errors
    are printed
    (gdb) monitor api-errors sometimes
    say ignore, print or stop
    (gdb) monitor api-errors stop
    (gdb) set remote exec-file ${program}
    (gdb) run 1
    ${DEVICE}
    (gdb) run 0
    ${LOAD}`);
});
