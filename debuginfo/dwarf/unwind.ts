import { type EvaluationContext, evaluate, type Location, valueLocation } from './evaluate';
import type { FrameRules } from './frame-table';

/** A register that no callee saved, or a frame that cannot be found. */
export class Unavailable extends Error {}

/** The stopped thread and its calling convention. Registers have DWARF numbers. */
export interface Machine {
  readonly stackPointer: number;
  readonly stackSpace?: bigint;
  /** Whether a register keeps its value across a call that has no rule for it. */
  isPreserved(register: number): boolean;
  registerSize(register: number): number;
  readRegister(register: number): Buffer;
  readMemory(address: bigint, size: number, space?: bigint): Buffer;
  rulesAt(pc: bigint): FrameRules | undefined;
}

const toWord = (bytes: Buffer): bigint => Buffer.concat([bytes], 8).readBigUInt64LE();

/** One call on the stack. Registers are recovered only when they are asked for. */
export class Frame implements EvaluationContext {
  private cachedRules?: FrameRules | null;
  private readonly places = new Map<number, Location>();

  /** `knownCfa` comes from a device that records it, and beats rules that are wrong in epilogues. */
  constructor(
    private readonly machine: Machine,
    readonly pc: bigint,
    private readonly callee?: Frame,
    private knownCfa?: bigint,
  ) {}

  /** A return address may lie past the end of the function or block that made the call. */
  get lookupPc(): bigint {
    return this.callee ? this.pc - 1n : this.pc;
  }

  register(number: number): bigint {
    return toWord(this.read(this.locate(number), this.machine.registerSize(number)));
  }

  load(address: bigint, size: number, space?: bigint): bigint {
    return toWord(this.machine.readMemory(address, size, space));
  }

  frameBase(): bigint {
    throw new Unavailable('a frame base is known only inside a function');
  }

  cfa(): bigint {
    if (this.knownCfa !== undefined) return this.knownCfa;
    const rule = this.rules().cfa;
    if (!rule) throw new Unavailable('the frame has no rule for its address');
    this.knownCfa =
      'register' in rule
        ? BigInt.asUintN(64, this.register(rule.register) + rule.offset)
        : this.addressOf(evaluate(rule.expression, this));
    return this.knownCfa;
  }

  /** Where this frame's value of a register is now. A register in the result is the thread's live one. */
  locate(number: number): Location {
    const place = this.places.get(number) ?? this.callee?.locateForCaller(number) ?? { kind: 'register', number };
    this.places.set(number, place);
    return place;
  }

  /** The bytes at a result of `locate`. */
  read(location: Location, size: number): Buffer {
    if (location.kind === 'memory') return this.machine.readMemory(location.address, size, location.space);
    return location.kind === 'value' ? location.bytes : this.machine.readRegister(location.number);
  }

  /** The value that a frame base or CFA expression stands for. */
  addressOf(location: Location): bigint {
    if (location.kind === 'memory') return location.address;
    return location.kind === 'value' ? toWord(location.bytes) : this.register(location.number);
  }

  returnAddress(): bigint {
    const { returnColumn, registers } = this.rules();
    // With no rule, the address is still in its register.
    if (!registers.has(returnColumn)) return this.register(returnColumn);
    return toWord(this.read(this.locateForCaller(returnColumn), 8));
  }

  private rules(): FrameRules {
    this.cachedRules ??= this.machine.rulesAt(this.lookupPc) ?? null;
    if (!this.cachedRules) throw new Unavailable('the code has no call frame information');
    return this.cachedRules;
  }

  private locateForCaller(number: number): Location {
    if (number === this.machine.stackPointer) return valueLocation(this.cfa());
    const rule = this.rules().registers.get(number) ?? {
      kind: this.machine.isPreserved(number) ? 'same' : 'undefined',
    };
    switch (rule.kind) {
      case 'undefined':
        throw new Unavailable('the register was not saved across the call');
      case 'same':
        return this.locate(number);
      case 'in-register':
        return this.locate(rule.number);
      case 'at-offset':
        return {
          kind: 'memory',
          address: BigInt.asUintN(64, this.cfa() + rule.offset),
          space: this.machine.stackSpace,
        };
      case 'is-offset':
        return valueLocation(this.cfa() + rule.offset);
      case 'at-expression':
        return evaluate(rule.expression, this, [this.cfa()]);
      case 'is-expression':
        return valueLocation(this.addressOf(evaluate(rule.expression, this, [this.cfa()])));
    }
  }
}
