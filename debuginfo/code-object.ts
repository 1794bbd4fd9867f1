// An ELF file's code, symbols and debug information, each read when first needed. Addresses are the file's own.
import { basename } from 'node:path';
import { AT, TAG } from './dwarf/constants';
import { type FrameRules, FrameTable } from './dwarf/frame-table';
import { readDebugInfo } from './dwarf/info-reader';
import {
  attribute,
  codeRanges,
  contains,
  type Entry,
  inherited,
  type LineTable,
  type Range,
  stringValue,
} from './dwarf/model';
import { DwoFiles, readSplitUnit } from './dwarf/split-units';
import type { DwarfSections } from './dwarf/unit';
import { type ByteSource, bufferSource, checkedSource, ElfFile } from './elf-file';
import { type ElfSymbol, type Section, SHF, SHT, STT } from './elf-format';
import { FormatError } from './errors';
import { byAddress, RangeTable } from './range-table';

export interface SourceFrame {
  readonly function: string;
  /** `file:line`, where there is a line table. */
  readonly place?: string;
}

export function rangeOf(section: Section): Range {
  return { start: section.address, end: section.address + BigInt(section.size) };
}

function covers(entry: Entry, pc: bigint): boolean {
  return codeRanges(entry).some((range) => contains(range, pc));
}

const HOLDERS_OF_CODE: readonly number[] = [
  TAG.subprogram,
  TAG.inlinedSubroutine,
  TAG.lexicalBlock,
  TAG.namespace,
  TAG.structureType,
  TAG.classType,
  TAG.unionType,
];

/** The function that holds `pc`, and then the inlined calls in it that do. */
function scopesAt(parent: Entry, pc: bigint, isCode: (address: bigint) => boolean): Entry[] {
  const holders = parent.children.filter(({ tag }) => HOLDERS_OF_CODE.includes(tag));
  const within = (child: Entry): Entry[] => {
    const inner = scopesAt(child, pc, isCode);
    const isRoutine = child.tag === TAG.subprogram || child.tag === TAG.inlinedSubroutine;
    return isRoutine && codeRanges(child).length > 0 ? [child, ...inner] : inner;
  };
  const holdsPc = (child: Entry): boolean => covers(child, pc) && isCode((codeRanges(child)[0] as Range).start);
  // Those without code come last, since looking into them is dear and seldom needed.
  for (const isLikely of [holdsPc, (child: Entry): boolean => codeRanges(child).length === 0]) {
    for (const child of holders) {
      const found = isLikely(child) ? within(child) : [];
      if (found.length > 0) return found;
    }
  }
  return [];
}

function placeOf(
  table: LineTable | undefined,
  file: number | bigint | undefined,
  line: number | bigint | undefined,
): string | undefined {
  const name = table?.files[Number(file) - 1]?.name;
  return name && line ? `${basename(name)}:${line}` : undefined;
}

/** Reading and translating take up to this many times a section's size. */
const GROWTH = 100;
const STRING_GROWTH = 10;
/** `DW_AT_dwo_name`, and GNU's forms of it and of what goes with it. */
const SPLIT_ATTRIBUTES = [0x76, 0x2130, 0x2131, 0x2132, 0x2133];
/** A smaller file is decoded and checked whole. */
const LAZY_WEIGHT = 256 << 10;
const SURELY_FITS = 4 << 20;

/** Running out of heap would end the server, and with it a program that it has launched. */
function checkFits(name: string, size: number): void {
  if (size <= SURELY_FITS) return;
  const v8: typeof import('node:v8') = require('node:v8');
  if (size * (name.includes('str') ? STRING_GROWTH : GROWTH) <= v8.getHeapStatistics().heap_size_limit) return;
  throw new FormatError(`${name} has ${Math.floor(size / 2 ** 20)} MiB, which is too much for the server's memory`);
}

/** An ELF file in memory, or one that is read in pieces as they are needed. */
export type Image = Buffer | (ByteSource & { readonly length: number });

function sourceOf(image: Image): ByteSource {
  return Buffer.isBuffer(image)
    ? bufferSource(image)
    : checkedSource(image.length, (offset, length) => image.read(offset, length));
}

/** Mends what a compiler has written, or stands in for what it has left out. */
export type UnitCompleter = (units: Entry[], code: CodeObject) => Entry[];

