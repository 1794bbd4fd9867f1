// Gets a thread off a breakpoint. Signals wait until it has left: their handler would return to the breakpoint, and
// the thread would hit it a second time. A system call may wait for a signal, or read the mask, so none waits for that.
import { PTRACE } from './ptrace';
import type { Site } from './site';
import type { Tracee } from './tracee';

/** The breakpoint that a thread must be stepped past before it can go on, because the client will not do it. */
export function siteToPass(thread: Tracee): Site | undefined {
  const { passing } = thread;
  if (!passing) return undefined;
  const site = thread.process.memory.sites.get(passing.address);
  const isSignalFirst = passing.isSyscall && thread.signals.due;
  if (!site || thread.registers.pc !== passing.address || isSignalFirst) thread.passing = undefined;
  // A client that leaves its own breakpoint under a thread expects to hit it again.
  return thread.passing && !(passing.reported && site?.rule) ? site : undefined;
}

/** For a step with which the client may itself be taking the thread off a breakpoint. */
export function holdOffSignalsIfLeaving({ leaving, isLeavingUnseen, registers, signals }: Tracee): void {
  if (isLeavingUnseen && !leaving?.isSyscall && leaving?.address === registers.pc) signals.holdOff();
}

/**
 * One thread executes the instruction under a lifted breakpoint. The others must be held meanwhile, so a system call,
 * which may wait for one of them, is only entered.
 */
export class StepOver {
  readonly end: () => void;

  constructor(
    readonly thread: Tracee,
    readonly site: Site,
  ) {
    const isSyscall = thread.passing?.isSyscall;
    if (!isSyscall) thread.signals.holdOff();
    this.end = thread.process.memory.lift(site);
    thread.release(isSyscall ? PTRACE.syscall : PTRACE.singleStep);
  }
}
