// Of a dump's modules and functions, those that no lane is in are translated late or in part. The user must not see that.
import { join } from 'node:path';
import { AT, TAG } from '../../debuginfo/dwarf/constants';
import { bufferSource, ElfFile } from '../../debuginfo/elf-file';
import { HEADER, SECTION_FIELD, SECTION_HEADER_SIZE } from '../../debuginfo/elf-format';
import { scratchDirectory } from '../support/child';
import { type CommandClient, connectGdb, connectLldb } from '../support/command-client';
import { gdbCommand } from '../support/paths';
import { lineOf, placeOf } from '../support/programs';
import { withGdb } from '../support/requires';
import { startServer } from '../support/server';
import { Cubin, FIXTURES, KERNELS } from './cubin';
import { record, writeDump } from './dump-writer';

const OTHER_BASE = 0x7ff1n << 32n;
/** DW_LNS_set_basic_block, which changes nothing that is shown. */
const FILLER = Buffer.alloc(300_000, 7);

/** With more at the end of its line table, so that it counts as large. */
function enlarged(cubin: Cubin, more: Buffer = FILLER): Cubin {
  const lines = Buffer.concat([cubin.section('.debug_line'), more]);
  lines.writeUInt32LE(lines.length - 4);
  const image = Buffer.concat([cubin.image, lines]);
  const index = new ElfFile(bufferSource(image)).sections().findIndex(({ name }) => name === '.debug_line');
  const header = Number(image.readBigUInt64LE(HEADER.sections)) + index * SECTION_HEADER_SIZE;
  record(16, BigInt(cubin.image.length), BigInt(lines.length)).copy(image, header + SECTION_FIELD.offset);
  return Object.assign(cubin, { image });
}

/** With `isDiverged` a lane waits in `flat`. Otherwise none is there. */
function serve(cubin: Cubin, others: Cubin[] = [], isDiverged = false) {
  const diverged = isDiverged ? { 3: cubin.find('flat', 'load')[0] } : {};
  const warps = [
    { pc: cubin.find('leaf', 'load')[0], calls: cubin.leafCalls, exception: 14 },
    { pc: cubin.entry('nested'), diverged },
  ];
  return startServer(['core', ':0', writeDump(join(scratchDirectory(), 'dump'), [{ cubin, others, blocks: [warps] }])]);
}

/** Without the names of symbol files, the numbers of breakpoints and values, and the order of lines. */
const plain = (answer: string) =>
  answer
    .replace(/ (from|of|in) target:.*|JIT\(\w+\)|^\$\d+|(?<=Breakpoint )\d+/gm, '')
    .split('\n')
    .sort()
    .join('\n');

/** Each command is the first of a connection, so that none finds what an earlier one has made gdb read. */
async function firstAnswers(port: number, commands: string[], gdbVersion: number) {
  const gdb = await connectGdb(port, undefined, { gdbVersion, first: [`directory ${FIXTURES}`] });
  const all: string[] = [];
  for (const command of commands) {
    all.push(plain(await gdb.command(command)));
    for (const each of ['delete', 'disconnect', 'nosharedlibrary', `target remote :${port}`]) await gdb.command(each);
  }
  return all;
}

async function answers(client: CommandClient, commands: string[]) {
  const all: string[] = [];
  for (const command of commands) all.push(plain(await client.command(command)));
  return all;
}

/** lldb's command that prints what Tab would offer. */
const completion = (typed: string) =>
  `script found = lldb.SBStringList(); lldb.debugger.GetCommandInterpreter().HandleCompletion("${typed}", ${typed.length}, 0, -1, found); print(list(found)[1:])`;

type Sizing = (cubin: Cubin) => Cubin;
const asItIs: Sizing = (cubin) => cubin;
const TWICE = `kernels.cu:${lineOf(KERNELS, 'twice')}`;

