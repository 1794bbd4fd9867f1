// The lane that the user is stepping, and which other waves it needs. A client sends many resumes for one `next`, so
// this lasts until it resumes the whole device or steps another lane.
import type { LaneId, Wave } from '../../../plugins/api';

/** A lane that has moved this often among places where it has been is examined for spinning; then ever more rarely. */
const FIRST_PROBE = 64;
/** Enough to see a loop of half as many instructions twice. */
const PROBE_LENGTH = 256;
/** For a longer loop, as one with a call is in unoptimized code. */
const LONGEST_PROBE = 2048;
/** A loop that does not repeat itself exactly may still be waiting, with a counter. */
const MOVES_ALONE = 4096;
const WIDER = { wave: 'block', block: 'device', device: 'held', held: 'held' } as const;

interface Probe {
  readonly states: string[];
  readonly pcs: bigint[];
  readonly isOverdue: boolean;
}

/** The length of a sequence that the list ends with twice, or else 0. */
function periodOf(states: readonly string[]): number {
  const last = states.length - 1;
  for (let period = 1; 2 * period <= states.length; period++) {
    let same = 0;
    while (same < period && states[last - same] === states[last - same - period]) same++;
    if (same === period) return period;
  }
  return 0;
}

const hasLoopedTwice = (pcs: readonly bigint[]): boolean => pcs.filter((pc) => pc === pcs[0]).length > 2;

export class UserStep {
  /**
   * The waves that the lane cannot go on without. They run, and their events are reported. 'held' means that they have
   * all stalled, so that it must be waiting for one that the user holds.
   */
  needs: keyof typeof WIDER = 'wave';
  /** It may be waiting, so the other waves run too. Their events are kept for later. */
  letsOthersRun = false;
  /** Another lane has been reported since this one was. */
  wasInterrupted = false;
  private readonly visited = new Set<bigint>();
  private revisits = 0;
  private nextProbe = FIRST_PROBE;
  /** The instructions of the loop that the lane has been found to spin in. */
  private spin?: ReadonlySet<bigint>;
  /** While there is one, the wave is stepped, and its state noted after each instruction. */
  private probe?: Probe;

  constructor(readonly lane: LaneId) {}

  get isProbing(): boolean {
    return this.probe !== undefined;
  }

  stalled(): void {
    this.needs = WIDER[this.needs];
  }

  /** A barrier may have let go, and the device will say so if it has not. */
  somethingMoved(): void {
    if (this.needs === 'block') this.needs = 'wave';
  }

  /** The step is taking long. */
  overdue(): void {
    if (this.needs === 'block') this.letsOthersRun = true;
    else if (this.needs === 'wave') this.probe = { states: [], pcs: [], ...this.probe, isOverdue: true };
  }

  /** The lane's wave has been stepped, or has hit a breakpoint. */
  moved(wave: Wave, fingerprint: () => string): void {
    const isNew = !this.visited.has(wave.pc);
    this.visited.add(wave.pc);
    if (this.probe) return this.examine(this.probe, wave, fingerprint());
    if (isNew || this.spin?.has(wave.pc) === false) {
      [this.needs, this.letsOthersRun, this.spin] = ['wave', false, undefined];
      [this.revisits, this.nextProbe] = [0, FIRST_PROBE];
    } else if (++this.revisits === this.nextProbe && this.needs !== 'device') {
      this.probe = { states: [], pcs: [], isOverdue: this.revisits >= MOVES_ALONE };
      this.nextProbe *= 8;
    }
  }

  /** A wave that goes twice through the very same states will go on so until another wave changes memory. */
  private examine({ states, pcs, isOverdue }: Probe, { pc }: Wave, state: string): void {
    states.push(state);
    pcs.push(pc);
    const period = periodOf(states);
    if (period) [this.needs, this.spin] = ['device', new Set(pcs.slice(-period))];
    else if (states.length < PROBE_LENGTH || (states.length < LONGEST_PROBE && !hasLoopedTwice(pcs))) return;
    else this.letsOthersRun ||= isOverdue && new Set(pcs).size < pcs.length;
    this.probe = undefined;
  }
}
