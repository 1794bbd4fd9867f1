import { contains, type Range } from './dwarf/model';

export function byAddress(a: bigint, b: bigint): number {
  return a < b ? -1 : Number(a > b);
}

/** A binary search: of indexes below `length`, how many pass a test that only the first ones pass. */
export function countLeading(length: number, passes: (index: number) => boolean): number {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Ranges in order of address. A cubin has one for each function, so a search from end to end would not do. */
export class RangeTable<T extends Range> {
  private readonly ranges: T[];

  constructor(ranges: readonly T[] = []) {
    this.ranges = ranges.toSorted((a, b) => byAddress(a.start, b.start));
  }

  all(): readonly T[] {
    return this.ranges;
  }

  add(range: T): void {
    this.ranges.splice(this.countUpTo(range.start), 0, range);
  }

  /** Of those that start at the address. */
  remove(start: bigint, matches: (range: T) => boolean): void {
    for (let i = this.countUpTo(start) - 1; this.ranges[i]?.start === start; i--) {
      if (matches(this.ranges[i] as T)) this.ranges.splice(i, 1);
    }
  }

  /** Where ranges overlap, only the last to start counts. */
  at(address: bigint): T | undefined {
    const range = this.before(address);
    return range && contains(range, address) ? range : undefined;
  }

  /** The last that starts at or before the address. */
  before(address: bigint): T | undefined {
    return this.ranges[this.countUpTo(address) - 1];
  }

  /** The first that starts after the address. */
  after(address: bigint): T | undefined {
    return this.ranges[this.countUpTo(address)];
  }

  private countUpTo(address: bigint): number {
    return countLeading(this.ranges.length, (i) => (this.ranges[i] as T).start <= address);
  }
}
