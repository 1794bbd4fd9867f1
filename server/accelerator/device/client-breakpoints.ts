import type { DeviceWatch } from '../../../plugins/api';
import type { BreakpointRule } from '../../target/target';

/**
 * What the client has set in device code. Devices get it only when they are about to run, since gdb takes everything
 * out at each stop. It outlives modules: gdb does not set a breakpoint again when a module returns to the same address.
 */
export class ClientBreakpoints {
  readonly rules = new Map<bigint, BreakpointRule>();
  /** Removed since the last resume: deleted, or lifted so that a thread can step past. */
  readonly removed = new Set<bigint>();
  /** Replaced, never changed, so that a device can tell whether it has the latest. */
  watches: readonly DeviceWatch[] = [];

  insert(address: bigint, rule: BreakpointRule): void {
    this.rules.set(address, rule);
    this.removed.delete(address);
  }

  remove(address: bigint): void {
    if (this.rules.delete(address)) this.removed.add(address);
  }

  setWatch(watch: DeviceWatch, isOn: boolean): void {
    const others = this.watches.filter(
      (each) => each.address !== watch.address || each.length !== watch.length || each.on !== watch.on,
    );
    this.watches = isOn ? [...others, watch] : others;
  }

  watchAt(address: bigint): DeviceWatch | undefined {
    return this.watches.find((watch) => address >= watch.address && address - watch.address < watch.length);
  }

  clear(): void {
    this.rules.clear();
    this.removed.clear();
    this.watches = [];
  }
}
