// Where a lane that is switched off goes on. The hardware keeps only the wave's pc, and no released compiler describes
// the lanes'. But the code keeps the masks with which it will switch lanes on again. So this follows one lane's bit
// through them, from the wave's pc to the first instruction that will run for that lane.
import { Unavailable } from '../../debuginfo/dwarf/location';
import type { Frame } from '../../debuginfo/dwarf/unwind';
import type { LanePlace } from '../api';
import { type Instruction, integerOf, isBranch, isCall, isJump, registersOf, writesExec } from './instruction';
import type { Module, StackModel } from './modules';
import { PART_SIZE } from './registers';

/** One frame's state as it is now. Each throws where the value is lost. */
interface FrameState {
  register(name: string, part?: number): number;
  /** One lane's word of the stack. */
  stack(offset: number, lane: number): number;
}

/** Read only if it matters, since an outer frame has lost most registers. */
type Word = () => number;
type Vector = (lane: number) => number;

const LOGIC: Readonly<Record<string, (a: number, b: number) => number>> = {
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  andn2: (a, b) => a & ~b,
  and_not1: (a, b) => a & ~b,
  not: (a) => ~a,
  nand: (a, b) => ~(a & b),
  nor: (a, b) => ~(a | b),
  xnor: (a, b) => ~(a ^ b),
  andn1: (a, b) => ~a & b,
  and_not0: (a, b) => ~a & b,
  orn2: (a, b) => a | ~b,
  or_not1: (a, b) => a | ~b,
};
const MASK_OPERATION = /^s_(mov|\w+?)(_saveexec)?_b(32|64)$/;
const RUNS_FOR_LANES = /^(v_(?!readlane|writelane)|flat_|global_|scratch_|buffer_(load|store|atomic)|ds_)/;

/** The half of `exec` that has the lane is `exec` here, and likewise `vcc`. */
class Masks {
  constructor(
    private readonly state: FrameState,
    private readonly model: StackModel,
    private readonly half: number,
    private readonly words = new Map<string, Word>([['exec', () => 0]]),
    /** Vector registers and stack slots, in whose lanes masks are spilled. */
    private readonly vectors = new Map<string, Vector>(),
    /** Around a spill the compiler switches on all lanes, for no code of theirs. */
    public isSpilling = false,
  ) {}

  clone(): Masks {
    return new Masks(this.state, this.model, this.half, new Map(this.words), new Map(this.vectors), this.isSpilling);
  }

  word(name: string): Word {
    return this.words.get(name) ?? (() => this.state.register(name, name === 'vcc' ? this.half : undefined));
  }

  execute(instruction: Instruction): void {
    const { mnemonic, operands, results } = instruction;
    const [to = '', from = '', third = ''] = operands;
    const [, operation = '', savesExec, bits] = MASK_OPERATION.exec(mnemonic) ?? [];
    if (operation === 'mov' || operation in LOGIC) {
      const isMask = Number(bits) === this.model.lanes;
      this.combine(operation, savesExec ? ['exec', from, 'exec'] : operands, isMask, savesExec && to);
    } else if (mnemonic === 'v_readlane_b32') {
      const vector = this.vector(from);
      this.words.set(to, () => vector(integerOf(third)));
    } else if (mnemonic === 'v_writelane_b32') {
      const [vector, word] = [this.vector(to), this.word(from)];
      this.vectors.set(to, (lane) => (lane === integerOf(third) ? word() : vector(lane)));
    } else if (this.isSpilling) this.spill(instruction);
    else this.overwrite(instruction, to.startsWith('vcc') ? ['vcc'] : results.filter((name) => name !== 's32'));
  }

  /** A vector operation's mask is 0 for a lane that is switched off. What another scalar one gives is not known. */
  private overwrite(instruction: Instruction, names: readonly string[]): void {
    const isScalar = instruction.mnemonic.startsWith('s_');
    const unknown: Word = () => {
      throw new Unavailable(`a mask comes from ${instruction.mnemonic}`);
    };
    for (const name of names) this.words.set(name, isScalar ? unknown : () => 0);
    if (isScalar && writesExec(instruction)) this.words.set('exec', unknown);
  }

