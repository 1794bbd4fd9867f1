import { CodeObject } from '../../debuginfo/code-object';
import { CONVENTIONS } from '../../plugins/cuda/cubin/conventions';
import { SlimImages } from '../../plugins/cuda/cubin/slim-image';
import { Cubin } from './cubin';

const flatten = (entries) => entries.flatMap((entry) => [entry, ...flatten(entry.children)]);

/** As plain data, since much is worked out only when it is asked for. */
function contentsOf(code: CodeObject) {
  const all = flatten(code.units());
  const plain = ({ kind, value }) => {
    if (kind === 'reference') return all.includes(value) ? all.indexOf(value) : value.attributes;
    return kind === 'lines' ? [value.files, value.sequences.map(({ rows, end }) => [rows, end])] : value;
  };
  return all.map(({ tag, attributes }) => [tag, Array.from(attributes, ([name, value]) => [name, plain(value)])]);
}

test.each(['sm75-debug', 'sm120-debug', 'sm90-lineinfo'])('a slim %s says the same of what is loaded', (name) => {
  const isLoaded = (section: string) => !section.includes('flat');
  const { image } = new Cubin(name, undefined, isLoaded);
  const whole = new CodeObject(image, CONVENTIONS.completeUnits);
  const loaded = whole.loadedSections.map((section) => whole.elf.sections().indexOf(section));
  const slim = new CodeObject(new SlimImages().copy(image, new Set(loaded)), CONVENTIONS.completeUnits);
  expect(contentsOf(slim)).toEqual(contentsOf(whole));
  expect(contentsOf(slim).length).toBeGreaterThan(4);
  for (const { address } of whole.codeSections) {
    expect(slim.bytesFrom(address)).toEqual(whole.bytesFrom(address));
    expect(slim.rulesAt(address + 32n)).toEqual(whole.rulesAt(address + 32n));
  }
  expect(slim.image.length).toBeLessThan(0.85 * image.length);
});
