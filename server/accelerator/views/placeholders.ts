// A `__device__` variable has a placeholder in the host's memory, whose address is its name in calls of the runtime. In a
// host frame clients find the placeholder, which holds nothing, so device-variables.ts shows the real one there.
import { CodeObject } from '../../../debuginfo/code-object';
import type { Range } from '../../../debuginfo/dwarf/model';
import type { ElfFile } from '../../../debuginfo/elf-file';
import { type ElfSymbol, RELOCATION_SIZES, SHT, STT } from '../../../debuginfo/elf-format';
import { FormatError, unlessDamaged } from '../../../debuginfo/errors';
import { byAddress, countLeading } from '../../../debuginfo/range-table';
import type { EmbeddedCode, HostSymbol } from '../../../plugins/api';
import { nameParts } from '../../../plugins/common/demangle';
import { constructorCalls } from './constructor-calls';
import { append, type MarkedVariable, variablesOf } from './module-variables';

/** A variable in a module that the file carries. */
export interface Original extends MarkedVariable {
  /** Its value until its module is loaded. Absent where that holds an address. */
  readonly initial?: Buffer;
}

export interface Placeholder extends Range {
  /** As in the source. */
  readonly name: string;
  /** It stands for one of these. There are several for static variables, and none if the modules cannot be read. */
  readonly originals: readonly Original[];
  /** For a variable that the runtime moves: where the host has its address, or 0 until then. Likewise one of these. */
  readonly pointers: readonly bigint[];
}

/** The last three are those of the medium and large code models. */
const DATA_SECTIONS = ['.bss', '.data', '.rodata', '.lbss', '.ldata', '.lrodata'];
const MAX_NAME = 4096;
/** Its first two bytes, for any register. */
const MOVABS = { mask: 0xf8fe, opcode: 0xb848 } as const;

/** The two sides mangle a name differently. To a device's static variable clang adds a suffix, and nvcc its file. */
function sourceName({ name }: HostSymbol): string {
  const [prefix = '', length = 0] = /^__nv_static_(\d+)_/.exec(name) ?? [];
  const symbol = name.slice(prefix ? prefix.length + Number(length) + 1 : 0).replace(/\.static\.[^.]*/, '');
  return nameParts(symbol)
    .filter((part) => !/^_INTERNAL_[\da-f]{8}_/.test(part))
    .join('::');
}

const likenessOf = (symbol: HostSymbol): string => `${symbol.size} ${sourceName(symbol)}`;

/** Where a file may have placeholders. */
export function dataRanges(elf: ElfFile, bias: bigint): Range[] {
  return DATA_SECTIONS.flatMap((name) => elf.section(name) ?? []).map(({ address, size }) => ({
    start: bias + address,
    end: bias + address + BigInt(size),
  }));
}

/** A variable of the host's own may have the name of a device's, but the code that registers them does not name it. */
function registeredSymbols(
  elf: ElfFile,
  symbolFile: ElfFile,
  embedded: EmbeddedCode,
  entryOfGot: (at: number) => number,
): HostSymbol[] {
  const symbols = symbolFile.symbols();
  const registrars = symbols.filter(({ type, name }) => type === STT.function && embedded.registrars?.test(name));
  const { address: got = 0n, size: gotSize = 0 } = elf.section('.got') ?? {};
  const gotBase = symbols.find(({ name }) => name === '_GLOBAL_OFFSET_TABLE_')?.value ?? 0n;
  const named = new Set<number>();
  const note = (target: number): unknown =>
    named.add(target >= got && target < Number(got) + gotSize ? entryOfGot(target) : target);
  for (const { value, size } of registrars) {
    const code = elf.readLoaded(value, size);
    // Any four bytes may be an operand: an address, or one that is relative to their end.
    for (let at = 0; at + 4 <= code.length; at++) {
      named.add(code.readInt32LE(at));
      note(Number(value) + at + 4 + code.readInt32LE(at));
      // In the large code model it has eight, and may be relative to the GOT.
      if (at + 10 <= code.length && (code.readUInt16LE(at) & MOVABS.mask) === MOVABS.opcode)
        for (const base of [0n, gotBase]) note(Number(base + code.readBigInt64LE(at + 2)));
    }
  }
  const isData = ({ section }: ElfSymbol): boolean =>
    DATA_SECTIONS.includes(symbolFile.sections()[section]?.name ?? '');
  const found = symbols.filter((each) => each.type === STT.object && isData(each) && named.has(Number(each.value)));
  if (!symbols.some(({ name }) => name === 'asan.module_ctor')) return found;
  // Under clang's AddressSanitizer a symbol's size includes its red zone.
  const starts = registrars.map(({ value }) => value);
  const sizes = new Map(registeredByCalls(elf, embedded, starts).map(({ value, size }) => [value, size]));
  return found.map((symbol) => ({ ...symbol, size: sizes.get(symbol.value) ?? symbol.size }));
}

