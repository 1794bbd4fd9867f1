import fc from 'fast-check';
import { native } from '../../native/host-addon';
import { escapeBinary, MalformedPacket, unescapeBinary } from '../../protocol/encoding';
import { checksumMatches, FrameDecoder, framePacket, MAX_PAYLOAD } from '../../protocol/framing';
import { decodeJson, encodeJson } from '../../protocol/json';
import { fromProtocolSignal, toProtocolSignal } from '../../protocol/signals';
import { formatThreadId, parseThreadId } from '../../protocol/thread-id';
import { frame } from '../support/raw-client';

/** Rich in the bytes that mean something on the wire. */
const bytes = fc
  .array(fc.oneof(fc.nat(255), fc.constantFrom(0x23, 0x24, 0x2a, 0x7d, 0x03, 0x2b, 0x2d)), {
    maxLength: 100,
    size: 'max',
  })
  .map((values) => Buffer.from(values));

function decode(chunks: readonly Buffer[]) {
  const events = [];
  const decoder = new FrameDecoder({
    packet: (payload, digits) => events.push(checksumMatches(payload, digits) ? payload : { bad: payload }),
    oversizedPacket: () => events.push({ oversized: true }),
    interrupt: () => events.push({ interrupt: true }),
    retransmit: () => events.push({ retransmit: true }),
  });
  for (const chunk of chunks) decoder.feed(chunk.toString('latin1'));
  return events;
}

test('escaping leaves no framing byte, and comes back whole', () => {
  fc.assert(
    fc.property(bytes, (data) => {
      expect(escapeBinary(data)).not.toMatch(/[#$*]/);
      expect(unescapeBinary(escapeBinary(data))).toEqual(data);
    }),
  );
  expect(() => unescapeBinary('a}')).toThrow(MalformedPacket);
});

test('packets and interrupts come out as they went in, however the stream is cut', () => {
  const item = fc.oneof(bytes.map(escapeBinary), fc.constant({ interrupt: true }));
  fc.assert(
    fc.property(fc.array(item), fc.array(fc.nat(600)), (items, cuts) => {
      const stream = Buffer.from(
        items.map((each) => (typeof each === 'string' ? `+${framePacket(each)}` : '\x03')).join(''),
        'latin1',
      );
      const edges = [0, ...cuts.sort((a, b) => a - b), Math.max(stream.length, 600)];
      expect(decode(edges.slice(1).map((end, i) => stream.subarray(edges[i], end)))).toEqual(items);
    }),
  );
});

test('a changed byte fails the checksum', () => {
  fc.assert(
    fc.property(fc.stringMatching(/^[a-y]+$/), fc.nat(), (payload, at) => {
      const packet = Buffer.from(framePacket(payload));
      packet[1 + (at % payload.length)]++;
      expect(decode([packet])).toEqual([{ bad: expect.any(String) }]);
    }),
  );
});

test('an oversized packet is dropped, and the next one is read', () => {
  expect(decode([Buffer.from('$'), Buffer.alloc(MAX_PAYLOAD + 1, 'a'), Buffer.from('#00$g#67')])).toEqual([
    { oversized: true },
    'g',
  ]);
});

test("the addon's bulk encoding is the same as the plain one", () => {
  fc.assert(
    fc.property(bytes, fc.boolean(), (data, asHex) => {
      const packet = Buffer.alloc(2 * data.length + 5);
      const encoded = packet.toString('latin1', 0, native.frameReply(packet, 'b', data, asHex, false));
      expect(encoded).toBe(frame(`b${asHex ? data.toString('hex') : escapeBinary(data)}`));
    }),
  );
});

test('run-length encoding expands to the plain reply, and has no character that ends a packet', () => {
  const runs = fc.array(fc.tuple(fc.constantFrom(0, 0x23, 0x2a, 0x5d, 0x7d, 0xff), fc.integer({ min: 1, max: 210 })));
  fc.assert(
    fc.property(runs, fc.boolean(), (parts, asHex) => {
      const data = Buffer.concat(parts.map(([byte, count]) => Buffer.alloc(count, byte)));
      const packet = Buffer.alloc(2 * data.length + 4);
      const encoded = packet.toString('latin1', 0, native.frameReply(packet, '', data, asHex, true));
      const body = encoded.slice(1, -3);
      expect([encoded, /[#$]/.test(body)]).toEqual([frame(body), false]);
      const expanded = body.replace(/(.)\*([ -~])/gs, (_, each, count) => each.repeat(count.charCodeAt(0) - 28));
      expect(expanded).toBe(asHex ? data.toString('hex') : escapeBinary(data));
    }),
  );
});

describe('JSON', () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constant(null),
      fc.boolean(),
      fc.bigInt(-(2n ** 63n), 2n ** 64n - 1n),
      fc.string({ unit: fc.oneof(fc.string({ unit: 'grapheme', maxLength: 1 }), fc.constantFrom(...'#$}*"\\[{\n')) }),
      fc.array(tie('value')),
      fc.dictionary(fc.stringMatching(/^[a-z#$}*]*$/), tie('value'), { noNullPrototype: true }),
    ),
  }));

  test('comes back whole, with all 64 bits of its integers', () => {
    fc.assert(
      fc.property(value, (json) => {
        expect(encodeJson(json)).not.toMatch(/[#$*]/);
        expect(decodeJson(encodeJson(json))).toEqual(json);
      }),
    );
  });

  test('travels as LLVM writes it', () => {
    expect(encodeJson({ a: { b: 2n ** 64n - 1n }, absent: undefined })).toBe('{"a":{"b":18446744073709551615}]}]');
  });

  test('that is broken is a malformed packet, and nothing worse', () => {
    fc.assert(
      fc.property(value, fc.nat(), fc.string(), (json, at, junk) => {
        const text = encodeJson(json);
        try {
          decodeJson(text.slice(0, at % (text.length + 1)) + junk);
        } catch (error) {
          expect(error).toBeInstanceOf(MalformedPacket);
        }
      }),
    );
  });
});

test('thread ids and signal numbers come back whole', () => {
  const id = fc.integer({ min: 1, max: 2 ** 31 - 1 });
  fc.assert(
    fc.property(
      id,
      id,
      (pid, tid) => void expect(parseThreadId(formatThreadId({ pid, tid }, true))).toEqual({ pid, tid }),
    ),
  );
  for (let signal = 0; signal <= 64; signal++) expect(fromProtocolSignal(toProtocolSignal(signal))).toBe(signal);
});
