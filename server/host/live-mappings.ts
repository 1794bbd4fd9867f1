import { readFileSync } from 'node:fs';
import { type Mapping, parseMappings, regionAt } from '../linux/mappings';
import { errnoOf } from '../target/errors';
import { PAGE_SIZE } from './x86-64/abi';

/** None for a process that has gone, or is closed to us. */
function mappingsOf(pid: number): Mapping[] {
  try {
    return parseMappings(readFileSync(`/proc/${pid}/maps`, 'latin1'));
  } catch (error) {
    if (errnoOf(error)) return [];
    throw error;
  }
}

export function isExecutableAt(pid: number, address: bigint): boolean {
  return regionAt(mappingsOf(pid), address).permissions?.includes('x') ?? false;
}

/** Where `mremap` may have moved a byte of generated code to: the same place in any page of such code. */
export function* placesAfterRemap(pid: number, address: bigint): Generator<bigint> {
  const page = BigInt(PAGE_SIZE);
  for (const { start, end, inode, permissions } of mappingsOf(pid)) {
    if (inode !== 0 || !permissions.includes('x')) continue;
    for (let at = start + (address % page); at < end; at += page) yield at;
  }
}
