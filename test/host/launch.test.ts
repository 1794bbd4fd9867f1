// How programs are started, attached to and left.
import { execFileSync } from 'node:child_process';
import { chmodSync, copyFileSync, cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child, run, scratchDirectory } from '../support/child';
import { connectGdb, Gdb, gdbOn, Lldb } from '../support/command-client';
import { DIST, SERVER } from '../support/paths';
import { addressOf, attachTo, listThreads, reachesState, stateOf } from '../support/processes';
import { cpuProgram, source } from '../support/programs';
import { RawClient, toHex } from '../support/raw-client';
import { asRoot } from '../support/requires';
import { serve, startServer } from '../support/server';

const threads = () => cpuProgram('threads.c', '-no-pie');
const state = (output: string) => /<state>[\s\S]*<\/state>/.exec(output)[0].replaceAll('\r', '');
const AWKWARD = ['two words', '', '$HOME `id` *', `'"\\`, 'é\n;#}'];

test.each(['--startup-with-shell', '--no-startup-with-shell'])(
  'a program starts with the state that it would have had without us (%s)',
  async (option) => {
    const prefix = ['bash', '-c', 'ulimit -Sn 300; trap "" HUP; exec 7</dev/null 40</dev/null; exec "$@"', 'bash'];
    const options = { env: { NODE_OPTIONS: '--no-warnings', TEST_VALUE: 'a=b c' } };
    const command = [cpuProgram('inherited.c'), ...AWKWARD];
    const server = await startServer([option, ':0', ...command], { ...options, prefix });
    await (await RawClient.connect(server.port)).ask('c');
    const [[debugged], [plain]] = await Promise.all(
      [server, new Child([...prefix, ...command], options)].map((each) => each.waitFor(/<state>[\s\S]*<\/state>/)),
    );
    expect(debugged.split('\n').sort()).toEqual(plain.split('\n').sort());
    expect(debugged).toMatch(/fd 7\nfd 40\n.*SigIgn:\s+0+1\nfiles 300/s);
  },
);

test.each([[['env', 'TEST_WRAPPED=1']], [['env TEST_WRAPPED=$((3 - 2))']]])(
  "the client's arguments, environment and directory, and --wrapper %j",
  async (wrapper) => {
    const directory = scratchDirectory();
    const server = await startServer(['--multi', '--wrapper', ...wrapper, '--', ':0'], {
      env: { TEST_GONE: '1' },
    });
    const client = await RawClient.connect(server.port);
    for (const packet of [
      `QEnvironmentHexEncoded:${toHex('TEST_SET=#$é')}`,
      `QEnvironmentUnset:${toHex('TEST_GONE')}`,
      `QSetWorkingDir:${toHex(directory)}`,
    ]) {
      expect(await client.ask(packet)).toBe('OK');
    }
    expect(await client.ask(`vRun;${[cpuProgram('inherited.c'), ...AWKWARD].map(toHex).join(';')}`)).toMatch(/^T05/);
    expect(await client.ask('c')).toMatch(/^W00/);
    const seen = state((await server.waitFor(/<state>[\s\S]*<\/state>/))[0]);
    for (const part of [
      `directory ${directory}`,
      'TEST_SET=#$é',
      'TEST_WRAPPED=1',
      AWKWARD.map((arg) => `argument [${arg}]`).join('\n'),
    ])
      expect(seen).toContain(part);
    expect(seen).not.toContain('TEST_GONE');
  },
);

test("a remote lldb gets the program's output, and gives it input", async () => {
  const server = await startServer(['gdbserver', ':0', '--', cpuProgram('processes.c'), 'read']);
  const client = await RawClient.open(server.port);
  expect(await client.ask(`I${toHex('abc\n')}`)).toBe('OK');
  expect(await client.ask('c')).toMatch(/^W00/);
  expect(client.console).toMatch(/read 4\r\nchild status/);
});

