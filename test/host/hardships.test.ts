// The server goes on where the program, a plugin or the machine makes things hard for it.
import { once } from 'node:events';
import { chmodSync, copyFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Child, scratchDirectory } from '../support/child';
import { addressOf, attachTo } from '../support/processes';
import { cpuProgram } from '../support/programs';
import { RawClient, toHex } from '../support/raw-client';
import { serve, startServer } from '../support/server';

const threads = () => cpuProgram('threads.c', '-no-pie');

/** A plugin that runs `body` when the program reaches the function. */
function pluginAt(name: string, body: string): string {
  const path = join(scratchDirectory(), 'plugin.cjs');
  const breakpoint = `{ location: { function: '${name}' }, symbols: [], hit() { ${body} } }`;
  const start = `(host) => (host.addBreakpoint(${breakpoint}), { stop() {} })`;
  writeFileSync(
    path,
    `exports.plugin = { ...require('${resolve('test/plugins/twin.cjs')}').plugin, start: ${start} };`,
  );
  return path;
}

describe('a plugin', () => {
  test('runs a tool at each of its breakpoints', async () => {
    const body = "host.warn(String(require('node:child_process').execFileSync('echo', ['the tool ran'])))";
    const server = await serve([cpuProgram('private.c', '-no-pie')], '--plugin', pluginAt('crossed', body));
    const client = await RawClient.connect(server.port);
    await client.ask('QPassSignals:14');
    expect(await client.ask('c')).toMatch(/^W00/);
    await server.waitFor(/the tool ran/);
  });

  test('calls a function that opens a library, which is then listed', async () => {
    const [program, library] = [cpuProgram('late-opener.c', '-no-pie'), cpuProgram('library.c', '-shared', '-fPIC')];
    const plugin = pluginAt('ready', "host.callFunction(host.findSymbol('open_late'), 60000)");
    const client = await RawClient.connect((await serve([program, library], '--plugin', plugin)).port);
    await client.ask(`Z0,${addressOf(program, 'end')},1`);
    expect(await client.ask('c')).toMatch(/^T05swbreak/);
    expect(await client.ask('qXfer:libraries-svr4:read::0,4000')).toContain(library);
  });
});

describe('without capabilities, a program that forbids access to itself', () => {
  const program = () => cpuProgram('private.c', '-no-pie');

  async function start(...args: string[]) {
    const prefix = process.getuid() === 0 ? ['setpriv', '--bounding-set=-all', '--inh-caps=-all'] : [];
    const server = await startServer([':0', program(), ...args], { prefix });
    const client = await RawClient.connect(server.port);
    await client.ask('QPassSignals:14');
    return { server, client };
  }

  test('passes a busy breakpoint, and forks a child that does not die of it', async () => {
    const { server, client } = await start();
    await client.ask(`Z0,${addressOf(program(), 'crossed')},1;X3,220027`);
    expect(await client.ask('c')).toMatch(/^W00/);
    await server.waitFor(/20 calls, child status 0x400/);
  });

  test('executes a file that may not be read', async () => {
    const unreadable = join(scratchDirectory(), 'false');
    copyFileSync('/bin/false', unreadable);
    chmodSync(unreadable, 0o111);
    expect(await (await start(unreadable)).client.ask('c')).toMatch(/^W01/);
  });
});

test('input that the program is not reading yet waits for it, and the server does not', async () => {
  const lines = 2000;
  const reader = ['/bin/sh', '-c', `stty -echo; echo "got $(head -n ${lines} | wc -c) bytes"`];
  const client = await RawClient.open((await startServer(['gdbserver', ':0', '--', ...reader])).port);
  expect(await client.ask(`I${toHex(`${'x'.repeat(99)}\n`.repeat(lines))}`)).toBe('OK');
  await client.ask('QPassSignals:11');
  expect(await client.ask('c')).toMatch(/^W00/);
  expect(client.console).toContain(`got ${100 * lines} bytes`);
});

test('dprintf goes on when nobody reads its output any more', async () => {
  const program = cpuProgram('late-opener.c', '-no-pie');
  const server = await serve([program]);
  await once(server.process.stdout.destroy(), 'close');
  const client = await RawClient.connect(server.port);
  await client.ask(`Z0,${addressOf(program, 'ready')},1;cmds:0,Xb,2200220034000002${toHex('!')}0027`);
  expect(await client.ask('c')).toMatch(/^W00/);
});

test('more threads than the server may open files all have names, and leave it descriptors', async () => {
  const job = new Child([threads(), 'rest', '300']);
  await job.waitFor(/ready/);
  const server = await startServer(['--attach', ':0', String(job.pid)], { prefix: ['prlimit', '--nofile=200'] });
  const client = await RawClient.connect(server.port);
  expect((await client.ask('qXfer:threads:read::0,10000')).match(/name="[^"]+"/g)).toHaveLength(301);
  expect(await client.ask(`vFile:open:${toHex(threads())},0,0`)).toMatch(/^F[0-9a-f]+$/);
});

test('in non-stop mode no stop is announced of a process that the client has left', async () => {
  const { server } = await attachTo([threads(), 'rest', '2'], '--multi');
  const client = await RawClient.connect(server.port);
  client.send('c');
  client.write('\x03');
  await client.reply();
  await client.ask('QNonStop:1');
  expect(await client.ask('?')).toMatch(/^T/);
  expect([await client.ask('D'), await client.ask('vStopped'), await client.ask('qfThreadInfo')]).toEqual([
    'OK',
    'OK',
    'l',
  ]);
  expect(client.input.all).not.toContain('%Stop');
});
