import { nameParts } from '../../plugins/common/demangle';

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
