// Run control. The API can run whole GPUs, or step one warp.
//
// To the server every event suspends the device. The GPUs themselves are held only once something needs that: a look at
// the warps, a step or a change of breakpoints. Like cuda-gdb, we let them run through the loading of modules.
import type { DeviceEvent, DeviceExecution, RunAbilities } from '../../api';
import { flowAt, isTransfer, isTrap } from '../cubin/flow';
import { exceptionFault, INSTRUCTION_SIZE, isBarrier, lowestBit, trapFault } from '../machine';
import { Breakpoints } from './breakpoints';
import { type DebugApi, type PendingCall, RESULT } from './debug-api';
import type { WarpInfo } from './device-info';
import { readEvents } from './driver-events';
import type { Gpus } from './gpus';
import type { ImageTable } from './image-table';
import { ModuleEvents } from './module-events';
import type { Warp, WarpTable } from './warp-table';

const ANY_LANE = 0xffffffff;
/** Steps go on without the event loop for this long. */
const BURST_MS = 5;
/** How long `suspend` waits for a step. One at a barrier lasts until the block's other warps have come. */
const STEP_PATIENCE_MS = 500;

export interface ExecutionParts {
  readonly api: DebugApi;
  readonly gpus: Gpus;
  readonly warps: WarpTable;
  readonly images: ImageTable;
  wake(): void;
  warn(message: string): void;
  /** Whatever has been read from the GPUs is out of date. */
  moved(): void;
  contextDestroyed(): void;
}

/** What the server's last resume asks for. */
interface ResumeRequest {
  readonly runsAll: boolean;
  readonly step?: number;
  /** Where that warp is to run to. If the driver declines, it is stepped once. */
  goal?: bigint;
  /** The warps that the driver has declined to step since. */
  readonly refused: Set<number>;
}

/** A call that moves one warp, and has begun. */
interface Step {
  readonly warp: Warp;
  readonly slot: number;
  readonly name: 'singleStepWarp' | 'resumeWarpsUntilPC';
  readonly goal?: bigint;
  readonly call: PendingCall;
  readonly movedSlots: Buffer;
  isBlocked: boolean;
}

export class CudaExecution implements DeviceExecution {
  readonly abilities: RunAbilities = {
    runsSubsets: false,
    runTo: (wave, address) => this.start({ runsAll: false, step: wave, goal: address, refused: new Set() }),
    flowAt: (address) => {
      const code = this.parts.images.codeAt(address);
      return code && flowAt(code, address);
    },
    stepRunsBlock: (wave) => {
      this.holdForLook();
      return this.isAtBarrier(wave);
    },
  };
  /** The ends of attaching and detaching, once the driver has reported them. */
  readonly milestones = new Set<'attached' | 'detached'>();
  /** Absent while the device counts as suspended. */
  private request?: ResumeRequest;
  private step?: Step;
  /** A warp that cannot be stepped is run, with all others, to one of these breakpoints. */
  private fallbackRun?: { readonly warp: Warp; readonly ends: readonly bigint[] };
  private readonly queue: DeviceEvent[] = [];
  private readonly breakpoints: Breakpoints;
  private readonly modules: ModuleEvents;
  /** A resume moves a warp past a breakpoint that it has hit, but not past one that it was stepped onto. */
  private readonly stepped = new Set<number>();
  private readonly delivered = new Set<number>();
  /** Since the last 'stepped'. */
  private hasMovedOthers = false;
  private isNotified = false;
  private holdsHost = false;
  /** We have found a stop before its event, which then does not mean that the GPUs are still suspended. */
  private expectsLateStopEvent = false;

  constructor(private readonly parts: ExecutionParts) {
    this.breakpoints = new Breakpoints(parts.api, parts.images, parts.warn);
    this.modules = new ModuleEvents(parts.gpus, parts.images, () => setImmediate(parts.wake));
  }

  /** The driver takes no other call meanwhile. */
  get isInStep(): boolean {
    return this.step !== undefined;
  }

  notify(): void {
    this.isNotified = true;
    this.parts.wake();
  }

  suspend(): void {
    const { step } = this;
    if (step && !step.isBlocked && !this.endStep(step, STEP_PATIENCE_MS)) {
      step.isBlocked = true;
      this.parts.warn(
        'a step waits for other warps. Until it ends the GPU cannot be read, and its warps are listed as before it',
      );
    }
    this.request = undefined;
    this.hold();
  }

