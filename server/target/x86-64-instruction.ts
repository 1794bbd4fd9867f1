// Just enough decoding to know how long an instruction is, and where it may go next.

export const MAX_INSTRUCTION_SIZE = 15;

export interface Instruction {
  readonly size: number;
  /** 'branch' goes to `distance` or on; 'jump' always to `distance`. Both count from the instruction's end. */
  readonly flow: 'next' | 'branch' | 'jump';
  readonly distance: number;
  /** Where its 32-bit distance to a memory operand lies, if that is relative to `rip`. */
  readonly relativeOperand?: number;
}

/*
 * A letter for each opcode: . nothing follows; m a ModRM byte; b and z an immediate of 8, or 16 or 32 bits; B and Z a
 * ModRM byte and then that; q an immediate of up to 64 bits; t and T ModRM, and an immediate only for `test`; c and C a
 * branch; j and J a jump; ? calls, returns, traps, x87 (which records its own address), and what is rare or invalid.
 */
// biome-ignore format: a table
const ONE_BYTE = [
  'mmmmbz??mmmmbz??', 'mmmmbz??mmmmbz??', 'mmmmbz??mmmmbz??', 'mmmmbz??mmmmbz??',
  '????????????????', '................', '???m????zZbB????', 'cccccccccccccccc',
  'BZ?Bmmmmmmmmmm??', '..........????..', '????....bz......', 'bbbbbbbbqqqqqqqq',
  'BB????BZ?.??????', 'mmmm????????????', '?????????J?j????', '?????.tT..??..mm',
].join('');
// biome-ignore format: a table
const TWO_BYTE = [
  '?????????????m??', 'mmmmmmmmmmmmmmmm', '????????mmmmmmmm', '?.??????????????',
  'mmmmmmmmmmmmmmmm', 'mmmmmmmmmmmmmmmm', 'mmmmmmmmmmmmmmmm', 'BBBBmmm.????mmmm',
  'CCCCCCCCCCCCCCCC', 'mmmmmmmmmmmmmmmm', '???mBm?????mBmmm', 'mm?m??mmm?Bmmmmm',
  'mmBmBBBm........', 'mmmmmmmmmmmmmmmm', 'mmmmmmmmmmmmmmmm', 'mmmmmmmmmmmmmmm?',
].join('');

const OPERAND_SIZE_PREFIX = 0x66;
/** Without 0x67, which would cut a relative address to 32 bits. */
const PREFIXES = new Set([0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, OPERAND_SIZE_PREFIX, 0xf0, 0xf2, 0xf3]);
/** VEX and EVEX: the size of the prefix, and the bits of its second byte that choose the opcode map. */
const VECTOR_PREFIXES: Readonly<Record<number, readonly [number, number]>> = {
  197: [2, 0],
  196: [3, 0x1f],
  98: [4, 0x07],
};

/** `end` is the position after the opcode. */
function formOf(code: Buffer, at: number): { form: string; end: number; opcode?: number } {
  const [first = 0, second = 0] = [code[at], code[at + 1]];
  const vector = VECTOR_PREFIXES[first];
  if (vector) {
    const [size, mapBits] = vector;
    const map = mapBits ? second & mapBits : 1;
    const legacy = TWO_BYTE[code[at + size] ?? 0];
    const inFirstMap = legacy === 'B' || legacy === '.' ? legacy : 'm';
    return { form: [inFirstMap, 'm', 'B'][map - 1] ?? '?', end: at + size + 1 };
  }
  if (first !== 0x0f) return { form: ONE_BYTE[first] as string, end: at + 1, opcode: first };
  if (second === 0x38 || second === 0x3a) return { form: second === 0x38 ? 'm' : 'B', end: at + 3 };
  return { form: TWO_BYTE[second] as string, end: at + 2 };
}

function operandBytes(modRm: number, sib: number): number {
  const [mode, base] = [modRm >> 6, modRm & 7];
  if (mode === 3) return 1;
  const hasNoBase = mode === 0 && (base === 4 ? sib & 7 : base) === 5;
  return (base === 4 ? 2 : 1) + (mode === 2 || hasNoBase ? 4 : mode);
}

/** Undefined unless it is sure: such an instruction is left to the processor to step. */
export function decodeInstruction(code: Buffer): Instruction | undefined {
  let at = 0;
  let isShort = false;
  for (; PREFIXES.has(code[at] ?? 0); at++) isShort ||= code[at] === OPERAND_SIZE_PREFIX;
  const rex = ((code[at] ?? 0) & 0xf0) === 0x40 ? (code[at++] as number) : 0;
  const isWide = (rex & 8) !== 0;
  const { form, end, opcode } = formOf(code, at);
  const modRm = 'mBZtT'.includes(form) ? (code[end] ?? 0) : undefined;
  const extension = ((modRm ?? 0) >> 3) & 7;
  // Indirect calls and jumps, and the start and abort of a transaction.
  const leaves =
    opcode === 0xff ? extension >= 2 && extension !== 6 : (opcode === 0xc6 || opcode === 0xc7) && extension > 0;
  const flow = 'cC'.includes(form) ? 'branch' : 'jJ'.includes(form) ? 'jump' : 'next';
  if (form === '?' || leaves || (isShort && flow !== 'next')) return undefined;

  const word = isShort && !isWide ? 2 : 4;
  let immediate = 'bBcjt'.includes(form) ? 1 : 'zZCJTq'.includes(form) ? word : 0;
  if (form === 'q' && isWide) immediate = 8;
  if ('tT'.includes(form) && extension > 1) immediate = 0;
  const size = end + (modRm === undefined ? 0 : operandBytes(modRm, code[end + 1] ?? 0)) + immediate;
  if (size > Math.min(code.length, MAX_INSTRUCTION_SIZE)) return undefined;
  const distance = flow === 'next' ? 0 : code.readIntLE(end, immediate);
  const isRelative = modRm !== undefined && (modRm & 0xc7) === 5;
  return { size, flow, distance, relativeOperand: isRelative ? end + 1 : undefined };
}
