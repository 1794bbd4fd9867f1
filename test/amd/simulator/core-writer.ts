// Core files of the simulated GPU's program.
import { readFileSync } from 'node:fs';
import { bufferSource, ElfFile } from '../../../debuginfo/elf-file';
import { HEADER, HEADER_SIZE, MAGIC, PROGRAM_HEADER_SIZE, PT } from '../../../debuginfo/elf-format';
import type { SimulatedDriver } from './driver';
import { u32, u64 } from './memory';

const [ET_CORE, EM_AMDGPU, NT_AMDGPU_CORE_STATE] = [4, 224, 33];

function emptyCore(): Buffer {
  const header = Buffer.concat([MAGIC, Buffer.of(1)], HEADER_SIZE);
  header.writeUInt16LE(ET_CORE, HEADER.type);
  header.writeUInt16LE(EM_AMDGPU, HEADER.machine);
  return header;
}

/** The GPU's state and the memory that is mapped for it, as the runtime writes them, or added to the host's core file. */
export function gpuCore(driver: SimulatedDriver, hostCore = emptyCore()): Buffer {
  const { memory, queue } = driver;
  if (!queue.isSuspended) queue.save();
  const state = driver.coreState();
  const note = Buffer.concat([u32(7, state.length, NT_AMDGPU_CORE_STATE), Buffer.from('AMDGPU\0\0'), state]);
  const existing = new ElfFile(bufferSource(hostCore)).segments();
  const mappings = readFileSync(`/proc/${memory.pid}/maps`, 'utf8').matchAll(/^(\w+)-(\w+) .*renderD/gm);
  const added = Array.from(mappings, ([, start, end]) => [Number(`0x${start}`), Number(`0x${end}`)])
    .filter(([start]) => !existing.some(({ address, fileSize }) => address === BigInt(start) && fileSize > 0))
    .map(([start, end]) => ({ type: PT.load, address: start, bytes: memory.read(start, end - start) }));
  const segments = [{ type: PT.note, address: 0, bytes: note }, ...added];

  const oldTable = hostCore.subarray(Number(hostCore.readBigUInt64LE(HEADER.segments)));
  let offset = hostCore.length + (existing.length + segments.length) * PROGRAM_HEADER_SIZE;
  const table = segments.map(({ type, address, bytes: { length } }) => {
    offset += length;
    return Buffer.concat([u32(type, 6), u64(offset - length, address, 0, length, length, 1)]);
  });
  const core = Buffer.concat([
    hostCore,
    oldTable.subarray(0, existing.length * PROGRAM_HEADER_SIZE),
    ...table,
    ...segments.map(({ bytes }) => bytes),
  ]);
  core.writeBigUInt64LE(BigInt(hostCore.length), HEADER.segments);
  core.writeUInt16LE(existing.length + segments.length, HEADER.segmentCount);
  return core;
}
