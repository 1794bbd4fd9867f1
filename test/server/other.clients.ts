// Clients other than gdb and lldb, which are large to install: `npm run test:clients`.
import { execFileSync } from 'node:child_process';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child, run, scratchDirectory } from '../support/child';
import { CACHE, SERVER } from '../support/paths';
import { addressOf } from '../support/processes';
import { cpuProgram, placeOf, source } from '../support/programs';
import { serve } from '../support/server';

/** An environment in which the server is found under a peer's name. */
function standingInFor(name: string) {
  const directory = scratchDirectory();
  symlinkSync(SERVER, join(directory, name));
  return { directory, env: { PATH: `${directory}:${process.env.PATH}`, HOME: directory } };
}

test('radare2 stops at a breakpoint, reads and writes registers and memory, steps, and runs to the end', async () => {
  const program = cpuProgram('spawner.c', '-no-pie');
  const server = await serve([program, 'one', 'two']);
  const [main, variable] = ['main', 'has_run'].map((name) => `0x${addressOf(program, name)}`);
  const commands = [
    `db ${main}`,
    'dc',
    'dr rip',
    'dr rdi',
    `wv4 0x1234 @ ${variable}`,
    `pv4 @ ${variable}`,
    'dr rdi=2',
    'ds',
    'dr rip',
    'dc',
  ];
  const line = ['-N', '-q', '-e', 'scr.color=0', '-d', ...commands.flatMap((command) => ['-c', command])];
  const { output } = await run([join(CACHE, 'r2/bin/r2'), ...line, `gdb://localhost:${server.port}`]);
  const [at, count, word, next] = output.match(/^0x\w+$/gm);
  expect([BigInt(at), Number(count), Number(word), BigInt(next)]).toEqual([BigInt(main), 3, 0x1234, BigInt(main) + 1n]);
  await server.waitFor(/^\[one\]=$/m);
});

test("Delve's lldb backend counts every hit among goroutines, and stops at the program's own breakpoint", async () => {
  const { directory, env } = standingInFor('lldb-server');
  const [program, script] = [join(directory, 'workers'), join(directory, 'script')];
  execFileSync('go', ['build', '-gcflags=-N -l', '-o', program, source('workers.go')]);
  const place = placeOf('workers.go', 'add');
  const commands = [`break ${place}`, 'condition 1 amount == 3', 'continue', 'print amount', 'stepout', 'clear 1'];
  const counting = [`break ${place}`, 'condition -hitcount 2 > 1000', 'continue', 'breakpoints', 'print main.total'];
  writeFileSync(script, [...commands, 'restart', ...counting, 'continue', 'exit\n'].join('\n'));
  const delve = new Child(
    ['dlv', 'exec', '--backend=lldb', '--allow-non-terminal-interactive', '--init', script, program],
    { env: { ...env, TERM: 'dumb' } },
  );
  const { output } = await delve.finish();
  expect(output).toMatch(/^3\n[\s\S]*main\.main\.func1\(\)[\s\S]*workers\.go:\d+ \(200\)[\s\S]*^900\ntotal 900\r?\n/m);
});

test("pwntools' gdb.debug talks to the program, drives gdb, and reads the server's output to its end", async () => {
  const { env } = standingInFor('gdbserver');
  const script = `
import sys
from pwn import context, gdb
context.terminal = ['sh', '-c', 'sleep 100 | sh -c "$0" >/dev/null 2>&1']
io = gdb.debug([sys.argv[1], 'a b'], env={'END': '1'}, api=True)
io.gdb.Breakpoint('main')
io.gdb.continue_and_wait()
print('argc', int(io.gdb.parse_and_eval('argc')))
io.gdb.continue_nowait()
print('output', io.recvall())
`;
  const { output } = await run(['/usr/bin/python3', '-c', script, cpuProgram('spawner.c')], {
    env: { ...env, PWNLIB_NOTERM: '1' },
  });
  expect(output).toMatch(/argc 2\n[\s\S]*output b'\[a b\]=\\n/);
});
