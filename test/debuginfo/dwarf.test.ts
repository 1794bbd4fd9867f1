import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { ByteReader } from '../../debuginfo/byte-reader';
import { ByteWriter } from '../../debuginfo/byte-writer';
import { CodeObject } from '../../debuginfo/code-object';
import { AT, OP } from '../../debuginfo/dwarf/constants';
import { readDebugInfo } from '../../debuginfo/dwarf/info-reader';
import { writeDebugInfo } from '../../debuginfo/dwarf/info-writer';
import { operation } from '../../debuginfo/dwarf/model';
import { FormatError } from '../../debuginfo/errors';
import { CONVENTIONS, SPACES } from '../../plugins/mock/riscv';
import { ModuleGroup } from '../../server/accelerator/facade/announce/module-group';
import { LoadedModule } from '../../server/accelerator/model/loaded-module';
import { Spaces } from '../../server/accelerator/model/spaces';
import { scratchDirectory } from '../support/child';
import { cpuProgram, kernel } from '../support/programs';

const word = fc.bigInt(0n, 2n ** 64n - 1n);
const signedWord = fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n);
const address = fc.bigInt(1n, 2n ** 62n);
const record = (fields) => fc.record(fields, { noNullPrototype: true });
const name = fc.string({ unit: 'grapheme', minLength: 1 });
const range = fc.tuple(address, address).map(([start, size]) => ({ start, end: start + size }));

const expression = fc
  .array(
    fc.oneof(
      word.map((value) => operation(OP.addr, value)),
      word.map((value) => operation(OP.constu, value)),
      signedWord.map((value) => operation(OP.fbreg, value)),
      fc.tuple(word, signedWord).map((operands) => operation(OP.bregx, ...operands)),
      fc.uint8Array().map((bytes) => ({ ...operation(OP.implicitValue), bytes: Buffer.from(bytes) })),
      fc.constantFrom(OP.deref, OP.plus, OP.lit0 + 5, OP.reg0 + 31, OP.stackValue).map((code) => operation(code)),
      fc.nat().map((destination) => operation(OP.bra, destination)),
    ),
  )
  .map((all) =>
    all.map((each, i) =>
      each.code === OP.bra ? operation(OP.bra, (Number(each.operands[0]) % (all.length + 1)) - i - 1) : each,
    ),
  );

const row = record({
  address,
  file: fc.nat(),
  line: fc.nat(),
  column: fc.nat(),
  discriminator: fc.nat(),
  isStatement: fc.boolean(),
  endsPrologue: fc.boolean(),
});
const lines = record({
  directories: fc.array(name),
  files: fc.array(record({ name, directory: fc.nat() })),
  sequences: fc.array(record({ rows: fc.array(row, { minLength: 1 }), end: address }), { maxLength: 3 }),
}).map((table) => ({ ...table, sequences: table.sequences.map(smallSteps) }));

/** A table's addresses lie close together. */
function smallSteps({ rows, end }) {
  const near = (value: bigint) => rows[0].address + (value % 100_000n);
  return {
    start: near(rows[0].address),
    rows: rows.map((each) => ({ ...each, address: near(each.address) })),
    end: near(end),
  };
}

const attributeOf = (number: number, kind: string, value) => value.map((content) => [number, { kind, value: content }]);
const constant = fc.oneof(
  ...[1, 2, 4, 8].map((size) => word.map((value) => ({ encoding: size, value: BigInt.asUintN(8 * size, value) }))),
  word.map((value) => ({ encoding: 'unsigned', value })),
  signedWord.map((value) => ({ encoding: 'signed', value })),
);
const attribute = fc.oneof(
  attributeOf(AT.lowPc, 'address', word),
  attributeOf(AT.name, 'string', name),
  attributeOf(0x3f, 'flag', fc.boolean()),
  attributeOf(0x1c, 'block', fc.uint8Array().map(Buffer.from)),
  attributeOf(AT.type, 'reference', fc.nat()),
  attributeOf(AT.frameBase, 'expression', expression),
  attributeOf(
    AT.location,
    'locations',
    fc.array(
      fc.tuple(range, expression).map(([span, each]) => ({ ...span, expression: each })),
      { maxLength: 3 },
    ),
  ),
  attributeOf(AT.ranges, 'ranges', fc.array(range)),
  constant.map((fields) => [AT.byteSize, { kind: 'constant', ...fields }]),
);
const { entry } = fc.letrec((tie) => ({
  entry: record({
    tag: fc.integer({ min: 1, max: 0x47 }),
    attributes: fc.array(attribute, { maxLength: 4 }).map((pairs) => new Map(pairs)),
    children: fc.oneof(
      { maxDepth: 3 },
      fc.constant(null).map(() => []),
      fc.array(tie('entry'), { maxLength: 3 }),
    ),
  }),
}));