test('the first step after a launch moves the pc, and addresses repeat from run to run', async () => {
  const pcs = [];
  for (let i = 0; i < 2; i++) {
    const client = await RawClient.connect((await serve([cpuProgram('basics.c')])).port);
    pcs.push(await client.ask('p10'));
    await client.ask('s');
    expect(await client.ask('p10')).not.toBe(pcs[i]);
  }
  expect(pcs[0]).toBe(pcs[1]);
});

test('where personality is denied, the launch warns and goes on', async () => {
  const server = await startServer([':0', cpuProgram('basics.c')], { prefix: [cpuProgram('deny-personality.c')] });
  expect(server.output.all).toContain('cannot turn off randomization (Operation not permitted)');
  await (await connectGdb(server.port, cpuProgram('basics.c'))).transcript(
    '(gdb) break add\n(gdb) continue\n add (a=0, b=0)',
  );
});

test('a 32-bit program is refused clearly', async () => {
  const program = join(scratchDirectory(), 'exit32');
  execFileSync('gcc', ['-m32', '-nostdlib', '-static', source('exit32.s'), '-o', program]);
  // A kernel without 32-bit support refuses it before we can.
  expect((await run([SERVER, '--no-startup-with-shell', ':0', program])).output).toMatch(
    /this is a 32-bit program|Exec format error|exited with/,
  );
});

test('static and stripped programs work like others', async () => {
  const { gdb } = await gdbOn([cpuProgram('basics.c', '-static', '-w')]);
  await gdb.transcript('(gdb) break add\n(gdb) continue\n(gdb) print own\n = 5');
  const stripped = await gdbOn([cpuProgram('basics.c', '-s')]);
  await stripped.gdb.transcript('(gdb) break raise\n(gdb) continue\n Breakpoint 1, ...raise');
});

test("files are read in the program's own mount namespace", async () => {
  const directory = scratchDirectory();
  writeFileSync(join(directory, 'file'), 'outside');
  const script = `mount -t tmpfs none ${directory} && echo inside > ${directory}/real && ln -s ${directory}/real ${directory}/file && exec "$@"`;
  const { job, server } = await attachTo([
    'unshare',
    '--map-root-user',
    '--mount',
    'sh',
    '-c',
    script,
    'sh',
    threads(),
    'rest',
    '0',
  ]);
  const client = await RawClient.connect(server.port);
  const readAs = async (pid: number) => {
    await client.ask(`vFile:setfs:${pid.toString(16)}`);
    return client.ask(
      `vFile:pread:${(await client.ask(`vFile:open:${toHex(join(directory, 'file'))},0,0`)).slice(1)},6,0`,
    );
  };
  expect([await readAs(job.pid), await readAs(0)]).toEqual(['F6;inside', 'F6;outsid']);
});

