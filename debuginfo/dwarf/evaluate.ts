import { FormatError } from '../errors';
import { OP } from './constants';
import { type Location, type MemoryLocation, offsetBy, type Part, toWord, valueLocation } from './location';
import type { Expression, Operation } from './model';

export const MAX_EXPRESSION_STEPS = 10_000;
/** A vector register has no more lanes than a mask has bits. */
const MAX_REPEATS = 64n;
const MAX_READ = 8n;

/** Each throws where the value is not to be had. */
export interface EvaluationContext {
  register(number: number): bigint;
  /** The bytes at a location whose registers are this frame's. */
  contents(location: Location, size: number): Buffer;
  frameBase(): MemoryLocation;
  cfa(): MemoryLocation;
  /** The index of the lane in its wave. */
  lane(): number;
  /** The value that a register had when the function was entered. */
  entryValue(number: number): Location;
}

/** `open` is a composite that may get more pieces. */
type Item = bigint | Location | { readonly kind: 'open'; readonly parts: Part[] };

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

function wholeBytes(bits: bigint): bigint {
  if (bits % 8n !== 0n) throw new FormatError('a DWARF location is not made of whole bytes');
  return bits / 8n;
}

function repeat(count: bigint, bits: bigint, place: (index: bigint) => Location): Location {
  if (count > MAX_REPEATS) throw new FormatError('a DWARF location has too many parts');
  const size = Number(wholeBytes(bits));
  const parts = Array.from({ length: Number(count) }, (_, i) => ({ location: place(BigInt(i)), size }));
  return { kind: 'composite', parts };
}

/** Numbers and locations. An address and the memory that it names stand for each other. */
class Stack {
  constructor(readonly items: Item[]) {}

  peek(depth: number): Item {
    const item = this.items[this.items.length - 1 - depth];
    if (item === undefined) throw new FormatError('a DWARF expression underflows its stack');
    return item;
  }

  take(): Item {
    return this.items.pop() ?? this.peek(0);
  }

  number(): bigint {
    const item = this.take();
    if (typeof item === 'bigint') return item;
    if (item.kind !== 'memory') throw new FormatError('a DWARF expression calculates with what has no address');
    return item.address;
  }

  location(): Location {
    const item = this.take();
    if (typeof item === 'bigint') return { kind: 'memory', address: item };
    return item.kind === 'open' ? { kind: 'composite', parts: item.parts } : item;
  }

  /** A piece of nothing is a part that the compiler has not kept. */
  addPiece(size: bigint, offset: bigint): void {
    const open = (): Part[] | undefined => {
      const top = this.items.at(-1);
      return typeof top === 'object' && top.kind === 'open' ? top.parts : undefined;
    };
    const location: Location = this.items.length === 0 || open() ? { kind: 'undefined' } : this.location();
    const part = { location: offsetBy(location, offset), size: Number(size) };
    if (!open()?.push(part)) this.items.push({ kind: 'open', parts: [part] });
  }
}

/** Undefined for an operation that is not one of LLVM's on locations. */
function extendedLocation(
  { code, operands }: Operation,
  stack: Stack,
  context: EvaluationContext,
): Location | undefined {
  const [first = 0n, second = 0n] = operands;
  switch (code) {
    case OP.formAspaceAddress:
      return { kind: 'memory', space: stack.number(), address: stack.number() };
    case OP.aspaceBregx:
      return offsetBy({ kind: 'memory', space: stack.number(), address: context.register(Number(first)) }, second);
    case OP.offset:
    case OP.bitOffset: {
      const amount = signed(stack.number());
      return offsetBy(stack.location(), code === OP.offset ? amount : wholeBytes(amount));
    }
    case OP.offsetUconst:
      return offsetBy(stack.location(), first);
    case OP.callFrameEntryReg:
      return context.entryValue(Number(first));
    case OP.undefined:
      return { kind: 'undefined' };
    case OP.pieceEnd:
      return stack.location();
    case OP.extend: {
      const location = stack.location();
      return repeat(second, first, () => location);
    }
    case OP.selectBitPiece: {
      const [mask, ifSet, ifClear] = [stack.number(), stack.location(), stack.location()];
      return repeat(second, first, (i) => offsetBy((mask >> i) & 1n ? ifSet : ifClear, i * wholeBytes(first)));
    }
    default:
      return undefined;
  }
}

