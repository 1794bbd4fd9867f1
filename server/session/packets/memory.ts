import { hex, MalformedPacket, textToHex } from '../../../protocol/encoding';
import {
  address,
  binary,
  type Field,
  field,
  hexBytes,
  hexNumber,
  length,
  list,
  named,
  optional,
  threadSuffix,
  wire,
} from '../../../protocol/syntax';
import type { ThreadId } from '../../../protocol/thread-id';
import type { AddressSpaces } from '../../target/accelerators';
import { badAddress, TargetError } from '../../target/errors';
import { checkReadLength, keyValues, OK, type Packet, packet } from '../packet';
import type { Session } from '../session';

const SCAN_CHUNK = 1 << 20;
const CRC_POLYNOMIAL = 0x04c11db7;

/** An address, and the space and thread that its suffix names. */
interface Place {
  readonly at: bigint;
  readonly space?: number;
  readonly thread?: ThreadId;
}

const space: Field<number | undefined> = optional(
  ';address_space:',
  field('SPACE', address.pattern, (digits) => Number.parseInt(digits, 16)),
);

/** Space 0 is the default one. Any other must exist: it never falls back to default memory. */
function spacesOf({ target }: Session): AddressSpaces {
  if (!target.addressSpaces) throw new TargetError('refused', 'this target has no address spaces');
  return target.addressSpaces;
}

function read(session: Session, place: Place, size: number): Buffer {
  const { selection, target } = session;
  const thread = place.thread && selection.resolve(place.thread);
  checkReadLength(size);
  if (place.space) return spacesOf(session).read(place.space, thread, place.at, size);
  return target.memory.read(thread ? { pid: thread.pid, thread } : selection.viewpoint, place.at, size);
}

function write(session: Session, place: Place, size: number, bytes: Buffer): string {
  const { selection, target } = session;
  if (bytes.length !== size) throw new MalformedPacket('malformed packet: the data does not have the given length');
  const thread = place.thread && selection.resolve(place.thread);
  if (place.space) spacesOf(session).write(place.space, thread, place.at, bytes);
  else if (size > 0) target.memory.write(thread ? { pid: thread.pid, thread } : selection.viewpoint, place.at, bytes);
  return OK;
}

/** Visits a range in parts, each of which starts `overlap` bytes before the last one ended. */
function* parts(session: Session, start: bigint, size: number, overlap = 0): Iterable<[bigint, Buffer]> {
  for (let done = 0; done < size; done += SCAN_CHUNK) {
    const at = start + BigInt(done);
    const wanted = Math.min(SCAN_CHUNK + overlap, size - done);
    const bytes = read(session, { at }, wanted);
    yield [at, bytes];
    if (bytes.length < wanted) throw badAddress(at + BigInt(bytes.length));
  }
}

/** The protocol's CRC shifts the other way from zlib's. */
function crc(session: Session, start: bigint, size: number): number {
  const table = Int32Array.from({ length: 256 }, (_, byte) => {
    let value = byte << 24;
    for (let bit = 0; bit < 8; bit++) value = (value << 1) ^ (value < 0 ? CRC_POLYNOMIAL : 0);
    return value;
  });
  let value = -1;
  for (const [, bytes] of parts(session, start, size)) {
    for (const byte of bytes) value = (value << 8) ^ (table[(value >>> 24) ^ byte] as number);
  }
  return value >>> 0;
}

