// Finds the programs and libraries that a dumped process had mapped, and makes sure that they are the same builds.
import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { basename, join } from 'node:path';
import { encodeOsText } from '../../../../bytes/os-text';
import { absolutePath } from '../../../../bytes/paths';
import type { Range } from '../../../../debuginfo/dwarf/model';
import { bufferSource, buildIdOf, ElfFile, fileSource } from '../../../../debuginfo/elf-file';
import { MAGIC } from '../../../../debuginfo/elf-format';
import { unlessDamaged } from '../../../../debuginfo/errors';
import { RangeTable } from '../../../../debuginfo/range-table';
import { DELETED_SUFFIX } from '../../../linux/mappings';
import { TargetError, unlessSystemRefuses } from '../../../target/errors';
import { type CoreFileMapping, PAGE } from '../format/linux-notes';
import type { DumpedProcess } from './dumped-process';

/** Makes a path that leads to no file, so that a client does not take another build's symbols. */
const MISSING_SUFFIX = ' (not found)';

interface MappedFile {
  readonly name: string;
  /** Its first page, where the core has that. */
  readonly header: Buffer;
  /** Set at the first search. */
  found?: { readonly path?: string; readonly otherBuild?: string };
}

type Verdict = 'same' | 'other' | 'absent';

const idIn = (header: Buffer): Buffer | undefined => unlessDamaged(() => buildIdOf(new ElfFile(bufferSource(header))));

export function withFile<T>(path: string, use: (fd: number) => T): T | undefined {
  return unlessSystemRefuses(() => {
    const fd = openSync(encodeOsText(path), constants.O_NONBLOCK | constants.O_NOCTTY);
    try {
      return fstatSync(fd).isFile() ? use(fd) : undefined;
    } finally {
      closeSync(fd);
    }
  });
}

function readFrom(fd: number, offset: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);
  return bytes.subarray(0, Number.isSafeInteger(offset) ? readSync(fd, bytes, 0, length, offset) : 0);
}

/** By build id, or without one by the first page. Of a file whose header the core lacks, nothing can be checked. */
function compare({ header }: MappedFile, path: string): Verdict {
  const verdict = withFile(path, (fd): Verdict => {
    const [id, start] = [idIn(header), readFrom(fd, 0, PAGE)];
    if (!start.subarray(0, MAGIC.length).equals(MAGIC)) return 'absent';
    const isSame = id
      ? unlessDamaged(() => buildIdOf(new ElfFile(fileSource(fd))))?.equals(id)
      : header.subarray(0, start.length).equals(start.subarray(0, header.length));
    return isSame ? 'same' : 'other';
  });
  return verdict ?? 'absent';
}

export class MappedFiles {
  private readonly parts: RangeTable<CoreFileMapping & Range & { readonly file: MappedFile }>;

  constructor(
    { files, memory }: DumpedProcess,
    private readonly sysroot: string | undefined,
  ) {
    const byName = new Map<string, MappedFile>();
    for (const { name, start, fileOffset } of files) {
      if (!byName.get(name)?.header.length)
        byName.set(name, { name, header: fileOffset === 0 ? memory.readAvailable(start, PAGE) : Buffer.alloc(0) });
    }
    this.parts = new RangeTable(files.map((part) => ({ ...part, file: byName.get(part.name) as MappedFile })));
  }

  /** For `--exe`. */
  assign(address: bigint, path: string): void {
    const file = this.parts.at(address)?.file;
    const verdict = compare(file ?? { name: path, header: Buffer.alloc(0) }, path);
    if (verdict === 'absent') throw new TargetError('refused', `${path} is no program that can be read`);
    if (verdict === 'other')
      throw new TargetError('refused', `${path} is another build than the dumped ${this.describe(file as MappedFile)}`);
    if (file) file.found = { path: absolutePath(path) };
  }

  /** Of the file that is mapped at the address. `listed` is the dynamic loader's path for it. */
  pathAt(address: bigint, listed?: string): string | undefined {
    const file = this.parts.at(address)?.file;
    return file && this.search(file, listed);
  }

  /** As `pathAt`, for a client. Without a file there, as for the vDSO, it is `listed`. */
  shownPath(address: bigint, listed: string): string {
    return this.parts.at(address) ? (this.pathAt(address, listed) ?? listed + MISSING_SUFFIX) : listed;
  }

  /** For a file that a vendor's runtime has named. One that was read and not mapped cannot be checked. */
  findFile(name: string): string {
    const file = this.parts.all().find((part) => part.name === name)?.file ?? { name, header: Buffer.alloc(0) };
    const path = this.search(file);
    if (path) return path;
    throw new Error(this.problemOf(file));
  }

  /** A line for each file that has been searched for in vain. */
  problems(): string[] {
    const lost = new Set(this.parts.all().flatMap(({ file }) => (file.found && !file.found.path ? file : [])));
    return [...lost].map((file) => this.problemOf(file));
  }

  /** What a core leaves to the file. Short or empty where there is none. */
  read(address: bigint, length: number): Buffer {
    const part = this.parts.at(address);
    const path = part && this.search(part.file);
    if (!part || !path) return Buffer.alloc(0);
    const [offset, size] = [
      part.fileOffset + Number(address - part.start),
      Math.min(length, Number(part.end - address)),
    ];
    return withFile(path, (fd) => readFrom(fd, offset, size)) ?? Buffer.alloc(0);
  }

  private problemOf(file: MappedFile): string {
    const other = file.found?.otherBuild;
    return `cannot find ${this.describe(file)}${other ? `: ${other} is another build` : ''}`;
  }

  private describe({ name, header }: MappedFile): string {
    const id = idIn(header);
    return `${name}${id ? ` (build id ${id.toString('hex')})` : ''}`;
  }

  private search(file: MappedFile, listed?: string): string | undefined {
    if (file.found?.path || (file.found && !listed)) return file.found.path;
    const { sysroot } = this;
    const own = file.name.endsWith(DELETED_SUFFIX) ? file.name.slice(0, -DELETED_SUFFIX.length) : file.name;
    const names = listed ? [listed, own] : [own];
    const paths = names.filter((name) => name.startsWith('/'));
    const moved = sysroot ? [...paths, ...names.map((name) => basename(name))].map((name) => join(sysroot, name)) : [];
    file.found = {};
    for (const path of [...moved, ...paths].map((each) => absolutePath(each))) {
      const verdict = compare(file, path);
      if (verdict === 'other') file.found = { otherBuild: path };
      if (verdict !== 'same') continue;
      file.found = { path };
      break;
    }
    return file.found.path;
  }
}
