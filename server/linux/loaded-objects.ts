// Finds symbols in a process's program and libraries.

import { basename } from 'node:path';
import { AT, auxvEntry } from '../../debuginfo/auxv';
import { type ElfSymbol, STB, STT } from '../../debuginfo/elf-format';
import { TargetError } from '../target/errors';
import type { Library } from '../target/target';
import { type Layout, listLibraries, programLayout, rendezvousPointer } from './link-map';
import { type LoadedObject, ObjectFiles, type ProcessImage } from './object-files';

/** `libcuda.so` names `libcuda.so.1` too. */
function hasName(path: string, library: string): boolean {
  if (!path.includes(library)) return false;
  const name = basename(path);
  return name === library || name.startsWith(`${library}.`);
}

export class LoadedObjects {
  private readonly lookups = new Map<string, ElfSymbol | undefined>();
  private readonly files: ObjectFiles;
  private readonly layout: Layout;
  private readonly program: LoadedObject;
  private loader?: LoadedObject;
  private pointer?: { readonly address: bigint | undefined };

  constructor(private readonly image: ProcessImage) {
    this.files = new ObjectFiles(image);
    this.layout = programLayout(image.reader, image.auxv());
    this.program = { path: '', bias: this.layout.bias };
  }

  libraries(): Library[] {
    return listLibraries(this.image.reader, this.rendezvous());
  }

  /** The address of the program's pointer to `r_debug`. */
  rendezvousPointer(): bigint | undefined {
    this.pointer ??= { address: rendezvousPointer(this.image.reader, this.layout) };
    return this.pointer.address;
  }

  list(): LoadedObject[] {
    return [this.program, ...this.libraries().filter(({ path }) => path !== '')];
  }

  inspect<T>(object: LoadedObject, name: string, look: (fd: number) => T): T | undefined {
    return this.files.use(object, name, (_, fd) => look(fd));
  }

  inspectDebugFile<T>(object: LoadedObject, look: (fd: number) => T): T | undefined {
    return this.files.useDebugFile(object, look);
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

  protected rendezvous(): bigint {
    try {
      const pointer = this.rendezvousPointer();
      const address = pointer === undefined ? 0n : this.image.reader.word(pointer);
      // Before the loader has filled in the pointer, or when the loader itself is the program.
      return address || (this.findInLoader('_r_debug') ?? 0n);
    } catch (error) {
      // A process loses its memory before its exit is reported. That must not fail a request about another.
      if (error instanceof TargetError) return 0n;
      throw error;
    }
  }

  protected findInLoader(name: string): bigint | undefined {
    if (!this.loader) {
      const base = auxvEntry(this.image.auxv(), AT.interpreterBase);
      this.loader = base ? { path: this.image.region(base).name ?? '', bias: base } : this.program;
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
