// Follows a job and its children in the place of a client, until one faults or the time is up.
import { closeSync, openSync } from 'node:fs';
import { native } from '../../../native/host-addon';
import { builtFile } from '../../../native/load-addon';
import type { Plugin } from '../../../plugins/api';
import type { PluginSet } from '../../accelerator/plugin-loader';
import { AcceleratedProgram } from '../../accelerator/program';
import type { ProgramView } from '../../accelerator/views/view';
import { GDB } from '../../clients/profile';
import { createHost, type LinuxHost } from '../../host/host-target';
import { statusField } from '../../host/proc-fields';
import { spawnWithBytes } from '../../host/spawn-bytes';
import { startingEnvironment } from '../../linux/ranks';
import { type ClientOptions, defaultClientOptions, NO_CLIENT } from '../../target/client';
import { STDERR } from '../../target/console';
import { errnoOf, messageOf, TargetError, unlessGone } from '../../target/errors';
import { CONTINUE, type ResumePlan, type Stop, type StopReason } from '../../target/stops';
import type { Thread } from '../../target/target';
import { workerEnvironment } from '../devices';
import { livingThreads } from '../process-tree';
import { FreeDevices } from './free-devices';
import { atFirstUse } from './one-process';
import { Recorder, type RecordOptions } from './recorder';
import type { SentryRecord } from './sentry';

const GRACE_MS = 10_000;
const POLL_MS = 100;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const HAND_OVER: StopReason = { kind: 'notice', description: 'another process has the plugin' };
const LEAK_CHECK: StopReason = { kind: 'notice', description: 'LeakSanitizer is about to trace the process' };

export interface WatchOptions extends RecordOptions {
  /** The job's first process, or 0 if that has ended. */
  readonly pid: number;
  /** It is a program already, which another watcher has handed over. Otherwise it is our launcher. */
  readonly isAdopted: boolean;
  readonly seconds?: number;
  readonly plugins: PluginSet;
  /** For another watcher like this one. */
  readonly workerOptions: readonly string[];
}

function clientOptions(): ClientOptions {
  const passedSignals = new Set([...NO_CLIENT.options.passedSignals].filter((signal) => !native.isFatalSignal(signal)));
  const events = { forkEvents: true, vforkEvents: true, execEvents: true };
  return { ...defaultClientOptions(GDB), ...events, nonStop: true, staysUnnoticed: true, passedSignals };
}

function signalUnlessGone(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (errnoOf(error) !== 'ESRCH' && errnoOf(error) !== 'EPERM') throw error;
  }
}

export class JobWatcher {
  private readonly host: LinuxHost;
  private readonly devices = new FreeDevices((pid) => this.recorder.record([pid], 'device-fault'));
  private readonly recorder: Recorder;
  private readonly programs = new Map<number, AcceleratedProgram>();
  /** For a plugin that serves one process, that one. */
  private readonly served = new Map<Plugin, number>();
  /** Those that have a fatal signal. Only the thread that has it runs again. */
  private readonly dying = new Set<number>();
  private mustHandOver = false;
  private isTakingOver = false;
  private deadline?: NodeJS.Timeout;
  /** While the job's first process runs untraced, this awaits its end. */
  private poll?: NodeJS.Timeout;

  constructor(private readonly options: WatchOptions) {
    this.host = createHost({ warn: options.warn, wrapper: [], reservedDescriptors: [], exitedUnattended() {} });
    this.recorder = new Recorder(this.host, this.devices, options);
  }

  start(sentry?: SentryRecord): void {
    const { host, options } = this;
    this.runPlugins();
    host.connect({ ...NO_CLIENT, options: clientOptions(), stopped: (stop) => this.stopped(stop) });
    process.on('exit', () => host.shutDown());
    // Signal handlers alone do not keep Node's event loop going.
    setInterval(() => {}, LONGEST_TIMER_MS);
    if (options.seconds !== undefined) this.setDeadline(options.seconds);
    if (sentry) return this.takeOver(sentry);
    try {
      host.launcher.attach(options.pid);
      this.resume();
    } catch (error) {
      if (!(error instanceof TargetError)) throw error;
      options.warn(`the job runs unwatched: ${messageOf(error)}`);
      this.left(options.pid);
    }
  }