export class CodeObject {
  readonly elf: ElfFile;
  /** A section at 0 is one that the linker discarded or the loader has not loaded. */
  readonly loadedSections: readonly Section[];
  readonly codeSections: readonly Section[];
  /** The bytes of debug information and symbols, which decide what it costs to read the file. */
  readonly weight: number;
  /** Why some debug information is missing, once it has been asked for. */
  problem?: string;
  private readonly code: RangeTable<Range & { readonly section: Section }>;
  /** One address after another is in the same section. */
  private recent?: Range & { readonly section: Section };
  private cachedSymbols?: ElfSymbol[];
  private functionSymbols?: Map<Section | undefined, ElfSymbol[]>;
  private cachedUnits?: Entry[];
  private dwoFiles?: DwoFiles;
  private frameTables?: FrameTable[];
  private readonly rules = new Map<bigint, FrameRules | undefined>();
  private readonly sourceFrames = new Map<bigint, SourceFrame[]>();

  constructor(
    readonly source: Image,
    private readonly completeUnits: UnitCompleter = (units) => units,
  ) {
    this.elf = new ElfFile(sourceOf(source));
    this.loadedSections = this.elf
      .sections()
      .filter(({ flags, address, size }) => flags & SHF.alloc && address && size);
    this.codeSections = this.loadedSections.filter(({ flags }) => flags & SHF.execute);
    for (const section of this.codeSections) {
      if (section.type === SHT.nobits) throw new FormatError(`${section.name} has no contents`);
      if (section.offset + section.size > source.length) throw new FormatError('the file is cut short');
    }
    this.weight = this.elf
      .sections()
      .reduce((sum, section) => sum + (/^\.(debug_|symtab$)/.test(section.name) ? this.elf.dataSize(section) : 0), 0);
    this.code = new RangeTable(this.codeSections.map((section) => ({ ...rangeOf(section), section })));
  }

  get image(): Buffer {
    return sourceOf(this.source).read(0, this.source.length);
  }

  /** Frees what is large, and can be read again. */
  release(): void {
    this.cachedSymbols = this.functionSymbols = this.cachedUnits = undefined;
  }

  isCode(address: bigint): boolean {
    return this.codeSectionAt(address) !== undefined;
  }

  codeSectionAt(address: bigint): Section | undefined {
    if (!this.recent || !contains(this.recent, address)) this.recent = this.code.at(address);
    return this.recent?.section;
  }

  /** The real code from `address` to the end of its section. */
  bytesFrom(address: bigint): Buffer {
    const section = this.codeSectionAt(address);
    return this.elf.data(section).subarray(Number(address - (section?.address ?? address)));
  }

  /** Functions and variables. */
  symbols(): readonly ElfSymbol[] {
    this.cachedSymbols ??= this.tolerating([], () =>
      this.elf.symbols().filter(({ type, name }) => name && (type === STT.function || type === STT.object)),
    );
    return this.cachedSymbols;
  }

  functionSymbolAt(pc: bigint): ElfSymbol | undefined {
    // A CUDA kernel's symbol spans the functions that it calls.
    return this.functionSymbolsAt(pc)
      .sort((a, b) => byAddress(a.value, b.value))
      .at(-1);
  }

  functionSymbolsAt(pc: bigint): ElfSymbol[] {
    return this.functionsIn(this.codeSectionAt(pc)).filter(({ value, size }) => pc >= value && pc - value < size);
  }

  functionsIn(section: Section | undefined): readonly ElfSymbol[] {
    if (!this.functionSymbols) {
      this.functionSymbols = new Map(this.codeSections.map((each) => [each, []]));
      for (const symbol of this.symbols()) {
        if (symbol.type === STT.function) this.functionSymbols.get(this.codeSectionAt(symbol.value))?.push(symbol);
      }
    }
    return this.functionSymbols.get(section) ?? [];
  }

