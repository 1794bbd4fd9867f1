// Where the values that registers had on entry to a function are now, followed through the few kinds of instruction
// that compilers save and restore them with.
import { type Instruction, integerOf, registersOf } from './instruction';
import type { StackModel } from './modules';
import { isCalleeSaved, isVector, PART_SIZE } from './registers';

export const STACK_POINTER = 's32';
export const FRAME_POINTER = 's33';
export const RETURN_ADDRESS = ['s30', 's31'] as const;
/** Origins beside the registers: the frame pointer of a function that realigns its stack, and the number 0. */
const ALIGNED_FRAME = 'aligned frame';
export const ZERO = 'zero';
/** What stack addresses count from. A kernel's frame is at 0. */
export const FRAME_BASES: readonly string[] = [STACK_POINTER, ALIGNED_FRAME, ZERO];

/** `base` is an origin that is a stack address, and `offset` counts the bytes of one lane. */
export type Slot = { readonly base: string; readonly offset: number };
/** With `lane`, one lane's part of a vector register or of its slot, which is where scalar registers are spilled. */
export type Place = ({ readonly register: string } | Slot) & { readonly lane?: number };

/** What the register `origin` held on entry, plus `addend`. */
export interface Value {
  readonly origin: string;
  readonly addend: number;
  /** It is a pointer into the stack that has been cast, or scaled to one lane's bytes, and serves for no unwinding. */
  readonly isCast?: boolean;
}

export type Copy = Value & { readonly place: Place };

/** The lanes that vector instructions run for. Around a spill the compiler switches on all, or all the others. */
type Lanes = 'active' | 'all' | 'inactive';

const storageOf = (place: Place): string => ('register' in place ? place.register : `${place.base}+${place.offset}`);
const keyOf = (place: Place): string => `${storageOf(place)}:${place.lane ?? ''}`;
const isSame = (a: Value, b: Value | undefined): boolean =>
  a.origin === b?.origin && a.addend === b.addend && a.isCast === b.isCast;
const isMemory = (place: Place): place is Slot => 'base' in place;

export class EntryValues {
  constructor(
    private readonly model: StackModel,
    /** Registers that hold what `copies` says, if anything. The others are as they were on entry. */
    readonly written = new Set<string>(),
    private readonly copies = new Map<string, Copy>(),
    private lanes: Lanes = 'active',
  ) {}

  clone(): EntryValues {
    return new EntryValues(this.model, new Set(this.written), new Map(this.copies), this.lanes);
  }

  /** Keeps what is also true on another path to here. Returns whether anything was lost. */
  meet(other: EntryValues): boolean {
    const before = this.written.size - this.copies.size;
    for (const [key, copy] of this.copies) if (!isSame(copy, other.get(copy.place))) this.copies.delete(key);
    for (const register of other.written) {
      const [place, isNew] = [{ register }, !this.written.has(register)];
      const value = this.get(place);
      if (isNew) this.set(place, value && isSame(value, other.get(place)) ? value : undefined);
    }
    return this.written.size - this.copies.size > before;
  }

  /** The best place to find an origin. A slot is of no use without its frame's address. */
  find(origin: string): Copy | undefined {
    return this.copiesOf(origin).find(({ place }) => !isMemory(place) || this.findBase(place.base));
  }

  /** A register from which the address of a slot follows. */
  findBase(base: string): Copy | undefined {
    return this.copiesOf(base).find(({ place }) => !isMemory(place));
  }

  get(place: Place): Value | undefined {
    const isUntouched = 'register' in place && place.lane === undefined && !this.written.has(place.register);
    return isUntouched ? { origin: place.register, addend: 0 } : this.copies.get(keyOf(place));
  }

  execute(instruction: Instruction): void {
    const { mnemonic, operands, results } = instruction;
    const [to = '', from = '', third] = operands;
    if (/^s_mov_b(32|64)$/.test(mnemonic) && results.length > 0) {
      const values = results.map((_, i) => this.operand(from, i));
      for (const [i, register] of results.entries()) this.set({ register }, values[i]);
    } else if (/^(v_mov_b32|v_accvgpr_(read|write|mov)_b32)$/.test(mnemonic)) {
      const [source] = registersOf(from);
      this.move({ register: to }, source ? { register: source } : undefined, this.operand(from));
    } else if (/^s_add(_co)?_[iu]32$/.test(mnemonic)) this.add(to, this.operand(from), this.operand(third));
    else if (/^s_addk(_co)?_i32$/.test(mnemonic)) {
      this.add(to, this.operand(to), { origin: ZERO, addend: (integerOf(from) << 16) >> 16 });
    } else if (mnemonic === 's_and_b32' && to === FRAME_POINTER && this.operand(from)?.origin === STACK_POINTER) {
      this.set({ register: to }, { origin: ALIGNED_FRAME, addend: 0 });
    } else if (/^(s_cselect|s_lshr|v_lshrrev)_b32$/.test(mnemonic)) this.set({ register: to }, this.cast(instruction));
    else if (mnemonic === 'v_writelane_b32' && integerOf(third) >= 0) {
      this.set({ register: to, lane: integerOf(third) }, this.operand(from));
    } else if (mnemonic === 'v_readlane_b32') {
      this.set({ register: to }, this.get({ register: from, lane: integerOf(third) }));
    } else if (!this.transfer(instruction)) for (const register of results) this.set({ register }, undefined);
    this.followExec(instruction);
  }

