// Steps through a range at full speed, by running to breakpoints on every way out of it.

import { decodeInstruction, MAX_INSTRUCTION_SIZE } from '../target/x86-64-instruction';
import type { Tracee } from './tracee';

interface Range {
  readonly start: bigint;
  readonly end: bigint;
}

const MAX_RANGE_SIZE = 1 << 16;

/** Follows the code from `entry`, so that data among it is never taken for code. Undefined if it cannot be run. */
function findExits(code: Buffer, size: number, entry: number): number[] | undefined {
  const exits: number[] = [];
  const reached = new Set([entry]);
  const operands = new Set<number>();
  for (const at of reached) {
    const instruction = at >= 0 && at < size ? decodeInstruction(code.subarray(at)) : undefined;
    if (!instruction) {
      exits.push(at);
      continue;
    }
    for (let i = 1; i < instruction.size; i++) operands.add(at + i);
    if (instruction.flow !== 'jump') reached.add(at + instruction.size);
    if (instruction.flow !== 'next') reached.add(at + instruction.size + instruction.distance);
  }
  return exits.some((at) => at === entry || operands.has(at)) ? undefined : exits;
}

/** Sets the breakpoints, and returns the way to remove them. Undefined where the thread has to be stepped. */
export function guardExits(
  { process, registers: { pc }, memory }: Tracee,
  { start, end }: Range,
): (() => void) | undefined {
  const size = Number(end - start);
  if (size > MAX_RANGE_SIZE || memory !== process.memory || memory.sites.has(pc) || pc < start || pc >= end)
    return undefined;
  // Code that can change would outdate what is decoded here.
  const region = process.region(pc);
  if (region.permissions !== 'rx' || start < region.start || end > region.end) return undefined;
  const exits = findExits(memory.read(start, size + MAX_INSTRUCTION_SIZE), size, Number(pc - start));
  const addresses = exits?.map((at) => start + BigInt(at));
  if (!addresses?.every((address) => address >= region.start && address < region.end)) return undefined;
  const removers = addresses.map((address) => memory.addHook(address, () => undefined));
  return () => {
    for (const remove of removers) remove();
  };
}
