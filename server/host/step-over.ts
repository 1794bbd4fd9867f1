import { isFaultSignal } from './describe-fault';
import type { Site } from './process-memory';
import { PTRACE, SIGNAL, signalCode, type WaitStatus } from './ptrace';
import type { Tracee } from './tracee';

/** The breakpoint that a thread must be stepped past before it can go on, because the client will not do it. */
export function siteToPass(thread: Tracee): Site | undefined {
  const { passing } = thread;
  if (!passing) return undefined;
  const site = thread.process.memory.sites.get(passing.address);
  if (!site || thread.registers.pc !== passing.address) thread.passing = undefined;
  // A client that leaves its own breakpoint under a thread expects to hit it again.
  return thread.passing && !(passing.reported && site?.rule) ? site : undefined;
}

/** One thread executes the instruction under a lifted breakpoint. The others must be held meanwhile. */
export class StepOver {
  private readonly restore: () => void;

  constructor(
    readonly thread: Tracee,
    private readonly site: Site,
  ) {
    this.restore = thread.process.memory.lift(site);
    if (thread.signalToDeliver !== 0) this.deferSignal(thread.signalToDeliver);
    thread.release(PTRACE.singleStep);
  }

  /** A signal that comes first waits: its handler would return to the breakpoint, and hit it a second time. */
  absorbs(status: WaitStatus): boolean {
    if (status.kind !== 'signal' || this.thread.registers.pc !== this.site.address) return false;
    const isFromInstruction = status.signal === SIGNAL.SIGTRAP || isFaultSignal(status.signal);
    if (isFromInstruction && (signalCode(this.thread.tid) ?? 0) > 0) return false;
    this.thread.deferred.push(this.thread.signalInfo.read());
    this.thread.release(PTRACE.singleStep);
    return true;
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
