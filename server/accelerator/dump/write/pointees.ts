// What a small dump has of the heap and of global memory: the pages that pointers lead to, within a budget. Any word
// may be a pointer, so this needs no debug information, and finds those of optimized code too.
import type { Range } from '../../../../debuginfo/dwarf/model';
import { RangeTable } from '../../../../debuginfo/range-table';
import type { SpaceAddress } from '../../../../plugins/api';
import type { DeviceModel } from '../../model/device-model';
import { unlessMissing } from '../../model/lane';
import { PAGE } from '../format/linux-notes';
import { type AddressSpace, type Area, overlap } from './address-space';

const POINTEE_BUDGET = 64 << 20;
const MAX_PAGES = POINTEE_BUDGET / PAGE;
const PAGES_IN_HIGH_WORD = 2 ** 32 / PAGE;
/** Pointers of a process, and of its devices, have no higher bits. */
const HIGH_WORD_END = 1 << 15;

/** Without the checks of `readUInt32LE`, which take longer than the search. */
const halfAt = (bytes: Buffer, at: number): number =>
  ((bytes[at] as number) |
    ((bytes[at + 1] as number) << 8) |
    ((bytes[at + 2] as number) << 16) |
    ((bytes[at + 3] as number) << 24)) >>>
  0;

/** Tells the words that may be pointers from the others, without asking a device: there are millions. */
export class PointerFilter {
  /** The upper halves of pointers that a device has taken for its own. */
  readonly deviceWords = new Set<number>();
  private readonly hostWords = new Uint8Array(HIGH_WORD_END);
  private readonly bounds: Float64Array;

  constructor(areas: readonly Range[]) {
    this.bounds = Float64Array.from(areas.flatMap(({ start, end }) => [Number(start), Number(end)]));
    for (const { start, end } of areas) this.hostWords.fill(1, Number(start >> 32n), Number(end >> 32n) + 1);
  }

  accepts(low: number, high: number): boolean {
    if (high >= HIGH_WORD_END) return false;
    if (this.deviceWords.size > 0 && this.deviceWords.has(high)) return true;
    const [address, bounds] = [high * 2 ** 32 + low, this.bounds];
    if (!this.hostWords[high] || address < (bounds[0] as number)) return false;
    let [below, above] = [0, bounds.length];
    while (below < above) {
      const middle = (below + above) >> 1;
      if ((bounds[middle] as number) <= address) below = middle + 1;
      else above = middle;
    }
    return below % 2 === 1;
  }
}

/** Pointers in the order in which they were found, one for each page. */
export class Pointers {
  readonly byPage = new Map<number, number>();
  private lastPage = -1;
  private recent = { address: 0n, start: 0 };

  /** `ask` hears of each word that the filter does not know, and may teach it. */
  constructor(
    private readonly filter: PointerFilter,
    private readonly ask?: (word: bigint) => void,
  ) {}

  /** `address` is that of the bytes, for their alignment. */
  scan(bytes: Buffer, address = 0n): void {
    if (this.byPage.size >= MAX_PAGES) return;
    // Lane after lane has its stack at the same address.
    if (address !== this.recent.address) this.recent = { address, start: Number(-address & 7n) };
    for (let at = this.recent.start; at + 8 <= bytes.length; at += 8)
      this.add(halfAt(bytes, at), halfAt(bytes, at + 4));
  }

  /** For a device whose pointers take two registers. Each has all lanes' parts, or one for all. */
  scanPair(low: Buffer, high: Buffer): void {
    if (this.byPage.size >= MAX_PAGES) return;
    for (let at = 0; at < low.length || at < high.length; at += 4)
      this.add(halfAt(low, at % low.length), halfAt(high, at % high.length));
  }

  private add(low: number, high: number): void {
    const page = high * PAGES_IN_HIGH_WORD + (low >>> 12);
    if (page === this.lastPage || page === 0) return;
    this.lastPage = page;
    if (high !== 0) this.ask?.((BigInt(high) << 32n) | BigInt(low));
    if (!this.filter.accepts(low, high)) return;
    // A device's allocation may start inside a page.
    this.byPage.set(page, Math.min(low % PAGE, this.byPage.get(page) ?? PAGE));
  }
}

