import { FormatError } from '../errors';
import { OP } from './constants';
import type { Expression, Operation } from './model';

export const MAX_EXPRESSION_STEPS = 10_000;

/** Where a value is. `space` is a DWARF address space; without it the address is an ordinary pointer. */
export type Location =
  | { readonly kind: 'memory'; readonly address: bigint; readonly space?: bigint }
  | { readonly kind: 'register'; readonly number: number }
  | { readonly kind: 'value'; readonly bytes: Buffer };

/** Each throws where the value is not to be had. */
export interface EvaluationContext {
  register(number: number): bigint;
  load(address: bigint, size: number, space?: bigint): bigint;
  frameBase(): bigint;
  cfa(): bigint;
}

const signed = (value: bigint): bigint => BigInt.asIntN(64, value);

function nonzero(value: bigint): bigint {
  if (value === 0n) throw new FormatError('a DWARF expression divides by zero');
  return value;
}

const shiftCount = (value: bigint): bigint => (value > 64n ? 64n : value);

const BINARY: Readonly<Record<number, (a: bigint, b: bigint) => bigint | boolean>> = {
  [OP.and]: (a, b) => a & b,
  [OP.div]: (a, b) => signed(a) / signed(nonzero(b)),
  [OP.minus]: (a, b) => a - b,
  [OP.mod]: (a, b) => a % nonzero(b),
  [OP.mul]: (a, b) => a * b,
  [OP.or]: (a, b) => a | b,
  [OP.plus]: (a, b) => a + b,
  [OP.shl]: (a, b) => a << shiftCount(b),
  [OP.shr]: (a, b) => a >> shiftCount(b),
  [OP.shra]: (a, b) => signed(a) >> shiftCount(b),
  [OP.xor]: (a, b) => a ^ b,
  [OP.eq]: (a, b) => a === b,
  [OP.ge]: (a, b) => signed(a) >= signed(b),
  [OP.gt]: (a, b) => signed(a) > signed(b),
  [OP.le]: (a, b) => signed(a) <= signed(b),
  [OP.lt]: (a, b) => signed(a) < signed(b),
  [OP.ne]: (a, b) => a !== b,
};

export function valueLocation(value: bigint): Location {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(BigInt.asUintN(64, value));
  return { kind: 'value', bytes };
}

/** The register that an operation names as a location. */
export function registerOf({ code, operands }: Operation): number | undefined {
  if (code === OP.regx) return Number(operands[0]);
  return code >= OP.reg0 && code < OP.breg0 ? code - OP.reg0 : undefined;
}

/** Evaluates an expression that has no pieces. */
export function evaluate(expression: Expression, context: EvaluationContext, stack: bigint[] = []): Location {
  const peek = (depth: number): bigint => {
    const value = stack[stack.length - 1 - depth];
    if (value === undefined) throw new FormatError('a DWARF expression underflows its stack');
    return value;
  };
  const pop = (): bigint => stack.pop() ?? peek(0);
  const push = (value: bigint | boolean): number => stack.push(BigInt.asUintN(64, BigInt(value)));

  for (let at = 0, steps = 0; at >= 0 && at < expression.length; steps++) {
    if (steps > MAX_EXPRESSION_STEPS) throw new FormatError('a DWARF expression does not end');
    const current = expression[at++] as Operation;
    const { code } = current;
    const [first = 0n, second = 0n] = current.operands;
    const number = registerOf(current);
    const combine = BINARY[code];
    if (number !== undefined) return { kind: 'register', number };
    if (combine) {
      const b = pop();
      push(combine(pop(), b));
    } else if (code === OP.addr || (code >= OP.const1u && code <= OP.consts)) push(first);
    else if (code >= OP.lit0 && code < OP.reg0) push(BigInt(code - OP.lit0));
    else if (code >= OP.breg0 && code < OP.regx) push(context.register(code - OP.breg0) + first);
    else {
      switch (code) {
        case OP.stackValue:
          return valueLocation(pop());
        case OP.implicitValue:
          return { kind: 'value', bytes: current.bytes ?? Buffer.alloc(0) };
        case OP.xderef: {
          const [address, space] = [pop(), pop()];
          // Compilers end an expression with it to say which space the variable is in, not to load from there.
          if (at === expression.length) return { kind: 'memory', address, space };
          push(context.load(address, 8, space));
          break;
        }
        case OP.bregx:
          push(context.register(Number(first)) + second);
          break;
        case OP.fbreg:
          push(context.frameBase() + first);
          break;
        case OP.callFrameCfa:
          push(context.cfa());
          break;
        case OP.deref:
        case OP.derefSize:
          push(context.load(pop(), code === OP.deref ? 8 : Number(first)));
          break;
        case OP.dup:
        case OP.over:
        case OP.pick:
          push(peek(code === OP.over ? 1 : Number(first)));
          break;
        case OP.drop:
          pop();
          break;
        case OP.swap:
          stack.push(pop(), pop());
          break;
        case OP.rot: {
          const [top, middle, bottom] = [pop(), pop(), pop()];
          stack.push(top, bottom, middle);
          break;
        }
        case OP.abs:
          push(signed(peek(0)) < 0n ? -pop() : pop());
          break;
        case OP.neg:
          push(-pop());
          break;
        case OP.not:
          push(~pop());
          break;
        case OP.plusUconst:
          push(pop() + first);
          break;
        case OP.convert:
          push((second ? BigInt.asIntN : BigInt.asUintN)(Number(first), pop()));
          break;
        case OP.bra:
        case OP.skip:
          if (code === OP.skip || pop() !== 0n) at += Number(first);
          break;
        case OP.nop:
          break;
        default:
          throw new FormatError(`cannot evaluate DWARF operation 0x${code.toString(16)}`);
      }
    }
  }
  return { kind: 'memory', address: pop() };
}
