import type { ModuleGroup } from './module-group';

const MODULES_A_LINE = 256;
const MIB = 1 << 20;
const BYTES_A_LINE = 16 * MIB;

/** Tells the user what a client that seems to hang is busy with. Most programs never load enough to get a line. */
export class Progress {
  private readonly counted = new WeakSet<ModuleGroup>();
  private modules = 0;
  private bytes = 0;

  /** Before the group's file is written and read. `waiting` gives the number of modules that are known to follow. */
  lineFor(group: ModuleGroup, waiting: () => number): string | undefined {
    if (this.counted.has(group)) return undefined;
    this.counted.add(group);
    const lines = (): number => Math.floor(this.modules / MODULES_A_LINE) + Math.floor(this.bytes / BYTES_A_LINE);
    const before = lines();
    this.modules += group.modules.length;
    this.bytes += group.imageBytes;
    if (lines() === before) return undefined;
    const more = waiting();
    const count = more > 0 ? `${this.modules} of ${this.modules + more}` : `${this.modules} so far`;
    return `accel-server: reading device modules: ${count} (${(this.bytes / MIB).toFixed(1)} MiB)`;
  }
}
