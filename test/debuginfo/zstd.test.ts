// The decoder against the reference compressor, and on damaged data.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { FormatError } from '../../debuginfo/errors';
import { unzstd } from '../../debuginfo/zstd/decoder';
import { ROOT } from '../support/paths';

const zstd = (input: Buffer, ...options: string[]) => execFileSync('zstd', ['-c', ...options], { input });
const CUBIN = readFileSync(join(ROOT, 'test/cuda/fixtures/sm120-debug.cubin'));
const TEXT = readFileSync(join(ROOT, 'LICENSE'));

test('gives back what the reference compressor was given', () => {
  const piece = fc.oneof(
    fc.uint8Array({ maxLength: 3000, size: 'max' }),
    fc.uint8Array({ max: 3, maxLength: 3000, size: 'max' }),
    fc.tuple(fc.nat(200_000), fc.string({ minLength: 1 })).map(([size, pattern]) => Buffer.alloc(size, pattern)),
    fc.tuple(fc.constantFrom(CUBIN, TEXT), fc.nat(9999)).map(([whole, start]) => whole.subarray(start)),
  );
  const level = fc.constantFrom('--fast=3', '-1', '-3', '-7', '-16');
  const property = fc.property(fc.array(piece, { maxLength: 5 }), level, fc.boolean(), (pieces, option, isSized) => {
    const plain = Buffer.concat(pieces);
    const packed = zstd(plain, option, isSized ? `--stream-size=${plain.length}` : '--no-check');
    expect(unzstd(packed, plain.length).equals(plain)).toBe(true);
  });
  fc.assert(property, { numRuns: fc.readConfigureGlobal().numRuns / 8 });
});

test('joins frames, and passes over skippable ones', () => {
  const frames = [zstd(Buffer.from('one ')), Buffer.from('532a4d1802000000ffff', 'hex'), zstd(Buffer.from('two'))];
  expect(unzstd(Buffer.concat(frames), 99).toString()).toBe('one two');
});

test.each([
  ['Huffman weights whose states take no bits', '28b52ffd2010550000128001' + '04f0030010' + '0100'],
  ['more output than was announced', '28b52ffd0000' + '0300100a'],
  ['a match before the start', '28b52ffd0000' + '3d0000' + '00015400040010'],
])('refuses %s', (_, hex) => expect(() => unzstd(Buffer.from(hex, 'hex'), 1000)).toThrow(FormatError));

test('takes no longer for a window of 1 GiB', () => {
  const blocks = Buffer.alloc(4 * 50_000, '0a000041', 'hex');
  const frame = Buffer.concat([Buffer.from('28b52ffd00a0', 'hex'), blocks, Buffer.from('010000', 'hex')]);
  expect(unzstd(frame, 50_000).toString()).toBe('A'.repeat(50_000));
});

test('decodes damaged data, or refuses it in words', () => {
  const samples = [zstd(TEXT, '-19'), zstd(TEXT.subarray(0, 400)), zstd(CUBIN.subarray(0, 20_000))];
  const damage = fc.array(fc.tuple(fc.oneof(fc.nat(80), fc.nat()), fc.nat(255)), { minLength: 1, maxLength: 3 });
  const property = fc.property(fc.constantFrom(...samples), damage, (sample, changes) => {
    const data = Buffer.from(sample);
    for (const [at, value] of changes) data[at % data.length] = value;
    try {
      unzstd(data, 20_000);
    } catch (error) {
      expect(error).toBeInstanceOf(FormatError);
    }
  });
  fc.assert(property);
});