const flatten = (entries) => entries.flatMap((each) => [each, ...flatten(each.children)]);

/** References become indexes, so that trees with cycles can be compared. */
function comparable(units) {
  const all = flatten(units);
  const value = (each) => (each.kind === 'reference' ? all.indexOf(each.value) : each);
  return all.map(({ tag, attributes, children }) => [
    tag,
    children.length,
    [...attributes].map(([number, each]) => [number, value(each)]),
  ]);
}

test('what the DWARF writer writes, the reader reads back', () => {
  fc.assert(
    fc.property(fc.array(fc.tuple(entry, lines), { maxLength: 3 }), (pairs) => {
      const units = pairs.map(([root, table]) => {
        root.attributes.set(AT.statementList, { kind: 'lines', value: table });
        return root;
      });
      const all = flatten(units);
      for (const { attributes } of all) {
        const index = attributes.get(AT.type)?.value;
        if (typeof index === 'number') attributes.set(AT.type, { kind: 'reference', value: all[index % all.length] });
      }
      const sections = writeDebugInfo(units);
      expect(comparable(readDebugInfo((section) => sections.get(section)))).toEqual(comparable(units));
    }),
  );
});

test('LEB128 numbers come back whole', () => {
  fc.assert(
    fc.property(word, signedWord, (unsigned, signed) => {
      const reader = new ByteReader(new ByteWriter().uleb(unsigned).sleb(signed).finish());
      expect([reader.bigLeb(false), reader.bigLeb(true), reader.atEnd]).toEqual([unsigned, signed, true]);
    }),
  );
});

const BIAS = 0x200000000000n;

function load(image: Buffer, warn = (message: string) => expect(message).toBeUndefined()) {
  const spaces = new Spaces({ conventions: CONVENTIONS, resolvePointer: () => undefined }, SPACES, undefined);
  return new LoadedModule({ id: 1, name: 'test', image, bias: BIAS }, spaces, warn);
}

describe.each(['2', '3', '4', '5'])('DWARF %s', (version) => {
  const files = () => [
    kernel('kernels.c', '-O2', `-gdwarf-${version}`),
    cpuProgram('exceptions.cc', '-O2', `-gdwarf-${version}`),
  ];
  const symbolize = (file: string, addresses: bigint[]) =>
    execFileSync('llvm-symbolizer-22', ['--obj', file, '--basenames', '--functions=none'], {
      input: addresses.map((each) => `0x${each.toString(16)}\n`).join(''),
      encoding: 'utf8',
    });
  const pcsOf = (code: CodeObject) =>
    code.codeSections.flatMap(({ address: start, size }) =>
      Array.from({ length: size >> 2 }, (_, i) => start + BigInt(4 * i)),
    );

  test('of clang and gcc becomes a symbol file that LLVM finds sound, with the same lines and inlined calls', () => {
    for (const original of files()) {
      const module = load(readFileSync(original));
      const translated = join(scratchDirectory(), 'symbols');
      writeFileSync(translated, ModuleGroup.of(module).file());
      if (original.endsWith('.elf')) execFileSync('llvm-dwarfdump-22', ['--verify', '--quiet', translated]);
      const pcs = pcsOf(module.code).filter((pc) => module.code.functionAt(pc));
      expect(pcs.length).toBeGreaterThan(100);
      expect(
        symbolize(
          translated,
          pcs.map((pc) => pc + BIAS),
        ),
      ).toBe(symbolize(original, pcs));
    }
  });
});

test('a damaged module is refused or loses debug information, and nothing worse happens', () => {
  const image = readFileSync(kernel('kernels.c', '-O2'));
  const { elf } = new CodeObject(image);
  const regions = [
    ...elf.sections().filter(({ name: title }) => /debug|eh_frame|tab/.test(title)),
    { offset: 0, size: 64 },
    { offset: image.length - 1500, size: 1500 },
  ];
  const damage = fc.tuple(fc.constantFrom(...regions), fc.nat(), fc.oneof(fc.nat(255), fc.constantFrom(0, 0x80, 0xff)));
  fc.assert(
    fc.property(fc.array(damage, { minLength: 1, maxLength: 4 }), (changes) => {
      const damaged = Buffer.from(image);
      for (const [{ offset, size }, at, byte] of changes) damaged[offset + (at % size)] = byte;
      let module: LoadedModule;
      try {
        module = load(damaged, () => {});
      } catch (error) {
        return void expect(error).toBeInstanceOf(FormatError);
      }
      expect(ModuleGroup.of(module).file().length).toBeGreaterThan(64);
      for (const { value } of module.code.symbols()) {
        module.describe(value + BIAS + 8n);
        module.code.rulesAt(value + 8n);
      }
    }),
  );
});
