// Commands in the orders that a first try does not have: after a fault, in a second run, with a second watchpoint.
import { connectGdb, Gdb, gdbOn, lldbOn } from '../support/command-client';
import { hostProgram, kernel, launchOf, placeOf } from '../support/programs';
import { withLldb } from '../support/requires';
import { startServer } from '../support/server';
import { lanesIn } from './user';

const at = (mark: string) => placeOf('corners.c', mark);
const corner = (name: string, threads: number, ...flags: string[]) => [
  hostProgram('launch.c'),
  kernel('corners.c', ...flags),
  name,
  '1',
  String(threads),
];

describe('hits', () => {
  test("a log point in an inlined call sees every lane, during one lane's `next`", async () => {
    const { gdb } = await gdbOn(corner('inlining', 8));
    await gdb.transcript(
      `(gdb) tbreak ${at('calls-inlined')}\n(gdb) continue\n(gdb) dprintf ${at('inlined')},"log %d\\n",value`,
    );
    expect((await gdb.command('next')).match(/log \d/g)).toHaveLength(8);
  });

  test("lldb's condition finds its lane there", async () => {
    const { lldb } = await lldbOn(corner('inlining', 8));
    await lldb.transcript(
      `(lldb) tbreak ${at('calls-inlined')}\n(lldb) continue\n(lldb) br set -y ${at('inlined')} -c 'value == 5'`,
    );
    expect(lanesIn(await lldb.command('next'))).toEqual(['0.5']);
  });

  test('in lldb a new breakpoint on the line after a call costs no hit in the callee', async () => {
    const { lldb } = await lldbOn(corner('void_call', 8));
    await lldb.transcript(`(lldb) b ${at('mark')}\n(lldb) continue\n(lldb) b ${at('marked')}`);
    expect(await lldb.command('continue')).toMatch(/thread\(1,0,0\)', stop reason = breakpoint 1/);
  });

  test.each([0, 2])('a breakpoint for the thread of lane %d stops in no other lane', async (lane) => {
    const { gdb } = await gdbOn(corner('inlining', 8));
    await gdb.transcript(`
      (gdb) break ${at('calls-inlined')}
      ${'(gdb) continue\n'.repeat(lane + 1)}
      (gdb) delete
      (gdb) eval "break ${at('stores')} thread %d", $_thread
      (gdb) continue
      thread(${lane},0,0)" hit Breakpoint 2
      (gdb) continue
      exited normally`);
  });
});

test('a fault is delivered although its wave has another thread', async () => {
  const { gdb, server } = await gdbOn(launchOf('bad_address', 1, 96));
  await gdb.transcript(`
    (gdb) tbreak ${placeOf('kernels.c', 'bad')} if threadIdx.x == 64
    (gdb) continue
    (gdb) continue
    thread(70,0,0)" received signal SIGSEGV
    (gdb) continue
    exited with code 01`);
  await server.waitFor(/status 1,/);
});

test('a program that ends in a call of the host leaves the next run its stops', async () => {
  const [host, ...args] = corner('inlining', 8);
  const { port } = await startServer(['--multi', ':0']);
  const gdb = new Gdb(host);
  await gdb.transcript(`
    (gdb) set sysroot /
    (gdb) target extended-remote :${port}
    (gdb) set remote exec-file ${host}
    (gdb) break ${at('stores')}
    (gdb) run ${args.join(' ')}
    (gdb) thread 1
    (gdb) call (void) _exit(0)
    exited
    (gdb) run ${args.join(' ')}
    thread(0,0,0)" hit Breakpoint 1`);
});

test("a lane switch that one client has asked for is not the next one's", async () => {
  const command = corner('inlining', 8);
  const { gdb, server } = await gdbOn(command);
  await gdb.transcript(
    `(gdb) tbreak ${at('stores')}\n(gdb) continue\n(gdb) monitor focus block 0 thread 5\n(gdb) disconnect`,
  );
  await (await connectGdb(server.port, command[0])).transcript('(gdb) continue\n exited normally');
});

test('in non-stop mode a step over a barrier ends once the wave that it waits for is let go', async () => {
  const command = launchOf('exchange', 1, 64);
  const server = await startServer([':0', ...command]);
  const gdb = await connectGdb(server.port, command[0], { first: ['set sysroot /', 'set non-stop on'] });
  await gdb.command(`break ${placeOf('kernels.c', 'barrier')} if threadIdx.x == 0`);
  const [, stepper] = /Thread (\d+) "exchange/.exec(await gdb.command('continue'));
  await gdb.command('delete');
  const [, other] = /(\d+) +Thread .*thread\(32,0,0\)/.exec(await gdb.command('info threads'));
  await gdb.command(`thread ${other}`);
  gdb.child.type('interrupt');
  await gdb.child.waitFor(/thread\(32,0,0\)" stopped/);
  gdb.child.type(`thread ${stepper}\nnext &`);
  // Until the step has stalled, the lane is not at the barrier.
  do gdb.child.type('monitor where\necho asked\\n');
  while (!(await gdb.child.waitFor(/asked\n/)).before.includes('waiting at a barrier'));
  gdb.child.type(`thread ${other}\ncontinue &`);
  await gdb.child.waitFor(/@after/);
});

describe('watchpoints', () => {
  async function start(lane = 3) {
    const { gdb } = await gdbOn(corner('accesses', 64));
    await gdb.transcript(`(gdb) tbreak ${at('start')} if id == ${lane}\n(gdb) continue`);
    return gdb;
  }

  test("on one variable of two lanes are each that lane's", async () =>
    (await start(0)).transcript(`
      (gdb) watch -location mine[1]
      (gdb) set var threadIdx.x = 3
      (gdb) watch -location mine[1]
      (gdb) continue
      thread(3,0,0)" hit Hardware watchpoint 3
      New value = 9`));

  test('for reads and for writes stop once each, in the lanes that have made the access', async () =>
    (await start()).transcript(`
      (gdb) watch -location tile[40]
      (gdb) rwatch -location tile[40]
      (gdb) continue
      thread(40,0,0)" hit Hardware watchpoint 2
      (gdb) continue
      thread(7,0,0)" hit Hardware read watchpoint 3
      (gdb) continue
      exited normally`));

  test('that one instruction meets are both reported', async () =>
    (await start()).transcript(`
      (gdb) watch -location tile[40]
      (gdb) watch -location tile[50]
      (gdb) continue
      New value = 41
      (gdb) continue
      New value = 51`));

  test('name all lanes that write at once, and stop in the one whose value stays', async () =>
    (await start()).transcript(`
      (gdb) watch -location last
      (gdb) continue
      accessed by block (0,0,0) thread (33,0,0)-(35,0,0)
      thread(35,0,0)" hit Hardware watchpoint
      New value = 35`));

  test('or in the one that the filter names, where a condition can ask who it is', async () =>
    (await start()).transcript(`
      (gdb) monitor filter threadIdx.x == 34
      (gdb) watch -location last if $gpu_thread == 34
      (gdb) continue
      thread(34,0,0)" hit Hardware watchpoint`));

  test("that gdb binds to a thread see other lanes' reads too", async () =>
    (await start()).transcript(`
      (gdb) rwatch tile[40]
      (gdb) continue
      accessed by block (0,0,0) thread (7,0,0)
      Value = 41`));
});

test('the address of a shared variable is stored only where the program can use it', async () => {
  const { gdb } = await gdbOn(corner('accesses', 64));
  await gdb.transcript(`
    (gdb) tbreak ${at('own')}
    (gdb) continue
    (gdb) set var kept = &tile[3]
    Cannot access memory
    (gdb) set var either.pointer = &tile[3]
    Cannot access memory
    (gdb) monitor why
    only in a pointer of that lane
    (gdb) print either.number
    = 0
    (gdb) continue
    exited normally`);
});

for (const version of [22, 24]) {
  withLldb(version)(`lldb ${version} has a function's result after it has stepped on from the return`, async () => {
    const { lldb } = await lldbOn(corner('branches', 2, '-O2'), version);
    await lldb.transcript(`(lldb) tbreak ${at('even')}\n(lldb) continue\n(lldb) finish\n Return value: ... = 201`);
  });
}

test("gdb lists the device's registers, and no group that is empty", async () => {
  const { gdb } = await gdbOn(corner('inlining', 2));
  await gdb.transcript(`(gdb) tbreak ${at('stores')}\n(gdb) continue\n(gdb) info registers\n gpu_a0`);
  expect(await gdb.command('maint print reggroups')).not.toContain('gpu');
});
