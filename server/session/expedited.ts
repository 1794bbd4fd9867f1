// What a stop reply carries unasked, because the client would ask for it next.
import { hex, hexByte } from '../../protocol/encoding';
import { unlessGone } from '../target/errors';
import { hexOf, type RegisterInfo } from '../target/registers';
import type { Memory, Thread } from '../target/target';
import { LLDB_GENERAL_SET } from '../target/x86-64-layout';

const FRAME_REGISTERS = ['rbp', 'rsp', 'rip'];
const LINKED_FRAMES = 3;
const NEAR_STACK_TOP = 1n << 20n;
/** A function that calls none keeps its variables below `rsp`; others keep them below `rbp`. */
const VARIABLES = 128n;
/** Enough to unwind a caller that has no frame pointer. */
const CALLER = 256n;
/** The caller's `rbp`, and the return address. */
const FRAME_LINK = 16n;

interface Numbered {
  readonly number: number;
  /** The number in hex. */
  readonly label: string;
}

type Chosen = readonly (Numbered & { readonly key: string })[];
const chosenByLayout = new WeakMap<readonly RegisterInfo[], { readonly all: Chosen; readonly frame: Chosen }>();

function chosenOf(layout: readonly RegisterInfo[], all: boolean): Chosen {
  let chosen = chosenByLayout.get(layout);
  if (!chosen) {
    const those = (isWanted: (info: RegisterInfo) => boolean): Chosen =>
      layout.flatMap((info, number) =>
        !info.sliceOf && isWanted(info) ? { number, label: hexByte(number), key: info.key } : [],
      );
    chosen = {
      frame: those(({ name }) => FRAME_REGISTERS.includes(name)),
      all: those(({ set }) => set === LLDB_GENERAL_SET),
    };
    chosenByLayout.set(layout, chosen);
  }
  return all ? chosen.all : chosen.frame;
}

/** The general registers, or only those of the frame, in hex. */
export function expeditedRegisters(
  layout: readonly RegisterInfo[],
  { registers }: Thread,
  all: boolean,
): (Numbered & { readonly value: string })[] {
  const values: (Numbered & { value: string })[] = [];
  unlessGone(() => {
    for (const { number, label, key } of chosenOf(layout, all)) {
      const value = hexOf(registers, key);
      if (value) values.push({ number, label, value });
    }
  });
  return values;
}

const memoryField = (address: bigint, bytes: Buffer): string => `memory:0x${hex(address)}=${bytes.toString('hex')};`;

/** The top of the stack, and the variables and links of the innermost frames. The parts do not overlap. */
export function stackFields(memory: Memory, thread: Thread): string {
  // Only host threads have signal information, and a real stack.
  if (!thread.signalInfo)
    return (thread.stackTop?.() ?? []).map(({ address, bytes }) => memoryField(address, bytes)).join('');
  let fields = '';
  unlessGone(() => {
    const top = thread.registers.read('rsp')?.readBigUInt64LE() ?? 0n;
    let frame = thread.registers.read('rbp')?.readBigUInt64LE() ?? 0n;
    let [start, end] = [top - VARIABLES, top + CALLER];
    if (start < 0n) return;
    // Without frame pointers `rbp` may point anywhere, even at a device's registers.
    for (let left = LINKED_FRAMES, least = top; ; ) {
      const bytes = memory.read({ pid: thread.pid, thread }, start, Number(end - start));
      fields += memoryField(start, bytes);
      if (bytes.length < end - start) return;
      for (; left > 0 && frame >= least && frame >= start && frame + FRAME_LINK <= end; left--) {
        least = frame + FRAME_LINK;
        frame = bytes.readBigUInt64LE(Number(frame - start));
      }
      if (left === 0 || frame < end || frame - top >= NEAR_STACK_TOP) return;
      [start, end] = [frame - VARIABLES > end ? frame - VARIABLES : end, frame + CALLER];
    }
  });
  return fields;
}
