// What nvcc puts into a host program: a fat binary for each source file, and a host function for each kernel.
import { ByteReader } from '../../../debuginfo/byte-reader';
import { MAX_SECTION_SIZE } from '../../../debuginfo/elf-file';
import type { ElfSymbol } from '../../../debuginfo/elf-format';
import { FormatError } from '../../../debuginfo/errors';
import { unzstd } from '../../../debuginfo/zstd/decoder';
import { unlz4 } from './lz4';
import { placeCubin } from './place';

const MAGIC = 0xba55ed50;
const [PTX, CUBIN] = [1, 2];
const ENTRY = { size: 64, headerSize: 4, paddedSize: 8, packedSize: 16, sm: 28, flags: 40, plainSize: 56 };
const FLAG = { lz4: 0x2000, zstd: 0x8000 };
const STUB = '__device_stub_';

interface Entry {
  readonly header: Buffer;
  readonly content: Buffer;
}

function unpack({ header, content }: Entry): Buffer {
  const flags = header.readUInt32LE(ENTRY.flags);
  const decompress = flags & FLAG.zstd ? unzstd : flags & FLAG.lz4 ? unlz4 : undefined;
  if (!decompress) return Buffer.from(content);
  const size = Number(header.readBigUInt64LE(ENTRY.plainSize));
  if (size > MAX_SECTION_SIZE) throw new FormatError('a cubin is larger than 1 GiB');
  try {
    return decompress(content.subarray(0, header.readUInt32LE(ENTRY.packedSize)), size);
  } catch (error) {
    throw new FormatError(`cannot decompress a cubin: ${(error as Error).message}`);
  }
}

/** Of each fat binary, the cubin for the newest GPU. One that has only PTX has none. */
export function* embeddedCubins(section: Buffer): Iterable<Buffer> {
  let [hasCubin, hasPtx] = [false, false];
  for (const reader = new ByteReader(section); !reader.atEnd; ) {
    const magic = reader.number(4);
    // Zeros align each one.
    if (magic === 0) continue;
    if (magic !== MAGIC) throw new FormatError('.nv_fatbin holds something other than fat binaries');
    const [_version, _headerSize, size] = [reader.number(2), reader.number(2), reader.number(8)];
    const entries: Entry[] = [];
    for (const body = reader.take(size); !body.atEnd; ) {
      const header = body.bytes(ENTRY.size);
      body.skip(header.readUInt32LE(ENTRY.headerSize) - ENTRY.size);
      const content = body.bytes(Number(header.readBigUInt64LE(ENTRY.paddedSize)));
      if (header.readUInt16LE() === CUBIN) entries.push({ header, content });
      hasPtx ||= header.readUInt16LE() === PTX;
    }
    const [newest] = entries.sort((a, b) => b.header.readUInt32LE(ENTRY.sm) - a.header.readUInt32LE(ENTRY.sm));
    hasCubin ||= newest !== undefined;
    if (newest) yield placeCubin(unpack(newest));
  }
  if (hasPtx && !hasCubin) throw new FormatError('it has only PTX, which the driver has yet to compile');
}

/** Without the `L` of a static function, which only the host's name has. */
const comparable = (mangled: string): string => mangled.replace(/L(?=\d)/g, '');

/** The host function has the kernel's name and lines, and calls one that has the kernel's mangled name within its own. */
export function launchStubs(functions: readonly ElfSymbol[]): ElfSymbol[] {
  const kernels = new Set<string>();
  const plainNames = new Set<string>();
  const defined = new Set(functions.map(({ name }) => comparable(name)));
  for (const { name } of functions) {
    const [prefix = '', length] = new RegExp(`^_ZL?(\\d+)${STUB}`).exec(name) ?? [];
    if (!length) continue;
    const kernel = name.slice(prefix.length, prefix.length - STUB.length + Number(length));
    kernels.add(comparable(kernel));
    if (defined.has(comparable(kernel))) continue;
    // It is mangled there even if it is `extern "C"`.
    const [start = '', size] = /^_Z(\d+)/.exec(kernel) ?? [];
    if (size) plainNames.add(kernel.slice(start.length, start.length + Number(size)));
  }
  const isKernel = (name: string): boolean => kernels.has(comparable(name)) || plainNames.has(name);
  return functions.filter(({ name }) => isKernel(name) || name.includes(`__wrapper${STUB}`));
}
