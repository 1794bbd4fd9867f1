import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { run } from '../support/child';
import { cpuProgram, launchOf } from '../support/programs';
import {
  errorText,
  frame,
  LLDB_FEATURES,
  littleEndian,
  RawClient,
  stopFields,
  toHex,
  unescaped,
} from '../support/raw-client';
import { serve } from '../support/server';

async function start(features?: string) {
  const server = await serve([cpuProgram('basics.c')]);
  const client = await RawClient.connect(server.port, features);
  const stop = stopFields(await client.ask('?'));
  return { server, client, pc: littleEndian(stop['10']).toString(16), sp: littleEndian(stop['07']).toString(16) };
}

test('an unknown packet gets the empty reply, even one that starts like a known one', async () => {
  const { client } = await start();
  for (const packet of [
    '',
    'vMustReplyEmpty',
    'qNoSuchThing',
    'qCx',
    'garbage',
    'kill',
    'cx',
    'jUnknown:{}]',
    'qXfer:other:read::0,1',
    'vFile:other:',
    'Z9,0,0',
    '\xff',
  ]) {
    expect([packet, await client.ask(packet)]).toEqual([packet, packet === 'Z9,0,0' ? 'E03' : '']);
  }
});

test('a malformed packet gets an error that shows its syntax, and the session goes on', async () => {
  const { client, sp } = await start(LLDB_FEATURES);
  const before = await client.ask(`m${sp},8`);
  for (const packet of [
    'm',
    'mzz,1',
    `m${sp}`,
    `M${sp},2:00`,
    `M${sp},1:0`,
    `X${sp},1:}`,
    'Z0,1',
    'p',
    'P0=00',
    'Hgp',
    'vCont;',
    'vCont;x',
    'vRun;6',
    'G00',
    'qRcmd,x',
    `m1${'0'.repeat(16)},1`,
  ]) {
    expect([packet, await client.ask(packet)]).toEqual([packet, expect.stringMatching(/^E03;/)]);
  }
  expect(errorText(await client.ask('mzz,1'))).toContain('expected m<ADDRESS>,<LENGTH>');
  expect(errorText(await client.ask(`m${sp},ffffffffff`))).toContain('at most 16 MiB');
  expect(await client.ask(`m${sp},8`)).toBe(before);
  expect(await client.ask('c')).toMatch(/^T0a/);
});

