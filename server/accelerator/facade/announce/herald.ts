// Decides when a client hears of modules. A short-lived thread then hits the breakpoint at which the client listens, is
// stepped once, and is gone.
import type { Range } from '../../../../debuginfo/dwarf/model';
import { type Client, NO_CLIENT } from '../../../target/client';
import type { ResumePlan, Stop, StopReason } from '../../../target/stops';
import type { Library, Target, Thread } from '../../../target/target';
import type { LoadedModule } from '../../model/loaded-module';
import type { ClientBreakpoints } from '../client-breakpoints';
import { StandInThread } from '../facade-thread';
import { IDLE_PC } from '../windows';
import { Announcer } from './announcer';
import { Burst } from './burst';
import { asLibrary, loaderBreakpoints } from './libraries';
import { isHeavy, ModuleGroup, translateAhead } from './module-group';
import { lineForHeavy } from './progress';
import { runtimeFile } from './runtime-file';

export interface HeraldContext {
  readonly pid: number;
  readonly client: Client;
  readonly breakpoints: ClientBreakpoints;
  readonly plan?: ResumePlan;
  tell(line: string): void;
  wake(): void;
}

export class Herald {
  readonly announcer: Announcer = new Announcer(() => this.context.client.options.profile.usesGdbIndex);
  readonly thread: StandInThread;
  /** Where unloaded code was. Clients go on setting their breakpoints there, and those must not reach the memory. */
  readonly retiredCode = new Map<string, Range>();
  private state: 'absent' | 'stopped' | 'stepping' = 'absent';
  private readonly acknowledgements: (() => void)[] = [];
  private readonly burst = new Burst(() => this.context.wake());
  private loaderEvents?: readonly bigint[];
  private hasRuntimeFile = false;

  constructor(
    private readonly context: HeraldContext,
    private readonly host: Target,
  ) {
    this.thread = new StandInThread(context.pid, 'device module loader');
  }

  /** The client finds the symbol files in the list of libraries, and the JIT interface is not offered. */
  get usesLibraries(): boolean {
    const { profile, xml } = this.context.client.options;
    return profile.prefersLibrariesToJit && xml && this.host.execution !== undefined;
  }

  get isPresent(): boolean {
    return this.state !== 'absent';
  }

  get isClientCurrent(): boolean {
    return !this.announcer.hasNews && !this.isPresent;
  }

  get hasWork(): boolean {
    return !this.isClientCurrent || this.acknowledgements.length > 0;
  }

  threads(): Thread[] {
    return this.isPresent ? [this.thread] : [];
  }

  /** The program comes first. */
  libraries(hostLibraries: readonly Library[]): readonly Library[] {
    const { groups } = this.announcer.news;
    if (groups.size === 0 || !this.usesLibraries) return hostLibraries;
    const [program = { path: '', linkMap: 0n, bias: 0n, dynamic: 0n, namespace: 0n }, ...others] = hostLibraries;
    return [program, ...others, ...[...groups.values()].map((group) => asLibrary(group, program.namespace))];
  }

  moduleChanged(module: LoadedModule | undefined, isLoaded: boolean, acknowledge?: () => void): void {
    if (acknowledge) this.acknowledgements.push(acknowledge);
    if (!module) return;
    const { announcer, burst } = this;
    const { client, plan, pid } = this.context;
    if (!this.hasRuntimeFile && module.spaces.device.execution) announcer.news.addFile(runtimeFile());
    this.hasRuntimeFile = true;
    if (isLoaded && announcer.news.revive(module)) return burst.endWithReload();
    announcer.news.add(module, isLoaded);
    if (isLoaded && isHeavy(module) && (client !== NO_CLIENT || !acknowledge)) {
      // Translate while the program runs. Inside a read it would exceed the client's packet timeout.
      this.context.tell(lineForHeavy(module));
      ModuleGroup.of(module).file();
    }
    if (!isLoaded) this.retire(module.codeRanges);
    const mayWait = acknowledge && plan?.freesProcess(pid) && !client.options.nonStop && !announcer.usesLoader;
    if (mayWait && !this.isPresent) burst.note(isLoaded);
    if (burst.isOn && announcer.news.isFull) burst.end();
    // After its own acknowledgement, so that the program works meanwhile.
    if (burst.isOn && isLoaded && client !== NO_CLIENT) this.acknowledgements.push(() => translateAhead(module));
  }

