// Programs that have host and device code in one file, from real compilers, on the simulated GPU.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { Child, scratchDirectory } from '../support/child';
import { connectGdb, connectLldb } from '../support/command-client';
import { gdbDriver, lldbDriver } from '../support/drivers';
import { SERVER } from '../support/paths';
import { compile, lineOf, placeOf } from '../support/programs';
import { withGdb } from '../support/requires';
import { CLANGS, hipObject, hipProgram, hipSource, linkHip, serveHip, simulateHip, withHip } from './hip';
import { amdHost, gdbOnAmd } from './support';

const at = (mark: string) => placeOf(hipSource('single'), mark);
const README_BREAK = `break ${at('value')} if threadIdx.x == 3 && index > 3`;
const lldbBreak = (mark: string, options: string) =>
  `breakpoint set -f single.hip -l ${lineOf(hipSource('single'), mark)} ${options}`;

async function start(client: string, clang: number, gpu = 'gfx942', program = hipProgram('single', clang)) {
  const { server } = await serveHip(gpu, [program]);
  const [name, version] = client.split(' ');
  if (name === 'lldb') {
    const lldb = await connectLldb(server.port, program);
    return { server, raw: lldb, driver: lldbDriver(lldb) };
  }
  const gdb = await connectGdb(server.port, program, { gdbVersion: Number(version) });
  return { server, raw: gdb, driver: gdbDriver(gdb) };
}

withHip('before the program runs', () => {
  for (const [version, clang] of [
    [13, 22],
    [18, 24],
  ]) {
    withGdb(version)(`gdb ${version} takes a kernel's line with a condition, and its name`, async () => {
      const { raw, server } = await start(`gdb ${version}`, clang);
      await raw.transcript(`
        (gdb) backtrace
        () from ...ld-linux
        (gdb) ${README_BREAK}
        Breakpoint 1 at ... line ${lineOf(hipSource('single'), 'value')}.
        (gdb) tbreak fill
        (gdb) tbreak ${at('crash')}
        (gdb) tbreak ${at('result')}
        (gdb) continue
        "fill block(...,0,0) thread(0,0,0)" hit Temporary breakpoint 2
        (gdb) continue
        "fill block(1,0,0) thread(3,0,0)" hit Breakpoint 1
        (gdb) continue
        Temporary breakpoint 4, main
        (gdb) print counter
        = 100
        (gdb) continue
        exited normally`);
      await server.waitFor(/result 127/);
    });
  }

  // lldb cannot read the host's functions in clang 24's language, and so cannot tell that a line is before them.
  test.each([
    [22, ''],
    [24, '-m false'],
  ])('lldb takes them too, from clang %d %s', async (clang, options) => {
    const { raw } = await start('lldb', clang);
    await raw.transcript(`
      (lldb) ${lldbBreak('value', options)} -c 'threadIdx.x == 3 && index > 3'
      (lldb) breakpoint set --one-shot true -n fill
      (lldb) ${lldbBreak('crash', options)}
      (lldb) continue
      name = 'fill block(...,0,0) thread(0,0,0)', stop reason = one-shot breakpoint 2
      (lldb) continue
      name = 'fill block(1,0,0) thread(3,0,0)', stop reason = breakpoint 1
      (lldb) continue
      exited with status = 0`);
  });

  test('`accel-server debug` takes them before `run`, and at the next run', async () => {
    const { serverEnv } = await simulateHip('gfx942');
    const command = ['sh', '-c', 'exec "$@" 2>&1', 'sh', SERVER, 'debug', hipProgram('single', 22)];
    const gdb = new Child(command, { env: serverEnv });
    gdb.process.stdin.end(`${README_BREAK}\nrun\ninfo breakpoints\nkill\nrun\ncontinue\n`);
    const { output } = await gdb.finish();
    expect(output.match(/.*hit Breakpoint.*/g)).toEqual(
      Array(2).fill(expect.stringContaining('block(1,0,0) thread(3,0,0)')),
    );
    expect(output).toMatch(/\n1\.2 /);
    expect(output).not.toMatch(/\n1\.3 |condition|Error/);
    expect(output).toContain('exited normally');
  });

  test("gdb keeps a pending breakpoint out of a library's host code", async () => {
    const library = linkHip(hipObject('single', 22), '-shared');
    const program = compile('gcc', '../amd/programs/opens-main.c', ['-g', `-DLIBRARY="${library}"`], 'opens-main');
    const { raw } = await start('gdb 13', 22, 'gfx942', program);
    await raw.transcript(`
      (gdb) break ${at('crash')}
      (gdb) ${README_BREAK}
      pending
      (gdb) continue
      "fill block(1,0,0) thread(3,0,0)" hit Breakpoint 2
      (gdb) continue
      exited normally`);
  });

  test("`break-on-launch` leaves out the runtime's own kernels", async () => {
    const { raw } = await start('gdb 13', 22);
    await raw.transcript('(gdb) monitor break-on-launch on\n(gdb) continue\n "fill block(0,0,0) thread(0,0,0)"');
  });
});

