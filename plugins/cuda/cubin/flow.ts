// Where a lane goes from an instruction. The encodings are as nvdisasm shows them for sm_75 to sm_120.
import type { CodeObject } from '../../../debuginfo/code-object';
import type { Flow } from '../../api';
import { INSTRUCTION_SIZE as size } from '../machine';

const OPCODE = { branch: 0x947, absoluteCall: 0x943, relativeCall: 0x944, return: 0x950 };
/** The rest are the low 9 bits, which an operation has in all its forms. These are CALL, BRA, BRX, JMP and JMX. */
const TRANSFERS: readonly number[] = [0x143, 0x144, 0x147, 0x149, 0x14a, 0x14c];
/** Below it there is only arithmetic. */
const FIRST_SPECIAL = 0x11a;
/** They wait for no other warp: BSYNC, BREAK, BSSY, YIELD, LEPC, BMOV, and the plain accesses and fences. */
const ORDINARY: readonly number[] = [
  0x141, 0x142, 0x145, 0x146, 0x14e, 0x155, 0x156, 0x180, 0x181, 0x182, 0x183, 0x184, 0x185, 0x186, 0x187, 0x188, 0x189,
  0x18a, 0x18c, 0x18d, 0x18e, 0x18f, 0x192, 0x1a8, 0x1aa, 0x1ab, 0x1ac, 0x1c3,
];
const WARPSYNC = 0x948;
/** With `-G` every function branches around one, which is for an overflow of the stack. It ends a run by itself. */
const TRAP = 0x95c;
const ALWAYS = 7n;
/** From here on a target's low bits are apart from the others. */
const FIRST_SPLIT_TARGET_SM = 90;
const ELF = { abiVersionAt: 8, flagsAt: 48 };

const opcodeAt = (code: CodeObject, address: bigint): number => code.bytesFrom(address).readUInt16LE() & 0xfff;
const smOf = ({ image }: CodeObject): number =>
  image.readUInt8(ELF.flagsAt + Number(image.readUInt8(ELF.abiVersionAt) >= 8));

export const isTransfer = (code: CodeObject, address: bigint): boolean =>
  TRANSFERS.includes(opcodeAt(code, address) & 0x1ff);

export const isTrap = (code: CodeObject, address: bigint): boolean =>
  code.isCode(address) && opcodeAt(code, address) === TRAP;

/** For `RunAbilities.flowAt`. */
export function flowAt(code: CodeObject, address: bigint): Flow | undefined {
  const opcode = opcodeAt(code, address);
  if ((opcode & 0x1ff) < FIRST_SPECIAL || ORDINARY.includes(opcode & 0x1ff) || opcode === WARPSYNC || opcode === TRAP)
    return { kind: 'next', size };
  const bytes = code.bytesFrom(address);
  const word = bytes.readBigUInt64LE() | (bytes.readBigUInt64LE(8) << 64n);
  const field = (low: number, width: number): bigint => BigInt.asUintN(width, word >> BigInt(low));
  const isCertain = field(12, 4) === ALWAYS && field(87, 4) === ALWAYS;
  const words = (width: number): bigint =>
    smOf(code) >= FIRST_SPLIT_TARGET_SM ? (field(34, width) << 8n) | field(16, 8) : field(34, width);
  const relative = address + BigInt(size) + 4n * BigInt.asIntN(48, words(48));
  // BRA.DIV and its kin depend on the warp's other lanes.
  if (opcode === OPCODE.branch) return { kind: isCertain && !field(32, 2) ? 'jump' : 'branch', size, target: relative };
  if (!isCertain) return undefined;
  if (opcode === OPCODE.return) return { kind: 'return', size };
  const target = opcode === OPCODE.absoluteCall ? 4n * words(47) : opcode === OPCODE.relativeCall && relative;
  // That of a function which is not loaded yet is 0.
  return target ? { kind: 'call', size, target } : undefined;
}
