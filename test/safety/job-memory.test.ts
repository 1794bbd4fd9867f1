// The server writes only over what it has put there, and leaves nothing behind.
import fc from 'fast-check';
import { isReplaced } from '../../server/host/site';
import { bytesAt, changedCode } from '../host/support';
import type { Child } from '../support/child';
import { addressOf, attachTo, reachesState } from '../support/processes';
import { cpuProgram } from '../support/programs';
import { RawClient } from '../support/raw-client';

const program = () => cpuProgram('rewriter.c', '-no-pie');
const CODE = '10000100';
const NEVER = ';X3,220027';

async function start(scenario: string, ...breakpoints: string[]) {
  const { job, server } = await attachTo([program(), scenario]);
  const client = await RawClient.connect(server.port);
  await client.ask('QPassSignals:14');
  for (const breakpoint of breakpoints) expect(await client.ask(`Z0,${breakpoint}`)).toBe('OK');
  return { job, server, client };
}

async function expectIntact(job: Child) {
  job.process.stdin.end();
  expect(await job.finish()).toEqual({ status: 0, output: expect.stringContaining('total 5050, child 0, intact') });
}

describe('a breakpoint whose code is replaced is forgotten, in a forked child too', () => {
  test.each([
    ['data', '0506'],
    ['data-like-a-trap', 'cc06'],
    ['other-code', '31c0'],
    ['filler', 'cccc'],
  ])('by %s', async (scenario, bytes) => {
    const { job, client } = await start(scenario, `${CODE},1`, `${addressOf(program(), 'changed')},1`);
    job.type('');
    expect(await client.ask('c')).toContain('swbreak');
    expect(await client.ask(`m${CODE},2`)).toBe(bytes);
    expect([await client.ask(`z0,${CODE},1`), await client.ask('D')]).toEqual(['OK', 'OK']);
    await expectIntact(job);
  });
});

test('a breakpoint stays where the program changes only an operand', async () => {
  const { job, client } = await start('operand', `${CODE},1`);
  job.type('');
  expect(await client.ask('c')).toContain('swbreak');
  expect(await client.ask(`m${CODE},3`)).toBe('b8cc07');
  await client.ask('D');
  await job.waitFor(/returns 0x7cc/);
  await expectIntact(job);
});

test.each([
  ['data at the start of a page', 'data-like-a-trap', '10000000'],
  ['data at the end of a page', 'data-like-a-trap', '10000fff'],
  ['new operands all around', 'operands', '10000214'],
  ['new code all around', 'neighbours', CODE],
  ["new code with a trap's value in its place", 'shifted', '10000214'],
  ['a move of the page', 'moved', CODE],
])('the program and its child are intact after a breakpoint has met %s', async (_, scenario, address) => {
  const { job, client } = await start(scenario, `${address},1`, `${addressOf(program(), 'changed')},1`);
  job.type('');
  expect(await client.ask('c')).toContain('swbreak');
  expect([await client.ask(`z0,${address},1`), await client.ask('D')]).toEqual(['OK', 'OK']);
  await expectIntact(job);
});

test('a breakpoint that the program has copied with its code is taken out of the copy', async () => {
  const { job, client } = await start('copied', `${CODE},1`, `${addressOf(program(), 'changed')},1`);
  job.type('');
  expect(await client.ask('c')).toContain('swbreak');
  await job.waitFor(/returns 0x1\n/);
  await client.ask('D');
  await expectIntact(job);
});

test('no change of operands counts as a replacement, in code that is executable or is being patched', () => {
  // movabs, mov, cmp, jne and jmp, with the sizes of their operands.
  const forms = { '48b8': 8, b8: 4, '483d': 4, '0f85': 4, e9: 4 };
  const operand = fc.uint8Array({ minLength: 8, maxLength: 8, max: 0xcb });
  const instruction = fc.tuple(fc.constantFrom(...Object.entries(forms)), operand, operand);
  fc.assert(
    fc.property(fc.array(instruction, { minLength: 9, maxLength: 9 }), fc.boolean(), (code, isExecutable) => {
      const [old, now] = [0, 1].map((version) => {
        const parts = code.map(([[opcode, size], ...operands]) =>
          Buffer.concat([Buffer.from(opcode, 'hex'), operands[version].subarray(0, size)]),
        );
        const middle = Buffer.concat(parts.slice(0, 4)).length;
        return { bytes: Buffer.concat(parts).subarray(middle - 16, middle + 17), at: 16 };
      });
      now.bytes[16] = 0xcc;
      return !isReplaced(old, now, () => isExecutable);
    }),
  );
});

describe('the copy of an instruction under a busy breakpoint', () => {
  test.each(['plain', 'reload'])('is in no child, and gone after a detach: %s', async (scenario) => {
    const { job, client } = await start(scenario, `${addressOf(program(), 'busy')},1${NEVER}`);
    job.type('');
    await client.ask(`Z0,${addressOf(program(), 'changed')},1`);
    expect(await client.ask('c')).toContain('swbreak');
    await client.ask('D');
    expect(changedCode(job.pid)).toEqual([]);
    await expectIntact(job);
  });

  test('is hidden from reads while the program runs', async () => {
    const { job, client } = await start('plain', `${addressOf(program(), 'busy')},1${NEVER}`);
    const padding = (BigInt(`0x${addressOf(program(), '__etext')}`) | 0xfffn) - 19n;
    const original = bytesAt(job.pid, padding, 20);
    job.type('');
    client.send('c');
    while (bytesAt(job.pid, padding, 20).equals(original)) await new Promise(setImmediate);
    expect(await client.ask(`m${padding.toString(16)},14`)).toBe(original.toString('hex'));
  });
});

test('the guardian puts back what a write has left under a breakpoint', async () => {
  const { job, server, client } = await start('plain', '10000102,1');
  await client.ask(`M${CODE},4:f8f9fafb`);
  client.send('c');
  await reachesState(job.pid, /S/);
  expect(bytesAt(job.pid, 0x10000100, 4).toString('hex')).toBe('f8f9ccfb');
  process.kill(server.tracer, 'SIGKILL');
  while (bytesAt(job.pid, 0x10000102, 1)[0] === 0xcc) await new Promise(setImmediate);
  expect(bytesAt(job.pid, 0x10000100, 4).toString('hex')).toBe('f8f9fafb');
});