describe.each(['sm90-lineinfo', 'sm90-debug'])('%s', (name) => {
  const hasTypes = name === 'sm90-debug';
  const situations = {
    'a module that no lane is in': {
      base: OTHER_BASE,
      start: (size: Sizing) =>
        serve(new Cubin('sm90-plain'), [
          size(new Cubin('sm90-types', 0x7ff2n << 32n)),
          size(new Cubin(name, OTHER_BASE)),
        ]),
    },
    'the idle code of a module that a lane is in': {
      base: undefined,
      start: (size: Sizing) => serve(size(new Cubin(name))),
    },
  };

  describe.each(Object.entries(situations))('%s', (_, { base, start }) => {
    const [load] = new Cubin(name, base).find('flat', 'load');
    const inlinedLine = lineOf(KERNELS, 'inlined');

    for (const version of [13, 18]) {
      withGdb(version)(`answers gdb ${version} as if it had been read at once`, async () => {
        const expected = {
          backtrace: /nested/,
          'break twice_inlined': /Breakpoint {2}at 0x/,
          [`break ${TWICE}`]: /Breakpoint {2}at 0x/,
          [`info line *${load}`]: new RegExp(`Line ${inlinedLine} of`),
          'info line flat': /Line \d+ of/,
          [`info symbol ${load}`]: /flat \+ \d+/,
          'list flat': /void flat/,
          'print flat': /{void \(/,
          'print threadIdx': /{x = 0, y = 0, z = 0}/,
          'complete break fla': /^break flat/m,
          'complete break kernel': /^break kernels\.cu/m,
          ...(hasTypes && { 'complete ptype Pai': /ptype Pair/, 'complete print in_gl': /print in_global/ }),
          ...(hasTypes && { 'ptype Pair': /double weight/, "print 'kernels.cu'::table": /10, 20/ }),
          ...(hasTypes && { 'info functions -n flat': /void flat\(int \*/ }),
        };
        const commands = Object.keys(expected);
        const late = await firstAnswers((await start(enlarged)).port, commands, version);
        expect(late).toEqual(await firstAnswers((await start(asItIs)).port, commands, version));
        expect(late).toEqual(Object.values(expected).map((each) => expect.stringMatching(each)));
      });
    }

    test('answers lldb likewise', async () => {
      const commands = [
        'thread backtrace',
        'breakpoint set -n twice_inlined',
        `breakpoint set -f kernels.cu -l ${inlinedLine}`,
        `source info -a ${load}`,
        'expression flat',
        'source list -n flat',
        completion('breakpoint set -n fla'),
        ...(hasTypes ? ['type lookup Pair', 'target variable table'] : []),
      ];
      const lldb = await connectLldb((await start(enlarged)).port);
      const late = await answers(lldb, commands);
      expect(late).toEqual(await answers(await connectLldb((await start(asItIs)).port), commands));
      expect(late.filter((answer) => /error|pending/.test(answer))).toEqual([]);
      expect(late[commands.indexOf(completion('breakpoint set -n fla'))]).toContain('flat');
      await lldb.transcript(`(lldb) image lookup -a ${load}\n [inlined] inlined(...at kernels.cu:${inlinedLine}`);
    });
  });
});

describe.each(['sm90-scopes-lineinfo', 'sm90-scopes-debug'])('C++ names in %s', (name) => {
  const policy =
    'composed_of<a_policy_that_partitions_the_input_into_tiles_of_equal_size, a_policy_that_keeps_the_partial_results_in_shared_memory>';
  const lines = {
    [`fold<${policy} >`]: 'fold',
    [`reduce<${policy} >`]: 'reduce',
    norm: 'norm',
    'Vec::norm': 'norm',
    'sim::detail::Vec::norm': 'norm',
    'Vec::Vec': 'constructor',
    'Vec::operator+': 'plus',
    'sim::detail::Vec::operator()': 'call',
    'sim::detail::Box<unsigned long, 2>::product': 'product',
    'sim::detail::square': 'square',
    __two__parts: 'underscores',
    'sim::detail::square<float>': 'square',
  };
  const commands = [...Object.keys(lines).map((each) => `info line ${each}`), 'break sim::advance<float>'];
  const expected = [
    ...Object.values(lines).map((mark) => `Line ${lineOf(join(FIXTURES, 'scopes.cu'), mark)} of`),
    'Breakpoint  at 0x',
  ].map((each) => expect.stringContaining(each));
  const serveIdle = (size: Sizing) => serve(new Cubin('sm90-plain'), [size(new Cubin(name, OTHER_BASE))]);

  for (const version of [13, 18]) {
    withGdb(version)(`lead gdb ${version} to code that it has not read, in a small module and a large`, async () => {
      for (const size of [asItIs, enlarged])
        expect(await firstAnswers((await serveIdle(size)).port, commands, version)).toEqual(expected);
    });
  }
});

test('`info scope` lists the same variables in a small module and a large', async () => {
  // The locations are the server's own making in both.
  const variables = (answer: string) => answer.match(/^Symbol \w+ is (optimized out)?/gm);
  for (const version of [13, 18].filter(gdbCommand)) {
    const listed = async (size: Sizing) =>
      (await firstAnswers((await serve(size(new Cubin('sm90-debug')))).port, ['info scope flat'], version)).map(
        variables,
      );
    const whole = await listed(asItIs);
    expect(whole[0]).toEqual(expect.arrayContaining(['Symbol from is ', 'Symbol out is ']));
    expect(await listed(enlarged)).toEqual(whole);
  }
});

test('variables in namespaces have their names, in a small module and a large', async () => {
  const names = ['sim::detail::counter', 'sim::detail::hidden', 'sim::phase'];
  const values = ['= 3', '= 2.5', 'kHot'].map((each) => expect.stringContaining(each));
  for (const size of [asItIs, enlarged]) {
    const start = () => serve(new Cubin('sm90-plain'), [size(new Cubin('sm90-scopes-debug', OTHER_BASE))]);
    const commands = (verb: string) => names.map((name) => `${verb} ${name}`);
    for (const version of [13, 18].filter(gdbCommand))
      expect(await firstAnswers((await start()).port, commands('with language c++ -- print'), version)).toEqual(values);
    expect(await answers(await connectLldb((await start()).port), commands('target variable'))).toEqual(values);
  }
});

test('a lane whose callers are in code that can wait has its whole backtrace', async () => {
  for (const name of ['sm90-lineinfo', 'sm90-debug']) {
    const [own, other] = [new Cubin('sm90-plain'), enlarged(new Cubin(name, OTHER_BASE))];
    const [pc] = other.find('leaf', 'load');
    const warp = { pc: own.entry('nested'), exception: 14, diverged: { 3: pc }, calls: other.leafCalls };
    const dump = writeDump(join(scratchDirectory(), 'dump'), [{ cubin: own, others: [other], blocks: [[warp]] }]);
    const frames = ['inlined', 'leaf', 'middle', 'call'].map((mark) => placeOf(KERNELS, mark)).join('\n');
    for (const version of [13, 18].filter(gdbCommand)) {
      const gdb = await connectGdb((await startServer(['core', ':0', dump])).port, undefined, { gdbVersion: version });
      await gdb.transcript(`(gdb) set $lane = 3\n(gdb) backtrace\n${frames}`);
    }
    const lldb = await connectLldb((await startServer(['core', ':0', dump])).port);
    await lldb.monitor('focus 3');
    await lldb.transcript(`(lldb) continue\n(lldb) thread backtrace\n${frames}`);
  }
});

test('a module is not read for a backtrace, and one that outgrows its room is named and costs no other', async () => {
  const [other, next] = [new Cubin('sm90-lineinfo', OTHER_BASE), new Cubin('sm90-lineinfo', 0x7ff2n << 32n)];
  const [load] = other.find('flat', 'load');
  // A sequence whose rows take one byte each here, and five in the symbol file.
  const [start, rows, end] = [
    Buffer.from('000902', 'hex'),
    Buffer.alloc(400_000, 40),
    Buffer.from('0210000101', 'hex'),
  ];
  const dense = enlarged(other, Buffer.concat([start, record(8, load), rows, end]));
  const server = await serve(new Cubin('sm90-plain'), [dense, enlarged(next, FILLER.subarray(0, 20_000))]);
  const gdb = await connectGdb(server.port);
  await gdb.transcript('(gdb) backtrace\n nested');
  expect(server.output.all).not.toContain('cubin 2');
  await gdb.transcript(`
    (gdb) info line *${load}
    No line number information
    (gdb) info line *${next.find('flat', 'load')[0]}
    Line ${lineOf(KERNELS, 'inlined')} of
  `);
  await server.waitFor(/cubin 2: some debug information cannot be used: it takes more room/);
});

test("a large -G module shows every lane's variables, and those of its file", async () => {
  const commands = ['backtrace full', 'print table', 'ptype Pair', 'thread 2', 'set $lane = 3', 'frame', 'info args'];
  const ask = async (size: Sizing) =>
    answers(await connectGdb((await serve(size(new Cubin('sm90-debug')), [], true)).port), commands);
  const large = await ask(enlarged);
  expect(large).toEqual(await ask(asItIs));
  expect(large.slice(0, 2).concat(large.at(-1))).toEqual(
    [/scaled = \d/, /10, 20/, /from = 0x/].map((each) => expect.stringMatching(each)),
  );
});

describe('two modules without -G whose variables have the same names', () => {
  const twins = (size: Sizing) => [size(new Cubin('sm90-twin-lineinfo')), new Cubin('sm90-twin-plain', OTHER_BASE)];
  const stoppedIn = (cubin: Cubin, others: Cubin[]) => {
    const gpu = { cubin, others, blocks: [[{ pc: cubin.entry('nested'), exception: 14 }]] };
    return startServer(['core', ':0', writeDump(join(scratchDirectory(), 'dump'), [gpu])]);
  };

  test.each([1, 2])('a lane in module %i sees its own, and gdb asks for a cast', async (value) => {
    for (const size of [asItIs, enlarged]) {
      const start = () => {
        const [own, ...others] = value === 1 ? twins(size) : twins(size).reverse();
        return stoppedIn(own, others);
      };
      for (const gdbVersion of [13, 18].filter(gdbCommand)) {
        const gdb = await connectGdb((await start()).port, undefined, { gdbVersion });
        await gdb.transcript(`
          (gdb) print (int) same
          = ${value}
          (gdb) print (float) hidden
          = ${value}.5
          (gdb) print (int[2]) weights
          = {${10 * value}, ${20 * value}}
          (gdb) print (int) sim::unnamed
          = ${value}00
          (gdb) print hidden
          has unknown type; cast it`);
      }
    }
  });

  test('lldb reads a variable that only one has', async () => {
    const lldb = await connectLldb((await stoppedIn(new Cubin('sm90-twin-lineinfo'), [])).port);
    await lldb.transcript('(lldb) expression *(int*)&same\n= 1');
  });

  test.each([13, 18].filter(gdbCommand))('gdb %i finds long names and an operator in idle code', async (version) => {
    const lines = {
      'sim::far<float>': 'far',
      'sim::compute_the_residual_of_one_cell_with_its_halo': 'residual',
      'sim::Cell::operator<': 'less',
    };
    const commands = Object.keys(lines).map((each) => `break ${each}`);
    const expected = Object.values(lines).map((mark) =>
      expect.stringContaining(`twins.cu, line ${lineOf(join(FIXTURES, 'twins.cu'), mark)}.`),
    );
    for (const size of [asItIs, enlarged]) {
      const { port } = await serve(new Cubin('sm90-plain'), [size(new Cubin('sm90-twin-lineinfo', OTHER_BASE))]);
      expect(await firstAnswers(port, commands, version)).toEqual(expected);
    }
  });
});

test('a large module with a unit inside a unit is named as damaged, and gdb goes on', async () => {
  const damaged = new Cubin('sm90-debug', OTHER_BASE);
  const abbreviations = damaged.section('.debug_abbrev');
  // The tag of a block, which has children.
  abbreviations[abbreviations.indexOf(Buffer.from([TAG.lexicalBlock, 1, AT.lowPc]))] = TAG.compileUnit;
  const server = await serve(new Cubin('sm90-plain'), [enlarged(damaged)]);
  const gdb = await connectGdb(server.port);
  await gdb.command('maint expand-symtabs');
  await gdb.transcript('(gdb) backtrace\n nested');
  await server.waitFor(/cubin 2: some debug information cannot be used: a unit lies within another/);
});
