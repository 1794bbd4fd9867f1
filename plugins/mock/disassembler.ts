// RV64IMAF and the device's own instructions, in the assembler's syntax and without its aliases.
import type { Flow } from '../api';
import { FIRST_FLOAT, REGISTER_NAMES } from './riscv';

const table = (names: string): (string | undefined)[] =>
  names.split(' ').map((name) => (name === '-' ? undefined : name));
const LOADS = table('lb lh lw ld lbu lhu lwu');
const STORES = table('sb sh sw sd');
const BRANCHES = table('beq bne - - blt bge bltu bgeu');
const INTEGER = table('add sll slt sltu xor srl or and');
const MULTIPLY = table('mul mulh mulhsu mulhu div divu rem remu');
const CONTROL = table('- csrrw csrrs csrrc');
const CONVERTED = table('w wu l lu');
// biome-ignore format: a table
const ATOMICS: Readonly<Record<number, string>> = {
  0: 'amoadd', 1: 'amoswap', 2: 'lr', 3: 'sc', 4: 'amoxor', 8: 'amoor', 12: 'amoand',
  16: 'amomin', 20: 'amomax', 24: 'amominu', 28: 'amomaxu',
};
const FLOAT_ARITHMETIC = table('fadd fsub fmul fdiv');
const FUSED = table('fmadd fmsub fnmsub fnmadd');

type Decoded = readonly [name: string | undefined, ...operands: (string | number)[]];

function decode(word: number, address: bigint): Decoded {
  const field = (low: number, width: number): number => (word >>> low) & ((1 << width) - 1);
  const x = (low: number): string => REGISTER_NAMES[field(low, 5)] as string;
  const f = (low: number): string => REGISTER_NAMES[FIRST_FLOAT + field(low, 5)] as string;
  const relative = (offset: number): string => `0x${(address + BigInt(offset)).toString(16)}`;
  const [opcode, funct3, funct7, immediate] = [field(0, 7), field(12, 3), field(25, 7), word >> 20];
  const loaded = `${immediate}(${x(15)})`;
  const stored = `${(immediate & ~31) | field(7, 5)}(${x(15)})`;
  const width = opcode & 8 ? 'w' : '';
  const integer = funct3 === 5 && field(30, 1) ? 'sra' : INTEGER[funct3];

  switch (opcode) {
    case 0x03:
      return [LOADS[funct3], x(7), loaded];
    case 0x07:
      return ['flw', f(7), loaded];
    case 0x23:
      return [STORES[funct3], x(20), stored];
    case 0x27:
      return ['fsw', f(20), stored];
    case 0x13:
    case 0x1b:
      return [
        `${funct3 === 3 ? 'sltiu' : `${integer}i`}${width}`,
        x(7),
        x(15),
        (funct3 & 3) === 1 ? field(20, 6) : immediate,
      ];
    case 0x33:
    case 0x3b:
      return [
        `${funct7 === 1 ? MULTIPLY[funct3] : funct3 === 0 && funct7 ? 'sub' : integer}${width}`,
        x(7),
        x(15),
        x(20),
      ];
    case 0x17:
    case 0x37:
      return [opcode === 0x17 ? 'auipc' : 'lui', x(7), word >>> 12];
    case 0x63:
      return [
        BRANCHES[funct3],
        x(15),
        x(20),
        relative(((word >> 31) << 12) | (field(7, 1) << 11) | (field(25, 6) << 5) | (field(8, 4) << 1)),
      ];
    case 0x6f:
      return [
        'jal',
        x(7),
        relative(((word >> 31) << 20) | (field(12, 8) << 12) | (field(20, 1) << 11) | (field(21, 10) << 1)),
      ];
    case 0x67:
      return ['jalr', x(7), loaded];
    case 0x0f:
      return ['fence'];
    case 0x73:
      return [CONTROL[funct3], x(7), field(20, 12), x(15)];
    case 0x2f: {
      const name = ATOMICS[field(27, 5)];
      const suffix = `${funct3 === 2 ? '.w' : '.d'}${['', '.rl', '.aq', '.aqrl'][field(25, 2)]}`;
      return [name && name + suffix, x(7), ...(name === 'lr' ? [] : [x(20)]), `(${x(15)})`];
    }
    case 0x43:
    case 0x47:
    case 0x4b:
    case 0x4f:
      return [`${FUSED[field(2, 2)]}.s`, f(7), f(15), f(20), f(27)];
    case 0x53:
      return decodeFloat(funct7, funct3, CONVERTED[field(20, 5)], x, f);
    case 0x0b:
      return (
        ([['barrier'], ['assert.failed', x(15)], ['double', x(7), x(15), x(20), funct7]] as const)[funct3] ?? [
          undefined,
        ]
      );
    default:
      return [undefined];
  }
}

type RegisterAt = (low: number) => string;

function decodeFloat(
  funct7: number,
  funct3: number,
  converted: string | undefined,
  x: RegisterAt,
  f: RegisterAt,
): Decoded {
  const choices: Readonly<Record<number, Decoded>> = {
    4: [table('fsgnj.s fsgnjn.s fsgnjx.s')[funct3], f(7), f(15), f(20)],
    5: [table('fmin.s fmax.s')[funct3], f(7), f(15), f(20)],
    11: ['fsqrt.s', f(7), f(15)],
    20: [table('fle.s flt.s feq.s')[funct3], x(7), f(15), f(20)],
    24: [converted && `fcvt.${converted}.s`, x(7), f(15)],
    26: [converted && `fcvt.s.${converted}`, f(7), x(15)],
    28: [table('fmv.x.w fclass.s')[funct3], x(7), f(15)],
    30: ['fmv.w.x', f(7), x(15)],
  };
  const arithmetic = FLOAT_ARITHMETIC[funct7 / 4];
  return arithmetic ? [`${arithmetic}.s`, f(7), f(15), f(20)] : (choices[funct7 / 4] ?? [undefined]);
}

/** Loads, stores and arithmetic. Of the device's own instructions only `double` is ordinary. */
const ORDINARY: readonly number[] = [
  0x03, 0x07, 0x0f, 0x13, 0x17, 0x1b, 0x23, 0x27, 0x2f, 0x33, 0x37, 0x3b, 0x43, 0x47, 0x4b, 0x4f, 0x53, 0x73,
];
const RETURN = 0x00008067;

export function flowAt(address: bigint, code: Buffer): Flow | undefined {
  const [word, size] = [code.readInt32LE(), 4];
  const opcode = word & 0x7f;
  if (ORDINARY.includes(opcode)) return { kind: 'next', size };
  if (word === RETURN) return { kind: 'return', size };
  const [name, ...operands] = decode(word, address);
  if (name === 'double') return { kind: 'next', size };
  if (!name || (opcode !== 0x63 && name !== 'jal')) return undefined;
  const kind = name !== 'jal' ? 'branch' : operands[0] === REGISTER_NAMES[0] ? 'jump' : 'call';
  return { kind, size, target: BigInt(operands.at(-1) as string) };
}

export function disassemble(address: bigint, code: Buffer): { size: number; text: string } {
  const word = code.readInt32LE();
  const [name, ...operands] = decode(word, address);
  const text = name ? `${name} ${operands.join(', ')}`.trimEnd() : `.word 0x${(word >>> 0).toString(16)}`;
  return { size: 4, text };
}
