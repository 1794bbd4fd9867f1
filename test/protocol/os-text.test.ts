import fc from 'fast-check';
import { decodeOsText, encodeOsText, isUtf8Text } from '../../bytes/os-text';

const mixed = fc
  .array(fc.oneof(fc.uint8Array({ maxLength: 3 }), fc.string({ unit: 'binary', maxLength: 3 })))
  .map((parts) => Buffer.concat(parts.map((part) => Buffer.from(part))));

test('any bytes come back from their text', () => {
  fc.assert(fc.property(mixed, (bytes) => encodeOsText(decodeOsText(bytes)).equals(bytes)));
});

test('UTF-8 stays text, also beside a byte that is not', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'binary' }), (text) => {
      expect(isUtf8Text(decodeOsText(Buffer.from(text)))).toBe(true);
      expect(decodeOsText(Buffer.concat([Buffer.from(text), Buffer.of(0xff)]))).toBe(`${text}\udcff`);
    }),
  );
});
