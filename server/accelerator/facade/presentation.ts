// Some devices of one process, as one client sees them: their threads, their modules, and when they run.
import { type Client, NO_CLIENT } from '../../target/client';
import { say } from '../../target/console';
import { TargetError } from '../../target/errors';
import type { ResumePlan, Stop, StopReason } from '../../target/stops';
import type { BreakpointRule, Target, Thread, Watch } from '../../target/target';
import type { LaneSettings } from '../control/settings';
import { type Freedom, HOLD, RUN } from '../control/terms';
import type { DeviceModel } from '../model/device-model';
import type { LoadedModule } from '../model/loaded-module';
import { Herald } from './announce/herald';
import { ClientBreakpoints } from './client-breakpoints';
import { IntentReader, type Reading } from './intents';
import type { LaneThread } from './lane-thread';
import { explaining } from './refusals';
import { type DeviceContext, ShownDevice } from './shown-device';

export function leastOf(freedoms: readonly Freedom[]): Freedom {
  return freedoms.includes('none') ? 'none' : freedoms.includes('quiet') ? 'quiet' : 'full';
}

/** The one that the user last worked with comes first. */
export function latestFirst(devices: readonly ShownDevice[]): ShownDevice[] {
  return devices.toSorted((a, b) => b.threads.touchedAt - a.threads.touchedAt);
}

export class Presentation implements DeviceContext {
  readonly breakpoints = new ClientBreakpoints();
  readonly herald: Herald;
  client: Client = NO_CLIENT;
  devices: ShownDevice[] = [];
  /** Set while the client waits for a stop; in non-stop mode, from the first resume on. */
  plan?: ResumePlan;
  private intents = new IntentReader(this.breakpoints, NO_CLIENT.options);
  private reading: Reading = { intent: HOLD };
  /** The client has resumed some of our threads and not the whole process, so we owe it a stop. */
  private owesStop = false;
  private isWakeDue = false;

  /** `wakeOwner`: there may be a stop to take by `poll`. */
  constructor(
    readonly pid: number,
    host: Target,
    readonly settings: LaneSettings,
    private readonly wakeOwner: () => void,
  ) {
    this.herald = new Herald(this, host);
  }

  /** False in a program that uses no accelerator, whose resumes then cost nothing more. */
  get hasWork(): boolean {
    return this.devices.length > 0 || this.herald.hasWork;
  }

  get leadingThread(): LaneThread | undefined {
    return this.intents.leadingThread;
  }

  /** What devices may do beside the step that is under way here. */
  get freedomOfOthers(): Freedom {
    return this.client.options.nonStop ? 'full' : (this.leader?.driver.scheduler.freedomOfOthers ?? 'full');
  }

  private get leader(): ShownDevice | undefined {
    const { thread } = this.reading;
    return thread && this.devices.find(({ threads }) => threads.has(thread));
  }

  addDevice(model: DeviceModel): void {
    const device = new ShownDevice(model, this);
    this.devices.push(device);
    for (const source of model.device.modules()) this.herald.moduleChanged(model.modules.add(source), true);
    this.applySettings(device);
    if (this.plan) device.apply(this.plan);
    if (this.plan) device.driver.intend(device.isFree ? RUN : HOLD);
    this.wake();
  }

  /** The device now seems empty. If the client is stepping one of its lanes, it stays to report that lane's end. */
  removeDevice(model: DeviceModel): void {
    const { leader } = this;
    for (const device of this.devices) if (device.model === model && device !== leader) device.end();
    this.devices = this.devices.filter((device) => device.model !== model || device === leader);
    model.forget('all');
    for (const module of model.modules.all()) this.herald.moduleChanged(module, false);
    this.wake();
  }

  moduleChanged(module: LoadedModule | undefined, isLoaded: boolean, acknowledge: () => void): void {
    this.herald.moduleChanged(module, isLoaded, acknowledge);
  }

  mayStartWaves(): boolean {
    return this.herald.isClientCurrent;
  }

  /** A client takes text only while it waits for a stop. */
  tell(line: string): void {
    if (this.plan && this.client !== NO_CLIENT && !this.client.options.nonStop)
      this.client.output(Buffer.from(`${line}\n`));
    else say(line);
  }

  wake(): void {
    if (this.isWakeDue) return;
    this.isWakeDue = true;
    setImmediate(() => {
      this.isWakeDue = false;
      this.wakeOwner();
    });
  }

  setClient(client: Client): void {
    this.client = client;
    this.breakpoints.clear();
    this.intents = new IntentReader(this.breakpoints, client.options);
    this.herald.startOver();
    for (const device of this.devices) {
      device.startOver();
      this.applySettings(device);
    }
  }

  /** The program has gone, or is being left. */
  end(): void {
    this.plan = undefined;
    this.herald.end();
    this.breakpoints.clear();
    for (const device of this.devices) {
      device.driver.abandon();
      device.end();
    }
  }

  insertBreakpoint(address: bigint, rule: BreakpointRule): void {
    this.breakpoints.insert(address, rule);
    // In non-stop mode a device may be running, and takes its breakpoints when it next starts.
    for (const { driver } of this.devices) driver.suspend();
    if (this.plan) this.wake();
  }

