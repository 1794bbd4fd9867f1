import type { Wave } from '../../../plugins/api';

const LINE_MS = 2000;
const LANES_BETWEEN_LOOKS = 32;

/** A line now and then, while conditions and filters drop hit after hit. */
export class SearchProgress {
  private dropped = 0;
  private lineAt?: number;

  constructor(private readonly tell: (line: string) => void) {}

  startOver(): void {
    this.dropped = 0;
    this.lineAt = undefined;
  }

  noteDropped(latest: Wave): void {
    if (++this.dropped % LANES_BETWEEN_LOOKS !== 0) return;
    this.lineAt ??= performance.now() + LINE_MS;
    if (performance.now() < this.lineAt) return;
    this.lineAt = undefined;
    const place = `block (${latest.blockIndex}) of a grid of (${latest.launch.grid})`;
    this.tell(`accel-server: still searching: ${this.dropped} lanes have been passed over, the last in ${place}`);
  }
}
