// Upstream clang gives AMD code no unwind rules. This finds them, by following the caller's registers from the start of
// a function through the few kinds of instruction that compilers save and restore them with.
import { type Instruction, integerOf, registersOf } from './instruction';
import type { StackModel } from './modules';

export const STACK_POINTER = 's32';
export const RETURN_ADDRESS = ['s30', 's31'] as const;

export type Place =
  /** With `lane`, one lane of a vector register, which is where scalar registers are spilled. */
  | { readonly register: string; readonly lane?: number }
  /** An offset in a lane's stack from where the stack pointer was on entry. */
  | { readonly slot: number };

/** `place` holds what `register` did on entry, plus `addend`. */
export interface Copy {
  readonly place: Place;
  readonly register: string;
  readonly addend: number;
}

type Value = Omit<Copy, 'place'>;

const keyOf = (place: Place): string =>
  'slot' in place ? `@${place.slot}` : `${place.register}${place.lane === undefined ? '' : `:${place.lane}`}`;
const ONLY_READS = /^(s_(cmp|bitcmp|setpc|cbranch|setreg)|\w+_store_|ds_write)/;
const isBranch = ({ mnemonic }: Instruction): boolean => /^s_c?branch/.test(mnemonic);

export class EntryValues {
  /** Registers that no longer hold what they did on entry, unless `copies` says so. */
  readonly written = new Set<string>();
  private readonly copies = new Map<string, Copy>();
  /** Exec is inverted, to save only the lanes that are not running. */
  private isInverted = false;

  constructor(private readonly model: StackModel) {}

  /** The best place to find the caller's value: an exact copy, and on the stack if possible. */
  find(register: string): Copy | undefined {
    if (!this.written.has(register)) return { place: { register }, register, addend: 0 };
    const all = [...this.copies.values()].filter((copy) => copy.register === register);
    const exact = all.filter(({ addend }) => addend === 0);
    return exact.find(({ place }) => 'slot' in place) ?? exact[0] ?? all[0];
  }

  execute(instruction: Instruction): void {
    const { mnemonic, operands } = instruction;
    const [to = '', from = '', third] = operands;
    if (/^(s_mov_b(32|64)|v_mov_b32|v_accvgpr_(read|write)_b32)$/.test(mnemonic)) {
      const values = registersOf(from).map((register) => this.get({ register }));
      for (const [i, register] of registersOf(to).entries()) this.set({ register }, values[i]);
      if (to.startsWith('exec')) this.isInverted = false;
    } else if (/^s_add(_co)?_[iu]32$/.test(mnemonic)) this.add(to, from, integerOf(third) | 0);
    else if (/^s_addk(_co)?_i32$/.test(mnemonic)) this.add(to, to, (integerOf(from) << 16) >> 16);
    else if (mnemonic === 'v_writelane_b32') {
      this.written.add(to);
      this.copies.delete(to);
      this.set({ register: to, lane: integerOf(third) }, this.get({ register: from }));
    } else if (mnemonic === 'v_readlane_b32') {
      this.set({ register: to }, this.get({ register: from, lane: integerOf(third) }));
    } else if (/^(scratch|buffer)_store_(dword|b32)$/.test(mnemonic)) this.store(instruction);
    else {
      this.isInverted ||= mnemonic.startsWith('s_xor_saveexec') && from === '-1';
      this.clobber(instruction);
    }
  }

  clobber({ mnemonic, operands }: Instruction): void {
    if (ONLY_READS.test(mnemonic) || mnemonic === 'v_writelane_b32') return;
    for (const register of registersOf(operands[0])) this.set({ register }, undefined);
  }

  /** An `amount` of 0 stands for one that is not a constant. */
  private add(to: string, from: string, amount: number): void {
    const value = this.get({ register: from });
    this.set({ register: to }, value && amount !== 0 ? { ...value, addend: value.addend + amount } : undefined);
  }

  private store({ mnemonic, operands, offset }: Instruction): void {
    const [first = '', second = ''] = operands;
    const [data, index] = mnemonic.startsWith('scratch') ? [second, first] : [first, second];
    const base = this.get({ register: operands.at(-1) ?? '' });
    if (index !== 'off' || base?.register !== STACK_POINTER || this.isInverted) return;
    const slot = base.addend / (this.model.isScaled ? this.model.lanes : 1) + offset;
    this.set({ slot }, this.get({ register: data }));
  }

  private get(place: Place): Value | undefined {
    const key = keyOf(place);
    return registersOf(key).length === 1 && !this.written.has(key)
      ? { register: key, addend: 0 }
      : this.copies.get(key);
  }

  private set(place: Place, value: Value | undefined): void {
    const key = keyOf(place);
    if (registersOf(key).length === 1) {
      this.written.add(key);
      for (const other of this.copies.keys()) if (other.startsWith(`${key}:`)) this.copies.delete(other);
    }
    this.copies.delete(key);
    if (value) this.copies.set(key, { ...value, place });
  }
}

function branchTarget({ address, size, operands }: Instruction): bigint {
  const operand = integerOf(operands[0]) || 0;
  // The library shows an address, and other disassemblers the encoded count of words.
  return operand > 0xffff ? BigInt(operand) : address + BigInt(size + 4 * ((operand << 16) >> 16));
}

/** Where the caller's registers are when the function is about to execute the instruction that holds `pc`. */
export function entryValuesAt(instructions: readonly Instruction[], pc: bigint, model: StackModel): EntryValues {
  const done = instructions.filter(({ address, size }) => address + BigInt(size) <= pc);
  // Code after a return is reached by a branch, so the epilogue before it has not run.
  const lastReturn = done.findLastIndex(({ mnemonic }) => mnemonic === 's_setpc_b64');
  const path = lastReturn < 0 ? done : [...done.slice(0, done.findIndex(isBranch) + 1), ...done.slice(lastReturn + 1)];
  const values = new EntryValues(model);
  for (const instruction of path) values.execute(instruction);

  // In a loop, the instructions after `pc` may have run too.
  const rest = instructions.slice(done.length);
  const loopEnd = rest.findLastIndex((each) => isBranch(each) && branchTarget(each) <= pc);
  const loop = rest.slice(0, loopEnd + 1);
  if (!loop.some(({ mnemonic }) => mnemonic === 's_setpc_b64')) for (const each of loop) values.clobber(each);
  return values;
}