  /**
   * The best first. A callee may have overwritten a register that it need not save, so such a copy comes last. It is
   * kept, since a compiler that knows the callee does leave values there: in the copy that it has made last.
   */
  private copiesOf(origin: string): Copy[] {
    if (registersOf(origin).length > 0 && !this.written.has(origin)) {
      return [{ place: { register: origin }, origin, addend: 0 }];
    }
    const rank = ({ place, addend }: Copy): number =>
      !isMemory(place) && !isCalleeSaved(place.register) ? 4 : 2 * Number(addend !== 0) + Number(isMemory(place));
    const copies = [...this.copies.values()].filter((copy) => copy.origin === origin && !copy.isCast);
    return copies.reverse().sort((a, b) => rank(a) - rank(b));
  }

  /** One of the 32-bit parts of an operand. */
  private operand(text: string | undefined, part = 0): Value | undefined {
    const register = registersOf(text)[part];
    if (register) return this.get({ register });
    const number = integerOf(text);
    if (Number.isNaN(number)) return undefined;
    return { origin: ZERO, addend: part === 0 ? number | 0 : Math.floor(number / 2 ** 32) };
  }

  /** A cast between spaces chooses between the pointer and the other space's null, which a stack address never is. */
  private cast({ mnemonic, operands: [, first, second] }: Instruction): Value | undefined {
    const [pointer, constant] = (mnemonic.startsWith('v_') ? [second, first] : [first, second]).map((each) =>
      this.operand(each),
    );
    if (!pointer || constant?.origin !== ZERO) return undefined;
    const { lanes, isScaled } = this.model;
    if (mnemonic === 's_cselect_b32') return constant.addend <= 0 ? { ...pointer, isCast: true } : undefined;
    const scales = isScaled && !pointer.isCast && 1 << constant.addend === lanes;
    return scales ? { ...pointer, addend: pointer.addend / lanes, isCast: true } : undefined;
  }

  private add(register: string, a: Value | undefined, b: Value | undefined): void {
    const other = a?.origin === ZERO ? b : b?.origin === ZERO ? a : undefined;
    this.set({ register }, a && b && other && { ...other, addend: (a.addend + b.addend) | 0 });
  }

  private followExec({ mnemonic, operands: [to = '', from] }: Instruction): void {
    if (/^s_xor_saveexec/.test(mnemonic) && from === '-1') this.lanes = 'inactive';
    else if (/saveexec/.test(mnemonic) || to.startsWith('exec')) {
      this.lanes = /^s_(or_saveexec|mov)_/.test(mnemonic) && from === '-1' ? 'all' : 'active';
    }
  }

  /** A load or store at a known place in the frame. Any other is taken not to touch a saved register. */
  private transfer({ mnemonic, operands, offset }: Instruction): boolean {
    const [, unit, action] = /^(scratch|buffer)_(load|store)_(?:dword(?:x\d)?|b(?:32|64|96|128))$/.exec(mnemonic) ?? [];
    if (!unit) return false;
    const [data, index] = unit === 'scratch' && action === 'store' ? [operands[1], operands[0]] : operands;
    const base = index === 'off' ? this.operand(operands.at(-1)?.replace('off', '0')) : undefined;
    if (!base || base.isCast || !FRAME_BASES.includes(base.origin)) return false;
    const start = base.addend / (this.model.isScaled ? this.model.lanes : 1) + offset;
    for (const [i, register] of registersOf(data).entries()) {
      const slot = { base: base.origin, offset: start + PART_SIZE * i };
      const [to, from] = action === 'load' ? [{ register }, slot] : [slot, { register }];
      this.move(to, from, this.get(from));
    }
    return true;
  }

  /** A vector moves only in the lanes that are switched on. Its whole value stands for the active ones. */
  private move(to: Place, from: Place | undefined, value: Value | undefined): void {
    const parts = this.lanes === 'all' && from ? this.partsOf(from) : [];
    this.set(to, this.lanes === 'inactive' ? this.get(to) : value);
    for (const part of parts) this.set({ ...to, lane: part.place.lane }, part);
  }

  private partsOf(whole: Place): Copy[] {
    const storage = storageOf(whole);
    return [...this.copies.values()].filter(({ place }) => place.lane !== undefined && storageOf(place) === storage);
  }

  private set(place: Place, value: Value | undefined): void {
    const whole = { ...place, lane: undefined };
    if ('register' in place) this.written.add(place.register);
    if (place.lane === undefined && (isMemory(place) || isVector(place.register))) {
      for (const part of this.partsOf(place)) this.copies.delete(keyOf(part.place));
    }
    this.copies.delete(keyOf(whole));
    this.copies.delete(keyOf(place));
    if (value) this.copies.set(keyOf(place), { ...value, place });
  }
}
