// Kernel launches: the dispatches that have waves, and the packets that wait in the queues.
import type { Dim3, Launch } from '../api';
import { DISPATCH, STATUS } from './constants';
import { numberIn, unless, wordBuffer } from './dbgapi';
import type { GpuProcess } from './gpu-process';

const PACKET = { size: 64, kernelDispatch: 2, blockAt: 4, itemsAt: 12, descriptorAt: 32 };
const DESCRIPTOR_ENTRY_AT = 16n;

export interface Dispatch extends Launch {
  /** The grid in work-items, which need not be a multiple of the block. */
  readonly items: Dim3;
}

export const dim3 = (each: (axis: 0 | 1 | 2) => number): Dim3 => [each(0), each(1), each(2)];

function dispatchOf(id: number, entry: bigint, blockSizes: Buffer, gridSizes: Buffer): Dispatch {
  const block = dim3((axis) => blockSizes.readUInt16LE(2 * axis) || 1);
  const items = dim3((axis) => gridSizes.readUInt32LE(4 * axis));
  return { id, entry, block, items, grid: dim3((axis) => Math.ceil(items[axis] / block[axis])) };
}

export function runningLaunch({ api }: GpuProcess, id: number): Dispatch {
  const info = (query: number, size: number): Buffer => api.info('dispatch', id, query, size);
  const entry = api.word('dispatch', id, DISPATCH.entry);
  return dispatchOf(id, entry, info(DISPATCH.workgroupSizes, 6), info(DISPATCH.gridSizes, 12));
}

/** By their indices in the queue. Only an AQL queue has any. */
function dispatchPackets({ api }: GpuProcess, queue: number): [index: number, packet: Buffer][] {
  const [first, size, pointer] = [wordBuffer(), wordBuffer(), wordBuffer()];
  unless(STATUS.notSupported, () => api.call('queue_packet_list', queue, first, wordBuffer(), size, pointer));
  const bytes = api.take(pointer.readBigUInt64LE(), numberIn(size));
  return Array.from({ length: bytes.length / PACKET.size }, (_, i): [number, Buffer] => [
    numberIn(first) + i,
    bytes.subarray(i * PACKET.size),
  ]).filter(([, packet]) => packet[0] === PACKET.kernelDispatch);
}

/** The device may be running, so anything may end while it is being read. A queued launch has an id below 0. */
export function listLaunches(process: GpuProcess): Launch[] {
  const { api, handle } = process;
  const started = new Set<string>();
  const launches = api.list('process_dispatch_list', handle).flatMap(
    (id) =>
      unless(STATUS.invalidDispatch, () => {
        started.add([DISPATCH.queue, DISPATCH.packet].map((query) => api.number('dispatch', id, query)).join());
        return runningLaunch(process, id);
      }) ?? [],
  );
  for (const queue of api.list('process_queue_list', handle)) {
    for (const [index, packet] of unless(STATUS.invalidQueue, () => dispatchPackets(process, queue)) ?? []) {
      if (started.has([queue, index].join())) continue;
      const descriptor = packet.readBigUInt64LE(PACKET.descriptorAt);
      const offset = unless(STATUS.memoryAccess, () => process.read(descriptor + DESCRIPTOR_ENTRY_AT, 8));
      const entry = descriptor + (offset?.length === 8 ? offset.readBigInt64LE() : 0n);
      const id = -1 - launches.length;
      launches.push(dispatchOf(id, entry, packet.subarray(PACKET.blockAt), packet.subarray(PACKET.itemsAt)));
    }
  }
  return launches;
}
