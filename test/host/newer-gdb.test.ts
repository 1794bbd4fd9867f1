// What gdb and gdbserver have gained from version 14 to 18.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { joinWords, splitWords } from '../../bytes/shell-words';
import { floatRegisters } from '../../server/linux/x86-64/xsave-area';
import { targetXml } from '../../server/session/target-description';
import { x86Layout } from '../../server/target/x86-64-layout';
import { run, scratchDirectory } from '../support/child';
import { connectGdb, Gdb } from '../support/command-client';
import { SERVER } from '../support/paths';
import { listThreads } from '../support/processes';
import { cpuProgram, launchOf, lineOf, placeOf } from '../support/programs';
import { GDB_FEATURES, LLDB_FEATURES, RawClient, stopFields } from '../support/raw-client';
import { testIf, withGdb } from '../support/requires';
import { serve, startServer } from '../support/server';

const spawner = () => cpuProgram('spawner.c', '-no-pie');
const at = (mark: string) => placeOf('spawner.c', mark);
const inGdb18 = withGdb(18);
const cpuFlags = readFileSync('/proc/cpuinfo', 'latin1');

async function gdb18(command: string[], first: string[] = [], ...options: string[]) {
  const server = await serve(command, ...options);
  return {
    server,
    gdb: await connectGdb(server.port, command[0], { gdbVersion: 18, first: ['set sysroot /', ...first] }),
  };
}

