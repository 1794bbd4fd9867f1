import { contains } from '../../../debuginfo/dwarf/model';
import type { ResumeAction } from '../../target/stops';
import type { LaneThread } from '../facade/lane-thread';
import type { ClientBreakpoints } from './client-breakpoints';
import type { Lane } from './lane';

/**
 * One step of one lane. A device steps waves, so this takes as many of those as it needs: it ends once the lane has
 * executed an instruction and is active again, which is after the other side of a branch, or after a barrier.
 */
export class LaneStep {
  /** What the client was last shown, in case the lane ends. */
  readonly origin: { readonly pc: bigint; readonly stackPointer: bigint };
  /** The wave has come to a new instruction, and nobody has looked for a breakpoint there yet. */
  hasMovedWave = false;
  private from: bigint;
  private hasExecuted = false;
  private wasActive = false;

  /**
   * `passesBreakpoint`: the client has a breakpoint out and must hear of no other thread, so nothing else may run. If
   * the lane would have to wait, the step ends with the lane shown inside its instruction, and a later one finishes it.
   */
  constructor(
    readonly thread: LaneThread,
    private readonly range: ResumeAction['range'],
    readonly passesBreakpoint: boolean,
  ) {
    const stackPointer = thread.registers.read('rsp')?.readBigUInt64LE() ?? 0n;
    this.from = thread.lane.pc;
    this.origin = { pc: this.from, stackPointer };
  }

  waveWillStep(lane: Lane): void {
    this.wasActive = lane.isActive;
  }

  waveStepped(): void {
    this.hasExecuted ||= this.wasActive;
    this.hasMovedWave = true;
  }

  isDone(lane: Lane, isStalled: boolean, breakpoints: ClientBreakpoints): boolean {
    if (this.passesBreakpoint) return this.hasExecuted || isStalled || !lane.isActive;
    // A lane that waited at a barrier has executed it without ever being active.
    if (!lane.isActive || (!this.hasExecuted && lane.pc === this.from)) return false;
    if (!this.range || !contains(this.range, lane.pc) || breakpoints.rules.has(lane.pc)) return true;
    this.hasExecuted = false;
    this.from = lane.pc;
    return false;
  }
}
