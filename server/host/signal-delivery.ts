// A thread's signals on their way from the kernel through the server, and back with the `siginfo_t` that they came with.
// The kernel takes a signal back only at a signal-delivery stop, one at each. Any other is raised anew with `tgkill`,
// and gets its own information back when it arrives.
import { wordBytes, wordValue } from '../target/registers';
import { statusField } from './proc-fields';
import { PTRACE, ptrace, SIGNAL } from './ptrace';
import type { Tracee } from './tracee';

const SI_TKILL = -6;
const SIGINFO = { code: 8, sender: 16 };
/** glibc cancels threads with the first, and has every thread change its user or group with the second. */
export const LIBC_SIGNALS: readonly number[] = [32, 33];

interface Signal {
  readonly number: number;
  readonly info?: Buffer;
  /** The client gave it with a resume, and takes it for delivered once that resume is over. */
  readonly isOrdered?: boolean;
}

export const signalBit = (signal: number): bigint => 1n << BigInt(signal - 1);

/** The kernel resets the handler of a blocked signal that an instruction raises, so those are never held off. */
const HELD_OFF = wordBytes(
  ~[SIGNAL.SIGTRAP, SIGNAL.SIGSEGV, SIGNAL.SIGBUS, SIGNAL.SIGILL, SIGNAL.SIGFPE].reduce(
    (mask, signal) => mask | signalBit(signal),
    0n,
  ),
);

const widened = Buffer.alloc(HELD_OFF.length);

/** Gives the thread the mask that `change` makes of its own, and returns the way back. */
export function changeSignalMask(tid: number, change: (mask: bigint) => bigint): () => void {
  const old = Buffer.allocUnsafe(8);
  if (ptrace(PTRACE.getSignalMask, tid, old.length, old) < 0) return () => {};
  const mask = change(wordValue(old));
  if (mask === wordValue(old)) return () => {};
  ptrace(PTRACE.setSignalMask, tid, old.length, wordBytes(mask));
  return () => void ptrace(PTRACE.setSignalMask, tid, old.length, old);
}

export class SignalDelivery {
  /** Goes with the thread's next release. */
  due?: Signal;
  /** The client has been told of it, and has not yet said whether the program gets it. */
  reported?: number;
  private raised: Signal[] = [];
  /** Kept back while the thread is stepped off a breakpoint. */
  private postponed?: Signal;
  private ownMask?: Buffer;
  /** A client may step the thread or call a function before it passes a signal on. */
  private withheld?: Buffer;

  constructor(private readonly thread: Tracee) {}

  get hasRaised(): boolean {
    return this.raised.length > 0;
  }

  get hasPostponed(): boolean {
    return this.postponed !== undefined;
  }

  get hasOrdered(): boolean {
    return this.due?.isOrdered === true || (this.hasRaised && this.raised.some(({ isOrdered }) => isOrdered));
  }

  /** Arranges for the signal to arrive when the thread next runs. */
  deliver(signal: Signal): void {
    const { thread } = this;
    if (thread.state === 'signal' && !this.due && thread.pending?.kind !== 'signal') {
      if (signal.info) thread.signalInfo.write(signal.info);
      this.due = { number: signal.number, isOrdered: signal.isOrdered };
    } else if (thread.raise(signal.number)) this.raised.push(signal);
  }

  get awaitsDecision(): boolean {
    return this.reported !== undefined || this.withheld !== undefined;
  }

  /** The client resumes the thread with this signal, or with 0. `isFinal`: it is no step and no call of a function. */
  decide(number: number, isFinal: boolean): void {
    const { reported, withheld } = this;
    this.reported = undefined;
    if (reported !== undefined && reported !== number) this.withheld = this.thread.signalInfo.read();
    if (isFinal) this.withheld = undefined;
    if (number === 0) return;
    const isLate = reported !== number && withheld?.readInt32LE() === number;
    if (isLate && this.withheld === withheld) this.withheld = undefined;
    this.deliver({ number, info: isLate ? withheld : undefined, isOrdered: true });
  }

  /** For a signal-delivery stop. Returns whether the signal is one that we raised, which is then due. */
  recognize(number: number): boolean {
    if (this.raised.length === 0) return false;
    const index = this.raised.findIndex((signal) => signal.number === number);
    if (index < 0) return false;
    const info = this.thread.signalInfo.read();
    // Inside another pid namespace we have none.
    const isFromUs = [process.pid, 0].includes(info.readInt32LE(SIGINFO.sender));
    if (info.readInt32LE(SIGINFO.code) !== SI_TKILL || !isFromUs) return false;
    for (const signal of this.raised.splice(index, 1)) this.deliver(signal);
    return true;
  }

  /** Whether the thread would stop for a signal that we raised before it runs any code. */
  expectsRaised(): boolean {
    const [queued, blocked] = [this.kernelSet('SigPnd'), this.kernelSet('SigBlk')];
    this.raised = this.raised.filter(({ number }) => queued & signalBit(number));
    return this.raised.some(({ number }) => !(blocked & signalBit(number)));
  }

  hasHandlerFor(number: number): boolean {
    return (this.kernelSet('SigCgt') & signalBit(number)) !== 0n;
  }

  survives(number: number): boolean {
    return this.hasHandlerFor(number) || (this.kernelSet('SigIgn') & signalBit(number)) !== 0n;
  }

  /** Holds signals off for one step, the one that is due too, until `admit`. */
  holdOff(): void {
    if (this.due) this.postponed = { ...this.due, info: this.dueInfo(this.due.number) };
    this.due = undefined;
    const { tid } = this.thread;
    const own = Buffer.allocUnsafe(HELD_OFF.length);
    if (ptrace(PTRACE.getSignalMask, tid, own.length, own) < 0) return;
    this.ownMask = own;
    for (let i = 0; i < own.length; i++) widened[i] = (own[i] as number) | (HELD_OFF[i] as number);
    ptrace(PTRACE.setSignalMask, tid, own.length, widened);
  }

  admit(): void {
    if (this.ownMask) ptrace(PTRACE.setSignalMask, this.thread.tid, this.ownMask.length, this.ownMask);
    this.ownMask = undefined;
  }

  /** For the stop after such a step, once it is known whether that has a signal of its own. */
  resumePostponed(): void {
    const { postponed } = this;
    this.postponed = undefined;
    if (postponed) this.deliver(postponed);
  }

  /** Undefined where the client has made the signal up. */
  private dueInfo(number: number): Buffer | undefined {
    const info = this.thread.signalInfo.read();
    return info.readInt32LE() === number ? info : undefined;
  }

  private kernelSet(field: string): bigint {
    return BigInt(`0x${statusField(this.thread.tid, field) ?? 0}`);
  }
}
