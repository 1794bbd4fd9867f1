// Expressions across lanes: by monitor commands, and through the companions as `accel-server debug` loads them.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child, scratchDirectory } from '../support/child';
import { connectGdb, gdbOn, lldbOn } from '../support/command-client';
import { debugInBatch } from '../support/debug';
import { Editor } from '../support/editor-client';
import { lldbCommand, ROOT } from '../support/paths';
import { cpuProgram, hostProgram, kernel, launchOf, placeOf } from '../support/programs';
import { withGdb } from '../support/requires';
import { serve } from '../support/server';
import { altered } from './altered';
import { lanesIn } from './user';

const at = (mark: string) => placeOf('kernels.c', mark);

describe('monitor commands', () => {
  test('print folds, sums up and refuses; find counts', async () => {
    const { gdb } = await gdbOn(launchOf('fill', 4, 64));
    await gdb.transcript(`
      (gdb) break ${at('fill')}
      (gdb) continue
      (gdb) monitor print id / 8
      thread (0,0,0)-(7,0,0) 0
      thread (24,0,0)-(31,0,0) 3
      (gdb) monitor print (half - 3) / (half - 3) / (id != 9) + id all
      in 256 lanes
      least 1, first in block(0,0,0) thread(0,0,0)
      greatest 256, first in block(3,0,0) thread(63,0,0)
      nan in 1 lane: block (0,0,0) thread (6,0,0)
      inf in 1 lane: block (0,0,0) thread (9,0,0)
      (gdb) monitor print id >= 60 block
      false in 60 lanes: block (0,0,0) thread (0,0,0)-(59,0,0)
      true in 4 lanes
      (gdb) monitor find 10 / (id - 5) > 3
      holds in 2 of 255 lanes
      block (0,0,0) thread (6,0,0)-(7,0,0)
      <division by zero> in 1 lane: block (0,0,0) thread (5,0,0)
      (gdb) monitor print *(int*)8
      <cannot access memory at 0x8>`);
    for (const [text, words, column] of [
      ['id + hlaf', 'no variable "hlaf"', 5],
      ['id = 3', 'would change the program', 3],
      ['half % 2', 'expected an integer, not float', 0],
      ['twice(id)', 'cannot call twice', 0],
      ['data.x', 'a pointer takes "->"', 5],
      ['(id', 'expected ")"', 3],
      ['1 + 09', 'not a number', 4],
      ['*(int*)0x4600040000000000', "a client's address", 7],
    ] as const) {
      const [complaint, echo, mark] = (await gdb.monitor(`find ${text}`)).split('\n');
      expect([complaint, echo, mark]).toEqual([
        expect.stringContaining(words),
        `  ${text}`,
        `  ${' '.repeat(column)}^`,
      ]);
    }
  });

  test('a lane is read in the caller that has the names, anew after a write, and is marked when it is off', async () => {
    const { gdb } = await gdbOn(launchOf('spin', 8, 64));
    await gdb.transcript(`
      (gdb) break ${at('await')} if blockIdx.x == 7
      (gdb) continue
      (gdb) monitor find id == 449 && (*data)[0] == 0
      holds in 1 of
      block (7,0,0) thread (1,0,0)
      (gdb) set var *flag = 5
      (gdb) monitor print *flag
      (0,0,0)-(31,0,0) 5
      (gdb) up
      (gdb) set var id = -4
      (gdb) monitor find id < 0
      block (7,0,0) thread (0,0,0)`);
    const { gdb: other } = await gdbOn(launchOf('polling', 1, 64));
    await other.transcript(`
      (gdb) tbreak ${at('poll')}
      (gdb) continue
      (gdb) monitor print blockDim.x
      thread (0,0,0) 64
      thread (1,0,0)-(31,0,0) 64 (switched off)`);
  });

  test("a filter or a line's condition reads variables, and stops in a lane that it cannot test", async () => {
    const { lldb } = await lldbOn(launchOf('stages', 2, 64));
    await lldb.monitor(`condition ${at('stage2')} sum == 3 * 40 && blockIdx.x == 1`);
    await lldb.command(`b ${at('stage2')}`);
    expect(lanesIn(await lldb.command('continue'))).toEqual(['1.40']);
    await lldb.monitor('filter 100 / (threadIdx.x - 7) == 999');
    await lldb.command(`b ${at('stage5')}`);
    expect(lanesIn(await lldb.command('continue'))).toEqual([expect.stringMatching(/\.7$/)]);
    await lldb.command('process status');
    expect(lldb.child.output.all).toMatch(/thread\(7,0,0\) stops, since it cannot be tested: division by zero/);
  });

  test('C++: members of this, references, namespaces, inlined calls, and the classes around 16-bit floats', async () => {
    const { gdb } = await gdbOn([hostProgram('launch.c'), kernel('names.cc'), 'names', '1', '32']);
    await gdb.transcript(`
      (gdb) break ${placeOf('names.cc', 'method')} if threadIdx.x == 2
      (gdb) continue
      (gdb) monitor print scale + inherited + alias + limit
      thread (2,0,0) 1139
      (gdb) monitor print ::scale + outer::scale
      (0,0,0)-(31,0,0) 3
      (gdb) monitor print *this
      thread (1,0,0) {{inherited = 30}, scale = 101, narrow = 1.5, coarse = -2, mode = fast}
      (gdb) monitor find mode == Mode::fast && narrow * coarse == -3
      32 of 32
      (gdb) monitor print twin
      (0,0,0)-(31,0,0) 1`);
  });

  test('a name is what C++ sees there: no namesake elsewhere, and no built-in that a local hides', async () => {
    const { gdb } = await gdbOn([hostProgram('launch.c'), kernel('names.cc'), 'templates', '1', '32']);
    const [opening, body] = ['opening', 'templates'].map((mark) => placeOf('names.cc', mark));
    await gdb.transcript(`
      (gdb) monitor condition ${opening} id == 7
      (gdb) monitor condition elsewhere/${body} 0
      (gdb) break ${opening}
      (gdb) continue
      thread(7,0,0)" hit
      (gdb) delete
      (gdb) break ${body}
      (gdb) continue
      hit Breakpoint 2
      (gdb) monitor condition names.cc:999 id
      Note: line 999 has no code
      (gdb) monitor condition ${body} nope
      Note: it cannot be tested on that line: no variable "nope"
      (gdb) monitor filter secret
      Note: ... no variable "secret"`);
    for (const holds of [
      'N == 4 && M == 20 && other::N == 999 && twin == 2 && ::twin == 1 && version == 6 && v1::version == 6',
      'lane == id && kind == Kind::lane && warpSize == 8',
      'clusterIdx == 100 + $gpu_thread',
      '(char)200 == 200 && 0[&id] == id',
      '(__fp16)300 * (__fp16)300 == 90000 && isinf((_Float16)300 * (_Float16)300)',
    ])
      expect(await gdb.monitor(`find ${holds}`)).toContain('holds in 32 of 32');
  });
});

