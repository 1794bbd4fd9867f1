// Which of the host's memory a dump always has.

import type { Range } from '../../../../debuginfo/dwarf/model';
import { bufferSource, ElfFile } from '../../../../debuginfo/elf-file';
import { PF, PT, type Segment } from '../../../../debuginfo/elf-format';
import { FormatError } from '../../../../debuginfo/errors';
import { byAddress } from '../../../../debuginfo/range-table';
import { listLibraries } from '../../../linux/link-map';
import { DELETED_SUFFIX } from '../../../linux/mappings';
import { touchedPages } from '../../../linux/page-map';
import { MemoryReader } from '../../../target/memory-reader';
import { wordValue } from '../../../target/registers';
import type { Thread } from '../../../target/target';
import { PAGE } from '../format/linux-notes';
import { type AddressSpace, type Area, overlap, wholePages } from './address-space';

/** A function that calls none keeps its variables below the stack pointer. */
const RED_ZONE = 128n;
/** For a stack whose end nothing shows, such as a coroutine's in the heap. */
const FOREIGN_STACK = 1n << 20n;
/** How far past its end a stack that has overflowed may have got. */
const OVERFLOW = 1n << 20n;
/** glibc's `struct pthread` and `struct link_map` are smaller than this, and so is what it keeps for later TLS. */
const RECORD = BigInt(PAGE);
const THREAD_STACK = 8n << 20n;

export interface Part extends Range {
  readonly area: Area;
}

function segmentsOf(header: Buffer): Segment[] {
  try {
    return new ElfFile(bufferSource(header)).segments();
  } catch (error) {
    if (error instanceof FormatError) return [];
    throw error;
  }
}

/** In order, as whole pages, and each within one area that may be dumped. */
export function normalize(space: AddressSpace, ranges: readonly Range[]): Part[] {
  const parts: Part[] = [];
  for (const range of ranges.map(wholePages).sort((a, b) => byAddress(a.start, b.start))) {
    let area = space.areas.at(range.start) ?? space.areas.after(range.start);
    for (; area && area.start < range.end; area = space.areas.after(area.start)) {
      const part = area.isDumpable ? overlap(range, area) : undefined;
      const last = parts.at(-1);
      if (!part || (last && part.end <= last.end)) continue;
      if (last?.area === area && part.start <= last.end) parts[parts.length - 1] = { ...last, end: part.end };
      else parts.push({ ...part, area });
    }
  }
  return parts;
}

/** The writable data of programs and libraries. A debugger would take what is missing of it from their files. */
export function staticData(space: AddressSpace): Range[] {
  return [...space.elfHeaders].flatMap(([area, header]) => {
    const loads = segmentsOf(header).filter(({ type }) => type === PT.load);
    const bias = area.start - ((loads[0]?.address ?? 0n) & ~BigInt(PAGE - 1));
    return loads
      .filter(({ flags }) => flags & PF.write)
      .map(({ address, memorySize }) => ({ start: bias + address, end: bias + address + BigInt(memorySize) }));
  });
}

/** The header of each program and library, which has its build id, and the pages that differ from its file. */
export function changedCode(space: AddressSpace): Range[] {
  const changed = space.areas.all().filter((area) => area.hasOwnPages && space.isOfElfFile(area));
  return [
    ...[...space.elfHeaders.keys()].map(({ start }) => ({ start, end: start + BigInt(PAGE) })),
    ...changed.flatMap((area) => [...touchedPages(space.tid, area, 'own')]),
    ...space.areas.all().filter(({ name }) => name === '[vdso]'),
  ];
}

/** All but the code and constants of files that are still there. */
export function everything(space: AddressSpace): Range[] {
  return space.areas.all().filter((area) => !space.isOfElfFile(area) || area.name?.endsWith(DELETED_SUFFIX));
}

/** The dynamic loader's list, most of which is in the heap. `pointer` is the address of that to `r_debug`. */
export function linkMap(space: AddressSpace, memory: MemoryReader, pointer: bigint): Range[] {
  const ranges: Range[] = [];
  const read = (_: unknown, start: bigint, length: number): Buffer => {
    ranges.push({ start, end: start + RECORD });
    return memory.bytes(start, space.read(start, length).length || length);
  };
  listLibraries(new MemoryReader({ read }, { pid: 0 }), pointer);
  return ranges;
}

export function threadLocalSize(space: AddressSpace): bigint {
  const blocks = [...space.elfHeaders.values()].flatMap(segmentsOf).filter(({ type }) => type === PT.threadLocal);
  return blocks.reduce((sum, { memorySize }) => sum + BigInt(memorySize) + 64n, RECORD);
}

/** The used part of its stack, and its thread-local storage, which ends at its descriptor. */
export function threadMemory(space: AddressSpace, { pid, tid, registers }: Thread, localSize: bigint): Range[] {
  const [sp = 0n, descriptor = 0n] = ['rsp', 'fs_base'].map((key) => wordValue(registers.read(key) ?? Buffer.of()));
  const locals = { start: descriptor - localSize, end: descriptor + RECORD };
  const main = space.areas.all().find(({ name }) => name === '[stack]');
  const area = space.areas.at(descriptor);
  // glibc puts the descriptor at the top of a thread's stack. A forked child's first thread may be on such a stack.
  const threads = area && overlap(area, { start: 0n, end: locals.end });
  const own = [main, threads].find((each) => each && sp >= each.start - OVERFLOW && sp < each.end);
  const isInOwn = own && (own === main || own.end - sp < 128n * THREAD_STACK);
  // A mapped stack for signals may have merged with the area of the first thread's descriptor.
  const first = main && tid === pid && own !== main ? [main] : [];
  if (isInOwn && (sp >= own.start || !space.areas.at(sp)?.isDumpable))
    return [{ ...own, start: sp - RED_ZONE }, ...first, locals];
  // On another stack, as in a signal's handler, the frames go on somewhere in its own.
  const usual = tid === pid ? main : threads && overlap(threads, { start: descriptor - THREAD_STACK, end: locals.end });
  const current = space.areas.at(sp);
  const foreign = current && overlap(current, { start: sp - RED_ZONE, end: sp + FOREIGN_STACK });
  return [foreign, usual, locals].filter((range) => range !== undefined);
}
