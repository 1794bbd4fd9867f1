// What a long run says on stderr.
import { say } from '../target/console';

const PROGRESS_MS = 2000;

export class Progress {
  private done = 0;
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly host: string,
    private readonly total: number,
  ) {}

  startSample(): void {
    this.done = 0;
    this.timer = setInterval(
      () => say(`accel-server: ${this.done} of ${this.total} processes read on ${this.host}`),
      PROGRESS_MS,
    );
  }

  processRead(): void {
    this.done++;
  }

  endSample(): void {
    clearInterval(this.timer);
  }

  waiting(seconds: number): void {
    say(`accel-server: sampling again in ${seconds} s`);
  }
}
