import { MalformedPacket } from '../../../protocol/encoding';
import { resumeActions, type WireAction } from '../../../protocol/resume-actions';
import { flag, hexNumber, list, named, optional, wire } from '../../../protocol/syntax';
import { ALL, ANY, matchesThread } from '../../../protocol/thread-id';
import { THREAD_OPTION, threadOptions, type WireThreadOptions } from '../../../protocol/thread-options';
import { noProgram, TargetError } from '../../target/errors';
import { CONTINUE, type ResumeAction, type ResumePlan, RUN_ALL, type Stop } from '../../target/stops';
import type { Execution, Thread } from '../../target/target';
import type { Reply } from '../connection';
import { type Features, signalFromClient } from '../features';
import { NO_REPLY, OK, type Packet, packet } from '../packet';
import type { Session } from '../session';

function planFor(session: Session, wireActions: readonly WireAction[]): ResumePlan {
  const { options, target } = session;
  const byTid = new Map<number, ResumeAction>();
  const wildcards: { thread: WireAction['thread']; action: ResumeAction }[] = [];
  const wildcardFor = (thread: Pick<Thread, 'pid' | 'tid'>): ResumeAction | undefined =>
    wildcards.find((each) => !each.thread || matchesThread(each.thread, thread))?.action;
  // The first action that matches a thread is its own.
  for (const { kind, range, signal: wireSignal, thread: id } of wireActions) {
    const signal = signalFromClient(options, wireSignal);
    if (signal === undefined) throw new TargetError('refused', `Linux has no signal ${wireSignal} of the protocol`);
    const thread = id && id.tid > ANY ? target.threads.find(id.tid) : undefined;
    if (!id || id.tid <= ANY) wildcards.push({ thread: id, action: { kind, range, signal } });
    else if (thread && !byTid.has(id.tid) && !wildcardFor(thread)) byTid.set(id.tid, { kind, range, signal });
  }
  // Until it has taken a stop from the queue, gdb believes that the thread runs.
  const queued = options.nonStop
    ? [...session.stops.events, ...session.stops.deferred].flatMap((stop) =>
        stop.kind === 'thread' ? stop.thread : [],
      )
    : [];
  const queuedChildren = queued.flatMap(({ reason }) => ('child' in reason ? reason.child : []));
  const queuedClones = queued.flatMap(({ reason }) => (reason.kind === 'clone' ? reason.tid : []));
  // lldb has no wildcard: to run everything beside a stepping thread, it names each thread that it knows.
  const namesAll =
    options.profile.takesAllStops &&
    [...byTid.values()].some(({ kind }) => kind === 'continue') &&
    target.threads.list().every(({ tid }) => byTid.has(tid));
  const namesGoneProcess = (pid: number): boolean =>
    target.threads.hasUntoldExit?.(pid) === true && wireActions.some(({ thread }) => (thread?.pid ?? pid) === pid);
  return {
    actionFor(thread) {
      if (queued.includes(thread) || queuedChildren.includes(thread.pid) || queuedClones.includes(thread.tid))
        return undefined;
      return byTid.get(thread.tid) ?? wildcardFor(thread);
    },
    freesProcess: (pid) =>
      namesAll || (wildcardFor({ pid, tid: ALL })?.kind ?? 'stop') !== 'stop' || namesGoneProcess(pid),
  };
}

/** lldb's `t` stops a whole process that runs in the background. */
function stopAll(session: Session, execution: Execution, plan: ResumePlan): Reply {
  if (!session.target.threads.list().every((thread) => plan.actionFor(thread)?.kind === 'stop')) {
    throw new MalformedPacket('in this mode all threads stop together');
  }
  execution.interrupt();
  return OK;
}

function resume(session: Session, execution: Execution, actions: readonly WireAction[]): Reply | undefined {
  const { options, target, heldStop } = session;
  session.heldStop = undefined;
  if (heldStop) return session.adoptStop(heldStop);
  const plan = planFor(session, actions);
  if (!options.nonStop) {
    const processes = target.threads.processes();
    if (processes.length === 0 && !target.threads.hasUntoldExit?.()) throw noProgram();
    if (session.awaited && actions.some(({ kind }) => kind === 'stop')) return stopAll(session, execution, plan);
    const named = (): Set<number> =>
      new Set(target.threads.list().flatMap((thread) => (plan.actionFor(thread) ? thread.pid : [])));
    const namesRunning = (pids: Set<number>): boolean =>
      target.threads.list().some(({ pid, isRunning }) => isRunning && pids.has(pid));
    if (session.awaited && (!options.notifiesStops || namesRunning(named()))) {
      throw new TargetError('running', 'the program is running already');
    }
    const takesOneProcess = options.profile.takesAllStops && !options.notifiesStops && processes.length > 1;
    if (takesOneProcess && named().size > 1) {
      throw new MalformedPacket('lldb takes stops from one process, so it may resume only one');
    }
    session.stops.events = [];
  }
  execution.resume(plan);
  session.isLetRun = true;
  if (!options.nonStop) session.awaited = execution;
  if (options.notifiesStops) session.connection.send(OK);
  session.flushOutput();
  return NO_REPLY;
}

