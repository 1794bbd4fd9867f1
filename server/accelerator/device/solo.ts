import type { LaneThread } from '../facade/lane-thread';
import type { ClientBreakpoints } from './client-breakpoints';

/** A wave that spins until another one acts would run alone for ever, so the others join it after this long. */
export const SOLO_MS = 1000;
const COST_OF_A_RESUME_MS = 10;

/**
 * To get over or out of a call, clients set a breakpoint and resume everything, and the next wave to hit any breakpoint
 * would cut that `next` or `finish` short. So while there is a breakpoint that seems to be for it, the wave in focus runs
 * first. A wrong guess only changes the order in which waves run.
 */
export class Solo {
  private current?: { readonly thread: LaneThread; readonly goals: bigint[]; spent: number };
  private previous = new Set<bigint>();

  constructor(private readonly breakpoints: ClientBreakpoints) {}

  get thread(): LaneThread | undefined {
    return this.current && this.current.spent < SOLO_MS ? this.current.thread : undefined;
  }

  /** At each resume that lets every thread run. `isAlive` may drop a thread whose lane has ended. */
  choose(focus: LaneThread | undefined, isAlive: (thread: LaneThread) => boolean): void {
    const { rules } = this.breakpoints;
    const fresh = [...rules.keys()].filter((address) => !this.previous.has(address));
    this.previous = new Set(rules.keys());
    const { current } = this;
    // Other lanes of the wave hit the same breakpoint, and gdb then sets one more to get back to its thread.
    const isNeighbour = focus !== current?.thread && focus?.id.wave === current?.thread.id.wave;
    const goesOn = current && (fresh.length === 0 || isNeighbour) && current.goals.some((goal) => rules.has(goal));
    if (goesOn && isAlive(current.thread)) {
      current.goals.push(...fresh);
      current.spent += COST_OF_A_RESUME_MS;
      return;
    }
    this.current = undefined;
    if (!focus || rules.size === 0 || !isAlive(focus)) return;
    const returns = focus.lane.frames().slice(1);
    const goals = [...fresh, ...returns.map(({ pc }) => pc).filter((pc) => rules.has(pc))];
    if (goals.length > 0) this.current = { thread: focus, goals, spent: 0 };
  }

  isGoal(address: bigint | undefined): boolean {
    return address !== undefined && this.current?.goals.includes(address) === true;
  }

  /** The thread has been reported at `pc`. */
  arrived(thread: LaneThread, pc: bigint): void {
    if (this.current?.thread === thread && this.isGoal(pc)) this.current = undefined;
  }

  giveUp(): void {
    if (this.current) this.current.spent = SOLO_MS;
  }
}