describe('attaching', () => {
  test('while threads come and go catches every one', async () => {
    const { job, server } = await attachTo([threads(), 'churn'], '--multi');
    const client = await RawClient.connect(server.port);
    for (let round = 0; round < 30; round++) {
      const tasks = execFileSync('ls', [`/proc/${job.pid}/task`], { encoding: 'utf8' })
        .trim()
        .split('\n')
        .map(Number);
      expect(tasks.map(stateOf).filter((letter) => !/t|Z|X|undefined/.test(letter))).toEqual([]);
      expect((await listThreads(client)).length).toBeGreaterThanOrEqual(9);
      expect(await client.ask('D')).toBe('OK');
      expect(await client.ask(`vAttach;${job.pid.toString(16)}`)).toMatch(/^T05/);
    }
    await client.ask('D');
    job.process.stdin.end();
    expect(await job.exited).toBe(0);
  });

  test('catches threads that each start a successor and end', async () => {
    const { job, server } = await attachTo([threads(), 'relay'], '--multi');
    const client = await RawClient.connect(server.port);
    for (let round = 0; round < 200; round++) {
      const count = /^Threads:\s*(\d+)/m.exec(readFileSync(`/proc/${job.pid}/status`, 'latin1'))?.[1];
      const { length } = await listThreads(client);
      expect(length).toBeGreaterThan(1);
      expect(length).toBe(Number(count));
      expect(await client.ask('D')).toBe('OK');
      expect(await client.ask(`vAttach;${job.pid.toString(16)}`)).toMatch(/^T05/);
    }
  });

  test('by name, from lldb, and to a system call that a function call interrupts', async () => {
    const program = join(scratchDirectory(), `named-${process.pid}`);
    copyFileSync(cpuProgram('processes.c'), program);
    const job = new Child([program, 'read']);
    await job.waitFor(/ready/);
    await reachesState(job.pid, /S/);
    await new Lldb(undefined, 22, { env: { LLDB_DEBUGSERVER_PATH: SERVER } }).transcript(`
      (lldb) process attach --name named-${process.pid}
      (lldb) expression crossed(0)
      = 4
      (lldb) detach`);
    job.type('ab');
    await job.waitFor(/read 3/);
  });

  test('to a stopped job leaves it stopped', async () => {
    const job = new Child([cpuProgram('processes.c'), 'stop']);
    await reachesState(job.pid, /T/);
    const server = await startServer(['--attach', ':0', String(job.pid)]);
    await (await connectGdb(server.port)).transcript('(gdb) backtrace\n main\n(gdb) detach');
    await reachesState(job.pid, /T/);
    job.process.kill('SIGCONT');
    expect(await job.exited).toBe(0);
  });

  test('is refused where another tracer has the process', async () => {
    const { job, server } = await attachTo([threads(), 'rest', '1']);
    expect((await run([SERVER, '--attach', ':0', String(job.pid)])).output).toContain(
      `process ${server.pid} is tracing it already`,
    );
  });

  test('is refused where another tracer has one thread, and the others run on', async () => {
    const job = new Child([cpuProgram('waits.c')]);
    await job.waitFor(/ready/);
    const tid = readdirSync(`/proc/${job.pid}/task`).find((each) => Number(each) !== job.pid);
    const seize = `import ctypes; print(ctypes.CDLL(None).ptrace(0x4206, ${tid}, 0, 0), flush=True); input()`;
    const other = new Child(['python3', '-c', seize]);
    await other.waitFor(/^0\n/);
    expect((await run([SERVER, '--attach', ':0', String(job.pid)])).output).toContain('is tracing it already');
    other.type('');
    await other.exited;
    job.type('');
    expect((await job.finish()).output).toContain('epoll_wait 1, sigwaitinfo 10');
  });

  asRoot('also where that tracer is outside the container', async () => {
    const script = '"$1" <&3 & read; "$0" --attach :0 $!; echo "status $?"; exec cat';
    const inside = `mkfifo "$2"; exec 3<>"$2"; ${script}`;
    const contained = ['unshare', '-pf', '--kill-child', '--mount-proc', 'bash', '-c', inside];
    const container = new Child([...contained, SERVER, cpuProgram('waits.c'), join(scratchDirectory(), 'input')]);
    await container.waitFor(/ready/);
    const childOf = (pid) => Number.parseInt(readFileSync(`/proc/${pid}/task/${pid}/children`, 'latin1'), 10);
    const job = childOf(childOf(container.pid));
    const tid = readdirSync(`/proc/${job}/task`).find((each) => Number(each) !== job);
    const seize = `import ctypes; print(ctypes.CDLL(None).ptrace(0x4206, ${tid}, 0, 0), flush=True); input()`;
    await new Child(['python3', '-c', seize]).waitFor(/^0\n/);
    container.type('');
    expect((await container.waitFor(/status 1|Listening/)).before).toContain('traced from outside this container');
  });

  asRoot('is refused with the cause: owner, capability or Yama', async () => {
    const directory = scratchDirectory();
    chmodSync(directory, 0o755);
    cpSync(DIST, directory, { recursive: true });
    copyFileSync(process.execPath, join(directory, 'node'));
    copyFileSync(threads(), join(directory, 'threads'));
    const nobody = ['setpriv', '--reuid=nobody', '--regid=nogroup', '--clear-groups', 'env', `PATH=${directory}`];
    // This machine may have no Yama, so its setting is a stand-in; the kernel's refusal is real.
    const withScope = (scope: number) => [
      'unshare',
      '--mount',
      'sh',
      '-c',
      `mount -t tmpfs none /proc/sys/kernel && cd /proc/sys/kernel && mkdir yama && echo ${scope} > yama/ptrace_scope && exec "$@"`,
      'sh',
    ];
    const refusal = async (owner: string[], scope: number) => {
      const job = new Child([...owner, join(directory, 'threads'), 'private', '0'], { cwd: '/' });
      await job.waitFor(/ready/);
      return (
        await run([...withScope(scope), ...nobody, join(directory, 'accel-server'), '--attach', ':0', String(job.pid)])
      ).output;
    };
    expect(await refusal([], 0)).toContain('its owner is user 0');
    expect(await refusal(nobody, 0)).toContain('needs the capability CAP_SYS_PTRACE');
    expect(await refusal(nobody, 1)).toContain('Yama forbids it');
  });
});

