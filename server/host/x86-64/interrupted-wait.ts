// The kernel restarts most system calls after a stop. These fail with EINTR instead, although no handler has run
// (see signal(7)), and many programs take that for an error.
import { unlessGone } from '../../target/errors';
import { ERRNO } from '../ptrace';
import type { Tracee } from '../tracee';
import { syscallNumber } from './abi';
import type { ThreadRegisters } from './thread-registers';

// biome-ignore format: a table
const WAITS: readonly number[] = Object.values({
  read: 0, write: 1, readv: 19, writev: 20, connect: 42, accept: 43, sendto: 44, recvfrom: 45, sendmsg: 46, recvmsg: 47, semop: 65,
  rt_sigtimedwait: 128, io_getevents: 208, semtimedop: 220, epoll_wait: 232, epoll_pwait: 281, accept4: 288,
  recvmmsg: 299, sendmmsg: 307, io_uring_enter: 426, epoll_pwait2: 441,
});
/** The kernel turns it back into EINTR if a handler does run. */
const ERESTARTNOHAND = 514n;

/** For a thread that we have interrupted. A wait with a time-out starts that anew. */
export function resumeInterruptedWait(registers: ThreadRegisters): void {
  unlessGone(() => {
    const hasFailed = BigInt.asIntN(64, registers.get('rax')) === BigInt(-ERRNO.EINTR);
    if (hasFailed && registers.is64Bit && WAITS.includes(syscallNumber(registers)))
      registers.set('rax', -ERESTARTNOHAND);
  });
}

export function resumeInterruptedWaits(threads: Iterable<Tracee>): void {
  for (const { state, registers } of threads) if (state === 'paused') resumeInterruptedWait(registers);
}
