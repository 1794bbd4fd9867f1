// A `__device__` variable has a placeholder in the host's memory, whose address is its name in calls of the runtime. In a
// host frame clients find the placeholder, which holds nothing, so device-variables.ts shows the real one there.
import type { Range } from '../../../debuginfo/dwarf/model';
import { bufferSource, ElfFile } from '../../../debuginfo/elf-file';
import { type ElfSymbol, RELOCATION_SIZES, SHT, STT } from '../../../debuginfo/elf-format';
import type { EmbeddedCode } from '../../../plugins/api';
import { nameParts } from '../../../plugins/common/demangle';

export interface Placeholder extends Range {
  /** As in the source. */
  readonly name: string;
  /** Its value until its module is loaded. Absent where that holds an address. */
  readonly initial?: Buffer;
  /** For a variable that the runtime moves: where the host has its address, or 0 until then. */
  readonly pointer?: bigint;
}

const DATA_SECTIONS = ['.bss', '.data', '.rodata'];

/** The two sides mangle a name differently, and clang adds to that of a device's static variable. */
const sourceName = ({ name }: ElfSymbol): string => nameParts(name.replace(/\.static\..*/, '')).join('::');

export const isFor = (symbol: ElfSymbol, { name, start, end }: Placeholder): boolean =>
  symbol.type === STT.object && symbol.size === Number(end - start) && sourceName(symbol) === name;

/** Where a file may have placeholders. */
export function dataRanges(elf: ElfFile, bias: bigint): Range[] {
  return DATA_SECTIONS.flatMap((name) => elf.section(name) ?? []).map(({ address, size }) => ({
    start: bias + address,
    end: bias + address + BigInt(size),
  }));
}

/** A variable of the host's own may have the name of a device's, but the code that registers them does not name it. */
function registeredSymbols(elf: ElfFile, registrars: RegExp, entryOfGot: (at: number) => number): ElfSymbol[] {
  const symbols = elf.symbols();
  const { address: got = 0n, size: gotSize = 0 } = elf.section('.got') ?? {};
  const named = new Set<number>();
  for (const { value, size } of symbols.filter(({ type, name }) => type === STT.function && registrars.test(name))) {
    const code = elf.readLoaded(value, size);
    // Any four bytes may be an operand: an address, or one that is relative to their end.
    for (let at = 0; at + 4 <= code.length; at++) {
      const target = Number(value) + at + 4 + code.readInt32LE(at);
      named
        .add(code.readInt32LE(at))
        .add(target >= got && target < Number(got) + gotSize ? entryOfGot(target) : target);
    }
  }
  const isData = ({ section }: ElfSymbol): boolean => DATA_SECTIONS.includes(elf.sections()[section]?.name ?? '');
  return symbols.filter((symbol) => symbol.type === STT.object && isData(symbol) && named.has(Number(symbol.value)));
}

function initialValue(elf: ElfFile, { section: index, value, size }: ElfSymbol): Buffer | undefined {
  for (const section of elf.sections()) {
    const step = RELOCATION_SIZES[section.type];
    if (!step || (section.info !== 0 && section.info !== index)) continue;
    for (let [entries, at] = [elf.data(section), 0]; at + step <= entries.length; at += step) {
      const offset = entries.readBigUInt64LE(at) - value;
      if (offset >= 0n && offset < size) return undefined;
    }
  }
  const section = elf.sections()[index];
  if (!section || section.type === SHT.nobits) return Buffer.alloc(size);
  return Buffer.from(
    elf
      .data(section)
      .subarray(Number(value - section.address))
      .subarray(0, size),
  );
}

/** `readWord` reads the process, where the file is loaded at `bias`. Throws FormatError. */
export function findPlaceholders(
  elf: ElfFile,
  bias: bigint,
  embedded: EmbeddedCode,
  readWord: (address: bigint) => bigint,
): Placeholder[] {
  const entryOfGot = (at: number): number => Number(readWord(bias + BigInt(at)) - bias);
  const registered = embedded.registrars ? registeredSymbols(elf, embedded.registrars, entryOfGot) : [];
  let sought = registered
    .map((symbol) => ({
      name: sourceName(symbol),
      start: bias + symbol.value,
      end: bias + symbol.value + BigInt(symbol.size),
    }))
    // Those are the compiler's own.
    .filter(({ name }) => !/(^|::)__/.test(name));
  const found: Placeholder[] = [];
  for (const image of sought.length > 0 ? embedded.modules(elf.data(elf.section(embedded.section))) : []) {
    const module = new ElfFile(bufferSource(image));
    const variables = module.symbols().filter(({ type }) => type === STT.object);
    sought = sought.filter((placeholder) => {
      const variable = variables.find((symbol) => isFor(symbol, placeholder));
      const pointerName = variable && embedded.pointerTo?.(variable.name);
      const pointer = pointerName ? registered.find(({ name }) => name === pointerName) : undefined;
      if (!variable) return true;
      // Another placeholder of this name is for another file's variable.
      variables.splice(variables.indexOf(variable), 1);
      found.push({ ...placeholder, initial: initialValue(module, variable), pointer: pointer && bias + pointer.value });
      return false;
    });
    if (sought.length === 0) break;
  }
  return found;
}