describe('thread options', () => {
  inGdb18('a new thread stays where it is under scheduler locking', async () => {
    const { gdb } = await gdb18([spawner()]);
    await gdb.transcript(`
      (gdb) break ${at('create')}
      (gdb) continue
      (gdb) set scheduler-locking on
      (gdb) next
      New Thread
      ${lineOf('spawner.c', 'join')} pthread_join
      (gdb) print has_run
      = 0
      (gdb) set scheduler-locking off
      (gdb) continue
      exited normally`);
  });

  for (const mode of ['off', 'on']) {
    inGdb18(`a thread exits in the step past a breakpoint, with non-stop ${mode}`, async () => {
      const { gdb } = await gdb18([spawner()], [`set non-stop ${mode}`]);
      await gdb.transcript(
        `(gdb) break *leaving if $_streq("a", "b")\n(gdb) break ${at('end')}\n(gdb) continue\n hit Breakpoint 2`,
      );
    });
  }

  inGdb18("a step over exit() ends with the process's exit, and not the thread's", async () => {
    const { gdb } = await gdb18([spawner()], [], '--env', 'END=1');
    await gdb.transcript(`(gdb) break ${at('exit')}\n(gdb) continue\n(gdb) next\n exited with code 07`);
  });

  inGdb18('a lane that has ended in a step is not listed any more', async () => {
    const { gdb } = await gdb18(launchOf('fill', 1, 1));
    await gdb.transcript(
      `(gdb) break ${placeOf('launch.c', 'synchronized')}\n(gdb) tbreak fill\n(gdb) continue\n fill`,
    );
    let output = '';
    while (!/in main|main \(/.test(output)) output = await gdb.command(/end of kernel/.test(output) ? 'stepi' : 'next');
    expect(await gdb.command('info threads')).not.toContain('block(');
  });

  test('an exit is told once, though the client names the thread again', async () => {
    const server = await serve([spawner()]);
    const client = await RawClient.connect(server.port, `${GDB_FEATURES};QThreadOptions+`);
    const [main] = await listThreads(client);
    await client.ask(`QThreadOptions;1:${main}`);
    const { clone } = stopFields(await client.ask('vCont;c'));
    for (const packet of ['QNonStop:1', `QThreadOptions;0;2:${clone}`, `vCont;c:${clone}`]) await client.ask(packet);
    await client.input.waitFor(/%Stop:w00/);
    for (const packet of [`QThreadOptions;0;2:${clone}`, `vCont;s:${main}`]) await client.ask(packet);
    const told = [];
    while (!told.at(-1)?.startsWith('T'))
      told.push(
        await client
          .ask('vStopped')
          .then((reply) => (reply === 'OK' ? client.input.waitFor(/%Stop:(\w+)/).then(([, stop]) => stop) : reply)),
      );
    expect(told.filter((reply) => reply.startsWith('w'))).toEqual([]);
  });

  test('a client that is lost at a clone leaves both threads running', async () => {
    const server = await serve([spawner()]);
    const client = await RawClient.connect(server.port, `${GDB_FEATURES};QThreadOptions+`);
    const [main] = await listThreads(client);
    expect([await client.ask('QThreadOptions;4'), await client.ask(`QThreadOptions;0;3:${main}`)]).toEqual([
      'Eff',
      'OK',
    ]);
    expect(stopFields(await client.ask('vCont;c'))).toMatchObject({ thread: main, clone: expect.stringMatching(/^p/) });
    await client.close();
    expect(await server.exited).toBe(0);
  });
});

test('the thread list has cores, and handles that are pthread_t', async () => {
  const server = await startServer([':0', spawner()], { prefix: ['taskset', '-c', '0'] });
  const gdb = await connectGdb(server.port, spawner());
  await gdb.transcript(`
    (gdb) break ${at('working')}
    (gdb) continue
    (gdb) interpreter-exec mi "-thread-info 2"
    core="0"
    (gdb) python print(gdb.selected_inferior().thread_from_handle(gdb.parse_and_eval("thread")).num)
    2`);
});

inGdb18('gdb 18 reads the thread-local variables of a static program', async () => {
  const { gdb } = await gdb18([cpuProgram('spawner.c', '-static')]);
  await gdb.transcript(`(gdb) break ${at('working')}\n(gdb) continue\n(gdb) print own\n = 5`);
});

test('a long thread list has the core of every thread', async () => {
  const command = [':0', cpuProgram('threads.c'), 'rest', '100'];
  const server = await startServer(command, { prefix: ['taskset', '-c', '0'] });
  const gdb = await connectGdb(server.port, cpuProgram('threads.c'));
  await gdb.transcript(`
    (gdb) break ready
    (gdb) continue
    (gdb) pipe maintenance packet qXfer:threads:read::0,10000 | grep -o 'core="0"' | wc -l
    101`);
});

test('without a program, that is the complaint about any packet that needs one', async () => {
  const server = await startServer(['--multi', ':0']);
  const client = await RawClient.connect(server.port, `${GDB_FEATURES};error-message+`);
  for (const packet of ['m10,1', 'Z0,10,1', 'Z2,ten,1', 'X10,1:too long', 'C', 'T7', 'Hg0'])
    expect([packet, await client.ask(packet)]).toEqual([packet, 'E01']);
});

describe('arguments', () => {
  async function extended(...line: string[]) {
    const cwd = scratchDirectory();
    for (const name of ['a.txt', 'b.txt']) writeFileSync(join(cwd, name), '');
    const server = await startServer(['--multi', ...line], { cwd, env: { WORD: 'word' } });
    const gdb = new Gdb(spawner(), { gdbVersion: 18 });
    await gdb.transcript(`(gdb) set sysroot /\n(gdb) target extended-remote :${server.port}`);
    return { server, gdb, cwd, printed: async () => (await server.waitFor(/^(\[.*?)=$/ms))[1] };
  }

  inGdb18("of the server's command line are gdb's for another run, unexpanded", async () => {
    const { gdb, printed } = await extended(':0', spawner(), '*.txt', '', 'a "b\'', '$WORD', 'x\ny');
    await gdb.transcript('(gdb) run\n exited normally');
    expect(await printed()).toBe('[*.txt][][a "b\'][$WORD][x\ny]');
  });

  inGdb18('that the user types are expanded and redirected by the shell, or else only split', async () => {
    const { gdb, printed, cwd } = await extended(':0', spawner());
    await gdb.transcript(`(gdb) run *.txt $WORD '$WORD' "$1" > out\n exited normally`);
    expect(readFileSync(join(cwd, 'out'), 'utf8')).toBe('[a.txt][b.txt][word][$WORD][]=\n');
    await gdb.transcript(`(gdb) set startup-with-shell off\n(gdb) run *.txt "$WORD 2"\n exited normally`);
    expect(await printed()).toBe('[*.txt][$WORD 2]');
  });

  inGdb18('of the command line are expanded with --no-escape-args', async () => {
    const { gdb, printed } = await extended('--no-escape-args', ':0', spawner(), '*.txt', "$WORD '");
    await gdb.transcript('(gdb) continue\n exited normally');
    expect(await printed()).toBe("[a.txt][b.txt][word ']");
  });

  test('that are joined come apart again, in the server and in a shell', () => {
    const word = fc.string({ unit: fc.constantFrom(...' \t\n"\'\\$*#~;a`é={') });
    fc.assert(
      fc.property(fc.array(word), (words) => {
        expect(splitWords(joinWords(words))).toEqual(words);
        const printed = execFileSync('sh', ['-c', `printf '%s\\0' - ${joinWords(words)}`], { encoding: 'utf8' });
        expect(printed.split('\0').slice(1, -1)).toEqual(words);
      }),
      { numRuns: 40 },
    );
  });
});

describe("gdbserver's options", () => {
  test.each([
    [['--debug'], /^[\d.]+ thread \d+/m, /qSupported/],
    [['--debug', 'remote', '--debug-format=none'], /^<- qSupported/m, /thread \d+: /],
    [
      ['--debug=all,-threads', '--debug-format=timestamp', '--event-loop-debug'],
      /^[\d.]+ <- qSupported/m,
      /thread \d+: /,
    ],
  ])('%s', async (options, logged, notLogged) => {
    const file = join(scratchDirectory(), 'log');
    await RawClient.connect((await serve([spawner()], `--debug-file=${file}`, ...options)).port);
    expect(readFileSync(file, 'utf8')).toMatch(logged);
    expect(readFileSync(file, 'utf8')).not.toMatch(notLogged);
  });

  test('can be changed by monitor commands', async () => {
    const file = join(scratchDirectory(), 'log');
    const client = await RawClient.connect((await serve([spawner()])).port);
    for (const line of [`debug-file ${file}`, 'debug-format none', 'debug remote on'])
      await client.monitor(`set ${line}`);
    await client.ask('qC');
    expect(await client.monitor('set debug off')).toBe('All debug output disabled.\n');
    await client.ask('qAttached');
    expect(readFileSync(file, 'utf8').match(/^<- q[CA]/gm)).toEqual(['<- qC']);
  });

  test.each(['--debug=everything', '--debug-format=fancy', '--disable-packet=vRun', '--debug-file=/no/such'])(
    '%s is refused by name',
    async (option) => {
      const refusal = { status: 1, output: expect.stringContaining(option.split('=')[1]) };
      expect(await run([SERVER, option, ':0', spawner()])).toEqual(refusal);
    },
  );

  test('--debug-file does not take the address for its value', async () => {
    const refusal = { status: 1, output: expect.stringContaining('Missing argument value for: --debug-file') };
    expect(await run([SERVER, '--debug-file', ':0', spawner(), 'x'])).toEqual(refusal);
  });

  test('--disable-packet=vConts', async () => {
    const client = await RawClient.connect((await serve([spawner()], '--disable-packet=vConts')).port);
    expect(await client.ask('vCont?')).toBe('vCont;c;C;t');
  });

  test.each([
    ['ends after a plain gdb', GDB_FEATURES, 'qC', 'exited'],
    ['outlives an extended gdb', GDB_FEATURES, '!', 'listens'],
    ['outlives an lldb', LLDB_FEATURES, 'qC', 'listens'],
  ])('--multi %s', async (_, features, packet, outcome) => {
    const server = await serve([spawner()], '--multi');
    const client = await RawClient.connect(server.port, features);
    await client.ask(packet);
    expect(await client.ask('c')).toMatch(/^W00/);
    await client.close();
    const listens = server.waitFor(/Listening/).then(() => 'listens');
    expect(await listens.catch(() => server.exited.then(() => 'exited'))).toBe(outcome);
  });
});

describe('shadow-stack and AMX registers', () => {
  const everything = { avx: true, avx512: true, protectionKeys: true, shadowStack: true, tiles: true };

  for (const version of [13, 18]) {
    withGdb(version)(`gdb ${version} accepts their description`, async () => {
      const file = join(scratchDirectory(), 'target.xml');
      writeFileSync(file, targetXml(x86Layout('gdb', everything), 'gdb'));
      const gdb = new Gdb(spawner(), { gdbVersion: version });
      expect(await gdb.command(`set tdesc filename ${file}`)).toBe('');
      await gdb.transcript('(gdb) maint print registers\n pl3_ssp ... 8 \n tilecfg ... 64 \n tmm7 ... 1024 ');
    });
  }

  test('a tile lies where CPUID says, and a write marks its component as in use', () => {
    const [offsets, area] = [{ 17: 2752, 18: 2816 }, Buffer.alloc(11008)];
    const registers = floatRegisters({ enabled: 0x60003, offsetOf: (component) => offsets[component] });
    registers.get('tmm7').write(area, Buffer.alloc(1024, 7));
    expect([area.indexOf(7), area.lastIndexOf(7), area.readUInt32LE(512)]).toEqual([9984, 11007, 1 << 18]);
    expect(registers.get('tilecfg').read(area.fill(1, 2752, 2816))).toEqual(Buffer.alloc(64, 1));
  });

  testIf(/\bamx_tile\b/.test(cpuFlags), 'the processor has no AMX')('tiles are read from a live thread', async () => {
    const program = cpuProgram('extensions.c');
    const gdb = await connectGdb((await serve([program, 'tiles'])).port, program);
    await gdb.transcript(
      '(gdb) continue\n SIGTRAP\n(gdb) print/d $tmm1[2][3]\n = 131\n(gdb) print/d $tilecfg[0]\n = 1',
    );
  });

  testIf(/\buser_shstk\b/.test(cpuFlags), 'the machine has no shadow stacks')(
    'the shadow stack has the return address',
    async () => {
      const program = cpuProgram('extensions.c');
      const gdb = await connectGdb((await serve([program, 'shadow-stack'])).port, program);
      await gdb.transcript('(gdb) print $pl3_ssp\n unavailable\n(gdb) continue\n SIGTRAP\n(gdb) x/a $pl3_ssp\n <main+');
    },
  );
});
