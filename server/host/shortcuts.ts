// Starts and ends the two fast paths. Any stop ends one, and leaves the thread as the plain path would have.
import { isRealFault } from './describe-fault';
import { type Detour, Detours } from './out-of-line';
import type { ProcessMemory } from './process-memory';
import type { WaitStatus } from './ptrace';
import { guardExits } from './range-run';
import type { Site } from './site';
import type { Tracee } from './tracee';

/** Most lines end sooner than breakpoints could be set and removed for them. */
const STEPS_BEFORE_RUNNING = 32;

export class Shortcuts {
  private readonly detours = new WeakMap<ProcessMemory, Detours>();
  private readonly detoured = new Map<Tracee, { readonly detour: Detour; readonly passing: Tracee['passing'] }>();
  private readonly rangeRuns = new Map<Tracee, () => void>();

  /** One by which the thread would get past the breakpoint by simply being continued. */
  detourFor(thread: Tracee, site: Site): Detour | undefined {
    if (thread.action?.kind !== 'continue' || thread.signals.due) return undefined;
    return this.detoursOf(thread).pass(thread.process, site);
  }

  /** The thread must be released at once, since only its next stop puts its pc back. */
  take(thread: Tracee, detour: Detour): void {
    thread.registers.set('rip', detour.copy.address);
    this.detoured.set(thread, { detour, passing: thread.passing });
    thread.passing = undefined;
  }

  /** Whether the stepping thread may be continued instead. A range that keeps refusing is tried ever more rarely. */
  runRange(thread: Tracee): boolean {
    const steps = thread.stepsInRange;
    const range = thread.action?.range;
    if (!range || steps < STEPS_BEFORE_RUNNING || (steps & (steps - 1)) !== 0) return false;
    const remove = thread.signals.due ? undefined : guardExits(thread, range);
    if (remove) this.rangeRuns.set(thread, remove);
    return remove !== undefined;
  }

  /** Returns whether the stop is void. */
  threadStopped(thread: Tracee, status: WaitStatus): boolean {
    if (this.rangeRuns.has(thread)) thread.hasRunRange = true;
    const taken = this.detoured.get(thread);
    this.forget(thread);
    if (!taken) return false;
    const { detour, passing } = taken;
    const progress = thread.registers.pc - detour.copy.address;
    if (progress !== 0n && progress !== BigInt(detour.instruction.length)) return false;
    thread.registers.set('rip', detour.site.address + progress);
    if (progress !== 0n) return false;
    thread.passing = passing;
    const isFault = status.kind === 'signal' && isRealFault(thread.tid, status.signal);
    if (isFault) this.detoursOf(thread).abandon(detour);
    return isFault;
  }

  /** Whether the thread's pc may have to be moved at its next stop. */
  isDetoured(thread: Tracee): boolean {
    return this.detoured.has(thread);
  }

  forget(thread: Tracee): void {
    this.rangeRuns.get(thread)?.();
    this.rangeRuns.delete(thread);
    this.detoured.delete(thread);
  }

  private detoursOf({ process: { memory } }: Tracee): Detours {
    if (!this.detours.has(memory)) this.detours.set(memory, new Detours());
    return this.detours.get(memory) as Detours;
  }
}
