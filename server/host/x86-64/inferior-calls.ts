// The functions that a debugger has called in a thread. Whoever made a call puts the registers back after it; if that
// one has gone or given up, the call is an orphan, and the server does so. It is never rewound halfway: it may hold a
// lock. A client does not announce its calls, so they are recognised by what it does to the registers.
import { unlessGone } from '../../target/errors';
import { wordBytes } from '../../target/registers';
import { isRealFault } from '../describe-fault';
import { SIGNAL, signalCode } from '../ptrace';
import { changeSignalMask, signalBit } from '../signal-delivery';
import type { Tracee } from '../tracee';
import { DisplacedStep } from './displaced-step';

/** An orphan returns to here, and so faults. */
export const FAULTING_RETURN = 0n;

interface Checkpoint {
  readonly pc: bigint;
  readonly sp: bigint;
  readonly restore: () => void;
  /** The signal that the thread was stopped for, which the client would pass on after its call. */
  readonly signalInfo?: Buffer;
}

interface Call {
  readonly origin: Checkpoint;
  readonly entry: bigint;
  /** Where the return address lies. */
  readonly slot: bigint;
  readonly returnAddress: bigint;
}

interface Orphan {
  /** Where its return address lies. Without one it is a single instruction, and ends at a trap. */
  readonly slot?: bigint;
  /** Faults that the user has declared to be the program's own business. */
  readonly passedSignals?: ReadonlySet<number>;
  readonly rewind: () => void;
}

const SEGV_ACCERR = 2;

export class InferiorCalls {
  /** The thread as it was before the client changed registers at this stop. */
  private beforeEdits?: Checkpoint;
  /** The client's, outermost first. */
  private calls: Call[] = [];
  private displacedStep?: DisplacedStep;
  /** Each ends at a signal that its own code raises. Outermost first. */
  private readonly orphans: Orphan[] = [];

  constructor(private readonly thread: Tracee) {}

  get hasOrphan(): boolean {
    return this.orphans.length > 0;
  }

  get isInCall(): boolean {
    return this.calls.length > 0;
  }

  get hasUncommitted(): boolean {
    return this.beforeEdits !== undefined || this.displacedStep !== undefined;
  }

  /** Comes before each change of a register by the client. */
  noteEdit(): void {
    if (this.beforeEdits) return;
    const { registers, signals, signalInfo } = this.thread;
    const { displacedStep } = this;
    this.displacedStep = undefined;
    // The state to go back to is the one that the client is about to make of a displaced step.
    const inCopy = displacedStep && registers.snapshot();
    displacedStep?.moveRegistersBack();
    const restoreRegisters = registers.snapshot();
    this.beforeEdits = {
      pc: registers.pc,
      sp: registers.get('rsp'),
      restore() {
        restoreRegisters();
        displacedStep?.moveReturnAddressBack();
      },
      signalInfo: signals.reported === undefined ? undefined : signalInfo.read(),
    };
    inCopy?.();
  }

  /** The client resumes or detaches the thread, and so has finished changing its registers. */
  commitEdits(): void {
    const before = this.beforeEdits;
    this.beforeEdits = this.displacedStep = undefined;
    if (!before) return;
    const { registers, process } = this.thread;
    const [entry, slot] = [registers.pc, registers.get('rsp')];
    let origin = before;
    for (let top = this.calls.at(-1); top; top = this.calls.at(-1)) {
      const isOver = hasReturned(top, origin) || slot > top.slot || (slot === top.slot && entry !== before.pc);
      if (!isOver) break;
      origin = top.origin;
      this.calls.pop();
    }
    this.displacedStep = DisplacedStep.recognize(this.thread, origin);
    const returnAddress = entry !== before.pc && slot < origin.sp ? unlessGone(() => process.reader.word(slot)) : 0n;
    if (returnAddress && process.memory.sites.get(returnAddress)?.rule) {
      this.calls.push({ origin, entry, slot, returnAddress });
    } else if (origin !== before && entry === origin.pc) this.restoreSignal(origin);
  }

