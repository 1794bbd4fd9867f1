// The dynamic loader's own records, read from the program's memory.
import { AT, auxvEntry } from '../../debuginfo/auxv';
import { DT, PROGRAM_HEADER_SIZE, PT, parseDynamic, parseSegments, type Segment } from '../../debuginfo/elf-format';
import { TargetError } from '../target/errors';
import type { MemoryReader } from '../target/memory-reader';
import type { Library } from '../target/target';

/** Offsets in `struct r_debug_extended` and `struct link_map`. */
const R_DEBUG = { version: 0n, map: 8n, breakpoint: 16n, state: 24n, next: 40n };
const LINK_MAP = { bias: 0, name: 8, dynamic: 16, next: 24, size: 32 };
const RT_CONSISTENT = 0;

export interface Layout {
  readonly bias: bigint;
  readonly segments: readonly Segment[];
}

/** The main program's segments, and how far it was moved. */
export function programLayout(reader: MemoryReader, auxv: Buffer): Layout {
  const headers = auxvEntry(auxv, AT.programHeaders) ?? 0n;
  const count = Number(auxvEntry(auxv, AT.programHeaderCount));
  const segments = parseSegments(reader.bytes(headers, count * PROGRAM_HEADER_SIZE));
  // A static program has no segment for its headers, which then follow the ELF header on its first page.
  const own = segments.find((segment) => segment.type === PT.programHeaders);
  const first = segments.find((segment) => segment.type === PT.load);
  return { bias: own ? headers - own.address : (headers & ~0xfffn) - (first?.address ?? 0n), segments };
}

/** The slot of the program's DT_DEBUG entry. */
export function rendezvousPointer(reader: MemoryReader, { bias, segments }: Layout): bigint | undefined {
  const dynamic = segments.find((segment) => segment.type === PT.dynamic);
  const entries = dynamic ? parseDynamic(reader.bytes(dynamic.address + bias, dynamic.memorySize)) : [];
  const index = entries.findIndex((entry) => entry.tag === DT.debug);
  return dynamic && index >= 0 ? dynamic.address + bias + BigInt(16 * index + 8) : undefined;
}

export function loaderBreakpoint(reader: MemoryReader, rendezvous: bigint): bigint {
  return reader.word(rendezvous + R_DEBUG.breakpoint);
}

export function isConsistent(reader: MemoryReader, rendezvous: bigint): boolean {
  return reader.bytes(rendezvous + R_DEBUG.state, 4).readInt32LE() === RT_CONSISTENT;
}

/** Every namespace's objects. A list that the program has damaged ends where the damage starts. */
export function listLibraries(reader: MemoryReader, rendezvous: bigint, earlier: readonly Library[] = []): Library[] {
  const libraries: Library[] = [];
  const seen = new Set([0n]);
  const isNew = (address: bigint): boolean => seen.size < seen.add(address).size;
  try {
    for (let namespace = rendezvous; isNew(namespace); namespace = reader.word(namespace + R_DEBUG.next)) {
      for (let linkMap = reader.word(namespace + R_DEBUG.map); isNew(linkMap); ) {
        const entry = reader.bytes(linkMap, LINK_MAP.size);
        const name = entry.readBigUInt64LE(LINK_MAP.name);
        const [bias, dynamic] = [entry.readBigUInt64LE(LINK_MAP.bias), entry.readBigUInt64LE(LINK_MAP.dynamic)];
        const old = earlier[libraries.length];
        // The loader may name an entry only after it has listed it.
        const isSame = old?.linkMap === linkMap && old.bias === bias && old.dynamic === dynamic && old.path !== '';
        libraries.push(
          isSame ? old : { path: name === 0n ? '' : reader.text(name), linkMap, bias, dynamic, namespace },
        );
        linkMap = entry.readBigUInt64LE(LINK_MAP.next);
      }
      if (reader.bytes(namespace + R_DEBUG.version, 4).readInt32LE() < 2) break;
    }
  } catch (error) {
    if (!(error instanceof TargetError)) throw error;
  }
  return libraries;
}
