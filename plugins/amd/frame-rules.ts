// What `entryValuesAt` finds, as the unwind rules that ROCm's compiler would have written.
import { OP } from '../../debuginfo/dwarf/constants';
import type { FrameRules, RegisterRule } from '../../debuginfo/dwarf/frame-table';
import { type Expression, operation } from '../../debuginfo/dwarf/model';
import type { Architecture } from './architecture';
import { type Copy, entryValuesAt, RETURN_ADDRESS, STACK_POINTER } from './infer-frame';
import type { Module, StackModel } from './modules';
import { isVector, PART_SIZE } from './registers';

function dwarfNumber(architecture: Architecture, name: string, { lanes }: StackModel): number | undefined {
  return architecture.registersByName
    .get(name)
    ?.find(({ dwarf, size }) => dwarf !== undefined && (!isVector(name) || size === lanes * PART_SIZE))?.dwarf;
}

export function inferFrameRules(module: Module, pc: bigint): FrameRules | undefined {
  const { architecture, stackModel: model } = module;
  const instructions = module.functionAt(pc);
  const values = entryValuesAt(instructions, pc, model);
  const number = (name: string): number => dwarfNumber(architecture, name, model) ?? -1;
  const locationOf = ({ place }: Copy): Expression =>
    'slot' in place
      ? [operation(OP.callFrameCfa), operation(OP.offsetUconst, place.slot * model.lanes)]
      : [operation(OP.regx, number(place.register)), operation(OP.offsetUconst, (place.lane ?? 0) * PART_SIZE)];
  const entryValue = (copy: Copy): Expression => [
    ...locationOf(copy),
    operation(OP.derefSize, PART_SIZE),
    operation(OP.consts, copy.addend),
    operation(OP.minus),
  ];
  const ruleFor = (name: string): RegisterRule => {
    const copy = values.find(name);
    if (!copy) return { kind: 'undefined' };
    return copy.addend === 0
      ? { kind: 'at-expression', expression: locationOf(copy) }
      : { kind: 'is-expression', expression: entryValue(copy) };
  };

  const [low, high, stackPointer] = [...RETURN_ADDRESS, STACK_POINTER].map((name) => values.find(name));
  if (instructions.length === 0 || !low || !high) return undefined;
  const registers = new Map([...values.written, STACK_POINTER].map((name) => [number(name), ruleFor(name)]));
  const piece = operation(OP.piece, PART_SIZE);
  const returnColumn = number('pc');
  registers.set(returnColumn, {
    kind: 'at-expression',
    expression: [...locationOf(low), piece, ...locationOf(high), piece],
  });
  const inWave: Expression = [
    operation(OP.constu, model.isScaled ? 1 : model.lanes),
    operation(OP.mul),
    operation(OP.constu, architecture.space('private_wave').dwarf),
    operation(OP.formAspaceAddress),
  ];
  // A function that realigns its stack may keep no copy. Its caller's frame pointer does not depend on one.
  const base = stackPointer && 'register' in stackPointer.place ? entryValue(stackPointer) : [operation(OP.lit0)];
  return { cfa: { expression: [...base, ...inWave] }, registers, returnColumn };
}