test('no mutation of a packet breaks the session, with a kernel stopped', async () => {
  const server = await serve(launchOf('bad_address', 2, 64));
  const client = await RawClient.connect(server.port, LLDB_FEATURES);
  const stop = stopFields(await client.ask('c'));
  const [rsp, rip] = [stop['07'], stop['10']].map((value) => littleEndian(value).toString(16));
  // None of these can become one that resumes, kills, or touches a file.
  const seeds = [
    ...[rsp, rip, `42${rsp.slice(2, 7)}fff000000`, '5e00000000002000', '5f00001000000000'].flatMap((at) => [
      `m${at},200`,
      `M${at},2:0102`,
      `Z0,${at},1;X3,220127`,
      `Z2,${at},4`,
      `qMemoryRegionInfo:${at}`,
    ]),
    ...[
      `m0,8;address_space:5;thread:${stop.thread};`,
      `p10;thread:${stop.thread};`,
      'Pf0=0100000000000000',
      'qXfer:features:read:target.xml:0,100',
      `qSearch:memory:${rsp};100;ab`,
    ],
    ...[
      'jMultiBreakpoint:{"breakpoint_requests":["Z0,1,1"]}]',
      `MultiMemRead:ranges:${rsp},8,0,8;`,
      `qGetTLSAddr:${stop.thread},0,0`,
      `qThreadStopInfo${stop.thread}`,
      `qCRC:${rip},8`,
    ],
  ];
  const commands = [
    'read local 0 16 block 1 thread 6',
    'disassemble 0x200000001000 4',
    'pin block 0,0 thread 1,0,0',
    'filter (lane + 1) % 2 == 0',
    'registers thread 3',
  ];
  const mutated = (texts: string[], kept: number) =>
    fc
      .tuple(fc.constantFrom(...texts), fc.nat(), fc.nat(3), fc.stringMatching(/^[0-9a-f,:;=() "-]{0,6}$/))
      .map(([text, at, cut, junk]) => {
        const place = kept + (at % (text.length - kept + 1));
        return text.slice(0, place) + junk + text.slice(place + cut);
      });
  const packets = fc.oneof(
    mutated(seeds, 1),
    mutated(commands, 0).map((command) => `qRcmd,${toHex(command)}`),
  );
  for (const packet of fc.sample(packets, 10 * fc.readConfigureGlobal().numRuns)) await client.ask(packet);
  expect(await client.ask('qC')).toMatch(/^QC/);
});

test('with acknowledgements, a bad checksum is asked for again, and so can a reply be', async () => {
  const client = await RawClient.open((await serve([cpuProgram('basics.c')])).port);
  client.write('+$qC#00');
  await client.input.waitFor(/^-/);
  const reply = await client.ask('qC');
  client.write('-');
  expect(await client.reply()).toBe(reply);
  expect(client.input.all).toBe(`-+${frame(reply)}${frame(reply)}`);
});

test('a breakpoint is hidden from reads, survives a write over it, and counts once however often it is set', async () => {
  const { client, pc } = await start();
  const code = await client.ask(`m${pc},4`);
  for (const packet of [`Z0,${pc},1`, `Z0,${pc},1`, `M${pc},4:${code}`]) expect(await client.ask(packet)).toBe('OK');
  expect(await client.ask(`m${pc},4`)).toBe(code);
  expect(await client.ask('c')).toMatch(/^T05swbreak/);
  expect(await client.ask(`z0,${pc},1`)).toBe('OK');
  expect(await client.ask('c')).toMatch(/^T1e/);
});

test('memory reads are short where memory ends, in both dialects of `x`', async () => {
  const { client, sp } = await start(LLDB_FEATURES);
  const region = stopFields(`...${await client.ask(`qMemoryRegionInfo:${sp}`)}`);
  const last = (BigInt(`0x${region.start}`) + BigInt(`0x${region.size}`) - 4n).toString(16);
  await client.ask(`X${last},4:}\x03}\x04}]}\x0a`);
  expect(await client.ask(`m${last},100`)).toBe('23247d2a');
  expect(unescaped(await client.ask(`x${last},100`))).toBe('b#$}*');
  expect(unescaped(await client.ask(`MultiMemRead:ranges:${last},2,0,8,${last},9;`))).toBe('2,0,4;#$#$}*');
  expect(await client.ask('x0,0')).toBe('OK');
  expect(unescaped(await client.ask(`x${last},100`))).toBe('#$}*');
});

test('a batch of breakpoints has one result for each', async () => {
  const { client, pc } = await start(LLDB_FEATURES);
  const requests = JSON.stringify({ breakpoint_requests: [`Z0,${pc},1`, 'Z0,0,1', 'Z0,', 'k', `z0,${pc},1`] });
  expect(await client.askJson('jMultiBreakpoint', requests)).toEqual({ results: ['OK', 'E08', 'E03', 'E03', 'OK'] });
});

test("a client can use only the files that it has opened, not the server's own", async () => {
  const { client } = await start();
  for (let fd = 0; fd < 24; fd++) expect(await client.ask(`vFile:close:${fd.toString(16)}`)).toBe('F-1,9');
  const fd = (await client.ask(`vFile:open:${toHex(cpuProgram('basics.c'))},0,0`)).slice(1);
  expect(await client.ask(`vFile:pread:${fd},3,1`)).toBe('F3;ELF');
});

test('the packet reference is what the packet table gives', async () => {
  const { output } = await run(['node', 'scripts/run-ts.mjs', 'scripts/packet-reference.ts']);
  expect(readFileSync('docs/packets.md', 'utf8')).toBe(output);
});
