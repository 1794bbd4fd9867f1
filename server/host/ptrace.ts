// The one place that talks to the kernel about tracing.
import { constants } from 'node:os';
import { getSystemErrorName } from 'node:util';
import { native } from '../../native/host-addon';
import { TargetError } from '../target/errors';
import type { ExitStatus } from '../target/stops';

export const SIGNAL: typeof constants.signals = constants.signals;
export const ERRNO: typeof constants.errno = constants.errno;

export const PTRACE = {
  peekUser: 3,
  pokeUser: 6,
  continue: 7,
  singleStep: 9,
  getRegisters: 12,
  setRegisters: 13,
  detach: 17,
  syscall: 24,
  setOptions: 0x4200,
  getEventMessage: 0x4201,
  getSignalInfo: 0x4202,
  setSignalInfo: 0x4203,
  getRegisterSet: 0x4204,
  setRegisterSet: 0x4205,
  seize: 0x4206,
  interrupt: 0x4207,
  listen: 0x4208,
  peekSignalInfo: 0x4209,
  getSignalMask: 0x420a,
  setSignalMask: 0x420b,
  getSyscallInfo: 0x420e,
} as const;

const OPTION = {
  sysGood: 0x1,
  fork: 0x2,
  vfork: 0x4,
  clone: 0x8,
  exec: 0x10,
  vforkDone: 0x20,
  exit: 0x40,
  exitKill: 0x100000,
};

/** The children of a start-up shell or a wrapper are not the program's. */
export const STARTING_OPTIONS: number = OPTION.exec | OPTION.exitKill;

/** Only a leader needs an exit stop: it alone can die without a report. */
export function traceOptions(killWithServer: boolean, isLeader: boolean): number {
  const always = OPTION.sysGood | OPTION.fork | OPTION.vfork | OPTION.clone | OPTION.exec | OPTION.vforkDone;
  return always | (isLeader ? OPTION.exit : 0) | (killWithServer ? OPTION.exitKill : 0);
}

export type WaitStatus =
  | { readonly kind: 'gone'; readonly status: ExitStatus }
  | { readonly kind: 'signal'; readonly signal: number }
  /** An interrupt or a new thread (SIGTRAP), or a group-stop. */
  | { readonly kind: 'paused'; readonly signal: number }
  | { readonly kind: 'syscall' | 'fork' | 'vfork' | 'clone' | 'exec' | 'vfork-done' | 'exiting' };

const EVENTS = ['fork', 'vfork', 'clone', 'exec', 'vfork-done', 'exiting'] as const;

function decode(status: number): WaitStatus {
  const signal = (status >> 8) & 0xff;
  if ((status & 0xff) !== 0x7f) {
    return { kind: 'gone', status: status & 0x7f ? { signal: status & 0x7f } : { code: signal } };
  }
  const event = status >> 16;
  if (event === 0) return signal === (SIGNAL.SIGTRAP | 0x80) ? { kind: 'syscall' } : { kind: 'signal', signal };
  const kind = EVENTS[event - 1];
  return kind ? { kind } : { kind: 'paused', signal };
}

export const waitLog: { write?: (line: string) => void } = {};
export const ANY_THREAD = -1;
const statusWord = new Int32Array(1);

/** Undefined if nothing happened in time, or if there is no such thread. */
export function waitFor(tid: number, microseconds: number): { tid: number; status: WaitStatus } | undefined {
  const changed = native.wait(tid, microseconds, statusWord);
  if (changed <= 0) return undefined;
  const status = decode(statusWord[0] as number);
  waitLog.write?.(`thread ${changed}: ${JSON.stringify(status)}`);
  return { tid: changed, status };
}

/** Returns -errno on failure. Any request can fail with ESRCH; the death is then reported by a later wait. */
export function ptrace(request: number, tid: number, address = 0, data: number | bigint | Uint8Array = 0): number {
  return native.ptrace(request, tid, address, data);
}

export function check(result: number, tid: number): number {
  if (result === -ERRNO.ESRCH) throw new TargetError('no-thread', `thread ${tid} is running or has exited`);
  if (result < 0) throw new TargetError('refused', `the kernel refused the request: ${getSystemErrorName(result)}`);
  return result;
}

export const SIGINFO_SIZE = 128;
const scratch = Buffer.alloc(SIGINFO_SIZE);

export function eventMessage(tid: number): number | undefined {
  return ptrace(PTRACE.getEventMessage, tid, 0, scratch) < 0 ? undefined : scratch.readInt32LE();
}

/** The `si_code` of the signal that stopped the thread. Above 0, the kernel raised it. */
export function signalCode(tid: number): number | undefined {
  return ptrace(PTRACE.getSignalInfo, tid, 0, scratch) < 0 ? undefined : scratch.readInt32LE(8);
}

const PEEK_BATCH = 8;
const peekRequest = Buffer.alloc(16);
const peeked = Buffer.alloc(PEEK_BATCH * SIGINFO_SIZE);
peekRequest.writeInt32LE(PEEK_BATCH, 12);

/** An interrupt can overtake the trap of a breakpoint or step that has already executed. */
export function hasQueuedTrap(tid: number): boolean {
  for (let seen = 0; ; seen += PEEK_BATCH) {
    peekRequest.writeUInt32LE(seen);
    const count = native.ptrace(PTRACE.peekSignalInfo, tid, peekRequest, peeked);
    for (let at = 0; at < count * SIGINFO_SIZE; at += SIGINFO_SIZE) {
      if (peeked.readInt32LE(at) === SIGNAL.SIGTRAP && peeked.readInt32LE(at + 8) > 0) return true;
    }
    if (count < PEEK_BATCH) return false;
  }
}

export function syscallPhase(tid: number): 'entry' | 'return' {
  ptrace(PTRACE.getSyscallInfo, tid, scratch.length, scratch);
  return scratch[0] === 1 ? 'entry' : 'return';
}
