import { readFileSync } from 'node:fs';
import type { Range } from '../../debuginfo/dwarf/model';

/** A process's mappings whose line in /proc/PID/maps goes on, after the addresses, as `rest` does. */
export function mappedRanges(pid: number, rest: RegExp): Range[] {
  const lines = readFileSync(`/proc/${pid}/maps`, 'latin1').matchAll(
    new RegExp(`^(\\w+)-(\\w+) (?:${rest.source})`, 'gm'),
  );
  return Array.from(lines, ([, start, end]) => ({ start: BigInt(`0x${start}`), end: BigInt(`0x${end}`) }));
}
