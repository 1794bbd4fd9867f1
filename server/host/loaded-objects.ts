// Finds symbols in a process's program and libraries, and watches for libraries that come later.

import { basename } from 'node:path';
import { AT, auxvEntry } from '../../debuginfo/auxv';
import { type ElfSymbol, STB, STT } from '../../debuginfo/elf-format';
import { TargetError } from '../target/errors';
import type { ProgramObjects } from '../target/host';
import type { Library } from '../target/target';
import type { HostProcess } from './host-process';
import { isConsistent, listLibraries, loaderBreakpoint, programLayout, readAuxv, rendezvousPointer } from './link-map';
import { pathToMappedFile } from './mapped-files';
import { type LoadedObject, ObjectFiles } from './object-files';

/** `libcuda.so` names `libcuda.so.1` too. */
function hasName(path: string, library: string): boolean {
  const name = basename(path);
  return name === library || name.startsWith(`${library}.`);
}

const keyOf = ({ linkMap, dynamic, path }: Library): string => `${linkMap} ${dynamic} ${path}`;

export class LoadedObjects implements ProgramObjects {
  private readonly lookups = new Map<string, ElfSymbol | undefined>();
  private readonly files: ObjectFiles;
  private readonly program: LoadedObject;
  private loader?: LoadedObject;
  /** While the dynamic loader reports its changes to us, its list need not be read again until the next one. */
  private isWatching = false;
  private known?: Library[];
  /** The list before the one change since. What it has at the same place is still the same library. */
  private previous?: Library[];

  /** By `keyOf`, the libraries whose paths led elsewhere when the client first asked. */
  private moved?: Map<string, Library>;

  constructor(private readonly process: HostProcess) {
    this.files = new ObjectFiles(process);
    this.program = { path: '', bias: programLayout(process).bias };
  }

  libraries(): Library[] {
    const libraries = this.known ?? listLibraries(this.process, this.rendezvous(), this.previous);
    if (this.isWatching && libraries.length > 0) this.known = libraries;
    return libraries;
  }

  /** As `libraries`, with paths that lead to the files in memory. A client takes a new path for a new library. */
  librariesForClient(): Library[] {
    const libraries = this.libraries();
    this.moved ??= new Map(
      libraries.flatMap((library) => {
        const path = pathToMappedFile(this.process, library);
        return path === library.path ? [] : [[keyOf(library), { ...library, path }]];
      }),
    );
    return this.moved.size === 0 ? libraries : libraries.map((library) => this.moved?.get(keyOf(library)) ?? library);
  }

  list(): LoadedObject[] {
    return [this.program, ...this.libraries().filter(({ path }) => path !== '')];
  }

  inspect<T>(object: LoadedObject, name: string, look: (fd: number) => T): T | undefined {
    return this.files.use(object, name, (_, fd) => look(fd));
  }

  /** For a new client. */
  forgetMoves(): void {
    this.moved = undefined;
  }

  /** The program is always searched, since it may have the library linked in. */
  findSymbol(name: string, library?: string): bigint | undefined {
    // A library's variable that the program names is copied there, and the library's own is dead.
    const own = this.symbolIn(this.program, name);
    if (own?.type === STT.object && own.binding === STB.global) return this.findIn(this.program, name);
    const candidates = this.libraries().filter(({ path }) => path !== '' && (!library || hasName(path, library)));
    for (const object of [...(library ? candidates : []), this.program, ...(library ? [] : candidates)]) {
      const address = this.findIn(object, name);
      if (address !== undefined) return address;
    }
    return undefined;
  }

  usesLibrary(library: string): boolean {
    const needed = this.files.use(this.program, library, (elf) => elf.neededLibraries()) ?? [];
    return [...needed, ...this.libraries().map(({ path }) => path)].some((path) => hasName(path, library));
  }

  watch(changed: () => void): () => void {
    const rendezvous = this.rendezvous();
    const address = (rendezvous && loaderBreakpoint(this.process, rendezvous)) || this.findInLoader('_dl_debug_state');
    if (!address) return () => {};
    const remove = this.process.memory.addHook(address, () => {
      if (this.isWatching) this.previous = this.known;
      this.known = undefined;
      this.isWatching = isConsistent(this.process, this.rendezvous());
      if (this.isWatching) changed();
      return undefined;
    });
    return () => {
      this.forgetLibraries();
      remove();
    };
  }

  /** For when the loader may change its list without our hearing of it. */
  forgetLibraries(): void {
    this.known = this.previous = undefined;
    this.isWatching = false;
  }

  private rendezvous(): bigint {
    try {
      const pointer = rendezvousPointer(this.process);
      const address = pointer === undefined ? 0n : this.process.reader.word(pointer);
      // Before the loader has filled in the pointer, or when the loader itself is the program.
      return address || (this.findInLoader('_r_debug') ?? 0n);
    } catch (error) {
      // A process loses its memory before its exit is reported. That must not fail a request about another.
      if (error instanceof TargetError) return 0n;
      throw error;
    }
  }

  private findInLoader(name: string): bigint | undefined {
    if (!this.loader) {
      const base = auxvEntry(readAuxv(this.process), AT.interpreterBase);
      this.loader = base ? { path: this.process.region(base).name ?? '', bias: base } : this.program;
    }
    return this.findIn(this.loader, name);
  }

  private findIn(object: LoadedObject, name: string): bigint | undefined {
    const symbol = this.symbolIn(object, name);
    return symbol && BigInt.asUintN(64, symbol.value + object.bias);
  }

  private symbolIn(object: LoadedObject, name: string): ElfSymbol | undefined {
    const key = `${object.bias} ${name} ${object.path}`;
    if (!this.lookups.has(key))
      this.lookups.set(
        key,
        this.files.use(object, name, (elf) => elf.findSymbol(name)),
      );
    return this.lookups.get(key);
  }
}
