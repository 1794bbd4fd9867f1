// Takes the kernel's events in bursts, and gives the event loop its turn between them.

import { now } from '../../native/clock';
import { native } from '../../native/host-addon';
import { beforeSleep, soon } from '../target/soon';
import type { EventCollector } from './event-collector';

/** After a resume most stops come sooner than the event loop could be woken for them. */
const PATIENCE_MICROSECONDS = 1000;
/** Packets and plugins get a turn this often while events keep coming. */
const BURST_MS = 5;

/**
 * The kernel tells of its youngest thread's stop first, so a few that stop again and again would hide the others'. Once in
 * so many stops all are taken. To do so at every stop would double the calls of `waitpid`.
 */
const FAIR_EVERY = 16;

export class Pump {
  /** Only ever one burst is due: several would take the event loop's turns, and packets would starve. */
  private isDue = false;
  private hearsStops = true;
  private sinceAllTaken = 0;

  /** `proceed` acts on what has been collected, and says whether it has set a thread going. */
  constructor(
    private readonly collector: EventCollector,
    private readonly proceed: () => boolean,
  ) {
    process.on('SIGCHLD', () => {
      if (!this.isDue) this.burst(0);
    });
  }

  schedule(): void {
    if (this.isDue) return;
    this.isDue = true;
    soon(this.startBurst);
  }

  private readonly startBurst = (): void => this.burst(PATIENCE_MICROSECONDS);

  /** Only the event loop needs a signal, and a client that steps sends its next resume before that has a turn. */
  private readonly listenForStops = (): void => {
    if (this.isDue || this.hearsStops) return;
    this.hearStops(true);
    if (this.collector.collect(0)) this.schedule();
  };

  private burst(firstWait: number): void {
    this.isDue = false;
    const deadline = now() + BURST_MS;
    for (let wait = firstWait; ; wait = PATIENCE_MICROSECONDS) {
      // A signal for each stop would cost more than the stop itself.
      if (wait > 0 && this.hearsStops) this.hearStops(false);
      const { count } = this.collector;
      const expectsMore = this.proceed();
      // It may have taken events itself, and nothing else will call attention to those.
      if (this.collector.count === count && !this.collector.collect(expectsMore ? wait : 0)) {
        if (!this.hearsStops) beforeSleep(this.listenForStops);
        return;
      }
      if (++this.sinceAllTaken === FAIR_EVERY) {
        this.sinceAllTaken = 0;
        while (this.collector.collect(0));
      }
      if (now() > deadline) break;
    }
    if (this.isDue) return;
    this.isDue = true;
    setImmediate(() => this.burst(0));
  }

  private hearStops(on: boolean): void {
    native.hearStops(on);
    this.hearsStops = on;
  }
}
