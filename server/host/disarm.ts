// An attached program that stays stopped has its breakpoints and watchpoints taken out until it is resumed. If the
// server is killed, the kernel lets it go at once, and it would meet them before the guardian could act.
import type { ProcessTable } from './process-table';
import { disableWatches, NO_SLOTS } from './x86-64/debug-registers';

const AFTER_MS = 50;

export class Disarm {
  private timer?: NodeJS.Timeout;
  private readonly restores: (() => void)[] = [];

  constructor(private readonly table: ProcessTable) {}

  allStopped(): void {
    if (!this.timer && this.table.processes().some(({ attached }) => attached)) {
      this.timer = setTimeout(() => this.takeOut(), AFTER_MS).unref();
    }
  }

  resuming(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    for (const restore of this.restores.splice(0)) restore();
  }

  private takeOut(): void {
    for (const { memory, threads } of this.table.processes().filter(({ attached }) => attached)) {
      for (const site of memory.sites.values()) this.restores.push(memory.lift(site));
      for (const thread of threads) {
        if (thread.loadedWatches !== NO_SLOTS) disableWatches(thread.tid);
        thread.loadedWatches = NO_SLOTS;
      }
    }
  }
}
