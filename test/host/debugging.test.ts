// Everyday debugging of the CPU, from both clients.
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { scratchDirectory } from '../support/child';
import { connectGdb, Gdb, gdbOn, Lldb, lldbOn } from '../support/command-client';
import { SERVER } from '../support/paths';
import { addressOf, attachTo } from '../support/processes';
import { cpuProgram, lineOf, placeOf } from '../support/programs';
import { testIf } from '../support/requires';
import { startServer } from '../support/server';

const basics = () => [cpuProgram('basics.c'), cpuProgram('library.c', '-shared', '-fPIC')];

test('gdb: breakpoints, steps, calls, watchpoints, signals, threads, libraries and thread-local variables', async () => {
  const { gdb, server } = await gdbOn(basics());
  await gdb.transcript(`
    (gdb) tbreak add if b == 4
    (gdb) continue
    add (a=6, b=4)
    (gdb) finish
    Value returned is $1 = 10
    (gdb) print add(20, 22)
    = 42
    (gdb) advance ${lineOf('basics.c', 'raise')}
    (gdb) watch counter
    (gdb) continue
    received signal SIGUSR1
    (gdb) print $_siginfo.si_signo
    = 10
    (gdb) continue
    Thread 2 "w<&"'>#$*}?é" hit Hardware watchpoint 2
    New value = 100
    (gdb) thread apply 1 2 -q print own
    = 5
    = 6
    (gdb) hbreak ${placeOf('library.c', 'library')}
    (gdb) continue
    library_function (value=2)
    (gdb) print library_local
    = 42
    (gdb) continue
    exited with code 03`);
  expect(await server.finish()).toEqual({ status: 0, output: expect.stringContaining('counter 100, caught 10') });
});

test('lldb: the same, started by LLDB_DEBUGSERVER_PATH', async () => {
  const [program, library] = basics();
  const lldb = new Lldb(program, 22, { env: { LLDB_DEBUGSERVER_PATH: SERVER } });
  await lldb.transcript(`
    (lldb) breakpoint set --name add --one-shot true
    (lldb) run ${library}
    add(a=0, b=0)
    (lldb) process plugin packet monitor help
    break-on-launch
    (lldb) memory region --all
    [stack]
    0xffffffffffffffff)
    (lldb) expression add(20, 22) * 1.5
    = 63
    (lldb) register write eax 7
    (lldb) register read al
    al = 0x07
    (lldb) continue
    stop reason = signal SIGUSR1
    (lldb) watchpoint set variable counter
    (lldb) continue
    new value: 100
    (lldb) thread info
    name = 'w<&"'>#$*}
    (lldb) target variable own
    own = 6
    (lldb) b ${placeOf('library.c', 'library')}
    (lldb) continue
    library_function(value=2)
    (lldb) continue
    exited with status = 3`);
  await lldb.command('version');
  expect(lldb.child.output.all).toContain('counter 100, caught 10');
});

test('conditions and dprintf run in the server', async () => {
  const { gdb, server } = await gdbOn(basics());
  await gdb.transcript(`
    (gdb) set dprintf-style agent
    (gdb) dprintf add,"%d+%d;", a, b
    (gdb) condition 1 b % 4 == 1
    (gdb) set breakpoint always-inserted on
    (gdb) continue
    SIGUSR1
    (gdb) info breakpoints
    (target evals)`);
  await server.waitFor(/0\+1;10\+5;36\+9;/);
});

test('extended-remote runs a program twice, catches a system call, and attaches', async () => {
  const server = await startServer(['--multi', ':0']);
  const { job, server: other } = await attachTo([cpuProgram('threads.c'), 'rest', '1']);
  other.process.kill();
  await other.exited;
  await new Gdb(basics()[0]).transcript(`
    (gdb) set sysroot /
    (gdb) target extended-remote :${server.port}
    (gdb) set remote exec-file ${basics()[0]}
    (gdb) handle SIGUSR1 nostop
    (gdb) run
    exited with code 03
    (gdb) catch syscall tgkill
    (gdb) run
    call to syscall tgkill
    (gdb) continue
    returned from syscall tgkill
    (gdb) kill
    (gdb) info os threads
    ${job.pid} ...threads
    (gdb) attach ${job.pid}
    (gdb) info threads
    2 Thread
    (gdb) detach
    (gdb) monitor exit`);
  expect(await server.exited).toBe(0);
});

test('in non-stop mode one thread stops while the others run', async () => {
  const { job, server } = await attachTo([cpuProgram('threads.c'), 'rest', '2']);
  const gdb = await connectGdb(server.port, cpuProgram('threads.c'), { first: ['set sysroot /', 'set non-stop on'] });
  job.type('');
  await gdb.transcript(`
    (gdb) break ready
    (gdb) continue
    hit Breakpoint 1
    (gdb) info threads
    1 Thread ... ready ()
    2 Thread ... (running)
    3 Thread ... (running)
    (gdb) print count
    = 2`);
});

