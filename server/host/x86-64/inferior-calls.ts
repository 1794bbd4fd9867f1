// The functions that a debugger has called in a thread. Whoever made a call puts the registers back after it; if that
// one has gone or given up, the call is an orphan, and the server does so. It is never rewound halfway: it may hold a
// lock. A client does not announce its calls, so they are recognised by what it does to the registers.
import { unlessGone } from '../../target/errors';
import { wordBytes } from '../../target/registers';
import { isRealFault } from '../describe-fault';
import { SIGNAL } from '../ptrace';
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

export class InferiorCalls {
  /** The thread as it was before the client changed registers at this stop. */
  private beforeEdits?: Checkpoint;
  /** The client's, outermost first. */
  private calls: Call[] = [];
  private displacedStep?: DisplacedStep;
  /** Each ends at a signal that its own code raises. Outermost first. */
  private readonly orphans: { readonly endsAtTrap: boolean; readonly rewind: () => void }[] = [];

  constructor(private readonly thread: Tracee) {}

  get hasOrphan(): boolean {
    return this.orphans.length > 0;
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
    }
  }

  /** The client has gone. Changes that it had only begun are undone, and its calls become orphans. */
  abandon(): void {
    const { registers, process } = this.thread;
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
      if (!isLeft && isRunning && !this.hasFaulted()) break;
      if (!isLeft) this.rewindTo(top.origin);
      calls.pop();
    }
    for (const { slot, origin } of calls) {
      process.memory.write(slot, wordBytes(FAULTING_RETURN));
      const restoreMask = changeSignalMask(this.thread.tid, (mask) => mask & ~signalBit(SIGNAL.SIGSEGV));
      this.adopt(false, () => {
        restoreMask();
        this.rewindTo(origin);
      });
    }
  }

  /** For code of the server's own that has not come to its end in time. */
  adopt(endsAtTrap: boolean, rewind: () => void): void {
    this.orphans.push({ endsAtTrap, rewind });
  }

  /** For a signal-delivery stop. Returns whether an orphan has ended with it, by returning or by a crash. */
  endsOrphan(signal: number): boolean {
    const orphan = this.orphans.at(-1);
    if (!orphan) return false;
    if (!isRealFault(this.thread.tid, signal) && !(orphan.endsAtTrap && signal === SIGNAL.SIGTRAP)) return false;
    this.orphans.pop();
    orphan.rewind();
    return true;
  }

  private hasFaulted(): boolean {
    const { pending, signals, tid } = this.thread;
    const signal = pending?.kind === 'signal' ? pending.signal : (signals.reported ?? signals.due?.number);
    return signal !== undefined && isRealFault(tid, signal);
  }

  private rewindTo({ restore, signalInfo }: Checkpoint): void {
    const { thread } = this;
    if (this.hasFaulted()) {
      thread.signals.reported = thread.signals.due = thread.pending = undefined;
      thread.reason = { kind: 'none' };
    }
    thread.hit = thread.passing = undefined;
    restore();
    if (signalInfo && thread.state === 'signal' && !thread.pending && !thread.signals.due) {
      thread.signalInfo.write(signalInfo);
      thread.signals.reported = signalInfo.readInt32LE();
      thread.passOnSignal();
    }
  }
}

function hasReturned({ slot, returnAddress }: Call, { pc, sp }: Pick<Checkpoint, 'pc' | 'sp'>): boolean {
  return pc === returnAddress && sp === slot + 8n;
}
