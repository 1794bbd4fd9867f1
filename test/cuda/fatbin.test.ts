import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { CodeObject } from '../../debuginfo/code-object';
import { bufferSource, ElfFile } from '../../debuginfo/elf-file';
import { STT } from '../../debuginfo/elf-format';
import { FormatError } from '../../debuginfo/errors';
import { embeddedCubins, launchStubs } from '../../plugins/cuda/cubin/fatbin';
import { plugin } from '../../plugins/cuda/plugin';
import { lineOf } from '../support/programs';
import { FIXTURES, KERNELS } from './cubin';
import { record } from './dump-writer';

const host = new ElfFile(bufferSource(readFileSync(join(FIXTURES, 'single-file.o'))));
const withZstd = host.data(host.section('.nv_fatbin'));
const withLz4 = readFileSync(join(FIXTURES, 'sm90-lz4.fatbin'));

test('each fat binary gives its newest cubin, with its lines at the addresses of its code', () => {
  const cubins = [...embeddedCubins(Buffer.concat([withZstd, Buffer.alloc(8), withLz4]))];
  expect(cubins.map((image) => image[49])).toEqual([90, 90]);
  for (const image of cubins) {
    const code = new CodeObject(image, plugin.embedded.completeUnits);
    const { value } = code.symbols().find(({ name }) => name === 'flat');
    expect(code.describe(value)).toEqual([{ function: 'flat', place: `kernels.cu:${lineOf(KERNELS, 'flat') - 1}` }]);
  }
});

test('a damaged one is refused in words', () => {
  const at = fc.oneof(fc.nat(100), fc.nat(withLz4.length - 1));
  const property = fc.property(at, fc.nat(255), (index, value) => {
    try {
      Array.from(embeddedCubins(Buffer.from(withLz4).fill(value, index, index + 1)));
    } catch (error) {
      expect(error).toBeInstanceOf(FormatError);
    }
  });
  fc.assert(property);
});

test('a program with only PTX is told from one without device code', () => {
  const onlyPtx = Buffer.concat([record(16, 0xba55ed50, 0x100001, 64n), record(64, 1, 64)]);
  expect(() => Array.from(embeddedCubins(onlyPtx))).toThrow('only PTX');
  expect(Array.from(embeddedCubins(Buffer.alloc(8)))).toEqual([]);
});

test('a C function with the name of a C++ kernel is no launch stub', () => {
  const functions = ['_Z5scalePf', '_Z24__device_stub__Z5scalePfPf', 'scale'].map((name) => ({ name }));
  expect(launchStubs(functions)).toEqual([{ name: '_Z5scalePf' }]);
});

test('the launch stubs are the host functions of kernels of any linkage, and not an overload', () => {
  const stubs = launchStubs(host.symbols().filter(({ type }) => type === STT.function));
  expect(stubs.map(({ name }) => name).sort()).toEqual([
    '_Z28__wrapper__device_stub_scaleIiEvRPT_',
    '_Z5scaleIiEvPT_',
    '_ZL6hiddenPi',
    expect.stringMatching(/_GLOBAL__N_.*7unnamedEPi/),
    'flat',
    'nested',
  ]);
});