withHip('in a host frame', () => {
  test.each([
    ['gdb 13', ['-O0']],
    ['lldb', ['-Xarch_host', '-O2']],
  ])("%s shows and sets the device's variables, and the host's own of the same name", async (client, flags) => {
    const program = hipProgram('variables', 22, ...flags);
    const { raw, driver, server } = await start(client, 22, 'gfx942', program);
    const valuesAt = async (mark: string) => {
      await driver.breakAt(hipSource('variables'), mark);
      await driver.move('continue');
      const values = [];
      for (const name of ['counter', 'weights[2]', 'on_both', 'launches']) values.push(await driver.value(name));
      return values;
    };
    expect(await valuesAt('unloaded')).toEqual(['7', '3', '1', '20']);
    await raw.transcript(
      client === 'lldb'
        ? '(lldb) target variable place\n read memory from\n(lldb) process plugin packet monitor why\n not loaded'
        : '(gdb) print place\n Cannot access memory\n(gdb) monitor why\n not loaded',
    );
    expect(await valuesAt('between')).toEqual(['10', '3', '1', '21']);
    expect(await driver.value('*place')).toBe('10');
    await raw.transcript(
      client === 'lldb'
        ? '(lldb) watchpoint set variable counter\n creation failed'
        : '(gdb) watch counter\n(gdb) continue\n Could not insert',
    );
    await server.waitFor(/select a lane to watch it/);
    await driver.deleteBreakpoints();
    await driver.assign('counter', '50');
    expect(await valuesAt('add')).toEqual(['50', '3', '2', '22']);
    await driver.deleteBreakpoints();
    await driver.move('continue');
    await server.waitFor(/result 53/);
  });

  test("so does the host's connection in the separate view", async () => {
    const program = hipProgram('variables', 22, '-O0');
    const { server } = await serveHip('gfx942', [program], '--device-view', 'separate');
    const gdb = await connectGdb(server.port, program);
    await gdb.transcript(`
      (gdb) break ${placeOf(hipSource('variables'), 'between')}
      (gdb) continue
      connect a second client
      (gdb) print counter
      = 7
      (gdb) continue
      (gdb) print counter + *place
      = 20
      (gdb) watch counter
      (gdb) continue
      Could not insert
      (gdb) delete
      (gdb) set var counter = 50
      (gdb) continue`);
    await server.waitFor(/result 53/);
  });

  test("a library's loaded variable is not taken for the program's", async () => {
    const program = hipProgram('opener', 22);
    const { server } = await serveHip('gfx942', [program, linkHip(hipObject('opener', 22, '-DLIBRARY'), '-shared')]);
    const gdb = await connectGdb(server.port, program);
    await gdb.transcript(`
      (gdb) break ${placeOf(hipSource('opener'), 'again')}
      (gdb) continue
      (gdb) print counter
      = 7
      (gdb) set var counter = 500
      Cannot access memory
      (gdb) monitor why
      its module is not loaded
      (gdb) continue`);
    await server.waitFor(/the library has 101/);
  });

  function stripped(option: string) {
    const [whole, directory] = [hipProgram('variables', 22, '-O0'), scratchDirectory()];
    const [program, debugFile] = [join(directory, 'stripped'), join(directory, 'stripped.debug')];
    execFileSync('objcopy', ['--only-keep-debug', whole, debugFile]);
    execFileSync('objcopy', [option, `--add-gnu-debuglink=${debugFile}`, whole, program]);
    return program;
  }

  test.each(['--strip-debug', '--strip-all'])('a separate debug file serves as well, after %s', async (option) => {
    const { raw, server } = await start('gdb 13', 22, 'gfx942', stripped(option));
    await raw.transcript(`
      (gdb) break ${placeOf(hipSource('variables'), 'between')}
      (gdb) continue
      (gdb) print {counter, __hits}
      = {10, 8}
      (gdb) set var counter = 50
      (gdb) continue`);
    await server.waitFor(/result 53/);
  });

  test.each([
    ['gdb 13', 22, '-O0'],
    ['gdb 13', 24, '-Oz'],
    ['lldb', 22, '-O2'],
  ])('so does a stripped program whose symbols only %s has (clang %d %s)', async (client, clang, level) => {
    const [whole, program] = [
      hipProgram('variables', clang, '-Xarch_host', level),
      join(scratchDirectory(), 'stripped'),
    ];
    execFileSync('strip', ['-o', program, whole]);
    const { server } = await serveHip('gfx942', [program]);
    const lldb = client === 'lldb' && (await connectLldb(server.port, program));
    if (lldb) await lldb.command(`target symbols add ${whole}`);
    const driver = lldb ? lldbDriver(lldb) : gdbDriver(await connectGdb(server.port, whole));
    await driver.breakAt(hipSource('variables'), 'between');
    await driver.move('continue');
    const values = [];
    for (const name of ['counter', 'weights[2]', 'on_both', 'launches']) values.push(await driver.value(name));
    expect(values).toEqual(['10', '3', '1', '21']);
    await driver.assign('counter', '50');
    await driver.move('continue');
    await server.waitFor(/result 53/);
  });

  test('a name that several files have is refused only where their values differ', async () => {
    const program = linkHip(hipObject('twin', 22, '-DFIRST'), hipObject('twin', 22));
    const [gdb, lldb] = [await start('gdb 13', 22, 'gfx942', program), await start('lldb', 22, 'gfx942', program)];
    await gdb.raw.transcript('(gdb) break main\n(gdb) continue\n(gdb) p same\n = 5\n(gdb) p own\n Cannot access');
    await lldb.raw.transcript('(lldb) b main\n(lldb) continue\n(lldb) target variable own\n read memory from');
    for (const { server } of [gdb, lldb]) await server.waitFor(/own is a variable of the device, and several have/);
  });
});