export const memoryPackets: Packet[] = [
  packet({
    syntax: wire`m${address},${length}${space}${threadSuffix}`,
    summary: 'Reads memory as hex. The reply is short where the memory ends.',
    run: (session, [at, size, id, thread]) => ({
      prefix: '',
      data: read(session, { at, space: id, thread }, size),
      asHex: true,
    }),
  }),
  packet({
    syntax: wire`x${address},${length}${space}${threadSuffix}`,
    summary: 'Reads memory as binary. After the probe `x0,0` of an older lldb, replies have no `b` in front.',
    advertises: 'binary-upload+',
    run(session, [at, size, id, thread]) {
      const { options } = session;
      if (size === 0 && options.profile.probesBinaryReads) {
        options.marksBinaryReplies = false;
        return OK;
      }
      return {
        prefix: options.marksBinaryReplies ? 'b' : '',
        data: read(session, { at, space: id, thread }, size),
        asHex: false,
      };
    },
  }),
  packet({
    syntax: wire`M${address},${length}:${hexBytes}${space}${threadSuffix}`,
    summary: 'Writes memory from hex.',
    actsOnProgram: true,
    run: (session, [at, size, bytes, id, thread]) => write(session, { at, space: id, thread }, size, bytes),
  }),
  packet({
    syntax: wire`X${address},${length}:${binary}`,
    summary: 'Writes memory from binary.',
    actsOnProgram: true,
    run: (session, [at, size, bytes]) => write(session, { at }, size, bytes),
  }),
  packet({
    syntax: wire`MultiMemRead:ranges:${{ ...list(',', address), label: 'ADDRESS,LENGTH,...', pattern: '[^;]+' }};`,
    summary: 'Reads several ranges. One that cannot be read comes back empty.',
    advertises: ({ profile }) => [profile.knowsLldbExtensions && 'MultiMemRead+'],
    run(session, [numbers]) {
      if (numbers.length % 2) throw new MalformedPacket('malformed packet: a range has no length');
      const sizes = numbers.filter((_, i) => i % 2).map(Number);
      checkReadLength(sizes.reduce((sum, size) => sum + size));
      const results = sizes.map((size, i) => {
        try {
          return Buffer.from(read(session, { at: numbers[2 * i] as bigint }, size));
        } catch (error) {
          if (error instanceof TargetError) return Buffer.alloc(0);
          throw error;
        }
      });
      return {
        prefix: `${results.map((bytes) => hex(bytes.length)).join()};`,
        data: Buffer.concat(results),
        asHex: false,
      };
    },
  }),
  packet({
    syntax: wire`qSearch:memory:${address};${length};${binary}`,
    summary: 'Finds bytes in a range.',
    run(session, [start, size, pattern]) {
      if (pattern.length === 0) throw new MalformedPacket('malformed packet: nothing to search for');
      for (const [at, bytes] of parts(session, start, size, pattern.length - 1)) {
        const index = bytes.indexOf(pattern);
        if (index >= 0) return `1,${hex(at + BigInt(index))}`;
      }
      return '0';
    },
  }),
  packet({
    syntax: wire`qCRC:${address},${length}`,
    summary: 'The checksum of a range, for `compare-sections`.',
    run: (session, [start, size]) => `C${hex(crc(session, start, size))}`,
  }),
  packet({
    syntax: wire`qMemoryRegionInfo${optional(':', address)}`,
    summary: 'Describes the mapping, or the gap, at an address.',
    run({ target, selection }, [at]) {
      if (at === undefined) return OK;
      const { start, end, permissions, name } = target.memory.region(selection.pid, at);
      const size = end - start - (end >> 64n);
      return keyValues({
        start: hex(start),
        size: hex(size),
        permissions: permissions || undefined,
        name: name && textToHex(name),
      });
    },
  }),
  packet({
    syntax: wire`_M${named('SIZE', hexNumber)},${field('PERMISSIONS', '[rwx]*', String)}`,
    summary: 'Maps memory in the program.',
    needs: 'allocator',
    run: ({ selection }, [size, permissions], allocator) => hex(allocator.allocate(selection.pid, size, permissions)),
  }),
  packet({
    syntax: wire`_m${address}`,
    summary: 'Unmaps it.',
    needs: 'allocator',
    run({ selection }, [at], allocator) {
      allocator.free(selection.pid, at);
      return OK;
    },
  }),
];
