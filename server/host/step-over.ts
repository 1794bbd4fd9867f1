import { isFaultSignal } from './describe-fault';
import type { Site } from './process-memory';
import { PTRACE, SIGNAL, signalCode, type WaitStatus } from './ptrace';
import type { Tracee } from './tracee';
import { SYSCALL_INSTRUCTION } from './x86-64/abi';

/** The breakpoint that a thread must be stepped past before it can go on, because the client will not do it. */
export function siteToPass(thread: Tracee): Site | undefined {
  const { passing } = thread;
  if (!passing) return undefined;
  const site = thread.process.memory.sites.get(passing.address);
  if (!site || thread.registers.pc !== passing.address) thread.passing = undefined;
  // A client that leaves its own breakpoint under a thread expects to hit it again.
  return thread.passing && !(passing.reported && site?.rule) ? site : undefined;
}

/**
 * Puts off a signal that comes before the thread has left the breakpoint at `address`: the handler would return to it,
 * and hit it a second time. Returns whether it did, and the thread steps again.
 */
export function postponeSignal(thread: Tracee, status: WaitStatus, address: bigint): boolean {
  if (status.kind !== 'signal' || thread.registers.pc !== address) return false;
  const isFromInstruction = status.signal === SIGNAL.SIGTRAP || isFaultSignal(status.signal);
  if (isFromInstruction && (signalCode(thread.tid) ?? 0) > 0) return false;
  // A system call may be about to wait for this very signal.
  if (thread.memory.read(address, SYSCALL_INSTRUCTION.length).equals(SYSCALL_INSTRUCTION)) return false;
  thread.deferred.push(thread.signalInfo.read());
  thread.release(PTRACE.singleStep);
  return true;
}

/** One thread executes the instruction under a lifted breakpoint. The others must be held meanwhile. */
export class StepOver {
  private readonly restore: () => void;

  constructor(
    readonly thread: Tracee,
    readonly site: Site,
  ) {
    this.restore = thread.process.memory.lift(site);
    if (thread.signalToDeliver !== 0) this.deferSignal(thread.signalToDeliver);
    thread.release(PTRACE.singleStep);
  }

  end(): void {
    this.restore();
  }

  private deferSignal(signal: number): void {
    const info = this.thread.signalInfo.read();
    info.writeInt32LE(signal);
    this.thread.deferred.push(info);
    this.thread.raised.push(signal);
    this.thread.signalToDeliver = 0;
  }
}
