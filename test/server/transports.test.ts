import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { descriptorOf } from '../../native/descriptor';
import { native } from '../../native/host-addon';
import { listedPeerUser } from '../../server/transport/admission';
import { afterTest, Child, run, scratchDirectory } from '../support/child';
import { Gdb } from '../support/command-client';
import { SERVER } from '../support/paths';
import { cpuProgram } from '../support/programs';
import { frame, RawClient } from '../support/raw-client';
import { asRoot, testIf } from '../support/requires';
import { serve, startServer } from '../support/server';

const hasIpv6 = existsSync('/proc/net/if_inet6') && readFileSync('/proc/net/if_inet6', 'latin1').includes(' lo');
const basics = () => cpuProgram('basics.c');
const debugsAt = (address: string) =>
  new Gdb(basics()).transcript(
    `(gdb) set sysroot /\n(gdb) target remote ${address}\n(gdb) break add\n(gdb) continue\n add (a=0, b=0)`,
  );

testIf(hasIpv6, 'no IPv6')('TCP over IPv6', async () => {
  await debugsAt(`[::1]:${(await startServer(['[::1]:0', basics()])).port}`);
});

test('a Unix socket, whose file goes with the server', async () => {
  const path = join(scratchDirectory(), 'socket');
  const server = await startServer([path, basics()]);
  await debugsAt(path);
  server.process.kill();
  await server.exited;
  expect(existsSync(path)).toBe(false);
});

test('a serial line', async () => {
  const cable = new Child(['python3', '-u', 'test/support/null_modem.py']);
  const [, near, far] = await cable.waitFor(/(\S+) (\S+)\n/);
  await new Child([SERVER, near, basics()]).waitFor(/created/);
  await debugsAt(far);
});

test('gdb gets one answer to the packets that it repeats while the server is slow to start', async () => {
  const gate = join(scratchDirectory(), 'gate');
  execFileSync('mkfifo', [gate]);
  const gdb = new Gdb(basics());
  for (const setting of ['sysroot /', 'debug remote 1']) await gdb.command(`set ${setting}`);
  // The wrapper holds the launch until gdb has used up its repeats, and has begun to ask for the reply again.
  const wrapper = `sh -c 'read line < ${gate}; exec "$0"'`;
  gdb.child.type(`target remote | ${SERVER} --wrapper ${wrapper} -- - ${basics()}`);
  await gdb.child.waitFor(/(Sending packet: \$qSupported.*){2}Timed out/s);
  await writeFile(gate, '\n');
  await gdb.child.waitFor(/<gdb>/);
  await gdb.transcript('(gdb) set debug remote 0\n(gdb) break add\n(gdb) continue\n add (a=0, b=0)');
});

test('--reverse-connect', async () => {
  const listener = createServer().listen(0, '127.0.0.1');
  afterTest(() => listener.close());
  await once(listener, 'listening');
  const server = new Child([
    SERVER,
    'gdbserver',
    '--reverse-connect',
    `[127.0.0.1]:${listener.address().port}`,
    '--',
    basics(),
  ]);
  const client = new RawClient((await once(listener, 'connection'))[0]);
  expect(await client.ask('?')).toMatch(/^T13/);
  await client.close();
  expect(await server.exited).toBe(0);
});

test('--named-pipe and --pipe get the port', async () => {
  const fifo = join(scratchDirectory(), 'fifo');
  execFileSync('mkfifo', [fifo]);
  const [written, server] = await Promise.all([
    readFile(fifo, 'latin1'),
    startServer(['gdbserver', 'localhost:0', '--named-pipe', fifo]),
  ]);
  expect(written).toBe(`${server.port}\0`);
  const second = new Child([SERVER, 'gdbserver', '--pipe', '1', 'localhost:0']);
  const [, port] = await second.waitFor(/(\d+)\0/);
  const client = await RawClient.connect(Number(port));
  expect(await client.ask(`vRun;${Buffer.from(basics()).toString('hex')}`)).toMatch(/^T/);
});

