import { constants } from 'node:os';
import { hexAddress } from '../target/errors';

const SIGNAL = constants.signals;

/** By signal and `si_code`, in the words that lldb's users and their scripts know. */
const CAUSES: Readonly<Record<number, readonly [string, Readonly<Record<number, string>>]>> = {
  [SIGNAL.SIGSEGV]: [
    'SIGSEGV',
    { 1: 'address not mapped to object', 2: 'invalid permissions for mapped object', 128: 'invalid address' },
  ],
  [SIGNAL.SIGBUS]: ['SIGBUS', { 1: 'illegal alignment', 2: 'illegal address', 3: 'hardware error' }],
  [SIGNAL.SIGILL]: ['SIGILL', { 1: 'illegal opcode', 2: 'illegal operand', 5: 'privileged opcode' }],
  [SIGNAL.SIGFPE]: [
    'SIGFPE',
    {
      1: 'integer divide by zero',
      2: 'integer overflow',
      3: 'floating point divide by zero',
      4: 'floating point overflow',
      5: 'floating point underflow',
      6: 'floating point inexact result',
      7: 'floating point invalid operation',
    },
  ],
};

export function signalName(signal: number): string {
  return Object.entries(SIGNAL).find(([, number]) => number === signal)?.[0] ?? String(signal);
}

export function isFaultSignal(signal: number): boolean {
  return signal in CAUSES;
}

export function describeFault(signalInfo: Buffer): string | undefined {
  const [name, causes] = CAUSES[signalInfo.readInt32LE(0)] ?? [];
  const cause = causes?.[signalInfo.readInt32LE(8)];
  return cause && `signal ${name}: ${cause} (fault address=${hexAddress(signalInfo.readBigUInt64LE(16))})`;
}
