// Some devices of one process, as one client sees them: their threads, their modules, and when they run.
import type { Range } from '../../../debuginfo/dwarf/model';
import { type Client, NO_CLIENT } from '../../target/client';
import { say } from '../../target/console';
import type { ResumePlan, Stop, StopReason } from '../../target/stops';
import type { BreakpointRule, Thread } from '../../target/target';
import { Announcer } from '../announce/announcer';
import { Burst } from '../announce/burst';
import { IDLE_PC, type JitHook } from '../announce/jit-hooks';
import { isHeavy, ModuleGroup } from '../announce/module-group';
import { lineForHeavy } from '../announce/progress';
import { ClientBreakpoints } from '../device/client-breakpoints';
import type { DeviceContext, LaneSettings } from '../device/device-context';
import { DeviceRun } from '../device/device-run';
import type { DeviceState } from '../device/device-state';
import { StandInThread } from '../facade/facade-thread';
import type { LoadedModule } from '../facade/loaded-module';
import { stackPointer } from '../facade/windows';
import { LldbConditions } from './lldb-conditions';

export interface PresentationOwner {
  /** Whether the client has a breakpoint at this address of the host. */
  hasHostBreakpoint(address: bigint): boolean;
  /** There may be a stop to take by `poll`. */
  wake(): void;
}

export class Presentation implements DeviceContext {
  readonly breakpoints = new ClientBreakpoints();
  readonly announcer = new Announcer();
  /** Where unloaded code was. gdb goes on setting its breakpoints there, and they must not reach the memory. */
  readonly retiredCode = new Map<string, Range>();
  conditions: LldbConditions = new LldbConditions(this);
  client: Client = NO_CLIENT;
  runs: DeviceRun[] = [];
  /** Set while the client waits for a stop; in non-stop mode, from the first resume on. */
  private plan?: ResumePlan;
  /** Stops at the JIT hook to announce a module. The client then steps it once, and it is gone. */
  private readonly herald: StandInThread;
  private heraldState: 'absent' | 'stopped' | 'stepping' = 'absent';
  private readonly acknowledgements: (() => void)[] = [];
  private readonly burst = new Burst(() => this.wake());
  private isWakeDue = false;

  constructor(
    readonly pid: number,
    readonly settings: LaneSettings,
    private readonly owner: PresentationOwner,
  ) {
    this.herald = new StandInThread(pid, 'device module loader', IDLE_PC, stackPointer(0, 1));
  }

  get isResumed(): boolean {
    return this.plan !== undefined;
  }

  get isClientCurrent(): boolean {
    return !this.announcer.hasNews && this.heraldState === 'absent';
  }

  /** False in a program that uses no accelerator, whose resumes then cost nothing more. */
  get hasWork(): boolean {
    return this.runs.length > 0 || !this.isClientCurrent || this.acknowledgements.length > 0;
  }

  addDevice(state: DeviceState): DeviceRun {
    const run = new DeviceRun(state, this);
    run.threads.evaluated = (thread) => {
      if (run.offer?.thread !== thread) return;
      run.offer.wasEvaluated = true;
      this.conditions.readLane();
    };
    run.threads.deviceCount = () => this.runs.length;
    this.runs.push(run);
    for (const source of state.device.modules()) this.moduleChanged(state.modules.add(source), true);
    run.driver.applySettings();
    if (this.plan) run.resume(this.plan);
    this.wake();
    return run;
  }

  removeDevice(state: DeviceState): void {
    this.runs.find((run) => run.state === state)?.abandon();
    // gdb does nothing more until it has heard the end of a step past a breakpoint, so that thread stays to tell it.
    this.runs = this.runs.filter((run) => !run.isAbandoned || run.isLeading);
    for (const module of state.modules.all()) this.moduleChanged(module, false);
    this.wake();
  }

  moduleChanged(module: LoadedModule | undefined, isLoaded: boolean, acknowledge?: () => void): void {
    if (acknowledge) this.acknowledgements.push(acknowledge);
    if (!module) return;
    const { announcer, burst, client } = this;
    announcer.news.add(module, isLoaded);
    if (isLoaded && isHeavy(module) && (client !== NO_CLIENT || !acknowledge)) this.translateAhead(module);
    if (!isLoaded) this.retire(module.codeRanges);
    const mayWait =
      acknowledge && this.plan?.freesProcess(this.pid) && !client.options.nonStop && !announcer.usesLoader;
    if (mayWait && this.heraldState === 'absent') burst.note(isLoaded);
    if (burst.isOn && announcer.news.isFull) burst.end();
  }

  /** Now nobody waits for an answer, which a client would give up on. */
  private translateAhead(module: LoadedModule): void {
    this.tell(lineForHeavy(module));
    ModuleGroup.of(module).file();
  }

  /** A client takes text only while it waits for a stop. */
  private tell(line: string): void {
    if (this.plan && !this.client.options.nonStop) this.client.output(Buffer.from(`${line}\n`));
    else say(line);
  }

  private retire(code: readonly Range[]): void {
    for (const range of code) this.retiredCode.set(`${range.start} ${range.end}`, range);
  }

  /**
   * At a fork: what to do if lldb follows the child. It then takes its breakpoints to be there already, as copies in
   * memory, and keeps the parent's symbol files, although devices are not inherited.
   */
  bequest(): (child: Presentation) => void {
    const rules = [...this.breakpoints.rules];
    const groups = [...this.announcer.news.groups.values()];
    const retired = [...this.retiredCode.values()];
    return (child) => {
      for (const [address, rule] of rules) child.breakpoints.insert(address, rule);
      child.announcer.news.addStale(groups);
      child.retire([...retired, ...groups.flatMap(({ modules }) => modules.flatMap(({ codeRanges }) => codeRanges))]);
    };
  }

