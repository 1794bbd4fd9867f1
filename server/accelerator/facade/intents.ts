// Turns resume and breakpoint packets into intents for the scheduler. Nothing else that a client sends counts.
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
  readonly isThere?: boolean;
}

/** The thread that a stepping command is about. */
interface Leader {
  readonly thread: LaneThread;
  /** The breakpoints that the client has set for the command. */
  readonly goals: ReadonlySet<bigint>;
  /** 'named' by a resume, or found by its 'stack'; 'next' if another with that stack was tried first. */
  readonly knownBy: 'named' | 'stack' | 'next';
}

export class IntentReader {
  private leader?: Leader;
  /** The user's breakpoints, which gdb takes out at each stop and puts back like new ones. */
  private standing: ReadonlySet<bigint> = new Set();
  /** Where threads have stepped past a breakpoint since the last resume of another kind. */
  private readonly steppedOver = new Set<bigint>();
  private hasPassedSignals = false;
  private last?: Reading & { readonly action?: ResumeAction };

  constructor(private readonly breakpoints: ClientBreakpoints) {}

  get leadingThread(): LaneThread | undefined {
    return this.leader?.thread;
  }

  /** `running` are the threads that may move, the one that the user last worked with first. */
  read(running: readonly LaneThread[], isFree: boolean, options: Readonly<ClientOptions>): Reading {
    this.hasPassedSignals ||= options.passedSignals.size > 0;
    const named = running.find(({ action }) => action?.kind === 'step') ?? running.find(({ isAlone }) => isAlone);
    // In non-stop mode this is asked again whenever any thread starts or stops.
    if (named && named === this.last?.thread && named.action === this.last.action) return this.last;
    const reading = named || isFree ? this.interpret(named, running, isFree, options) : { intent: HOLD };
    this.last = { ...reading, action: reading.thread?.action };
    return reading;
  }

  private interpret(
    named: LaneThread | undefined,
    running: readonly LaneThread[],
    isFree: boolean,
    options: Readonly<ClientOptions>,
  ): Reading {
    const { rules, inserted } = this.breakpoints;
    const { marksSteppingCommands } = options.profile;
    const step = named?.action?.kind === 'step' ? named.action : undefined;
    if (named && step && this.isStepOver(named, step, isFree, options)) {
      this.steppedOver.add(named.place ?? 0n);
      return { thread: named, intent: { kind: 'step-over', lane: named.id } };
    }

    const isOld = (address: bigint): boolean => this.steppedOver.has(address) || this.standing.has(address);
    const fresh = new Set([...inserted].filter((address) => !isOld(address)));
    const isNewCommand = marksSteppingCommands && inserted.has(STEPPING_HOOK);
    const isStepping = !marksSteppingCommands || rules.has(STEPPING_HOOK);
    const earlier = isNewCommand || !(isStepping || named) ? undefined : this.leader;
    const returnsTo = (set: { has(address: bigint): boolean }): LaneThread | undefined =>
      running.find((thread) => thread.returnAddresses().some((address) => set.has(address)));
    const isStart = marksSteppingCommands ? isNewCommand : fresh.size > 0;
    const starter = isStart && !named ? returnsTo(fresh) : undefined;

    const goals = new Set([...fresh, ...(earlier?.goals ?? [])].filter((address) => rules.has(address)));
    const thread = named ?? starter ?? (isNewCommand ? returnsTo(rules) : undefined);
    if (thread) this.leader = { thread, goals: step ? new Set() : goals, knownBy: named ? 'named' : 'stack' };
    else this.leader = earlier && this.carryOn({ ...earlier, goals }, running, marksSteppingCommands);
    const { leader } = this;
    inserted.clear();
    this.steppedOver.clear();
    if (marksSteppingCommands)
      this.standing = new Set([...rules.keys()].filter((address) => !leader?.goals.has(address)));
    if (!leader) return { intent: RUN };

    const lane = leader.thread.id;
    if (step) return { thread: leader.thread, intent: { kind: 'step', lane, range: step.range } };
    // Where lldb's goal was not for the first thread, it may be the user's own breakpoint, and under the filter.
    const exempt = leader.knownBy === 'next' && !marksSteppingCommands ? [] : leader.thread.returnAddresses();
    const targets = [...exempt.filter((address) => rules.has(address)), ...(exempt.length > 0 ? leader.goals : fresh)];
    // A thread that is continued alone cannot get on until its wave does.
    const leavesHits = starter !== undefined || (named !== undefined && !options.nonStop);
    return {
      thread: leader.thread,
      intent: { kind: 'run-lane', lane, goals: targets, leavesHits },
      isThere: marksSteppingCommands && leader.thread === earlier?.thread && fresh.has(leader.thread.pcIfKnown),
    };
  }

  /** Who leads when all threads continue in the middle of a command. */
  private carryOn(earlier: Leader, running: readonly LaneThread[], isCertain: boolean): Leader | undefined {
    const heads = (thread: LaneThread, set: { has(address: bigint): boolean }): boolean =>
      thread.returnAddresses().some((address) => set.has(address));
    const isRunning = running.includes(earlier.thread);
    if (isRunning && earlier.knownBy === 'named') {
      // lldb sets no breakpoint of its own where the user has one.
      if (isCertain || heads(earlier.thread, this.breakpoints.rules)) return earlier;
    }
    if (isRunning && heads(earlier.thread, earlier.goals)) return earlier;
    // No packet says which thread a `finish` is for. The client has passed over this one, so it was another.
    const thread = earlier.goals.size > 0 ? running.find((other) => heads(other, earlier.goals)) : undefined;
    return thread && { ...earlier, thread, knownBy: 'next' };
  }

  private isStepOver(
    thread: LaneThread,
    { range }: ResumeAction,
    isFree: boolean,
    options: Readonly<ClientOptions>,
  ): boolean {
    const { place } = thread;
    if (thread.isDisplaced) return true;
    if (range || (isFree && !options.nonStop) || place === undefined || thread.pc !== place) return false;
    // gdb may step past a breakpoint that it has never inserted.
    return options.profile.holdsSignalsInStepOver && this.hasPassedSignals
      ? options.passedSignals.size === 0
      : this.breakpoints.lifted.has(place);
  }
}
