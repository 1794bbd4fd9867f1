// Where threads, children and signals race with the debugger.
import { readdirSync, readFileSync } from 'node:fs';
import { Child } from '../support/child';
import { connectGdb, gdbOn, lldbOn } from '../support/command-client';
import { addressOf, attachTo, becomesIdle, listThreads } from '../support/processes';
import { cpuProgram } from '../support/programs';
import { frame, LLDB_FEATURES, RawClient, stopFields, toHex } from '../support/raw-client';
import { serve, startServer } from '../support/server';

const threads = () => cpuProgram('threads.c', '-no-pie');
const processes = () => cpuProgram('processes.c', '-no-pie');

/** Counts the hits of a breakpoint, stepping past it as a client does that follows no forks. */
async function countHits(client: RawClient, address: string) {
  const hits = [];
  await client.ask(`Z0,${address},1`);
  let reply = await client.ask('vCont;c');
  while (reply.includes('swbreak')) {
    hits.push(stopFields(reply).thread);
    await client.ask(`z0,${address},1`);
    await client.ask(`vCont;s:${hits.at(-1)}`);
    await client.ask(`Z0,${address},1`);
    reply = await client.ask('vCont;c');
  }
  return { hits, reply };
}

test('steps that end before all of 1,000 threads are resumed starve none of them', async () => {
  const client = await RawClient.connect((await serve([threads(), 'rest', '1000'])).port);
  await client.ask(`Z0,${addressOf(threads(), 'announce')},1`);
  const { thread } = stopFields(await client.ask('vCont;c'));
  await client.ask(`z0,${addressOf(threads(), 'announce')},1`);
  const tasks = `/proc/${Number.parseInt(thread.split('.').at(-1), 16)}/task`;
  const timeSlices = () => readdirSync(tasks).map((tid) => readFileSync(`${tasks}/${tid}/schedstat`, 'latin1'));
  const before = timeSlices();
  for (let resumed = 0; resumed < 1000; resumed += 32) expect(await client.ask(`vCont;s:${thread};c`)).toMatch(/^T05/);
  expect(before).toHaveLength(1001);
  expect(timeSlices().filter((now, i) => now === before[i])).toEqual([]);
});

describe('threads on one breakpoint', () => {
  test('lose no hit in gdb or lldb', async () => {
    const { gdb } = await gdbOn([threads(), 'cross', '40']);
    await gdb.transcript(
      '(gdb) break crossed\n(gdb) ignore 1 9999\n(gdb) continue\n exited normally\n(gdb) info breakpoints\n hit 200 times',
    );
    const { lldb } = await lldbOn([threads(), 'cross', '40']);
    await lldb.transcript(
      '(lldb) breakpoint set -n crossed -i 9999\n(lldb) continue\n status = 0\n(lldb) breakpoint list\n hit count = 200',
    );
  });

  test('take turns', async () => {
    const client = await RawClient.connect((await serve([threads(), 'cross', '300'])).port);
    const { hits } = await countHits(client, addressOf(threads(), 'crossed'));
    expect(hits).toHaveLength(1500);
    expect(new Set(hits.slice(0, 290)).size).toBeGreaterThan(1);
  });

  // Where some starve, the program's wait for them has no end.
  test.each([
    ['a false condition', 'condition 1 calls < 0', 1_000_000],
    ['hits that gdb ignores', 'ignore 1 999999', 6000],
  ])('all of 150 get on at %s', async (_, setting, limit) => {
    const { gdb } = await gdbOn([threads(), 'rounds', '150']);
    await gdb.transcript(`
      (gdb) break crossed
      (gdb) ${setting}
      (gdb) break announce
      (gdb) continue
      hit Breakpoint 2
      (gdb) print calls < ${limit}
      = 1`);
  });

  test('are never left in the copy of its instruction, where a detach would crash them', async () => {
    const { job, server } = await attachTo([threads(), 'rounds', '100']);
    const gdb = await connectGdb(server.port, threads());
    await gdb.command('break crossed if calls % 20 == 7');
    for (let stop = 0; stop < 25; stop++) {
      await gdb.transcript('(gdb) continue\n hit Breakpoint 1');
      expect(await gdb.command('info threads')).not.toMatch(/0x0{10}\w+ in \?\?/);
    }
    await gdb.command('detach');
    job.type('');
    await job.waitFor(/100 signals/);
  });

  test('are told of only after every watched write that has been made', async () => {
    const client = await RawClient.connect((await serve([threads(), 'cross', '200'])).port);
    const [code, calls] = [addressOf(threads(), 'crossed'), addressOf(threads(), 'calls')];
    await client.ask(`Z0,${code},1`);
    await client.ask(`Z2,${calls},4`);
    let writes = 0;
    for (let stop = await client.ask('vCont;c'); !stop.startsWith('W'); stop = await client.ask('vCont;c')) {
      if (stop.includes('watch:')) {
        writes++;
        continue;
      }
      expect(Buffer.from(await client.ask(`m${calls},4`), 'hex').readInt32LE()).toBe(writes);
      await client.ask(`z0,${code},1`);
      expect(await client.ask(`vCont;s:${stopFields(stop).thread}`)).not.toContain('watch:');
      await client.ask(`Z0,${code},1`);
    }
    expect(writes).toBe(1000);
  });

  test('are left unharmed by a detach, 200 times over', async () => {
    const server = await startServer(['--multi', ':0']);
    const client = await RawClient.connect(server.port);
    for (let round = 0; round < 200; round++) {
      const job = new Child([threads(), 'gated', '2000']);
      await job.waitFor(/ready/);
      await client.ask(`vAttach;${job.pid.toString(16)}`);
      await client.ask(`Z0,${addressOf(threads(), 'crossed')},1`);
      job.type('');
      for (let hits = 0; hits <= round % 4; hits++) expect(await client.ask('vCont;c')).toContain('swbreak');
      expect(await client.ask('D')).toBe('OK');
      expect(await job.finish()).toEqual({ status: 0, output: 'ready\n10000 calls, 0 signals\n' });
    }
  });
});

