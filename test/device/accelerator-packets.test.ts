// lldb's accelerator protocol on the wire, including the parts that no packaged client speaks yet.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child, scratchDirectory } from '../support/child';
import { cpuProgram, launchOf } from '../support/programs';
import {
  errorText,
  fromHex,
  GDB_FEATURES,
  LLDB_FEATURES,
  littleEndian,
  RawClient,
  stopFields,
  unescaped,
} from '../support/raw-client';
import { serve, startServer } from '../support/server';

const MOCK_ONLY = ['--plugin', 'mock'];
const SEPARATE = ['--device-view', 'separate'];
const LIBRARIES = 'jAcceleratorPluginGetDynamicLoaderLibraryInfo';

function symbolsOf(file: string): Map<string, bigint> {
  const rows = execFileSync('nm', ['--defined-only', file], { encoding: 'utf8' }).trim().split('\n');
  return new Map(rows.map((row) => [row.split(' ')[2], BigInt(`0x${row.split(' ')[0]}`)]));
}

async function attachToSpin(blocks: number, ...options: string[]) {
  const job = new Child(launchOf('spin', blocks, 32));
  await job.waitFor(/spinning/);
  const server = await startServer([...options, ...MOCK_ONLY, '--attach', ':0', String(job.pid)]);
  return { job, server, host: await RawClient.connect(server.port, LLDB_FEATURES) };
}

describe('plugin packets', () => {
  test('are advertised only with a plugin, and list it without actions in the merged view', async () => {
    const merged = await RawClient.connect((await serve([cpuProgram('basics.c')], ...MOCK_ONLY)).port, LLDB_FEATURES);
    expect(await merged.ask(`qSupported:${LLDB_FEATURES}`)).toContain('accelerator-plugins+');
    expect(await merged.ask('jAcceleratorPluginInitialize')).toBe(
      '[{"breakpoints":[],"identifier":1,"plugin_name":"mock","session_name":""}]]',
    );

    const bare = await RawClient.connect((await serve([cpuProgram('basics.c')], '--no-plugins')).port, LLDB_FEATURES);
    expect(await bare.ask(`qSupported:${LLDB_FEATURES}`)).not.toMatch(/accelerator|address-spaces/);
    expect(await bare.ask('jAcceleratorPluginInitialize')).toBe('');
  });

  test('hand a breakpoint to the client, and with its hit a further one, each under a new id', async () => {
    const server = await serve([cpuProgram('basics.c')], ...SEPARATE, '--plugin', 'test/plugins/observer.cjs');
    const client = await RawClient.connect(server.port, LLDB_FEATURES);
    const [actions] = await client.askJson('jAcceleratorPluginInitialize');
    const [breakpoint] = actions.breakpoints;
    expect(actions.breakpoints).toEqual([
      { by_name: { function_name: 'add' }, identifier: expect.any(Number), symbol_names: ['worker', 'no_such_symbol'] },
    ]);

    const values = '[{"name":"worker","value":93824992236000},{"name":"no_such_symbol","value":null}]';
    const hit = `{"plugin_name":"observer","breakpoint":{"identifier":${breakpoint.identifier}},"symbol_values":${values}}`;
    const reply = await client.askJson('jAcceleratorPluginBreakpointHit', hit);
    expect(reply).toMatchObject({
      disable_bp: true,
      auto_resume_native: true,
      actions: { breakpoints: [{ by_address: { load_address: 93824992236000 } }] },
    });
    expect(reply.actions.identifier).not.toBe(actions.identifier);
    await server.waitFor(/observer: add, with worker\n/);
  });

  test('refuse an unknown plugin, a missing key and broken JSON, in words', async () => {
    const client = await RawClient.connect((await serve(launchOf('fill', 1, 1), ...SEPARATE)).port, LLDB_FEATURES);
    const hit = async (body: string) =>
      errorText(await client.ask(`jAcceleratorPluginBreakpointHit:${body.replaceAll('}', '}]')}`));
    expect(await hit('{"plugin_name":"other","breakpoint":{"identifier":1},"symbol_values":[]}')).toMatch(
      /no plugin named other/,
    );
    expect(await hit('{"plugin_name":"mock","symbol_values":[]}')).toMatch(/"breakpoint" must be/);
    expect(await hit('{"plugin_name":')).toMatch(/malformed JSON/);
    expect(await hit('['.repeat(100))).toMatch(/nested more than 64 deep/);
    expect(errorText(await client.ask(`${LIBRARIES}:{"plugin_name":"other","full":true}]`))).toMatch(
      /no plugin is named other/,
    );
  });

  test('give the connection at once on a late attach, and a third connection is refused', async () => {
    const { host, server } = await attachToSpin(2, ...SEPARATE);
    const [actions] = await host.askJson('jAcceleratorPluginInitialize');
    expect(actions).toMatchObject({
      session_name: 'Mock accelerator',
      connect_info: { connect_url: `connect://localhost:${server.port}`, platform_name: 'host', synchronous: true },
    });
    const device = await RawClient.connect(server.port, LLDB_FEATURES);
    expect(stopFields(await device.ask('?'))).toMatchObject({ hexname: expect.stringMatching(/^7370696e/) });
    await expect(RawClient.connect(server.port)).rejects.toThrow(/ended/);
    await server.waitFor(/no device is on offer/);
  });
});

