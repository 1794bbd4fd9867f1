// The dynamic loader's own records, read from the program's memory.
import { readFileSync } from 'node:fs';
import { AT, auxvEntry } from '../../debuginfo/auxv';
import { DT, PROGRAM_HEADER_SIZE, PT, parseDynamic, parseSegments, type Segment } from '../../debuginfo/elf-format';
import { TargetError } from '../target/errors';
import type { Library } from '../target/target';
import type { HostProcess } from './host-process';

/** Offsets in `struct r_debug_extended` and `struct link_map`. */
const R_DEBUG = { version: 0n, map: 8n, breakpoint: 16n, state: 24n, next: 40n };
const LINK_MAP = { bias: 0, name: 8, dynamic: 16, next: 24, size: 32 };
const RT_CONSISTENT = 0;

/** For what stays the same until the next exec, which brings a new memory. */
function oncePerProgram<T>(find: (process: HostProcess) => T): (process: HostProcess) => T {
  const found = new WeakMap<object, T>();
  return (process) => {
    if (!found.has(process.memory)) found.set(process.memory, find(process));
    return found.get(process.memory) as T;
  };
}

export const readAuxv: (process: HostProcess) => Buffer = oncePerProgram((process) =>
  readFileSync(process.procFile('auxv')),
);

interface Layout {
  readonly bias: bigint;
  readonly segments: readonly Segment[];
}

/** The main program's segments, and how far it was moved. */
export const programLayout: (process: HostProcess) => Layout = oncePerProgram((process) => {
  const auxv = readAuxv(process);
  const headers = auxvEntry(auxv, AT.programHeaders) ?? 0n;
  const count = Number(auxvEntry(auxv, AT.programHeaderCount));
  const segments = parseSegments(process.reader.bytes(headers, count * PROGRAM_HEADER_SIZE));
  // A static program has no segment for its headers, which then follow the ELF header on its first page.
  const own = segments.find((segment) => segment.type === PT.programHeaders);
  const first = segments.find((segment) => segment.type === PT.load);
  return { bias: own ? headers - own.address : (headers & ~0xfffn) - (first?.address ?? 0n), segments };
});

/** The slot of the program's DT_DEBUG entry. */
export const rendezvousPointer: (process: HostProcess) => bigint | undefined = oncePerProgram((process) => {
  const { bias, segments } = programLayout(process);
  const dynamic = segments.find((segment) => segment.type === PT.dynamic);
  const entries = dynamic ? parseDynamic(process.reader.bytes(dynamic.address + bias, dynamic.memorySize)) : [];
  const index = entries.findIndex((entry) => entry.tag === DT.debug);
  return dynamic && index >= 0 ? dynamic.address + bias + BigInt(16 * index + 8) : undefined;
});

export function loaderBreakpoint(process: HostProcess, rendezvous: bigint): bigint {
  return process.reader.word(rendezvous + R_DEBUG.breakpoint);
}

export function isConsistent(process: HostProcess, rendezvous: bigint): boolean {
  return process.reader.bytes(rendezvous + R_DEBUG.state, 4).readInt32LE() === RT_CONSISTENT;
}

/** Every namespace's objects. A list that the program has damaged ends where the damage starts. */
export function listLibraries(process: HostProcess, rendezvous: bigint, earlier: readonly Library[] = []): Library[] {
  const { reader } = process;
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
