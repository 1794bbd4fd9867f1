// Signals arrive as they were sent: once, in order, with their code and value, and when the client said.
import { readdirSync } from 'node:fs';
import { attachToAwkward, awkward, expectUnharmed } from '../host/support';
import { connectGdb, connectLldb } from '../support/command-client';
import { addressOf, attachTo, becomesIdle, listThreads, reachesState } from '../support/processes';
import { cpuProgram, placeOf } from '../support/programs';
import { LLDB_FEATURES, littleEndian, RawClient, stopFields } from '../support/raw-client';
import { serve } from '../support/server';

/** SIGRTMIN + 2, in lldb's dialect. */
const QUEUED = '24';
const crossed = () => addressOf(awkward(), 'crossed');

describe('queued signals for a thread that keeps passing a breakpoint', () => {
  test.each([
    ['on a copy of the instruction', () => `break *0x${crossed()} if is_done == 7`],
    ['by a step in the server', () => `break *CALL if is_done == 7`],
    ['by a step in gdb', () => `break *0x${crossed()} if $_streq("a", "b")`],
  ])('%s', async (_, breakpoint) => {
    const { job, server } = await attachTo([awkward(), 'queue']);
    const gdb = await connectGdb(server.port, awkward());
    const [, call] = /(0x\w+) <\+\d+>:\s+call/.exec(await gdb.command('disassemble spin'));
    await gdb.transcript(`(gdb) handle SIG36 nostop noprint pass\n(gdb) ${breakpoint().replace('CALL', call)}`);
    job.type('');
    await gdb.transcript('(gdb) continue\n exited normally');
    await expectUnharmed(job, 2000);
  });
});

describe('a signal that the client has been told of keeps its value', () => {
  async function stopForSignal() {
    const started = await attachToAwkward('one-signal', LLDB_FEATURES);
    started.job.type('');
    const reply = await started.client.ask('vCont;c');
    expect(reply).toMatch(`T${QUEUED}`);
    return { ...started, thread: stopFields(reply).thread };
  }

  test('when it is passed on after a step', async () => {
    const { job, client, thread } = await stopForSignal();
    await client.ask(`vCont;s:${thread}`);
    expect(await client.ask(`vCont;C${QUEUED}:${thread};c`)).toMatch(/^W00/);
    await expectUnharmed(job, 1);
  });

  test('at a detach, after only another thread has run', async () => {
    const { job, client } = await stopForSignal();
    await client.ask(`vCont;s:${(await listThreads(client))[1]}`);
    await client.ask('D');
    await expectUnharmed(job, 1);
  });

  test.each(['detach', 'continue'])("at gdb's %s after it has called a function", async (command) => {
    const { job, server } = await attachTo([awkward(), 'one-signal']);
    const gdb = await connectGdb(server.port, awkward());
    job.type('');
    await gdb.transcript(`(gdb) continue\n SIG36\n(gdb) call crossed()\n(gdb) ${command}`);
    await expectUnharmed(job, 1);
  });

  test('when the client is lost before its user has seen it', async () => {
    const { job, client } = await stopForSignal();
    await client.close();
    await expectUnharmed(job, 1);
  });
});

test("a SIGINT that nobody has seen arrives after a detach, though gdb's list of signals lacks it", async () => {
  const { job, server, client } = await attachToAwkward('plain');
  await client.ask('QProgramSignals:e');
  client.send('c');
  await reachesState(job.pid, /S/);
  await becomesIdle(server.tracer);
  // The server then finds the detach and the signal at once, and its event loop looks at packets first.
  process.kill(server.tracer, 'SIGSTOP');
  await reachesState(server.tracer, /T/);
  job.process.kill('SIGINT');
  await reachesState(job.pid, /t/);
  client.send('D');
  process.kill(server.tracer, 'SIGCONT');
  expect(await client.reply()).toBe('OK');
  await expectUnharmed(job, 1);
});

test('the stop of an attach is no SIGTRAP that gdb could pass on', async () => {
  const { job, server } = await attachTo([awkward(), 'plain']);
  job.type('');
  const gdb = await connectGdb(server.port, awkward(), { first: ['set sysroot /', 'handle SIGTRAP pass'] });
  await gdb.transcript('(gdb) continue\n exited normally');
  await expectUnharmed(job);
});