describe('the newer stop forms', () => {
  /** Runs to the point where the device has a module that its client has not heard of. */
  async function start(isModern: boolean) {
    const server = await serve(launchOf('spin', 1, 32), ...SEPARATE);
    const host = await RawClient.connect(server.port, LLDB_FEATURES);
    if (isModern) expect(await host.askJson('jLLDBSettings')).toMatchObject({ dyld_plugin_name: '' });
    const ready = await host.ask('c');
    const device = await RawClient.connect(server.port, LLDB_FEATURES);
    const settings = isModern && (await device.askJson('jLLDBSettings'));
    return { server, host, device, ready, settings, held: await host.ask('c') };
  }

  test('go to a client that has asked for jLLDBSettings', async () => {
    const { server, host, device, ready, settings, held } = await start(true);
    expect(JSON.parse(fromHex(stopFields(ready)['accelerator-actions']))).toMatchObject({
      plugin_name: 'mock',
      connect_info: { connect_url: `connect://localhost:${server.port}` },
    });
    expect(settings).toEqual({
      accelerator_plugin_name: 'mock',
      dyld_plugin_name: 'accelerator-gdb-remote',
      send_dyld_packet_to_accelerator: true,
    });
    expect(held).toMatch(/^T13.*reason:target sync;sync-plugin:6d6f636b;/);
    expect(await host.ask('jThreadsInfo')).toContain('"reason":"target sync","sync-plugin":"mock"');

    expect(stopFields(await device.ask('c')).reason).toBe('dyld');
    const { library_infos: changes } = await device.askJson(LIBRARIES, '{"plugin_name":"","full":false}');
    expect(changes).toEqual([
      expect.objectContaining({ load: true, pathname: expect.stringContaining('device-runtime') }),
      expect.objectContaining({ load: true, pathname: expect.stringContaining('kernels.elf') }),
    ]);
    expect(await device.askJson(LIBRARIES, '{"plugin_name":"mock","full":false}')).toEqual({ library_infos: [] });
    expect(await host.askJson(LIBRARIES, '{"plugin_name":"mock","full":true}')).toEqual({ library_infos: changes });

    // The image is a symbol file at the load addresses, and a breakpoint from it hits.
    const file = join(scratchDirectory(), 'image');
    const range = `${BigInt(changes[1].native_memory_address).toString(16)},${changes[1].native_memory_size.toString(16)}`;
    writeFileSync(file, unescaped(await host.ask(`x${range}`)).slice(1), 'latin1');
    const address = symbolsOf(file).get('await');
    expect(await device.ask(`Z0,${address.toString(16)},1`)).toBe('OK');
    const stop = stopFields(await device.ask('c'));
    expect([stop.reason, littleEndian(stop['10'])]).toEqual(['breakpoint', address]);
  });

  test('and to no other', async () => {
    const { host, device, server } = await start(false);
    device.send('c');
    host.send('c');
    await server.waitFor(/spinning/);
    server.type('');
    expect([await host.reply(), await device.reply()]).toEqual([
      expect.stringMatching(/^W00/),
      expect.stringMatching(/^W00/),
    ]);
    expect(host.input.all + device.input.all).not.toMatch(/dyld|target sync|sync-plugin|accelerator-actions/);
  });
});