describe('who may connect', () => {
  const listeningAddress = (port: number) =>
    new RegExp(`(\\w{8}):${port.toString(16).toUpperCase().padStart(4, '0')} 0{8}:0000 0A`).exec(
      readFileSync('/proc/net/tcp', 'latin1'),
    )[1];

  test(':PORT is loopback, and any other address comes with a warning', async () => {
    const local = await serve([basics()]);
    expect([listeningAddress(local.port), local.output.all]).toEqual([
      '0100007F',
      expect.not.stringContaining('anyone'),
    ]);
    const open = await startServer(['0.0.0.0:0', basics()]);
    expect(open.output.all).toContain(`anyone who can reach port ${open.port}`);
  });

  test('an HTTP request runs none of its packets, and a silent connection locks nobody out', async () => {
    const server = await serve([basics()], '--once');
    await RawClient.open(server.port);
    const browser = await RawClient.open(server.port);
    browser.write(`POST / HTTP/1.1\r\n\r\n${frame('k')}`);
    await server.waitFor(/does not speak the GDB remote protocol/);
    await debugsAt(`:${server.port}`);
  });

  asRoot('another user is refused, unless --allow-user admits it', async () => {
    const directory = scratchDirectory();
    execFileSync('chmod', ['755', directory]);
    const tryAsNobody = async (address: string, ...options: string[]) => {
      const server = await startServer([...options, address, basics()]);
      if (!server.port) execFileSync('chmod', ['777', address]);
      const gdb = [
        'gdb',
        '-nx',
        '-batch',
        '-ex',
        'set sysroot',
        '-ex',
        `target remote ${server.port ? `:${server.port}` : address}`,
      ];
      const { output } = await run(['setpriv', '--reuid=nobody', '--regid=nogroup', '--clear-groups', ...gdb], {
        cwd: '/',
      });
      return { isAdmitted: /0x0000\w+ in /.test(output), said: server.output.all };
    };
    for (const address of [':0', join(directory, 'a')]) {
      expect(await tryAsNobody(address)).toEqual({
        isAdmitted: false,
        said: expect.stringContaining('--allow-user 65534 would admit it'),
      });
    }
    for (const address of [':0', join(directory, 'b')]) {
      expect(await tryAsNobody(address, '--allow-user', 'nobody')).toMatchObject({ isAdmitted: true });
    }
  });

  for (const [here, there] of [
    ['127.0.0.1', '127.0.0.1'],
    ['::1', '::1'],
    ['::', '127.0.0.1'],
  ]) {
    testIf(hasIpv6 || !here.includes(':'), 'no IPv6')(
      `on ${here}, the user behind ${there} is the listed one, and none once that end is closed`,
      async () => {
        const listener = createServer({ allowHalfOpen: true }).listen(0, here);
        afterTest(() => listener.close());
        await once(listener, 'listening');
        const far = connect(listener.address().port, there);
        const [near] = await once(listener, 'connection');
        afterTest(() => near.destroy());
        const users = () => [native.tcpPeerUser(descriptorOf(near)), listedPeerUser(near)];
        expect(users()).toEqual([process.getuid(), process.getuid()]);
        far.destroy();
        await once(near.resume(), 'end');
        expect(users()).toEqual([undefined, undefined]);
      },
    );
  }

  test("SIGUSR1 and NODE_OPTIONS do not open Node's inspector", async () => {
    const server = await startServer([':0', basics()], { env: { NODE_OPTIONS: '--inspect=0' } });
    server.process.kill('SIGUSR1');
    await debugsAt(`:${server.port}`);
    expect(server.output.all).not.toContain('Debugger listening');
  });
});

describe('the command line', () => {
  test.each([
    [[], 'an address is needed'],
    [[':0'], 'give a program to run'],
    [['host:port', 'x'], 'host:port is not an address'],
    [['--frobnicate', ':0', 'x'], 'Unknown argument: --frobnicate'],
    [['--device-view', 'both', ':0', 'x'], '"merged" or "separate", not "both"'],
    [['--wrapper', 'env', ':0', 'x'], '--wrapper takes a command'],
    [['--attach', ':0'], '--attach takes an address and one process id'],
    [['--attach', ':0', '4194303'], 'there is no such process'],
    [['--allow-user', 'no-such-user', ':0', 'x'], 'has no user no-such-user'],
    [['gdbserver', ':0', '--', '/no/such/program'], 'cannot run /no/such/program: execve failed: No such file'],
  ])('%j is refused in words', async (args, message) => {
    expect(await run([SERVER, ...args])).toEqual({ status: 1, output: expect.stringContaining(message) });
  });

  test('a port that is taken', async () => {
    const { port } = await serve([basics()]);
    expect((await run([SERVER, `:${port}`, basics()])).output).toBe("Can't bind address: Address already in use.\n");
  });

  test('--help and --version', async () => {
    expect(await run([SERVER, '--help'])).toEqual({ status: 0, output: expect.stringContaining('--device-view') });
    for (const word of ['--version', 'version']) {
      expect(await run([SERVER, word])).toEqual({ status: 0, output: expect.stringMatching(/^accel-server \d/) });
    }
  });
});
