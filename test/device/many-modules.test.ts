// Modules that reach the client in groups.
import { Child } from '../support/child';
import { hostProgram, kernel, placeOf } from '../support/programs';
import { serve, startServer } from '../support/server';
import { type ClientName, connectUser, EXITED, lanesIn } from './user';

const FILL = placeOf('kernels.c', 'fill');
const loading = (file: string, mode: string, count: number) => [
  hostProgram('modules.c'),
  kernel(file),
  mode,
  String(count),
];

const large = () => kernel('large-kernel.c', '-fno-eliminate-unused-debug-types');

describe.each<ClientName>(['gdb', 'lldb'])('%s', (name) => {
  async function launch(command: string[]) {
    const server = await serve(command);
    return { server, ...(await connectUser(name, server.port, command[0])) };
  }

  const locations = (said: string) => Number(/(\d+) locations/.exec(said)?.[1]);

  test('a stop of the host just after a burst of loads finds every module known', async () => {
    const { client, frames, breakAt } = await launch(loading('kernels.c', 'many', 50));
    await breakAt('modules.c', 'loaded');
    await client.command('continue');
    expect(await frames()).toContain(`main ${placeOf('modules.c', 'loaded')}`);
    expect(locations(await client.command(`b ${FILL}`))).toBe(50);
    expect(await client.command('continue')).toMatch(EXITED);
  });

  test('`next` over a burst of loads ends on the next line', async () => {
    const { client, frames, breakAt } = await launch(loading('kernels.c', 'many', 50));
    await breakAt('modules.c', 'load');
    await client.command('continue');
    await client.command('next');
    expect(await frames()).toContain(`main ${placeOf('modules.c', 'loaded')}`);
    expect(locations(await client.command(`b ${FILL}`))).toBe(50);
  });

  test("another thread's hits amid the loads are each counted once", async () => {
    const { client, say, value, breakAt } = await launch([hostProgram('loader-thread.c'), kernel('kernels.c'), '200']);
    await breakAt('loader-thread.c', 'pass');
    await say('ignore 1 1000000', 'breakpoint modify --ignore-count 1000000 1');
    await breakAt('loader-thread.c', 'end');
    expect(await client.command('continue')).toContain(placeOf('loader-thread.c', 'end'));
    const [, hits] = /(?:already hit|hit count =) (\d+)/.exec(await say('info breakpoints 1', 'breakpoint list 1'));
    expect(hits).toBe(await value('passes'));
    expect(locations(await client.command(`b ${FILL}`))).toBe(200);
  });

  test('modules outlast the unloading of others that came with them', async () => {
    const { server, client, value } = await launch(loading('kernels.c', 'thinned', 60));
    await client.command(`b ${FILL}`);
    await client.monitor('every-lane off');
    const pcs = new Set();
    for (let stop = await client.command('continue'); !EXITED.test(stop); stop = await client.command('continue')) {
      expect([lanesIn(stop), await value('id + blockDim.x')]).toEqual([['0.0'], '32']);
      pcs.add(await value('(long) $pc'));
      if (pcs.size === 1) expect(locations(await client.command('b handshake'))).toBe(6);
    }
    expect(pcs.size).toBe(6);
    await server.waitFor(/6 good/);
  });

  test('a module that comes back again and again keeps its breakpoints, and is gone in the end', async () => {
    const { client, say, breakAt } = await launch(loading('kernels.c', 'reload', 30));
    await client.monitor('every-lane off');
    await client.command(`b ${FILL}`);
    await say('ignore 1 1000', 'breakpoint modify --ignore-count 1000 1');
    await breakAt('modules.c', 'loaded');
    expect(await client.command('continue')).toContain(placeOf('modules.c', 'loaded'));
    expect(await say('info breakpoints 1', 'breakpoint list 1')).toMatch(/ignore(:| next) 970\b/);
    expect(await say('info sharedlibrary', 'image lookup -n handshake')).not.toMatch(/image \d|kernels\.(elf|c)/);
  });

  test('a long run of loads shows progress in the client', async () => {
    const { client } = await launch([...loading('other-kernel.c', 'many', 600), kernel('kernels.c')]);
    await client.command(`b ${FILL}`);
    expect(lanesIn(await client.command('continue'))).toEqual(['0.0']);
    expect(client.child.output.all.match(/reading device modules: \d+/g)).toHaveLength(2);
  });

  test('a module with much debug information is named before it is read', async () => {
    const { client, value } = await launch([hostProgram('modules.c'), large(), 'fork', '0', large()]);
    await client.command(`b ${FILL}`);
    expect(lanesIn(await client.command('continue'))).toEqual(['0.0']);
    expect(await value('id + blockDim.x')).toBe('32');
    expect(client.child.output.all).toMatch(/reading device module \S*large-kernel.elf \([\d.]+ MiB of symbols\)/);
  });

  test('a late attach finds them all, and shows progress on the console', async () => {
    const command = [...loading('other-kernel.c', 'waiting', 600), kernel('kernels.c')];
    const job = new Child(command);
    await job.waitFor(/ready/);
    const server = await startServer(['--attach', ':0', String(job.pid)]);
    const { client } = await connectUser(name, server.port, command[0]);
    expect(locations(await client.command(`b ${placeOf('other-kernel.c', 'saturate')}`))).toBe(600);
    await server.waitFor(/reading device modules: \d+ of 600\n.*: \d+ of 600/);
    await client.command('detach');
    job.type('');
    expect(await job.finish()).toMatchObject({ status: 0, output: 'ready\n1 good\n' });
  });
});
