import { contains, type Range } from '../../../debuginfo/dwarf/model';
import type { BreakpointRule, Watch } from '../../target/target';

/**
 * What the client has set in device code. Devices get it only when they are about to run, since gdb takes everything
 * out at each stop. A breakpoint outlives a module that was shown as a JIT object, since clients do not set it again.
 */
export class ClientBreakpoints {
  readonly rules = new Map<bigint, BreakpointRule>();
  /** The addresses of those in the host's code. */
  readonly onHost = new Set<bigint>();
  /** These two are since the last resume that was not a step-over. A removed one is deleted, or lifted for that step. */
  readonly inserted = new Set<bigint>();
  readonly removed = new Set<bigint>();
  /** Replaced, never changed, so that a device can tell whether it has the latest. */
  watches: readonly Watch[] = [];

  insert(address: bigint, rule: BreakpointRule): void {
    this.rules.set(address, rule);
    this.inserted.add(address);
    this.removed.delete(address);
  }

  remove(address: bigint): void {
    this.onHost.delete(address);
    this.inserted.delete(address);
    if (this.rules.delete(address)) this.removed.add(address);
  }

  /** gdb takes the breakpoints of an unloaded library to have gone with it, and does not remove them. */
  removeWithin(code: readonly Range[]): void {
    for (const address of this.rules.keys()) if (code.some((range) => contains(range, address))) this.remove(address);
  }

  isAt(address: bigint): boolean {
    return this.rules.has(address) || this.onHost.has(address);
  }

  /** Whether the client has one here, or may be about to put one back. */
  mayBeAt(address: bigint): boolean {
    return this.rules.has(address) || this.removed.has(address);
  }

  clear(): void {
    for (const set of [this.rules, this.onHost, this.inserted, this.removed]) set.clear();
    this.watches = [];
  }

  setWatch(watch: Watch, isOn: boolean): void {
    const others = this.watches.filter(
      (each) => each.address !== watch.address || each.length !== watch.length || each.on !== watch.on,
    );
    this.watches = isOn ? [...others, watch] : others;
  }
}
