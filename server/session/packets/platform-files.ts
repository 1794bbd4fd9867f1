// The files of a platform, beyond what any connection can do with files.
import { createHash } from 'node:crypto';
import {
  chmodSync,
  closeSync,
  constants,
  fstatSync,
  openSync,
  readdirSync,
  readSync,
  statSync,
  symlinkSync,
} from 'node:fs';
import { constants as os } from 'node:os';
import { decodeOsText, encodeOsText } from '../../../bytes/os-text';
import { makeDirectories } from '../../../bytes/paths';
import { hex, textToHex } from '../../../protocol/encoding';
import { hexNumber, hexText, named, wire } from '../../../protocol/syntax';
import { errnoOf, TargetError } from '../../target/errors';
import type { Platform } from '../../target/platform';
import { TRIPLE } from '../../target/x86-64-layout';
import { keyValues, OK, type Packet, packet } from '../packet';
import { filePacket, withFile } from './files';

const path = named('PATH', hexText);
const mode = named('MODE', hexNumber);
const FOR_READING = constants.O_NONBLOCK | constants.O_NOCTTY;
/** The start of an x86-64 ELF file, as latin1. */
const ELF_HEADER = /^\x7fELF.{14}>/s;

function md5Of(fd: number): Buffer {
  if (!fstatSync(fd).isFile()) throw Object.assign(new Error('not a regular file'), { code: 'EINVAL' });
  const [hash, part] = [createHash('md5'), Buffer.allocUnsafe(1 << 20)];
  for (let size = readSync(fd, part); size > 0; size = readSync(fd, part)) hash.update(part.subarray(0, size));
  return hash.digest();
}

function isProgramOrLibrary(fd: number): boolean {
  const header = Buffer.alloc(20);
  readSync(fd, header, 0, header.length, 0);
  return ELF_HEADER.test(header.toString('latin1'));
}

function unlessFileError<T>(attempt: () => T, instead: (code: string) => T): T {
  try {
    return attempt();
  } catch (error) {
    const code = errnoOf(error);
    if (!code) throw error;
    return instead(code);
  }
}

/** These two packets answer with Linux's own number. */
function errnoReply(change: () => unknown): string {
  const succeed = (): string => {
    change();
    return 'F0';
  };
  return unlessFileError(succeed, (code) => `F${hex(os.errno[code as keyof typeof os.errno] ?? os.errno.EINVAL)}`);
}

/** A directory ends in a slash. Hidden entries need their dot typed. */
function completions(platform: Platform, typed: string, onlyDirectories: boolean): string[] {
  const folder = typed.slice(0, typed.lastIndexOf('/') + 1);
  const start = typed.slice(folder.length);
  const isDirectory = (entry: string): boolean =>
    unlessFileError(
      () => statSync(platform.resolve(entry)).isDirectory(),
      () => false,
    );
  return unlessFileError(
    () => readdirSync(platform.resolve(folder), 'buffer'),
    () => [],
  )
    .map((name) => decodeOsText(name))
    .filter((name) => name.startsWith(start) && (start !== '' || !name.startsWith('.')))
    .flatMap((name) => (isDirectory(folder + name) ? `${folder}${name}/` : onlyDirectories ? [] : folder + name))
    .sort();
}

export const platformFilePackets: Packet[] = [
  packet({
    syntax: wire`QSetWorkingDir:${path}`,
    summary: "Sets the directory for this client's paths, commands and programs.",
    needs: 'platform',
    run(_, [directory], platform) {
      platform.changeDirectory(directory);
      return OK;
    },
  }),
  packet({
    syntax: wire`qGetWorkingDir`,
    summary: 'Gives that directory.',
    needs: 'platform',
    run: (_, __, { directory }) => textToHex(directory),
  }),
  packet({
    syntax: wire`qModuleInfo:${path};${named('TRIPLE', hexText)}`,
    summary: 'Gives the size of an ELF file, and its build id or else its MD5, by which lldb caches a copy.',
    needs: 'platform',
    run: (session, [name]) =>
      withFile(session, name, FOR_READING, (fd) => {
        if (!isProgramOrLibrary(fd)) throw new TargetError('refused', `${name} is no x86-64 ELF file`);
        const id = session.target.files.buildId(fd);
        return keyValues({
          [id ? 'uuid' : 'md5']: textToHex((id ?? md5Of(fd)).toString('hex')),
          triple: textToHex(TRIPLE),
          file_path: textToHex(name),
          file_offset: 0,
          file_size: hex(fstatSync(fd).size),
        });
      }),
  }),
  packet({
    syntax: wire`vFile:MD5:${path}`,
    summary: "Gives a file's MD5, as two little-endian words. lldb does not upload a file that is there already.",
    needs: 'platform',
    run(_, [name], platform) {
      const digest = (): string => {
        const fd = openSync(platform.resolve(name), FOR_READING);
        try {
          return md5Of(fd).swap64().toString('hex');
        } finally {
          closeSync(fd);
        }
      };
      return `F,${unlessFileError(digest, () => 'x')}`;
    },
  }),
  filePacket(
    wire`vFile:symlink:${named('TARGET', hexText)},${path}`,
    'Makes a symbolic link.',
    ({ target: { files } }, [destination, name]) => {
      files.withEntry(0, name, (entry) => symlinkSync(encodeOsText(destination), entry));
      return 0;
    },
  ),
  packet({
    syntax: wire`qPlatform_mkdir:${mode},${path}`,
    summary:
      'Makes a directory, and those above it. Mode 0, which lldb sends if none is given, leaves it to the umask.',
    needs: 'platform',
    run: (_, [bits, name], platform) =>
      errnoReply(() => makeDirectories(decodeOsText(platform.resolve(name)), bits & 0o7777 || undefined)),
  }),
  packet({
    syntax: wire`qPlatform_chmod:${mode},${path}`,
    summary: "Sets a file's permissions.",
    needs: 'platform',
    run: (_, [bits, name], platform) => errnoReply(() => chmodSync(platform.resolve(name), bits & 0o7777)),
  }),
  packet({
    syntax: wire`qPathComplete:${named('DIRECTORIES', hexNumber)},${path}`,
    summary: 'Completes a path. With 1, only directories count.',
    needs: 'platform',
    run: (_, [only, typed], platform) =>
      `M${completions(platform, typed, only === 1)
        .map(textToHex)
        .join()}`,
  }),
];