test('an interrupt is told of in the newest of several programs', async () => {
  const client = await RawClient.connect((await startServer(['--multi', ':0'])).port);
  const start = async () => stopFields(await client.ask(`vRun;${toHex(threads())};${toHex('gated')}`)).thread;
  const started = [await start(), await start(), await start()];
  client.send('vCont;c');
  client.write('\x03');
  expect(stopFields(await client.reply()).thread).toBe(started[2]);
});

test.each([false, true])(
  'also when it crosses a step past a breakpoint in an older one (threads listed: %s)',
  async (lists) => {
    const client = await RawClient.connect((await startServer(['--multi', ':0'])).port);
    const start = async (...args) =>
      stopFields(await client.ask(`vRun;${[threads(), ...args].map((arg) => toHex(arg)).join(';')}`)).thread;
    const [older, main] = [await start('gated', '1'), addressOf(threads(), 'main')];
    await client.ask(`Z0,${main},1`);
    expect(await client.ask('vCont;c')).toContain('swbreak');
    await client.ask(`z0,${main},1`);
    const newest = await start('gated', '1');
    if (lists) await client.ask('qfThreadInfo');
    client.write(`${frame(`vCont;s:${older}`)}\x03`);
    expect(await client.reply()).toMatch(/^T05/);
    const interrupt = await client.ask('vCont;c');
    expect([interrupt.slice(0, 3), stopFields(interrupt).thread]).toEqual(['T02', newest]);
  },
);

test('also when that step is under way', async () => {
  const [server, slow] = [await startServer(['--multi', ':0']), cpuProgram('slow-load.c', '-no-pie')];
  const client = await RawClient.connect(server.port);
  const start = async (...command) =>
    stopFields(await client.ask(`vRun;${command.map((arg) => toHex(arg)).join(';')}`)).thread;
  const [older, load] = [await start(slow), addressOf(slow, 'slow_load')];
  await client.ask(`Z0,${load},1`);
  expect(await client.ask('vCont;c')).toContain('swbreak');
  await client.ask(`z0,${load},1`);
  const newest = await start(threads(), 'gated', '1');
  client.send(`vCont;s:${older}`);
  await server.waitFor(/waiting/);
  await becomesIdle(server.pid);
  client.write('\x03');
  await becomesIdle(server.pid);
  server.type('');
  expect(await client.reply()).toMatch(/^T05/);
  await client.ask('QPassSignals:14');
  const interrupt = await client.ask('vCont;c');
  expect([interrupt.slice(0, 3), stopFields(interrupt).thread]).toEqual(['T02', newest]);
});

test('a function can be called while SIGSEGV is passed to the program', async () => {
  const { gdb } = await gdbOn([threads(), 'cross', '1']);
  await gdb.transcript(`
    (gdb) handle SIGSEGV nostop noprint pass
    (gdb) break main
    (gdb) continue
    (gdb) print is("a", "a")
    = 1
    (gdb) continue
    exited normally`);
});

