// The code objects that clang embeds in a HIP program: one bundle for each source file, with an entry for each GPU.
import { inflateSync } from 'node:zlib';
import { ByteReader } from '../../debuginfo/byte-reader';
import { MAX_SECTION_SIZE } from '../../debuginfo/elf-file';
import { MAGIC } from '../../debuginfo/elf-format';
import { FormatError } from '../../debuginfo/errors';
import { unzstd } from '../../debuginfo/zstd/decoder';

export const BUNDLE_SECTION = '.hip_fatbin';
const PLAIN = '__CLANG_OFFLOAD_BUNDLE__';
/** With `--offload-compress`. */
const COMPRESSED = 'CCOB';
const ZLIB = 0;

interface Bundle {
  readonly images: Buffer[];
  readonly size: number;
}

function readPlain(bytes: Buffer): Bundle {
  const reader = new ByteReader(bytes, PLAIN.length);
  const images: Buffer[] = [];
  let end = 0;
  for (let count = reader.number(8); count > 0; count--) {
    const [offset, size] = [reader.number(8), reader.number(8)];
    reader.skip(reader.number(8));
    const image = new ByteReader(bytes, offset).bytes(size);
    // The others are the host's empty entry, and bitcode or SPIR-V that the runtime compiles.
    if (image.subarray(0, MAGIC.length).equals(MAGIC)) images.push(image);
    end = Math.max(end, offset + size);
  }
  return { images, size: Math.max(end, reader.position) };
}

function readCompressed(bytes: Buffer): Bundle {
  const reader = new ByteReader(bytes, COMPRESSED.length);
  const [version, method] = [reader.number(2), reader.number(2)];
  if (version !== 2 && version !== 3) throw new FormatError(`a compressed bundle has the unknown version ${version}`);
  const width = version === 2 ? 4 : 8;
  const [size, plainSize, _hash] = [reader.number(width), reader.number(width), reader.bytes(8)];
  if (size < reader.position || plainSize > MAX_SECTION_SIZE) throw new FormatError('a bundle has an impossible size');
  const data = reader.bytes(size - reader.position);
  try {
    const plain = method === ZLIB ? inflateSync(data, { maxOutputLength: plainSize || 1 }) : unzstd(data, plainSize);
    return { images: readPlain(plain).images, size };
  } catch (error) {
    throw new FormatError(`cannot decompress a bundle: ${(error as Error).message}`);
  }
}

/** For each bundle of the section, its code objects. */
export function* readBundles(section: Buffer): Iterable<Buffer[]> {
  for (let at = 0; at < section.length; ) {
    const start = section[at] === 0 ? '' : section.toString('latin1', at, at + PLAIN.length);
    const read = start === PLAIN ? readPlain : start.startsWith(COMPRESSED) ? readCompressed : undefined;
    if (start && !read) throw new FormatError(`${BUNDLE_SECTION} holds something other than bundles`);
    const bundle = read?.(section.subarray(at));
    if (bundle) yield bundle.images;
    // Zeros align each bundle.
    at += bundle?.size ?? 1;
  }
}
