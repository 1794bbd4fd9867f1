// A dumped process as a Host, which the merged view takes as it takes a live one.
import { constants, openSync, writeFileSync } from 'node:fs';
import { encodeOsText } from '../../../../bytes/os-text';
import { AT, auxvEntry } from '../../../../debuginfo/auxv';
import { native } from '../../../../native/host-addon';
import { READ_ONLY } from '../../../../plugins/common/dumped-memory';
import { LoadedObjects } from '../../../linux/loaded-objects';
import { regionAt } from '../../../linux/mappings';
import { threadLocalAddress } from '../../../linux/x86-64/thread-locals';
import { badAddress, hexAddress, TargetError, unlessGone } from '../../../target/errors';
import type { Host, ProgramObjects } from '../../../target/host';
import { MemoryReader } from '../../../target/memory-reader';
import { wordValue } from '../../../target/registers';
import type { Files, Memory, MemoryRegion, Thread } from '../../../target/target';
import { type CpuFeatures, x86Layout } from '../../../target/x86-64-layout';

const openFile = (path: string): number => openSync(encodeOsText(path), constants.O_NONBLOCK | constants.O_NOCTTY);

/** Above any pid that Linux gives out, since lldb takes the executable from a local process with the same one. */
export const DUMP_PID = 4_999_999;

/** What a dump has of its process, or what stands in for that. */
export interface ProcessRemains {
  readonly threads: readonly Thread[];
  readonly cpu: CpuFeatures;
  readonly auxv: Buffer;
  readonly mappings: readonly MemoryRegion[];
  readonly executable: string;
  /** Short or empty where there is no more. */
  read(address: bigint, length: number): Buffer;
  /** Why `read` has nothing at an address that the process had. */
  whyMissing(address: bigint): string | undefined;
  /** For the library that the dynamic loader has listed by this path, and that has this address. */
  pathOf(address: bigint, listed: string): string;
}

/** The process had this memory, and the dump does not. */
export class NotInDump extends TargetError {
  constructor(address: bigint, cause: string) {
    super('bad-address', `memory at ${hexAddress(address)} is not in this dump: ${cause}`);
  }
}

export function refuseChange(): never {
  throw new TargetError('refused', READ_ONLY);
}

/** gdb takes the size of the vDSO, and `info proc mappings`, from the process's list. */
function withMappings(files: Files, mappings: readonly MemoryRegion[]): Files {
  const line = ({ start, end, permissions = '', fileOffset = 0, name = '' }: MemoryRegion): string => {
    const flags = [...'rwx'].map((flag) => (permissions.includes(flag) ? flag : '-')).join('');
    return `${start.toString(16)}-${end.toString(16)} ${flags}p ${fileOffset.toString(16)} 00:00 0 ${name}\n`;
  };
  return {
    ...files,
    open(_, path, flags, mode) {
      if (!path.startsWith(`/proc/${DUMP_PID}/`) || !path.endsWith('/maps')) return files.open(0, path, flags, mode);
      const fd = native.openMemoryFile();
      writeFileSync(fd, encodeOsText(mappings.map(line).join('')));
      return fd;
    },
    withEntry: (_, path, use) => files.withEntry(0, path, use),
  };
}

function memoryOf(process: ProcessRemains): Memory {
  return {
    read(_, address, length) {
      const parts: Buffer[] = [];
      for (let done = 0; done < length && parts.at(-1)?.length !== 0; done += parts.at(-1)?.length ?? 0)
        parts.push(process.read(address + BigInt(done), length - done));
      if (parts[0]?.length !== 0) return Buffer.concat(parts);
      const cause = process.whyMissing(address);
      throw cause ? new NotInDump(address, cause) : badAddress(address);
    },
    write: refuseChange,
    region: (_, address) => regionAt(process.mappings, address),
  };
}

/** Its `execution` does nothing: a dump's target has its own. */
export function createCoreHost(process: ProcessRemains, files: Files): Host {
  const { threads, auxv } = process;
  const memory = memoryOf(process);
  const reader = new MemoryReader(memory, { pid: DUMP_PID });
  const loaded = auxvEntry(auxv, AT.programHeaders)
    ? unlessGone(
        () =>
          new LoadedObjects({
            reader,
            auxv: () => auxv,
            region: (address) => regionAt(process.mappings, address),
            open({ path, bias, dynamic = bias }) {
              const found = path ? process.pathOf(dynamic, path) : process.executable;
              return openFile(found);
            },
            openers: (path) => [() => openFile(path)],
          }),
      )
    : undefined;
  const libraries = (loaded?.libraries() ?? []).map((library) =>
    library.path ? { ...library, path: process.pathOf(library.dynamic, library.path) } : library,
  );
  const nothing = (): undefined => undefined;
  const objects: ProgramObjects = {
    list: () => loaded?.list() ?? [],
    inspect: (...request) => loaded?.inspect(...request),
    inspectDebugFile: (...request) => loaded?.inspectDebugFile(...request),
    findSymbol: (...request) => loaded?.findSymbol(...request),
    usesLibrary: (library) => loaded?.usesLibrary(library) ?? false,
    watch: () => nothing,
  };
  return {
    threads: {
      processes: () => [{ pid: DUMP_PID, attached: true }],
      list: () => threads,
      find: (tid) => threads.find((thread) => thread.tid === tid),
    },
    memory,
    files: withMappings(files, process.mappings),
    commands: [],
    loader: {
      executable: () => process.executable,
      auxv: () => auxv,
      libraries: () => libraries,
      rendezvousPointer: () => unlessGone(() => loaded?.rendezvousPointer()),
      threadLocalAddress(thread, linkMap, offset) {
        const pointer = threads.includes(thread) ? thread.registers.read('fs_base') : undefined;
        if (!loaded || !pointer) throw new TargetError('no-thread', 'only host threads have thread-local storage');
        return threadLocalAddress(reader, loaded, wordValue(pointer), linkMap, offset);
      },
    },
    execution: {
      isResumed: false,
      hasInterrupt: false,
      resume: nothing,
      interrupt: nothing,
      freeze: nothing,
      halt: nothing,
      detach: nothing,
      kill: refuseChange,
      hold: () => nothing,
    },
    // Clients set breakpoints of their own as they connect.
    breakpoints: { insert: nothing, remove: nothing },
    watchpoints: { slots: 0, insert: refuseChange, remove: nothing },
    objects: () => objects,
    observe: nothing,
    takeInterestIn: nothing,
    addHook: () => nothing,
    writeGuarded: refuseChange,
    runUntil: refuseChange,
    callFunction: refuseChange,
    registerLayout: (dialect) => x86Layout(dialect, process.cpu),
    connect: nothing,
    disconnect: nothing,
  };
}