  private takeOver({ processes, guardian, threads }: SentryRecord): void {
    const { seconds } = this.options;
    this.host.takeOver(processes);
    this.recorder.earlierStates = new Map(threads);
    setImmediate(() => this.recorder.earlierStates.clear());
    this.isTakingOver = true;
    this.resume();
    this.isTakingOver = false;
    signalUnlessGone(guardian, 'SIGKILL');
    if (seconds === undefined || this.timeLeft(seconds) > 1) return;
    // Before any thread runs again.
    clearTimeout(this.deadline);
    void this.timeIsUp();
  }

  private runPlugins(): void {
    const { host, devices, programs, served } = this;
    const { plugins, isAdopted, warn } = this.options;
    const mayServe = (plugin: Plugin, pid: number): boolean => {
      if (!served.has(plugin)) served.set(plugin, pid);
      this.mustHandOver = served.get(plugin) !== pid;
      return !this.mustHandOver;
    };
    const forProgram = (plugin: Plugin): Plugin => {
      if (plugin.servesOneProcess) return atFirstUse(plugin, (pid) => mayServe(plugin, pid));
      // The sentry has let no runtime run.
      return this.isTakingOver ? atFirstUse(plugin, () => true) : plugin;
    };
    const unchecked = new WeakSet<AcceleratedProgram>();
    const view: ProgramView = {
      programStarted: (program) => this.awaitLeakCheck(program.pid) || unchecked.add(program),
      programEnded() {},
      librariesChanged: (program) => unchecked.delete(program) && this.awaitLeakCheck(program.pid),
      addDevice: ({ pid }, model) => devices.add(pid, model),
      removeDevice: (_, model) => devices.remove(model),
      wake: () => devices.wake(),
      afterRuntimeHit: () => {
        const reason = this.mustHandOver ? HAND_OVER : undefined;
        this.mustHandOver = false;
        return reason;
      },
    };
    host.observe({
      programStarted(pid, origin) {
        if (origin === 'request' && !isAdopted) return;
        const loaded = plugins.loaded.map(forProgram);
        try {
          programs.set(pid, new AcceleratedProgram(pid, origin, host, { ...plugins, loaded }, view, warn));
        } catch (error) {
          // It has been killed, or is not dumpable and so closed to us.
          if (!errnoOf(error) && !(error instanceof TargetError)) throw error;
        }
      },
      programEnded(pid, cause) {
        programs.get(pid)?.end(cause);
        programs.delete(pid);
        for (const [plugin, user] of served) if (user === pid) served.delete(plugin);
      },
    });
  }

  /** LeakSanitizer traces its own process at the exit, and fails the job if it cannot. Returns whether it is there. */
  private awaitLeakCheck(pid: number): boolean {
    const objects = this.host.objects(pid);
    const checks = ['libasan.so', 'liblsan.so'].some((name) => objects.usesLibrary(name));
    const exit =
      (checks || objects.findSymbol('__lsan_do_leak_check', 'libclang_rt')) && objects.findSymbol('exit', 'libc.so');
    if (exit) this.host.addHook(pid, exit, () => LEAK_CHECK);
    return Boolean(exit);
  }

  private stopped(stop: Stop): void {
    if (stop.kind === 'exited') return this.exited(stop.pid);
    if (stop.kind !== 'thread') return;
    const { thread } = stop;
    const { reason, pid } = thread;
    if (this.dying.has(pid)) return reason.kind === 'step' ? this.spare(pid) : undefined;
    if (reason.kind === 'signal') return void this.recordFatalSignal(thread, reason.signal);
    if (reason === HAND_OVER) return this.handOver(pid);
    if (reason === LEAK_CHECK) return this.leave(pid);
    if (reason.kind === 'exec' && this.givesPrivileges(pid, reason.path)) return this.leave(pid);
    this.resume([thread.tid, ...('child' in reason ? [reason.child] : [])]);
  }

  /**
   * The process's other threads stay held. Their sleeps have run out during the report, so one of them could exit, or
   * take another signal, before this one has its own.
   */
  private async recordFatalSignal({ pid, tid }: Thread, signal: number): Promise<void> {
    this.dying.add(pid);
    const recorded = this.recorder.record([pid], 'signal');
    this.order((thread) => (thread.pid === pid && thread.tid !== tid ? { kind: 'stop', signal: 0 } : undefined));
    await recorded;
    this.order((thread) => (thread.tid === tid ? { kind: 'step', signal } : undefined));
  }

