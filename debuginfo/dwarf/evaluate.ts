import { FormatError } from '../errors';
import { OP } from './constants';
import { type Location, type MemoryLocation, offsetBy, type Part, toWord, valueLocation } from './location';
import type { Expression, Operation } from './model';
import { combine, convertTo, fromBits, isBinary, NUMBER, type StackNumber, toBits, transform } from './typed-value';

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
type Item = StackNumber | Location | { readonly kind: 'open'; readonly parts: Part[] };

const signed = (value: bigint): bigint => BigInt.asIntN(64, value);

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

  value(): StackNumber {
    const item = this.take();
    if (typeof item === 'bigint' || item.kind === 'typed') return item;
    if (item.kind !== 'memory') throw new FormatError('a DWARF expression calculates with what has no address');
    return item.address;
  }

  /** The bits of a value. */
  number(): bigint {
    const value = this.value();
    return typeof value === 'bigint' ? value : toBits(value);
  }

  location(): Location {
    const item = this.peek(0);
    if (typeof item === 'bigint' || item.kind === 'typed') return { kind: 'memory', address: this.number() };
    this.take();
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

/** ROCm's compiler makes a constant into a location only to read it back, so that needs no frame. */
function load(location: Location, size: bigint, context: EvaluationContext): bigint {
  const length = Number(size < MAX_READ ? size : MAX_READ);
  return toWord(location.kind === 'value' ? location.bytes.subarray(0, length) : context.contents(location, length));
}

/** Undefined for an operation that names no type. */
function typedValue({ code, operands, bytes }: Operation, stack: Stack, context: EvaluationContext): Item | undefined {
  const [first = 0n] = operands;
  const [bits, reading] = operands.slice(code === OP.regvalType || code === OP.derefType ? 1 : 0);
  const type = bits === undefined || reading === undefined ? undefined : ([bits, reading] as const);
  const typed = (word: bigint): Item => (type ? fromBits(type, word) : word);
  switch (code) {
    case OP.constType:
      return typed(toWord(bytes ?? Buffer.alloc(0)));
    case OP.regvalType:
      return typed(context.register(Number(first)));
    case OP.derefType:
      return typed(load(stack.location(), first, context));
    case OP.reinterpret:
      return typed(stack.number());
    case OP.convert: {
      const from = stack.value();
      const converted = convertTo(type ?? [64n, NUMBER.unsigned], typeof from === 'bigint' ? from : from.value);
      return type ? converted : toBits(converted);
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
  for (let i = 0; i < expression.length; i++) {
    const each = expression[i] as Operation;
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
  const push = (value: bigint): number => items.push(BigInt.asUintN(64, value));

  for (let at = 0, steps = 0; at >= 0 && at < expression.length; steps++) {
    if (steps > MAX_EXPRESSION_STEPS) throw new FormatError('a DWARF expression does not end');
    const current = expression[at++] as Operation;
    const { code } = current;
    const [first = 0n, second = 0n] = current.operands;
    const number = registerOf(current);
    const extended = extendedLocation(current, stack, context) ?? typedValue(current, stack, context);
    if (extended !== undefined) items.push(extended);
    else if (number !== undefined) items.push({ kind: 'register', number });
    else if (isBinary(code)) {
      const b = stack.value();
      items.push(combine(code, stack.value(), b));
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
          items.push(at === expression.length ? location : load(location, MAX_READ, context));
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
          push(load(stack.location(), code === OP.deref ? MAX_READ : first, context));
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
        case OP.abs:
        case OP.neg:
        case OP.not:
          items.push(transform(code, stack.value()));
          break;
        case OP.plusUconst:
          items.push(combine(OP.plus, stack.value(), first));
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