describe('address spaces', () => {
  async function stoppedLanes(blocks = 2) {
    const { host } = await attachToSpin(blocks);
    const [hostThread, ...lanes] = (await host.ask('qfThreadInfo')).slice(1).split(',');
    const spaces = await host.askJson('jAddressSpacesInfo');
    const id = (name: string) => spaces.find((space) => space.name === name).space_id.toString(16);
    return { host, hostThread, lanes, spaces, id };
  }

  test('are listed, and read and written for each thread by the suffix', async () => {
    const { host, lanes, spaces, id } = await stoppedLanes();
    expect(spaces.map(({ name, is_thread_specific }) => [name, is_thread_specific])).toEqual([
      ['global', false],
      ['constant', false],
      ['param', true],
      ['shared', true],
      ['local', true],
    ]);
    for (const space of ['local', 'shared']) {
      const at = (lane: string) => `;address_space:${id(space)};thread:${lane};`;
      expect(await host.ask(`M10,2:aabb${at(lanes[0])}`)).toBe('OK');
      expect(await host.ask(`M10,2:2324${at(lanes[1])}`)).toBe('OK');
      expect(await host.ask(`m10,2${at(lanes[0])}`)).toBe('aabb');
      expect(unescaped(await host.ask(`x10,2${at(lanes[1])}`))).toBe('b#$');
    }
    const data = littleEndian(await host.ask(`m0,8;address_space:${id('param')};thread:${lanes[0]};`));
    expect(await host.ask(`m${data.toString(16)},8;address_space:${id('global')};`)).toBe('0000000001000000');
    expect(await host.monitor('read shared 16 2 block 1 thread 5')).toBe('0x10: 23 24\n');
    expect(await host.monitor('read local 16 2 block 0 thread 0')).toBe('0x10: aa bb\n');
    expect(await host.monitor('read local 16 2 block 0 thread 1')).toBe('0x10: 00 00\n');
    expect(await host.monitor('read param 0 16')).toMatch(/param memory ends at 0x8/);
  });

  test('give a long read in one reply, up to the end of the memory', async () => {
    const { host, lanes, id } = await stoppedLanes(20_000 / 32);
    const data = littleEndian(await host.ask(`m0,8;address_space:${id('param')};thread:${lanes[0]};`));
    const bytes = await host.ask(`m${data.toString(16)},20000;address_space:${id('global')};`);
    expect(bytes.length / 2).toBe(4 * (1 + 20_000));
    expect(bytes.slice(-8)).toBe('01000000');
  });

  test('never fall back to default memory', async () => {
    const { host, hostThread, id } = await stoppedLanes();
    const stack = littleEndian(stopFields(await host.ask('?'))['07']).toString(16);
    const before = await host.ask(`m${stack},4`);
    expect(errorText(await host.ask(`m${stack},4;address_space:63;`))).toMatch(/no address space 99/);
    expect(errorText(await host.ask(`M${stack},4:01020304;address_space:ffffffffffffffff;`))).toMatch(
      /no address space/,
    );
    expect(errorText(await host.ask(`M${stack},4:01020304;address_space:${id('global')};`))).toMatch(/no such memory/);
    expect(errorText(await host.ask(`m0,4;address_space:${id('local')};`))).toMatch(/belongs to a device thread/);
    expect(errorText(await host.ask(`m0,4;address_space:${id('local')};thread:${hostThread};`))).toMatch(
      /belongs to a device thread/,
    );
    expect(await host.monitor(`read texture 0x${stack} 4`)).toMatch(
      /no address space is named texture; there are global, constant/,
    );
    expect(await host.ask(`m${stack},4;address_space:0;`)).toBe(before);
  });

  test.each(['--device-view=separate', '--no-plugins'])('are refused on a host connection with %s', async (option) => {
    const client = await RawClient.connect((await serve([cpuProgram('basics.c')], option)).port, GDB_FEATURES);
    const stack = littleEndian(stopFields(await client.ask('?'))['07']).toString(16);
    expect(await client.ask(`m${stack},4;address_space:1;`)).toMatch(/^E/);
  });
});