describe('vector and x87 registers are read and written where this processor keeps them', () => {
  const flags = readFileSync('/proc/cpuinfo', 'latin1');

  testIf(/ avx /.test(flags), 'no AVX')('AVX, and a register that was in its initial state', async () => {
    const { gdb, server } = await gdbOn([cpuProgram('vectors.c')]);
    await gdb.transcript(`
      (gdb) continue
      (gdb) print $ymm3.v4_int64
      {1, 2, 3, 4}
      (gdb) print/x $ftag
      0x1fff
      (gdb) set $ymm9.v4_int64[3] = 99
      (gdb) continue`);
    await server.waitFor(/4 0 99 0 5a/);
  });

  testIf(/ avx512f /.test(flags), 'no AVX-512')('AVX-512', async () => {
    const command = [cpuProgram('vectors.c'), 'avx512'];
    const { gdb, server } = await gdbOn(command);
    await gdb.transcript(`
      (gdb) continue
      (gdb) print $zmm20.v8_int64
      {1, 2, 3, 4, 5, 6, 7, 8}
      (gdb) set $zmm3.v8_int64[7] = 77
      (gdb) set $zmm20.v8_int64[3] = 33
      (gdb) set $k2 = $k2 + 1
      (gdb) continue`);
    await server.waitFor(/4 77 33 8 5b/);
    const { lldb } = await lldbOn(command);
    await lldb.transcript(
      '(lldb) continue\n(lldb) register read --format uint64_t[] zmm3\n 01 0x0000000000000002 ... 0x0000000000000008}',
    );
  });
});

test("a plugin finds a library's variable where the program has its copy", async () => {
  const [program, plugin] = [cpuProgram('opener.c', '-no-pie'), join(scratchDirectory(), 'finder.cjs')];
  const start = "(host) => (host.warn(host.findSymbol('stdout', 'libc.so').toString(16)), { stop() {} })";
  writeFileSync(
    plugin,
    `exports.plugin = { ...require('${resolve('test/plugins/twin.cjs')}').plugin, start: ${start} };`,
  );
  const { server } = await attachTo([program], '--plugin', plugin);
  expect(server.output.all).toContain(`: ${addressOf(program, 'stdout@\\S+')}\n`);
});

describe('real programs', () => {
  const python = ['/usr/bin/python3', '-c', 'import _json, _ctypes, _ssl; print("imported")'];
  const pipeline = ['/bin/sh', '-c', 'echo piped | /usr/bin/tr a-z A-Z'];

  test('python3 importing extension modules', async () => {
    const first = await gdbOn(python);
    await first.gdb.transcript(
      '(gdb) break PyInit__ssl\n(gdb) continue\n in PyInit__ssl ()\n(gdb) backtrace\n Py_BytesMain\n(gdb) continue\n exited normally',
    );
    const second = await lldbOn(python);
    await second.lldb.transcript(
      '(lldb) b PyInit__ssl\n(lldb) continue\n `PyInit__ssl\n(lldb) bt\n Py_BytesMain\n(lldb) continue\n status = 0',
    );
    for (const { server } of [first, second]) await server.waitFor(/imported/);
  });

  test('a C++ program that throws on a thread', async () => {
    const [thrown, caught] = [placeOf('exceptions.cc', 'throw'), placeOf('exceptions.cc', 'caught')];
    const { gdb } = await gdbOn([cpuProgram('exceptions.cc')]);
    await gdb.transcript(
      `(gdb) catch throw\n(gdb) continue\n(gdb) backtrace\n check (value=2) at ...${thrown}\n(gdb) break ${caught}\n(gdb) continue\n(gdb) print i\n = 2\n(gdb) continue\n exited normally`,
    );
    const { lldb } = await lldbOn([cpuProgram('exceptions.cc')]);
    await lldb.transcript(
      `(lldb) breakpoint set -E c++\n(lldb) continue\n(lldb) bt\n check(value=2) at ${thrown}\n(lldb) continue\n status = 0`,
    );
  });

  test('a shell pipeline, followed through fork and exec', async () => {
    const first = await gdbOn(pipeline);
    await first.gdb.transcript('(gdb) set detach-on-fork off\n(gdb) set schedule-multiple on\n(gdb) catch exec');
    let output = '';
    while (!/Inferior 1 .* exited normally/.test(output)) {
      output += await first.gdb.command('continue');
      await first.gdb.command('inferior 1');
    }
    expect(output).toMatch(/exec'd \/usr\/bin\/tr/);

    // lldb follows one side only: here the child of the second fork. The breakpoint goes first, since the handler of
    // the first child's SIGCHLD could return to it.
    const second = await lldbOn(pipeline);
    await second.lldb.transcript(`
      (lldb) breakpoint set --name fork --ignore-count 1
      (lldb) continue
      (lldb) breakpoint delete 1
      (lldb) settings set target.process.follow-fork-mode child
      (lldb) continue
      name = 'tr', stop reason = exec
      (lldb) continue
      status = 0`);
    for (const { server } of [first, second]) await server.waitFor(/PIPED/);
  });
});
