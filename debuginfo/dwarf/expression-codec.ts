import { ByteReader } from '../byte-reader';
import { ByteWriter } from '../byte-writer';
import { FormatError } from '../errors';
import { OP } from './constants';
import type { Expression, Operation } from './model';
import type { BaseType } from './typed-value';

/** A positive size is unsigned and a negative one signed. */
type Operand = number | 'address' | 'uleb' | 'sleb' | 'block' | 'type';

const OPERANDS = new Map<number, readonly Operand[]>([
  [OP.addr, ['address']],
  [OP.constu, ['uleb']],
  [OP.consts, ['sleb']],
  [OP.pick, [1]],
  [OP.plusUconst, ['uleb']],
  [OP.bra, [-2]],
  [OP.skip, [-2]],
  [OP.regx, ['uleb']],
  [OP.fbreg, ['sleb']],
  [OP.bregx, ['uleb', 'sleb']],
  [OP.piece, ['uleb']],
  [OP.derefSize, [1]],
  [OP.bitPiece, ['uleb', 'uleb']],
  [OP.implicitValue, ['block']],
  [OP.addrx, ['uleb']],
  [OP.constx, ['uleb']],
  [OP.constType, ['type']],
  [OP.regvalType, ['uleb', 'type']],
  [OP.derefType, [1, 'type']],
  [OP.convert, ['type']],
  [OP.reinterpret, ['type']],
  [OP.offsetUconst, ['uleb']],
  [OP.callFrameEntryReg, ['uleb']],
  [OP.aspaceBregx, ['uleb', 'sleb']],
  [OP.extend, ['uleb', 'uleb']],
  [OP.selectBitPiece, ['uleb', 'uleb']],
]);
for (const [i, size] of [1, -1, 2, -2, 4, -4, 8, -8].entries()) OPERANDS.set(OP.const1u + i, [size]);
for (let i = 0; i < 32; i++) OPERANDS.set(OP.breg0 + i, ['sleb']);
for (let code = OP.formAspaceAddress; code <= OP.pieceEnd; code++) if (!OPERANDS.has(code)) OPERANDS.set(code, []);
for (let code = OP.dup; code < OP.breg0; code++) if (!OPERANDS.has(code)) OPERANDS.set(code, []);
for (const code of [OP.deref, OP.nop, OP.callFrameCfa, OP.stackValue]) OPERANDS.set(code, []);

export interface ExpressionUnit {
  readonly addressSize: number;
  indexedAddress(index: number): bigint;
  /** The type at this offset in the unit, if it is one that expressions can calculate with. */
  baseType(offset: number): BaseType | undefined;
}

const isBranch = (code: number): boolean => code === OP.bra || code === OP.skip;

function readOperation(reader: ByteReader, unit: ExpressionUnit): Operation | undefined {
  const first = reader.u8();
  const code = first === OP.llvmUser ? first * 0x100 + reader.uleb() : first;
  const shapes = OPERANDS.get(code);
  if (!shapes) return undefined;
  const operands: bigint[] = [];
  for (const shape of shapes) {
    if (shape === 'block') return { code, operands, bytes: reader.bytes(reader.uleb()) };
    if (shape === 'type') {
      const offset = reader.uleb();
      const type = offset === 0 ? [] : unit.baseType(offset);
      if (!type) return undefined;
      operands.push(...type);
    } else if (typeof shape === 'number') operands.push(shape < 0 ? reader.signed(-shape) : reader.unsigned(shape));
    else operands.push(shape === 'address' ? reader.unsigned(unit.addressSize) : reader.bigLeb(shape === 'sleb'));
  }
  if (code === OP.addrx || code === OP.constx) {
    return { code: code === OP.addrx ? OP.addr : OP.constu, operands: [unit.indexedAddress(Number(operands[0]))] };
  }
  return code === OP.constType ? { code, operands, bytes: reader.bytes(reader.u8()) } : { code, operands };
}

/** An expression with an operation that we cannot evaluate comes back empty, which means "optimized out". */
export function decodeExpression(bytes: Buffer, unit: ExpressionUnit): Expression {
  const reader = new ByteReader(bytes);
  const operations: Operation[] = [];
  const starts = [0];
  while (!reader.atEnd) {
    const next = readOperation(reader, unit);
    if (!next) return [];
    operations.push(next);
    starts.push(reader.position);
  }
  return operations.map((each, i) => {
    if (!isBranch(each.code)) return each;
    const destination = starts.indexOf((starts[i + 1] as number) + Number(each.operands[0]));
    if (destination < 0) throw new FormatError('a DWARF expression branches into an operation');
    return { code: each.code, operands: [BigInt(destination - i - 1)] };
  });
}

const NO_BYTES = Buffer.alloc(0);

/** An operation with a type cannot be written: the type's entry is no longer known. */
export function encodeExpression(expression: Expression): Buffer {
  const out = new ByteWriter();
  const starts = [0];
  for (const { code, operands, bytes = NO_BYTES } of expression) {
    if (code > 0xff) out.u8(OP.llvmUser);
    out.u8(code & 0xff);
    for (const [i, shape] of (OPERANDS.get(code) ?? []).entries()) {
      const value = operands[i] ?? 0n;
      if (shape === 'type') throw new FormatError('a typed DWARF operation cannot be written');
      if (shape === 'block') out.uleb(bytes.length).bytes(bytes);
      else if (shape === 'uleb' || shape === 'sleb') out[shape](value);
      else out.integer(value, shape === 'address' ? 8 : Math.abs(shape));
    }
    starts.push(out.length);
  }
  for (const [i, { code, operands }] of expression.entries()) {
    const end = starts[i + 1] as number;
    if (isBranch(code)) out.patch(end - 2, (starts[i + 1 + Number(operands[0])] ?? out.length) - end, 2);
  }
  return out.finish();
}
