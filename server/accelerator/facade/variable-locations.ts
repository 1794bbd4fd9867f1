// Turns a device's variable locations into ones that a client can evaluate. Whatever depends on device registers
// becomes a slot of the frame's record, which the server fills in when it is read.
import { AT, ENCODING, OP } from '../../../debuginfo/dwarf/constants';
import { type EvaluationContext, evaluate, type Location, registerOf } from '../../../debuginfo/dwarf/evaluate';
import { attribute, type Entry, type Expression, type LocationEntry, operation } from '../../../debuginfo/dwarf/model';
import { scalarsOf, sizeOf, typeOf } from '../../../debuginfo/dwarf/types';
import { FormatError } from '../../../debuginfo/errors';
import { RECORD_SIZE, SLOT_SIZE } from './windows';

export type Slot =
  /** Holds the client's address for the memory that the expression gives. */
  | { readonly holds: 'address'; readonly expression: Expression }
  /** Holds the value itself. A pointer is shown as the client's address for what it points to. */
  | {
      readonly holds: 'value';
      readonly expression: Expression;
      readonly size: number;
      readonly isPointer: boolean;
      readonly isSigned: boolean;
    };

/** What the server needs to fill in the records of one function. */
export class FunctionSlots {
  readonly slots: Slot[] = [];
  private frameBaseSlot?: number;

  constructor(readonly frameBase: readonly LocationEntry[]) {}

  /** The client's expression for the slot's address. Empty when the record is full. */
  add(slot: Slot): Expression {
    if (this.slots.length === RECORD_SIZE / SLOT_SIZE) return [];
    return [operation(OP.fbreg, (this.slots.push(slot) - 1) * SLOT_SIZE)];
  }

  /** Most variables are at an offset from the frame base. They share one slot, which the client reads once. */
  frameRelative(offset: bigint): Expression {
    this.frameBaseSlot ??= this.slots.push({ holds: 'address', expression: [operation(OP.fbreg, 0)] }) - 1;
    return [
      operation(OP.fbreg, this.frameBaseSlot * SLOT_SIZE),
      operation(OP.deref),
      operation(OP.consts, offset),
      operation(OP.plus),
    ];
  }
}

export interface Scope {
  /** Undefined outside functions. */
  readonly slots?: FunctionSlots;
  readonly bias: bigint;
  /** The client's expression for memory whose address is fixed. */
  staticAddress(address: bigint, space: bigint | undefined): Expression;
}

const needsFrame = (): never => {
  throw new FormatError('the expression depends on a frame');
};
const NO_FRAME: EvaluationContext = { register: needsFrame, load: needsFrame, frameBase: needsFrame, cfa: needsFrame };

function fixedLocation(expression: Expression): Location | undefined {
  const isDynamic = ({ code }: Expression[number]): boolean => code >= OP.reg0 && code <= OP.bregx;
  if (expression.some(isDynamic)) return undefined;
  try {
    return evaluate(expression, NO_FRAME);
  } catch (error) {
    if (error instanceof FormatError) return undefined;
    throw error;
  }
}

function translatePiece(
  piece: Expression,
  scope: Scope,
  value: { size: number; isPointer: boolean; isSigned: boolean },
): Expression {
  const last = piece.at(-1);
  if (!last) return [];
  const fixed = fixedLocation(piece);
  if (fixed?.kind === 'memory') return scope.staticAddress(fixed.address, fixed.space);
  if (fixed?.kind === 'value' && !value.isPointer) {
    return [
      { code: OP.implicitValue, operands: [], bytes: Buffer.concat([fixed.bytes], value.size || fixed.bytes.length) },
    ];
  }
  const { slots } = scope;
  if (!slots) return [];
  const isInMemory = registerOf(last) === undefined && last.code !== OP.stackValue && last.code !== OP.implicitValue;
  if (!isInMemory || value.isPointer)
    return value.size > SLOT_SIZE ? [] : slots.add({ holds: 'value', expression: piece, ...value });
  if (piece.length === 1 && last.code === OP.fbreg) return slots.frameRelative(last.operands[0] ?? 0n);
  const slot = slots.add({ holds: 'address', expression: piece });
  return slot.length > 0 ? [...slot, operation(OP.deref)] : [];
}

/** Empty where the variable is optimized out. */
export function translateLocation(expression: Expression, variable: Entry, scope: Scope): Expression {
  const type = typeOf(variable);
  const encoding = type && Number(attribute(type, AT.encoding, 'constant') ?? ENCODING.signed);
  const isSigned = encoding === ENCODING.signed || encoding === ENCODING.signedChar;
  const shapeAt = (offset: number, size: number): Parameters<typeof translatePiece>[2] => ({
    size,
    isSigned,
    isPointer: size === 8 && scalarsOf(type).some((scalar) => scalar.kind === 'pointer' && scalar.offset === offset),
  });
  const placed = expression.map((each) =>
    each.code === OP.addr ? operation(OP.addr, (each.operands[0] ?? 0n) + scope.bias) : each,
  );

  const result = [];
  let [start, bits] = [0, 0];
  for (const [i, each] of placed.entries()) {
    if (each.code !== OP.piece && each.code !== OP.bitPiece) continue;
    const [count = 0n, skipped = 0n] = each.operands;
    const width = Number(count) * (each.code === OP.piece ? 8 : 1);
    result.push(
      ...translatePiece(placed.slice(start, i), scope, shapeAt(bits / 8, Math.ceil((width + Number(skipped)) / 8))),
      each,
    );
    [start, bits] = [i + 1, bits + width];
  }
  return start === 0 ? translatePiece(placed, scope, shapeAt(0, sizeOf(type))) : result;
}
