// Upstream clang's variable locations, as the ones that ROCm's compiler would have written.
import { OP, TAG } from '../../debuginfo/dwarf/constants';
import { mapPieces, registerOf } from '../../debuginfo/dwarf/evaluate';
import { type Entry, type Expression, type Operation, operation } from '../../debuginfo/dwarf/model';
import { sizeOf, typeOf } from '../../debuginfo/dwarf/types';
import type { Module } from './modules';
import { isVector, OWN_PART, PART_SIZE } from './registers';

const SUFFIX_LENGTH = 3;
const AGGREGATES: readonly number[] = [TAG.structureType, TAG.classType, TAG.unionType, TAG.arrayType];

/** Where `litK, swap, xderef` starts, by which clang says what space a variable was declared in. */
const suffixAt = (piece: Expression): number =>
  piece.findIndex((_, i) => piece[i + 1]?.code === OP.swap && piece[i + 2]?.code === OP.xderef);

/** Clang names a vector register, and means this lane's part. */
function ownPart(number: number, module: Module): Expression {
  const whole = operation(OP.regx, number);
  if (!isVector(module.architecture.registersByNumber.get(number)?.name ?? '')) return [whole];
  return [whole, ...OWN_PART];
}

function inOwnLane(each: Operation, module: Module): Expression {
  const [number = 0n, offset = 0n] = each.operands;
  if (each.code !== OP.bregx) return [each];
  const value = [operation(OP.derefSize, PART_SIZE), operation(OP.consts, offset), operation(OP.plus)];
  return [...ownPart(Number(number), module), ...value];
}

const inStack = (module: Module): Expression => [
  operation(OP.constu, module.architecture.space('private_lane').dwarf),
  operation(OP.formAspaceAddress),
];

/** The frame is in the lane's private memory, though for HIP and C clang says that its address is a generic one. */
function inFrame(offset: bigint, module: Module): Expression {
  const { lanes, isScaled } = module.stackModel;
  return [
    operation(OP.fbreg, 0),
    ...(isScaled ? [operation(OP.constu, lanes), operation(OP.div)] : []),
    operation(OP.consts, offset),
    operation(OP.plus),
    ...inStack(module),
  ];
}

/**
 * An aggregate may lie in the caller's frame, as a result or an argument, and a slot or a register then has its 32-bit
 * address. `aggregateSize` is 0 for any other variable, and for a piece of one.
 */
function refinePiece(piece: Expression, aggregateSize: number, module: Module): Expression {
  const at = suffixAt(piece);
  const [first, ...rest] = at < 0 ? piece : piece.toSpliced(at, SUFFIX_LENGTH);
  if (!first) return piece;
  const [operand = 0n, offset] = first.operands;
  const isValue = rest.at(-1)?.code === OP.stackValue;
  const isIndirect = aggregateSize > 0 && rest.length === 1 && rest[0]?.code === OP.deref;
  if (first.code === OP.fbreg && at >= 0) {
    return [
      ...inFrame(operand, module),
      ...(isIndirect ? [operation(OP.derefSize, PART_SIZE), ...inStack(module)] : rest),
    ];
  }
  if (first.code === OP.bregx && aggregateSize > PART_SIZE && !isValue)
    return [...inOwnLane(first, module), ...rest, ...inStack(module)];
  // The suffix turns a plain register into an address, though the register holds the variable itself.
  const register = first.code === OP.bregx && offset === 0n && at >= 0 ? Number(operand) : registerOf(first);
  if (register !== undefined && rest.length === 0) return ownPart(register, module);
  return isValue ? [first, ...rest].flatMap((each) => inOwnLane(each, module)) : piece;
}

export function refineExpression(expression: Expression, variable: Entry, module: Module): Expression {
  if (expression.some(({ code }) => code >= OP.formAspaceAddress)) return expression;
  const type = typeOf(variable);
  const size = AGGREGATES.includes(type?.tag ?? 0) ? sizeOf(type) : 0;
  return mapPieces(expression, (location, piece) => refinePiece(location, piece ? 0 : size, module));
}
