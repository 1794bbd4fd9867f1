import { execFileSync } from 'node:child_process';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDirectory } from '../support/child';
import { connectGdb, gdbOn, lldbOn } from '../support/command-client';
import { DIST } from '../support/paths';
import { cpuProgram, hostProgram, kernel, launchOf, placeOf, source } from '../support/programs';
import { startServer } from '../support/server';
import { builtPlugin } from './altered';
import { tourCommand } from './tour';

const OBSERVER = ['--plugin', 'test/plugins/observer.cjs'];
const basics = () => [cpuProgram('basics.c'), cpuProgram('library.c', '-shared', '-fPIC')];
const FILL = placeOf('kernels.c', 'fill');

describe('runtime breakpoints that the server owns', () => {
  test('are set by name and address, also in a library that is opened late, and the user sees none', async () => {
    const { gdb, server } = await gdbOn(basics(), ...OBSERVER);
    await gdb.transcript('(gdb) handle SIGUSR1 nostop\n(gdb) continue\n exited with code 03');
    // The program's line comes through another pipe, so it has no place among the plugin's.
    await server.waitFor(/add, with worker\n.*worker\n.*library_value is 11\n(counter .*\n)?.*stop gone/);
    if (!server.output.all.includes('counter 100, caught 10')) await server.waitFor(/counter 100, caught 10/);
  });

  test("share an address with the user's, and are hit once", async () => {
    const { gdb, server } = await gdbOn(basics(), ...OBSERVER);
    await gdb.transcript(`
      (gdb) handle SIGUSR1 nostop
      (gdb) break *worker
      (gdb) continue
      Breakpoint ..., worker
      (gdb) stepi
      (gdb) continue
      exited with code 03`);
    expect((await server.finish()).output.match(/observer: worker/g)).toHaveLength(1);
  });
});

describe('a plugin that fails says why, and CPU debugging goes on', () => {
  test.each([
    [{ FAIL_AT: 'load' }, 'observer.cjs cannot be loaded: the driver is missing (load)'],
    [{ API_VERSION: '7' }, 'cannot be loaded: it is written for version 7 of the plugin API'],
    [{ FAIL_AT: 'start' }, 'observer cannot start: the driver is missing (start)'],
    [{ FAIL_AT: 'hit' }, 'observer failed at a runtime breakpoint: the driver is missing (hit)'],
  ])('%j', async (env, message) => {
    const server = await startServer([...OBSERVER, ':0', ...basics()], { env });
    await (await connectGdb(server.port, basics()[0])).transcript(`
      (gdb) break add if b == 3
      (gdb) continue
      add (a=3, b=3)
      (gdb) monitor devices
      ${message}`);
    expect(server.output.all).toContain(message);
  });

  test.each([
    ['cuda9', 'the built-in plugins are mock'],
    ['./no/such/file.cjs', 'Cannot find module'],
    ['./package.json', 'the file exports no "plugin"'],
  ])('--plugin %s', async (name, cause) => {
    const { gdb, server } = await gdbOn(launchOf('fill', 1, 32), '--plugin', name, '--plugin', 'mock');
    expect(server.output.all).toContain(`plugin ${name} cannot be loaded: ${cause}`);
    await gdb.transcript('(gdb) break fill\n pending\n(gdb) continue\n hit Breakpoint 1, fill');
  });
});

test('a program that uses no accelerator loads no plugin addon and has no device registers', async () => {
  const { gdb, server } = await gdbOn(basics());
  await gdb.transcript('(gdb) break add\n(gdb) continue\n Breakpoint 1');
  expect(await gdb.command('info all-registers')).not.toMatch(/gpu_|lane/);
  expect(readFileSync(`/proc/${server.pid}/maps`, 'latin1')).not.toMatch(/mock/);
});

test('a plugin from a file, whose device gives no call stack, has a space for xderef, and refuses a watchpoint', async () => {
  const { gdb, server } = await gdbOn(tourCommand('-O0'), '--plugin', builtPlugin('plain-device.ts'));
  await gdb.transcript(`
    (gdb) watch *(char*) main
    (gdb) break ${placeOf('tour/kernel.c', 'inlined')} if threadIdx.x == 9
    (gdb) continue
    (gdb) backtrace
    inlined (value=16)
    leaf (number=9)
    tour (p=
    (gdb) frame 2
    (gdb) print in_local
    {1009, 5}`);
  expect(server.output.all).toContain('the watchpoints do not cover Mock accelerator: it has no free slot');
});

