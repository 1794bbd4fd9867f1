import { CodeObject } from '../../debuginfo/code-object';
import { CONVENTIONS } from '../../plugins/cuda/cubin/conventions';
import { slimImage } from '../../plugins/cuda/cubin/slim-image';
import { Cubin } from './cubin';

test.each(['sm75-debug', 'sm120-debug', 'sm90-lineinfo'])('a slim %s says the same of what is loaded', (name) => {
  const isLoaded = (section: string) => !section.includes('flat');
  const { image } = new Cubin(name, undefined, isLoaded);
  const whole = new CodeObject(image, CONVENTIONS.completeUnits);
  const loaded = whole.loadedSections.map((section) => whole.elf.sections().indexOf(section));
  const slim = new CodeObject(slimImage(image, new Set(loaded)), CONVENTIONS.completeUnits);
  expect(slim.units()).toEqual(whole.units());
  expect(slim.units()).not.toEqual([]);
  for (const { address } of whole.codeSections) {
    expect(slim.bytesFrom(address)).toEqual(whole.bytesFrom(address));
    expect(slim.rulesAt(address + 32n)).toEqual(whole.rulesAt(address + 32n));
  }
  expect(slim.image.length).toBeLessThan(0.85 * image.length);
});
