// Turns resume and breakpoint packets into intents for the scheduler. Of the rest that a client sends, only its choice of
// a thread counts, and only to tell apart threads with one caller.
//
// Stopped at a breakpoint B, a client first sends `z0 B`, a step of the thread alone, and `Z0 B`. The next resume tells
// what the user typed:
//
//   continue, or a false condition    all threads continue
//   next, step                        the thread steps
//   finish, until, advance            all continue, with a new breakpoint at one of the thread's return addresses
//
// A `next` gets over a call in that last way too.
import type { ClientOptions } from '../../target/client';
import type { ResumeAction } from '../../target/stops';
import { HOLD, type Intent, RUN } from '../control/terms';
import type { ClientBreakpoints } from './client-breakpoints';
import type { LaneThread } from './lane-thread';
import { STEPPING_HOOK } from './windows';

export interface Reading {
  readonly intent: Intent;
  /** The thread of the intent's lane. */
  readonly thread?: LaneThread;
  /** gdb finds its way back to a stepping thread by a breakpoint at that thread's own pc, which it hits at once. */
  readonly hitsOwnPc?: boolean;
}

/** The thread that a stepping command is about. */
interface Leader {
  readonly thread: LaneThread;
  /** The breakpoints that the client has set for the command. */
  readonly goals: ReadonlySet<bigint>;
  /** 'named' by a resume, or found by its 'stack'; a 'second-guess' if another with that stack was tried first. */
  readonly knownBy: 'named' | 'stack' | 'second-guess';
}

type Addresses = { has(address: bigint): boolean };

function returnsTo(thread: LaneThread, addresses: Addresses): boolean {
  return thread.returnAddresses().some((address) => addresses.has(address));
}

export class IntentReader {
  private leader?: Leader;
  /** The user's breakpoints, which gdb takes out at each stop and puts back like new ones. */
  private standing: ReadonlySet<bigint> = new Set();
  /** Where threads have stepped past a breakpoint since the last resume of another kind. */
  private readonly steppedOver = new Set<bigint>();
  /** The breakpoints that were new at the first of those steps. One that comes after it is not of the user's typing. */
  private beforeStepOver?: ReadonlySet<bigint>;
  /** In this command of gdb's. It then goes by single instructions only through an inlined call that it is passing. */
  private hasSteppedRange = false;
  private hasPassedSignals = false;
  /** The thread that the last resume named, and where that was. */
  private lastStep?: { readonly thread: LaneThread; readonly line?: string };
  private last?: Reading & { readonly action?: ResumeAction };

  constructor(
    private readonly breakpoints: ClientBreakpoints,
    private readonly options: Readonly<ClientOptions>,
  ) {}

  get leadingThread(): LaneThread | undefined {
    return this.leader?.thread;
  }

  /** `running` are the threads that may move, the one that the user last worked with first. */
  read(running: readonly LaneThread[], isFree: boolean): Reading {
    this.hasPassedSignals ||= this.options.passedSignals.size > 0;
    const named = running.find(({ action }) => action?.kind === 'step') ?? running.find(({ isAlone }) => isAlone);
    // In non-stop mode this is asked again whenever any thread starts or stops.
    if (named && named === this.last?.thread && named.action === this.last.action) return this.last;
    let reading: Reading = { intent: HOLD };
    if (named && this.isStepOver(named, isFree)) {
      this.beforeStepOver ??= new Set(this.breakpoints.inserted);
      this.steppedOver.add(named.place ?? 0n);
      reading = { thread: named, intent: { kind: 'step-over', lane: named.id } };
    } else if (named || isFree) reading = this.readCommand(named, running);
    this.last = { ...reading, action: reading.thread?.action };
    return reading;
  }

