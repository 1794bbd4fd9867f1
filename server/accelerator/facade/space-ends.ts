// lldb's expressions take what a line of its cache lacks for zeros, and the line in which a space ends cannot be whole.
// But lldb looks first at memory that came with the stop. So the end of each space goes with it, and its line is refused.
import type { MemoryExcerpt } from '../../target/target';
import { type Lane, unlessMissing } from '../model/lane';
import type { LaneWindows } from './lane-windows';
import { CACHE_LINE, parseWindow, type WindowAddress } from './windows';

/** More than the shared memory of any GPU, or the stack that one gives a lane. */
const MAX_SIZE = 1 << 19;

/** Of the spaces of the lane and of its block, those that start at 0 and end inside a line, each with its size. */
function unevenSpaces({ model, id }: Lane): [string, number][] {
  return model.spaces.list.flatMap(({ name: space, scope }) => {
    if (scope === 'device' || scope === 'launch') return [];
    const size = unlessMissing(() => model.device.readMemory({ space, address: 0n }, MAX_SIZE, id))?.length ?? 0;
    return size % CACHE_LINE === 0 ? [] : [[space, size]];
  });
}

export class SpaceEnds {
  /** The lines whose bytes the client has. It forgets them at a resume, and may after a write or a longer read. */
  readonly sent = new Set<bigint>();
  private latest?: { readonly launch: number; readonly sizes: readonly [string, number][] };

  send(windows: LaneWindows): MemoryExcerpt[] {
    const { lane } = windows;
    const launch = lane.wave.launch.id;
    if (this.latest?.launch !== launch) this.latest = { launch, sizes: unevenSpaces(lane) };
    return this.latest.sizes.flatMap(([space, size]) => {
      const line = size - (size % CACHE_LINE);
      // With the line before, since a value that lies across the two must be in one piece.
      const start = Math.max(line - CACHE_LINE, 0);
      const address = windows.addressIn({ space, address: BigInt(start) }, 0);
      const bytes = unlessMissing(() => windows.read(parseWindow(address) as WindowAddress, line + CACHE_LINE - start));
      if (!bytes || bytes.length <= line - start || bytes.length % CACHE_LINE === 0) return [];
      this.sent.add(address + BigInt(line - start));
      return { address, bytes: Buffer.from(bytes) };
    });
  }
}
