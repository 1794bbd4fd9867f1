// Finds a thread-local variable the way glibc's own thread_db does, from the layouts that glibc publishes.
import { TargetError } from '../../target/errors';
import type { MemoryReader } from '../../target/memory-reader';
import type { LoadedObjects } from '../loaded-objects';

const DTV_POINTER = 8n;
const DTV_ENTRY_SIZE = 16n;
const UNALLOCATED = 0xffffffffffffffffn;

export function threadLocalAddress(
  reader: MemoryReader,
  objects: LoadedObjects,
  threadPointer: bigint,
  linkMap: bigint,
  offset: bigint,
): bigint {
  if (threadPointer === 0n) throw new TargetError('refused', 'the thread has no thread-local storage yet');
  const linkMapField = (name: string): bigint => {
    const symbol = `_thread_db_link_map_${name}`;
    const descriptor = objects.findSymbol(symbol, 'libc.so') ?? objects.findSymbol(symbol, 'libpthread.so');
    if (descriptor === undefined)
      throw new TargetError('refused', 'the C library does not describe its thread-local storage');
    return BigInt.asIntN(64, reader.word(linkMap + BigInt(reader.bytes(descriptor, 12).readUInt32LE(8))));
  };

  // A static program has no link map, and is module 1.
  const staticOffset = linkMap === 0n ? 0n : linkMapField('l_tls_offset');
  if (staticOffset > 0n) return threadPointer - staticOffset + offset;
  const module = linkMap === 0n ? 1n : linkMapField('l_tls_modid');
  const vector = reader.word(threadPointer + DTV_POINTER);
  const isListed = module > 0n && module <= reader.word(vector - DTV_ENTRY_SIZE);
  const block = isListed ? reader.word(vector + module * DTV_ENTRY_SIZE) : 0n;
  if (block === 0n || block === UNALLOCATED) {
    throw new TargetError('refused', "the thread has not used this library's thread-local storage yet");
  }
  return block + offset;
}
