import { Child } from '../support/child';
import { connectGdb, connectLldb, gdbOn, Lldb, lldbOn } from '../support/command-client';
import { gdbDriver, lldbDriver } from '../support/drivers';
import { SERVER } from '../support/paths';
import { launchOf, placeOf } from '../support/programs';
import { withLldb } from '../support/requires';
import { serve, startForwarder, startServer } from '../support/server';
import {
  setKernelBreakpoint,
  TOUR_RESULT,
  tourCommand,
  tourOnSecondTarget,
  tourUnoptimized,
  UNTOUCHED_RESULT,
} from './tour';

const SEPARATE = ['--device-view', 'separate'];

for (const version of [23, 24]) {
  describe(`lldb ${version} opens the second target by itself`, () => {
    const it = withLldb(version);

    it('on launch, with a private listener', async () => {
      const [program, kernel] = tourCommand('-O0');
      const lldb = new Lldb(program, version, {
        env: { LLDB_DEBUGSERVER_PATH: SERVER, ACCEL_SERVER_DEVICE_VIEW: 'separate' },
      });
      await lldb.transcript(`(lldb) run ${kernel}\n Mock accelerator (idle)`);
      await tourOnSecondTarget(lldb, 'Mock accelerator');
      await lldb.command('version');
      expect(lldb.child.output.all).toMatch(TOUR_RESULT);
    });

    it('through a forwarder that changes the port', async () => {
      const command = tourCommand('-O0');
      const forwarder = await startForwarder(() => server.port);
      const server = await serve(command, ...SEPARATE, '--device-url', `connect://127.0.0.1:${forwarder.port}`);
      const lldb = await connectLldb(forwarder.port, command[0], version);
      await lldb.transcript('(lldb) continue\n Mock accelerator (idle)');
      await tourOnSecondTarget(lldb, 'Mock accelerator');
      await server.waitFor(TOUR_RESULT);
      expect(forwarder.connections).toBe(2);
    });

    it('and with both targets running, a stop on the device stops the host too', async () => {
      const { lldb, server } = await lldbOn(tourCommand('-O0'), version, ...SEPARATE);
      await lldb.command('continue');
      await setKernelBreakpoint(lldbDriver(lldb));
      await lldb.transcript(`
        (lldb) command script import test/support/both_targets.py
        (lldb) script print(both_targets.continue_both(lldb.debugger))
        host stopped, device stopped in inlined
        (lldb) breakpoint delete --force
        (lldb) script print(both_targets.continue_both(lldb.debugger))
        host exited, device exited`);
      await server.waitFor(UNTOUCHED_RESULT);
    });

    it('on a late attach', async () => {
      const job = new Child(launchOf('spin', 2, 64));
      await job.waitFor(/spinning/);
      const server = await startServer([...SEPARATE, '--attach', ':0', String(job.pid)]);
      const lldb = await connectLldb(server.port, launchOf('spin', 2, 64)[0], version);
      job.type('');
      await lldb.transcript(`
        (lldb) target list
        target #1
        (lldb) target select 1
        (lldb) thread list
        spin block(0,0,0) thread(0,0,0)
        spin block(1,0,0) thread(32,0,0)
        (lldb) thread backtrace
        await(flag=... at ${placeOf('kernels.c', 'await')}
        spin(data=... at ${placeOf('kernels.c', 'spin')}
        (lldb) b ${placeOf('kernels.c', 'released')}
        (lldb) command script import test/support/both_targets.py
        (lldb) script print(both_targets.continue_both(lldb.debugger))
        host stopped, device stopped in spin
        (lldb) frame variable id
        id = 
        (lldb) breakpoint delete --force
        (lldb) script print(both_targets.continue_both(lldb.debugger))
        host exited, device exited`);
      await job.waitFor(/status 0, sum 256/);
    });
  });
}

withLldb(24)('lldb 24 reads shared and local memory of two threads by name', async () => {
  const { lldb } = await lldbOn(launchOf('exchange', 2, 32), 24, ...SEPARATE);
  await lldb.transcript(`
    (lldb) continue
    (lldb) b ${placeOf('kernels.c', 'after')}
    (lldb) command script import test/support/both_targets.py
    (lldb) script print(both_targets.continue_both(lldb.debugger))
    device stopped in exchange
    (lldb) script print(both_targets.read_in_each_thread(lldb.debugger, 'shared', 'tile'))
    ['0x0: 100', '0x0: 132']`);
  const locals = await lldb.command("script print(both_targets.read_in_each_thread(lldb.debugger, 'local', 'id'))");
  expect(locals).toMatch(/\['(0x\w+): 0', '\1: 32'\]/);
});

test('a second gdb, connected by hand at the printed URL, debugs the device', async () => {
  const { gdb: host, server } = await gdbOn(tourCommand('-O0'), ...SEPARATE);
  await host.transcript(`
    (gdb) continue
    Mock accelerator is ready. To debug it, connect a second client to connect://localhost:${server.port}
    Program stopped
    (gdb) monitor devices
    Device 0: Mock accelerator ... on connect://localhost:${server.port}`);
  const device = await connectGdb(server.port, undefined, { first: [] });
  const driver = gdbDriver(device);
  await setKernelBreakpoint(driver);
  const hostStop = host.command('continue');
  await tourUnoptimized(driver);
  expect(await hostStop).toMatch(/so the host has stopped too/);
  const deviceEnd = device.command('continue');
  // The host is stopped again if it gets there before the device has been resumed.
  while (!/exited normally/.test(await host.command('continue')));
  expect(await deviceEnd).toMatch(/exited normally/);
  await server.waitFor(TOUR_RESULT);
  expect(await server.exited).toBe(0);
});

test('without a second client the device runs along with the host', async () => {
  const { gdb, server } = await gdbOn(tourCommand('-O0'), ...SEPARATE);
  await gdb.transcript('(gdb) continue\n is ready\n(gdb) continue\n exited normally');
  await server.waitFor(UNTOUCHED_RESULT);
});

test('the device steps while the host is stopped, and runs on when its client quits', async () => {
  const { gdb: host, server } = await gdbOn(launchOf('fill', 1, 32), ...SEPARATE);
  await host.command(`break ${placeOf('launch.c', 'launched')}`);
  await host.command('continue');
  const device = await connectGdb(server.port);
  await host.transcript('(gdb) continue\n Breakpoint 1, main');
  await device.transcript(`
    (gdb) break fill
    (gdb) continue
    Breakpoint 1, fill
    (gdb) next
    float half`);
  device.child.type('quit');
  await device.child.exited;
  await host.transcript('(gdb) continue\n exited normally');
  await server.waitFor(/status 0, sum 496/);
});