/** What a stripped file's symbols would have said. */
function registeredByCalls(elf: ElfFile, embedded: EmbeddedCode, registrars?: readonly bigint[]): HostSymbol[] {
  if (!embedded.registeredBy) return [];
  const [data, constants] = [dataRanges(elf, 0n), elf.section('.rodata')];
  const textAt = (address: bigint): string => {
    if (!constants || address < constants.address) return '';
    return (
      elf
        .pieces(constants)(Number(address - constants.address), MAX_NAME)
        .toString()
        .split('\0')[0] ?? ''
    );
  };
  const symbols = [...constructorCalls(elf, registrars)]
    .flatMap((call) => embedded.registeredBy?.(call, textAt) ?? [])
    .filter(({ name, value, size }) => name && data.some(({ start, end }) => value >= start && end - value >= size));
  return [...new Map(symbols.map((symbol) => [`${symbol.value} ${symbol.size} ${symbol.name}`, symbol])).values()];
}

/** In order, by the section that they are in. Those under 0 may be in any. */
function relocatedPlaces(elf: ElfFile): Map<number, bigint[]> {
  const places = new Map<number, bigint[]>();
  for (const section of elf.sections()) {
    const step = RELOCATION_SIZES[section.type];
    if (!step || /^\.rela?\.(debug|text|nv_debug)/.test(section.name)) continue;
    for (let [entries, at] = [elf.data(section), 0]; at + step <= entries.length; at += step)
      append(places, section.info, entries.readBigUInt64LE(at));
  }
  for (const each of places.values()) each.sort(byAddress);
  return places;
}

function initialValue(
  elf: ElfFile,
  relocated: Map<number, bigint[]>,
  { section: index, value, size }: ElfSymbol,
): Buffer | undefined {
  for (const places of [relocated.get(0) ?? [], relocated.get(index) ?? []]) {
    const next = places[countLeading(places.length, (i) => (places[i] as bigint) < value)];
    if (next !== undefined && next - value < size) return undefined;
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

/** The variables that are like one of `sought`, by their likeness. Throws FormatError. */
function findOriginals(elf: ElfFile, embedded: EmbeddedCode, sought: ReadonlySet<string>): Map<string, Original[]> {
  const found = new Map<string, Original[]>();
  for (const image of embedded.modules(elf.data(elf.section(embedded.section)))) {
    const code = new CodeObject(image);
    const { marks, variables } = variablesOf(code, embedded);
    if (code.problem) throw new FormatError(code.problem);
    let relocated: Map<number, bigint[]> | undefined;
    for (const variable of variables) {
      const likeness = likenessOf(variable);
      if (!sought.has(likeness)) continue;
      relocated ??= relocatedPlaces(code.elf);
      append(found, likeness, { symbol: variable.name, marks, initial: initialValue(code.elf, relocated, variable) });
    }
  }
  return found;
}

/**
 * In the order of their addresses. `symbolFile` is `elf` or its separate debug file. `readWord` reads the process, where
 * the file is loaded at `bias`. Throws FormatError.
 */
export function findPlaceholders(
  elf: ElfFile,
  symbolFile: ElfFile,
  bias: bigint,
  embedded: EmbeddedCode,
  readWord: (address: bigint) => bigint,
): Placeholder[] {
  const entryOfGot = (at: number): number => Number(readWord(bias + BigInt(at)) - bias);
  const named = registeredSymbols(elf, symbolFile, embedded, entryOfGot);
  // A file may have lost only its local symbols.
  const registered = (named.length > 0 ? named : registeredByCalls(elf, embedded))
    .filter(({ name, size }) => size > 0 && !embedded.registrarData?.test(name))
    .sort((a, b) => byAddress(a.value, b.value));
  if (registered.length === 0) return [];
  const all = unlessDamaged(() => findOriginals(elf, embedded, new Set(registered.map(likenessOf))));
  const addresses = new Map<string, bigint[]>();
  for (const { name, value } of registered) append(addresses, name, bias + value);
  const chosen = new Map<string, readonly Original[]>();
  return registered.flatMap((symbol) => {
    const [alike, key] = [all?.get(likenessOf(symbol)) ?? [], `${symbol.size} ${symbol.name}`];
    if (all && alike.length === 0) return [];
    let originals = chosen.get(key);
    if (!originals) {
      // Where both sides have one symbol, that tells a global variable from another file's static one.
      const same = alike.filter((each) => each.symbol === symbol.name);
      originals = same.length > 0 ? same : alike;
      chosen.set(key, originals);
    }
    const pointers = addresses.get(embedded.pointerTo?.(symbol.name) ?? '') ?? [];
    const start = bias + symbol.value;
    return { name: sourceName(symbol), start, end: start + BigInt(symbol.size), originals, pointers };
  });
}
