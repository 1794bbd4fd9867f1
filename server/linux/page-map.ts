// Which of a live process's pages exist, from /proc/PID/pagemap. Reading the others would bring them into being.
import { closeSync, openSync, readSync } from 'node:fs';
import type { Range } from '../../debuginfo/dwarf/model';

const PAGE = 4096;
/** In the upper half of an entry. */
const PAGE_IS = { present: 1 << 31, swapped: 1 << 30, ofFile: 1 << 29 };
const PAGES_AT_ONCE = 1 << 16;

/** The runs of pages that are in memory or swapped out. With 'own', only those that are not a file's. */
export function* touchedPages(tid: number, range: Range, which: 'any' | 'own'): Iterable<Range> {
  const fd = openSync(`/proc/${tid}/pagemap`, 'r');
  try {
    const [first, count] = [Number(range.start / BigInt(PAGE)), Number(range.end - range.start) / PAGE];
    const entries = new Int32Array(2 * Math.min(count, PAGES_AT_ONCE));
    const excluded = which === 'own' ? PAGE_IS.ofFile : 0;
    const addressOf = (page: number): bigint => range.start + BigInt(page * PAGE);
    let start = -1;
    for (let page = 0; page <= count; page++) {
      if (page % PAGES_AT_ONCE === 0) readSync(fd, entries, 0, entries.byteLength, 8 * (first + page));
      const state = page < count ? (entries[2 * (page % PAGES_AT_ONCE) + 1] as number) : 0;
      const isIn = (state & (PAGE_IS.present | PAGE_IS.swapped)) !== 0 && (state & excluded) === 0;
      if (isIn === start >= 0) continue;
      if (!isIn) yield { start: addressOf(start), end: addressOf(page) };
      start = isIn ? page : -1;
    }
  } finally {
    closeSync(fd);
  }
}
