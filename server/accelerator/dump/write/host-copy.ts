// Copies the host's memory into a core.

import { closeSync, readSync } from 'node:fs';
import type { Range } from '../../../../debuginfo/dwarf/model';
import { touchedPages } from '../../../linux/page-map';
import { PAGE } from '../format/linux-notes';
import { type AddressSpace, sizeOf } from './address-space';
import type { CoreOutput } from './core-output';
import type { Part } from './host-selection';

/** Small enough to stay in the processor's cache between the read and the write. */
export const CHUNK = 256 << 10;
const BATCH = 64 << 20;

export interface Load extends Part {
  readonly offset: number;
}

/**
 * Yields after each chunk. Returns the part, less what could not be read: that must not pass for zeros. 'read-all' is
 * for a device's memory, which page tables say nothing of.
 */
export function* copyPart(space: AddressSpace, part: Part, out: CoreOutput, how?: 'read-all'): Generator<void, Load[]> {
  const { area } = part;
  const base = out.reserve(sizeOf(part), PAGE);
  const offsetOf = (address: bigint): number => base + Number(address - part.start);
  const lost: Range[] = [];
  function* copy({ start, end }: Range, read: (address: bigint, length: number) => Buffer): Generator<void> {
    for (let at = start; at < end; ) {
      const bytes = read(at, Math.min(CHUNK, Number(end - at)));
      out.writeSparsely(offsetOf(at), bytes);
      // The rest of a file's last page is zeros in memory too.
      const next = at + BigInt(Math.max(1, Math.ceil(bytes.length / PAGE)) * PAGE);
      if (bytes.length === 0)
        lost.push({ start: lost.at(-1)?.end === at ? (lost.pop() as Range).start : at, end: next });
      at = next;
      yield;
    }
  }
  function* fromProcess({ start, end }: Range): Generator<void> {
    for (let at = start; at < end; at += BigInt(BATCH)) {
      const size = Math.min(BATCH, Number(end - at));
      // Code may have breakpoints in it.
      const isPlain = size > CHUNK && size % PAGE === 0 && !area.permissions.includes('x');
      if (isPlain && out.copyFrom(space.tid, at, size, offsetOf(at))) yield;
      else yield* copy({ start: at, end: at + BigInt(size) }, (...range) => space.read(...range));
    }
  }

  if (how === 'read-all' || !(area.isAnonymous || area.isShared)) yield* fromProcess(part);
  else if (area.isAnonymous)
    for (const run of area.hasOwnPages ? touchedPages(space.tid, part, 'any') : []) yield* fromProcess(run);
  else {
    // Reading a hole of shared memory through the process would fill it, at the job's expense.
    const fd = space.openFileOf(area);
    const buffer = Buffer.allocUnsafe(CHUNK);
    const fromFile = (at: bigint, length: number): Buffer =>
      buffer.subarray(0, readSync(fd as number, buffer, 0, length, area.fileOffset + Number(at - area.start)));
    try {
      let start = part.start;
      for (const run of [...touchedPages(space.tid, part, 'any'), { start: part.end, end: part.end }]) {
        if (fd === undefined) lost.push({ start, end: run.start });
        else yield* copy({ start, end: run.start }, fromFile);
        yield* fromProcess(run);
        start = run.end;
      }
    } finally {
      if (fd !== undefined) closeSync(fd);
    }
  }

  const gaps = lost.filter((gap) => gap.start < gap.end);
  return [part.start, ...gaps.map(({ end }) => end)]
    .map((start, i) => ({ area, start, end: gaps[i]?.start ?? part.end, offset: offsetOf(start) }))
    .filter(({ start, end }) => start < end);
}
