// No value is invented, and none is another lane's.
import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CodeObject } from '../../debuginfo/code-object';
import { scratchDirectory } from '../support/child';
import { connectGdb, gdbOn, lldbOn } from '../support/command-client';
import { DapClient } from '../support/dap-client';
import { DIST, gdbCommand } from '../support/paths';
import { hostProgram, kernel, launchOf, lineOf, placeOf, source } from '../support/programs';
import { withGdb, withLldb } from '../support/requires';
import { serve } from '../support/server';
import { altered } from './altered';
import { type ClientName, connectUser, EXITED } from './user';

const at = (mark: string) => placeOf('views.c', mark);
const views = (blocks = 1, threads = 64) => [
  hostProgram('launch.c'),
  kernel('views.c'),
  'views',
  `${blocks}`,
  `${threads}`,
];

describe.each<ClientName>(['gdb', 'lldb'])('%s', (name) => {
  async function stopAt(mark: string, command: string[], ...options: string[]) {
    const server = await serve(command, ...options);
    const user = await connectUser(name, server.port, command[0]);
    await user.monitor('filter threadIdx.x == 3');
    await user.client.command(`tbreak ${at(mark)}`);
    await user.move('continue');
    return { server, ...user };
  }

  test('follows, compares and assigns pointers that are stored in structures', async () => {
    const { value, assign, move, server } = await stopAt('use', views(1, 8));
    expect(await value('closure->views[0]->data[2]')).toBe('102');
    expect(await value('closure->views[1]->data[3]')).toBe('17');
    expect(await value('*closure->own')).toBe('3');
    expect(await value('(int) (of_tile.data == &tile[0])', 1)).toBe('1');
    expect(await value('closure->looks_like_one >> 48')).toBe('1');
    await assign('of_numbers.data', '&tile[7]', 1);
    await move('continue');
    await server.waitFor(new RegExp(`sum ${8 * (105 + 11) + 107 - 11}\\s`));
  });

  test('a watchpoint on shared memory names the lane that wrote, in that block alone', async () => {
    const { say, move, value } = await stopAt('use', views(2));
    await say(
      'watch -location closure->views[0]->data[5]',
      'watchpoint set expression -s 4 -- &closure->views[0]->data[5]',
    );
    const stop = await move('continue');
    expect(stop).toContain('views block(0,0,0) thread(40,0,0)');
    expect(stop).toMatch(/[Nn]ew value ?[=:] (-1|0x\w+ffffffff)/);
    expect(await value('id')).toBe('40');
    expect(await move('continue')).toMatch(EXITED);
  });

  test('so does one on local memory', async () => {
    const { say, move } = await stopAt('call', views());
    await say('watch -location numbers[1]', 'watchpoint set variable numbers[1]');
    expect((await move('continue')).match(/thread\(3,0,0\)['"]|[Nn]ew value ?[=:] 20/g)).toHaveLength(2);
  });

  test('a device that cannot watch shared memory refuses, and says why', async () => {
    const { say, monitor, server } = await stopAt('call', views(), ...altered({ watchesGlobalOnly: true }));
    await say('watch -location tile[5]', 'version');
    expect(await say('continue', 'watchpoint set variable tile[5]')).toMatch(/Could not insert|creation failed/);
    expect(await monitor('why')).toContain('Mock accelerator cannot watch shared memory');
    await server.waitFor(/cannot watch shared memory/);
  });

  test.each(['lanePc', 'callStack', 'registerName'])('goes on after the plugin has refused %s', async (refuses) => {
    const command = launchOf('exchange', 1, 64);
    const server = await serve(command, ...altered({ refuses }));
    const { client, move, deleteBreakpoints } = await connectUser(name, server.port, command[0]);
    await client.command(`b ${placeOf('kernels.c', 'barrier')}`);
    await move('continue');
    await deleteBreakpoints();
    for (const command of ['stepi', 'stepi', 'stepi', 'next', 'bt']) await client.command(command);
    for (let left = 3; left > 0 && !EXITED.test(client.child.output.all); left--) await move('continue');
    await server.waitFor(/status 0, sum 8416/);
  });
});

test('in gdb a watchpoint on a shared variable by its name fires for another lane', async () => {
  const { gdb } = await gdbOn(views());
  await gdb.transcript(`
    (gdb) tbreak ${at('call')}
    (gdb) continue
    (gdb) watch tile[5]
    (gdb) continue
    accessed by block (0,0,0) thread (40,0,0)
    New value = -1`);
});

for (const version of [22, 24]) {
  withLldb(version)(`lldb ${version} reads memory that starts and ends anywhere, and nothing beside it`, async () => {
    const { gdb } = await gdbOn(views());
    await gdb.transcript(`(gdb) tbreak ${at('call')}\n(gdb) continue`);
    const localStart = Number(await gdb.command('output (long) &numbers & 0xffff'));
    expect(localStart % 512).not.toBe(0);
    const { lldb } = await lldbOn(views(), version, ...altered({ localStart }));
    await lldb.transcript(`
      (lldb) tbreak ${at('call')}
      (lldb) continue
      (lldb) frame variable numbers
      [0] = 11, [1] = 12, [2] = 13, [3] = 14
      (lldb) memory read --size 4 --count 1 '(int*) numbers - 1'
      error:
      (lldb) expression tile[31]
      = 131
      (lldb) memory read --size 4 --count 1 &tile[90]
      error:
      (lldb) expression tile[200]
      error:
      (lldb) expression tile[90]
      error:
      (lldb) expression tile[63]
      = 163
      (lldb) expression tile[63] = 5
      (lldb) expression tile[63] + tile[0]
      = 105
      (lldb) next
      (lldb) expression tile[90]
      error:
      (lldb) expression tile[63]
      = 5`);
  });
}

test('an address that is kept names no other lane later, and the server says why it cannot be read', async () => {
  const { gdb, server } = await gdbOn(launchOf('fill', 17_000, 1));
  await gdb.transcript(`
    (gdb) tbreak ${placeOf('kernels.c', 'fill')}
    (gdb) continue
    (gdb) set $kept = &id
    (gdb) print *$kept
    = 0
    (gdb) break ${placeOf('kernels.c', 'fill')} if id == 16999
    (gdb) continue
    block(16999,0,0)
    (gdb) print *$kept
    Cannot access memory
    (gdb) set var threadIdx.x = 7
    Cannot access memory
    (gdb) monitor why
    block(16999,0,0) thread(7,0,0) is not resident`);
  await server.waitFor(/that address belongs to a lane that has ended/);
});

withGdb(18)("gdb's DAP mode lists a device frame's globals", async () => {
  const command = [hostProgram('tour/host.c'), kernel('tour/kernel.c', kernel('tour/helper.c', '-O2', '-c'), '-O0')];
  const { port } = await serve(command);
  const dap = new DapClient([gdbCommand(18), '-q', '-nx', '-i', 'dap']);
  await dap.request('initialize', { adapterID: 'gdb' });
  dap.send('attach', { program: command[0], target: `127.0.0.1:${port}` });
  const breakpoints = [{ line: lineOf('tour/kernel.c', 'first') }];
  await dap.request('setBreakpoints', { source: { path: source('tour/kernel.c') }, breakpoints });
  await dap.request('configurationDone');
  await dap.event('stopped');
  await dap.request('continue', { threadId: 1 });
  const { threadId } = (await dap.event('stopped')).body;
  const [{ id: frameId }] = (await dap.request('stackTrace', { threadId })).stackFrames;
  const { variablesReference } = (await dap.request('scopes', { frameId })).scopes.find(
    ({ name }) => name === 'Globals',
  );
  const { variables } = await dap.request('variables', { variablesReference });
  expect(variables).toContainEqual(expect.objectContaining({ name: 'in_global', value: '7' }));
});

describe('a kernel file', () => {
  function buildSplit(flags: string[]) {
    const [object, file] = ['kernel.o', 'kernel.elf'].map((name) => join(scratchDirectory(), name));
    // The system's clang cannot split RISC-V's debug information.
    const cc = (...args: string[]) =>
      execFileSync(join(DIST, 'mockaccel-cc'), ['--device', ...args], {
        env: { ...process.env, MOCKACCEL_CLANG: 'clang-22' },
      });
    const compile = (...more: string[]) => cc('-c', '-g', '-gsplit-dwarf', ...more, source('views.c'), '-o', object);
    compile(...flags);
    cc(object, '-o', file);
    return { file, dwo: object.replace(/o$/, 'dwo'), compile };
  }

  async function stopInSplit(flags: string[], change = (_dwo: string, _compile: (...flags: string[]) => void) => {}) {
    const [host, , ...rest] = views(1, 8);
    const { file, dwo, compile } = buildSplit(flags);
    change(dwo, compile);
    const gdb = await connectGdb((await serve([host, file, ...rest])).port, host);
    await gdb.transcript(`
      (gdb) monitor filter threadIdx.x == 3
      (gdb) break ${at('use')}
      (gdb) continue
       hit Breakpoint 1, use (`);
    return gdb;
  }

  test.each(['-O0', '-O2'])('with split DWARF has its variables, at %s', async (level) => {
    const gdb = await stopInSplit([level]);
    await gdb.transcript(`
      (gdb) print {id, closure->views[1]->data[3], everywhere[0]}
      = {3, 17, 7}
      (gdb) up
      ${at('call')}
      (gdb) print {numbers[3], tile[2]}
      = {17, 102}`);
  });

  test.each<[string, ...Parameters<typeof stopInSplit>]>([
    ['only a file of DWARF 5 can be read', ['-gdwarf-4'], undefined],
    ['it cannot be opened', [], (dwo) => rmSync(dwo)],
    ['it is from another build', [], (_, compile) => compile('-O2')],
  ])('with split DWARF has its lines alone if %s', async (cause, flags, change) => {
    const gdb = await stopInSplit(flags, change);
    expect(gdb.child.output.all).toMatch(new RegExp(`variables and types are in \\S+\\.dwo, but ${cause}`));
  });

  test('with split DWARF keeps its variables after a rebuild', () => {
    const { file, compile } = buildSplit([]);
    const code = new CodeObject(readFileSync(file));
    const count = code.units()[0].children.length;
    compile('-O2');
    code.release();
    expect(count).toBeGreaterThan(0);
    expect([code.units()[0].children.length, code.problem]).toEqual([count, undefined]);
  });

  test('whose compressed sections are too large is refused before they are unpacked', async () => {
    const [host, original, ...rest] = launchOf('fill', 1, 8);
    const [plain, file, zeros] = ['plain.elf', 'kernel.elf', 'zeros'].map((name) => join(scratchDirectory(), name));
    writeFileSync(zeros, Buffer.alloc(200 << 20));
    execFileSync('llvm-objcopy-22', [`--update-section=.debug_info=${zeros}`, original, plain]);
    execFileSync('llvm-objcopy-22', ['--compress-debug-sections=zstd', plain, file]);
    const { gdb, server } = await gdbOn([host, file, ...rest]);
    await gdb.transcript('(gdb) break fill\n(gdb) continue\n .debug_info has 200 MiB, which is too much\n in fill ()');
    const [, kilobytes] = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, 'latin1'));
    expect(Number(kilobytes) / 1024).toBeLessThan(150);
  });
});