  /** lldb sends no breakpoint again in a child that it follows, and keeps the parent's symbol files. */
  captureForForkChild(): (child: Herald) => void {
    const rules = [...this.context.breakpoints.rules];
    const groups = [...this.announcer.news.groups.values()];
    const retired = [...this.retiredCode.values()];
    return (child) => {
      for (const [address, rule] of rules) child.context.breakpoints.rules.set(address, rule);
      child.announcer.news.addStale(groups);
      child.retire([...retired, ...groups.flatMap((group) => group.codeRanges())]);
    };
  }

  /** Returns whether the program has been let go on past changes that the client is yet to hear of. */
  endBurst(): boolean {
    this.burst.end();
    return this.context.plan?.freesProcess(this.context.pid) === true && !this.announcer.news.isEmpty;
  }

  /** Calls back once the client has had its chance to hear of what the announcer holds now. */
  afterAnnouncing(callback: () => void): void {
    this.acknowledgements.push(callback);
    this.burst.end();
    this.context.wake();
  }

  startOver(): void {
    this.announcer.startOver();
    this.state = 'absent';
  }

  end(): void {
    this.burst.end();
    this.state = 'absent';
    this.acknowledge();
  }

  /** Returns whether the plan steps the thread. */
  resume(plan: ResumePlan): boolean {
    const action = this.state === 'stopped' ? plan.actionFor(this.thread) : undefined;
    if (action && action.kind !== 'stop') {
      this.state = action.kind === 'step' ? 'stepping' : 'absent';
      this.announcer.endPresentation();
    }
    return this.state === 'stepping';
  }

  poll(): Stop | undefined {
    const stop = this.announce();
    if (!this.isPresent) this.acknowledge();
    return stop;
  }

  private acknowledge(): void {
    for (const acknowledge of this.acknowledgements.splice(0)) acknowledge();
  }

  private retire(code: readonly Range[]): void {
    for (const range of code) this.retiredCode.set(`${range.start} ${range.end}`, range);
  }

  /** As `poll`, but the program stays where it waits. */
  announce(): Stop | undefined {
    const { announcer, context } = this;
    const { plan } = context;
    if (!plan) return undefined;
    if (this.state === 'stepping') return this.stopAt(this.thread.shownPc + 1n, { kind: 'step' });
    // A client that has resumed only some threads must not hear of another.
    const mayHear = context.client.options.nonStop || plan.freesProcess(context.pid);
    if (!announcer.hasNews || this.state === 'stopped' || !mayHear || this.burst.isOn) return undefined;
    if (context.client === NO_CLIENT) return void announcer.skipNews();
    if (announcer.usesLoader) return this.stopAt(IDLE_PC, { kind: 'modules-changed' });
    if (this.usesLibraries) return this.announceLibraries();
    const hook = announcer.hooks.find((candidate) => context.breakpoints.isAt(candidate.function));
    if (!hook) return void announcer.skipNews();
    const progress = announcer.present(hook);
    if (progress) context.tell(progress);
    return this.stopAt(hook.function, { kind: 'breakpoint' });
  }

  /** At a `library` stop gdb forgets a step of another thread, and does not read the list if the loader has probes. */
  private announceLibraries(): Stop {
    const { context, announcer, host } = this;
    for (const { group, isLoaded, progress } of announcer.takeAll()) {
      if (!isLoaded) context.breakpoints.removeWithin(group.codeRanges());
      if (progress) context.tell(progress);
    }
    this.loaderEvents ??= loaderBreakpoints(host, context.pid);
    // A probe's arguments are in general registers, and the one that gdb checks is the address of `r_debug`.
    this.thread.generalRegisters = host.loader.libraries(context.pid)[0]?.namespace ?? 0n;
    const address = this.loaderEvents.find((candidate) => context.breakpoints.isAt(candidate));
    return this.stopAt(address ?? IDLE_PC, { kind: address ? 'breakpoint' : 'modules-changed' });
  }

  private stopAt(pc: bigint, reason: StopReason): Stop {
    this.state = 'stopped';
    return { kind: 'thread', thread: Object.assign(this.thread, { shownPc: pc, reason }) };
  }
}
