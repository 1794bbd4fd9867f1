// Puts together what is left of a process: its core, a vendor's dump beside it, and the files that it had mapped.
import { builtFile } from '../../../../native/load-addon';
import type { Dump } from '../../../../plugins/api';
import { regionAt } from '../../../linux/mappings';
import { featuresOf, floatRegisters } from '../../../linux/x86-64/xsave-area';
import { DUMP_PID, type ProcessRemains } from './core-host';
import { DumpedThread } from './core-thread';
import { type DumpedProcess, programAddress } from './dumped-process';
import type { MappedFiles } from './mapped-files';

export function remainsOf(
  process: DumpedProcess,
  files: MappedFiles,
  dumps: readonly Dump[],
  program: string | undefined,
): ProcessRemains & { readonly threads: readonly DumpedThread[] } {
  const { memory, manifest, mappings, auxv } = process;
  const floats = floatRegisters(process.xsave);
  const saved = new Map(manifest?.threads.map((thread) => [thread.tid, thread]));
  return {
    threads: process.threads.map(
      (thread) => new DumpedThread(DUMP_PID, { name: process.name, ...thread, ...saved.get(thread.tid) }, floats),
    ),
    cpu: featuresOf(process.xsave.enabled),
    auxv,
    mappings,
    // Without any, clients look for no libraries and no device code.
    executable: files.pathAt(programAddress(process)) ?? program ?? builtFile('core-dump'),
    read(address, length) {
      if (memory.has(address)) return memory.readAvailable(address, length);
      // What follows in a file may have been changed, and then the core has it.
      const size = memory.gapAt(address, length);
      const ofDevice = dumps.map((dump) => dump.readHostMemory?.(address, size)).find((bytes) => bytes?.length);
      return ofDevice ?? files.read(address, size);
    },
    whyMissing(address) {
      const { permissions, name } = regionAt(mappings, address);
      if (memory.has(address)) return 'the file is cut short';
      if (!permissions?.includes('r')) return undefined;
      if (process.files.some(({ start, end }) => address >= start && address < end)) return `it is in ${name}`;
      if (manifest?.kind !== 'small') return 'it was left out';
      return 'a small one has only some of what pointers lead to, and none has what is marked MADV_DONTDUMP';
    },
    pathOf: (address, listed) => files.shownPath(address, listed),
  };
}
