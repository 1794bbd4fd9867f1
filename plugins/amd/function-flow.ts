// A data-flow analysis of one function: what `EntryValues` holds at each instruction, on every path that leads there.
import type { Flow } from '../api';
import { EntryValues } from './entry-values';
import { type Instruction, integerOf, isBranch, isCall, isJump } from './instruction';
import type { StackModel } from './modules';

const end = ({ address, size }: Instruction): bigint => address + BigInt(size);

function branchTarget(branch: Instruction): bigint {
  const operand = integerOf(branch.operands[0]) || 0;
  // The library shows an address, and other disassemblers the encoded count of words.
  return operand > 0xffff ? BigInt(operand) : end(branch) + BigInt(4 * ((operand << 16) >> 16));
}

/** `before` ends with the jump. A far branch reads the pc, adds a distance in two halves, and jumps to the sum. */
function farTarget(before: readonly Instruction[]): bigint | undefined {
  const at = before.findLastIndex(({ mnemonic }) => /^s_get_?pc_/.test(mnemonic));
  const read = before[at];
  const sum = before.slice(at).find(({ mnemonic }) => /^s_add(_co)?_u32$/.test(mnemonic));
  if (!read || !sum || read.operands[0] !== before.at(-1)?.operands[0]) return undefined;
  return end(read) + BigInt(integerOf(sum.operands[2]) | 0);
}

const MAY_WAIT_OR_TRAP =
  /barrier|gws|^s_(trap|sethalt|setkill|sleep|sendmsg|wait_event|endpgm|rfe|code_end|subvector|cbranch)/;
const LONGEST_FAR_BRANCH = 8;

export class FunctionFlow {
  private readonly indexes: Map<bigint, number>;
  /** By the index of each branch. */
  private readonly targets = new Map<number, number>();
  /** By the index of the first instruction, and of each that a branch may lead to. */
  private readonly atLabels = new Map<number, EntryValues | undefined>([[0, undefined]]);

  constructor(
    private readonly instructions: readonly Instruction[],
    model: StackModel,
  ) {
    this.indexes = new Map(instructions.map(({ address }, i) => [address, i]));
    for (const [i, each] of instructions.entries()) {
      const far = isJump(each) && farTarget(instructions.slice(Math.max(0, i - LONGEST_FAR_BRANCH), i + 1));
      const target = this.indexes.get(isBranch(each) ? branchTarget(each) : far || -1n);
      // A jump to the first instruction is a tail call.
      if (target === undefined || (far && target === 0)) continue;
      this.targets.set(i, target);
      this.atLabels.set(target, undefined);
    }
    this.solve(new EntryValues(model));
  }

  /**
   * The values before the instruction at `pc`. A caller asks with an address inside its call, which has then been
   * executed. Undefined where no path leads.
   */
  valuesAt(pc: bigint): EntryValues | undefined {
    const index = this.instructions.findLastIndex(({ address }) => address <= pc);
    let label = index;
    while (label > 0 && !this.atLabels.has(label)) label--;
    const done = this.instructions.slice(label, this.indexes.has(pc) ? index : index + 1);
    const values = done.some((each) => !goesOn(each)) ? undefined : this.atLabels.get(label)?.clone();
    for (const each of done) values?.execute(each);
    return values;
  }

  /** For `RunAbilities.flowAt`. */
  flowOf(instruction: Instruction): Flow | undefined {
    const { size, mnemonic } = instruction;
    const { next, target } = this.successorsOf(instruction);
    if (target) return { kind: next ? 'branch' : 'jump', size, target: target.address };
    const isSpecial = isBranch(instruction) || isCall(instruction) || MAY_WAIT_OR_TRAP.test(mnemonic);
    return next && !isSpecial ? { kind: 'next', size } : undefined;
  }

  isBranchTarget(pc: bigint): boolean {
    return this.atLabels.has(this.indexes.get(pc) ?? -1);
  }

  instructionAt(pc: bigint): Instruction | undefined {
    return this.instructions[this.indexes.get(pc) ?? -1];
  }

  successorsOf(instruction: Instruction): { next?: Instruction; target?: Instruction } {
    const index = this.indexes.get(instruction.address) ?? -1;
    const next = goesOn(instruction) ? this.instructions[index + 1] : undefined;
    return { next, target: this.instructions[this.targets.get(index) ?? -1] };
  }

  private solve(onEntry: EntryValues): void {
    const changed = new Set<number>();
    const reach = (label: number, values: EntryValues): void => {
      const known = this.atLabels.get(label);
      if (!known) this.atLabels.set(label, values.clone());
      if (!known || known.meet(values)) changed.add(label);
    };
    reach(0, onEntry);
    for (const label of changed) {
      changed.delete(label);
      const values = this.atLabels.get(label)?.clone() as EntryValues;
      for (let i = label; i < this.instructions.length; i++) {
        const instruction = this.instructions[i] as Instruction;
        values.execute(instruction);
        const target = this.targets.get(i);
        if (target !== undefined) reach(target, values);
        if (goesOn(instruction) && this.atLabels.has(i + 1)) reach(i + 1, values);
        if (!goesOn(instruction) || this.atLabels.has(i + 1)) break;
      }
    }
  }
}

function goesOn(instruction: Instruction): boolean {
  return !isJump(instruction) && instruction.mnemonic !== 's_branch' && instruction.mnemonic !== 's_endpgm';
}