  units(): readonly Entry[] {
    this.cachedUnits ??= this.tolerating([], () => {
      for (const section of this.elf.sections()) {
        if (section.name.startsWith('.debug_')) checkFits(section.name, this.elf.dataSize(section));
      }
      const damaged = ({ message }: FormatError): void => {
        this.problem ??= message;
      };
      const sections = new Map<string, Buffer>();
      const section = (name: string): Buffer => {
        if (!sections.has(name)) sections.set(name, this.elf.data(this.elf.section(name)));
        return sections.get(name) as Buffer;
      };
      const units = readDebugInfo(section, this.weight > LAZY_WEIGHT ? damaged : undefined);
      return this.completeUnits(
        units.map((unit, i) => this.joinSplit(section, unit, i)),
        this,
      );
    });
    return this.cachedUnits;
  }

  rulesAt(pc: bigint): FrameRules | undefined {
    this.frameTables ??= ['.debug_frame', '.eh_frame'].flatMap((name) => {
      const section = this.elf.section(name);
      return this.tolerating([], () => [
        new FrameTable(this.elf.data(section), name === '.eh_frame' ? section?.address : undefined),
      ]);
    });
    if (!this.rules.has(pc)) {
      const found = this.frameTables.map((table) => this.tolerating(undefined, () => table.rulesAt(pc)));
      this.rules.set(pc, found.find(Boolean));
    }
    return this.rules.get(pc);
  }

  functionAt(pc: bigint): Entry | undefined {
    return this.scopes(pc)?.scopes[0];
  }

  /** The part around `pc` of the innermost one. */
  inlinedCallAt(pc: bigint): Range | undefined {
    const scope = this.scopes(pc)?.scopes.at(-1);
    return scope?.tag === TAG.inlinedSubroutine ? codeRanges(scope).find((range) => contains(range, pc)) : undefined;
  }

  /** Innermost first, inlined calls included. */
  describe(pc: bigint): readonly SourceFrame[] {
    const frames = this.sourceFrames.get(pc) ?? this.findSourceFrames(pc);
    this.sourceFrames.set(pc, frames);
    return frames;
  }

  /** Damaged debug information costs only itself. */
  tolerating<T>(otherwise: T, read: () => T): T {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof FormatError)) throw error;
      this.problem ??= error.message;
      return otherwise;
    }
  }

  /** A unit of `-gsplit-dwarf` has its lines here, and the rest in a file that the device does not load. */
  private joinSplit(sections: DwarfSections, skeleton: Entry, index: number): Entry {
    const file = SPLIT_ATTRIBUTES.map((name) => attribute(skeleton, name, 'string')).find(Boolean);
    if (!file) return skeleton;
    let unit = skeleton;
    this.dwoFiles ??= new DwoFiles(checkFits);
    try {
      unit = readSplitUnit(sections, skeleton, index, file, this.dwoFiles);
    } catch (error) {
      if (!(error instanceof FormatError)) throw error;
      this.problem ??= `its variables and types are in ${file}, but ${error.message}`;
    }
    for (const name of SPLIT_ATTRIBUTES) unit.attributes.delete(name);
    const [source] = attribute(unit, AT.statementList, 'lines')?.files ?? [];
    if (!unit.attributes.has(AT.name)) unit.attributes.set(AT.name, stringValue(source?.name ?? file));
    return unit;
  }

  /** The function that holds `pc`, and then the inlined calls in it that do. */
  scopes(pc: bigint): { unit: Entry; scopes: Entry[] } | undefined {
    const unit = this.units().find((candidate) => covers(candidate, pc));
    return unit && { unit, scopes: scopesAt(unit, pc, (address) => this.isCode(address)) };
  }

  private findSourceFrames(pc: bigint): SourceFrame[] {
    const { unit, scopes = [] } = this.scopes(pc) ?? {};
    const table = unit && attribute(unit, AT.statementList, 'lines');
    const sequence = table?.sequences.find((each) => contains(each, pc) && this.isCode(each.start));
    const row = sequence?.rows.findLast(({ address, line }) => address <= pc && line > 0);
    let place = placeOf(table, row?.file, row?.line);
    const symbol = this.functionSymbolAt(pc);
    if (scopes.length === 0)
      return [{ function: symbol ? `${symbol.name}${place ? '' : `+${pc - symbol.value}`}` : '??', place }];
    return scopes.toReversed().map((scope) => {
      const frame = { function: inherited(scope, AT.name, 'string') ?? symbol?.name ?? '??', place };
      place = placeOf(table, attribute(scope, AT.callFile, 'constant'), attribute(scope, AT.callLine, 'constant'));
      return frame;
    });
  }
}
