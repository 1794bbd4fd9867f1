import { native } from '../../native/host-addon';
import { unlessGone } from '../target/errors';
import { NO_REASON, type ResumeAction, type StopReason } from '../target/stops';
import type { Thread, ThreadDetails } from '../target/target';
import { isRealFault } from './describe-fault';
import type { HostProcess } from './host-process';
import type { ProcessMemory } from './process-memory';
import { check, PTRACE, ptrace, SIGINFO_SIZE, SIGNAL } from './ptrace';
import { SignalDelivery } from './signal-delivery';
import { describeWait } from './stuck-thread';
import { ThreadFile } from './thread-file';
import { AT_ONCE } from './turns';
import { NO_SLOTS } from './x86-64/debug-registers';
import { InferiorCalls } from './x86-64/inferior-calls';
import { threadHandle } from './x86-64/thread-handle';
import { ThreadRegisters } from './x86-64/thread-registers';

/** Where the kernel holds a thread. A signal can be handed over only at a 'signal' stop. */
export type KernelState = 'running' | 'signal' | 'paused' | 'in-syscall' | 'group-stop';

/** Unless the client has said otherwise, a detach takes these for the debugger's own once it has heard of them. */
const WITHHELD_SIGNALS = [SIGNAL.SIGTRAP, SIGNAL.SIGINT, SIGNAL.SIGSTOP];

/** The second and the 39th field of a `stat` file. */
const NAME_AND_CORE = /\((.*)\)(?: [^ ]+){36} (\d+)/s;

interface Hit {
  readonly address: bigint;
  readonly reported: boolean;
  readonly listings: number;
  readonly isSyscall: boolean;
}

/** One traced thread: what the kernel is doing with it, and what the client wants of it. */
export class Tracee implements Thread {
  readonly pid: number;
  readonly registers: ThreadRegisters;
  reason: StopReason = NO_REASON;
  state: KernelState = 'running';
  /** What the client asked for. Undefined while the client holds the thread stopped. */
  action?: ResumeAction;
  /** An event that the client has not heard of. */
  pending?: StopReason;
  /** The breakpoint that the thread has hit, until its hooks and its condition have run. */
  hit?: bigint;
  /** The last breakpoint that was dealt with, while the thread still has to get past it. */
  passing?: Hit;
  /** The client is stepping the thread off the breakpoint that it was told of. */
  leaving?: Hit;
  /** It does so without having shown the user that stop. */
  isLeavingUnseen = false;
  /** A child of `clone` that is shown as a thread, although it is in a thread group of its own. */
  isOutsider = false;
  /** If it has its own memory too. No breakpoint is set there. */
  ownMemory?: ProcessMemory;
  /** Higher for one that has been let go more lately. See turns.ts. */
  turn: number = AT_ONCE;
  isStepping = false;
  stepsInRange = 0;
  /** It was run instead of stepped, and where that has taken it is yet to be judged. */
  hasRunRange = false;
  /** Between a vfork and its end a thread cannot be stopped, and runs no code. */
  isInVfork = false;
  /** It has not stopped in time. It still will, before it runs any code of the program. */
  isOverdue = false;
  /** The stop may have ended a blocking write or the like before its last byte. */
  mayBeCutShort = false;
  /** Its ptrace options are to be set at its next stop. */
  needsOptions = false;
  readonly signals: SignalDelivery = new SignalDelivery(this);
  readonly calls: InferiorCalls = new InferiorCalls(this);
  /** The client delivered a signal itself, so it should hear if that stops the thread. */
  reportsGroupStop = false;
  /** The last report was of such a stop. */
  wasGroupStopped = false;
  loadedWatches = NO_SLOTS;
  readonly nameFile: ThreadFile;
  private statFile?: ThreadFile;
  private handle?: string;
  private forgetSignal?: () => void;

  constructor(
    readonly process: HostProcess,
    readonly tid: number,
  ) {
    this.pid = process.pid;
    this.nameFile = new ThreadFile(process.pid, tid, 'comm');
    this.registers = new ThreadRegisters(this);
  }

  get memory(): ProcessMemory {
    return this.ownMemory ?? this.process.memory;
  }

  get isRunning(): boolean {
    return this.action !== undefined;
  }

  get isStuck(): boolean {
    return this.state === 'running' && (this.isOverdue || this.isInVfork);
  }

  get clientManagesRestart(): boolean {
    return this.process.owner.client.options.profile.managesSyscallRestart;
  }

