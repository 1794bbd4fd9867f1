// Passes a busy breakpoint with one stop instead of two, and without holding other threads: a copy of the instruction
// runs elsewhere, and jumps back. The copy lies in the unused end of the last page of the same file's code.
import { closeSync, constants } from 'node:fs';
import { ElfFile, fileSource } from '../../debuginfo/elf-file';
import { PT } from '../../debuginfo/elf-format';
import { FormatError } from '../../debuginfo/errors';
import { errnoOf } from '../target/errors';
import type { MemoryRegion } from '../target/target';
import { decodeInstruction, MAX_INSTRUCTION_SIZE } from '../target/x86-64-instruction';
import { openAs } from './files';
import type { HostProcess } from './host-process';
import type { Patch } from './patches';
import type { Site } from './site';
import { PAGE_SIZE } from './x86-64/abi';

export interface Detour {
  readonly site: Site;
  /** As it was when it was copied. */
  readonly instruction: Buffer;
  readonly copy: Patch;
}

const PASSES_BEFORE_DETOUR = 8;
const JUMP = { opcode: 0xe9, size: 5 };
const SLOT_SIZE = MAX_INSTRUCTION_SIZE + JUMP.size;

/** How many bytes at the end of a mapping of code belong to no segment. */
function paddingOf({ pid }: HostProcess, { name, start, end, fileOffset }: MemoryRegion): number {
  let fd: number | undefined;
  try {
    fd = openAs(pid, name ?? '', constants.O_NONBLOCK, 0);
    // Several segments may start on one page of the file, so the least of their paddings counts.
    const paddings = new ElfFile(fileSource(fd))
      .segments()
      .filter(({ type, offset }) => type === PT.load && offset - (offset % PAGE_SIZE) === fileOffset)
      .map(({ offset, memorySize }) => Number(end - start) - (offset % PAGE_SIZE) - memorySize);
    const padding = Math.min(...paddings);
    return padding < PAGE_SIZE ? padding : 0;
  } catch (error) {
    if (error instanceof FormatError || errnoOf(error)) return 0;
    throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

export class Detours {
  private readonly bySite = new WeakMap<Site, Detour | number | 'never'>();
  /** By the end of a mapping, the breakpoints that have a slot there. A slot is never reused: a thread may be in it. */
  private readonly slots = new Map<bigint, bigint[]>();

  /** Counts a pass, and gives the detour once the breakpoint has one. */
  pass(process: HostProcess, site: Site): Detour | undefined {
    const known = this.bySite.get(site) ?? 0;
    if (known === 'never') return undefined;
    if (typeof known === 'object') {
      const { memory } = process;
      return memory.hasInstruction(site, known.instruction) && memory.patches.apply(known.copy) ? known : undefined;
    }
    this.bySite.set(site, known < PASSES_BEFORE_DETOUR ? known + 1 : (this.build(process, site) ?? 'never'));
    return undefined;
  }

  /** An instruction that faults does so again in its own place, where the signal names the right address. */
  abandon({ site }: Detour): void {
    this.bySite.set(site, 'never');
  }

  private build(process: HostProcess, site: Site): Detour | undefined {
    const code = Buffer.from(process.memory.read(site.address, MAX_INSTRUCTION_SIZE));
    const instruction = decodeInstruction(code);
    const region = process.region(site.address);
    if (instruction?.flow !== 'next' || region.permissions !== 'rx' || !region.name?.startsWith('/')) return undefined;
    const owners = this.slots.get(region.end) ?? [];
    this.slots.set(region.end, owners);
    const fromEnd = SLOT_SIZE * (owners.indexOf(site.address) + 1 || owners.length + 1);
    if (fromEnd > paddingOf(process, region)) return undefined;

    const { size, relativeOperand } = instruction;
    const address = region.end - BigInt(fromEnd);
    const back = Number(site.address - address);
    const operand = relativeOperand === undefined ? 0 : code.readInt32LE(relativeOperand) + back;
    if (![operand, back - JUMP.size].every((distance) => distance === (distance | 0))) return undefined;
    const copy = Buffer.concat([code.subarray(0, size)], size + JUMP.size);
    if (relativeOperand !== undefined) copy.writeInt32LE(operand, relativeOperand);
    copy.writeInt32LE(back - JUMP.size, copy.writeUInt8(JUMP.opcode, size));
    const original = process.reader.bytes(address, copy.length);
    if (!owners.includes(site.address)) owners.push(site.address);
    return { site, instruction: code.subarray(0, size), copy: { address, original, ours: copy } };
  }
}