describe('when the client or the server goes', () => {
  async function runWithBreakpoint() {
    const { job, server } = await attachTo([threads(), 'churn']);
    const client = await RawClient.connect(server.port);
    await client.ask(`Z0,${addressOf(threads(), 'crossed')},1`);
    await client.ask(`Z2,${addressOf(threads(), 'calls')},4`);
    client.send('c');
    await reachesState(job.pid, /S/);
    return { job, server, client };
  }

  async function expectUnharmed(job: Child) {
    job.type('');
    job.process.stdin.end();
    expect(await job.finish()).toEqual({ status: 0, output: expect.stringContaining('1 calls') });
  }

  test('a running program runs on without its breakpoints, and the server ends with it', async () => {
    const { job, server, client } = await runWithBreakpoint();
    await client.close();
    await server.waitFor(/runs on/);
    await expectUnharmed(job);
    expect(await server.exited).toBe(0);
  });

  test('a stopped program waits for the next client', async () => {
    const { gdb, server } = await gdbOn([cpuProgram('basics.c')]);
    await gdb.transcript('(gdb) break add if b == 5\n(gdb) continue');
    gdb.child.process.kill('SIGKILL');
    await server.waitFor(/is stopped, and waits/);
    await new Gdb(cpuProgram('basics.c')).transcript(
      `(gdb) target remote :${server.port}\n add (a=10, b=5)\n(gdb) continue\n SIGUSR1`,
    );
  });

  test.each(['SIGTERM', 'SIGHUP', 'SIGINT'])('at %s an attached program is cleaned and runs on', async (signal) => {
    const { job, server } = await runWithBreakpoint();
    server.process.kill(signal);
    await server.exited;
    await expectUnharmed(job);
  });

  test('under nohup the server outlives a hang-up', async () => {
    const server = await startServer([':0', cpuProgram('basics.c')], { prefix: ['nohup'] });
    server.process.kill('SIGHUP');
    expect(await (await RawClient.connect(server.port)).ask('?')).toMatch(/^T05/);
  });

  test("a client's leaving does not make the program's stderr non-blocking", async () => {
    const server = await serve([cpuProgram('inherited.c')]);
    await (await RawClient.connect(server.port)).close();
    await server.waitFor(/waits for another/);
    (await RawClient.connect(server.port)).send('c');
    await server.waitFor(/fd 2\n/);
  });

  test.each(['SIGTERM', 'SIGKILL'])('at %s a launched program is killed', async (signal) => {
    const server = await serve([threads(), 'rest', '3']);
    (await RawClient.connect(server.port)).send('c');
    await server.waitFor(/ready/);
    server.process.kill(signal);
    await reachesState(server.programPid, /Z|gone/);
  });

  test('a launched program survives a detach, also straight after a function call', async () => {
    const { gdb, server } = await gdbOn([cpuProgram('basics.c')]);
    await gdb.transcript('(gdb) tbreak main\n(gdb) continue\n(gdb) print add(1, 2)\n(gdb) detach');
    expect(await server.finish()).toEqual({ status: 0, output: expect.stringContaining('counter 100, caught 10') });
  });
});