  /** For a look at the warps. If the device is meant to run, it goes on afterwards. */
  holdForLook(): void {
    if (this.parts.gpus.areSuspended) return;
    this.hold();
    setImmediate(this.parts.wake);
  }

  resume(run: 'all' | readonly number[], step?: number): void {
    this.start({ runsAll: run === 'all', step, refused: new Set() });
  }

  private start(request: ResumeRequest): void {
    this.request = request;
    this.proceed();
    this.releaseHost();
    if (this.queue.length > 0 || this.isNotified) setImmediate(this.parts.wake);
  }

  takeEvents(): DeviceEvent[] {
    if (this.step) this.proceed();
    if (this.isNotified && !this.step) this.serveDriver();
    this.proceed();
    if (this.queue.length > 0) this.request = undefined;
    this.releaseHost();
    return this.queue.splice(0);
  }

  insertBreakpoint(address: bigint): void {
    this.breakpoints.wanted.add(address);
  }

  removeBreakpoint(address: bigint): void {
    this.breakpoints.wanted.delete(address);
  }

  deliverFault(wave: number): void {
    this.delivered.add(wave);
  }

  /** Returns whether no step is under way any more. */
  abandonStep(): boolean {
    if (this.step?.call(0) !== undefined) this.step = undefined;
    return !this.step;
  }

  /** The driver would leave breakpoints in after we have gone. */
  clear(): void {
    const { gpus } = this.parts;
    this.request = this.fallbackRun = undefined;
    this.breakpoints.wanted.clear();
    this.modules.abandon();
    if (!this.breakpoints.arePlanted(new Set())) {
      gpus.suspend();
      this.breakpoints.plant(new Set());
    }
    this.acknowledge();
  }

  /** Answers the driver at once, in an attach or a detach. Returns the events about modules, and drops the others. */
  drainEvents(): DeviceEvent[] {
    this.serveDriver();
    this.modules.abandon();
    this.acknowledge();
    return this.queue.splice(0).filter((event) => 'acknowledge' in event);
  }

  /** Suspends the GPUs and queues what has stopped them, however long ago. An attach ends with it. */
  suspendAndCollect(): void {
    this.parts.gpus.suspend();
    if (this.collectStops()) this.expectsLateStopEvent = true;
  }

  private serveDriver(): void {
    const { api, gpus, warps } = this.parts;
    this.isNotified = false;
    const { events, holdsHost } = readEvents(api);
    this.holdsHost ||= holdsHost;
    for (const event of events) {
      this.queue.push(...this.modules.translate(event));
      if (event.kind === 'attached' || event.kind === 'detached') this.milestones.add(event.kind);
      if (event.kind === 'context-created') api.confinePorts();
      if (event.kind === 'context-destroyed') this.parts.contextDestroyed();
      if (event.kind === 'context-created' || event.kind === 'context-destroyed') warps.forget();
    }
    if (events.some(({ kind }) => kind === 'image-loaded' || kind === 'functions-loaded'))
      this.breakpoints.codeLoaded();
    if (events.some(({ kind }) => kind === 'suspended')) {
      if (!gpus.areSuspended) {
        if (this.expectsLateStopEvent) gpus.suspend();
        gpus.areSuspended = true;
        this.collectStops();
      }
      this.expectsLateStopEvent = false;
    }
    if (events.some(({ kind }) => kind === 'image-unloaded' || kind === 'context-destroyed')) {
      if (this.breakpoints.hasOrphans()) this.hold();
      this.breakpoints.dropOrphans();
    }
  }

  /** The thread may go on to launch a kernel, which must find its breakpoints in place, or the GPUs held. */
  private releaseHost(): void {
    if (!this.holdsHost || !this.modules.areAcknowledged || this.step) return;
    if (!this.request) this.hold();
    this.acknowledge();
  }

  private acknowledge(): void {
    if (!this.holdsHost) return;
    this.holdsHost = false;
    this.parts.api.call('acknowledgeSyncEvents');
  }

  private hold(): void {
    if (!this.parts.gpus.areSuspended) this.suspendAndCollect();
  }

