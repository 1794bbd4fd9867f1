// What a client leaves half done is finished for it, and a stop that its user has not seen is not kept.
import { attachToAwkward, awkward, changedCode, expectUnharmed } from '../host/support';
import { connectGdb, connectLldb } from '../support/command-client';
import { addressOf, attachTo, listThreads, stateOf } from '../support/processes';
import { GDB_FEATURES, LLDB_FEATURES, littleEndian, RawClient, stopFields } from '../support/raw-client';

const crossed = () => addressOf(awkward(), 'crossed');
const wordHex = (value: bigint) => Buffer.from(new BigUint64Array([value]).buffer).toString('hex');

describe('at a stop', () => {
  test.each([
    ['gdb', GDB_FEATURES, 'qAttached'],
    ['lldb, which lists threads to test a condition,', LLDB_FEATURES, 'jThreadsInfo'],
  ])('that %s has not shown, the job runs on', async (_, features, packet) => {
    const { job, server, client } = await attachToAwkward('plain', features);
    await client.ask(`Z0,${crossed()},1`);
    job.type('');
    await client.ask('vCont;c');
    await client.ask(packet);
    await client.close();
    await server.waitFor(/runs on/);
    await expectUnharmed(job);
  });

  test.each([
    ['gdb', connectGdb],
    ['lldb', connectLldb],
  ])('that %s has shown, it waits', async (_, connect) => {
    const { job, server } = await attachTo([awkward(), 'plain']);
    const client = await connect(server.port, awkward());
    job.type('');
    expect(await client.command('b crossed').then(() => client.command('continue'))).toContain('crossed');
    client.child.process.kill('SIGKILL');
    await server.waitFor(/is stopped, and waits/);
    expect(stateOf(job.pid)).toBe('t');
  });

  test('for a fork that was shown, the next client is not asked to follow it', async () => {
    const { job, server, client } = await attachToAwkward('ranks', `${GDB_FEATURES};fork-events+`);
    job.type('');
    expect(await client.ask('vCont;c')).toContain('fork:');
    await listThreads(client);
    await client.close();
    await (await connectGdb(server.port, awkward())).transcript('(gdb) detach\n detached');
    await expectUnharmed(job);
  });

  test('for a fork, parent and child run on', async () => {
    const { job, client } = await attachToAwkward('ranks', `${GDB_FEATURES};fork-events+`);
    await client.ask(`Z0,${crossed()},1`);
    job.type('');
    expect(await client.ask('vCont;c')).toContain('fork:');
    await client.close();
    await expectUnharmed(job);
  });
});

test('the next client hears of no stop before it asks, and in non-stop mode finds the job running', async () => {
  const { job, server, client } = await attachToAwkward('one-signal');
  client.send('vCont;c');
  await client.close();
  await server.waitFor(/runs on/);
  const next = await RawClient.connect(server.port);
  job.type('');
  expect(await listThreads(next)).toHaveLength(2);
  expect([await next.ask('QNonStop:1'), await next.ask('?')]).toEqual(['OK', 'OK']);
  await next.input.waitFor(/%Stop:T30/);
});

test('in non-stop mode the job runs on, though every thread is at a stop and the client has listed them', async () => {
  const { job, server, client } = await attachToAwkward('queue');
  const [, spinner] = await listThreads(client);
  for (const packet of ['QNonStop:1', `Z0,${addressOf(awkward(), 'crossed')},1`, `vCont;c:${spinner}`])
    await client.ask(packet);
  await client.input.waitFor(/%Stop:T05/);
  await listThreads(client);
  await client.close();
  await server.waitFor(/runs on/);
  await expectUnharmed(job, 2000);
});

describe.each(['gdb', 'lldb'])("%s's function call is finished, and the thread put back", (name) => {
  test.each(['client', 'server'])('when the %s is killed', async (victim) => {
    const { job, server } = await attachTo([awkward(), 'plain']);
    const client = await (name === 'gdb' ? connectGdb : connectLldb)(server.port, awkward());
    client.child.type('p slow_call()');
    await job.waitFor(/in the call/);
    (victim === 'client' ? client.child : server).process.kill('SIGKILL');
    await server.waitFor(/runs on|waiting for thread/);
    await expectUnharmed(job);
  });
});

test.each([
  ['goes on after a fault that the program mends', 'faulting_call(0)'],
  ['is given up at a crash, which the program does not hear of', 'faulting_call(1)'],
  ['is not waited for once a longjmp has left it', 'leaving_call()'],
])("a lost client's call %s", async (_, call) => {
  const { job, server } = await attachTo([awkward(), 'plain']);
  const gdb = await connectGdb(server.port, awkward());
  gdb.child.type(`print ${call}`);
  await job.waitFor(/in the call/);
  server.process.kill();
  await server.waitFor(/is in a function that the debugger has called/);
  job.type('');
  await server.exited;
  await expectUnharmed(job);
});

test('registers that the client had begun to change are put back', async () => {
  const { job, server, client } = await attachToAwkward('plain');
  expect([await client.ask(`P7=${wordHex(8n)}`), await client.ask(`P10=${wordHex(16n)}`)]).toEqual(['OK', 'OK']);
  server.process.kill();
  await expectUnharmed(job);
});

describe("gdb's displaced step, in non-stop mode", () => {
  test.each(['before it', 'after it', 'before the next'])('is undone or finished when gdb is lost %s', async (when) => {
    const { job, server, client } = await attachToAwkward('plain');
    const [from, scratch] = [crossed(), (BigInt(`0x${addressOf(awkward(), '_start')}`) + 2n).toString(16)];
    await client.ask(`Z0,${from},1`);
    job.type('');
    const { thread } = stopFields(await client.ask('vCont;c'));
    await client.ask('QNonStop:1');
    await client.ask(`M${scratch},10:${await client.ask(`m${from},10`)}`);
    await client.ask(`P10=${wordHex(BigInt(`0x${scratch}`))}`);
    if (when !== 'before it') {
      await client.ask(`vCont;s:${thread}`);
      await client.input.waitFor(/%Stop:T05/);
    }
    if (when === 'before the next') {
      await client.ask(`P10=${wordHex(BigInt(`0x${from}`) + 1n)}`);
      await client.ask(`P10=${wordHex(BigInt(`0x${scratch}`))}`);
    }
    // So that the job waits, and can be looked at.
    await client.ask('QNonStop:0');
    await listThreads(client);
    await client.close();
    await server.waitFor(/waits for another/);
    const next = await RawClient.connect(server.port);
    await next.ask(`Hg${thread}`);
    // The instruction is `push %rbp`.
    expect(littleEndian(await next.ask('p10'))).toBe(BigInt(`0x${from}`) + (when === 'before it' ? 0n : 1n));
    expect(changedCode(job.pid)).toEqual([]);
    await next.ask('D');
    await expectUnharmed(job);
  });
});