  get signalInfo(): { read(): Buffer; write(bytes: Buffer): void } {
    const { tid } = this;
    return {
      read() {
        const info = Buffer.alloc(SIGINFO_SIZE);
        check(ptrace(PTRACE.getSignalInfo, tid, 0, info), tid);
        return info;
      },
      write: (bytes) => void check(ptrace(PTRACE.setSignalInfo, tid, 0, Buffer.concat([bytes], SIGINFO_SIZE)), tid),
    };
  }

  name(bare: string = this.nameFile.read()): string {
    return this.isStuck && !this.action ? `${bare} (cannot stop: ${describeWait(this.tid)})` : bare;
  }

  details(): ThreadDetails {
    if (this.state !== 'running') this.handle ??= threadHandle(this);
    this.statFile ??= new ThreadFile(this.pid, this.tid, 'stat');
    const fields = NAME_AND_CORE.exec(this.statFile.read());
    return { name: this.name(fields?.[1] ?? ''), core: fields?.[2], handle: this.handle };
  }

  closeFiles(): void {
    this.nameFile.close();
    this.statFile?.close();
    this.ownMemory?.close();
  }

  noteEdit(): void {
    this.calls.noteEdit();
  }

  /**
   * The breakpoint that the thread is at has gone. One that the client sets in its place is a new one, and must be hit.
   * gdb takes it out to step each thread past, so a hit that it has not heard of is judged again at the next resume.
   */
  forgetBreakpoint(): void {
    if (this.pending?.kind === 'breakpoint') [this.hit, this.pending] = [this.passing?.address, undefined];
    this.passing = undefined;
  }

  /** For a detach or a lost client: the signal that the thread is stopped for goes to the program, if it should. */
  passOnSignal(): void {
    const number = this.signalForProgram();
    if (this.pending?.kind === 'signal') this.pending = undefined;
    this.signals.reported = undefined;
    if (number !== undefined) this.signals.deliver({ number });
  }

  /** The kernel drops that signal if we die, so until the thread's release the guardian would send it again. */
  guardSignal(): void {
    if (this.forgetSignal) return;
    const number = this.signals.due?.number ?? this.signalForProgram();
    const info = number === undefined ? undefined : this.signalInfo.read();
    if (info && info.readInt32LE() === number) this.forgetSignal = this.process.memory.guardSignal(this, info);
  }

  stopGuardingSignal(): void {
    this.forgetSignal?.();
    this.forgetSignal = undefined;
  }

  private signalForProgram(): number | undefined {
    const untold = this.pending?.kind === 'signal' ? this.pending.signal : undefined;
    const signal = untold ?? this.signals.reported;
    // A real fault comes again by itself, unless it was how gdb ends a function call: by a return to the stack.
    if (signal === undefined || this.state !== 'signal' || isRealFault(this.tid, signal)) return undefined;
    const { passedSignals, programSignals } = this.process.owner.client.options;
    const isWanted = programSignals?.has(signal) ?? (untold || !WITHHELD_SIGNALS.includes(signal));
    // gdb leaves SIGINT out for servers that interrupt by it. This one does not, so one that nobody has seen is the program's.
    return isWanted || (untold && (passedSignals.has(signal) || signal === SIGNAL.SIGINT)) ? signal : undefined;
  }

  raise(signal: number): boolean {
    return native.signalThread(this.isOutsider ? this.tid : this.pid, this.tid, signal) === 0;
  }

  /** Lets the thread go by a ptrace request. */
  release(request: number): void {
    const { watches, memory } = this.process;
    if (request !== PTRACE.detach && memory.isDisarmed && this.mayMeetBreakpoint(request)) memory.arm();
    if (this.loadedWatches !== watches.slots) {
      watches.load(this.tid);
      this.loadedWatches = watches.slots;
    }
    this.stopGuardingSignal();
    const signal = this.signals.due?.number ?? 0;
    // A step, or a stop at each system call, would show the client the stub that moves the rest.
    const runsFree = request === PTRACE.continue || request === PTRACE.detach;
    if (this.mayBeCutShort && runsFree) native.finishTransfer(this.tid, signal);
    this.mayBeCutShort = false;
    ptrace(request, this.tid, 0, signal);
    this.signals.due = undefined;
    this.isStepping = request === PTRACE.singleStep;
    this.state = 'running';
    this.registers.forget();
    this.process.forgetMappings();
  }

  /** One step can meet only the breakpoint that it starts on, so it need not pay for planting all the others. */
  private mayMeetBreakpoint(request: number): boolean {
    if (request !== PTRACE.singleStep) return true;
    const pc = unlessGone(() => this.registers.pc);
    return pc === undefined || this.process.memory.sites.get(pc)?.lifts === 0;
  }
}