  /** After the GPUs have run. Returns whether a warp has given the driver a reason to stop them. */
  private collectStops(): boolean {
    const { warps, moved } = this.parts;
    const { fallbackRun } = this;
    this.fallbackRun = undefined;
    warps.forget();
    moved();
    const stopped = warps.all().filter(({ info, exception }) => info?.isBroken || exception);
    for (const warp of stopped) this.examine(warp, true);
    if (fallbackRun && warps.get(fallbackRun.warp.id)?.pc !== fallbackRun.warp.pc) this.queue.push({ kind: 'stepped' });
    return stopped.length > 0;
  }

  private examine({ id, exception, pc, active, live }: Warp, isBroken: boolean): void {
    const lane = { wave: id, lane: lowestBit(Number(active || live)) };
    if (exception && !this.delivered.has(id)) this.queue.push(exceptionFault(lane, exception));
    if (exception || !isBroken) return;
    const { wanted } = this.breakpoints;
    const address = this.breakpoints.hitAt(pc);
    if (wanted.has(pc)) this.queue.push({ kind: 'breakpoint', wave: id });
    else if (address === undefined) this.queue.push(trapFault(lane));
    else if (wanted.has(address))
      this.queue.push(trapFault(lane, `breakpoint that the driver has moved from 0x${address.toString(16)}`));
  }

  private isAtBreakpoint(id: number): boolean {
    const warp = this.parts.warps.get(id);
    return warp !== undefined && !warp.exception && this.breakpoints.wanted.has(warp.pc);
  }

  /** Whether the pc is at a trap or after it, only hardware can tell. */
  private isByTrap(pc: bigint): boolean {
    const code = this.parts.images.codeAt(pc);
    return code !== undefined && (isTrap(code, pc) || isTrap(code, pc - BigInt(INSTRUCTION_SIZE)));
  }

  private isAtBarrier(id: number): boolean {
    const warp = this.parts.warps.get(id);
    const code = warp?.info && this.parts.images.codeAt(warp.pc);
    return warp !== undefined && code !== undefined && isBarrier(code.bytesFrom(warp.pc));
  }

  /** Carries out the request, until there is an event or something to wait for. */
  private proceed(): void {
    const deadline = performance.now() + BURST_MS;
    for (let { request } = this; request && this.queue.length === 0; ) {
      if (this.step) {
        if (this.endStep(this.step, 0)) continue;
        return;
      }
      if (this.needsHeldGpus(request) && !this.parts.gpus.areSuspended) {
        this.hold();
        continue;
      }
      const id = this.nextToStep(request);
      if (id === undefined)
        return request.runsAll ? this.runAll(request) : void this.queue.push({ kind: 'stalled', needsAll: true });
      if (performance.now() > deadline) return void setImmediate(this.parts.wake);
      this.beginStep(id, request);
    }
  }

  private needsHeldGpus({ runsAll, step, refused }: ResumeRequest): boolean {
    return (
      !runsAll ||
      (step !== undefined && !refused.has(step)) ||
      !this.breakpoints.arePlanted(this.breakpointsToRunWith())
    );
  }

  private breakpointsToRunWith(): ReadonlySet<bigint> {
    const { wanted } = this.breakpoints;
    return this.fallbackRun ? new Set([...wanted, ...this.fallbackRun.ends]) : wanted;
  }

  private nextToStep({ runsAll, step, refused }: ResumeRequest): number | undefined {
    if (step !== undefined) return refused.has(step) ? undefined : step;
    return runsAll ? [...this.stepped].find((id) => !refused.has(id) && this.isAtBreakpoint(id)) : undefined;
  }

  private runAll({ step }: ResumeRequest): void {
    const { gpus, warps } = this.parts;
    if (!gpus.areSuspended) return;
    const warp = step === undefined ? undefined : warps.get(step);
    if (warp?.info) {
      const ends = this.successorsOf(warp.pc, warp.info);
      const lane = { wave: warp.id, lane: lowestBit(warp.info.active || warp.info.live) };
      if (!ends) return void this.queue.push(trapFault(lane, 'indirect jump that the driver declines to step'));
      this.fallbackRun = { warp, ends };
    }
    this.breakpoints.plant(this.breakpointsToRunWith());
    this.stepped.clear();
    gpus.resume();
  }

