import { closeSync, constants, fstatSync, openSync } from 'node:fs';
import { basename } from 'node:path';
import { fileSource } from '../../debuginfo/elf-file';

export type CodeObjectUri =
  | { readonly kind: 'file'; readonly path: string; readonly offset: bigint; readonly size?: number }
  | { readonly kind: 'memory'; readonly offset: bigint; readonly size: number };

const MAX_SIZE = 2n ** 30n;
const TOO_LARGE = 'it is larger than 1 GiB';

function parseCNumber(text: string): bigint {
  if (/^0[0-7]+$/.test(text)) return BigInt(`0o${text}`);
  if (/^(0x[\da-f]+|[1-9]\d*|0)$/i.test(text)) return BigInt(text);
  throw new Error(`"${text}" is not a number`);
}

export function parseUri(uri: string): CodeObjectUri {
  const [, scheme, path = '', query = ''] = /^(file|memory):\/\/([^#?]*)(?:[#?](.*))?$/i.exec(uri) ?? [];
  if (!scheme) throw new Error('it is neither a file nor memory');
  const fields = new URLSearchParams(query);
  const [offset, size] = [parseCNumber(fields.get('offset') ?? '0'), parseCNumber(fields.get('size') ?? '0')];
  if (size > MAX_SIZE) throw new Error(TOO_LARGE);
  if (scheme.toLowerCase() === 'file') {
    return { kind: 'file', path: decodeURIComponent(path), offset, size: Number(size) || undefined };
  }
  if (size === 0n) throw new Error('it has no size');
  return { kind: 'memory', offset, size: Number(size) };
}

export function fetchImage(
  uri: CodeObjectUri,
  readMemory: (address: bigint, length: number) => Buffer,
): { name: string; image: Buffer } {
  const where = `0x${uri.offset.toString(16)}`;
  if (uri.kind === 'memory') return { name: `image at ${where}`, image: readMemory(uri.offset, uri.size) };
  // The path comes from the program or its core file, and opening a pipe would wait for a writer.
  const fd = openSync(uri.path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const [file, offset] = [fstatSync(fd), Number(uri.offset)];
    const size = uri.size ?? file.size - offset;
    if (!file.isFile()) throw new Error('it is not a regular file');
    if (size > MAX_SIZE) throw new Error(TOO_LARGE);
    const image = fileSource(fd).read(offset, size);
    return { name: offset ? `${basename(uri.path)} at ${where}` : uri.path, image };
  } finally {
    closeSync(fd);
  }
}