withHip('in a kernel', () => {
  test("a result that is built in the caller's frame is where `finish` finds it", async () => {
    const { raw } = await start('gdb 13', 22);
    await raw.transcript('(gdb) tbreak fill\n(gdb) continue\n(gdb) tbreak *enlarge\n(gdb) continue');
    // Clang says where it is only in a part of the prologue.
    while (/Can't take address/.test(await raw.command('set $huge = &huge'))) await raw.command('stepi');
    await raw.transcript('(gdb) finish\n values = {0, 1, 2,\n(gdb) print $huge->values[39]\n = 39');
  });

  test.each([
    ['gdb 13', 22, 'gfx942'],
    ['gdb 13', 24, 'gfx1030'],
    ['lldb', 24, 'gfx942'],
  ])('%s shows what clang %d has compiled for %s', async (client, clang, gpu) => {
    const { raw, driver } = await start(client, clang, gpu);
    const stopAt = async (mark: string) => {
      await (client === 'lldb' ? raw.command(lldbBreak(mark, '-m false')) : driver.breakAt(hipSource('single'), mark));
      await driver.move('continue');
      await driver.deleteBreakpoints();
    };
    const monitor = (command: string) =>
      raw.command(`${client === 'lldb' ? 'process plugin packet ' : ''}monitor ${command}`);
    const switchedOff = async () => /switched off\n(.*?)\s+block/s.exec(await monitor('where'))?.[1].trim();
    await monitor('filter blockIdx.x == 1 && threadIdx.x < 2');
    await monitor('every-lane off');
    await stopAt('twice');
    expect(await raw.command('bt')).toMatch(
      new RegExp(`scales::twice<int>.*${at('twice')}.*\\n.*fill.*${at('value')}`),
    );
    const values = [];
    for (const name of ['result', 'counter', 'weights[2]', 'warpSize']) values.push(await driver.value(name));
    expect(values).toEqual(['8', '100', '3', gpu === 'gfx942' ? '64' : '32']);

    // Clang lays out the `else` first. The odd lanes wait for their turn, and then the even ones for them.
    for (const caller of [`fill ${at('even')}`, `second_of ${at('second')}`]) {
      await stopAt('enlarge');
      expect(await switchedOff()).toBe(`fill ${at('odd')}`);
      expect(await driver.move('finish')).toMatch(/values = (\{4, 5, 6, .*43\}|[({]\s*\[0\] = 4\W+\[1\] = 5)/);
      expect((await driver.frames())[0]).toBe(caller);
    }
    await stopAt('successor');
    expect([await driver.value('given.held'), await driver.value('next.held')]).toEqual(['4', '5']);
    // lldb does not try to show such a class.
    if (client !== 'lldb') expect(await driver.move('finish')).toContain('{held = 5}');
    await stopAt('widen');
    expect(await switchedOff()).toBe(`fill ${at('store')}`);
    expect(await driver.move('finish')).toMatch(/first = 5\W+second = 2.5\W+third = .*4\W+fourth = 5/s);
  });
});

withHip('OpenCL from clang 24, which names the spaces of pointers in its own attribute,', () => {
  test('has narrow pointers that can be followed', async () => {
    const file = '../amd/programs/narrow.cl';
    const flags = [
      '--target=amdgcn-amd-amdhsa',
      '-mcpu=gfx942',
      '-nogpulib',
      '-no-canonical-prefixes',
      '-cl-std=CL2.0',
    ];
    const kernel = compile(CLANGS[24], file, [...flags, '-g', '-O0'], 'narrow.elf');
    const { gdb } = await gdbOnAmd('gfx942', [amdHost('launch.c'), kernel, 'narrow', '1', '32']);
    await gdb.transcript(`
      (gdb) break ${placeOf(file, 'narrow')} if id == 5
      (gdb) continue
      (gdb) print {*own, *mine, mine[1]}
      = {5, 105, 106}`);
  });
});