/** `c`, `C`, `s` and `S`, which act on the thread that `Hc` chose. */
function resumeSelected(
  session: Session,
  execution: Execution,
  kind: 'continue' | 'step',
  signal = 0,
): Reply | undefined {
  const { selection, options } = session;
  if (selection.hasUntoldExit) return resume(session, execution, []);
  const chosen = selection.toResume;
  const isChosen = chosen.tid > ANY && session.target.threads.find(chosen.tid) !== undefined;
  const { pid, tid } = selection.thread(isChosen ? chosen : undefined);
  const { sendsSignalsByContinue, continuesWholeProcess } = options.profile;
  const isNew = signal !== 0 && kind === 'continue' && !isChosen && sendsSignalsByContinue && !session.awaited;
  if (isNew && session.target.launcher) {
    session.target.launcher.sendSignal(pid, signal);
    return resumeSelected(session, execution, kind);
  }
  const first: WireAction = { kind, signal, thread: { pid, tid } };
  const isAlone = continuesWholeProcess ? kind === 'step' : isChosen;
  const others = continuesWholeProcess ? { pid, tid: ALL } : undefined;
  return resume(session, execution, isAlone ? [first] : [first, { kind: 'continue', signal: 0, thread: others }]);
}

function currentStop(session: Session): Stop | undefined {
  const { lastStop, target } = session;
  if (lastStop?.kind === 'thread' && target.threads.find(lastStop.thread.tid)) return lastStop;
  const threads = target.threads.list();
  const thread = threads.find(({ reason }) => reason.kind !== 'none') ?? threads[0];
  return thread ? { kind: 'thread', thread } : lastStop?.kind === 'exited' ? lastStop : undefined;
}

function haltReason(session: Session): Reply {
  const { options, target, stops } = session;
  const { wasFoundRunning } = session;
  session.wasFoundRunning = false;
  if (options.nonStop) {
    if (wasFoundRunning) target.execution?.resume(RUN_ALL);
    // An attach in non-stop mode stops one thread, but ours came before the client had said which mode it wants.
    const attached = target.threads.list().find(({ reason }) => reason.kind === 'start');
    if (attached) {
      const actionFor = (thread: Thread): ResumeAction | undefined =>
        thread.pid === attached.pid && thread !== attached ? CONTINUE : undefined;
      target.execution?.resume({ actionFor, freesProcess: () => false });
    }
    const all = target.threads
      .list()
      .flatMap((thread): Stop[] => (thread.isRunning ? [] : [{ kind: 'thread', thread }]));
    // gdb 13 aborts if this reply leads to more than one stop, so the others follow as notifications.
    stops.restartSingly(all);
    return stops.head();
  }
  if (session.awaited && options.notifiesStops) return OK;
  target.execution?.freeze();
  session.awaited = undefined;
  const stop = currentStop(session);
  if (!stop && options.profile.assumesProcessExists) throw noProgram();
  if (stop && options.notifiesStops) stops.events = session.withOtherThreads(stop);
  // lldb then reads the list of libraries, and takes the first for its program if it has none.
  const isNews = target.loader.namesProgram && options.profile.readsStopReasons && !session.lastStop;
  return stop ? session.adoptStop(stop) + (isNews ? 'library:;' : '') : 'W00';
}

/** gdb sends the same two lists at each breakpoint that it passes, and the packet keeps what it has parsed. */
const signalSets = new WeakMap<readonly number[], { readonly profile: object; readonly set: ReadonlySet<number> }>();

function signalSet(features: Features, signals: readonly number[]): ReadonlySet<number> {
  const known = signalSets.get(signals);
  if (known?.profile === features.profile) return known.set;
  const set = new Set<number>();
  signalSets.set(signals, { profile: features.profile, set });
  for (const signal of signals) {
    const ours = signalFromClient(features, signal);
    if (ours !== undefined) set.add(ours);
  }
  return set;
}

const ALL_THREAD_OPTIONS = THREAD_OPTION.clone | THREAD_OPTION.exit;

/** A thread that is named may have gone already, with its exit still to be reported. */
function setThreadOptions({ options, target }: Session, { bits, thread: id = { tid: ALL } }: WireThreadOptions): void {
  const sets = [
    [options.reportsClonesOf, THREAD_OPTION.clone],
    [options.reportsExitOf, THREAD_OPTION.exit],
  ] as const;
  const clearsAll = bits === 0 && id.tid <= ANY && (id.pid ?? ALL) <= ANY;
  const matching = (): Thread[] => target.threads.list().filter((thread) => matchesThread(id, thread));
  const named = clearsAll ? [] : id.tid > ANY ? [id] : matching();
  for (const [tids, bit] of sets) {
    if (clearsAll) tids.clear();
    for (const { tid } of named) {
      if (bits & bit) tids.set(tid, target.threads.find(tid)?.pid);
      else tids.delete(tid);
    }
  }
}

const signal = { ...named('SIGNAL', hexNumber), pattern: `${hexNumber.pattern} *` };

