// The disassembler's text, taken apart. Unlike the encodings, it is much the same for every generation.

export interface Instruction {
  readonly address: bigint;
  readonly size: number;
  readonly mnemonic: string;
  readonly operands: readonly string[];
  /** The `offset:` of a memory instruction. */
  readonly offset: number;
}

/** NaN for an operand that is not an integer. */
export function integerOf(operand = ''): number {
  if (!/^-?(0x[\da-f]+|\d+)$/i.test(operand)) return Number.NaN;
  return operand.startsWith('-') ? -Number(operand.slice(1)) : Number(operand);
}

export function parseInstruction(address: bigint, size: number, text: string): Instruction {
  const [mnemonic = '', ...rest] = text.replace(/\s*(\/\/|[#;]).*/, '').split(/\s+/);
  const operands = rest
    .join(' ')
    .split(',')
    .map((operand) => operand.trim().split(' ')[0] ?? '');
  const offset = integerOf(/\boffset:(\S+)/.exec(text)?.[1]) || 0;
  return { address, size, mnemonic: mnemonic.replace(/_e(32|64)$/, ''), operands, offset };
}

/** `s[30:31]` is s30 and s31. Empty for anything but numbered registers. */
export function registersOf(operand = ''): string[] {
  const [, file, first, last = first] = /^([sva])\[?(\d+)(?::(\d+)\])?$/.exec(operand) ?? [];
  const length = file ? Number(last) - Number(first) + 1 : 0;
  return Array.from({ length }, (_, i) => `${file}${Number(first) + i}`);
}