export interface Pointee {
  readonly address: bigint;
  readonly bytes: Buffer;
  /** Where the host can read it as its own, or else on which device. */
  readonly home: { readonly area: Area } | { readonly model: DeviceModel; readonly space: string };
}

export class Pointees {
  readonly found: Pointee[] = [];
  private readonly pages = new Set<number>();
  private readonly scanned = new Set<Pointee>();
  private size = 0;
  private declared?: RangeTable<Range>;

  /** `kept` is what the dump has anyway. */
  constructor(
    private readonly space: AddressSpace,
    private readonly models: readonly DeviceModel[],
    private readonly kept: RangeTable<Range>,
    private readonly filter: PointerFilter,
  ) {}

  /** Takes `reach` bytes from each pointer on, until the budget's `share` is spent in all. */
  take({ byPage }: Pointers, reach: number, share: number): void {
    for (const [page, offset] of byPage) {
      const room = share * POINTEE_BUDGET - this.size;
      if (room < PAGE) return;
      const end = page + Math.min(Math.ceil((offset + reach) / PAGE), Math.floor(room / PAGE));
      for (let next = page; next < end && this.takeRun(next, end, next === page ? offset : 0); )
        while (this.pages.has(next)) next++;
    }
  }

  /** Takes what the pointers in all that is new lead to, and so on. */
  follow(depth: number, reach: number, share: number): void {
    for (let level = 0; level < depth; level++) {
      const pointers = new Pointers(this.filter);
      for (const each of this.found) {
        if (!this.scanned.has(each)) pointers.scan(each.bytes, each.address);
        this.scanned.add(each);
      }
      this.take(pointers, reach, share);
    }
  }

  /** For a module's variables, which count against no budget. */
  takeWhole({ start, end }: Range): void {
    const { size } = this;
    const last = Math.ceil(Number(end) / PAGE);
    for (let page = Math.floor(Number(start) / PAGE), offset = Number(start) % PAGE; page < last; page++, offset = 0)
      this.takeRun(page, last, offset);
    this.size = size;
  }

  /** Up to the first page that is there already. Returns whether the memory goes on after that. */
  private takeRun(first: number, limit: number, offset: number): boolean {
    if (this.pages.has(first)) return true;
    const start = BigInt(first) * BigInt(PAGE);
    if (this.kept.at(start)) return false;
    let last = first + 1;
    while (last < limit && !this.pages.has(last)) last++;
    const nextKept = this.kept.after(start)?.start ?? 1n << 64n;
    const range = overlap({ start, end: BigInt(last) * BigInt(PAGE) }, { start, end: nextKept }) as Range;
    const pointee =
      this.read(range) ?? (offset > 0 ? this.read({ ...range, start: start + BigInt(offset) }) : undefined);
    if (!pointee) return false;
    const end = pointee.address + BigInt(pointee.bytes.length);
    for (let page = first; page * PAGE < end; page++) this.pages.add(page);
    this.found.push(pointee);
    this.size += pointee.bytes.length;
    return end === range.end;
  }

  private read(range: Range): Pointee | undefined {
    const { start: address } = range;
    const result = (home: Pointee['home'], bytes: Buffer | undefined): Pointee | undefined =>
      bytes?.length ? { address, bytes: Buffer.from(bytes), home } : undefined;
    const fromDevice = (model: DeviceModel, at: SpaceAddress): Buffer | undefined =>
      unlessMissing(() => model.device.readMemory(at, Number(range.end - address)));
    for (const model of this.models) {
      const at = model.device.resolvePointer(address);
      if (!at) continue;
      const isGlobal = model.spaces.named(at.space).scope === 'device';
      return isGlobal ? result({ model, space: at.space }, fromDevice(model, at)) : undefined;
    }
    const area = this.space.areas.at(address);
    if (!area || this.space.isOfElfFile(area)) return undefined;
    const part = area.isDumpable ? area : this.globalMemory().at(address);
    const within = part && overlap(part, range);
    const end = within && overlap(within, area)?.end;
    return end ? result({ area }, this.space.read(address, Number(end - address))) : undefined;
  }

  private globalMemory(): RangeTable<Range> {
    this.declared ??= new RangeTable(this.models.flatMap(({ device }) => device.globalMemory?.() ?? []));
    return this.declared;
  }
}
