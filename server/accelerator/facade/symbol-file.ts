// The x86-64 ELF file that stands for device modules in the client.
import { ByteWriter } from '../../../debuginfo/byte-writer';
import { type CodeObject, rangeOf } from '../../../debuginfo/code-object';
import { CFA } from '../../../debuginfo/dwarf/constants';
import { writeDebugInfo } from '../../../debuginfo/dwarf/info-writer';
import { codeRanges, type Entry, type Range } from '../../../debuginfo/dwarf/model';
import { unitSizes } from '../../../debuginfo/dwarf/unit-header';
import { type ElfSymbol, type Section, SHF, SHT } from '../../../debuginfo/elf-format';
import { type NewSection, writeElf } from '../../../debuginfo/elf-writer';
import { writeGdbIndex } from '../../../debuginfo/gdb-index-writer';
import { byAddress } from '../../../debuginfo/range-table';
import { hidesScopes, namesOfEntries } from './indexed-names';
import { END_OF_KERNEL } from './windows';

/**
 * Stands for all device code. It is not an x86 instruction, so clients single-step it instead of guessing at branches,
 * and never mistake a byte of real code for `ret` or `int3`.
 */
export const CODE_FILLER = 0x06;
/** That of the runtime file: the kernels' made-up caller, and gdb's hook. */
export const RUNTIME_CODE = { address: END_OF_KERNEL - 1n, bytes: Buffer.alloc(32, CODE_FILLER) };
const [RSP, RIP] = [7, 16];
/** A gap between code sections that is shorter than this is padding: no other module fits into it. */
const MAX_PADDING = 256n;

export interface SymbolFileBytes {
  readonly length: number;
  /** It may give less than was asked for. Zeros follow the end. */
  read(offset: number, length: number): Buffer;
}

/** One module's part. */
export interface SymbolFilePart {
  readonly code: CodeObject;
  readonly bias: bigint;
  readonly units: readonly Entry[];
  /** The functions that have no caller: kernels, in a dump. */
  readonly outermost: ReadonlySet<bigint>;
  /** False for another part's, and for memory, such as shared memory, whose address depends on the lane. */
  has(section: Section): boolean;
}

export interface FunctionRange extends Range {
  readonly isOutermost: boolean;
}

/** At every pc the synthetic stack looks as it does on entry to a function. */
export function frameTable(functions: readonly FunctionRange[]): Buffer {
  const out = new ByteWriter();
  out.sized(() => {
    out.integer(-1, 4).u8(1).string('').uleb(1).sleb(-8).u8(RIP);
    out.bytes(Buffer.from([CFA.defCfa, RSP, 8, CFA.offset | RIP, 1])).align(8);
  });
  for (const { start, end, isOutermost } of functions) {
    out.sized(() => {
      out.integer(0, 4).integer(start, 8);
      out.integer(end - start, 8);
      if (isOutermost) out.u8(CFA.undefined).u8(RIP);
      out.align(8);
    });
  }
  return out.finish();
}

function functionRanges({ code, bias, outermost, has }: SymbolFilePart): FunctionRange[] {
  return code.codeSections.filter(has).flatMap((section) => {
    const { start, end } = rangeOf(section);
    const cuts = [...new Set([start, ...code.functionsIn(section).map(({ value }) => value)])].sort(byAddress);
    return cuts.map((from, i) => ({
      start: from + bias,
      end: (cuts[i + 1] ?? end) + bias,
      isOutermost: outermost.has(from),
    }));
  });
}

/**
 * Sections have no contents, which clients read from memory instead. Neighbouring code becomes one section: a cubin has
 * one for each function, and gdb sorts all sections of all files again for each file that it gets.
 */
function addSections({ code, bias, has }: SymbolFilePart, sections: NewSection[]): Map<Section, number> {
  const isProgramData = ({ type, name }: Section): boolean =>
    (type === SHT.progbits || type === SHT.nobits) && !name.startsWith('.eh_frame');
  const indexes = new Map<Section, number>();
  let text: { address: bigint; content: number } | undefined;
  for (const section of code.loadedSections.toSorted((a, b) => byAddress(a.address, b.address))) {
    if (!isProgramData(section) || !has(section)) {
      // It may be short enough to pass for padding.
      text = undefined;
      continue;
    }
    const address = section.address + bias;
    const isCode = (section.flags & SHF.execute) !== 0;
    if (isCode && text && address - text.address - BigInt(text.content) < MAX_PADDING) {
      text.content = Math.max(text.content, Number(address - text.address) + section.size);
    } else {
      const flags = SHF.alloc | (isCode ? SHF.execute : SHF.write);
      const added = { name: isCode ? '.text' : section.name, flags, address, content: section.size };
      text = isCode ? added : undefined;
      sections.push(added);
    }
    indexes.set(section, sections.length);
  }
  return indexes;
}

function debugSections(units: readonly Entry[]): Map<string, Buffer> {
  if (units.length === 0) return new Map();
  const sections = writeDebugInfo(units);
  if (!units.some(hidesScopes)) return sections;
  const info = sections.get('.debug_info') as Buffer;
  const sizes = unitSizes((at) => info.subarray(at), info.length);
  const indexed = units.map((unit, i) => ({
    size: sizes[i] ?? 0,
    code: codeRanges(unit),
    names: namesOfEntries(unit),
  }));
  return sections.set('.gdb_index', writeGdbIndex(indexed));
}

/** `extra` are further sections that are not loaded, by name. gdb needs no segments. */
export function writeSymbolFile(
  parts: readonly SymbolFilePart[],
  extra: readonly (readonly [string, NewSection['content']])[] = [],
  hasSegments = true,
): Buffer {
  const sections: NewSection[] = [];
  const symbols = parts.flatMap((part): ElfSymbol[] => {
    const indexes = addSections(part, sections);
    return part.code.symbols().flatMap((symbol) => {
      const section = indexes.get(part.code.elf.sections()[symbol.section] as Section);
      return section ? { ...symbol, section, other: 0, value: symbol.value + part.bias } : [];
    });
  });
  const units = parts.flatMap((part) => part.units);
  const debug = debugSections(units).set('.debug_frame', frameTable(parts.flatMap(functionRanges)));
  for (const [name, content] of debug) if (content.length > 0) sections.push({ name, flags: 0, address: 0n, content });
  for (const [name, content] of extra) sections.push({ name, flags: 0, address: 0n, content });
  return writeElf(sections, symbols, hasSegments);
}
