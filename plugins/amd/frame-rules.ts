// Unwind rules from the code itself. Clang 22 writes none. Those of later compilers name places that a prologue has
// not filled yet, or that an epilogue has already overwritten, so they serve only for what the code does not tell.
import { OP } from '../../debuginfo/dwarf/constants';
import type { FrameRules, RegisterRule } from '../../debuginfo/dwarf/frame-table';
import { type Expression, operation } from '../../debuginfo/dwarf/model';
import { type Copy, type EntryValues, FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER } from './entry-values';
import type { Module } from './modules';
import { isVector, OWN_PART, PART_SIZE } from './registers';

/** Writes DWARF for the places that `values` knows. */
class RuleWriter {
  constructor(
    private readonly module: Module,
    private readonly values: EntryValues,
  ) {}

  ruleFor(name: string): RegisterRule | undefined {
    const copy = this.values.find(name);
    if (!copy) return undefined;
    if (copy.addend === 0) return { kind: 'at-expression', expression: this.location(copy) };
    return isVector(name) ? undefined : { kind: 'is-expression', expression: this.value(copy) };
  }

  returnAddress(): RegisterRule | undefined {
    const halves = RETURN_ADDRESS.map((name) => this.values.find(name));
    if (!halves.every((half) => half?.addend === 0)) return undefined;
    const piece = operation(OP.piece, PART_SIZE);
    return { kind: 'at-expression', expression: halves.flatMap((half) => [...this.location(half as Copy), piece]) };
  }

  /** Where a stack address points in the wave's scratch memory, which interleaves the lanes' stacks. */
  inScratch(base: string): Expression {
    const { stackModel, architecture } = this.module;
    const copy = this.values.findBase(base);
    return [
      // No rule counts from a frame that is lost.
      ...(copy ? this.value(copy) : [operation(OP.lit0)]),
      operation(OP.constu, stackModel.isScaled ? 1 : stackModel.lanes),
      operation(OP.mul),
      operation(OP.constu, architecture.space('private_wave').dwarf),
      operation(OP.formAspaceAddress),
    ];
  }

  private location({ place, origin }: Copy): Expression {
    const whole =
      'register' in place
        ? [operation(OP.regx, this.module.registerNumber(place.register))]
        : [...this.inScratch(place.base), operation(OP.offsetUconst, place.offset * this.module.stackModel.lanes)];
    if (place.lane !== undefined) return [...whole, operation(OP.offsetUconst, place.lane * PART_SIZE)];
    // A scalar that was moved into a vector is in each lane that was active.
    const isSpread = !isVector(origin) && (!('register' in place) || isVector(place.register));
    return isSpread ? [...whole, ...OWN_PART] : whole;
  }

  private value(copy: Copy): Expression {
    const load = [...this.location(copy), operation(OP.derefSize, PART_SIZE)];
    return [...load, operation(OP.consts, copy.addend), operation(OP.minus)];
  }
}

export function frameRulesAt(module: Module, pc: bigint, stated?: FrameRules): FrameRules | undefined {
  const values = module.valuesAt(pc);
  const writer = values && new RuleWriter(module, values);
  const returnAddress = writer?.returnAddress();
  if (!values || !writer || !returnAddress) return stated;
  const registers = new Map(stated?.registers);
  for (const name of new Set([...values.written, STACK_POINTER, FRAME_POINTER])) {
    const number = module.registerNumber(name);
    registers.set(number, writer.ruleFor(name) ?? registers.get(number) ?? { kind: 'undefined' });
  }
  const returnColumn = module.registerNumber('pc');
  registers.set(returnColumn, returnAddress);
  return { cfa: stated?.cfa ?? { expression: writer.inScratch(STACK_POINTER) }, registers, returnColumn };
}
