// Finds separate debug information where gdb looks for it: by build id, and by the name in `.gnu_debuglink`.
import { closeSync, fstatSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { gzipSync } from 'node:zlib';
import { decodeOsText } from '../../../bytes/os-text';
import { type ByteSource, buildIdOf, ElfFile, fileSource } from '../../../debuginfo/elf-file';
import { unlessDamaged } from '../../../debuginfo/errors';
import type { DebugFiles } from '../../../debuginfo/host-image';
import { unlessSystemRefuses } from '../../target/errors';

const DEBUG_DIRECTORY = '/usr/lib/debug';

export interface OpenElf {
  readonly elf: ElfFile;
  readonly source: ByteSource;
  readonly size: number;
}

/** Every ELF file that the path may mean, as in the job's root and in ours. */
export type Opener = (path: string) => Iterable<OpenElf>;

/** The caller closes what this adds to `descriptors`. */
export function* openElfFiles(
  openers: readonly (() => number)[],
  descriptors: number[],
  isRight = (_: OpenElf): boolean => true,
): Iterable<OpenElf> {
  for (const open of openers) {
    const fd = unlessSystemRefuses(open);
    if (fd === undefined) continue;
    const source = fileSource(fd);
    const elf = unlessDamaged(() => new ElfFile(source));
    const file = elf && { elf, source, size: fstatSync(fd).size };
    if (file && isRight(file)) {
      descriptors.push(fd);
      yield file;
    } else closeSync(fd);
  }
}

function pathOfId(id: Buffer): string {
  return `${DEBUG_DIRECTORY}/.build-id/${id.toString('hex', 0, 1)}/${id.toString('hex', 1)}.debug`;
}

/** A link's section holds a name, and after it what the file is checked by. */
function readLink(elf: ElfFile, section: string): { name: string; rest: Buffer } | undefined {
  const bytes = unlessDamaged(() => elf.data(elf.section(section)));
  const end = bytes?.indexOf(0) ?? -1;
  return bytes && end > 0 ? { name: decodeOsText(bytes.subarray(0, end)), rest: bytes.subarray(end + 1) } : undefined;
}

/** A gzip stream ends with the CRC-32 of its data, and its size. */
function crc32({ source, size }: OpenElf): Buffer {
  return gzipSync(source.read(0, size), { level: 0 }).subarray(-8, -4);
}

export function debugFilesOf(elf: ElfFile, path: string, open: Opener): DebugFiles {
  let directory = dirname(path);
  const find = (paths: readonly string[], isRight: (file: OpenElf) => boolean | undefined): ElfFile | undefined => {
    for (const each of paths) {
      for (const file of open(each)) {
        if (!unlessDamaged(() => isRight(file))) continue;
        directory = dirname(each);
        return file.elf;
      }
    }
    return undefined;
  };
  return {
    separate() {
      const [id, link] = [buildIdOf(elf), readLink(elf, '.gnu_debuglink')];
      const places = [directory, `${directory}/.debug`, `${DEBUG_DIRECTORY}${directory}`];
      const paths = [...(id ? [pathOfId(id)] : []), ...(link ? places.map((place) => `${place}/${link.name}`) : [])];
      return find(paths, (file) =>
        id ? buildIdOf(file.elf)?.equals(id) : link?.rest.subarray(-4).equals(crc32(file)),
      );
    },
    supplement(file) {
      const link = readLink(file, '.gnu_debugaltlink');
      const paths = link ? [resolve(directory, link.name), pathOfId(link.rest)] : [];
      return find(paths, (each) => link && buildIdOf(each.elf)?.equals(link.rest));
    },
  };
}
