// The kernel restarts most system calls after a stop. These fail with EINTR instead, although no handler has run
// (see signal(7)), and many programs take that for an error.
import type { GeneralRegister } from '../../linux/x86-64/user-registers';
import { unlessGone } from '../../target/errors';
import { ERRNO } from '../ptrace';
import type { Tracee } from '../tracee';
import { syscallNumber } from './abi';
import type { ThreadRegisters } from './thread-registers';

/** Without this flag the call has no time-out. */
const IORING_ENTER_EXT_ARG = 8n;
// biome-ignore format: a table
const WAIT = {
  read: 0, write: 1, readv: 19, writev: 20, connect: 42, accept: 43, sendto: 44, recvfrom: 45, sendmsg: 46, recvmsg: 47, semop: 65,
  rt_sigtimedwait: 128, io_getevents: 208, semtimedop: 220, epoll_wait: 232, epoll_pwait: 281, accept4: 288,
  recvmmsg: 299, sendmmsg: 307, io_uring_enter: 426, epoll_pwait2: 441,
} as const;
const WAITS: readonly number[] = Object.values(WAIT);

type Test = (registers: ThreadRegisters) => boolean;

const isNull =
  (name: GeneralRegister): Test =>
  (registers) =>
    registers.get(name) === 0n;
const hasNegativeTimeout: Test = (registers) => BigInt.asIntN(32, registers.get('r10')) < 0n;
/** Calls on a socket fail only if that has a time-out. */
const IS_ENDLESS: Readonly<Record<number, Test>> = {
  [WAIT.semop]: () => true,
  [WAIT.semtimedop]: isNull('r10'),
  [WAIT.rt_sigtimedwait]: isNull('rdx'),
  [WAIT.io_getevents]: isNull('r8'),
  [WAIT.epoll_wait]: hasNegativeTimeout,
  [WAIT.epoll_pwait]: hasNegativeTimeout,
  [WAIT.epoll_pwait2]: isNull('r10'),
  [WAIT.io_uring_enter]: (registers) => (registers.get('r10') & IORING_ENTER_EXT_ARG) === 0n,
};
/** The kernel turns it back into EINTR if a handler does run. */
const ERESTARTNOHAND = 514n;
const INTERRUPTED = BigInt.asUintN(64, BigInt(-ERRNO.EINTR));

const hasFailed: Test = (registers) => registers.get('rax') === INTERRUPTED;

/** For a thread that we have interrupted. A wait with a time-out starts that anew. */
export function resumeInterruptedWait(registers: ThreadRegisters): void {
  unlessGone(() => {
    if (hasFailed(registers) && registers.is64Bit && WAITS.includes(syscallNumber(registers)))
      registers.set('rax', -ERESTARTNOHAND);
  });
}

/** For the stops that may come again and again. A time-out that started anew at each of them would never end. */
export function resumeEndlessWait(registers: ThreadRegisters): void {
  if (unlessGone(() => hasFailed(registers) && IS_ENDLESS[syscallNumber(registers)]?.(registers)))
    resumeInterruptedWait(registers);
}

export function resumeInterruptedWaits(threads: Iterable<Tracee>): void {
  for (const { state, registers } of threads) if (state === 'paused') resumeInterruptedWait(registers);
}
