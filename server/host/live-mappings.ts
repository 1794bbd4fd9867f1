import { readFileSync } from 'node:fs';
import { type Mapping, parseMappings, regionAt } from '../linux/mappings';
import { unlessSystemRefuses } from '../target/errors';

/** None for a process that has gone, or is closed to us. */
export function mappingsOf(pid: number): Mapping[] {
  return unlessSystemRefuses(() => parseMappings(readFileSync(`/proc/${pid}/maps`, 'latin1'))) ?? [];
}

export function isExecutableAt(pid: number, address: bigint): boolean {
  return regionAt(mappingsOf(pid), address).permissions?.includes('x') ?? false;
}