  /** The signal was not fatal after all: another thread had just installed a handler. */
  private spare(pid: number): void {
    this.dying.delete(pid);
    this.resume(this.host.threads.list().flatMap((thread) => (thread.pid === pid ? thread.tid : [])));
  }

  private exited(pid: number): void {
    this.dying.delete(pid);
    this.recorder.forget(pid);
    if (pid === this.options.pid) this.outliveJob();
    this.exitIfIdle();
  }

  private exitIfIdle(): void {
    if (this.host.threads.processes().length === 0 && !(this.poll && this.deadline))
      setImmediate(() => process.exit(0));
  }

  /** What the job leaves behind, such as an agent, must not be ended by us, nor keep its stderr open through us. */
  private outliveJob(): void {
    clearTimeout(this.deadline);
    clearInterval(this.poll);
    this.poll = undefined;
    closeSync(STDERR);
    // It gets the lowest free number.
    openSync('/dev/null', 'w');
  }

  private leave(pid: number): void {
    this.host.execution.detach(pid, false);
    this.left(pid);
  }

  private left(pid: number): void {
    const hasEnded = (): boolean => livingThreads(pid).length === 0;
    if (pid === this.options.pid) this.poll = setInterval(() => hasEnded() && this.exited(pid), POLL_MS);
    this.exitIfIdle();
  }

  private givesPrivileges(pid: number, path: string): boolean {
    if (!native.repeatExecForPrivileges(pid)) return false;
    this.options.warn(`${path} is set-user-ID or set-group-ID, so it and its children run unwatched`);
    return true;
  }

  /** To a watcher of its own, which finds it stopped where it first uses a device. */
  private handOver(pid: number): void {
    const { host, options } = this;
    const release = host.execution.hold();
    unlessGone(() => host.admitTracers(pid));
    host.execution.detach(pid, true);
    release();
    const timeout = options.seconds === undefined ? [] : [`--timeout=${this.timeLeft(options.seconds) / 1000}`];
    const args = ['run', `--adopt=${pid}`, ...options.workerOptions, ...timeout];
    const environment = workerEnvironment(pid, startingEnvironment(pid));
    const worker = spawnWithBytes([builtFile('accel-server'), ...args], environment, {
      stdio: ['ignore', 'ignore', 'inherit'],
    });
    const giveUp = (cause: string): void => {
      if (statusField(pid, 'TracerPid') !== '0' || !statusField(pid, 'State')?.startsWith('T')) return;
      options.warn(`process ${pid} runs unwatched: ${cause}`);
      signalUnlessGone(pid, 'SIGCONT');
    };
    worker.on('error', (error) => giveUp(error.message));
    // We reap every child, so Node never hears of the worker's end.
    setTimeout(giveUp, GRACE_MS, 'its watcher has not started');
  }

  /** In milliseconds. Node's clock starts with its process. */
  private timeLeft(seconds: number): number {
    return Math.max(1000 * seconds - performance.now(), 1);
  }

  private setDeadline(seconds: number): void {
    const left = this.timeLeft(seconds);
    const next = (): unknown => (left > LONGEST_TIMER_MS ? this.setDeadline(seconds) : this.timeIsUp());
    this.deadline = setTimeout(next, Math.min(left, LONGEST_TIMER_MS));
  }

  private async timeIsUp(): Promise<void> {
    const traced = (): number[] => this.host.threads.processes().map(({ pid }) => pid);
    const pids = (): number[] => [...traced(), ...(this.poll ? [this.options.pid] : [])];
    if (this.poll) this.options.warn(`process ${this.options.pid} has run out of time, unwatched`);
    await this.recorder.record(traced(), 'timeout');
    // One that is stopped would not act on it.
    for (const pid of pids()) for (const signal of ['SIGTERM', 'SIGCONT'] as const) signalUnlessGone(pid, signal);
    setTimeout(() => {
      for (const pid of pids()) signalUnlessGone(pid, 'SIGKILL');
    }, GRACE_MS);
  }

  /** Each thread gets the signal that it has stopped for. */
  private resume(tids?: readonly number[]): void {
    this.order(({ tid, reason }) => {
      if (tids && !tids.includes(tid)) return undefined;
      return reason.kind === 'signal' ? { ...CONTINUE, signal: reason.signal } : CONTINUE;
    });
  }

  private order(actionFor: ResumePlan['actionFor']): void {
    this.host.execution.resume({ actionFor, freesProcess: () => true });
  }
}
