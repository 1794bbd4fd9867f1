// Agent bytecode: the conditions and dprintf commands that gdb attaches to a breakpoint.
import { formatPrintf } from './agent-printf';
import { MalformedPacket } from './encoding';
import { type Field, field } from './syntax';

export const MAX_BYTECODE_STEPS = 100_000;

export class BytecodeError extends Error {}

/** What an expression can see. Both reads throw where there is no value. */
export interface AgentContext {
  register(number: number): bigint;
  read(address: bigint, length: number): Buffer;
  print(text: Buffer): void;
}

export interface BreakpointBytecode {
  readonly conditions: readonly Buffer[];
  readonly commands: readonly Buffer[];
}

function parseExpressions(text: string): Buffer[] {
  return text
    .split('X')
    .slice(1)
    .map((part) => {
      const [, length = '', digits = ''] = /^([0-9a-f]+),([0-9a-f]*);?$/i.exec(part) ?? [];
      if (Number.parseInt(length, 16) * 2 !== digits.length) throw new MalformedPacket('malformed agent expression');
      return Buffer.from(digits, 'hex');
    });
}

export const breakpointBytecode: Field<BreakpointBytecode> = field(
  '[;CONDITIONS][;cmds:PERSIST,COMMANDS]',
  '(?:;X.*|;cmds:.*)?',
  (text) => {
    const [conditions = '', commands = ''] = text.split(/;?cmds:[01],/);
    return { conditions: parseExpressions(conditions), commands: parseExpressions(commands) };
  },
);

const signed = (value: bigint): bigint => BigInt.asIntN(64, value);
const unsigned = (value: bigint): bigint => BigInt.asUintN(64, value);
const truth = (holds: boolean): bigint => (holds ? 1n : 0n);

function divisor(value: bigint): bigint {
  if (value === 0n) throw new BytecodeError('division by zero');
  return value;
}

// Values on the stack are unsigned 64-bit.
const BINARY: Readonly<Record<number, (a: bigint, b: bigint) => bigint>> = {
  2: (a, b) => a + b,
  3: (a, b) => a - b,
  4: (a, b) => a * b,
  5: (a, b) => signed(a) / signed(divisor(b)),
  6: (a, b) => a / divisor(b),
  7: (a, b) => signed(a) % signed(divisor(b)),
  8: (a, b) => a % divisor(b),
  9: (a, b) => a << (b & 63n),
  10: (a, b) => signed(a) >> (b & 63n),
  11: (a, b) => a >> (b & 63n),
  15: (a, b) => a & b,
  16: (a, b) => a | b,
  17: (a, b) => a ^ b,
  19: (a, b) => truth(a === b),
  20: (a, b) => truth(signed(a) < signed(b)),
  21: (a, b) => truth(a < b),
};

const OP = {
  logicalNot: 0x0e,
  bitNot: 0x12,
  extend: 0x16,
  ref8: 0x17,
  ref16: 0x18,
  ref32: 0x19,
  ref64: 0x1a,
  ifGoto: 0x20,
  goto: 0x21,
  const8: 0x22,
  const16: 0x23,
  const32: 0x24,
  const64: 0x25,
  register: 0x26,
  end: 0x27,
  dup: 0x28,
  pop: 0x29,
  zeroExtend: 0x2a,
  swap: 0x2b,
  pick: 0x32,
  rotate: 0x33,
  printf: 0x34,
} as const;

/** Returns the top of the stack at `end`, if there is one. */
export function runBytecode(code: Buffer, context: AgentContext): bigint | undefined {
  const stack: bigint[] = [];
  let pc = 0;
  const skip = (size: number): number => {
    if (pc + size > code.length) throw new BytecodeError('the expression has no end');
    pc += size;
    return pc - size;
  };
  const operand = (size: number): number => code.readUIntBE(skip(size), size);
  const peek = (depth: number): bigint => {
    const value = stack[stack.length - 1 - depth];
    if (value === undefined) throw new BytecodeError('stack underflow');
    return value;
  };
  const pop = (): bigint => stack.pop() ?? peek(0);

  for (let steps = 0; steps < MAX_BYTECODE_STEPS; steps++) {
    const op = operand(1);
    switch (op) {
      case OP.end:
        return stack.at(-1);
      case OP.logicalNot:
        stack.push(truth(pop() === 0n));
        break;
      case OP.bitNot:
        stack.push(unsigned(~pop()));
        break;
      case OP.extend:
        stack.push(unsigned(BigInt.asIntN(operand(1), pop())));
        break;
      case OP.zeroExtend:
        stack.push(BigInt.asUintN(operand(1), pop()));
        break;
      case OP.ref8:
      case OP.ref16:
      case OP.ref32: {
        const size = 1 << (op - OP.ref8);
        stack.push(BigInt(context.read(pop(), size).readUIntLE(0, size)));
        break;
      }
      case OP.ref64:
        stack.push(context.read(pop(), 8).readBigUInt64LE());
        break;
      case OP.ifGoto:
      case OP.goto: {
        const destination = operand(2);
        if (op === OP.goto || pop() !== 0n) pc = destination;
        break;
      }
      case OP.const8:
      case OP.const16:
      case OP.const32:
        stack.push(BigInt(operand(1 << (op - OP.const8))));
        break;
      case OP.const64:
        stack.push(code.readBigUInt64BE(skip(8)));
        break;
      case OP.register:
        stack.push(context.register(operand(2)));
        break;
      case OP.dup:
        stack.push(peek(0));
        break;
      case OP.pick:
        stack.push(peek(operand(1)));
        break;
      case OP.pop:
        pop();
        break;
      case OP.swap:
        stack.push(pop(), pop());
        break;
      case OP.rotate: {
        const [c, b, a] = [pop(), pop(), pop()];
        stack.push(c, a, b);
        break;
      }
      case OP.printf: {
        const count = operand(1);
        const format = code.toString('latin1', skip(operand(2)), pc - 1);
        pop(); // The function and the channel: output always goes to the server's own.
        pop();
        context.print(formatPrintf(format, Array.from({ length: count }, pop), context));
        break;
      }
      default: {
        const combine = BINARY[op];
        if (!combine) throw new BytecodeError(`unsupported bytecode 0x${op.toString(16)}`);
        const b = pop();
        stack.push(unsigned(combine(pop(), b)));
      }
    }
  }
  throw new BytecodeError(`the expression takes more than ${MAX_BYTECODE_STEPS} steps`);
}
