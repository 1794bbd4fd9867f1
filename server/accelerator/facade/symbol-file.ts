// The x86-64 ELF file that stands for a device module in the client.
import { ByteWriter } from '../../../debuginfo/byte-writer';
import { type CodeObject, rangeOf } from '../../../debuginfo/code-object';
import { CFA } from '../../../debuginfo/dwarf/constants';
import { writeDebugInfo } from '../../../debuginfo/dwarf/info-writer';
import type { Entry } from '../../../debuginfo/dwarf/model';
import { type ElfSymbol, type Section, SHF, SHT, STT } from '../../../debuginfo/elf-format';
import { type NewSection, writeElf } from '../../../debuginfo/elf-writer';

/**
 * Stands for all device code. It is not an x86 instruction, so clients single-step it instead of guessing at branches,
 * and never mistake a byte of real code for `ret` or `int3`.
 */
export const CODE_FILLER = 0x06;
const [RSP, RIP] = [7, 16];

export interface SymbolFileInput {
  readonly code: CodeObject;
  readonly bias: bigint;
  readonly units: readonly Entry[];
  readonly kernels: readonly ElfSymbol[];
  /** False for memory, such as shared memory, whose address depends on the lane. */
  hasOneAddress(section: Section): boolean;
}

/** At every pc the synthetic stack looks as it does on entry to a function. Nothing has called a kernel. */
function frameTable({ code, bias, kernels }: SymbolFileInput): Buffer {
  const out = new ByteWriter();
  out.sized(() => {
    out.integer(-1, 4).u8(1).string('').uleb(1).sleb(-8).u8(RIP);
    out.bytes(Buffer.from([CFA.defCfa, RSP, 8, CFA.offset | RIP, 1])).align(8);
  });
  const starts = code.symbols().flatMap(({ type, value }) => (type === STT.function ? value : []));
  for (const { start, end } of code.codeSections.map(rangeOf)) {
    const cuts = [...new Set([start, ...starts.filter((at) => at > start && at < end), end])].sort((a, b) =>
      Number(a - b),
    );
    for (const [i, from] of cuts.slice(0, -1).entries()) {
      out.sized(() => {
        out
          .integer(0, 4)
          .integer(from + bias, 8)
          .integer((cuts[i + 1] as bigint) - from, 8);
        if (kernels.some(({ value }) => value === from)) out.u8(CFA.undefined).u8(RIP);
        out.align(8);
      });
    }
  }
  return out.finish();
}

export function writeSymbolFile(input: SymbolFileInput): Buffer {
  const { code, bias, units } = input;
  const isProgramData = ({ type, name }: Section): boolean =>
    (type === SHT.progbits || type === SHT.nobits) && !name.startsWith('.eh_frame');
  const kept = code.loadedSections.filter((section) => isProgramData(section) && input.hasOneAddress(section));
  const loaded = kept.map(({ name, flags, address, size }): NewSection => {
    const isCode = (flags & SHF.execute) !== 0;
    // Data counts as writable, or clients would read it from the file.
    const newFlags = SHF.alloc | (isCode ? SHF.execute : SHF.write);
    return { name, flags: newFlags, address: address + bias, content: isCode ? Buffer.alloc(size, CODE_FILLER) : size };
  });
  const debug = new Map([...(units.length > 0 ? writeDebugInfo(units) : []), ['.debug_frame', frameTable(input)]]);
  const unloaded = [...debug].flatMap(([name, content]) =>
    content.length > 0 ? { name, flags: 0, address: 0n, content } : [],
  );

  const indexes = new Map(kept.map((section, i) => [section, i + 1]));
  const symbols = code.symbols().flatMap((symbol) => {
    const section = indexes.get(code.elf.sections()[symbol.section] as Section);
    return section ? { ...symbol, section, other: 0, value: symbol.value + bias } : [];
  });
  return writeElf([...loaded, ...unloaded], symbols);
}
