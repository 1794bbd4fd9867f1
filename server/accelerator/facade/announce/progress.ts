import type { LoadedModule } from '../../model/loaded-module';
import type { ModuleGroup } from './module-group';

const MODULES_A_LINE = 256;

export function lineForHeavy({ name, code }: LoadedModule): string {
  return `accel-server: reading device module ${name} (${(code.weight / 2 ** 20).toFixed(1)} MiB of symbols)`;
}

/** Tells the user what a client that seems to hang is busy with. Most programs never load enough to get a line. */
export class Progress {
  private readonly counted = new WeakSet<LoadedModule>();
  private count = 0;

  /** Before the group's file is written and read. `waiting` gives the number of modules that are known to follow. */
  lineFor({ modules }: ModuleGroup, waiting: () => number): string | undefined {
    const before = this.count;
    for (const module of modules) {
      if (!this.counted.has(module)) this.count++;
      this.counted.add(module);
    }
    if (Math.floor(this.count / MODULES_A_LINE) === Math.floor(before / MODULES_A_LINE)) return undefined;
    const more = waiting();
    return `accel-server: reading device modules: ${this.count} ${more > 0 ? `of ${this.count + more}` : 'so far'}`;
  }
}