  private combine(operation: string, [to = '', ...from]: readonly string[], isMask: boolean, saved?: string): void {
    const nameOf = (operand: string): string | undefined =>
      /^(exec|vcc)/.exec(operand)?.[0] ?? registersOf(operand)[isMask ? this.half : 0];
    const [a = () => 0, b = () => 0] = from.map((operand): Word => {
      const name = nameOf(operand);
      return name ? this.word(name) : () => integerOf(operand) | 0;
    });
    if (saved) this.words.set(nameOf(saved) ?? '', this.word('exec'));
    if (to.startsWith('exec')) this.isSpilling = from[0] === '-1';
    this.words.set(nameOf(to) ?? '', () => LOGIC[operation]?.(a(), b()) ?? a());
  }

  private vector(name: string): Vector {
    return this.vectors.get(name) ?? ((lane) => this.state.register(name, lane));
  }

  private spill({ mnemonic, operands, offset }: Instruction): void {
    const [first = '', second = ''] = operands;
    if (/^v_(mov|accvgpr)_/.test(mnemonic)) this.vectors.set(first, this.vector(second));
    const [, unit, action] = /^(scratch|buffer)_(load|store)_/.exec(mnemonic) ?? [];
    if (!unit) return;
    const base = operands.at(-1) ?? '';
    const pointer = registersOf(base).length > 0 ? this.word(base)() : integerOf(base) || 0;
    const address = pointer / (this.model.isScaled ? this.model.lanes : 1) + offset;
    for (const [i, name] of registersOf(unit === 'scratch' && action === 'store' ? second : first).entries()) {
      const slot = address + PART_SIZE * i;
      if (action === 'store') this.vectors.set(`@${slot}`, this.vector(name));
      else this.vectors.set(name, this.vectors.get(`@${slot}`) ?? ((lane) => this.state.stack(slot, lane)));
    }
  }
}

function stateOf(module: Module, frame: Frame): FrameState {
  const space = module.architecture.space('private_wave').dwarf;
  const read = (location: Parameters<Frame['contents']>[0]): number =>
    frame.contents(location, PART_SIZE).readInt32LE();
  return {
    register: (name, part = 0) =>
      read({ kind: 'register', number: module.registerNumber(name), offset: part * PART_SIZE }),
    stack: (offset, lane) =>
      read({ kind: 'memory', space, address: BigInt(offset * module.stackModel.lanes + lane * PART_SIZE) }),
  };
}

export function waitingPc(module: Module, frame: Frame): LanePlace {
  const [flow, lane] = [module.flowAt(frame.lookupPc), frame.lane()];
  if (!flow) return undefined;
  const visited = new Set<string>();
  const paths = [
    { at: flow.instructionAt(frame.pc), masks: new Masks(stateOf(module, frame), module.stackModel, lane >> 5) },
  ];
  for (let path = paths.pop(); path; path = paths.pop()) {
    const { at, masks } = path;
    const isOn = !masks.isSpilling && ((masks.word('exec')() >>> (lane & 31)) & 1) === 1;
    const key = `${at?.address} ${isOn}`;
    if (!at || visited.has(key)) continue;
    visited.add(key);
    const { next, target } = flow.successorsOf(at);
    const testsExec = /^s_cbranch_exec/.test(at.mnemonic);
    // A branch on a scalar has an outcome that is not known yet.
    const isChoice = isBranch(at) && next && !testsExec;
    const leaves = isJump(at) && !target;
    if (
      at.mnemonic === 's_endpgm' ||
      (isOn && (RUNS_FOR_LANES.test(at.mnemonic) || isCall(at) || isChoice || leaves))
    ) {
      return at.address;
    }
    if (leaves) return 'not-entered';
    masks.execute(at);
    // Any way on passes the place where the lanes join again. Skipping code for which no lane is on is the shortest.
    const isTaken = testsExec && at.mnemonic.endsWith('execz') !== isOn;
    const ways = testsExec && isOn ? [isTaken ? target : next] : isTaken ? [next, target] : [target, next];
    for (const way of ways.filter(Boolean)) paths.push({ at: way, masks: next && target ? masks.clone() : masks });
  }
  return undefined;
}