  /** The client has gone. Changes that it had only begun are undone, and its calls become orphans. */
  abandon(): void {
    const { registers, process } = this.thread;
    const { passedSignals } = process.owner.client.options;
    const calls = this.calls.splice(0);
    if (this.displacedStep) this.noteEdit();
    this.beforeEdits?.restore();
    this.beforeEdits = undefined;
    for (let top = calls.at(-1); top; top = calls.at(-1)) {
      const now = { pc: registers.pc, sp: registers.get('rsp') };
      // A `longjmp` or an exception may have left it.
      const isLeft =
        !hasReturned(top, now) && (now.sp > top.slot || process.reader.word(top.slot) !== top.returnAddress);
      const isRunning = !hasReturned(top, now) && !(now.pc === top.entry && now.sp === top.slot);
      if (!isLeft && isRunning && !this.hasCrashed(this.fault(), passedSignals)) break;
      if (!isLeft) this.rewindTo(top.origin);
      calls.pop();
    }
    for (const { slot, origin } of calls) {
      process.memory.write(slot, wordBytes(FAULTING_RETURN));
      const restoreMask = changeSignalMask(this.thread.tid, (mask) => mask & ~signalBit(SIGNAL.SIGSEGV));
      const rewind = (): void => {
        restoreMask();
        this.rewindTo(origin);
      };
      this.adopt({ slot, passedSignals, rewind });
    }
  }

  /** For code of the server's own that has not come to its end in time. */
  adopt(orphan: Orphan): void {
    this.orphans.push(orphan);
  }

  /** Forgets those that a `longjmp` or an exception has left: their return address has been written over since. */
  hasLiveOrphan(): boolean {
    const isLeft = ({ slot }: Orphan): boolean =>
      slot !== undefined && unlessGone(() => this.thread.process.reader.word(slot)) !== FAULTING_RETURN;
    for (let top = this.orphans.at(-1); top && isLeft(top); top = this.orphans.at(-1)) this.orphans.pop();
    return this.hasOrphan;
  }

  /**
   * For a signal-delivery stop. Returns whether the signal was an orphan's: it has returned or crashed, and the thread
   * is put back, or it has a fault for the program's handler to mend.
   */
  takeOrphanSignal(signal: number): boolean {
    const { registers, signals, tid } = this.thread;
    const isFault = isRealFault(tid, signal);
    const orphan = (isFault || signal === SIGNAL.SIGTRAP) && this.hasLiveOrphan() ? this.orphans.at(-1) : undefined;
    if (!orphan) return false;
    if (orphan.slot !== undefined && registers.pc !== FAULTING_RETURN) {
      // Above the call's frame the thread has left it, and the fault is the program's own.
      if (!isFault || registers.get('rsp') > orphan.slot) return false;
      if (!this.hasCrashed(signal, orphan.passedSignals)) {
        signals.due = { number: signal };
        return true;
      }
    }
    this.orphans.pop();
    orphan.rewind();
    return true;
  }

  /** The signal of the fault that the thread is stopped for, if it is. */
  private fault(): number | undefined {
    const { pending, signals, tid } = this.thread;
    const signal = pending?.kind === 'signal' ? pending.signal : (signals.reported ?? signals.due?.number);
    return signal !== undefined && isRealFault(tid, signal) ? signal : undefined;
  }

  /**
   * Collectors and lazy mappings protect pages and mend the faults. A handler for any other fault most likely reports a
   * crash and ends the program, which the debugger's call must not bring about.
   */
  private hasCrashed(fault: number | undefined, passedSignals?: ReadonlySet<number>): boolean {
    if (fault === undefined) return false;
    const { signals, tid } = this.thread;
    const isExpected = passedSignals?.has(fault) || (fault === SIGNAL.SIGSEGV && signalCode(tid) === SEGV_ACCERR);
    return !(isExpected && signals.hasHandlerFor(fault));
  }

  private rewindTo(origin: Checkpoint): void {
    const { thread } = this;
    if (this.fault() !== undefined) {
      thread.signals.reported = thread.signals.due = thread.pending = undefined;
      thread.reason = { kind: 'none' };
    }
    thread.hit = thread.passing = undefined;
    origin.restore();
    if (this.restoreSignal(origin)) thread.passOnSignal();
  }

  /** After a call, the thread is again stopped for the signal that it had before. Returns whether it had one. */
  private restoreSignal({ signalInfo }: Checkpoint): boolean {
    const { thread } = this;
    if (!signalInfo || thread.state !== 'signal' || thread.pending || thread.signals.due) return false;
    thread.signalInfo.write(signalInfo);
    thread.signals.reported = signalInfo.readInt32LE();
    return true;
  }
}

function hasReturned({ slot, returnAddress }: Call, { pc, sp }: Pick<Checkpoint, 'pc' | 'sp'>): boolean {
  return pc === returnAddress && sp === slot + 8n;
}