  private readCommand(named: LaneThread | undefined, running: readonly LaneThread[]): Reading {
    const { rules, inserted, removed } = this.breakpoints;
    const { marksSteppingCommands: marks } = this.options.profile;
    // lldb sets a command's breakpoint anew after each stop of another thread, just as a `finish` of that thread would.
    const ongoing = !marks && running[0] !== this.leader?.thread ? this.leader?.goals : undefined;
    const isOld = (each: bigint): unknown =>
      this.steppedOver.has(each) || this.standing.has(each) || ongoing?.has(each);
    const fresh = new Set([...inserted].filter((each) => !isOld(each)));
    // gdb's hook says when a stepping command starts and ends. In lldb any new breakpoint may be the start of one.
    const mayStart = marks ? inserted.has(STEPPING_HOOK) : fresh.size > 0;
    const isOver = marks && (mayStart || !(named || rules.has(STEPPING_HOOK)));
    const earlier = isOver ? undefined : this.leader;
    const goals = new Set([...fresh, ...(earlier?.goals ?? [])].filter((address) => rules.has(address)));
    const candidates = mayStart && !named ? running : [];
    const returning = candidates.filter((thread) => returnsTo(thread, fresh));
    // gdb sets the breakpoint of a `finish` with that thread selected. lldb selects none.
    const isSelected = ({ tid }: LaneThread): boolean => [...fresh].some((each) => rules.get(each)?.setFrom === tid);
    const finishing = (marks && returning.find(isSelected)) || returning[0];
    // Where the user has a breakpoint at the return address, no new one comes.
    const thread = named ?? finishing ?? (marks ? candidates.find((each) => returnsTo(each, rules)) : undefined);
    const range = named?.action?.range;
    const steps = named?.action?.kind === 'step';

    const leader: Leader | undefined = thread
      ? { thread, goals: steps ? new Set() : goals, knownBy: named ? 'named' : 'stack' }
      : earlier && this.carryOn({ ...earlier, goals }, running);
    const typed = [...(this.beforeStepOver ?? fresh)];
    // In lldb a new breakpoint at the start of a line may as well be the user's, followed by `continue`.
    const isFinish =
      finishing !== undefined &&
      returnsTo(finishing, new Set(typed.filter((each) => marks || !finishing.startsLine(each))));
    const isMidway = marks ? earlier !== undefined && rules.has(STEPPING_HOOK) : this.mayBeMidway(named);
    this.lastStep = named && { thread: named, line: named.outermostLine() };
    // A breakpoint that is for one thread looks like any other.
    if (fresh.size > 0) for (const each of running) each.standsForOthers = false;
    this.leader = leader;
    this.beforeStepOver = undefined;
    for (const set of [inserted, removed, this.steppedOver]) set.clear();
    if (marks) this.standing = new Set([...rules.keys()].filter((address) => !leader?.goals.has(address)));

    if (!leader) return { intent: RUN };
    const lane = leader.thread.id;
    this.hasSteppedRange = (marks && isMidway && this.hasSteppedRange) || range !== undefined;
    const passed = steps && !range && this.hasSteppedRange ? leader.thread.inlinedCall() : undefined;
    if (steps) return { thread, intent: { kind: 'step', lane, range: range ?? passed, leavesHits: !isMidway } };
    // A thread that is continued alone cannot get on until its wave does. lldb does that in the middle of a `next`, too.
    const goesOn = fresh.size === 0 && goals.size > 0;
    const leavesHits = isFinish || (named !== undefined && !isMidway && !goesOn && !this.options.nonStop);
    return {
      thread: leader.thread,
      intent: { kind: 'run-lane', lane, goals: this.goalsOf(leader), leavesHits },
      hitsOwnPc: marks && leader.thread === earlier?.thread && fresh.has(leader.thread.pcIfKnown),
    };
  }

  /** A step has come to a breakpoint without leaving its line, as in an inlined call. lldb may be passing over that hit. */
  private mayBeMidway(thread: LaneThread | undefined): boolean {
    const { lastStep } = this;
    return !!thread && thread === lastStep?.thread && thread.outermostLine() === lastStep.line;
  }

  /** Who leads when all threads continue in the middle of a command. */
  private carryOn(earlier: Leader, running: readonly LaneThread[]): Leader | undefined {
    const { thread, goals, knownBy } = earlier;
    const isCertain = knownBy === 'named' && this.options.profile.marksSteppingCommands;
    const awaited = knownBy === 'named' ? this.breakpoints.rules : goals;
    if (running.includes(thread) && (isCertain || returnsTo(thread, awaited))) return earlier;
    // No packet says which thread a `finish` is for. The client has passed over this one, so it was another.
    const next = goals.size > 0 ? running.find((other) => returnsTo(other, goals)) : undefined;
    return next && { thread: next, goals, knownBy: 'second-guess' };
  }

  private goalsOf({ thread, goals, knownBy }: Leader): bigint[] {
    // One that lldb has passed over may be the user's own breakpoint after all, and is then under the filter.
    if (knownBy === 'second-guess' && !this.options.profile.marksSteppingCommands) return [];
    return [...thread.returnAddresses().filter((address) => this.breakpoints.rules.has(address)), ...goals];
  }

  private isStepOver(thread: LaneThread, isFree: boolean): boolean {
    const { options } = this;
    const { action } = thread;
    if (action?.kind !== 'step' || thread.isDisplaced) return action?.kind === 'step';
    const { place } = thread;
    if (action.range || (isFree && !options.nonStop) || place === undefined || thread.pc !== place) return false;
    // gdb may step past a breakpoint that it has never inserted.
    return options.profile.holdsSignalsInStepOver && this.hasPassedSignals
      ? options.passedSignals.size === 0
      : this.breakpoints.removed.has(place);
  }
}
