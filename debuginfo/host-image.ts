// A host program or library, for stacks: how to unwind from an address, and what to call it. Addresses are the file's own.
import { type FrameRules, FrameTable, IndexedFrameTable } from './dwarf/frame-table';
import { SourceIndex, type SourceScope } from './dwarf/source-index';
import type { ElfFile } from './elf-file';
import { DT, PT, parseDynamic, SHT } from './elf-format';
import { unlessDamaged } from './errors';
import { SymbolIndex } from './symbol-index';

export interface DebugFiles {
  /** The file into which the image's debug information was moved. */
  separate(): ElfFile | undefined;
  /** The one that `.gnu_debugaltlink` of `file` names. */
  supplement(file: ElfFile): ElfFile | undefined;
}

/** DT_STRTAB, DT_HASH, DT_GNU_HASH and DT_VERSYM. */
const TABLE_TAGS = [DT.strings, 4n, 0x6ffffef5n, 0x6ffffff0n];

const LARGE_SECTIONS = ['.debug_info', '.debug_line'];

interface Frames {
  rulesAt(pc: bigint): FrameRules | undefined;
}

function once<T>(make: () => T | undefined): () => T | undefined {
  let made: { value?: T } | undefined;
  return () => {
    made ??= { value: unlessDamaged(make) };
    return made.value;
  };
}

function indexedFrames(elf: ElfFile): Frames | undefined {
  const index = elf.segments().find(({ type }) => type === PT.frameIndex);
  const read = elf.readLoaded.bind(elf);
  return index && new IndexedFrameTable(read(index.address, index.fileSize), index.address, read);
}

function framesIn(elf: ElfFile | undefined, name: '.eh_frame' | '.debug_frame'): Frames | undefined {
  const section = elf?.section(name);
  return elf && section && new FrameTable(elf.data(section), name === '.eh_frame' ? section.address : undefined);
}

function symbolsIn(elf: ElfFile | undefined, type: number): SymbolIndex | undefined {
  const table = elf?.sectionOfType(type);
  return elf && table && new SymbolIndex(elf.data(table), elf.linkedData(table));
}

/** For an image without section headers, such as one that is read from memory. There the loader has added `bias`. */
function dynamicSymbols(elf: ElfFile, bias: bigint): SymbolIndex | undefined {
  const dynamic = elf.segments().find(({ type }) => type === PT.dynamic);
  const entries = dynamic ? parseDynamic(elf.readLoaded(dynamic.address, dynamic.fileSize)) : [];
  const tagged = (wanted: bigint): bigint => entries.find(({ tag }) => tag === wanted)?.value ?? 0n;
  const [symbols = 0n, names = 0n] = [DT.symbols, DT.strings].map(tagged).map((at) => (at >= bias ? at - bias : at));
  // The table has no size of its own. It reaches to the next that the dynamic section points to.
  const others = entries.map(({ value }) => (value >= bias ? value - bias : value));
  const isTable = (at: bigint, i: number): boolean => at > symbols && TABLE_TAGS.includes(entries[i]?.tag ?? 0n);
  const end = Math.min(...others.filter(isTable).map(Number));
  if (!symbols || !Number.isFinite(end)) return undefined;
  const size = Number(tagged(DT.stringsSize));
  return new SymbolIndex(elf.readLoaded(symbols, end - Number(symbols)), elf.readLoaded(names, size));
}

export class HostImage {
  /** Starts to decompress its debug information in the background. */
  readonly prepare: () => Promise<unknown> | undefined;
  private readonly frames: (() => Frames | undefined)[];
  private readonly symbols: (() => SymbolIndex | undefined)[];
  private readonly sources: () => SourceIndex | undefined;
  private readonly rules = new Map<bigint, FrameRules | undefined>();

  /** `bias` is given for an image that is read from memory. */
  constructor(
    readonly elf: ElfFile,
    files: DebugFiles,
    bias = 0n,
  ) {
    const debugFile = once(() => (unlessDamaged(() => elf.section('.debug_info')) ? elf : files.separate()));
    this.prepare = once(() =>
      Promise.allSettled(LARGE_SECTIONS.map((name) => debugFile()?.inflateAhead(debugFile()?.section(name)))),
    );
    this.frames = [
      once(() => unlessDamaged(() => indexedFrames(elf)) ?? framesIn(elf, '.eh_frame')),
      once(() => unlessDamaged(() => framesIn(elf, '.debug_frame')) ?? framesIn(debugFile(), '.debug_frame')),
    ];
    this.symbols = [
      once(() => unlessDamaged(() => symbolsIn(elf, SHT.dynsym)) ?? dynamicSymbols(elf, bias)),
      once(() => unlessDamaged(() => symbolsIn(elf, SHT.symtab)) ?? symbolsIn(debugFile(), SHT.symtab)),
    ];
    this.sources = once(() => {
      const file = debugFile();
      const supplement = once(() => {
        const shared = file && files.supplement(file);
        return shared && new SourceIndex(shared);
      });
      return file && new SourceIndex(file, supplement);
    });
  }

  rulesAt(pc: bigint): FrameRules | undefined {
    if (!this.rules.has(pc))
      this.rules.set(
        pc,
        firstOf(this.frames, (table) => table.rulesAt(pc)),
      );
    return this.rules.get(pc);
  }

  /** The name that the file exports, if it does. */
  symbolAt(pc: bigint): string | undefined {
    return firstOf(this.symbols, (table) => table.functionAt(pc))?.name;
  }

  /** Innermost first, inlined calls included. */
  sourcesAt(pc: bigint): readonly SourceScope[] {
    return unlessDamaged(() => this.sources()?.describe(pc)) ?? [];
  }
}

function firstOf<T, R>(tables: readonly (() => T | undefined)[], look: (table: T) => R | undefined): R | undefined {
  for (const open of tables) {
    const table = open();
    const found = table && unlessDamaged(() => look(table));
    if (found) return found;
  }
  return undefined;
}