describe.each(['gdb', 'lldb'] as const)('the companion of %s', (client) => {
  const breakAt = (place: string, condition?: string) =>
    client === 'gdb'
      ? `break ${place}${condition ? ` if ${condition}` : ''}`
      : `breakpoint set -y ${place}${condition ? ` -c '${condition}'` : ''}`;
  const session = (program: string[], ...commands: string[]) => debugInBatch(client, program, commands);

  test('hands over a condition that the client could not test in time, and shows and switches lanes', async () => {
    const output = await session(
      launchOf('fill', 64, 1024),
      breakAt(at('fill'), 'isnan((half - 32000.5) / (half - 32000.5))'),
      'run',
      'lanes id / 16',
      'lane 5',
      'lane block 3 thread 40',
      'lane',
      'print id',
      'lanes if half == 1',
      'continue',
    );
    expect(lanesIn(output)).toEqual(['62.513']);
    expect(output).toMatch(/\(512,0,0\)-\(527,0,0\) +4000\n.*thread\(517,0,0\).*lane 8 of its wave.*\b3112\n/s);
    expect(output).toMatch(/block \(0,0,0\) thread \(2,0,0\).*(exited normally|exited with status = 0)/s);
    expect(output).not.toMatch(/error|one lane at a time/i);
  });

  test('`finish` in another thread leaves the hits of the one that stopped last to come', async () => {
    const [select, ignore, list] =
      client === 'gdb'
        ? ['thread 4', 'ignore 1 999', 'info breakpoints']
        : ['thread select 4', 'breakpoint modify 1 -i 999', 'breakpoint list'];
    const start = [breakAt(at('halve'), 'threadIdx.x < 32'), 'run'];
    const output = await session(launchOf('stages', 1, 64), ...start, select, 'finish', ignore, 'continue', list);
    expect(output).toMatch(/(returned is|Return value:).* = 145\n/);
    expect(output).toMatch(/(already hit|hit count =) 32\b/);
  });

  test('a plain breakpoint stops once a wave, until it gets a condition, a count or a twin', async () => {
    const [condition, ignore] =
      client === 'gdb' ? ['condition 1 ', 'ignore 1 3'] : ['breakpoint modify 1 -c ', 'breakpoint modify 1 -i 3'];
    const output = await session(
      launchOf('fill', 1, 160),
      breakAt(at('fill')),
      ...['run', 'continue'],
      ...[ignore, 'continue'],
      ...[`${condition}${client === 'gdb' ? 'half>19' : '"half>19"'}`, 'continue'],
      ...[`${condition}${client === 'gdb' ? 'half==40' : '"half==40"'}`, 'continue'],
      ...[breakAt(at('fill'), 'id == 82'), 'continue'],
      ...[breakAt(at('fill')), 'continue'],
    );
    expect(lanesIn(output)).toEqual(['0.0', '0.32', '0.36', '0.39', '0.80', '0.82', '0.83']);
  });

  test('leaves to the client a condition that the server cannot evaluate, and hands over the others again in a second run', async () => {
    const set = `${client === 'gdb' ? 'set' : 'expression int'} $wanted = 3`;
    const output = await session(
      launchOf('stages', 2, 1024),
      ...[set, breakAt(at('stage2'), 'sum * 0.5 == 1500'), 'run', 'run'],
      ...[breakAt(at('stage3'), 'threadIdx.x == $wanted'), 'continue', 'continue'],
    );
    expect(lanesIn(output).slice(0, 3)).toEqual(['0.1000', '0.1000', '1.1000']);
    expect(lanesIn(output)[3]).toMatch(/\.3$/);
    expect(output).not.toContain('one lane at a time');
  });

  test('reads the selected frame of a recursion, and keeps a fault through a switch of lanes', async () => {
    const output = await session(
      launchOf('recurse', 1, 4),
      breakAt(at('bottom'), 'depth == 1'),
      'run',
      'up',
      'lanes depth',
    );
    expect(output).toMatch(/thread \(0,0,0\) +2\n +thread \(1,0,0\) +3\n/);
    const onCrash = client === 'lldb' ? ['-k', 'lane 3', '-k', 'print place', '-k', 'monitor faults'] : [];
    const after = client === 'gdb' ? ['lane 3', 'print place', 'monitor faults'] : [];
    const faulted = await debugInBatch(client, [...onCrash, ...launchOf('bad_address', 2, 64)], ['run', ...after]);
    expect(faulted).toMatch(/Switched to bad_address block\(1,0,0\) thread\(3,0,0\).*Device fault.*thread\(6,0,0\)/s);
  });

  test('a breakpoint with commands, or whose count has run out, sees every lane', async () => {
    const script = join(scratchDirectory(), 'commands');
    writeFileSync(script, client === 'gdb' ? 'commands 1\nprint id\nend\n' : "breakpoint command add -o 'p id' 1\n");
    const [load, ignore] = client === 'gdb' ? ['source', 'ignore 1 3'] : ['command source', 'breakpoint modify 1 -i 3'];
    const start = [launchOf('fill', 1, 64), breakAt(at('fill'))] as const;
    expect(lanesIn(await session(...start, `${load} ${script}`, 'run', 'continue'))).toEqual(['0.0', '0.1']);
    expect(lanesIn(await session(...start, ignore, 'run', 'continue'))).toEqual(['0.3', '0.4']);
  });

  test('attaches to several processes', async () => {
    const jobs = [2, 3].map((count) => new Child([cpuProgram('threads.c'), 'rest', String(count)]));
    for (const job of jobs) await job.waitFor(/ready/);
    const select = (n: number) => (client === 'gdb' ? `inferior ${n + 1}` : `target select ${n}`);
    const commands = [0, 1].flatMap((n) => [select(n), 'print count + 100', 'detach']);
    expect(await debugInBatch(client, ['--attach', ...jobs.map(({ pid }) => String(pid))], commands)).toMatch(
      /102\n.*103\n/s,
    );
    for (const job of jobs) job.process.stdin.end();
    expect(await Promise.all(jobs.map(({ exited }) => exited))).toEqual([0, 0]);
  });
});

