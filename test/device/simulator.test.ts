// The mock accelerator by itself, without a debugger.
import { execFileSync } from 'node:child_process';
import { disassemble } from '../../plugins/mock/disassembler';
import { run } from '../support/child';
import { cpuProgram, hostProgram, kernel, launchOf } from '../support/programs';

test.each(['-O0', '-O1', '-O2'])('computes what the host computes, at %s', async (level) => {
  const { output } = await run([
    hostProgram('compute-host.c', '-lm', '-fwrapv'),
    kernel('compute-kernel.c', level, '-fwrapv', '-ffp-contract=off'),
  ]);
  expect(output).toBe(`0 wrong, ids add up to ${(4095 * 4096) / 2}, halves to 2048\n`);
});

test('runs a grid that is larger than the device, with barriers', async () => {
  const threads = 3000 * 128;
  const { output } = await run(launchOf('exchange', 3000, 128, '-O2'));
  expect(output).toBe(`status 0, sum ${100 * threads + (threads * (threads - 1)) / 2}\n`);
});

test('runs the example', async () => {
  const example = (file: string) => `../../examples/dot-product/${file}`;
  expect(await run([hostProgram(example('host.c')), kernel(example('kernel.c'))])).toEqual({
    status: 0,
    output: 'dot product = 25500\n',
  });
});

test.each([
  [['bad_address', '2', '64'], 'status 1, sum 0: block(1,0,0) thread(6,0,0): bad address 0x40'],
  [['asserting', '2', '64'], "status 4, sum 0: block(1,0,0) thread(6,0,0): assertion `ID != 70' failed"],
  [['await', '1', '1'], 'failed: the module has no kernel named await'],
  [['fill', '1', '1025'], 'failed: a block has 1 to 1024 threads'],
  [['fill', '0', '1'], 'failed: a grid has 1 to'],
])('says what is wrong with %j', async (args, message) => {
  expect((await run([hostProgram('launch.c'), kernel('kernels.c'), ...args])).output).toContain(message);
});

test.each([
  ['/no/such/file', 'cannot read /no/such/file: No such file'],
  [cpuProgram('basics.c'), 'not a device module'],
])('refuses to load %s', async (file, message) => {
  expect((await run([hostProgram('launch.c'), file, 'fill', '1', '1'])).output).toContain(message);
});

test("the disassembler agrees with LLVM's", () => {
  const listing = execFileSync(
    'llvm-objdump-22',
    ['-d', '-M', 'no-aliases', '--no-print-imm-hex', kernel('compute-kernel.c', '-O1')],
    { encoding: 'utf8' },
  );
  const rows = [...listing.matchAll(/^ +(\w+): (\w{8}) +\t(\w\S*)\t(.*)$/gm)].filter(
    ([, , , name]) => name !== 'fence',
  );
  expect(new Set(rows.map((row) => row[3])).size).toBeGreaterThan(50);
  for (const [, address, word, name, operands] of rows) {
    const expected = `${name} ${operands.replace(/ <.*|, (dyn|rtz)$/, '')}`;
    expect(disassemble(BigInt(`0x${address}`), Buffer.from(word, 'hex').reverse()).text).toBe(expected);
  }
});
