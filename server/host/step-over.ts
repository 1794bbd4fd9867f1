// Gets a thread off a breakpoint. Signals wait until it has left: their handler would return to the breakpoint, and
// the thread would hit it a second time.
import { PTRACE } from './ptrace';
import { blockableMask, LIBC_SIGNALS } from './signal-delivery';
import type { Site } from './site';
import type { Tracee } from './tracee';
import { isSyscallInstruction } from './x86-64/abi';

const ALL_SIGNALS = blockableMask(Array.from({ length: 64 }, (_, i) => i + 1));
const masks = new WeakMap<ReadonlySet<number>, bigint>();

/** The breakpoint that a thread must be stepped past before it can go on, because the client will not do it. */
export function siteToPass(thread: Tracee): Site | undefined {
  const { passing } = thread;
  if (!passing) return undefined;
  const site = thread.process.memory.sites.get(passing.address);
  if (!site || thread.registers.pc !== passing.address) thread.passing = undefined;
  // The call may be about to wait for what this signal's handler does, so that comes first, at the cost of a second hit.
  if (thread.signals.due && isAtSyscall(thread)) thread.passing = undefined;
  // A client that leaves its own breakpoint under a thread expects to hit it again.
  return thread.passing && !(passing.reported && site?.rule) ? site : undefined;
}

/** A system call may wait for a signal, or read the mask, so none is held off for it. */
function isAtSyscall(thread: Tracee): boolean {
  return isSyscallInstruction(thread.memory.read(thread.registers.pc, 2));
}

/** For the step with which the client itself takes a thread off a breakpoint. Returns the way to end it. */
export function holdOffPassedSignals(thread: Tracee): (() => void) | undefined {
  const { leaving } = thread;
  if (leaving?.address !== thread.registers.pc || isAtSyscall(thread)) return undefined;
  const { passedSignals } = leaving;
  if (!masks.has(passedSignals)) masks.set(passedSignals, blockableMask([...passedSignals, ...LIBC_SIGNALS]));
  return thread.signals.holdOff(masks.get(passedSignals) as bigint);
}

/**
 * One thread executes the instruction under a lifted breakpoint. The others must be held meanwhile, so a system call,
 * which may wait for one of them, is only entered.
 */
export class StepOver {
  private readonly endLift: () => void;
  private readonly admitSignals: () => void;

  constructor(
    readonly thread: Tracee,
    readonly site: Site,
  ) {
    const isSyscall = isAtSyscall(thread);
    this.admitSignals = thread.signals.holdOff(isSyscall ? 0n : ALL_SIGNALS);
    this.endLift = thread.process.memory.lift(site);
    thread.release(isSyscall ? PTRACE.syscall : PTRACE.singleStep);
  }

  end(): void {
    this.endLift();
    this.admitSignals();
  }
}