test('a signal that comes with a resume is not left for a later step, though the resume ends at once', async () => {
  const { job, client } = await attachToAwkward('plain', LLDB_FEATURES);
  const [main, other] = await listThreads(client);
  const handler = BigInt(`0x${addressOf(awkward(), 'handler')}`);
  await client.ask(`Z0,${crossed()},1`);
  job.type('');
  await client.ask(`vCont;c:${main}`);
  const pcOf = async (thread: string) => littleEndian(await client.ask(`p10;thread:${thread};`));
  // The interrupt is there before any thread has been set going.
  client.write(`$vCont;C${QUEUED}:${other};c#00\x03`);
  await client.reply();
  expect(await pcOf(other)).toBe(handler);
  await client.ask(`vCont;s:${other}`);
  expect(await pcOf(other)).toBe(handler + 1n);
});

describe("glibc's own signals do not stop gdb", () => {
  test('while the program runs', async () => {
    const { job, server } = await attachTo([awkward(), 'libc']);
    job.type('');
    await (await connectGdb(server.port, awkward())).transcript('(gdb) continue\n exited normally');
    await expectUnharmed(job);
  });

  test.each([
    ['', 'echo'],
    [', and another thread keeps stopping', 'break setgid if $_streq("a", "b")'],
  ])('while it steps the thread that gets them%s', async (_, breakpoint) => {
    const { job, server } = await attachTo([awkward(), 'libc']);
    const gdb = await connectGdb(server.port, awkward());
    await gdb.transcript(
      `(gdb) tbreak crossed\n(gdb) continue\n crossed\n(gdb) finish\n ${placeOf('awkward.c', 'spin')}`,
    );
    await gdb.command(breakpoint);
    job.type('');
    expect(await gdb.command('next')).toMatch(/^\d+\s+return unused;/m);
    await gdb.command('detach');
    await expectUnharmed(job);
  });
});

describe("the program's own trap instruction", () => {
  test("is a breakpoint in lldb's dialect", async () => {
    const { job, client } = await attachToAwkward('trap', LLDB_FEATURES);
    job.type('');
    expect(stopFields(await client.ask('c')).reason).toBe('breakpoint');
    expect(await client.ask('c')).toMatch(/^W00/);
  });

  test('may be one that the client has written where its breakpoint was', async () => {
    const client = await RawClient.connect((await serve([awkward(), 'plain'])).port);
    const main = addressOf(awkward(), 'main');
    for (const packet of [`Z0,${main},1`, `z0,${main},1`, `M${main},1:cc`]) await client.ask(packet);
    expect(await client.ask('c')).toMatch(/^T05/);
    expect(littleEndian(await client.ask('p10'))).toBe(BigInt(`0x${main}`) + 1n);
  });

  test('stops lldb, which goes on from it', async () => {
    const { job, server } = await attachTo([awkward(), 'trap']);
    job.type('');
    const lldb = await connectLldb(server.port, awkward());
    await lldb.transcript('(lldb) continue\n SIGTRAP\n(lldb) continue\n exited with status = 0');
  });

  test('is passed under a breakpoint whose condition is false', async () => {
    const { job, server } = await attachTo([awkward(), 'trap']);
    job.type('');
    const gdb = await connectGdb(server.port, awkward());
    await gdb.transcript('(gdb) break *own_trap if is_done == 7\n(gdb) continue\n exited normally');
    await expectUnharmed(job);
  });
});

test.each(['0', '1;a1'])(
  'endless waits go on after stops and an ignored signal, with QCatchSyscalls:%s',
  async (calls) => {
    const { job, server } = await attachTo([cpuProgram('waits.c')]);
    const client = await RawClient.connect(server.port);
    await client.ask('QPassSignals:1c');
    expect(await client.ask(`QCatchSyscalls:${calls}`)).toBe('OK');
    const threads = readdirSync(`/proc/${job.pid}/task`).map(Number);
    for (let stops = 0; stops < 3; stops++) {
      client.send('c');
      await Promise.all(threads.map((tid) => reachesState(tid, /S/)));
      for (const tid of stops === 1 ? threads : []) process.kill(tid, 'SIGWINCH');
      client.write('\x03');
      expect(await client.reply()).toMatch(/^T02/);
    }
    await client.ask('D');
    job.type('');
    expect(await job.finish()).toEqual({ status: 0, output: expect.stringContaining('epoll_wait 1, sigwaitinfo 10') });
  },
);