describe('modules reach the client', () => {
  const late = () => [cpuProgram('late-runtime.c'), join(DIST, 'libmockaccel.so'), kernel('kernels.c')];

  test('when the runtime is opened late', async () => {
    const { gdb } = await gdbOn(late());
    await gdb.transcript(
      `(gdb) break ${FILL} if id == 3\n(gdb) continue\n thread(3,0,0)\n(gdb) monitor registers\n sp 0x1\n(gdb) set $lane = 9\n(gdb) print id + $gpu_thread\n = 18\n(gdb) continue\n exited normally`,
    );
    const { lldb } = await lldbOn(late());
    await lldb.transcript(
      `(lldb) tbreak ${FILL}\n(lldb) continue\n fill(data=\n(lldb) continue\n exited with status = 0`,
    );
  });

  test('after an exec', async () => {
    const command = ['/usr/bin/env', ...late()];
    const { gdb } = await gdbOn(command);
    await gdb.transcript(
      `(gdb) break ${FILL}\n(gdb) continue\n executing new program\n Breakpoint 1, fill\n(gdb) delete\n(gdb) continue\n exited normally`,
    );
    const { lldb } = await lldbOn(command);
    await lldb.transcript(`(lldb) b ${FILL}\n(lldb) continue\n stop reason = exec\n(lldb) continue\n fill(data=`);
  });

  test('from memory, each time that one is loaded again at the same address', async () => {
    const command = [hostProgram('modules.c'), kernel('kernels.c'), 'reload', '3'];
    const { gdb, server } = await gdbOn(command);
    await gdb.command(`break ${FILL}`);
    await gdb.monitor('every-lane off');
    const addresses = new Set();
    for (let i = 0; i < 3; i++) {
      await gdb.transcript('(gdb) continue\n hit Breakpoint 1, fill');
      addresses.add((await gdb.command('output $pc')).trim());
    }
    expect(addresses.size).toBeLessThan(3);
    await gdb.transcript('(gdb) continue\n exited normally');
    await server.waitFor(/3 good/);

    const second = await lldbOn(command);
    await second.lldb.monitor('every-lane off');
    await second.lldb.transcript(
      `(lldb) b ${FILL}\n${'(lldb) continue\n fill(data=\n'.repeat(3)}(lldb) continue\n exited with status = 0`,
    );
    await second.server.waitFor(/3 good/);
  });

  test.each(['program', 'library'])("beside those of the %s's own JIT compiler, in lldb", async (where) => {
    const jit =
      where === 'program' ? [source('own-jit.c')] : ['-Wl,--no-as-needed', cpuProgram('own-jit.c', '-shared', '-fPIC')];
    const code = cpuProgram('library.c', '-shared', '-fPIC');
    const { lldb } = await lldbOn([hostProgram('launch.c', ...jit), ...launchOf('fill', 1, 32).slice(1), code]);
    await lldb.transcript(`
      (lldb) b ${FILL}
      (lldb) continue
      fill(data=
      (lldb) image lookup --name library_function
      1 match found in JIT(`);
  });

  test.each([
    [
      'without debug information',
      ['--strip-debug'],
      /#0 .* in await \(\).*\n#1 .* in spin \(\).*\n#2 .* in <end of kernel> .*\n$/,
    ],
    [
      'with zstd-compressed debug sections',
      ['--compress-debug-sections=zstd'],
      /#0 .*await \(flag=.*\n#1 .* in spin \(data=/,
    ],
  ])('%s', async (_, options, backtrace) => {
    const [host, original, ...rest] = launchOf('spin', 1, 32);
    const file = join(scratchDirectory(), 'kernel.elf');
    copyFileSync(original, file);
    execFileSync('llvm-objcopy-22', [...options, file]);
    const { gdb } = await gdbOn([host, file, ...rest]);
    await gdb.transcript('(gdb) break await\n(gdb) continue\n hit Breakpoint 1');
    expect(await gdb.command('backtrace')).toMatch(backtrace);
  });

  test.each([
    ['damaged', '.debug_abbrev', 1, 'some debug information cannot be used'],
    ['too much', '.debug_info', 48 << 20, ".debug_info has 48 MiB, which is too much for the server's memory"],
  ])('with %s debug information, which costs only itself', async (_, section, size, words) => {
    const [host, original, ...rest] = launchOf('fill', 1, 32);
    const [file, contents] = ['kernel.elf', 'contents'].map((name) => join(scratchDirectory(), name));
    writeFileSync(contents, Buffer.alloc(size, 0xff));
    execFileSync('llvm-objcopy-22', [`--update-section=${section}=${contents}`, original, file]);
    const { gdb, server } = await gdbOn([host, file, ...rest]);
    await gdb.transcript(`(gdb) tbreak fill\n(gdb) continue\n ${words}\n in fill ()\n(gdb) continue\n exited normally`);
    await server.waitFor(/status 0, sum 496/);
  });
});
