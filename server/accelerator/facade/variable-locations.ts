// Turns a device's variable locations into ones that a client can evaluate. Whatever depends on device registers
// becomes a slot of the frame's record, which the server fills in when it is read.
import { AT, ENCODING, OP } from '../../../debuginfo/dwarf/constants';
import { type EvaluationContext, evaluate, mapPieces, registerOf } from '../../../debuginfo/dwarf/evaluate';
import type { Location } from '../../../debuginfo/dwarf/location';
import { attribute, type Entry, type Expression, type Operation, operation } from '../../../debuginfo/dwarf/model';
import { isPointer, scalarsOf, sizeOf, typeOf } from '../../../debuginfo/dwarf/types';
import { FormatError } from '../../../debuginfo/errors';
import { withBias } from '../model/variables';
import { RECORD_SIZE, SLOT_SIZE } from './windows';

interface Shape {
  readonly size: number;
  readonly isPointer: boolean;
  /** The address class of a pointer's type. */
  readonly pointerSpace?: bigint;
  readonly isSigned: boolean;
}

/** Holds the value itself. A pointer is shown as the client's address for what it points to. */
export interface ValueSlot extends Shape {
  readonly holds: 'value';
  readonly variable: Entry;
  readonly expression: Expression;
}

/** The first holds the client's address for the memory that the expression gives. */
export type Slot =
  { readonly holds: 'address'; readonly expression: Expression; readonly variable?: Entry } | ValueSlot;

/** Functions share them, so that each is encoded once. */
const SLOT_LOCATIONS: Record<Slot['holds'], Expression[]> = { value: [], address: [] };

/** What the server needs to fill in the records of one function. */
export class FunctionSlots {
  readonly slots: Slot[] = [];
  private frameBaseSlot?: number;

  /** The client's expression for the slot's value, or for the memory whose address it holds. Empty when the record is full. */
  add(slot: Slot): Expression {
    if (this.slots.length === RECORD_SIZE / SLOT_SIZE) return [];
    const number = this.slots.push(slot) - 1;
    const known = SLOT_LOCATIONS[slot.holds];
    known[number] ??= [
      operation(OP.fbreg, number * SLOT_SIZE),
      ...(slot.holds === 'value' ? [] : [operation(OP.deref)]),
    ];
    return known[number];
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
  /** The client's expression for memory whose address is fixed. Undefined, if there is a frame, asks for a slot. */
  staticAddress(address: bigint, space: bigint | undefined, hasFrame: boolean): Expression | undefined;
}

const needsFrame = (): never => {
  throw new FormatError('the expression depends on a frame');
};
const NO_FRAME: EvaluationContext = {
  register: needsFrame,
  contents: needsFrame,
  lane: needsFrame,
  entryValue: needsFrame,
  frameBase: needsFrame,
  cfa: needsFrame,
};

const isDynamic = ({ code }: Operation): boolean => code >= OP.reg0 && code <= OP.bregx;

function fixedLocation(expression: Expression): Location | undefined {
  if (expression.some(isDynamic)) return undefined;
  try {
    return evaluate(expression, NO_FRAME);
  } catch (error) {
    if (error instanceof FormatError) return undefined;
    throw error;
  }
}

const OFFSETS: readonly number[] = [OP.offset, OP.offsetUconst, OP.bitOffset];
const NOT_MEMORY: readonly number[] = [
  OP.stackValue,
  OP.implicitValue,
  OP.callFrameEntryReg,
  OP.undefined,
  OP.piece,
  OP.bitPiece,
  OP.pieceEnd,
  OP.extend,
  OP.selectBitPiece,
];
const MEMORY: readonly number[] = [OP.formAspaceAddress, OP.aspaceBregx, OP.fbreg, OP.callFrameCfa, OP.addr];

const isElsewhere = (each: Operation): boolean => registerOf(each) !== undefined || NOT_MEMORY.includes(each.code);

/** An offset leaves a location what it was, and that is decided by an earlier operation. */
function isInMemory(piece: Expression): boolean {
  const last = piece.at(-1);
  const decisive =
    last && OFFSETS.includes(last.code)
      ? piece.findLast((each) => isElsewhere(each) || MEMORY.includes(each.code))
      : last;
  return !decisive || !isElsewhere(decisive);
}

function translatePiece(piece: Expression, scope: Scope, variable: Entry, value: Shape): Expression {
  const last = piece.at(-1);
  if (!last) return [];
  // The client can follow a pointer at a fixed address by itself, also where there is no frame.
  if (piece.length === 2 && piece[0]?.code === OP.addr && last.code === OP.deref) return piece;
  const fixed = fixedLocation(piece);
  if (fixed?.kind === 'undefined') return [];
  const direct = fixed?.kind === 'memory' && scope.staticAddress(fixed.address, fixed.space, scope.slots !== undefined);
  if (direct) return direct;
  if (fixed?.kind === 'value' && !value.isPointer) {
    return [
      { code: OP.implicitValue, operands: [], bytes: Buffer.concat([fixed.bytes], value.size || fixed.bytes.length) },
    ];
  }
  const { slots } = scope;
  if (!slots) return [];
  const { size, isPointer, pointerSpace, isSigned } = value;
  if (!isInMemory(piece) || isPointer) {
    if (size > SLOT_SIZE) return [];
    return slots.add({ holds: 'value', expression: piece, variable, size, isPointer, pointerSpace, isSigned });
  }
  if (piece.length === 1 && last.code === OP.fbreg) return slots.frameRelative(last.operands[0] ?? 0n);
  return slots.add({ holds: 'address', expression: piece, variable });
}

const wholeShapes = new WeakMap<Entry, Shape>();

function shapeOf(type: Entry | undefined, offset: number, size: number): Shape {
  const encoding = type && Number(attribute(type, AT.encoding, 'constant') ?? ENCODING.signed);
  return {
    size,
    pointerSpace: type && isPointer(type) ? attribute(type, AT.addressClass, 'constant') : undefined,
    isSigned: encoding === ENCODING.signed || encoding === ENCODING.signedChar,
    isPointer: size === 8 && holdsOnlyPointer(type, offset),
  };
}

function wholeShapeOf(type: Entry | undefined): Shape {
  const known = type && wholeShapes.get(type);
  const shape = known ?? shapeOf(type, 0, sizeOf(type));
  if (type && !known) wholeShapes.set(type, shape);
  return shape;
}

/** Empty where the variable is optimized out. */
export function translateLocation(expression: Expression, variable: Entry, scope: Scope): Expression {
  const type = typeOf(variable);
  let bits = 0;
  return mapPieces(scope.bias ? withBias(expression, scope.bias) : expression, (location, piece) => {
    if (!piece) return translatePiece(location, scope, variable, wholeShapeOf(type));
    const [count = 0n, skipped = 0n] = piece.operands;
    const width = Number(count) * (piece.code === OP.piece ? 8 : 1);
    const shape = shapeOf(type, bits / 8, Math.ceil((width + Number(skipped)) / 8));
    bits += width;
    return translatePiece(location, scope, variable, shape);
  });
}

/** A union's word may be holding a number. */
function holdsOnlyPointer(type: Entry | undefined, offset: number): boolean {
  const here = scalarsOf(type).filter((scalar) => scalar.offset === offset);
  return here.length > 0 && here.every(({ kind }) => kind === 'pointer');
}