describe("gdb's companion", () => {
  test("shows the device's instructions, and the host's as before", async () => {
    const commands = [`break ${at('fill')}`, 'run', 'x/2i $pc', 'disassemble', 'x/i twice'];
    const output = await debugInBatch('gdb', launchOf('fill', 1, 32), commands);
    expect(output).toMatch(/=> 0x\w+ <fill\+\d+>:\tlw .*<\+0>:\taddi sp, sp.*<twice>:\tpush/s);
    expect(output).not.toContain('(bad)');
  });

  test('keeps the hits of a dprintf and the goal of an until that share an address with a condition', async () => {
    const output = await debugInBatch('gdb', launchOf('stages', 1, 4), [
      ...[`tbreak ${at('stage2')}`, `break ${at('stage4')} if sum < 0.5`, 'run', `until ${at('stage4')}`, 'frame'],
      ...[`break ${at('stage7')} if sum < 0.5`, `dprintf ${at('stage7')},"<%d>", threadIdx.x`, 'continue'],
    ]);
    expect(output).toMatch(/#0 .*\n.*@stage4/);
    expect(output.match(/<\d>/g).sort()).toEqual(['<0>', '<1>', '<2>', '<3>']);
  });

  test('tells every connection of a change, and evaluates the argument of isnan once', async () => {
    const command = launchOf('fill', 1, 32);
    const [first, second] = [await serve(command), await serve(command)];
    const gdb = await connectGdb(first.port, command[0]);
    await gdb.transcript(`
      (gdb) source ${ROOT}/companions/accel_gdb.py
      (gdb) source ${ROOT}/companions/accel_gdb.py
      (gdb) tbreak fill
      (gdb) continue
      (gdb) break ${at('fill')} if fabs(half) == 999
      (gdb) set $n = 0
      (gdb) print isnan($n++) + $n
      = 1
      (gdb) add-inferior -no-connection
      (gdb) inferior 2
      (gdb) target remote :${second.port}
      (gdb) condition 2
      (gdb) inferior 1
      (gdb) continue
      hit Breakpoint 2`);
  });

  for (const gdbVersion of [13, 18]) {
    withGdb(gdbVersion)(`lists a lane's registers as the group gpu in gdb ${gdbVersion}`, async () => {
      const command = launchOf('stages', 1, 8);
      const gdb = await connectGdb((await serve(command)).port, command[0], { gdbVersion });
      await gdb.transcript(`
        (gdb) source ${ROOT}/companions/accel_gdb.py
        (gdb) tbreak stages
        (gdb) continue
        (gdb) break *triple if threadIdx.x == 5
        (gdb) continue
        (gdb) info registers
        rax
        (gdb) up
        (gdb) info registers gpu
        those of its innermost frame
        (gdb) down`);
      const listed = await gdb.command('info registers gpu');
      expect(listed).toMatch(/^lane +0x5 .*^gpu_a0 +0x5 /ms);
      expect(listed).not.toContain('rax');
    });
  }

  test('does nothing with a server that has no devices', async () => {
    const program = cpuProgram('basics.c');
    const { port } = await serve([program], '--no-plugins');
    const commands = [
      `source ${ROOT}/companions/accel_gdb.py`,
      `target remote :${port}`,
      'break main',
      'continue',
      'lanes 1',
      'continue',
    ];
    const { output } = await new Child([
      'gdb',
      '-nx',
      '-batch',
      ...commands.flatMap((each) => ['-ex', each]),
      program,
    ]).finish();
    expect(output).toMatch(/Breakpoint 1, main.*SIGUSR1/s);
    expect(output).toContain('No program is running under accel-server.');
    expect(output).not.toMatch(/Python|Traceback/);
  });
});

test("under lldb's companion and the adapter, an element past the end of shared memory is an error", async () => {
  const command = [hostProgram('launch.c'), kernel('names.cc'), 'small_tile', '1', '4'];
  const output = await debugInBatch('lldb', command, [
    `b ${placeOf('names.cc', 'tile')}`,
    'run',
    'p tile[3] + 1',
    'p tile[40] + 1',
  ]);
  expect(output).toMatch(/\(int\) 104\n.*tile\[40\] \+ 1\s+error:/s);
  const editor = new Editor();
  await editor.launch(command, () => editor.setBreakpoints('names.cc', ['tile']));
  const [{ id: frameId }] = (await editor.stop()).frames;
  await expect(editor.request('evaluate', { expression: 'tile[40] + 1', frameId, context: 'watch' })).rejects.toThrow(
    /read/,
  );
});

describe('on a slow device, a long search shows its progress and can be interrupted', () => {
  const command = launchOf('fill', 64, 1024);
  const slowServer = () => serve(command, ...altered({ readMs: 10 }));

  test('in gdb', async () => {
    const gdb = await connectGdb((await slowServer()).port, command[0]);
    const interrupted = async (text: string, progress: RegExp) => {
      const output = gdb.command(text);
      while (!progress.test(gdb.child.output.all)) await once(gdb.child.process.stdout, 'data');
      gdb.child.process.kill('SIGINT');
      return output;
    };
    await gdb.transcript(`(gdb) source ${ROOT}/companions/accel_gdb.py\n(gdb) break ${at('fill')} if half < 0`);
    expect(await interrupted('continue', /still searching: \d+ lanes have been passed over/)).toContain('SIGINT');
    expect(await interrupted('lanes if half < 0', /Looked at \d+ of \d+ lanes/)).toMatch(/Quit|Interrupt/);
    await gdb.transcript(`
      (gdb) print blockDim.x
      = 1024
      (gdb) set var id = 0
      (gdb) monitor more
      the lanes have changed`);
  });

  // Only on a terminal does lldb pass Ctrl-C on to a running process.
  test('in lldb', async () => {
    const lldb = new Child([
      'script',
      '-qfec',
      `exec ${lldbCommand(22)} -x --no-use-colors ${command[0]}`,
      '/dev/null',
    ]);
    const answers = async (keys: string, pattern: RegExp) => {
      lldb.process.stdin.write(keys);
      await lldb.waitFor(pattern);
    };
    await lldb.waitFor(/Current executable/);
    await answers(`gdb-remote 127.0.0.1:${(await slowServer()).port}\n`, /_start/);
    lldb.type(`command script import ${ROOT}/companions/accel_lldb.py`);
    await answers(`breakpoint set -y ${at('fill')} -c 'half < 0'\n`, /pending/);
    await answers('continue\n', /still searching: \d+ lanes have been passed over/);
    await answers('\x03', /name = 'fill .*stop reason = signal SIGSTOP/);
    await answers('lanes if half < 0\n', /Looked at \d+ of \d+ lanes/);
    await answers('\x03', /Interrupted/);
    await answers('p blockDim.x\n', /\) 1024/);
  });

  test('in an editor', async () => {
    const editor = new Editor();
    const configuration = { program: command[0], remote: (await slowServer()).port };
    await editor.start('attach', configuration, () => editor.setBreakpoints('kernels.c', ['fill']));
    const [{ id: frameId }] = (await editor.stop()).frames;
    expect((await editor.request('threads')).threads).toHaveLength(1 + 32);
    const search = editor.send('evaluate', { expression: 'lanes if half < 0', frameId, context: 'repl' });
    await editor.request('cancel', { progressId: (await editor.event('progressStart')).body.progressId });
    await expect(editor.response(search)).rejects.toThrow('cancelled');
    await editor.event('progressEnd');
    await editor.setBreakpoints('kernels.c', ['fill', { condition: 'half < 0' }]);
    await editor.request('continue', { threadId: editor.threadId });
    await editor.printing(/still searching/);
    expect(await editor.move('pause')).toMatchObject({ reason: 'pause', name: expect.stringContaining('fill') });
  });
});

test('lldb has its condition back at a stop and after the exit, and tests one that the server refuses', async () => {
  const output = await debugInBatch('lldb', launchOf('fill', 1, 32), [
    ...[`breakpoint set -y ${at('fill')} -c 'id == 3'`, 'run', 'script lldb.target.breakpoint[0].GetCondition()'],
    ...["breakpoint modify -c 'id == sizeof(long double)' 1", 'continue'],
    ...["breakpoint modify -c 'id == 20' 1", 'continue', 'continue', 'breakpoint list'],
  ]);
  expect(lanesIn(output)).toEqual(['0.3', '0.16', '0.20']);
  expect(output).toMatch(/^'id == 3'.*exited.*Condition: id == 20/ms);
});

test("lldb's hidden breakpoint never takes a command that was meant for the user's", async () => {
  const commands = [`breakpoint set -y ${at('fill')} -c 'id == 7'`, 'run', "breakpoint modify -c 'id == 8'"];
  expect(await debugInBatch('lldb', launchOf('fill', 1, 32), commands)).toMatch(/error: no breakpoint specified/i);
});
