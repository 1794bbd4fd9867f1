// Run control beyond the shared suite, on the mock.
import { gdbOn, lldbOn } from '../support/command-client';
import { hostProgram, kernel, launchOf, lineOf, placeOf } from '../support/programs';
import { withLldb } from '../support/requires';
import { lanesIn } from './user';

const at = (mark: string) => placeOf('kernels.c', mark);
const line = (mark: string) => lineOf('kernels.c', mark);

test('a wave is reported once, while another steps across a barrier that it has to reach', async () => {
  const { gdb } = await gdbOn(launchOf('exchange', 1, 64));
  const { lldb } = await lldbOn(launchOf('exchange', 1, 64));
  for (const client of [gdb, lldb]) {
    await client.command(`b ${at('before')}`);
    await client.monitor('every-lane off');
    let output = await client.command('continue');
    output += await client.command('next');
    output += await client.command('next');
    expect(lanesIn(output).filter((lane, i, all) => all.indexOf(lane) === i)).toEqual(['0.0', '0.32']);
    // lldb first finishes the step that was cut short.
    while (!/exited/.test(output)) output += await client.command('continue');
    expect(output.match(/hit Breakpoint|stop reason = breakpoint/g)).toHaveLength(2);
  }
});

test('stepping off the end of a kernel stops there, and the program then carries on', async () => {
  const { gdb } = await gdbOn(launchOf('exchange', 1, 64));
  await gdb.transcript(`
    (gdb) break ${at('end')} if threadIdx.x < 32
    (gdb) continue
    (gdb) next
    in <end of kernel> ()
    (gdb) info threads
    * ... "exchange block(0,0,0) thread(0,0,0)" ... in <end of kernel> ()
    (gdb) continue
    exited normally`);
  const { lldb } = await lldbOn(launchOf('exchange', 1, 32));
  await lldb.transcript(`
    (lldb) b ${at('end')}
    (lldb) continue
    (lldb) next
    thread(0,0,0)', stop reason = step over
    <end of kernel>
    (lldb) continue
    exited with status = 0`);
});

test('`next` and `finish` keep their thread while other waves sit on the breakpoint, in recursion too', async () => {
  const { gdb } = await gdbOn(launchOf('recurse', 2, 64));
  await gdb.transcript(`
    (gdb) break recurse
    (gdb) continue
    thread(0,0,0)" hit
    (gdb) step
    descend (depth=2)
    (gdb) next
    ${line('descend')} return descend
    (gdb) step
    descend (depth=1)
    (gdb) backtrace
    #1 ... descend (depth=2)
    #2 ... recurse
    (gdb) finish
    Value returned is $1 = 2
    (gdb) finish
    Value returned is $2 = 4
    (gdb) print threadIdx.x + blockIdx.x
    $3 = 0`);
});

test('so does `next` over a call whose lanes recurse to different depths', async () => {
  const { gdb } = await gdbOn(launchOf('recurse', 2, 64));
  await gdb.transcript(`
    (gdb) break recurse
    (gdb) continue
    (gdb) step
    (gdb) next
    (gdb) next
    ${line('descend') + 1} }
    (gdb) print depth * 100 + threadIdx.x + blockIdx.x
    = 200`);
});

test('pointers to shared and local memory can be followed and assigned', async () => {
  const { gdb, server } = await gdbOn(launchOf('exchange', 1, 32));
  await gdb.transcript(`
    (gdb) break ${at('before')} if threadIdx.x == 4
    (gdb) continue
    (gdb) print mine == &tile[4] && own == &id && *own == 4
    $1 = 1
    (gdb) print tile[100] = 1004
    (gdb) print own = &tile[100]
    (gdb) continue
    exited normally`);
  await server.waitFor(new RegExp(`status 0, sum ${32 * 100 + 496 + 1000}`));
});

