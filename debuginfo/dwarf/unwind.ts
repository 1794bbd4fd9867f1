import { type EvaluationContext, evaluate } from './evaluate';
import type { FrameRules } from './frame-table';
import {
  type Location,
  type MemoryLocation,
  offsetBy,
  plainParts,
  toWord,
  Unavailable,
  valueLocation,
} from './location';

/** The stopped thread and its calling convention. Registers have DWARF numbers. */
export interface Machine {
  readonly stackPointer: number;
  readonly stackSpace?: bigint;
  /** Of the lane in its wave. */
  readonly index: number;
  /** Whether a register keeps its value across a call that has no rule for it. */
  isPreserved(register: number): boolean;
  registerSize(register: number): number;
  readRegister(register: number): Buffer;
  readMemory(address: bigint, size: number, space?: bigint): Buffer;
  rulesAt(pc: bigint): FrameRules | undefined;
}

/** One call on the stack. Registers are recovered only when they are asked for. */
export class Frame implements EvaluationContext {
  /** Where a lane that is switched off goes on in this function. Registers are still found by the wave's pc. */
  waitsAt?: bigint;
  private cachedRules?: FrameRules | null;
  private cachedCfa?: MemoryLocation;
  /** What is being worked out, so that rules which depend on themselves are refused. */
  private pending?: Set<number | 'cfa'>;
  private places?: Map<number, Location>;

  /** `knownCfa` comes from a device that records it, and beats rules that are wrong in epilogues. */
  constructor(
    private readonly machine: Machine,
    private readonly wavePc: bigint,
    private readonly callee?: Frame,
    private readonly knownCfa?: () => bigint | undefined,
  ) {}

  get pc(): bigint {
    return this.waitsAt ?? this.wavePc;
  }

  /** For finding the frame's function, line and variables. */
  get lookupPc(): bigint {
    return this.waitsAt ?? this.rulesPc;
  }

  /** A return address may lie past the end of the function or block that made the call. */
  private get rulesPc(): bigint {
    return this.callee && !this.callee.cachedRules?.isSignalFrame ? this.wavePc - 1n : this.wavePc;
  }

  register(number: number): bigint {
    return toWord(this.read(this.locate(number), Math.min(8, this.machine.registerSize(number))));
  }

  contents(location: Location, size: number): Buffer {
    return this.read(this.resolve(location), size);
  }

  frameBase(): MemoryLocation {
    throw new Unavailable('a frame base is known only inside a function');
  }

  lane(): number {
    return this.machine.index;
  }

  entryValue(number: number): Location {
    return { kind: 'value', bytes: this.read(this.locateForCaller(number), this.machine.registerSize(number)) };
  }

  cfa(): MemoryLocation {
    const known = this.cachedCfa ? undefined : this.knownCfa?.();
    if (known !== undefined) this.cachedCfa = { kind: 'memory', address: known, space: this.machine.stackSpace };
    this.cachedCfa ??= this.once('cfa', () => {
      const rule = this.rules().cfa;
      if (!rule) throw new Unavailable('the frame has no rule for its address');
      const { address, space } =
        'register' in rule
          ? { address: BigInt.asUintN(64, this.register(rule.register) + rule.offset), space: rule.space }
          : this.addressOf(evaluate(rule.expression, this));
      return { kind: 'memory', address, space: space ?? this.machine.stackSpace };
    });
    return this.cachedCfa;
  }

  /** Where a location of this frame is now. A register in the result is the thread's live one. */
  resolve(location: Location): Location {
    if (location.kind === 'register') return offsetBy(this.locate(location.number), BigInt(location.offset ?? 0));
    if (location.kind !== 'composite') return location;
    return { ...location, parts: location.parts.map((part) => ({ ...part, location: this.resolve(part.location) })) };
  }

  /** The bytes at a result of `resolve`. Short where a register or a value ends. */
  read(place: Location, length: number): Buffer {
    if (place.kind === 'composite')
      return Buffer.concat(plainParts(place, length).map(({ location, size }) => this.read(location, size)));
    if (place.kind === 'undefined') throw new Unavailable('the compiler has not kept that value');
    if (place.kind === 'memory') return this.machine.readMemory(place.address, length, place.space);
    const bytes = place.kind === 'value' ? place.bytes : this.machine.readRegister(place.number);
    const start = (place.kind === 'register' && place.offset) || 0;
    return start === 0 && bytes.length <= length ? bytes : bytes.subarray(start, start + length);
  }

  /** The memory that a frame base or CFA expression stands for. */
  addressOf(location: Location): MemoryLocation {
    if (location.kind === 'memory') return location;
    const address = location.kind === 'register' ? this.register(location.number) : toWord(this.contents(location, 8));
    return { kind: 'memory', address };
  }

  returnAddress(): bigint {
    const { returnColumn, registers } = this.rules();
    // With no rule, the address is still in its register.
    if (!registers.has(returnColumn)) return this.register(returnColumn);
    return toWord(this.read(this.locateForCaller(returnColumn), 8));
  }

  private locate(number: number): Location {
    if (!this.callee) return { kind: 'register', number };
    this.places ??= new Map();
    const place = this.places.get(number) ?? this.callee.locateForCaller(number);
    this.places.set(number, place);
    return place;
  }

  private once<T>(subject: number | 'cfa', find: () => T): T {
    this.pending ??= new Set();
    if (this.pending.has(subject)) throw new Unavailable('the call frame information goes in a circle');
    this.pending.add(subject);
    try {
      return find();
    } finally {
      this.pending.delete(subject);
    }
  }

  private rules(): FrameRules {
    this.cachedRules ??= this.machine.rulesAt(this.rulesPc) ?? null;
    if (!this.cachedRules) throw new Unavailable('the code has no call frame information');
    return this.cachedRules;
  }

  private locateForCaller(number: number): Location {
    // The frame's address is the caller's stack pointer, unless it is in a space that counts in other units.
    const isFrameAddress =
      number === this.machine.stackPointer &&
      (this.cfa().space === this.machine.stackSpace || !this.rules().registers.has(number));
    if (isFrameAddress) return valueLocation(this.cfa().address);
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
        return offsetBy(this.cfa(), rule.offset);
      case 'is-offset':
        return valueLocation(this.cfa().address + rule.offset);
      case 'at-expression':
      case 'is-expression': {
        const location = this.once(number, () => evaluate(rule.expression, this, [this.cfa()]));
        return rule.kind === 'at-expression' ? this.resolve(location) : valueLocation(this.addressOf(location).address);
      }
    }
  }
}
