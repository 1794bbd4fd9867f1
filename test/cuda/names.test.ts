import { readFileSync } from 'node:fs';
import { demangle, nameParts, nameWithArguments, partsOfText } from '../../plugins/common/demangle';
import { plainName } from '../../plugins/common/plain-names';

test.each([
  ['nested', 'nested'],
  ['_Z4leafPKiid', 'leaf'],
  ['_Zbroken', '_Zbroken'],
  ['_Z8languageIfEvN8geometry6VectorIT_EEPS2_PKi', 'language'],
  ['_ZNK8geometry6VectorIfE3dotERKS1_', 'geometry::Vector::dot'],
  ['_ZNK6__halfcvfEv', '__half::operator float'],
  ['_ZN2at12_GLOBAL__N_14fillILi4EEEvPf', 'at::fill'],
  ['_ZZ4richPfENKUlfE_clEf', 'rich::{lambda#1}::operator()'],
  ['_ZltIiEbR1AIT_ES3_', 'operator<'],
  [
    '_ZNK4cuda3std3__44plusIvEclIRfS5_EEDTplclgssr4cuda3std3__4E7forwardIT_Efp_Eclgssr4cuda3std3__4E7forwardIT0_Efp0_EEOS6_OS7_',
    'cuda::std::__4::plus::operator()',
  ],
])('%s is %s', (symbol, name) => expect(nameParts(symbol).join('::')).toBe(name));

test.each([
  ['_Z8languageIfEvN8geometry6VectorIT_EEPS2_PKi', 'language<float>'],
  ['_ZNK8geometry6VectorIfE3dotERKS1_', 'geometry::Vector<float>::dot'],
  ['_ZN2at12_GLOBAL__N_14fillILi4EEEvPf', 'at::(anonymous namespace)::fill<4>'],
  ['_ZNK3sim3VecclEi', 'sim::Vec::operator()'],
])('with its template arguments %s is %s', (symbol, name) => expect(nameWithArguments(symbol)).toBe(name));

test("the short way agrees with the demangler on Node's own symbols", () => {
  const symbols = readFileSync(process.execPath, 'latin1').match(/(?<=\0)_ZN\w+(?=\0)/g) ?? [];
  const plain = symbols.filter((symbol, i) => i % 8 === 0 && plainName(symbol) && demangle(symbol) !== symbol);
  expect(plain.length).toBeGreaterThan(20);
  expect(plain.filter((each) => `${plainName(each)?.parts}` !== `${partsOfText(demangle(each))}`)).toEqual([]);
});
