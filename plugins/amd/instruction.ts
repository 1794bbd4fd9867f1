// The disassembler's text, taken apart. Unlike the encodings, it is much the same for every generation.

export interface Instruction {
  readonly address: bigint;
  readonly size: number;
  readonly mnemonic: string;
  readonly operands: readonly string[];
  /** The `offset:` of a memory instruction. */
  readonly offset: number;
  /** The numbered registers that it writes. */
  readonly results: readonly string[];
}

const HAS_NO_RESULT = /^(s_(cmp|bitcmp|setpc|set_pc|cbranch|setreg)|v_cmpx_|\w+_store_|ds_write)/;
/** These have a result only in the forms that return the old value. */
const ATOMIC = /_atomic_|^ds_(store|add|r?sub|inc|dec|min|max|and|or|xor|mskor|cmpst|pk_add)/;
const RETURNS_OLD_VALUE = /_rtn_|\b(glc|sc0)\b|ATOMIC_\w*RETURN/;
/** Such as a sum and its carry. */
const HAS_TWO_RESULTS = /^v_(\w+_co_|mad_[iu]64_|div_scale_|swap_)/;

/** NaN for an operand that is not an integer. */
export function integerOf(operand = ''): number {
  const digits = /^(?:lit\()?(-?)(0x[\da-f]+|\d+)\)?$/i.exec(operand);
  return digits ? (digits[1] ? -1 : 1) * Number(digits[2]) : Number.NaN;
}

export function parseInstruction(address: bigint, size: number, text: string): Instruction {
  // gfx11 issues two vector operations as one instruction.
  const [first = '', paired] = text.replace(/\s*(\/\/|[#;]).*/, '').split(' :: ');
  const [name = '', ...rest] = first.split(/\s+/);
  const mnemonic = name.replace(/_e(32|64)$/, '');
  const operands = rest
    .join(' ')
    .split(',')
    .map((operand) => operand.trim().split(' ')[0] ?? '');
  const hasNone = HAS_NO_RESULT.test(mnemonic) || (ATOMIC.test(mnemonic) && !RETURNS_OLD_VALUE.test(first));
  const count = hasNone ? 0 : HAS_TWO_RESULTS.test(mnemonic) ? 2 : 1;
  const results = operands.slice(0, count).flatMap((operand) => registersOf(operand));
  if (paired) results.push(...parseInstruction(address, size, paired).results);
  return { address, size, mnemonic, operands, offset: integerOf(/\boffset:(\S+)/.exec(text)?.[1]) || 0, results };
}

/** `s[30:31]` is s30 and s31. Empty for anything but numbered registers. */
export function registersOf(operand = ''): string[] {
  const [, file, first, last = first] = /^([sva])\[?(\d+)(?::(\d+)\]|\.[lh])?$/.exec(operand) ?? [];
  const length = file ? Number(last) - Number(first) + 1 : 0;
  return Array.from({ length }, (_, i) => `${file}${Number(first) + i}`);
}

export const isBranch = ({ mnemonic }: Instruction): boolean => /^s_c?branch/.test(mnemonic);
export const writesExec = ({ mnemonic, operands }: Instruction): boolean =>
  /(save|wr)exec|^v_cmpx_/.test(mnemonic) ||
  (!HAS_NO_RESULT.test(mnemonic) && operands[0]?.startsWith('exec') === true);
export const isCall = ({ mnemonic }: Instruction): boolean => /^s_(swap_?pc|call)_/.test(mnemonic);
/** A return, a tail call, or a branch that is too far for `s_branch`. */
export const isJump = ({ mnemonic }: Instruction): boolean => /^s_set_?pc_/.test(mnemonic);