describe('eight threads vfork while a ninth crosses a breakpoint', () => {
  const command = () => [threads(), 'vfork', '200'];

  test('a client that follows no vforks', async () => {
    const client = await RawClient.connect((await serve(command())).port);
    await client.ask('QPassSignals:14');
    await client.ask(`Z0,${addressOf(threads(), 'ready')},1`);
    const { hits, reply } = await countHits(client, addressOf(threads(), 'crossed'));
    expect([hits.length, reply.slice(0, 3)]).toEqual([200, 'W00']);
  });

  test('gdb', async () => {
    const { gdb } = await gdbOn(command());
    await gdb.transcript(
      '(gdb) break crossed\n(gdb) ignore 1 9999\n(gdb) continue\n exited normally\n(gdb) info breakpoints\n hit 200 times',
    );
  });

  test('lldb', async () => {
    const { lldb } = await lldbOn(command());
    await lldb.transcript(
      '(lldb) process handle SIGCHLD -n false\n(lldb) breakpoint set -n crossed -i 9999\n(lldb) continue\n status = 0\n(lldb) breakpoint list\n hit count = 200',
    );
  });
});

describe('an interrupt', () => {
  test('stops a program that blocks SIGINT', async () => {
    const { gdb, server } = await gdbOn([threads(), 'rest', '2']);
    const stop = gdb.command('continue');
    await server.waitFor(/ready/);
    gdb.child.process.kill('SIGINT');
    expect(await stop).toContain('received signal SIGINT');
  });

  test('that crosses the stop of a step is not lost', async () => {
    const client = await RawClient.connect((await serve([threads(), 'rest', '1'])).port);
    await client.ask('s');
    client.write('\x03');
    expect(await client.ask('c')).toMatch(/^T02/);
  });

  test('that crosses the stop of a breakpoint whose commands continue is not lost', async () => {
    const client = await RawClient.connect((await serve([threads(), 'cross', '1'])).port);
    const code = addressOf(threads(), 'crossed');
    await client.ask(`Z0,${code},1`);
    await client.ask('vCont;c');
    client.write('\x03');
    await listThreads(client);
    await client.ask(`z0,${code},1`);
    expect(await client.ask('vCont;c')).toMatch(/^T02/);
    expect(await client.ask('vCont;c')).toMatch(/^W00/);
  });

  test('that comes before any resume is not kept for the first', async () => {
    const client = await RawClient.connect((await serve([threads(), 'cross', '1'])).port);
    client.write('\x03');
    expect(await client.ask('c')).toMatch(/^W00/);
  });

  test('just after resuming 2,000 threads gives exactly one stop, every time', async () => {
    const { server } = await attachTo([threads(), 'rest', '2000']);
    const client = await RawClient.connect(server.port);
    for (let round = 0; round < 40; round++) {
      client.send('vCont;c');
      client.write('\x03'.repeat(1 + (round % 3)));
      expect(await client.reply()).toMatch(/^T02/);
      expect(await client.ask('qAttached')).toBe('1');
    }
    expect(await listThreads(client)).toHaveLength(2001);
  });

  test('is answered while the only thread waits in vfork and cannot stop', async () => {
    const server = await serve([processes(), 'slow-vfork']);
    const client = await RawClient.connect(server.port);
    await client.ask('QPassSignals:14');
    client.send('c');
    await server.waitFor(/ready/);
    client.write('\x03');
    expect(await client.reply()).toMatch(/^T02/);
    server.type('');
    expect(await client.ask('c')).toMatch(/^W00/);
  });
});

