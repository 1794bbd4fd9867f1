// LZ4's block format, in which nvcc compresses cubins before CUDA 13, and with `--compress-mode speed`.
import { ByteReader } from '../../../debuginfo/byte-reader';
import { FormatError } from '../../../debuginfo/errors';

const SHORTEST_MATCH = 4;

/** A block is a series of literal runs, each followed by a copy of earlier output, but for the last. */
export function unlz4(block: Buffer, size: number): Buffer {
  const [input, output] = [new ByteReader(block), Buffer.alloc(size)];
  const lengthFrom = (nibble: number): number => {
    let length = nibble;
    for (let more = nibble === 15 ? 255 : 0; more === 255; length += more) more = input.u8();
    return length;
  };
  let at = 0;
  while (at < size) {
    const token = input.u8();
    at += input.bytes(lengthFrom(token >> 4)).copy(output, at);
    if (input.atEnd) break;
    const distance = input.number(2);
    if (distance === 0 || distance > at) throw new FormatError('an LZ4 match starts outside the output');
    const end = Math.min(size, at + SHORTEST_MATCH + lengthFrom(token & 15));
    // Byte by byte, since a match may overlap what it makes.
    for (; at < end; at++) output[at] = output[at - distance] as number;
  }
  return output.subarray(0, at);
}
