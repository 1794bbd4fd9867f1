import { constants } from 'node:os';
import type { DeviceFault, LaneId, Wave } from '../api';
import {
  type Access,
  accessesMemory,
  accessesOf,
  activeLanes,
  firstLane,
  isAtomic,
  laneWithNullPointer,
} from './accesses';
import type { AmdDevice } from './device';
import { type Instruction, isBranch, isCall, isJump, writesExec } from './instruction';

const { SIGBUS, SIGSEGV, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGKILL } = constants.signals;
const EXCEPTION = { none: 0, abort: 1, trap: 2, math: 4, illegal: 8, memory: 16, address: 32 };
const bit = (index: number): number => 1 << index;

export interface Fault {
  readonly signal: number;
  readonly words: string;
  /** What the runtime is told when the fault is passed on. */
  readonly exception: number;
}

/** By their bits in a wave's stop reason, the gravest first. */
const FAULTS: readonly (readonly [reason: number, signal: number, words: string, exception: number])[] = [
  [bit(14), SIGBUS, 'address error', EXCEPTION.address],
  [bit(13), SIGSEGV, 'bad address', EXCEPTION.memory],
  [bit(15), SIGILL, 'illegal instruction', EXCEPTION.illegal],
  [bit(16), SIGKILL, 'uncorrectable memory error', EXCEPTION.abort],
  [bit(17), SIGKILL, 'fatal halt', EXCEPTION.abort],
  [bit(9), SIGFPE, 'integer division by zero', EXCEPTION.math],
  [bit(8), SIGFPE, 'invalid floating-point operation', EXCEPTION.math],
  [bit(4), SIGFPE, 'floating-point division by zero', EXCEPTION.math],
  [bit(5), SIGFPE, 'floating-point overflow', EXCEPTION.math],
  [bit(6), SIGFPE, 'floating-point underflow', EXCEPTION.math],
  [bit(3), SIGFPE, 'denormal floating-point input', EXCEPTION.math],
  [bit(7), SIGFPE, 'inexact floating-point result', EXCEPTION.math],
  [bit(11), SIGABRT, 'failed assertion or abort', EXCEPTION.trap],
  [bit(12), SIGTRAP, 'trap', EXCEPTION.trap],
  [bit(10), SIGTRAP, 'debug trap', EXCEPTION.none],
];

export const FOREIGN_BREAKPOINT: Fault = {
  signal: SIGTRAP,
  words: 'breakpoint instruction',
  exception: EXCEPTION.none,
};

export function faultOf(stopReason: number): Fault | undefined {
  const found = FAULTS.find(([reason]) => stopReason & reason);
  return found && { signal: found[1], words: found[2], exception: found[3] };
}

/** How far back an access is looked for when memory is not precise. */
const LONGEST_LAG = 32;

interface Culprit {
  readonly instruction: Instruction;
  readonly lane?: LaneId;
  readonly address?: bigint;
  /** Whether the wave is as it would be had the instruction not run, but for its pc. */
  readonly canRepeat?: boolean;
}

/** With precise memory it is the instruction before the pc. Without, the wave has run on for a while. */
function findCulprit(wave: Wave, device: AmdDevice): Culprit | undefined {
  const isBad = ({ lane, address, size }: Access): boolean => {
    try {
      return device.readMemory({ space: 'generic', address }, size, lane).length < size;
    } catch {
      return true;
    }
  };
  const module = device.code.at(wave.pc);
  const earlier = module?.lookBack(wave.pc, device.isPrecise ? 2 : LONGEST_LAG) ?? [];
  const since: Instruction[] = [];
  for (const instruction of earlier.slice(1)) {
    const isLast = since.length === 0;
    // The wave may have come by a branch, and then the code before has not run.
    const after = since.at(-1)?.address ?? wave.pc;
    if (!device.isPrecise && (module?.flowAt(after)?.isBranchTarget(after) ?? true)) break;
    const access = accessesOf(instruction, since, wave, device.stopped)?.find(isBad);
    if (access) return { instruction, ...access, canRepeat: isLast && !isAtomic(instruction) };
    if (device.isPrecise && accessesMemory(instruction)) {
      return { instruction, lane: laneWithNullPointer(instruction, wave, device.stopped) };
    }
    if (isBranch(instruction) || isCall(instruction) || isJump(instruction) || writesExec(instruction)) break;
    since.push(instruction);
  }
  return undefined;
}

/** `canRepeat` is whether the wave can try again from the event's `faultPc`. */
export function explainFault(
  { signal, words }: Fault,
  wave: Wave,
  device: AmdDevice,
): { event: DeviceFault; canRepeat: boolean } {
  const isAccess = signal === SIGSEGV || signal === SIGBUS;
  const { instruction, lane, address, canRepeat = false } = (isAccess && findCulprit(wave, device)) || {};
  const where = address === undefined ? '' : ` 0x${address.toString(16)}`;
  const doubt = isAccess && !lane && activeLanes(wave).length > 1 ? ' (of any active lane of the wave)' : '';
  const faultPc = instruction?.address;
  if (faultPc !== undefined) device.stopped.showFaultAt(wave.id, faultPc);
  return {
    event: { kind: 'fault', lane: lane ?? firstLane(wave), signal, description: words + where + doubt, faultPc },
    canRepeat,
  };
}
