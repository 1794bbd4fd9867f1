// The constant arguments of the calls in a file's constructors. In a stripped file only they tell what it registers.
import { rangeOf } from '../../../debuginfo/code-object';
import { contains } from '../../../debuginfo/dwarf/model';
import type { ElfFile } from '../../../debuginfo/elf-file';
import { SHT } from '../../../debuginfo/elf-format';
import type { CallArguments } from '../../../plugins/api';
import { decodeInstruction, MAX_INSTRUCTION_SIZE } from '../../target/x86-64-instruction';

/** By their numbers in an instruction: rdi, rsi, rdx, rcx, r8 and r9. */
const ARGUMENTS = [7, 6, 2, 1, 8, 9];
const CALLER_SAVED = [...ARGUMENTS, 0, 10, 11];
/** A registrar is called by a constructor, and after link-time optimization that by one for all source files. */
const MAX_DEPTH = 2;
const READ_AHEAD = 1024;
/** More instructions than set up one call. */
const MAX_OVERLAP = 32;
const RELOCATION = { symbol: 12, addend: 16, size: 24 } as const;
// biome-ignore format: a table
const OPCODE = {
  pop: 0x58, pushByte: 0x6a, store: 0x89, load: 0x8b, lea: 0x8d, set: 0xb8, storeConstant: 0xc7, call: 0xe8,
  jump: 0xe9, indirect: 0xff,
} as const;
const INDIRECT_CALL = 2;
/** Prefixes that do nothing. The linker needs one where it makes a call through the GOT direct. */
const PADDING = { ofLinker: 0x67, decodable: 0x2e } as const;
/** Where `Values` keeps what was pushed last. To save room, clang sets a register by a push and a pop. */
const PUSHED = 16;

/** By the number of the register. */
type Values = (bigint | undefined)[];

const rexOf = ([first = 0]: Buffer): number => ((first & 0xf0) === 0x40 ? first : 0);

/** The words of a table of addresses by their places, as the loader will write them if the file's base is 0. */
function relocatedTable(elf: ElfFile, name: string): Map<bigint, bigint> {
  const [section, words] = [elf.section(name), new Map<bigint, bigint>()];
  const [table, relocations] = [elf.data(section), elf.data(elf.section('.rela.dyn'))];
  const symbols = elf.symbols(elf.sectionOfType(SHT.dynsym));
  for (let at = 0; section && at + 8 <= table.length; at += 8)
    words.set(section.address + BigInt(at), table.readBigUInt64LE(at));
  for (let at = 0; at + RELOCATION.size <= relocations.length; at += RELOCATION.size) {
    const place = relocations.readBigUInt64LE(at);
    const symbol = symbols[relocations.readUInt32LE(at + RELOCATION.symbol) - 1];
    if (words.has(place)) words.set(place, (symbol?.value ?? 0n) + relocations.readBigInt64LE(at + RELOCATION.addend));
  }
  return words;
}

/**
 * Puts what the instruction loads into `values`, and returns it. Only those that set up arguments are followed: after any
 * other, such as `xor`, a register keeps its old value.
 */
function execute(
  code: Buffer,
  operand: bigint | undefined,
  values: Values,
  got: ReadonlyMap<bigint, bigint>,
): bigint | undefined {
  const rex = rexOf(code);
  const body = code.subarray(rex ? 1 : 0);
  const [opcode = 0, modRm = 0] = body;
  const [register, other] = [((modRm >> 3) & 7) + (rex & 4 ? 8 : 0), (modRm & 7) + (rex & 1 ? 8 : 0)];
  const [inOpcode, isRegister] = [(opcode & 7) + (rex & 1 ? 8 : 0), modRm >> 6 === 3];
  const set = (number: number, value: bigint | undefined): bigint | undefined => {
    values[number] = value;
    return value;
  };
  if (opcode === OPCODE.lea) return set(register, operand);
  if (opcode === OPCODE.load) return set(register, isRegister ? values[other] : operand && got.get(operand));
  if (opcode === OPCODE.store && isRegister) return set(other, values[register]);
  if (opcode === OPCODE.storeConstant && isRegister) return set(other, BigInt(body.readInt32LE(2)));
  if (opcode === OPCODE.pushByte) return set(PUSHED, BigInt(body.readInt8(1)));
  if ((opcode & ~7) === OPCODE.pop) return set(inOpcode, values[PUSHED]);
  if ((opcode & ~7) !== OPCODE.set) return undefined;
  return set(inOpcode, rex & 8 ? body.readBigUInt64LE(1) : BigInt(body.readUInt32LE(1)));
}

/** The decoder leaves calls alone, so this makes one into an instruction that has the same operand. */
function withoutCall(code: Buffer): Buffer | undefined {
  if (code[0] === OPCODE.call) return Buffer.from(code).fill(OPCODE.jump, 0, 1);
  if (code[0] === PADDING.ofLinker && code[1] === OPCODE.call)
    return Buffer.concat([Buffer.of(PADDING.decodable, OPCODE.jump), code.subarray(2)]);
  const at = rexOf(code) ? 1 : 0;
  const isIndirect = code[at] === OPCODE.indirect && (((code[at + 1] ?? 0) >> 3) & 7) === INDIRECT_CALL;
  return isIndirect ? Buffer.from(code).fill(OPCODE.lea, at, at + 1) : undefined;
}

/**
 * Some of the values are wrong, so whoever takes a call for a registration must check that. Without `functions` it
 * starts from all constructors. Throws FormatError.
 */
export function* constructorCalls(elf: ElfFile, functions?: readonly bigint[]): Iterable<CallArguments> {
  const section = elf.section('.text');
  if (!section) return;
  const [text, read, got] = [rangeOf(section), elf.pieces(section), relocatedTable(elf, '.got')];
  const seen = new Set<number>();
  let starts = [...(functions ?? relocatedTable(elf, '.init_array').values())];
  for (let depth = 0; depth <= MAX_DEPTH; depth++) {
    const callees: bigint[] = [];
    for (let pc of starts) {
      if (seen.has(Number(pc))) continue;
      const values: Values = [];
      let ahead: Buffer = Buffer.alloc(0);
      // A number that was taken for a callback may have led in among a call's arguments, so this goes on to that call.
      for (let overlap = 0; contains(text, pc) && overlap < MAX_OVERLAP; ) {
        overlap = seen.has(Number(pc)) ? overlap + 1 : 0;
        seen.add(Number(pc));
        if (ahead.length < MAX_INSTRUCTION_SIZE) ahead = read(Number(pc - text.start), READ_AHEAD);
        const code = ahead.subarray(0, MAX_INSTRUCTION_SIZE);
        const call = withoutCall(code);
        const instruction = decodeInstruction(call ?? code);
        if (!instruction) break;
        const { size, flow, distance, relativeOperand } = instruction;
        pc += BigInt(size);
        ahead = ahead.subarray(size);
        if (flow !== 'next') (call ? callees : starts).push(pc + BigInt(distance));
        // A jump may be a tail call.
        if (call || flow === 'jump') yield ARGUMENTS.map((number) => values[number]);
        if (call ? overlap > 0 : flow === 'jump') break;
        if (call) for (const number of CALLER_SAVED) values[number] = undefined;
        const operand = relativeOperand && pc + BigInt(code.readInt32LE(relativeOperand));
        const value = execute(code, operand || undefined, values, got);
        // It may be the address of a callback.
        if (value) callees.push(value);
      }
    }
    starts = callees;
  }
}
