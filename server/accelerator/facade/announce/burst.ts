/** Every so many changes, the server waits to see whether more follow. */
const CHANGES_BEFORE_WAITING = 8;
const WORTHWHILE_CHANGES = 4;
const QUIET_MS = 20;
/** Devices are held meanwhile. */
const LONGEST_WAIT_MS = 500;

/**
 * A program that loads modules one after another is let go on, so that the client can hear of many at once. Its devices
 * stay suspended until then. Timing decides only how modules are grouped.
 */
export class Burst {
  private changes = 0;
  /** A module has come back, so each unload waits for that. */
  private reloads = false;
  private wait?: {
    readonly timer: NodeJS.Timeout;
    readonly deadline: number;
    readonly isLoading: boolean;
    count: number;
  };

  constructor(private readonly ended: () => void) {}

  get isOn(): boolean {
    return this.wait !== undefined;
  }

  /** Loads and unloads do not wait together. */
  note(isLoading: boolean): void {
    if (!this.wait) {
      if (++this.changes < CHANGES_BEFORE_WAITING && (isLoading || !this.reloads)) return;
      const timer = setTimeout(() => {
        this.end();
        this.ended();
      }, QUIET_MS);
      this.wait = { timer, deadline: performance.now() + LONGEST_WAIT_MS, isLoading, count: 0 };
    }
    this.wait.count++;
    this.wait.timer.refresh();
    if (this.wait.isLoading !== isLoading || performance.now() > this.wait.deadline) this.end();
  }

  /** The wait has saved the client an unload and a load. */
  endWithReload(): void {
    this.reloads = true;
    this.end();
  }

  end(): void {
    if (!this.wait) return;
    clearTimeout(this.wait.timer);
    if (this.wait.count < WORTHWHILE_CHANGES) this.changes = 0;
    this.wait = undefined;
  }
}
