// Two devices in one process, and a launcher whose children each have one.
import { Child } from '../support/child';
import { connectGdb, connectLldb, gdbOn, lldbOn } from '../support/command-client';
import { hostProgram, kernel, placeOf, source } from '../support/programs';
import { errorText, LLDB_FEATURES, littleEndian, RawClient } from '../support/raw-client';
import { withLldb } from '../support/requires';
import { serve, startServer } from '../support/server';
import { type ClientName, connectUser, EXITED, lanesIn } from './user';

const SEPARATE = ['--device-view', 'separate'];
const at = (mark: string) => placeOf('kernels.c', mark);
const onBoth = (first: string, second = first) => [hostProgram('devices.c'), kernel('kernels.c'), first, second];
const FILLED = /device 0: status 0, sum 496\s+device 1: status 0, sum 8128/;

async function attachToSpin(...options: string[]) {
  const job = new Child(onBoth('spin'));
  await job.waitFor(/spinning/);
  return { job, server: await startServer([...options, '--attach', ':0', String(job.pid)]) };
}

async function endsWell(job: Child) {
  job.type('');
  expect(await job.finish()).toMatchObject({ status: 0, output: expect.stringMatching(/sum 64\s.*sum 256/) });
}

describe.each<ClientName>(['gdb', 'lldb'])('in the merged view, from %s', (name) => {
  async function launch(command: string[]) {
    const server = await serve(command);
    return { server, ...(await connectUser(name, server.port, command[0])) };
  }

  test('every wave of each device is reported, with its own values', async () => {
    const { server, client, value, monitor } = await launch(onBoth('fill'));
    await client.monitor('every-lane off');
    await client.command(`b ${at('fill')}`);
    const hits = [];
    for (let stop = await client.command('continue'); !EXITED.test(stop); stop = await client.command('continue')) {
      const [, device] = /Device (\d).*\n.*\n +has the selected thread/.exec(await monitor('devices'));
      hits.push(`${device}: ${lanesIn(stop)} ${await value('id')} of ${await value('blockDim.x * gridDim.x')}`);
    }
    expect(hits.sort()).toEqual([
      '0: 0.0 0 of 32',
      '1: 0.0 0 of 128',
      '1: 0.32 32 of 128',
      '1: 1.0 64 of 128',
      '1: 1.32 96 of 128',
    ]);
    await server.waitFor(FILLED);
  });

  test("a step is not cut short by the other device's hits, which come afterwards", async () => {
    const { client, value } = await launch(onBoth('recurse'));
    await client.monitor('every-lane off');
    await client.command('b recurse');
    // The first device has one wave, so by the second stop both are at work.
    let hits = lanesIn((await client.command('continue')) + (await client.command('continue'))).length;
    const lane = await value('(blockDim.x << 16) + blockIdx.x * 100 + threadIdx.x');
    for (const motion of ['step', 'next', 'next', 'finish']) {
      expect(await client.command(motion)).not.toMatch(/hit Breakpoint|reason = breakpoint/);
      expect(await value('(blockDim.x << 16) + blockIdx.x * 100 + threadIdx.x')).toBe(lane);
    }
    for (let stop = ''; !EXITED.test(stop); hits += lanesIn(stop).length) stop = await client.command('continue');
    expect(hits).toBe(5);
  });

  test("a fault ends one device's launch, and not the other's", async () => {
    const { server, client, monitor } = await launch(onBoth('fill', 'bad_address'));
    expect(await client.command('continue')).toContain('bad address 0x40 in kernel bad_address, block(1,0,0)');
    expect(await monitor('devices')).toMatch(/Mock accelerator 1 .*\n.*\n +has the selected thread/);
    expect(await client.command('continue')).toMatch(EXITED);
    await server.waitFor(/device 0: status 0, sum 496\s+device 1: status 1/);
  });

  test("a watchpoint covers the second device's memory", async () => {
    const { server, client, say, value, monitor } = await launch(onBoth('fill'));
    await client.command(`b ${at('fill')}`);
    await monitor('filter blockDim.x == 64');
    await client.command('continue');
    await say('delete', 'breakpoint delete --force');
    await say('watch -location (*data)[1 + 100]', 'watchpoint set expression -s 4 -- &(*data)[1 + 100]');
    expect(await client.command('continue')).toContain('fill block(1,0,0) thread(36,0,0)');
    expect(await value('id')).toBe('100');
    expect(await client.command('continue')).toMatch(EXITED);
    await server.waitFor(FILLED);
  });

  test('a late attach finds both, and monitor commands tell them apart', async () => {
    const { job, server } = await attachToSpin();
    const { client, monitor } = await connectUser(name, server.port, onBoth('spin')[0]);
    expect(await monitor('where')).toMatch(/Device 0:\n32 lanes\n.*Device 1:\n128 lanes\n/s);
    expect(await monitor('pin device 1 block 1 thread 63')).toContain('Pinned spin block(1,0,0) thread(63,0,0)');
    expect(await monitor('pin device 0 block 1 thread 63')).toContain('is not resident');
    await client.command('detach');
    await endsWell(job);
  });
});

