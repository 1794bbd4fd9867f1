// The code at a process's addresses. A file is read once, however many processes have mapped it.
import { closeSync } from 'node:fs';
import { basename } from 'node:path';
import type { FrameRules } from '../../../debuginfo/dwarf/frame-table';
import { type ByteSource, ElfFile } from '../../../debuginfo/elf-file';
import { type ElfSymbol, PT, type Segment } from '../../../debuginfo/elf-format';
import { FormatError, unlessDamaged } from '../../../debuginfo/errors';
import { HostImage } from '../../../debuginfo/host-image';
import { countLeading } from '../../../debuginfo/range-table';
import { nameParts } from '../../../plugins/common/demangle';
import { SIGNAL_FRAME, type StackFrame } from '../../report/samples';
import { hexAddress } from '../../target/errors';
import { DELETED_SUFFIX, type Mapping } from '../mappings';
import { debugFilesOf, type OpenElf, openElfFiles } from './debug-files';

/** They hold the headers, and mostly the build id. */
const COMPARED_BYTES = 1024;

export interface AddressSpace {
  readonly pid: number;
  readonly mappings: readonly Mapping[];
  /** Short, or empty, where memory ends. */
  read(address: bigint, length: number): Buffer;
  /** Ways to open, if it is a regular file, what may be a mapping's file, and a file by its path, the surest first. */
  openers(file: Mapping | string): readonly (() => number)[];
}

/** The compiler's suffixes for parts and clones of a function, and a symbol's version. */
const SYMBOL_SUFFIX = /(\.(cold|part|isra|constprop|lto_priv|llvm|localalias)\b|@).*/;

const RUST_HASH = /::h[\da-f]{16}$/;
const RUST_SIGNS: Readonly<Record<string, string>> = { LT: '<', GT: '>', RF: '&', BP: '*', LP: '(', RP: ')', C: ',' };

function readable(symbol: string): string {
  // Rust's symbols are in C++'s form, with signs spelled out, dots for colons, and a hash.
  const isRust = /17h[\da-f]{16}E/.test(symbol);
  const name = nameParts(isRust ? symbol.replace(/E\.llvm\.\d+$/, 'E') : symbol.replace(SYMBOL_SUFFIX, '')).join('::');
  if (!isRust) return name;
  const sign = (_: string, code: string): string =>
    RUST_SIGNS[code] ?? String.fromCharCode(Number.parseInt(code.slice(1), 16));
  return name
    .replace(RUST_HASH, '')
    .replace(/(?:\b_)?\$(\w+)\$/g, sign)
    .replaceAll('..', '::');
}

class NamedImage {
  readonly loads: readonly Segment[];
  private readonly frames = new Map<bigint, readonly StackFrame[]>();
  private readonly variables = new Map<string, ElfSymbol | undefined>();

  constructor(
    readonly image: HostImage,
    private readonly object: string,
  ) {
    this.loads = image.elf.segments().filter(({ type }) => type === PT.load);
  }

  framesAt(pc: bigint): readonly StackFrame[] {
    const frames = this.frames.get(pc) ?? this.findFrames(pc);
    this.frames.set(pc, frames);
    return frames;
  }

  variable(name: string): ElfSymbol | undefined {
    if (!this.variables.has(name))
      this.variables.set(
        name,
        unlessDamaged(() => this.image.elf.findSymbol(name)),
      );
    return this.variables.get(name);
  }

  private findFrames(pc: bigint): StackFrame[] {
    const { image, object } = this;
    if (image.rulesAt(pc)?.isSignalFrame) return [{ function: SIGNAL_FRAME }];
    const scopes = image.sourcesAt(pc);
    return (scopes.length > 0 ? scopes : [{}]).map(({ name, linkageName, isC, file, line }, i, all) => {
      // Only a mangled name has the namespaces and classes.
      const mangled = linkageName?.startsWith('_Z') ? linkageName : undefined;
      const symbol = i === all.length - 1 && !mangled && !(isC && name) ? image.symbolAt(pc) : undefined;
      const best = mangled ?? (symbol?.startsWith('_Z') ? symbol : (name ?? symbol));
      return {
        function: best ? readable(best) : hexAddress(pc),
        place: file && line ? `${basename(file)}:${line}` : undefined,
        object,
      };
    });
  }
}

/** For a file that has been deleted, and the vDSO. Section headers are mostly not in memory. */
function memorySource(space: AddressSpace, parts: readonly Mapping[]): ByteSource {
  return {
    read(offset, length) {
      const part = parts.find(
        ({ start, end, fileOffset }) => offset >= fileOffset && offset - fileOffset < end - start,
      );
      const size = Number((parts.at(-1)?.end ?? 0n) - (part?.start ?? 0n));
      const bytes = part && length <= size && space.read(part.start + BigInt(offset - part.fileOffset), length);
      if (!bytes || bytes.length < length) throw new FormatError('that part of the file is not in memory');
      return bytes;
    },
  };
}

