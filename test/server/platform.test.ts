// lldb's platform mode.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, readFileSync, readlinkSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { basename, dirname, join } from 'node:path';
import { changedCode, tracerOf } from '../host/support';
import { Child, run, scratchDirectory } from '../support/child';
import { type ClientOptions, Gdb, Lldb } from '../support/command-client';
import { DIST, SERVER } from '../support/paths';
import { reachesState } from '../support/processes';
import { cpuProgram, launchOf, placeOf } from '../support/programs';
import { errorText, fromHex, LLDB_FEATURES, RawClient, toHex, unescaped } from '../support/raw-client';
import { asRoot } from '../support/requires';
import { startForwarder, startServer } from '../support/server';

const spawner = (...flags: string[]) => cpuProgram('spawner.c', ...flags);

async function startPlatform(...options: string[]) {
  const cwd = scratchDirectory();
  return { cwd, server: await startServer(['platform', '--listen', ':0', ...options], { cwd }) };
}

/** Its cache of modules starts empty. */
async function connect(url: string | number, options: ClientOptions = {}) {
  const lldb = new Lldb(undefined, 22, options);
  await lldb.transcript(`
    (lldb) settings set platform.module-cache-directory ${scratchDirectory()}
    (lldb) platform select remote-linux
    (lldb) platform connect ${typeof url === 'number' ? `connect://127.0.0.1:${url}` : url}
    Connected: yes`);
  return lldb;
}

async function connectRaw(port: number) {
  const client = await RawClient.open(port);
  for (const packet of ['QStartNoAckMode', 'qHostInfo', 'QEnableErrorStrings']) await client.ask(packet);
  return client;
}

/** A copy of a program, under a name that no other process has. */
function uniqueCopy(program: string, directory = scratchDirectory()) {
  const path = join(directory, `job-${basename(directory)}`);
  copyFileSync(program, path);
  return path;
}

asRoot(
  'through one forwarded port, an lldb without our files uploads a program, stops in its kernel, and attaches by name',
  async () => {
    let port = 0;
    const forwarder = await startForwarder(() => port);
    const { cwd, server } = await startPlatform('--public-port', String(forwarder.port));
    port = server.port;
    const [host, kernels] = launchOf('fill', 1, 32);
    const job = new Child([uniqueCopy(host), kernels, 'spin', '1', '32']);
    await job.waitFor(/spinning/);
    const hidden = [cwd, DIST, dirname(job.process.spawnfile)];
    const script = `${hidden.map((each) => `mount -t tmpfs none ${each}`).join(' && ')} && exec "$@"`;
    const lldb = await connect(forwarder.port, { prefix: ['unshare', '--mount', 'sh', '-c', script, 'sh'] });
    await lldb.transcript(`
    (lldb) platform put-file ${kernels} kernels.elf
    (lldb) target create ${host}
    (lldb) breakpoint set --name fill
    (lldb) process launch -- kernels.elf fill 1 32
    name = 'fill block(0,0,0) thread(0,0,0)', stop reason = breakpoint
    (lldb) breakpoint delete
    (lldb) continue
    exited with status = 0
    (lldb) target delete
    (lldb) process attach --name ${basename(job.process.spawnfile)}
    name = 'spin block(0,0,0)
    (lldb) thread backtrace all
    main(argc=5, ... at launch.c:
    (lldb) image list libmockaccel.so
    .cache
    (lldb) detach`);
    expect(readFileSync(join(cwd, 'launch'))).toEqual(readFileSync(host));
    expect(forwarder.connections).toBe(3);
    job.type('');
    expect((await job.finish()).status).toBe(0);
  },
);

test('the same port carries the device of the separate view', async () => {
  const { server } = await startPlatform('--device-view', 'separate', '--', ...launchOf('fill', 1, 32));
  const lldb = await connect(server.port);
  await lldb.transcript(`(lldb) continue\n connect a second client to connect://localhost:${server.port}`);
  const device = await RawClient.connect(server.port, LLDB_FEATURES);
  expect(await device.monitor('devices')).toContain('Mock');
  // With the device taken, the next debugger gets a run of its own.
  expect(await (await RawClient.connect(server.port, LLDB_FEATURES)).ask('vCont?')).toMatch(/^vCont/);
});

test.each([
  ['a socket file', (name: string) => [name, `unix-connect://${name}`]],
  ['an abstract socket', (name: string) => [`unix-abstract://${name}`, `unix-abstract-connect://${name}`]],
])(
  'on %s, a program without a build id runs in the chosen directory, and the server ends with its client',
  async (_, forms) => {
    const directory = scratchDirectory();
    const [address, url] = forms(join(directory, 'socket'));
    const server = await startServer(['platform', '--listen', address, '--socket-file', join(directory, 'told')]);
    expect(readFileSync(join(directory, 'told'), 'utf8')).toBe(join(directory, 'socket'));
    const lldb = await connect(url);
    await lldb.transcript(`
    (lldb) platform settings -w ${directory}
    (lldb) target create ${spawner('-Wl,--build-id=none')}
    (lldb) b ${placeOf('spawner.c', 'create')}
    (lldb) process launch -o out -- "a b"
    stop reason = breakpoint 1.1
    (lldb) continue
    exited with status = 0
    (lldb) platform disconnect`);
    expect(readFileSync(join(directory, 'out'), 'utf8')).toBe('[a b]=\n');
    lldb.child.process.kill('SIGKILL');
    expect(await server.exited).toBe(0);
  },
);

test("lldb's commands for files, processes and the shell", async () => {
  const { cwd, server } = await startPlatform();
  const here = scratchDirectory();
  const bytes = Buffer.from(Array.from({ length: 100_000 }, (_, i) => (i * i) % 251));
  writeFileSync(join(here, 'data'), bytes);
  const job = new Child([uniqueCopy(cpuProgram('awkward.c')), 'plain']);
  await job.waitFor(/ready/);
  const lldb = await connect(server.port);
  await lldb.transcript(`
    (lldb) platform mkdir é/deep
    (lldb) platform put-file ${here}/data é/deep/copy
    (lldb) platform get-file é/deep/copy ${here}/back
    (lldb) platform get-size é/deep/copy
    100000
    (lldb) platform get-size é/missing
    Error getting file size
    (lldb) platform shell stat -c %A é/deep
    drwx
    (lldb) platform shell ls é; echo complaint >&2; exit 3
    deep
    complaint
    status 3
    (lldb) platform process list --verbose --contains ${basename(job.process.spawnfile).slice(2)}
    1 matching process
    ${job.pid} ${process.pid} ... x86_64-pc-linux-gnu ... plain`);
  for (const path of [join(cwd, 'é/deep/copy'), join(here, 'back')])
    expect(readFileSync(path).equals(bytes)).toBe(true);
});

asRoot("lldb gets a container's files, and a deleted program", async () => {
  const { server } = await startPlatform('--server');
  const directory = scratchDirectory();
  const path = uniqueCopy(spawner(), directory);
  const script = `mount -t tmpfs none ${directory} && cp "$0" ${path} && exec ${path} plain`;
  const contained = new Child(['unshare', '--mount', 'sh', '-c', script, cpuProgram('awkward.c')]);
  const deleted = new Child([uniqueCopy(cpuProgram('awkward.c', '-O1')), 'plain']);
  for (const job of [contained, deleted]) await job.waitFor(/ready/);
  rmSync(deleted.process.spawnfile);
  for (const { pid } of [contained, deleted]) {
    await (await connect(server.port)).transcript(
      `(lldb) attach ${pid}\n(lldb) bt\n main(... at awkward.c:\n(lldb) detach`,
    );
  }
});

test('kill -9 of the platform cleans a job that one of its runs has attached to', async () => {
  const { server } = await startPlatform();
  const job = new Child([cpuProgram('awkward.c'), 'queue']);
  await job.waitFor(/ready/);
  const lldb = await connect(server.port);
  await lldb.transcript(`(lldb) attach ${job.pid}\n(lldb) breakpoint set --name handler`);
  lldb.child.type('continue');
  await reachesState(job.pid, /S/);
  const tracer = tracerOf(job.pid);
  for (const pid of [server.process.pid, server.tracer]) process.kill(pid, 'SIGKILL');
  await reachesState(tracer, /Z|gone/);
  expect(changedCode(job.pid)).toEqual([]);
  job.process.stdin.end();
  expect((await job.finish()).output).toContain('2000 handled, 0 wrong');
});

test('gdb gets a run of its own, whose program has the variables that the platform was given', async () => {
  const server = await startServer(['platform', '--listen', ':0'], { env: { NODE_OPTIONS: '--inspect' } });
  const gdb = new Gdb(undefined);
  await gdb.transcript(`
    (gdb) set sysroot /
    (gdb) target extended-remote :${server.port}
    (gdb) set remote exec-file /usr/bin/env
    (gdb) run
    exited normally`);
  await server.waitFor(/^NODE_OPTIONS=--inspect$/m);
  expect(server.output.all).not.toMatch(/NODE_CHANNEL|ACCEL_SERVER_(HIDDEN|INHERITED)/);
});

test('clients that ask for runs at once each get their own, and another platform client takes neither', async () => {
  const { server } = await startPlatform('--server');
  const directories = [scratchDirectory(), scratchDirectory()];
  const clients = [await connectRaw(server.port), await connectRaw(server.port)];
  const runDirectory = async (client: RawClient, i: number) => {
    await client.ask(`QSetWorkingDir:${toHex(directories[i])}`);
    expect(await client.ask('qLaunchGDBServer;host:here;')).toMatch(`port:${server.port};`);
    await connectRaw(server.port);
    return fromHex(await (await RawClient.connect(server.port, LLDB_FEATURES)).ask('qGetWorkingDir'));
  };
  expect(await Promise.all(clients.map(runDirectory))).toEqual(directories);
});

test('a run that nobody dials ends with the client that asked for it', async () => {
  const { server } = await startPlatform('--server');
  const client = await connectRaw(server.port);
  const pid = Number(/pid:(\d+)/.exec(await client.ask('qLaunchGDBServer;'))[1]);
  await client.close();
  await reachesState(pid, /gone/);
});

test('--gdbserver-port is listened on and given out', async () => {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  const { server } = await startPlatform('--gdbserver-port', String(port));
  expect(await (await connectRaw(server.port)).ask('qLaunchGDBServer;')).toMatch(`port:${port};`);
  expect(await (await RawClient.connect(port, LLDB_FEATURES)).ask('vCont?')).toMatch(/^vCont/);
});

describe('by packets', () => {
  const shell = (command: string, seconds = 'ffffffff') => `qPlatform_shell:${toHex(command)},${seconds}`;

  test('a shell command can open its output by name, and ends with its client', async () => {
    const { cwd, server } = await startPlatform('--server');
    const client = await connectRaw(server.port);
    expect(await client.ask(shell('echo one; echo two >/dev/stderr; mkfifo gate'))).toBe('F,0,0,one\ntwo\n');
    client.send(shell('echo $$ >gate; exec sleep 600'));
    const pid = Number(await readFile(join(cwd, 'gate'), 'utf8'));
    await client.close();
    await reachesState(pid, /gone/);
  });

  test('a program that cannot start is an error, and a FIFO without a reader holds nothing up', async () => {
    const { cwd, server } = await startPlatform();
    const client = await connectRaw(server.port);
    const start = (program: string) => client.ask(`A${2 * program.length},0,${toHex(program)}`);
    for (const program of ['no-such-program', '/tmp']) expect(await start(program)).toMatch(/^E/);
    execFileSync('mkfifo', [join(cwd, 'fifo')]);
    await client.ask(`QSetSTDOUT:${toHex('fifo')}`);
    expect(await start('true')).toMatch(/^E/);
  });

  test('a wrapper goes for each run', async () => {
    const { server } = await startPlatform('--wrapper', "env -u HOME 'A=b c'", '--', '--min-gdbserver-port', '1');
    const client = await RawClient.connect(server.port);
    await client.ask(`vRun;${toHex('/usr/bin/env')}`);
    expect(await client.ask('c')).toMatch(/^W00/);
    await server.waitFor(/^A=b c$/m);
  });

  test('a shell command that is killed, runs out of time, or leaves a program behind', async () => {
    const client = await connectRaw((await startPlatform()).server.port);
    expect(unescaped(await client.ask(shell("printf '#$}*'; kill -9 $$")))).toBe('F,89,9,#$}*');
    expect(await client.ask(shell('sleep 600', '1'))).toBe('F,ffffffff');
    const [, pid] = /^F,0,0,(\d+)\n$/.exec(await client.ask(shell('sleep 600 & echo $!')));
    process.kill(Number(pid));
  });

  test('links, permissions, digests and completion', async () => {
    const { cwd, server } = await startPlatform();
    const client = await connectRaw(server.port);
    mkdirSync(join(cwd, 'folder'));
    writeFileSync(join(cwd, 'file'), 'text');
    const replies = [];
    for (const packet of [
      `vFile:symlink:${toHex('file')},${toHex('link')}`,
      `qPlatform_chmod:000001c0,${toHex('file')}`,
      `qPlatform_mkdir:000001c0,${toHex('file/no')}`,
      `qPlatform_mkdir:000001c0,${toHex('file')}`,
      `vFile:MD5:${toHex('link')}`,
      `vFile:MD5:${toHex('folder')}`,
      `qPathComplete:0,${toHex('f')}`,
      `qPathComplete:1,${toHex(`${cwd}/`)}`,
    ]) {
      replies.push(await client.ask(packet));
    }
    const digest = createHash('md5').update('text').digest();
    const words = [0, 8].map((at) => digest.readBigUInt64LE(at).toString(16).padStart(16, '0')).join('');
    const listed = (...names: string[]) => `M${names.map(toHex).join()}`;
    expect(replies).toEqual([
      'F0',
      'F0',
      'F14',
      'F14',
      `F,${words}`,
      'F,x',
      listed('file', 'folder/'),
      listed(`${cwd}/folder/`),
    ]);
    expect([readlinkSync(join(cwd, 'link')), statSync(join(cwd, 'file')).mode & 0o777]).toEqual(['file', 0o700]);
    expect(errorText(await client.ask(`QSetWorkingDir:${toHex('file')}`))).toBe('file is no directory');
    expect(errorText(await client.ask(`qModuleInfo:${toHex('file')};`))).toBe('file is no x86-64 ELF file');
  });

  test('a program that is not debugged is started, and killed only by its own client', async () => {
    const { cwd, server } = await startPlatform();
    const [client, other] = [await connectRaw(server.port), await connectRaw(server.port)];
    const launch = (...argv: string[]) => client.ask(`A${argv.map((each, i) => [2 * each.length, i, toHex(each)])}`);
    expect(errorText(await launch('./missing'))).toContain('ENOENT');
    execFileSync('mkfifo', [join(cwd, 'pipe')]);
    for (const packet of ['QEnvironment:WORD=word', `QSetSTDOUT:${toHex('out')}`]) await client.ask(packet);
    expect(await launch('sh', '-c', 'echo $WORD $$; echo >pipe; exec sleep 600')).toBe('OK');
    await run(['cat', join(cwd, 'pipe')]);
    const pid = Number.parseInt((await client.ask('qC')).slice(2), 16);
    expect(readFileSync(join(cwd, 'out'), 'utf8')).toBe(`word ${pid}\n`);
    expect(errorText(await other.ask(`qKillSpawnedProcess:${pid}`))).toContain('has not started');
    expect(await client.ask(`qKillSpawnedProcess:${pid}`)).toBe('OK');
    await reachesState(pid, /gone/);
  });
});

asRoot('another user is refused', async () => {
  const { server } = await startPlatform();
  const dial = `exec 3<>/dev/tcp/127.0.0.1/${server.port}; printf '$qHostInfo#9b' >&3; cat <&3`;
  const { output } = await run(['setpriv', '--reuid=65534', 'bash', '-c', dial], { cwd: '/' });
  expect(output).not.toContain('triple');
  await server.waitFor(/refused a connection: it is from user 65534/);
});

test.each([
  [[], 'takes --listen'],
  [['--listen', '-'], 'a port or a Unix socket'],
  [['--listen', ':0', '--public-port', 'x'], '--public-port takes a port'],
  [['--listen', ':0', 'stray'], 'a program after "--"'],
  [['--listen', ':0', '--bogus'], 'Unknown argument: --bogus'],
])('%j is refused', async (args, words) => {
  expect(await run([SERVER, 'platform', ...args])).toEqual({ status: 1, output: expect.stringContaining(words) });
});
