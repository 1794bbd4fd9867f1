// Finds symbols in a process's program and libraries, and watches for libraries that come later.
import { closeSync, constants, openSync } from 'node:fs';
import { basename } from 'node:path';
import { AT, auxvEntry } from '../../debuginfo/auxv';
import { ElfFile, fileSource } from '../../debuginfo/elf-file';
import { PT } from '../../debuginfo/elf-format';
import { FormatError } from '../../debuginfo/errors';
import { errnoOf, TargetError } from '../target/errors';
import type { ProgramObjects } from '../target/host';
import type { Library } from '../target/target';
import { openAs } from './files';
import type { HostProcess } from './host-process';
import { isConsistent, listLibraries, loaderBreakpoint, programLayout, readAuxv, rendezvousPointer } from './link-map';

const COMPARED_BYTES = 1024;

interface LoadedObject {
  /** Empty for the program. */
  readonly path: string;
  readonly bias: bigint;
}

/** `libcuda.so` names `libcuda.so.1` too. */
function hasName(path: string, library: string): boolean {
  const name = basename(path);
  return name === library || name.startsWith(`${library}.`);
}

export class LoadedObjects implements ProgramObjects {
  private readonly lookups = new Map<string, bigint | undefined>();
  private readonly program: LoadedObject;
  /** While the dynamic loader reports its changes to us, its list need not be read again until the next one. */
  private isWatching = false;
  private known?: Library[];

  constructor(private readonly process: HostProcess) {
    this.program = { path: '', bias: programLayout(process).bias };
  }

  libraries(): Library[] {
    const libraries = this.known ?? listLibraries(this.process, this.rendezvous());
    if (this.isWatching && libraries.length > 0) this.known = libraries;
    return libraries;
  }

  /** The program is always searched, since it may have the library linked in. */
  findSymbol(name: string, library?: string): bigint | undefined {
    const candidates = this.libraries().filter(({ path }) => path !== '' && (!library || hasName(path, library)));
    for (const object of [...(library ? candidates : []), this.program, ...(library ? [] : candidates)]) {
      const address = this.findIn(object, name);
      if (address !== undefined) return address;
    }
    return undefined;
  }

  usesLibrary(library: string): boolean {
    const needed = this.withFile(this.program, (elf) => elf.neededLibraries()) ?? [];
    return [...needed, ...this.libraries().map(({ path }) => path)].some((path) => hasName(path, library));
  }

  watch(changed: () => void): () => void {
    const rendezvous = this.rendezvous();
    const address = (rendezvous && loaderBreakpoint(this.process, rendezvous)) || this.findInLoader('_dl_debug_state');
    if (!address) return () => {};
    const remove = this.process.memory.addHook(address, () => {
      this.known = undefined;
      this.isWatching = isConsistent(this.process, this.rendezvous());
      if (this.isWatching) changed();
      return undefined;
    });
    return () => {
      this.known = undefined;
      this.isWatching = false;
      remove();
    };
  }

  private rendezvous(): bigint {
    const pointer = rendezvousPointer(this.process);
    const address = pointer === undefined ? 0n : this.process.reader.word(pointer);
    // Before the loader has filled in the pointer, or when the loader itself is the program.
    return address || (this.findInLoader('_r_debug') ?? 0n);
  }

  private findInLoader(name: string): bigint | undefined {
    const base = auxvEntry(readAuxv(this.process), AT.interpreterBase);
    return this.findIn(base ? { path: this.process.region(base).name ?? '', bias: base } : this.program, name);
  }

  private findIn(object: LoadedObject, name: string): bigint | undefined {
    const key = `${object.bias} ${name} ${object.path}`;
    if (!this.lookups.has(key)) {
      const value = this.withFile(object, (elf) => elf.findSymbol(name)?.value);
      this.lookups.set(key, value === undefined ? undefined : BigInt.asUintN(64, value + object.bias));
    }
    return this.lookups.get(key);
  }

  /** Gives nothing for a file that is gone or damaged, or that is no longer the one in memory. */
  private withFile<T>(object: LoadedObject, use: (elf: ElfFile) => T): T | undefined {
    let fd: number | undefined;
    try {
      fd = this.open(object.path);
      const source = fileSource(fd);
      const elf = new ElfFile(source);
      const first = elf.segments().find((segment) => segment.type === PT.load);
      if (!first) return undefined;
      const size = Math.min(first.fileSize, COMPARED_BYTES);
      const mapped = this.process.reader.bytes(BigInt.asUintN(64, first.address + object.bias), size);
      return mapped.equals(source.read(first.offset, size)) ? use(elf) : undefined;
    } catch (error) {
      if (error instanceof FormatError || error instanceof TargetError || errnoOf(error)) return undefined;
      throw error;
    } finally {
      if (fd !== undefined) closeSync(fd);
    }
  }

  private open(path: string): number {
    if (path === '') return openSync(this.process.procFile('exe'), 'r');
    if (!path.startsWith('/')) return openSync(this.process.procFile(`cwd/${path}`), 'r');
    return openAs(this.process.pid, path, constants.O_RDONLY, 0);
  }
}
