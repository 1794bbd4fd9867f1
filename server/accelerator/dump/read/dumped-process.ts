// The host's part of a core file: ours, the kernel's, or gcore's.
import { AT, auxvEntry } from '../../../../debuginfo/auxv';
import type { Range } from '../../../../debuginfo/dwarf/model';
import { PF, PT, type Segment } from '../../../../debuginfo/elf-format';
import { encodeNotes } from '../../../../debuginfo/elf-notes';
import { FormatError } from '../../../../debuginfo/errors';
import { byAddress, RangeTable } from '../../../../debuginfo/range-table';
import type { DumpFile } from '../../../../plugins/common/dump-file';
import { type DumpedMemory, loadedMemory } from '../../../../plugins/common/dumped-memory';
import { parseMappings } from '../../../linux/mappings';
import type { XsaveLayout } from '../../../linux/x86-64/xsave-area';
import type { MemoryRegion } from '../../../target/target';
import { type CoreProcess, EM_X86_64, parseLinuxNotes, xsaveLayoutOf } from '../format/linux-notes';
import { isManifest, type Manifest, readManifest, SIGNATURE } from '../format/manifest';

export interface DumpedProcess extends CoreProcess {
  readonly file: DumpFile;
  /** Of one of our own cores. */
  readonly manifest?: Manifest;
  readonly memory: DumpedMemory;
  /** In order. They include what the core has left out, as far as it tells. */
  readonly mappings: readonly MemoryRegion[];
  readonly xsave: XsaveLayout;
}

const PID_MAX_LIMIT = 1 << 22;

const rangeOf = ({ address, memorySize }: Segment): Range => ({ start: address, end: address + BigInt(memorySize) });

/** gcore has no segment for a file's unchanged pages, and so does not say which of them are code. */
function mappingsOf(segments: readonly Segment[], { files }: CoreProcess): MemoryRegion[] {
  const named = new RangeTable(files);
  const loads = segments
    .filter(({ type, memorySize }) => type === PT.load && memorySize > 0)
    .map((segment) => {
      const flags = [PF.read, PF.write, PF.execute];
      const permissions = [...'rwx'].filter((_, i) => segment.flags & (flags[i] as number)).join('');
      return { ...rangeOf(segment), permissions, name: named.at(segment.address)?.name };
    });
  const loaded = new RangeTable(loads);
  const others = files.filter(({ start }) => !loaded.at(start)).map((file) => ({ ...file, permissions: 'rx' }));
  return [...loads, ...others].sort((a, b) => byAddress(a.start, b.start));
}

function manifestOf(file: DumpFile): Manifest | undefined {
  const notes = file.notes();
  const index = notes.findIndex(isManifest);
  const isOurs = file.readAvailable(file.header.length, SIGNATURE.length).equals(SIGNATURE);
  if (index < 0 && isOurs) throw new FormatError('it is damaged: its manifest cannot be found');
  const note = notes[index];
  return (
    note &&
    readManifest(note, { programHeaders: file.segmentTable(), earlierNotes: encodeNotes(notes.slice(0, index)) })
  );
}

export const programAddress = ({ auxv }: CoreProcess): bigint => auxvEntry(auxv, AT.programHeaders) ?? 0n;

/** Undefined for a file without host threads. */
export function openProcess(file: DumpFile): DumpedProcess | undefined {
  if (file.machine !== EM_X86_64) return undefined;
  const manifest = manifestOf(file);
  const process = parseLinuxNotes(file.notes());
  if (!process) return undefined;
  // Through our server, gcore takes lanes for threads, and saves nothing that would make sense of them.
  const threads = process.threads.filter(({ tid }) => tid <= PID_MAX_LIMIT);
  if (!threads[0]) return undefined;
  return {
    ...process,
    threads,
    file,
    manifest,
    memory: loadedMemory(file),
    mappings: manifest ? parseMappings(manifest.maps) : mappingsOf(file.segments(), process),
    xsave: xsaveLayoutOf(process.threads.find(({ floats }) => floats)?.floats ?? Buffer.alloc(0), file.notes()),
  };
}
