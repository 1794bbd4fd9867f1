// Run control beyond the shared suite, on the real amd-dbgapi and the simulated driver.
import { Child } from '../support/child';
import { connectGdb, Gdb } from '../support/command-client';
import { lineOf, placeOf } from '../support/programs';
import { MODELS } from './simulator/models';
import { amdHost, amdKernel, amdLaunch, GPUS, gdbOnAmd, lldbOnAmd, onEachGpu, simulate, withDbgapi } from './support';

const OWN_KERNELS = '../amd/programs/kernels.c';
const at = (mark: string) => placeOf('kernels.c', mark);

onEachGpu((gpu) => {
  const gdbOn = (...launch) => gdbOnAmd(gpu, amdLaunch(gpu, ...launch));
  const lldbOn = (...launch) => lldbOnAmd(gpu, amdLaunch(gpu, ...launch));
  const ownKernel = (name: string, file = OWN_KERNELS) => [amdHost('launch.c'), amdKernel(gpu, file), name, '1', '32'];

  test('two lanes have their own locals and share the LDS, and a step crosses a barrier', async () => {
    const { gdb, server } = await gdbOn('exchange', 1, 128);
    await gdb.transcript(`
      (gdb) tbreak ${at('before')} if threadIdx.x == 4
      (gdb) continue
      (gdb) next
      (gdb) print {id, *own, *mine, own == &id}
      = {4, 4, 104, 1}
      (gdb) set $lane = 7
      (gdb) print {id, *own, *mine, mine[-3]}
      = {7, 7, 107, 104}
      (gdb) next
      ${lineOf('kernels.c', 'after')} (*data)
      (gdb) print mine[120]
      = 227
      (gdb) monitor read local 16 4
      68 00 00 00
      (gdb) monitor disassemble
      => ... global_load_ushort v
      (gdb) print mine[120] = 1227
      (gdb) print own = mine
      (gdb) print *own
      = 107
      (gdb) continue
      exited normally`);
    await server.waitFor(new RegExp(`status 0, sum ${128 * 100 + 127 * 64 + 1000}`));
  });

  test('lldb shows the locals of two lanes', async () => {
    const { lldb } = await lldbOn('exchange', 1, 32);
    await lldb.transcript(`
      (lldb) b ${at('after')}
      (lldb) continue
      (lldb) frame variable id *mine
      id = 0
      *mine = 100
      (lldb) process plugin packet monitor focus thread 9
      (lldb) continue
      (lldb) frame variable id *mine
      id = 9
      *mine = 109
      (lldb) register read gpu_exec
      gpu_exec = 0x00000000ffffffff
      (lldb) next
      (lldb) next
      <end of kernel>
      (lldb) continue
      exited with status = 0`);
  });

  test('frames are found through recursion, at every instruction of a call', async () => {
    const { gdb } = await gdbOn('recurse', 1, 1);
    await gdb.transcript('(gdb) tbreak recurse\n(gdb) continue\n(gdb) tbreak *descend if $gpu_v0 == 0\n(gdb) continue');
    let count = 0;
    for (let trace = await gdb.command('backtrace'); /^#4/m.test(trace); trace = await gdb.command('backtrace')) {
      expect(trace).toMatch(/#1 .* descend \(depth=1\).*\n#2 .* descend \(depth=2\).*\n#3 .* recurse \(/);
      await gdb.command('stepi');
      count++;
    }
    expect(count).toBeGreaterThan(40);
    await gdb.transcript(`
      (gdb) finish
      Value returned is $1 = 2
      (gdb) finish
      Value returned is $2 = 4`);
  });

  test('lanes of the groups at the edges of a grid have the coordinates that the kernel sees', async () => {
    const { gdb } = await gdbOnAmd(gpu, [amdHost('../amd/programs/edges.c'), amdKernel(gpu, OWN_KERNELS)]);
    await gdb.transcript(`
      (gdb) break ${placeOf(OWN_KERNELS, 'placed')} if x == 18 && y == 8
      (gdb) continue
      "place block(1,1,0) thread(2,2,0)" hit Breakpoint 1
      (gdb) print blockDim
      {x = 4, y = 3, z = 1}
      (gdb) print gridDim
      {x = 2, y = 2, z = 1}
      (gdb) print $lane
      = 10
      (gdb) set $lane = 12
      Could not write register
      (gdb) continue
      exited normally`);
  });

  test("OpenCL's narrow pointers can be followed and assigned", async () => {
    const file = '../amd/programs/narrow.cl';
    const { gdb, server } = await gdbOnAmd(gpu, ownKernel('narrow', file));
    await gdb.transcript(`
      (gdb) break ${placeOf(file, 'narrow')} if id == 5
      (gdb) continue
      (gdb) print {*own, *mine, mine[1]}
      = {5, 105, 106}
      (gdb) print own = &other
      (gdb) continue
      exited normally`);
    await server.waitFor(new RegExp(`sum ${496 - 5 + 77}`));
  });

  test('a watchpoint stops at the lane that writes, and not for its neighbours', async () => {
    const { gdb, driver } = await gdbOn('fill', 4, 48);
    await gdb.transcript(`
      (gdb) break ma_launch
      (gdb) continue
      (gdb) watch -location data[1 + 55]
      (gdb) continue
      "fill block(1,0,0) thread(7,0,0)" hit Hardware watchpoint 2
      New value = 55
      (gdb) continue
      exited normally`);
    expect(driver.flags & 1).toBe(1);
  });

  test("a write to `private_wave` reaches the lane's part of the interleaved stack", async () => {
    const { lanes } = MODELS[gpu];
    const { gdb, server } = await gdbOn('fill', 1, 8);
    await gdb.transcript(`(gdb) break ${at('fill')} if id == 5\n(gdb) continue`);
    const offset = Number(await gdb.command('output (long) &half & 0xffff'));
    const address = (offset * lanes + 4 * 5).toString(16);
    const [, space] = /"private_wave","space_id":(\d+)/.exec(await gdb.command('maint packet jAddressSpacesInfo'));
    const [, thread] = /received: "QC(.*)"/.exec(await gdb.command('maint packet qC'));
    await gdb.transcript(`
      (gdb) maint packet M${address},4:0000c0bf;address_space:${Number(space).toString(16)};thread:${thread};
      received: "OK"
      (gdb) monitor read private_lane ${offset} 4
      00 00 c0 bf
      (gdb) continue
      exited normally`);
    await server.waitFor(new RegExp(`status 0, sum ${28 + 1}\\s`));
  });

  test('a division by zero is SIGFPE once the mode register asks for traps', async () => {
    const { gdb } = await gdbOnAmd(gpu, ownKernel('invert'));
    await gdb.transcript(`
      (gdb) tbreak ${placeOf(OWN_KERNELS, 'trapped')}
      (gdb) continue
      Temporary breakpoint 1, invert
      (gdb) set $gpu_trapsts = 0
      (gdb) set $gpu_mode |= 1 << 14
      (gdb) continue
      Device fault: floating-point division by zero in kernel invert, ... at ${placeOf(OWN_KERNELS, 'trapped')}
      received signal SIGFPE
      (gdb) continue
      exited with code 01`);
  });

  test.each([
    ['asserting', 'SIGABRT', 'failed assertion or abort', 'block(1,0,0) thread(6,0,0)'],
    ['wild', 'SIGBUS', 'address error 0x1000000000000000', 'block(0,0,0) thread(9,0,0)'],
    ['unknown', 'SIGILL', 'illegal instruction', 'block(0,0,0) thread(0,0,0)'],
  ])('the fault of %s selects its lane, and then goes to the runtime', async (name, signal, words, lane) => {
    const command = /wild|unknown/.test(name) ? ownKernel(name) : amdLaunch(gpu, name, 2, 64);
    const told = `Device fault: ${words} in kernel ${name}, ${lane}, at kernels.c:`;
    const { gdb } = await gdbOnAmd(gpu, command);
    await gdb.transcript(
      `(gdb) continue\n ${told}\n ${lane}" received signal ${signal}\n(gdb) continue\n exited with code 01`,
    );
    const { lldb } = await lldbOnAmd(gpu, command);
    await lldb.transcript(
      `(lldb) continue\n ${lane}', stop reason = ${told}\n(lldb) continue\n exited with status = 1`,
    );
  });
});

withDbgapi('on any GPU', () => {
  const [gpu] = GPUS;

  test('code objects in memory come and go, and a breakpoint follows them', async () => {
    const { gdb, server } = await gdbOnAmd(gpu, [amdHost('modules.c'), amdKernel(gpu, 'kernels.c'), 'reload', '3']);
    await gdb.command(`break ${at('fill')}`);
    await gdb.monitor('filter lane == 0');
    for (let i = 0; i < 3; i++) await gdb.transcript('(gdb) continue\n thread(0,0,0)" hit Breakpoint 1');
    await gdb.transcript('(gdb) continue\n exited normally');
    await server.waitFor(/3 good/);
  });

  test('a breakpoint of lldb follows them too', async () => {
    const { lldb, server } = await lldbOnAmd(gpu, [amdHost('modules.c'), amdKernel(gpu, 'kernels.c'), 'reload', '3']);
    await lldb.command(`b ${at('fill')}`);
    await lldb.monitor('filter lane == 0');
    await lldb.transcript(`${'(lldb) continue\n fill(data=\n'.repeat(3)}(lldb) continue\n exited with status = 0`);
    await server.waitFor(/3 good/);
  });

  test('a fault among queued launches names its own', async () => {
    const { gdb } = await gdbOnAmd(gpu, [amdHost('queue.c'), amdKernel(gpu, 'kernels.c'), '1']);
    await gdb.transcript(`(gdb) continue\n in kernel bad_address, block(1,0,0) thread(6,0,0), at ${at('bad')}`);
  });

  test('a grid that is larger than the GPU runs group by group past a breakpoint', async () => {
    const { gdb, server } = await gdbOnAmd(gpu, amdLaunch(gpu, 'fill', 40, 2));
    await gdb.transcript(`
      (gdb) break ${at('fill')} if id == 77
      (gdb) continue
      "fill block(38,0,0) thread(1,0,0)" hit Breakpoint 1
      (gdb) continue
      exited normally`);
    await server.waitFor(new RegExp(`sum ${40 * 79}`));
  });

  test('a fault can be mended in a register', async () => {
    const { gdb, server } = await gdbOnAmd(gpu, amdLaunch(gpu, 'bad_address', 2, 64));
    await gdb.transcript('(gdb) continue\n SIGSEGV');
    const [, low, high] = /=> .* flat_store_dword v\[(\d+):(\d+)\]/.exec(await gdb.command('monitor disassemble'));
    await gdb.transcript(`
      (gdb) set $gpu_v${low} = (long) *data
      (gdb) set $gpu_v${high} = (long) *data >> 32
      (gdb) signal 0
      exited normally`);
    await server.waitFor(/status 0/);
  });

  test('a watchpoint that was set before the runtime started covers the GPU', async () => {
    const { gdb } = await gdbOnAmd(gpu, [amdHost('../amd/programs/early.c'), amdKernel(gpu, 'kernels.c')]);
    await gdb.transcript(`
      (gdb) break main
      (gdb) continue
      (gdb) awatch numbers[1 + 9]
      (gdb) continue
      "fill block(0,0,0) thread(9,0,0)" hit Hardware access (read/write) watchpoint 2
      New value = 9`);
  });

  test('on an older GPU a late attach finds waves without coordinates, and a watchpoint without a lane', async () => {
    const command = amdLaunch('gfx1030', 'spin', 1, 32);
    const { driver, env, serve } = await simulate('gfx1030');
    driver.isPlain = true;
    const job = new Child(command, { env });
    await job.waitFor(/spinning/);
    const gdb = await connectGdb((await serve('--attach', ':0', String(job.pid))).port, command[0]);
    await gdb.command("watch -location ((int*) 'launch.c'::data)[1 + 9]");
    const stop = gdb.command('continue');
    job.type('');
    expect(await stop).toMatch(/block\(\d+,0,0\) thread\(0,0,0\)" hit Hardware watchpoint 1.*New value = 2/s);
    await gdb.transcript('(gdb) print id\n = 0\n(gdb) detach');
    expect(await job.finish()).toMatchObject({ status: 0 });
  });

  test('a program that is killed at a breakpoint can be run again', async () => {
    const [program, ...args] = amdLaunch(gpu, 'fill', 1, 8);
    const server = await (await simulate(gpu)).serve('--multi', ':0');
    const gdb = new Gdb(program);
    await gdb.transcript(`
      (gdb) set sysroot /
      (gdb) target extended-remote :${server.port}
      (gdb) set remote exec-file ${program}
      (gdb) break ${at('fill')}
      (gdb) run ${args.join(' ')}
      hit Breakpoint 1, fill
      (gdb) kill
      killed
      (gdb) run
      hit Breakpoint 1, fill
      (gdb) delete
      (gdb) continue
      exited normally`);
    expect(server.output.all).not.toContain('plugin amd');
  });

  test('a fatal error in the library ends the debugging of the device, and not of the host', async () => {
    const { gdb, server, driver } = await gdbOnAmd(gpu, amdLaunch(gpu, 'spin', 1, 64));
    await gdb.transcript(`(gdb) break ${at('released')}\n(gdb) break ${placeOf('launch.c', 'synchronized')}`);
    const stop = gdb.command('continue');
    await server.waitFor(/spinning/);
    driver.corruptsSaveArea = true;
    gdb.child.process.kill('SIGINT');
    await stop;
    await server.waitFor(/plugin amd has lost its device: .*Debugging of the CPU goes on/);
    server.type('');
    await gdb.transcript(
      '(gdb) continue\n Breakpoint 2, main\n(gdb) print status\n = 0\n(gdb) continue\n exited normally',
    );
  });
});
