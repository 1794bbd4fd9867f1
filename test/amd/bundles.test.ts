import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { bufferSource, ElfFile } from '../../debuginfo/elf-file';
import { FormatError } from '../../debuginfo/errors';
import { BUNDLE_SECTION, readBundles } from '../../plugins/amd/offload-bundle';
import { hipObject, withHip } from './hip';

function sectionOf(object: string): Buffer {
  const elf = new ElfFile(bufferSource(readFileSync(object)));
  return elf.data(elf.section(BUNDLE_SECTION));
}

withHip("a program's code objects", () => {
  const machines = (section: Buffer) =>
    Array.from(readBundles(section), (images) => images.map((image) => image[48]).sort());

  test('are found in plain and in compressed bundles, one after the other', () => {
    const [plain, compressed] = [hipObject('chain', 22), hipObject('chain', 24, '--offload-compress')].map(sectionOf);
    expect(compressed.toString('latin1', 0, 4)).toBe('CCOB');
    const [gfx1030, gfx942] = [0x36, 0x4c];
    expect(machines(Buffer.concat([compressed, Buffer.alloc(99), plain]))).toEqual([
      [gfx1030, gfx942],
      [gfx1030, gfx942],
    ]);
  });

  test('are refused in words where a header is damaged', () => {
    const sections = [hipObject('chain', 22), hipObject('chain', 24, '--offload-compress')].map(sectionOf);
    const property = fc.property(fc.constantFrom(0, 1), fc.nat(31), fc.nat(255), (which, at, value) => {
      try {
        Array.from(readBundles(Buffer.from(sections[which]).fill(value, at, at + 1)));
      } catch (error) {
        expect(error).toBeInstanceOf(FormatError);
      }
    });
    fc.assert(property);
  });
});
