// lldb's expressions take what a line of its cache lacks for zeros, and the line in which a space ends cannot be whole.
// But lldb looks first at memory that came with the stop. So the end of each space goes with it, and its line is refused.
import { countLeading } from '../../../debuginfo/range-table';
import type { MemoryExcerpt } from '../../target/target';
import { type Lane, unlessMissing } from '../model/lane';
import type { LaneWindows } from './lane-windows';
import { CACHE_LINE, parseWindow, type WindowAddress } from './windows';

/** No block or lane has more memory. */
const MAX_LINES = 1 << 15;

/** The number of the line in which the space ends. Undefined if it fills its last, or does not start at 0. */
function shortLine({ model, id }: Lane, space: string): number | undefined {
  const exists = (offset: number): boolean =>
    unlessMissing(() => model.device.readMemory({ space, address: BigInt(offset) }, 1, id))?.length === 1;
  if (!exists(0)) return undefined;
  const isWhole = (line: number): boolean => exists((line + 1) * CACHE_LINE - 1);
  let limit = 0;
  while (limit < MAX_LINES && isWhole(limit)) limit = 8 * limit + 7;
  const line = countLeading(limit, isWhole);
  return line === 0 || exists(line * CACHE_LINE) ? line : undefined;
}

export class SpaceEnds {
  /** The lines whose bytes the client has. It forgets them at a resume, and may after a write or a longer read. */
  readonly sent = new Set<bigint>();
  private latest?: { readonly launch: number; readonly lines: Map<string, number | undefined> };

  send(windows: LaneWindows): MemoryExcerpt[] {
    const { lane } = windows;
    const launch = lane.wave.launch.id;
    if (this.latest?.launch !== launch) {
      const spaces = lane.model.spaces.list.filter(({ scope }) => scope !== 'device');
      this.latest = { launch, lines: new Map(spaces.map(({ name }) => [name, shortLine(lane, name)])) };
    }
    return [...this.latest.lines].flatMap(([space, line]) => {
      if (line === undefined) return [];
      // With the line before, since a value that lies across the two must be in one piece.
      const first = Math.max(line - 1, 0);
      const address = windows.addressIn({ space, address: BigInt(first * CACHE_LINE) }, 0);
      const bytes = unlessMissing(() =>
        windows.read(parseWindow(address) as WindowAddress, (line + 1 - first) * CACHE_LINE),
      );
      if (!bytes || bytes.length % CACHE_LINE === 0) return [];
      this.sent.add(address + BigInt(bytes.length - (bytes.length % CACHE_LINE)));
      return { address, bytes: Buffer.from(bytes) };
    });
  }
}