test('a device that cannot be reached at a late attach does not leave the other one suspended', async () => {
  const command = [hostProgram('launch.c', source('lost-device.c')), kernel('kernels.c'), 'spin', '2', '64'];
  const job = new Child(command);
  await job.waitFor(/spinning/);
  const server = await startServer(['--attach', ':0', String(job.pid)]);
  const gdb = await connectGdb(server.port, command[0]);
  await gdb.transcript('(gdb) monitor devices\n mock cannot start: cannot attach to the device');
  job.type('');
  await gdb.transcript('(gdb) continue\n exited normally');
  await job.waitFor(/status 0, sum 256/);
});

describe('in the separate view', () => {
  test('a further gdb gets the device that has just appeared', async () => {
    const { gdb: host, server } = await gdbOn(onBoth('fill'), ...SEPARATE);
    await host.transcript('(gdb) continue\n Mock accelerator is ready\n(gdb) continue\n Mock accelerator 1 is ready');
    const device = await connectGdb(server.port, onBoth('fill')[0]);
    await device.command(`break ${at('fill')} if id == 100`);
    const stop = device.command('continue');
    const hostStop = host.command('continue');
    expect(await stop).toContain('"fill block(1,0,0) thread(36,0,0)" hit Breakpoint 1');
    await hostStop;
    await device.command('detach');
    while (!EXITED.test(await host.command('continue')));
    await server.waitFor(FILLED);
  });

  test('two further gdbs each have one device', async () => {
    const { job, server } = await attachToSpin(...SEPARATE);
    const host = await connectGdb(server.port, onBoth('spin')[0]);
    const devices = [await connectGdb(server.port), await connectGdb(server.port)];
    await devices[0].transcript('(gdb) print blockDim.x\n = 32\n(gdb) monitor where\n 32 lanes');
    await devices[1].transcript('(gdb) print blockDim.x\n = 64\n(gdb) monitor where\n 128 lanes');
    await host.command('detach');
    await endsWell(job);
  });

  for (const version of [23, 24]) {
    withLldb(version)(`lldb ${version} opens a target for each as it appears`, async () => {
      const { lldb, server } = await lldbOn(onBoth('fill'), version, ...SEPARATE);
      await lldb.transcript(`
        (lldb) continue
        Mock accelerator (idle)
        (lldb) target select 0
        (lldb) continue
        Mock accelerator 1 (idle)
        (lldb) target select 2
        (lldb) b ${at('fill')}
        (lldb) process plugin packet monitor filter blockIdx.x == 1 && threadIdx.x == 36
        (lldb) target select 1
        (lldb) detach
        (lldb) target select 0
        (lldb) continue
        Mock accelerator 1 is stopped
        (lldb) target select 2
        (lldb) continue
        'fill block(1,0,0) thread(36,0,0)', stop reason = breakpoint
        (lldb) frame variable id
        id = 100
        (lldb) detach
        (lldb) target select 0
        (lldb) continue
        exited with status = 0`);
      await server.waitFor(FILLED);
    });

    withLldb(version)(`lldb ${version} opens both on a late attach`, async () => {
      const { job, server } = await attachToSpin(...SEPARATE);
      const lldb = await connectLldb(server.port, onBoth('spin')[0], version);
      await lldb.transcript(`
        (lldb) target select 1
        (lldb) expression blockDim.x
        = 32
        (lldb) target select 2
        (lldb) expression blockDim.x
        = 64
        (lldb) target select 0
        (lldb) detach`);
      await endsWell(job);
    });
  }
});

