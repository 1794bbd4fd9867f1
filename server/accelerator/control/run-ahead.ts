// How far a lane can be run instead of stepped. It is an address that every path from the lane's pc comes to, without a
// loop, a breakpoint or an instruction that may wait. So the run ends, and passes nothing that a step would stop at.
import { contains, type Range } from '../../../debuginfo/dwarf/model';
import { byAddress } from '../../../debuginfo/range-table';
import type { Situation } from './terms';

/** A run costs about as much as this many steps. */
const LEAST_INSTRUCTIONS = 3;
const MOST_INSTRUCTIONS = 20_000;
const MOST_CALLS_DEEP = 16;
/** Stands for the caller, and sorts after all code. */
const RETURNED = 1n << 64n;

type Code = Pick<Situation, 'flowAt' | 'hasBreakpoint'>;

class Walk {
  instructions = 0;
  private readonly returning = new Map<bigint, boolean>();

  constructor(
    private readonly code: Code,
    private readonly range?: Range,
  ) {}

  /** The last place where all paths from `start` meet. Branches only go forward, so the lowest address is next. */
  lastJoin(start: bigint, depth = 0): { readonly pc: bigint; readonly instructions: number } {
    let join = { pc: start, instructions: 0 };
    for (let ahead = [start]; ; ) {
      const [pc = RETURNED, ...others] = ahead;
      if (others.length === 0) join = { pc, instructions: this.instructions };
      const flow = this.mayPass(pc) ? this.code.flowAt(pc) : undefined;
      if (!flow) return join;
      const next = pc + BigInt(flow.size);
      // A client that steps a range wants to see where each call leads.
      if (flow.kind === 'call' && (this.range || !this.returns(flow.target, depth + 1)))
        return others.length === 0 ? { pc: flow.target, instructions: this.instructions } : join;
      const isBranch = flow.kind === 'branch' || flow.kind === 'jump';
      if (isBranch && flow.target <= pc) return join;
      const targets = flow.kind === 'return' ? [RETURNED] : isBranch ? [flow.target] : [next];
      ahead = [...new Set([...others, ...targets, ...(flow.kind === 'branch' ? [next] : [])])].sort(byAddress);
    }
  }

  private mayPass(pc: bigint): boolean {
    const isInside = pc !== RETURNED && (!this.range || contains(this.range, pc));
    return isInside && !this.code.hasBreakpoint(pc) && ++this.instructions <= MOST_INSTRUCTIONS;
  }

  private returns(entry: bigint, depth: number): boolean {
    if (!this.returning.has(entry) && depth <= MOST_CALLS_DEEP) {
      // A recursive call finds this.
      this.returning.set(entry, false);
      this.returning.set(entry, this.lastJoin(entry, depth).pc === RETURNED);
    }
    return this.returning.get(entry) === true;
  }
}

/** Undefined where a step is as good. With `range`, the address is at most the first outside it. */
export function runAheadTo(
  code: Code,
  pc: bigint,
  returnAddress: () => bigint | undefined,
  range?: Range,
): bigint | undefined {
  const join = new Walk(code, range).lastJoin(pc);
  if (join.instructions < LEAST_INSTRUCTIONS) return undefined;
  const address = join.pc === RETURNED ? returnAddress() : join.pc;
  return address === pc ? undefined : address;
}
