// Modules that a client gets as one symbol file. Clients look at every file again for each one that they get, so
// thousands of small ones would take them minutes.
import { writeDebugInfo } from '../../../../debuginfo/dwarf/info-writer';
import type { Range } from '../../../../debuginfo/dwarf/model';
import { FormatError } from '../../../../debuginfo/errors';
import { type CachedImage, releaseIfOld } from '../../model/image-cache';
import type { LoadedModule } from '../../model/loaded-module';
import { DeferredFile } from '../deferred-file';
import { type ModulePart, partsOf } from '../module-parts';
import { translatePart } from '../module-translation';
import { type SymbolFileBytes, type SymbolFilePart, writeSymbolFile } from '../symbol-file';
import { padded, WINDOW, windowAddress } from '../windows';

export const MAX_GROUP = 128;
/** A file is written when the client asks for it, and clients wait only a few seconds for an answer. */
export const MAX_WEIGHT = 1 << 20;
/** gdb takes a file's DWARF whole, so one look at a module costs that of all in its file. */
const MAX_DEFERRED_WEIGHT = 2 << 20;
/** Well below what ELF's 16 bits can number. */
const MAX_SECTIONS = 16_384;
let lastSerial = 0;
/** The last file that held each image alone. */
const singleFiles = new WeakMap<CachedImage, { readonly bias: bigint; readonly bytes: Buffer }>();

function withoutUnwritable(part: SymbolFilePart): SymbolFilePart {
  return part.code.tolerating(undefined, () => writeDebugInfo(part.units)) ? part : { ...part, units: [] };
}

/** Such a module has a file to itself, which is best written ahead. */
export function isHeavy(module: LoadedModule): boolean {
  const [{ sections, isDeferred }] = partsOf(module);
  return module.code.weight > MAX_WEIGHT && !sections && !isDeferred;
}

const translatedAhead = new WeakMap<ModulePart, SymbolFilePart>();

/** For a module that will be in a file with others, while the program loads the next. */
export function translateAhead(module: LoadedModule): void {
  if (isHeavy(module) || singleFiles.has(module.image)) return;
  const [part] = partsOf(module);
  translatedAhead.set(part, translatePart(part));
  module.code.release();
}

function takeTranslation(part: ModulePart): SymbolFilePart {
  const translated = translatedAhead.get(part) ?? translatePart(part);
  translatedAhead.delete(part);
  return translated;
}

export class ModuleGroup {
  /** Unique in the server. */
  readonly serial = ++lastSerial;
  readonly handle: number = this.serial % 2 ** 20;
  /** Where clients read the file. */
  readonly address: bigint = windowAddress(WINDOW.symbolFiles, this.handle, 0);
  readonly modules: LoadedModule[] = [];
  private weight = 0;
  private sections = 0;
  private readonly starts = new Set<bigint>();
  private bytes?: Buffer;
  private deferred?: DeferredFile;
  /** For a file that has more code of a module whose first part is in another. */
  private rest?: ModulePart;
  /** That of its first module. */
  name = '';

  constructor(private readonly limit: number) {}

  static of(module: LoadedModule): ModuleGroup {
    const group = new ModuleGroup(1);
    group.add(module);
    return group;
  }

  /** A file that stands for no module. */
  static ofFile(name: string, bytes: Buffer): ModuleGroup {
    return Object.assign(new ModuleGroup(0), { name, bytes });
  }

  static ofRest(rest: ModulePart): ModuleGroup {
    return Object.assign(new ModuleGroup(0), { name: rest.module.name, rest });
  }

  get isWritten(): boolean {
    return this.bytes !== undefined || this.deferred !== undefined;
  }

  private get parts(): ModulePart[] {
    return this.rest ? [this.rest] : this.modules.map((module) => partsOf(module)[0]);
  }

  /** Modules whose DWARF can wait share a file only with each other. */
  suits(module: LoadedModule): boolean {
    const [first = module] = this.modules;
    return partsOf(first)[0].isDeferred === partsOf(module)[0].isDeferred;
  }

  /** Several devices may each have a module at one address, and one file cannot. */
  hasRoomFor(module: LoadedModule): boolean {
    const { code, codeRanges } = module;
    return (
      this.modules.length < this.limit &&
      this.weight + code.weight <= (partsOf(module)[0].isDeferred ? MAX_DEFERRED_WEIGHT : MAX_WEIGHT) &&
      this.sections + code.loadedSections.length <= MAX_SECTIONS &&
      !codeRanges.some(({ start }) => this.starts.has(start))
    );
  }

  codeRanges(): Range[] {
    return this.modules.flatMap(({ codeRanges }) => codeRanges);
  }

  add(module: LoadedModule): void {
    this.name ||= module.name;
    this.modules.push(module);
    this.weight += module.code.weight;
    this.sections += module.code.loadedSections.length;
    for (const { start } of module.codeRanges) this.starts.add(start);
  }

  /** `isReadLazily` for a client that reads only the sections that it needs. */
  contents(isReadLazily: boolean): SymbolFileBytes {
    if (isReadLazily && !this.deferred && this.parts[0]?.isDeferred) {
      this.deferred = new DeferredFile(this.parts);
      this.finish();
    }
    if (isReadLazily && this.deferred) return this.deferred;
    const bytes = this.file();
    return { length: bytes.length, read: (offset, length) => padded(bytes, offset, length) };
  }

  file(): Buffer {
    if (this.bytes) return this.bytes;
    const [first, second] = this.parts;
    const only = first && !second && !first.sections && !first.isDeferred ? first.module : undefined;
    const cached = only && singleFiles.get(only.image);
    this.bytes = cached && cached.bias === only?.bias ? cached.bytes : this.write();
    if (only) singleFiles.set(only.image, { bias: only.bias, bytes: this.bytes });
    this.finish();
    return this.bytes;
  }

  private finish(): void {
    for (const { module } of this.parts) {
      module.tellOfProblem();
      releaseIfOld(module.image);
    }
  }

  private write(): Buffer {
    const parts = this.parts.map(takeTranslation);
    try {
      return writeSymbolFile(parts);
    } catch (error) {
      if (!(error instanceof FormatError)) throw error;
      return writeSymbolFile(parts.map(withoutUnwritable));
    }
  }
}
