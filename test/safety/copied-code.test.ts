// A breakpoint that the program has copied with its code does not stay in the copy.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { CodeCopies } from '../../server/host/code-copies';
import { tracerOf } from '../host/support';
import type { Child } from '../support/child';
import { addressOf, attachTo } from '../support/processes';
import { cpuProgram } from '../support/programs';
import { RawClient } from '../support/raw-client';

const program = () => cpuProgram('mover.c', '-no-pie');
/** The instruction after the call, whose operand the move changes. */
const BREAKPOINT = '10000015,1';
const IN_TWIN = '10000115,1';
const AMONG_NOPS = '10000220,1';

async function stopAfterMove(scenario: string) {
  const { job, server } = await attachTo([program(), scenario]);
  const client = await RawClient.connect(server.port);
  await client.ask('QPassSignals:14');
  const points = [BREAKPOINT, AMONG_NOPS, `${addressOf(program(), 'moved')},1`];
  for (const point of points) expect(await client.ask(`Z0,${point}`)).toBe('OK');
  job.type('');
  expect(await client.ask('c')).toContain('swbreak');
  for (const point of points) await client.ask(`z0,${point}`);
  return { job, client };
}

async function expectRightResult(job: Child) {
  job.process.stdin.end();
  expect(await job.finish()).toEqual({ status: 0, output: expect.stringContaining('result 42, child 0, data kept') });
}

test.each([
  ['in code that has not run yet', 'executable'],
  ['in memory that is not executable for the moment', 'writable'],
  ['in a forked child', 'child'],
  ["in a forked child's data", 'writable child'],
])('a detach takes it out %s', async (_, scenario) => {
  const { job, client } = await stopAfterMove(scenario);
  expect(await client.ask('D')).toBe('OK');
  await expectRightResult(job);
});

test('a thread passes it unseen after the breakpoint was deleted', async () => {
  const { job, client } = await stopAfterMove('writable');
  job.type('');
  expect(await client.ask('c')).toMatch(/^W00/);
  await expectRightResult(job);
});

test.each(['deleted', 'set anew'])('code that comes back to its place runs, with the breakpoint %s', async (state) => {
  const { job, client } = await stopAfterMove('writable, and back');
  job.type('');
  if (state === 'set anew') {
    await client.ask(`Z0,${BREAKPOINT}`);
    expect(await client.ask('c')).toContain('swbreak');
    await client.ask(`z0,${BREAKPOINT}`);
  }
  expect(await client.ask('c')).toMatch(/^W00/);
  await expectRightResult(job);
});

test('a stopped job outlives the tracer', async () => {
  const { job } = await stopAfterMove('kept');
  process.kill(tracerOf(job.pid), 'SIGKILL');
  await expectRightResult(job);
});

test('a breakpoint is refused if its copy could be taken for that of another', async () => {
  const client = await RawClient.connect((await attachTo([program(), 'kept'])).server.port);
  await client.ask('qSupported:error-message+');
  expect(await client.ask(`Z0,${BREAKPOINT}`)).toBe('OK');
  expect(await client.ask(`Z0,${IN_TWIN}`)).toMatch(/^E.*0x10000115 is like that at 0x10000015/);
  expect(await client.ask(`Z1,${IN_TWIN}`)).toBe('OK');
});

describe('among breakpoints all over the C library', () => {
  const libc = execFileSync('cc', ['-print-file-name=libc.so.6'], { encoding: 'utf8' }).trim();
  const code = readFileSync(libc);
  const listing = execFileSync('objdump', ['-d', '-j.text', '--no-show-raw-insn', libc], { maxBuffer: 1 << 28 });
  const starts = Array.from(String(listing).matchAll(/^ +(\w+):/gm), ([, address]) => Number.parseInt(address, 16));
  const excerpt = (at: number, start = BigInt(at)) => ({
    bytes: Buffer.from(code.subarray(at - 16, at + 17)),
    at: 16,
    start,
  });

  test('a copy in which a call nearby was relocated gives its own byte back', () => {
    const isTelling = (at: number) => new Set(excerpt(at).bytes).size > 18;
    const calls = starts.flatMap((at, index) => (code[at] === 0xe8 ? index : [])).slice(3, -3);
    const place = fc.tuple(fc.nat(calls.length - 1), fc.integer({ min: -2, max: 2 }));
    fc.assert(
      fc.property(place, fc.uint8Array({ minLength: 4, maxLength: 4, max: 0xcb }), ([index, away], operand) => {
        const [call, at] = [starts[calls[index]], starts[calls[index] + away]];
        fc.pre(isTelling(at) && Math.abs(call - at) < 12 && code[at] !== 0xcc);
        const [copies, copy] = [new CodeCopies(), excerpt(at, 0n)];
        copies.remember(process.pid, excerpt(at));
        copy.bytes.set(operand, 16 + call + 1 - at);
        copy.bytes[16] = 0xcc;
        return copies.originalOf(copy, false) === code[at];
      }),
    );
  });

  test("none of its own bytes with a trap's value is taken for one", () => {
    const copies = new CodeCopies();
    for (const at of starts.filter((_, index) => index % 16 === 0)) copies.remember(process.pid, excerpt(at));
    const taken = [];
    let count = 0;
    for (let at = code.indexOf(0xcc, 16); at >= 0 && at < code.length - 17; at = code.indexOf(0xcc, at + 1), count++) {
      if (copies.originalOf({ bytes: code, at, start: 1n }, true) !== undefined) taken.push(at);
    }
    expect([taken, count > 1000]).toEqual([[], true]);
  });
});