/** Rewrites what comes before each piece, or the whole of an expression that has none. */
export function mapPieces(
  expression: Expression,
  rewrite: (location: Expression, piece?: Operation) => Expression,
): Expression {
  // Pieces that make a location for further operations cannot be taken one by one.
  if (expression.some(({ code }) => code === OP.pieceEnd)) return rewrite(expression);
  const result: Operation[] = [];
  let start = 0;
  for (const [i, each] of expression.entries()) {
    if (each.code !== OP.piece && each.code !== OP.bitPiece) continue;
    result.push(...rewrite(expression.slice(start, i), each), each);
    start = i + 1;
  }
  return start === 0 ? rewrite(expression) : result;
}

/** The register that an operation names as a location. */
export function registerOf({ code, operands }: Operation): number | undefined {
  if (code === OP.regx) return Number(operands[0]);
  return code >= OP.reg0 && code < OP.breg0 ? code - OP.reg0 : undefined;
}

export function evaluate(expression: Expression, context: EvaluationContext, initial: readonly Item[] = []): Location {
  // Most locations are one of these, and a condition may ask for them in a million lanes.
  const only = expression.length === 1 ? expression[0] : undefined;
  if (only?.code === OP.fbreg) return offsetBy(context.frameBase(), only.operands[0] ?? 0n);
  const register = only && registerOf(only);
  return register === undefined ? run(expression, context, initial) : { kind: 'register', number: register };
}

function run(expression: Expression, context: EvaluationContext, initial: readonly Item[]): Location {
  const stack = new Stack([...initial]);
  const { items } = stack;
  const pop = (): bigint => stack.number();
  const push = (value: bigint | boolean): number => items.push(BigInt.asUintN(64, BigInt(value)));
  const load = (location: Location, size = MAX_READ): bigint =>
    toWord(context.contents(location, Number(size < MAX_READ ? size : MAX_READ)));

  for (let at = 0, steps = 0; at >= 0 && at < expression.length; steps++) {
    if (steps > MAX_EXPRESSION_STEPS) throw new FormatError('a DWARF expression does not end');
    const current = expression[at++] as Operation;
    const { code } = current;
    const [first = 0n, second = 0n] = current.operands;
    const number = registerOf(current);
    const combine = BINARY[code];
    const extended = extendedLocation(current, stack, context);
    if (extended) items.push(extended);
    else if (number !== undefined) items.push({ kind: 'register', number });
    else if (combine) {
      const b = pop();
      push(combine(pop(), b));
    } else if (code === OP.addr || (code >= OP.const1u && code <= OP.consts)) push(first);
    else if (code >= OP.lit0 && code < OP.reg0) push(BigInt(code - OP.lit0));
    else if (code >= OP.breg0 && code < OP.regx) push(context.register(code - OP.breg0) + first);
    else {
      switch (code) {
        case OP.stackValue:
          items.push(valueLocation(pop()));
          break;
        case OP.implicitValue:
          items.push({ kind: 'value', bytes: current.bytes ?? Buffer.alloc(0) });
          break;
        case OP.piece:
          stack.addPiece(first, 0n);
          break;
        case OP.bitPiece:
          stack.addPiece(wholeBytes(first), wholeBytes(second));
          break;
        case OP.pushLane:
          push(BigInt(context.lane()));
          break;
        case OP.xderef: {
          const location: Location = { kind: 'memory', address: pop(), space: pop() };
          // Compilers end an expression with it to say which space the variable is in, not to load from there.
          items.push(at === expression.length ? location : load(location));
          break;
        }
        case OP.bregx:
          push(context.register(Number(first)) + second);
          break;
        case OP.fbreg:
          items.push(offsetBy(context.frameBase(), first));
          break;
        case OP.callFrameCfa:
          items.push(context.cfa());
          break;
        case OP.deref:
        case OP.derefSize:
          push(load(stack.location(), code === OP.deref ? undefined : first));
          break;
        case OP.dup:
        case OP.over:
        case OP.pick:
          items.push(stack.peek(code === OP.over ? 1 : Number(first)));
          break;
        case OP.drop:
          stack.take();
          break;
        case OP.swap:
          items.push(stack.take(), stack.take());
          break;
        case OP.rot: {
          const [top, middle, bottom] = [stack.take(), stack.take(), stack.take()];
          items.push(top, bottom, middle);
          break;
        }
        case OP.abs: {
          const value = signed(pop());
          push(value < 0n ? -value : value);
          break;
        }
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
  return stack.location();
}