export const runControlPackets: Packet[] = [
  packet({
    syntax: wire`?`,
    summary: 'Gives the last stop. In all-stop mode it first stops a program that was left running.',
    run: haltReason,
  }),
  packet({
    syntax: wire`vCont?`,
    summary: 'Lists the resume actions.',
    needs: 'execution',
    advertises: (features) => [
      'vContSupported+',
      features.forkEvents && 'fork-events+',
      features.vforkEvents && 'vfork-events+',
      !features.profile.assumesExecEvents && features.execEvents && 'exec-events+',
      features.nothingResumedEvents && 'no-resumed+',
    ],
    run: ({ server }) => (server.offersSteps ? 'vCont;c;C;s;S;t;r' : 'vCont;c;C;t'),
  }),
  packet({
    syntax: wire`vCont;${resumeActions}`,
    summary: 'Continues, steps, steps through a range, or stops threads.',
    needs: 'execution',
    run: (session, [actions], execution) => resume(session, execution, actions),
  }),
  packet({
    syntax: wire`c`,
    summary: 'Continues.',
    needs: 'execution',
    run: (session, _, execution) => resumeSelected(session, execution, 'continue'),
  }),
  packet({
    syntax: wire`C${signal}`,
    summary: 'Continues with a signal.',
    actsOnProgram: true,
    needs: 'execution',
    run: (session, [number], execution) => resumeSelected(session, execution, 'continue', number),
  }),
  packet({
    syntax: wire`s`,
    summary: 'Steps one instruction.',
    needs: 'execution',
    run: (session, _, execution) => resumeSelected(session, execution, 'step'),
  }),
  packet({
    syntax: wire`S${signal}`,
    summary: 'Steps with a signal.',
    actsOnProgram: true,
    needs: 'execution',
    run: (session, [number], execution) => resumeSelected(session, execution, 'step', number),
  }),
  packet({
    syntax: wire`vCtrlC`,
    summary: 'Interrupts, as the byte 0x03 does. No signal is sent to the program.',
    needs: 'execution',
    run(_, __, execution) {
      execution.interrupt();
      return OK;
    },
  }),
  packet({
    syntax: wire`QNonStop:${flag}`,
    summary: 'Non-stop mode. For lldb, stops become notifications, and threads still stop together.',
    needs: 'execution',
    advertises: 'QNonStop+',
    run(session, [on], execution) {
      const { options } = session;
      if (on !== options.notifiesStops) {
        if (!on) execution.freeze();
        session.stops.restartSingly([]);
        session.awaited = undefined;
      }
      options.notifiesStops = on;
      options.nonStop = on && !options.profile.takesAllStops;
      return OK;
    },
  }),
  packet({
    syntax: wire`vStopped`,
    summary: 'Acknowledges a stop notification, and takes the next.',
    run({ stops, options, connection }) {
      if (!options.notifiesStops) throw new TargetError('refused', 'stops are not sent as notifications');
      connection.send(stops.acknowledge());
      stops.releaseDeferred();
      return NO_REPLY;
    },
  }),
  packet({
    syntax: wire`vStdio`,
    summary: 'Acknowledges an output notification, and takes the next.',
    run: ({ outputs }) => outputs.acknowledge(),
  }),
  packet({
    syntax: wire`QPassSignals:${list(';', signal)}`,
    summary: 'Signals that reach the program without a stop.',
    needs: 'execution',
    advertises: 'QPassSignals+',
    run({ options }, [signals]) {
      options.passedSignals = signalSet(options, signals);
      return OK;
    },
  }),
  packet({
    syntax: wire`QProgramSignals:${list(';', signal)}`,
    summary: 'Signals that a detach may still deliver.',
    needs: 'execution',
    advertises: 'QProgramSignals+',
    run({ options }, [signals]) {
      options.programSignals = signalSet(options, signals);
      return OK;
    },
  }),
  packet({
    syntax: wire`QThreadEvents:${flag}`,
    summary: 'Reports the creation and exit of threads.',
    needs: 'execution',
    advertises: 'QThreadEvents+',
    run({ options }, [on]) {
      options.threadEvents = on;
      return OK;
    },
  }),
  packet({
    syntax: wire`QThreadOptions;${threadOptions}`,
    summary:
      'Reports when these threads create another (1), which then stays stopped, or exit (2). The last entry wins.',
    needs: 'execution',
    advertises: ({ knowsThreadOptions }) => [knowsThreadOptions && `QThreadOptions=${ALL_THREAD_OPTIONS}`],
    run(session, [entries]) {
      if (entries.some(({ bits }) => bits > ALL_THREAD_OPTIONS))
        throw new TargetError('refused', 'unknown thread options');
      for (const entry of entries) setThreadOptions(session, entry);
      return OK;
    },
  }),
  packet({
    syntax: wire`QCatchSyscalls:${flag}${optional(';', list(';', hexNumber))}`,
    summary: 'Stops at the entry and return of these system calls, or of all.',
    needs: 'syscalls',
    advertises: 'QCatchSyscalls+',
    run({ selection }, [on, numbers], syscalls) {
      syscalls.catchSyscalls(selection.pid, on ? (numbers?.length ? new Set(numbers) : 'all') : undefined);
      return OK;
    },
  }),
];
