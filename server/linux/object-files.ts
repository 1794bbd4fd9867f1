// The files of a process's program and libraries. Lookups come in runs, so each stays open and parsed until the run is over.

import { closeSync, fstatSync, readlinkSync } from 'node:fs';
import { decodeOsText } from '../../bytes/os-text';
import { ElfFile, fileSource } from '../../debuginfo/elf-file';
import { PT } from '../../debuginfo/elf-format';
import { FormatError } from '../../debuginfo/errors';
import { native } from '../../native/host-addon';
import { errnoOf, TargetError } from '../target/errors';
import type { MemoryReader } from '../target/memory-reader';
import { soon } from '../target/soon';
import type { MemoryRegion } from '../target/target';
import { debugFilesOf, openElfFiles } from './stacks/debug-files';

const COMPARED_BYTES = 1024;
const MAX_OPEN_FILES = 16;
/** A file that fits here is searched sooner than it is parsed. */
const smallFile = Buffer.allocUnsafeSlow(128 << 10);

export interface LoadedObject {
  /** Empty for the program. */
  readonly path: string;
  readonly bias: bigint;
  /** An address in it. */
  readonly dynamic?: bigint;
}

/** A process, live or dumped. */
export interface ProcessImage {
  readonly reader: MemoryReader;
  auxv(): Buffer;
  region(address: bigint): MemoryRegion;
  /** Returns a descriptor, or throws one of Node's errors. */
  open(object: LoadedObject): number;
  /** Ways to open a file by its path, the surest first. Each is as `open`. */
  openers(path: string): readonly (() => number)[];
}

interface OpenFile {
  readonly fd: number;
  readonly isSmall: boolean;
  elf?: ElfFile;
}

export class ObjectFiles {
  private readonly files = new Map<string, OpenFile>();

  constructor(private readonly image: ProcessImage) {}

  /**
   * `look` searches the file for `name`. Gives nothing for a file that is gone or damaged, or that is no longer the one
   * in memory.
   */
  use<T>(object: LoadedObject, name: string, look: (elf: ElfFile, fd: number) => T): T | undefined {
    try {
      const file = this.open(object);
      const size = file.isSmall ? native.readAt(file.fd, smallFile, 0n) : 0;
      if (size > 0 && !smallFile.subarray(0, size).includes(name)) return undefined;
      file.elf ??= this.parse(file.fd, object.bias);
      return file.elf && look(file.elf, file.fd);
    } catch (error) {
      if (error instanceof FormatError || error instanceof TargetError || errnoOf(error)) return undefined;
      throw error;
    }
  }

  useDebugFile<T>(object: LoadedObject, look: (fd: number) => T): T | undefined {
    const descriptors: number[] = [];
    try {
      const debugFile = this.use(object, '', (elf, fd) => {
        const path = decodeOsText(readlinkSync(`/proc/self/fd/${fd}`, 'buffer'));
        return debugFilesOf(elf, path, (each) => openElfFiles(this.image.openers(each), descriptors)).separate();
      });
      // The search ends with the file that it finds.
      return debugFile && look(descriptors.at(-1) as number);
    } finally {
      for (const fd of descriptors) closeSync(fd);
    }
  }

  private parse(fd: number, bias: bigint): ElfFile | undefined {
    const source = fileSource(fd);
    const elf = new ElfFile(source);
    const first = elf.segments().find((segment) => segment.type === PT.load);
    if (!first) return undefined;
    const size = Math.min(first.fileSize, COMPARED_BYTES);
    const mapped = this.image.reader.bytes(BigInt.asUintN(64, first.address + bias), size);
    return mapped.equals(source.read(first.offset, size)) ? elf : undefined;
  }

  private open(object: LoadedObject): OpenFile {
    const key = `${object.bias} ${object.path}`;
    let file = this.files.get(key);
    if (file) return file;
    if (this.files.size === MAX_OPEN_FILES) this.closeAll();
    const fd = this.image.open(object);
    file = { fd, isSmall: fstatSync(fd).size <= smallFile.length };
    if (this.files.set(key, file).size === 1) soon(() => this.closeAll());
    return file;
  }

  private closeAll(): void {
    for (const { fd } of this.files.values()) closeSync(fd);
    this.files.clear();
  }
}