export class ImageCache {
  private readonly images = new Map<string, NamedImage | undefined>();
  private readonly descriptors: number[] = [];

  /** `parts` are the mappings of one file, in order. */
  imageOf(space: AddressSpace, parts: readonly Mapping[]): NamedImage | undefined {
    const [first] = parts;
    if (!first?.name || first.fileOffset !== 0) return undefined;
    const head = space.read(first.start, COMPARED_BYTES);
    const path = first.name.endsWith(DELETED_SUFFIX) ? first.name.slice(0, -DELETED_SUFFIX.length) : first.name;
    const named = (elf: ElfFile, bias?: bigint): NamedImage => {
      const files = debugFilesOf(elf, path, (each) => openElfFiles(space.openers(each), this.descriptors));
      return new NamedImage(new HostImage(elf, files, bias), basename(path));
    };
    const key = `${first.inode} ${first.name} ${head.toString('latin1')}`;
    if (!this.images.has(key)) {
      const isSame = ({ source, size }: OpenElf): boolean =>
        head.subarray(0, size).equals(source.read(0, Math.min(size, head.length)));
      const [file] = first.inode ? openElfFiles(space.openers(first), this.descriptors, isSame) : [];
      this.images.set(key, file && unlessDamaged(() => named(file.elf)));
    }
    return this.images.get(key) ?? unlessDamaged(() => named(new ElfFile(memorySource(space, parts)), first.start));
  }

  close(): void {
    for (const fd of this.descriptors.splice(0)) closeSync(fd);
    this.images.clear();
  }
}

export function isLibcCode({ name = '', permissions }: Mapping): boolean {
  return permissions.includes('x') && /\/libc[.-]/.test(name);
}

const NO_CODE: readonly StackFrame[] = [{ function: '??' }];

export class MappedImages {
  private readonly images = new Map<Mapping, NamedImage | undefined>();
  private readonly places = new Map<bigint, { named: NamedImage; address: bigint } | undefined>();

  constructor(
    readonly space: AddressSpace,
    private readonly cache: ImageCache,
  ) {}

  mappingAt(address: bigint): Mapping | undefined {
    const { mappings } = this.space;
    const mapping = mappings[countLeading(mappings.length, (i) => (mappings[i] as Mapping).start <= address) - 1];
    return mapping && address < mapping.end ? mapping : undefined;
  }

  isCode(address: bigint): boolean {
    return this.mappingAt(address)?.permissions.includes('x') ?? false;
  }

  rulesAt(pc: bigint): FrameRules | undefined {
    const place = this.locate(pc);
    return place?.named.image.rulesAt(place.address);
  }

  /** Innermost first, inlined calls included. */
  framesAt(pc: bigint): readonly StackFrame[] {
    const place = this.locate(pc);
    return place?.named.framesAt(place.address) ?? NO_CODE;
  }

  /** Nearly every stack goes through the C library, whose debug information distributions compress. */
  prepare(): Promise<unknown> | undefined {
    const libc = this.space.mappings.find(isLibcCode);
    return libc && this.imageAt(libc)?.image.prepare();
  }

  /** The address of a variable that the mapping's file exports. */
  findVariable(name: string, mapping: Mapping): bigint | undefined {
    const named = this.imageAt(mapping);
    const symbol = named?.variable(name);
    const [first] = this.partsOf(mapping);
    return named && symbol && first && first.start + symbol.value - (named.loads[0]?.address ?? 0n);
  }

  private locate(pc: bigint): { named: NamedImage; address: bigint } | undefined {
    if (this.places.has(pc)) return this.places.get(pc);
    const mapping = this.mappingAt(pc);
    const named = mapping && this.imageAt(mapping);
    const offset = mapping ? Number(pc - mapping.start) + mapping.fileOffset : -1;
    const load = named?.loads.find((each) => offset >= each.offset && offset < each.offset + each.fileSize);
    const place = named && load && { named, address: load.address + BigInt(offset - load.offset) };
    this.places.set(pc, place);
    return place;
  }

  private imageAt(mapping: Mapping): NamedImage | undefined {
    if (!this.images.has(mapping)) this.images.set(mapping, this.cache.imageOf(this.space, this.partsOf(mapping)));
    return this.images.get(mapping);
  }

  /** From the file's header on. The same file may be mapped once more, further down, as data. */
  private partsOf(mapping: Mapping): Mapping[] {
    const parts = this.space.mappings.filter(({ inode, name }) => inode === mapping.inode && name === mapping.name);
    let first = parts.findLastIndex(({ start, fileOffset }) => start <= mapping.start && fileOffset === 0);
    // In a small file several segments start in its first page.
    while (parts[first - 1]?.fileOffset === 0 && parts[first - 1]?.end === parts[first]?.start) first--;
    return parts.slice(Math.max(first, 0));
  }
}
