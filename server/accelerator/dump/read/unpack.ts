import { spawnSync } from 'node:child_process';
import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { encodeOsText } from '../../../../bytes/os-text';
import { FormatError } from '../../../../debuginfo/errors';

const O_TMPFILE = 0x410000;
/** By the first bytes of what they write. */
const COMPRESSORS: Readonly<Record<string, readonly string[]>> = {
  '1f8b': ['gzip'],
  '28b52ffd': ['zstd', '--sparse', '--long=31'],
  fd377a58: ['xz'],
};

/** Returns a descriptor. A dump is read at random, so one that is compressed is first unpacked into a nameless file. */
export function openUnpacked(path: string, say: (line: string) => void, warn: (message: string) => void): number {
  // Opening a FIFO must not wait for a writer.
  const fd = openSync(encodeOsText(path), constants.O_NONBLOCK | constants.O_NOCTTY);
  if (!fstatSync(fd).isFile()) throw new FormatError('it is not a regular file');
  const start = Buffer.alloc(4);
  readSync(fd, start, 0, start.length, 0);
  const [program, ...options] =
    Object.entries(COMPRESSORS).find(([hex]) => start.toString('hex').startsWith(hex))?.[1] ?? [];
  if (!program) return fd;
  say(`Unpacking ${path} into ${tmpdir()}...`);
  const unpacked = openSync(tmpdir(), O_TMPFILE | constants.O_RDWR, 0o600);
  const { error, status, stderr } = spawnSync(program, ['-dc', ...options], { stdio: [fd, unpacked, 'pipe'] });
  closeSync(fd);
  if (error) throw new FormatError(`it is compressed, and ${program} cannot be run: ${error.message}`);
  if (status === 0) return unpacked;
  const cause = String(stderr).trim().replace(/\s+/g, ' ');
  // Other damage is noticed only after wrong bytes have been written.
  if (!/unexpected end|premature end/i.test(cause) || fstatSync(unpacked).size === 0)
    throw new FormatError(`it cannot be unpacked: ${cause}`);
  warn(`${path}: ${cause}`);
  return unpacked;
}