describe('an address space that is read without a thread', () => {
  async function connect(...options: string[]) {
    const client = await RawClient.connect((await attachToSpin(...options)).server.port, LLDB_FEATURES);
    const spaces = await client.askJson('jAddressSpacesInfo');
    const read = (space: string, address: bigint, size: number, thread = '') => {
      const id = spaces.find(({ name }) => name === space).space_id.toString(16);
      return client.ask(`m${address.toString(16)},${size};address_space:${id};${thread && `thread:${thread};`}`);
    };
    const [, ...lanes] = (await client.ask('qfThreadInfo')).slice(1).split(',');
    const lastValueOf = async (lane: string) => littleEndian(await read('param', 0n, 8, lane)) + 4n * 128n;
    return { read, lanes, lastValueOf };
  }

  test('is that of the device which has the address', async () => {
    const { read, lanes, lastValueOf } = await connect();
    expect(await read('global', await lastValueOf(lanes[0]), 4)).toBe('00000000');
    expect(await read('global', await lastValueOf(lanes.at(-1)), 4)).toBe('01000000');
    expect(errorText(await read('global', 0x40n, 4))).toMatch(/no such memory/);
  });

  test('is refused where two plugins have that address in spaces of one name', async () => {
    const { read, lanes, lastValueOf } = await connect('--plugin', 'test/plugins/twin.cjs', '--plugin', 'mock');
    const address = await lastValueOf(lanes.at(-1));
    expect(errorText(await read('global', address, 4))).toMatch(/several devices have global memory/);
    expect(await read('global', address, 4, lanes.at(-1))).toBe('01000000');
    expect(await read('global', 0x40n, 4)).toBe('eeeeeeee');
  });
});

describe("a launcher's children each use a device", () => {
  const launcher = () => [hostProgram('modules.c'), kernel('kernels.c'), 'fork', '3'];

  test('gdb follows all, and each has its own memory at one address', async () => {
    const server = await serve(launcher());
    const first = ['set sysroot /', 'set detach-on-fork off', 'set schedule-multiple on'];
    const gdb = await connectGdb(server.port, launcher()[0], { first });
    await gdb.command(`break ${at('fill')} if id == 31`);
    const inferiors = [];
    for (let stop = ''; !/Inferior 1 .* exited/.test(stop); await gdb.command('inferior 1')) {
      stop = await gdb.command('continue');
      const [, inferior] = /Thread (\d)\.\d+ "fill block\(0,0,0\) thread\(31,0,0\)" hit/.exec(stop) ?? [];
      if (!inferior) continue;
      inferiors.push(inferior);
      await gdb.transcript('(gdb) print (*data)[0]++\n = 0');
    }
    expect(inferiors.sort()).toEqual(['2', '3', '4']);
    await server.waitFor(/3 good/);
  });

  test('lldb follows one, and the others run on', async () => {
    const { lldb, server } = await lldbOn(launcher());
    await lldb.transcript(`
      (lldb) settings set target.process.follow-fork-mode child
      (lldb) b ${at('fill')}
      (lldb) continue
      'fill block(0,0,0) thread(0,0,0)', stop reason = breakpoint
      (lldb) breakpoint delete --force
      (lldb) continue
      exited with status = 0`);
    await server.waitFor(/3 good/);
  });

  withLldb(23)("lldb 23 opens the child's device as a second target", async () => {
    const { lldb } = await lldbOn([...launcher().slice(0, -1), '1'], 23, ...SEPARATE);
    await lldb.transcript(`
      (lldb) settings set target.process.follow-fork-mode child
      (lldb) continue
      Mock accelerator (idle)
      (lldb) b ${at('fill')}
      (lldb) command script import test/support/both_targets.py
      (lldb) script print(both_targets.continue_both(lldb.debugger))
      device stopped in fill`);
  });

  test('in the separate view each device is offered', async () => {
    const server = await serve([...launcher().slice(0, -1), '1'], ...SEPARATE);
    const first = ['set sysroot /', 'set follow-fork-mode child'];
    const host = await connectGdb(server.port, launcher()[0], { first });
    await host.transcript('(gdb) continue\n Mock accelerator is ready');
    const device = await connectGdb(server.port, launcher()[0]);
    await device.command(`break ${at('fill')} if id == 7`);
    const stop = device.command('continue');
    const hostStop = host.command('continue');
    expect(await stop).toContain('thread(7,0,0)" hit Breakpoint 1');
    await hostStop;
    await device.command('detach');
    await host.transcript('(gdb) continue\n exited normally');
    await server.waitFor(/1 good/);
  });
});