  /** Throws, and changes nothing, if a device cannot hold the watchpoint. */
  setWatch(watch: Watch, isOn: boolean): void {
    const apply = (state: boolean): void => {
      this.breakpoints.setWatch(watch, state);
      for (const { watches } of this.devices) watches.update();
    };
    try {
      explaining(this.settings, () => apply(isOn));
    } catch (error) {
      apply(false);
      throw error;
    }
  }

  threads(): Thread[] {
    return [...this.devices.flatMap(({ threads }) => threads.list()), ...this.herald.threads()];
  }

  findThread(tid: number): Thread | undefined {
    const own = this.herald.threads().find((thread) => thread.tid === tid);
    return own ?? this.devices.map(({ threads }) => threads.find(tid)).find(Boolean);
  }

  /** Gives a stop that no thread has caused to a lane, if there is one: that of the user, or else the first that runs. */
  blame(reason: StopReason): Thread | undefined {
    for (const device of reason.kind === 'start' ? this.devices : []) {
      const faulted = device.stopAtWaitingFault();
      if (faulted) return faulted;
    }
    for (const device of this.byFocus()) {
      const threads = device.threads.list().filter(({ hasEnded }) => !hasEnded);
      const thread =
        threads.find((each) => each === device.threads.focus) ??
        threads.find(({ lane }) => lane.isActive) ??
        threads[0];
      if (!thread) continue;
      device.threads.touch(thread);
      device.stop(thread, reason);
      return thread;
    }
    return undefined;
  }

  /** Returns whether the plan names a thread of ours. */
  resume(plan: ResumePlan): boolean {
    const stepsHerald = this.herald.resume(plan);
    this.plan = plan;
    if (this.devices.length === 0) return stepsHerald;
    const resumed = this.devices.filter((device) => device.apply(plan));
    for (const device of this.devices) if (device.model.device.isGone) device.end();
    this.devices = this.devices.filter(({ model }) => !model.device.isGone);
    this.owesStop = resumed.length > 0 && !this.client.options.nonStop && !plan.freesProcess(this.pid);
    this.readIntents();
    return stepsHerald || this.owesStop || this.reading.thread?.action?.kind === 'step';
  }

  halt(): void {
    this.plan = undefined;
    this.owesStop = false;
    this.reading = { intent: HOLD };
    this.herald.endBurst();
    for (const device of this.devices) device.halt();
  }

  /** Returns the next stop, or else keeps the devices going. In all-stop mode a stop halts them all. */
  poll(freedom: Freedom = 'full'): Stop | undefined {
    for (const { driver } of this.devices) driver.collect();
    const stop = this.herald.poll() ?? (this.plan && !this.herald.isPresent ? this.advance(freedom) : undefined);
    if (stop && this.client.options.nonStop) this.readIntents();
    else if (stop) this.halt();
    return stop;
  }

  byFocus(): ShownDevice[] {
    return latestFirst(this.devices);
  }

  private readIntents(): void {
    const { options } = this.client;
    const running = this.byFocus().flatMap((device) => device.runningThreads());
    const isFree = this.devices.some((device) => device.isFree);
    this.reading = this.intents.read(running, isFree);
    const { leader, reading } = this;
    if (reading.thread && reading.intent.kind !== 'step-over') leader?.threads.touch(reading.thread);
    reading.thread?.noteFrames();
    // A thread that has been resumed alone may still need another device, as it may need another wave.
    const mayBeNeeded = leader !== undefined && !options.nonStop;
    for (const device of this.devices)
      device.driver.intend(device === leader ? reading.intent : device.isFree || mayBeNeeded ? RUN : HOLD);
  }

  /** As among the waves of one device, the thread that the user steps goes first, and then faults. */
  private advance(freedom: Freedom): Stop | undefined {
    const { leader, reading } = this;
    for (const device of this.devices) {
      const mayAnswer = device === leader || (reading.intent.kind !== 'step-over' && (device.isFree || leader));
      const focused = mayAnswer ? device.takeFocus(device === leader ? reading.thread : undefined) : undefined;
      if (focused) return focused;
    }
    if (reading.hitsOwnPc && reading.thread) return leader?.stop(reading.thread, { kind: 'breakpoint' });
    const led = leader?.advance('full', reading.thread);
    if (led === 'lane-ended') {
      this.readIntents();
      return this.advance(freedom);
    }
    if (led) return led;
    if (!leader && this.owesStop) return { kind: 'nothing-resumed' };
    const urgency = ({ driver }: ShownDevice): number => Number(driver.scheduler.events.hasAccident);
    for (const device of this.byFocus().sort((a, b) => urgency(b) - urgency(a))) {
      const stop = device === leader ? undefined : device.advance(leastOf([freedom, this.freedomOfOthers]), undefined);
      if (typeof stop === 'object') return stop;
    }
    return undefined;
  }

  private applySettings({ model, watches, driver }: ShownDevice): void {
    try {
      watches.update();
    } catch (error) {
      // The client set them before this device came, and cannot be refused any more.
      if (!(error instanceof TargetError)) throw error;
      model.warn(`the watchpoints do not cover ${model.device.name}: ${error.message}`);
    }
    driver.updateLaunchBreaks();
  }
}
