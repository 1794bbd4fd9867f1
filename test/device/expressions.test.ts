// The server's evaluator against the compiler.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { ExpressionError, parse } from '../../server/accelerator/model/expression/syntax';
import { run, scratchDirectory } from '../support/child';
import { gdbOn } from '../support/command-client';
import { DIST } from '../support/paths';
import { hostProgram, placeOf, source } from '../support/programs';

const words = (text: string) => fc.constantFrom(...text.split(/\s+/));
const joined = (...parts: (string | fc.Arbitrary<string>)[]) =>
  fc.tuple(...parts.map((part) => (typeof part === 'string' ? fc.constant(part) : part))).map((all) => all.join(''));

const { any } = fc.letrec<{ whole: string; any: string }>((tie) => ({
  whole: fc.oneof(
    { maxDepth: 4, depthIdentifier: 'C' },
    words(`c sc s w i u l ul b color GREEN threadIdx.x blockDim.x item.count item.low p->high p->self->bits (*p).low
      0 1 3 31 017 0x80000000 2147483648 5u 7ll 0xfffffffffffffffful 'a' '\\n' sizeof(item) sizeof(word) (&row[9]-tile)`),
    joined('(', tie('whole'), ' ', words('+ - * / % & | ^'), ' ', tie('whole'), ' ', words('+ * & ^ <'), ' u)'),
    joined('(', tie('whole'), ' ', words('+ - * / % & | ^'), ' ', tie('whole'), ')'),
    joined('(', tie('whole'), words('<< >>'), '(', tie('whole'), ' & 31))'),
    joined('(', tie('any'), ' ', words('< <= > >= == != && ||'), ' ', tie('any'), ')'),
    joined('(', words('- ~ ! +'), tie('whole'), ')'),
    joined('(', fc.constantFrom('char', 'signed char', 'word', 'int', 'unsigned', 'long', '_Bool'), ')', tie('any')),
    joined('table[', tie('whole'), ' & 1][', tie('whole'), ' & 3]'),
    joined(words('isnan isinf'), '(', tie('any'), ')'),
  ),
  any: fc.oneof(
    { maxDepth: 4, depthIdentifier: 'C' },
    words('f d h bf item.weight p->pair[0] *item.pair 0.1 0.1f 2. 1e-3 0x1.8p1f *(float*)&p->bits'),
    tie('whole'),
    joined('(', tie('any'), ' ', words('+ - * /'), ' ', tie('any'), ')'),
    joined('(', tie('any'), ' ? ', tie('any'), ' : ', tie('any'), ')'),
    joined('(', words('float double _Float16'), ')', tie('any')),
    joined('(float)((__bf16)(float)', tie('any'), words('+ * /'), 'bf)'),
    joined('(-', tie('any'), ')'),
    joined('fabs(', tie('any'), ')'),
    joined(words('tile[ row[ (row+0)['), tie('whole'), ' & 31]'),
  ),
}));

test('expressions have the values that the compiler gives them, in every lane', async () => {
  const { seed = 1, numRuns = 100 } = fc.readConfigureGlobal();
  const expressions = fc
    .sample(any, { seed, numRuns: Math.min(numRuns, 1500) })
    // The compiler lets the two 16-bit formats meet only in a wider one.
    .map((text) => text.replace(/(?<![+*/])\bbf\b/g, '(float)bf'))
    .filter((text) => text.length < 400);
  const [file, image] = ['calculate.c', 'calculate.elf'].map((name) => join(scratchDirectory(), name));
  const results = expressions.map((text, n) => `RESULT(${n}, ${text})`).join(' ');
  const macros = { SEED: `${seed >>> 0}ul`, COUNT: expressions.length, RESULTS: results };
  const defined = Object.entries(macros).map(([name, value]) => `#define ${name} ${value}\n`);
  writeFileSync(file, `${defined.join('')}#include "${source('operands.h')}"\n`);
  const flags = ['--device', '-g', '-w', '-fwrapv', '-ffp-contract=off'];
  flags.push(...['float16', 'bfloat16'].flatMap((type) => ['-Xclang', `-f${type}-excess-precision=none`]));
  const env = { MOCKACCEL_CLANG: 'clang-22' };
  expect(await run([join(DIST, 'mockaccel-cc'), ...flags, file, '-o', image], { env })).toEqual({
    status: 0,
    output: '',
  });

  const { gdb } = await gdbOn([hostProgram('launch.c'), image, 'calculate', '1', '32']);
  await gdb.transcript(`(gdb) break ${placeOf('operands.h', 'calculated')}\n(gdb) continue\n hit Breakpoint`);
  await gdb.transcript('(gdb) set print elements unlimited\n(gdb) set print repeats unlimited');
  let compared = 0;
  for (const [n, expression] of expressions.entries()) {
    const [kind] = (await gdb.command(`printf "%c", kinds[${n}]`)).trim();
    const bits = BigUint64Array.from((await gdb.command(`output values[${n}]`)).match(/\d+/g), BigInt);
    const expected = new { f: Float64Array, s: BigInt64Array, u: BigUint64Array }[kind](bits.buffer);
    const text = kind === 'f' ? `(double)${expression}` : `+${expression}`.replace('++', '+');
    const output = await gdb.monitor(`json ${JSON.stringify({ ask: 'block', text })}`);
    expect(output).toContain('"cells"');
    for (const [lane, cell] of JSON.parse(output).answer.cells.entries()) {
      if (/^(division by zero|the number does not fit)/.test(cell.text)) continue;
      const value = kind === 'f' ? Number(cell.text.replace('inf', 'Infinity').replace('nan', 'NaN')) : cell.text;
      expect([expression, lane, value]).toEqual([
        expression,
        lane,
        kind === 'f' ? expected[lane] : `${expected[lane]}`,
      ]);
      compared++;
    }
  }
  expect(compared).toBeGreaterThan(0.8 * 32 * expressions.length);
});

test('any text is parsed, or refused at a place inside it', () => {
  const pieces = words("( ) [ ] x 1 1.e + - * & ? : . -> int sizeof = ' \\ é :: $ 0x");
  fc.assert(
    fc.property(fc.array(pieces, { maxLength: 12 }), fc.constantFrom('', ' '), (parts, gap) => {
      const text = parts.join(gap);
      try {
        expect(parse(text).at).toBeLessThan(text.length);
      } catch (error) {
        if (!(error instanceof ExpressionError)) throw error;
        expect(error.at).toBeLessThanOrEqual(text.length);
      }
    }),
  );
});
