import { constants } from 'node:os';
import type { DeviceEvent, Wave } from '../api';
import { type Access, accessesOf, firstLane } from './accesses';
import type { AmdDevice } from './device';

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

/** With precise memory the instruction is the one at the pc, or the one before. */
function badAccess(wave: Wave, device: AmdDevice): Access | undefined {
  const isBad = ({ lane, address, size }: Access): boolean => {
    try {
      return device.readMemory({ space: 'generic', address }, size, lane).length < size;
    } catch {
      return true;
    }
  };
  const candidates = device.code.at(wave.pc)?.lookBack(wave.pc, 2) ?? [];
  return candidates.flatMap((each, i) => accessesOf(each, i > 0, wave, device.stopped) ?? []).find(isBad);
}

export function faultEvent(
  { signal, words }: Fault,
  wave: Wave,
  device: AmdDevice,
): Extract<DeviceEvent, { kind: 'fault' }> {
  const access = signal === SIGSEGV || signal === SIGBUS ? badAccess(wave, device) : undefined;
  const description = access ? `${words} 0x${access.address.toString(16)}` : words;
  return { kind: 'fault', lane: access?.lane ?? firstLane(wave), signal, description };
}