test('the focus moves to any resident lane, and to no other', async () => {
  const { gdb } = await gdbOn(launchOf('exchange', 2, 64));
  await gdb.transcript(`
    (gdb) tbreak ${at('barrier')}
    (gdb) continue
    (gdb) set var threadIdx.x = 40
    (gdb) set var blockIdx.x = 1
    (gdb) print id
    = 104
    (gdb) set $lane = 3
    (gdb) print id
    = 99
    (gdb) set $gpu_thread = 64
    Could not write register
    (gdb) next
    (gdb) info threads
    * ... "exchange block(1,0,0) thread(35,0,0)" ...${at('after')}`);
  const { lldb } = await lldbOn(launchOf('exchange', 2, 64));
  await lldb.transcript(`
    (lldb) tbreak ${at('barrier')}
    (lldb) continue
    (lldb) register write lane 3
    error:
    (lldb) process plugin packet monitor why
    monitor focus
    (lldb) process plugin packet monitor focus block 1 thread 40
    (lldb) continue
    name = 'exchange block(1,0,0) thread(40,0,0)'
    (lldb) frame variable id
    id = 104
    (lldb) process plugin packet monitor pin block 2 thread 0
    block(2,0,0) thread(0,0,0) is not resident
    (lldb) process plugin packet monitor pin block 0 thread 7
    (lldb) next
    (lldb) thread list
    exchange block(0,0,0) thread(7,0,0)`);
});

describe('a condition is tested for every lane', () => {
  test.each(['id == 77', 'half == 38.5'])('gdb: %s', async (condition) => {
    const { gdb } = await gdbOn(launchOf('fill', 2, 64));
    await gdb.transcript(`
      (gdb) break ${at('fill')} if ${condition}
      (gdb) continue
      "fill block(1,0,0) thread(13,0,0)" hit Breakpoint 1
      (gdb) continue
      exited normally`);
  });

  const breakIf = (mark: string, condition: string) =>
    `(lldb) breakpoint set --file kernels.c --line ${line(mark)} --condition '${condition}'`;
  const FINDS_77 = `
    (lldb) continue
    'fill block(1,0,0) thread(13,0,0)', stop reason = breakpoint
    (lldb) expression id == 0
    = false
    (lldb) continue
    exited with status = 0`;

  test.each(['id == 77', 'half == 38.5f', '$gpu_block == 1 && $lane == 13 && id < 96'])(
    'lldb: %s',
    async (condition) => {
      const { lldb } = await lldbOn(launchOf('fill', 2, 64));
      await lldb.transcript(breakIf('fill', condition) + FINDS_77);
    },
  );

  test('lldb: in a function that the kernel has called', async () => {
    const { lldb } = await lldbOn(launchOf('recurse', 1, 32));
    await lldb.transcript(`${breakIf('bottom', 'depth == 5')}\n(lldb) continue\n thread(3,0,0)', stop reason`);
  });

  withLldb(24)('lldb 24, whose conditions leave no trace in its packets', async () => {
    const { lldb } = await lldbOn(launchOf('fill', 2, 64), 24);
    await lldb.transcript(breakIf('fill', 'id == 77') + FINDS_77);
  });

  test('a client that tests many lanes itself is pointed to the filter', async () => {
    const { gdb } = await gdbOn(launchOf('fill', 1, 320));
    await gdb.transcript(
      `(gdb) break ${at('fill')} if half == 159.5\n(gdb) continue\n one lane at a time. "monitor filter"\n thread(319,0,0)" hit`,
    );
  });

  test('lldb: monitor filter', async () => {
    const { lldb } = await lldbOn(launchOf('fill', 2, 64));
    await lldb.transcript(`
      (lldb) b ${at('fill')}
      (lldb) process plugin packet monitor filter threadIdx.w == 1
      dim3 has no member "w"
      (lldb) process plugin packet monitor filter blockIdx.x * 64 + threadIdx.x == 77 && !(lane & 2)
      (lldb) continue
      'fill block(1,0,0) thread(13,0,0)', stop reason = breakpoint
      (lldb) continue
      exited with status = 0`);
  });
});