  /** Returns whether the program has been let go on past changes that the client is yet to hear of. */
  endBurst(): boolean {
    this.burst.end();
    return this.plan?.freesProcess(this.pid) === true && !this.announcer.news.isEmpty;
  }

  /** Calls back once the client has had its chance to hear of what the announcer holds now. */
  afterAnnouncing(callback: () => void): void {
    this.acknowledgements.push(callback);
    this.burst.end();
    this.wake();
  }

  wake(): void {
    if (this.isWakeDue) return;
    this.isWakeDue = true;
    setImmediate(() => {
      this.isWakeDue = false;
      this.owner.wake();
    });
  }

  setClient(client: Client): void {
    this.client = client;
    this.breakpoints.clear();
    this.conditions = new LldbConditions(this);
    this.announcer.startOver();
    this.heraldState = 'absent';
    for (const { driver } of this.runs) driver.applySettings();
  }

  /** The program has gone, or is being left. */
  end(): void {
    this.plan = undefined;
    this.burst.end();
    this.heraldState = 'absent';
    for (const acknowledge of this.acknowledgements.splice(0)) acknowledge();
  }

  insertBreakpoint(address: bigint, rule: BreakpointRule): void {
    this.breakpoints.insert(address, rule);
    // In non-stop mode a device may be running, and takes its breakpoints when it next starts.
    for (const { state } of this.runs) state.pause();
  }

  threads(): Thread[] {
    return [
      ...this.runs.flatMap(({ threads }) => threads.list()),
      ...(this.heraldState === 'absent' ? [] : [this.herald]),
    ];
  }

  findThread(tid: number): Thread | undefined {
    if (tid === this.herald.tid) return this.heraldState === 'absent' ? undefined : this.herald;
    return this.runs.map(({ threads }) => threads.find(tid)).find(Boolean);
  }

  listedForUser(): void {
    if (this.client.options.takesAllStops) return;
    for (const { offer } of this.runs) if (offer) offer.wasShown = true;
  }

  shownToUser(tid: number): void {
    for (const { offer } of this.runs) if (offer?.thread.tid === tid) offer.wasShown = true;
  }

  /** Returns whether the plan names a thread of ours. */
  resume(plan: ResumePlan): boolean {
    const action = this.heraldState === 'stopped' ? plan.actionFor(this.herald) : undefined;
    if (action && action.kind !== 'stop') {
      this.heraldState = action.kind === 'step' ? 'stepping' : 'absent';
      this.announcer.endPresentation();
    }
    this.plan = plan;
    this.runs = this.runs.filter((run) => !run.isAbandoned);
    if (this.client.options.takesAllStops) this.conditions.settle(this.runs);
    for (const run of this.runs) run.resume(plan);
    this.breakpoints.removed.clear();
    return this.heraldState === 'stepping' || this.runs.some((run) => run.isLeading);
  }

  halt(): void {
    this.plan = undefined;
    this.burst.end();
    for (const run of this.runs) run.halt();
  }

  /** Returns the next stop, or else keeps the devices going. In all-stop mode a stop halts them all. */
  poll(): Stop | undefined {
    for (const { driver } of this.runs) driver.collect();
    let stop = this.plan && this.announce(this.plan);
    if (!stop && this.heraldState === 'absent')
      for (const acknowledge of this.acknowledgements.splice(0)) acknowledge();
    stop ??= this.advanceDevices();
    if (stop && !this.client.options.nonStop) this.halt();
    return stop;
  }

  /** As among the waves of one device, the thread that the user steps goes first and alone, and then faults. */
  private advanceDevices(): Stop | undefined {
    const { runs } = this;
    if (runs.length < 2) return runs[0]?.advance();
    const inFocus = runs.reduce((a, b) => (b.threads.touchedAt > a.threads.touchedAt ? b : a));
    const leads = (): boolean => inFocus.runsAlone && !this.client.options.nonStop;
    let stop = leads() ? inFocus.advance() : undefined;
    for (const run of runs.toSorted((a, b) => Number(b.pending.hasFault) - Number(a.pending.hasFault))) {
      if (!leads() || (run !== inFocus && run.isLeading)) stop ??= run.advance();
    }
    return stop;
  }

  /** As `poll`, but the devices stay as they are. */
  pollAnnouncement(): Stop | undefined {
    const stop = this.plan && this.announce(this.plan);
    if (stop) this.halt();
    return stop;
  }

  private announce(plan: ResumePlan): Stop | undefined {
    const { announcer, herald } = this;
    if (this.heraldState === 'stepping') {
      herald.shownPc += 1n;
      return this.stopHerald({ kind: 'step' });
    }
    // A client that has resumed only some threads must not hear of another.
    const mayHear = this.client.options.nonStop || plan.freesProcess(this.pid);
    if (!announcer.hasNews || this.heraldState === 'stopped' || !mayHear || this.burst.isOn) return undefined;
    if (announcer.usesLoader) {
      herald.shownPc = IDLE_PC;
      return this.stopHerald({ kind: 'modules-changed' });
    }
    const hook = announcer.hooks.find((candidate) => this.listensAt(candidate));
    if (!hook) return void announcer.skipNews();
    const progress = announcer.present(hook);
    if (progress) this.tell(progress);
    herald.shownPc = hook.function;
    return this.stopHerald({ kind: 'breakpoint' });
  }

  listensAt(hook: JitHook): boolean {
    return this.breakpoints.rules.has(hook.function) || this.owner.hasHostBreakpoint(hook.function);
  }

  private stopHerald(reason: StopReason): Stop {
    this.heraldState = 'stopped';
    this.herald.reason = reason;
    return { kind: 'thread', thread: this.herald };
  }

  isHerald(thread: Thread): boolean {
    return thread === this.herald;
  }
}
