// lldb keeps its breakpoints' conditions to itself, and tests the one lane that it is shown. Whether it has done so must
// be told from its packets, and a script that looks at a variable and continues sends nearly the same ones.
import type { DeviceContext } from '../device/device-context';
import type { DeviceRun, Offer } from '../device/device-run';

/** After a false condition lldb goes on at once. An IDE prints no thread, but its user takes longer than this. */
const PAUSE_MS = 500;
const UNTESTED =
  'accel-server: if this breakpoint has a condition, lldb tests it for only one lane of each wave. ' +
  'Use "monitor every-lane on" or "monitor filter".\n';

export class LldbConditions {
  /** lldb's expression interpreter clears a byte in the program, reads variables, and puts a comparison's result there. */
  private comparison: 'none' | 'begun' | 'has-read' | 'false' | 'other' = 'none';
  private activeAt = 0;
  private readonly warned = new Set<bigint>();

  constructor(private readonly context: DeviceContext) {}

  readLane(): void {
    this.comparison = this.comparison === 'begun' || this.comparison === 'has-read' ? 'has-read' : 'other';
    this.activeAt = performance.now();
  }

  wroteHost(bytes: Buffer): void {
    const next = { none: 'begun', begun: 'begun', 'has-read': 'false', false: 'other', other: 'other' } as const;
    this.comparison = bytes.length === 1 && bytes[0] === 0 ? next[this.comparison] : 'other';
    this.activeAt = performance.now();
  }

  /** At a resume. A hit that is left as not shown comes again for its next lane. */
  settle(runs: readonly DeviceRun[]): void {
    for (const { offer } of runs) {
      if (offer?.wasEvaluated && !offer.wasShown && offer.untested.length > 0) offer.wasShown = !this.wasFalse(offer);
    }
    this.comparison = 'none';
  }

  private wasFalse({ thread }: Offer): boolean {
    const { client, settings } = this.context;
    const isPrompt = performance.now() - this.activeAt < PAUSE_MS;
    const hasCompared = this.comparison === 'false';
    if (isPrompt && (hasCompared || settings.offersEveryLane)) return true;
    const address = thread.reportedAt ?? 0n;
    if ((isPrompt || hasCompared) && !this.warned.has(address)) {
      this.warned.add(address);
      client.output(Buffer.from(UNTESTED));
    }
    return false;
  }
}
