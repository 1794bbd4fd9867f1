// The commands around the server.
import { Child, run } from '../support/child';
import { SERVER } from '../support/paths';
import { cpuProgram, launchOf } from '../support/programs';

async function debugWith(args: string[], ...commands: string[]) {
  const client = new Child(['sh', '-c', 'exec "$@" 2>&1', 'sh', SERVER, 'debug', ...args]);
  client.process.stdin.end(`${commands.join('\n')}\n`);
  return client.finish();
}

describe('debug', () => {
  test('starts gdb, which runs a program with its arguments to a kernel breakpoint', async () => {
    const { status, output } = await debugWith(launchOf('fill', 1, 32), 'break fill', 'run', 'delete', 'continue');
    expect(output).toMatch(/"fill block\(0,0,0\) thread\(0,0,0\)" hit Breakpoint 1.*sum 496.*exited normally/s);
    expect(status).toBe(0);
  });

  test('starts lldb', async () => {
    const lldb = new Child([SERVER, 'debug', '--with', 'lldb-22', ...launchOf('fill', 1, 32)]);
    lldb.type('b fill\nrun');
    await lldb.waitFor(/name = 'fill block\(0,0,0\) thread\(0,0,0\)', stop reason = breakpoint/);
    lldb.process.stdin.end('kill\nquit\n');
    expect(await lldb.exited).toBe(0);
  });

  test('attaches, and leaves the job running', async () => {
    const job = new Child([cpuProgram('threads.c'), 'rest', '2']);
    await job.waitFor(/ready/);
    expect((await debugWith(['--attach', String(job.pid)], 'print count', 'detach')).output).toContain('$1 = 2');
    job.process.stdin.end();
    expect(await job.exited).toBe(0);
  });

  test.each([
    [[], 'one of a program'],
    [['--with', 'no-such-gdb', '/bin/true'], 'no-such-gdb is not installed'],
    [['--bogus', '/bin/true'], "Unknown option '--bogus'"],
    [['--core', '/bin/true'], '/bin/true'],
  ])('refuses %j', async (args, words) => {
    expect(await debugWith(args)).toEqual({ status: 1, output: expect.stringContaining(words) });
  });
});

test('doctor reports each plugin, and why one does not work', async () => {
  const { output } = await run([SERVER, 'doctor', '--json', '--plugin', 'mock', '--plugin', './missing.cjs']);
  expect(JSON.parse(output).plugins).toEqual([
    { name: 'mock', works: true, detail: expect.any(String) },
    { name: './missing.cjs', works: false, detail: expect.stringContaining('cannot be loaded') },
  ]);
  expect((await run([SERVER, 'doctor'])).output).toMatch(/ok {2}mock.*ok {2}gdb: GNU gdb/s);
});