  /** Every place that the warp may be at after one instruction. Undefined if the code does not tell. */
  private successorsOf(pc: bigint, { gpu, sm, slot, active, live }: WarpInfo): bigint[] | undefined {
    const code = this.parts.images.codeAt(pc);
    const flow = code && flowAt(code, pc);
    if (!code || (!flow && isTransfer(code, pc))) return undefined;
    const next = pc + BigInt(INSTRUCTION_SIZE);
    if (flow && 'target' in flow) return flow.kind === 'branch' ? [next, flow.target] : [flow.target];
    const caller = Buffer.alloc(8);
    const lane = lowestBit(active || live);
    const returns =
      flow?.kind !== 'next' && !this.parts.api.refusalOf('readVirtualReturnAddress', gpu, sm, slot, lane, 0, caller);
    return returns ? [next, caller.readBigUInt64LE()] : [next];
  }

  private beginStep(id: number, request: ResumeRequest): void {
    const warp = this.parts.warps.get(id);
    // A fault cannot be stepped past. It is reported again, or the whole GPU runs into it.
    if (!warp?.info || warp.exception) {
      if (warp) this.examine(warp, false);
      return this.stepEnded(id);
    }
    // The step would be made with the breakpoint out, and the block's other warps would pass it unseen.
    if (this.isAtBreakpoint(id) && this.isAtBarrier(id)) return void request.refused.add(id);
    const { gpu, sm, slot } = warp.info;
    const others = new Set(this.breakpoints.wanted);
    others.delete(warp.pc);
    // The driver sets one of its own there.
    if (request.goal !== undefined) others.delete(request.goal);
    this.breakpoints.plant(others);
    const movedSlots = Buffer.alloc(8);
    const { goal } = request;
    request.goal = undefined;
    const name = goal === undefined ? 'singleStepWarp' : 'resumeWarpsUntilPC';
    const args = goal === undefined ? [slot, ANY_LANE, 1, 0, movedSlots] : [1n << BigInt(slot), goal];
    const call = this.parts.api.begin(name, [gpu, sm, ...args], BURST_MS);
    this.step = { warp, slot, name, goal, call, movedSlots, isBlocked: false };
  }

  /** Returns whether it has ended in time. */
  private endStep({ warp, slot, name, goal, call, movedSlots }: Step, milliseconds: number): boolean {
    const { api, gpus, warps } = this.parts;
    const result = call(milliseconds);
    if (result === undefined) return false;
    this.step = undefined;
    this.parts.moved();
    if (result === RESULT.runningDevice) gpus.areSuspended = false;
    const isRefused = api.refusal(name, result) !== undefined;
    if (isRefused) gpus.suspend();

    let hasMoved = true;
    if (!isRefused && (movedSlots.readBigUInt64LE() & ~(1n << BigInt(slot))) === 0n) warps.reread(warp);
    else {
      this.collectBarrierStops(warp.id);
      hasMoved = !isRefused || warps.get(warp.id)?.pc !== warp.pc;
    }
    const now = warps.get(warp.id);
    if (now) this.examine(now, hasMoved && goal !== undefined && now.pc !== goal && this.isByTrap(now.pc));
    this.stepped.add(warp.id);
    if (hasMoved) this.stepEnded(warp.id);
    else if (name === 'singleStepWarp') this.request?.refused.add(warp.id);
    return true;
  }

  /** At a barrier the driver runs the block's other warps too. */
  private collectBarrierStops(stepping: number): void {
    const { warps } = this.parts;
    const before = new Map(warps.all().map((each) => [each.id, each]));
    warps.forget();
    this.hasMovedOthers = true;
    for (const each of warps.all()) {
      const old = before.get(each.id);
      if (each.id === stepping || (old?.pc === each.pc && old.exception?.code === each.exception?.code)) continue;
      const hasHit = this.breakpoints.wanted.has(each.pc);
      if (hasHit) this.stepped.add(each.id);
      this.examine(each, hasHit || (each.info?.isBroken ?? false));
    }
  }

  private stepEnded(id: number): void {
    if (this.request?.step === id) {
      this.queue.push({ kind: 'stepped', movedOthers: this.hasMovedOthers });
      this.hasMovedOthers = false;
    } else if (this.isAtBreakpoint(id)) this.queue.push({ kind: 'breakpoint', wave: id });
  }
}
