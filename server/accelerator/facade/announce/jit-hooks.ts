// Where a client finds the two symbols of the JIT interface. Nothing is written into the program: the symbols lie in a
// window, and come from a file that the client reads anyway.
import { readFileSync } from 'node:fs';
import { AT, auxvEntry } from '../../../../debuginfo/auxv';
import { ByteWriter } from '../../../../debuginfo/byte-writer';
import { bufferSource, ElfFile } from '../../../../debuginfo/elf-file';
import {
  type ElfSymbol,
  HEADER,
  HEADER_SIZE,
  PROGRAM_HEADER_SIZE,
  PT,
  type Section,
  SHF,
  SHT,
  STB,
  STT,
} from '../../../../debuginfo/elf-format';
import { appendTables } from '../../../../debuginfo/elf-writer';
import { FormatError } from '../../../../debuginfo/errors';
import { builtFile } from '../../../../native/load-addon';
import type { ClientProfile } from '../../../clients/profile';
import { TargetError } from '../../../target/errors';
import { MemoryReader } from '../../../target/memory-reader';
import type { Library, Target } from '../../../target/target';
import { hookPage } from '../windows';

export const JIT_FUNCTION = '__jit_debug_register_code';
export const JIT_DESCRIPTOR = '__jit_debug_descriptor';
export const DESCRIPTOR_SIZE = 24;
const FUNCTION_SIZE = 16;

export interface JitHook {
  readonly function: bigint;
  readonly descriptor: bigint;
}

export const VDSO_HOOK: JitHook = { function: hookPage(1), descriptor: hookPage(2) };
const LIBRARY_BIAS = hookPage(16);
const KEPT_SECTIONS = ['.text', '.eh_frame'];

/** Bytes that clients see in place of the real ones. */
export interface Patch {
  readonly address: bigint;
  readonly bytes: Buffer;
}

/** Changes `bytes`, which were read at `address`. */
export function applyPatches(bytes: Buffer, address: bigint, patches: readonly Patch[]): Buffer {
  for (const patch of patches) {
    const at = Number(patch.address - address);
    if (at < bytes.length && at > -patch.bytes.length) patch.bytes.copy(bytes, Math.max(at, 0), Math.max(-at, 0));
  }
  return bytes;
}

/** A new section table and symbol table, where the old section table was. Nothing if they do not fit. */
function addHookSymbols(original: Buffer, base: bigint, hidesBuildId: boolean): Patch[] {
  const elf = new ElfFile(bufferSource(original));
  const loaded = elf.segments().filter(({ type }) => type === PT.load);
  const bias = base - (loaded[0]?.address ?? 0n);
  const sections: Section[] = elf
    .sections()
    .filter(({ name }) => KEPT_SECTIONS.includes(name) || (name === '.note' && !hidesBuildId));
  const symbols: ElfSymbol[] = elf.symbols().flatMap((symbol) => {
    const section = sections.indexOf(elf.sections()[symbol.section] as Section) + 1;
    return section > 0 ? { ...symbol, section } : [];
  });
  const add = (name: string, at: bigint, size: number, isCode: boolean): void => {
    const address = BigInt.asUintN(64, at - bias);
    const flags = SHF.alloc | (isCode ? SHF.execute : SHF.write);
    const section = sections.push({
      name: isCode ? '.jit' : '.bss',
      type: SHT.nobits,
      flags,
      address,
      offset: HEADER_SIZE,
      size,
      link: 0,
      info: 0,
    });
    symbols.push({
      name,
      type: isCode ? STT.function : STT.object,
      binding: STB.global,
      other: 0,
      section,
      value: address,
      size,
    });
  };
  add(JIT_FUNCTION, VDSO_HOOK.function, FUNCTION_SIZE, true);
  add(JIT_DESCRIPTOR, VDSO_HOOK.descriptor, DESCRIPTOR_SIZE, false);
  const end = Math.max(...loaded.map(({ offset, fileSize }) => offset + fileSize));
  const image = appendTables(new ByteWriter().bytes(original.subarray(0, end)), sections, symbols);
  if (image.length > original.length) return [];
  const segmentTable = base + original.readBigUInt64LE(HEADER.segments);
  const hiddenNotes = elf
    .segments()
    .flatMap(({ type }, i) =>
      type === PT.note && hidesBuildId
        ? { address: segmentTable + BigInt(i * PROGRAM_HEADER_SIZE), bytes: Buffer.alloc(4) }
        : [],
    );
  return [
    ...hiddenNotes,
    { address: base, bytes: image.subarray(0, HEADER_SIZE) },
    { address: base + BigInt(end), bytes: image.subarray(end) },
  ];
}

/** Both clients read the vDSO from memory, so this route needs no file, wherever the client runs. */
export function vdsoPatches(host: Target, pid: number, profile: ClientProfile): Patch[] {
  const start = auxvEntry(host.loader.auxv(pid), AT.vdso);
  if (!start) return [];
  try {
    const size = Number(host.memory.region(pid, start).end - start);
    return addHookSymbols(
      new MemoryReader(host.memory, { pid }).bytes(start, size),
      start,
      profile.cachesSymbolsByBuildId,
    );
  } catch (error) {
    if (error instanceof FormatError || error instanceof TargetError) return [];
    throw error;
  }
}

let hookLibrary: { readonly hook: JitHook; readonly library: Library } | undefined;

/** For a client that does not have the vDSO. It is only listed, never loaded. */
export function libraryHook(): NonNullable<typeof hookLibrary> {
  if (!hookLibrary) {
    const path = builtFile('jit-hook.so');
    const elf = new ElfFile(bufferSource(readFileSync(path)));
    const placed = (address: bigint | undefined): bigint => LIBRARY_BIAS + (address ?? 0n);
    hookLibrary = {
      hook: {
        function: placed(elf.findSymbol(JIT_FUNCTION)?.value),
        descriptor: placed(elf.findSymbol(JIT_DESCRIPTOR)?.value),
      },
      library: {
        path,
        bias: LIBRARY_BIAS,
        linkMap: hookPage(4),
        dynamic: placed(elf.section('.dynamic')?.address),
        namespace: 0n,
      },
    };
  }
  return hookLibrary;
}
