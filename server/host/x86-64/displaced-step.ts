// In non-stop mode gdb gets a thread past a breakpoint by stepping a copy of the instruction at the program's entry
// point, and then moves the thread back. If gdb is lost in between, the server has to.
import { AT, auxvEntry } from '../../../debuginfo/auxv';
import type { GeneralRegister } from '../../linux/x86-64/user-registers';
import { wordBytes } from '../../target/registers';
import { MAX_INSTRUCTION_SIZE } from '../../target/x86-64-instruction';
import { readAuxv } from '../auxv';
import type { HostProcess } from '../host-process';
import type { Tracee } from '../tracee';

/** Two bytes in which gdb may have a breakpoint, and room for two copies. */
const SCRATCH_SIZE = 34;
/** gdb points one of these at the original place, to stand in for `rip` in a memory operand. */
const BORROWED: readonly GeneralRegister[] = ['rcx', 'rdx', 'rbx', 'rbp', 'rsi', 'rdi'];

function isScratch(process: HostProcess, address: bigint): boolean {
  if (!process.owner.client.options.nonStop) return false;
  return BigInt.asUintN(64, address - (auxvEntry(readAuxv(process), AT.entry) ?? 0n)) < SCRATCH_SIZE;
}

/** The program's own code under those copies. */
export class ScratchCode {
  private readonly originals = new Map<bigint, Buffer>();

  constructor(private readonly process: HostProcess) {}

  /** Comes before each write of the client's. */
  noteWrite(address: bigint, length: number): void {
    if (length > SCRATCH_SIZE || this.originals.has(address) || !isScratch(this.process, address)) return;
    this.originals.set(address, this.process.reader.bytes(address, length));
  }

  restore(): void {
    for (const [address, bytes] of [...this.originals].reverse()) this.process.memory.write(address, bytes);
    this.originals.clear();
  }
}

export class DisplacedStep {
  private constructor(
    private readonly thread: Tracee,
    private readonly from: bigint,
    private readonly to: bigint,
    private readonly sp: bigint,
    private readonly borrowed: readonly (readonly [GeneralRegister, bigint])[],
    private readonly isRelative: boolean,
  ) {}

  /** `before` is the thread as it was before the client changed its registers. */
  static recognize(thread: Tracee, before: { pc: bigint; sp: bigint; restore(): void }): DisplacedStep | undefined {
    const { registers, process } = thread;
    const to = registers.pc;
    if (!isScratch(process, to) || isScratch(process, before.pc) || registers.get('rsp') !== before.sp)
      return undefined;
    const [prepared, values] = [registers.snapshot(), BORROWED.map((name) => registers.get(name))];
    before.restore();
    const borrowed = BORROWED.map((name) => [name, registers.get(name)] as const).filter(
      ([, value], i) => value !== values[i],
    );
    prepared();
    const code = process.memory.read(to, MAX_INSTRUCTION_SIZE);
    return new DisplacedStep(thread, before.pc, to, before.sp, borrowed, !jumpsAbsolutely(code));
  }

  moveRegistersBack(): void {
    const { registers } = this.thread;
    for (const [name, value] of this.borrowed) registers.set(name, value);
    if (this.isRelative || this.isInCopy(registers.pc)) registers.set('rip', registers.pc + this.from - this.to);
  }

  /** A call has pushed the address after the copy, unless the client has seen to that. */
  moveReturnAddressBack(): void {
    const { registers, process } = this.thread;
    const slot = this.sp - 8n;
    if (registers.get('rsp') !== slot || !this.isInCopy(process.reader.word(slot))) return;
    process.memory.write(slot, wordBytes(process.reader.word(slot) + this.from - this.to));
  }

  private isInCopy(address: bigint): boolean {
    return BigInt.asUintN(64, address - this.to) <= MAX_INSTRUCTION_SIZE + 1;
  }
}

const RETURNS = [0xc2, 0xc3];
const INDIRECT_GROUP = 0xff;

/** A return, or an indirect call or jump. Where any other instruction goes depends on where it lies. */
function jumpsAbsolutely(code: Buffer): boolean {
  const isPrefix = (byte: number): boolean =>
    (byte & 0xf0) === 0x40 || [0x3e, 0x64, 0x65, 0x66, 0xf2, 0xf3].includes(byte);
  const at = code.findIndex((byte) => !isPrefix(byte));
  const [opcode = 0, modRm = 0] = [code[at], code[at + 1]];
  return RETURNS.includes(opcode) || (opcode === INDIRECT_GROUP && [2, 4].includes((modRm >> 3) & 7));
}
