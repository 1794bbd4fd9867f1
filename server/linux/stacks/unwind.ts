// A host thread's calls, by call frame information, or by the frame pointer where code has none.
import type { FrameRules } from '../../../debuginfo/dwarf/frame-table';
import { Unavailable } from '../../../debuginfo/dwarf/location';
import { Frame, type Machine } from '../../../debuginfo/dwarf/unwind';
import { FormatError } from '../../../debuginfo/errors';
import type { Registers } from '../../target/registers';
import type { MappedImages } from './mapped-images';

export const MAX_FRAMES = 1024;

/** By their DWARF numbers. */
// biome-ignore format: a table
const REGISTERS = ['rax', 'rdx', 'rcx', 'rbx', 'rsi', 'rdi', 'rbp', 'rsp', 'r8', 'r9', 'r10', 'r11', 'r12', 'r13', 'r14', 'r15', 'rip'];
const [RBP, RSP, RIP] = [6, 7, 16];
const PRESERVED = [3, RBP, 12, 13, 14, 15];

const BY_FRAME_POINTER: FrameRules = {
  cfa: { register: RBP, offset: 16n },
  registers: new Map([
    [RBP, { kind: 'at-offset', offset: -16n }],
    [RIP, { kind: 'at-offset', offset: -8n }],
  ]),
  returnColumn: RIP,
};
/** After a call through a bad pointer. */
const JUST_CALLED: FrameRules = {
  cfa: { register: RSP, offset: 8n },
  registers: new Map([[RIP, { kind: 'at-offset', offset: -8n }]]),
  returnColumn: RIP,
};

export interface Calls {
  /** Innermost first. A caller's is an address inside its call. */
  readonly pcs: readonly bigint[];
  /** False if the outermost frame was not reached. */
  readonly reachesStart: boolean;
}

/** `read` may give less than it is asked for. */
export function unwind(
  registers: Pick<Registers, 'pc' | 'read'>,
  read: (address: bigint, length: number) => Buffer,
  images: MappedImages,
): Calls {
  const machine: Machine = {
    stackPointer: RSP,
    index: 0,
    isPreserved: (number) => PRESERVED.includes(number),
    registerSize: () => 8,
    readRegister(number) {
      const bytes = registers.read(REGISTERS[number] ?? '');
      if (!bytes) throw new Unavailable('the thread does not show that register');
      return bytes;
    },
    readMemory(address, size) {
      const bytes = read(address, size);
      if (bytes.length < size) throw new Unavailable('the stack cannot be read there');
      return bytes;
    },
    rulesAt: (pc) => images.rulesAt(pc) ?? (images.isCode(pc) ? BY_FRAME_POINTER : JUST_CALLED),
  };
  const pcs: bigint[] = [];
  try {
    let below = 0n;
    for (let frame = new Frame(machine, registers.pc); pcs.push(frame.lookupPc) < MAX_FRAMES; ) {
      const rules = machine.rulesAt(frame.lookupPc);
      if (rules?.registers.get(rules.returnColumn)?.kind === 'undefined') return { pcs, reachesStart: true };
      const [{ address }, pc] = [frame.cfa(), frame.returnAddress()];
      if (pc === 0n && !rules?.isSignalFrame) return { pcs, reachesStart: rules !== BY_FRAME_POINTER };
      // A handler may run on a stack of its own, and for a jump to nowhere.
      if (!rules?.isSignalFrame && (address <= below || !images.isCode(pc - 1n))) break;
      below = address;
      frame = new Frame(machine, pc, frame);
    }
  } catch (error) {
    if (!(error instanceof Unavailable || error instanceof FormatError)) throw error;
  }
  return { pcs, reachesStart: false };
}