describe('threads that end', () => {
  test("a breakpoint still hits after the leader has exited, and the status is the process's", async () => {
    const { gdb } = await gdbOn([threads(), 'leader-exits']);
    await gdb.transcript(
      '(gdb) break crossed\n(gdb) continue\n Thread 2 ... hit Breakpoint 1\n(gdb) continue\n exited with code 07',
    );
  });

  test('the only resumed thread exits, and the client is told', async () => {
    const { gdb } = await gdbOn([threads(), 'cross', '1']);
    await gdb.transcript(
      '(gdb) tbreak crossed\n(gdb) continue\n(gdb) set scheduler-locking on\n(gdb) continue\n No unwaited-for children left',
    );
  });

  test('a thread executes a new program, in which breakpoints hit', async () => {
    const { gdb } = await gdbOn([threads(), 'exec']);
    await gdb.transcript(
      '(gdb) tbreak crossed\n(gdb) continue\n is executing new program\n hit Temporary breakpoint 1\n(gdb) continue\n exited normally',
    );
  });

  test('the program is killed from outside while it is stopped', async () => {
    const { job, server } = await attachTo([threads(), 'rest', '20']);
    const gdb = await connectGdb(server.port, threads());
    await gdb.command('break ready');
    job.process.kill('SIGKILL');
    await job.exited;
    await gdb.transcript('(gdb) continue\n terminated with signal SIGKILL');
  });

  test("lldb's kill is answered with the exit", async () => {
    const client = await RawClient.connect((await serve([threads(), 'rest', '1'])).port, LLDB_FEATURES);
    expect(await client.ask('k')).toMatch(/^X09/);
  });

  test('a kill leaves no thread behind', async () => {
    const { job, server } = await attachTo([threads(), 'churn']);
    await (await connectGdb(server.port)).transcript('(gdb) kill\n killed');
    expect(await job.exited).toBe('SIGKILL');
  });
});

describe('a child does not die of the breakpoints that it inherits', () => {
  test.each(['fork', 'vfork', 'clone'])('%s, with a client that is not told of it', async (scenario) => {
    const server = await serve([processes(), scenario]);
    const client = await RawClient.connect(server.port);
    await client.ask('QPassSignals:14');
    const { hits, reply } = await countHits(client, addressOf(processes(), 'crossed'));
    expect([hits.length, reply.slice(0, 3)]).toEqual([1, 'W00']);
    await server.waitFor(/child status 0x400/);
  });

  test('a clone that shares the memory is a thread, and hits them', async () => {
    const { gdb, server } = await gdbOn([processes(), 'clone-vm']);
    await gdb.transcript(
      '(gdb) break crossed\n(gdb) continue\n Thread 2 hit\n(gdb) continue\n Thread 1 ... hit\n(gdb) continue\n exited normally',
    );
    await server.waitFor(/child status 0x400/);
  });

  test('even when the client detaches before it has heard of the fork', async () => {
    const server = await serve([threads(), 'vfork', '400']);
    const client = await RawClient.connect(
      server.port,
      'multiprocess+;swbreak+;vContSupported+;fork-events+;vfork-events+',
    );
    await client.ask(`Z0,${addressOf(threads(), 'ready')},1`);
    expect(await client.ask('vCont;c')).toMatch(/vfork:/);
    expect(await client.ask('D')).toBe('OK');
    await server.waitFor(/400 calls/);
  });
});

describe('signals', () => {
  test("the program's own int3 and SIGTRAP are signals, and it goes on past them", async () => {
    const { gdb, server } = await gdbOn([processes(), 'trap']);
    await gdb.transcript(
      '(gdb) continue\n received signal SIGTRAP\n(gdb) signal SIGTRAP\n received signal SIGTRAP\n(gdb) signal SIGTRAP\n exited normally',
    );
    await server.waitFor(/2 traps/);
  });

  test('none is lost, and no hit counts twice, while the server steps past a breakpoint', async () => {
    const server = await serve([threads(), 'signals', '3000']);
    const client = await RawClient.connect(server.port, LLDB_FEATURES);
    await client.ask('QPassSignals:24');
    const format = `0002${toHex('!')}00`;
    await client.ask(`Z0,${addressOf(threads(), 'crossed')},1;cmds:0,Xb,220022003400${format}27`);
    expect(await client.ask('c')).toMatch(/^W00/);
    const { before } = await server.waitFor(/3000 calls, 3000 signals/);
    expect(before.match(/!/g)).toHaveLength(3000);
  });

  test('one that is sent at an interrupt arrives', async () => {
    const { job, server } = await attachTo([processes(), 'read']);
    await (await connectGdb(server.port)).transcript('(gdb) signal SIGTERM\n terminated with signal SIGTERM');
    expect(await job.exited).toBe('SIGTERM');
  });

  test('job control works while stop signals are passed', async () => {
    const server = await serve([processes(), 'stop']);
    const client = await RawClient.connect(server.port);
    await client.monitor('set debug 1');
    await client.ask('QPassSignals:11;13');
    client.send('c');
    await server.waitFor(/"paused","signal":19/);
    // Only a job that has stayed stopped is still there to be interrupted.
    for (let round = 0; round < 20; round++) {
      client.write('\x03');
      expect(await client.reply()).toMatch(/^T02/);
      client.send('c');
    }
    process.kill(server.programPid, 'SIGCONT');
    expect(await client.reply()).toMatch(/^W00/);
  });
});