describe('a fault selects its lane and is told in words', () => {
  test.each([
    ['bad_address', 'SIGSEGV', 'bad address 0x40', 1],
    ['misaligned', 'SIGBUS', 'misaligned address 0x', 2],
    ['illegal', 'SIGILL', 'illegal instruction at 0x', 3],
    ['asserting', 'SIGABRT', "assertion `ID != 70' failed", 4],
  ])('%s', async (name, signal, words, status) => {
    const told = `Device fault: ${words}... in kernel ${name}, block(1,0,0) thread(6,0,0), at kernels.c:`;
    const { gdb, server } = await gdbOn(launchOf(name, 2, 64));
    await gdb.transcript(
      `(gdb) continue\n ${told}\n thread(6,0,0)" received signal ${signal}\n(gdb) continue\n exited with code 0${status}`,
    );
    await server.waitFor(new RegExp(`status ${status}, .*block\\(1,0,0\\) thread\\(6,0,0\\)`));
    const { lldb } = await lldbOn(launchOf(name, 2, 64));
    await lldb.transcript(
      `(lldb) continue\n thread(6,0,0)', stop reason = ${told}\n(lldb) continue\n exited with status = ${status}`,
    );
  });

  test('among queued launches it names its own, and all are listed', async () => {
    const { gdb } = await gdbOn([hostProgram('queue.c'), kernel('kernels.c'), '1500']);
    await gdb.transcript(`(gdb) continue\n in kernel bad_address, block(1,0,0) thread(6,0,0), at ${at('bad')}`);
    expect(await gdb.command('monitor kernels')).toMatch(
      /^bad_address grid\(2,1,1\) .*resident.*\n(recurse .*: queued\n){1500}$/,
    );
  });

  test('it comes before a breakpoint of the same moment, and can be mended', async () => {
    const { gdb, server } = await gdbOn(launchOf('bad_address', 2, 64));
    await gdb.transcript(`
      (gdb) break kernels.c:${line('bad') + 1} if blockIdx.x == 0 && threadIdx.x == 0
      (gdb) continue
      SIGSEGV
      (gdb) monitor disassemble
      => ... sw a0, 0(a1)
      (gdb) set $gpu_a1 = (long) *data
      (gdb) signal 0
      hit Breakpoint 1
      (gdb) continue
      exited normally`);
    await server.waitFor(/status 0/);
  });
});

test('monitor commands read a space of a lane, unpin, and turn settings off', async () => {
  const { gdb } = await gdbOn(launchOf('exchange', 2, 64));
  await gdb.transcript(`
    (gdb) monitor help
    every-lane on | off
    (gdb) monitor break-on-launch on
    (gdb) monitor break-on-launch off
    (gdb) monitor filter lane == 99
    (gdb) monitor filter off
    (gdb) tbreak ${at('after')}
    (gdb) continue
    hit Temporary breakpoint 1
    (gdb) monitor read shared 4 4 block 1 thread 0
    0x4: a5 00 00 00
    (gdb) monitor pin block 1 thread 9
    (gdb) info threads
    block(1,0,0) thread(9,0,0)
    (gdb) monitor unpin block 1 thread 9
    Unpinned exchange block(1,0,0) thread(9,0,0)
    (gdb) monitor unpin block 1 thread 9
    that lane is not pinned`);
});

test('a function can be called on the host beside waves with hits, and not on a lane', async () => {
  const { gdb } = await gdbOn(launchOf('fill', 2, 64));
  await gdb.transcript(`
    (gdb) break ${at('fill')}
    (gdb) continue
    (gdb) print twice(4)
    Cannot access memory
    (gdb) thread 1
    (gdb) print twice(21)
    = 42
    (gdb) continue
    thread(1,0,0)" hit Breakpoint 1`);
  const { lldb } = await lldbOn(launchOf('fill', 2, 64));
  await lldb.transcript(`
    (lldb) b ${at('fill')}
    (lldb) continue
    (lldb) expression twice(4)
    error:
    (lldb) thread select 1
    (lldb) expression twice(21)
    = 42
    (lldb) continue
    thread(1,0,0)', stop reason = breakpoint`);
});

test('when a full device hits a breakpoint, few of its waves are listed', async () => {
  const { gdb } = await gdbOn(launchOf('fill', 264, 1024));
  await gdb.transcript(`
    (gdb) break ${at('fill')}
    (gdb) continue
    hit Breakpoint 1
    (gdb) print $_inferior_thread_count
    = 257
    (gdb) monitor kernels
    264 of 264 blocks resident, 0 done`);
});

test('an interrupt ends a long search for a lane', async () => {
  const { gdb, server } = await gdbOn(launchOf('fill', 264, 1024));
  // The server prints this from within the search, which goes on for all other lanes.
  await gdb.transcript(`
    (gdb) tbreak fill
    (gdb) continue
    (gdb) set dprintf-style agent
    (gdb) dprintf ${at('fill')},"at %d\\n", id
    (gdb) condition 2 id == 64`);
  const stop = gdb.command('continue');
  await server.waitFor(/at 64/);
  gdb.child.process.kill('SIGINT');
  expect(await stop).toContain('SIGINT');
  await gdb.transcript(`(gdb) monitor where\n fill ${at('fill')}\n(gdb) continue\n exited normally`);
});
