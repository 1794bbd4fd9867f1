// Run control. The API can run whole GPUs or step one warp, so a few waves are "run" by stepping them in turn.
import type { DeviceEvent, DeviceExecution } from '../../api';
import { exceptionFault, lowestBit, trapFault } from '../machine';
import { type DebugApi, RESULT } from './debug-api';
import { type DriverEvent, readEvents } from './driver-events';
import type { Gpus } from './gpus';
import type { Image, ImageTable } from './image-table';
import type { Warp, WarpTable } from './warp-table';

const ANY_LANE = 0xffffffff;
const BURST_MS = 5;

export interface ExecutionParts {
  readonly api: DebugApi;
  readonly gpus: Gpus;
  readonly warps: WarpTable;
  readonly images: ImageTable;
  wake(): void;
  /** Whatever has been read from the GPUs is out of date. */
  moved(): void;
}

export class CudaExecution implements DeviceExecution {
  /** The ends of attaching and detaching, once the driver has reported them. */
  readonly milestones = new Set<'attached' | 'detached'>();
  private running: 'nothing' | 'all' | readonly number[] = 'nothing';
  private readonly queue: DeviceEvent[] = [];
  /** The GPUs that each is set on. The driver's own answers about breakpoints cannot be relied on. */
  private readonly breakpoints = new Map<bigint, readonly number[]>();
  /** A resume moves a warp past a breakpoint that it has hit, but not past one that it was stepped onto. */
  private readonly stepped = new Set<number>();
  private readonly delivered = new Set<number>();
  private isNotified = false;
  private holdsHost = false;
  private unacknowledged = 0;

  constructor(private readonly parts: ExecutionParts) {}

  notify(): void {
    this.isNotified = true;
    this.parts.wake();
  }

  suspend(): void {
    const wasRunning = this.running === 'all';
    this.running = 'nothing';
    if (!wasRunning) return;
    this.parts.gpus.suspend();
    this.parts.warps.forget();
    this.parts.moved();
    for (const warp of this.parts.warps.all()) this.examine(warp, warp.info?.isBroken ?? false);
  }

  resume(run: 'all' | readonly number[], step?: number): void {
    if (step !== undefined) {
      this.step(step);
      this.queue.push({ kind: 'stepped' });
    } else if (run !== 'all') this.running = run;
    else {
      for (const id of [...this.stepped]) if (this.isAtBreakpoint(id)) this.stepToBreakpoint(id);
      if (this.queue.length === 0) return this.runAll();
    }
    setImmediate(this.parts.wake);
  }

  takeEvents(): DeviceEvent[] {
    if (this.isNotified) this.serveDriver();
    if (typeof this.running === 'object') this.advance(this.running);
    return this.queue.splice(0);
  }

  insertBreakpoint(address: bigint): void {
    const gpus = this.parts.images.gpusWith(address);
    this.breakpoints.set(address, gpus);
    for (const gpu of gpus) this.parts.api.call('setBreakpoint', gpu, address);
  }

  removeBreakpoint(address: bigint): void {
    for (const gpu of this.breakpoints.get(address) ?? []) this.parts.api.attempt('unsetBreakpoint', gpu, address);
    this.breakpoints.delete(address);
  }

  deliverFault(wave: number): void {
    this.delivered.add(wave);
  }

  /** The driver would leave breakpoints in after we have gone. The GPUs stay suspended. */
  clear(): void {
    this.running = 'nothing';
    this.parts.gpus.suspend();
    for (const address of [...this.breakpoints.keys()]) this.removeBreakpoint(address);
    this.unacknowledged = 0;
    this.acknowledge();
  }

  /** Takes the driver's events, with the GPUs suspended. They run on if there is nothing in it for the server. */
  serveDriver(): void {
    this.isNotified = false;
    const { events, holdsHost } = readEvents(this.parts.api);
    if (events.length === 0) return;
    const { running } = this;
    this.holdsHost ||= holdsHost;
    this.suspend();
    for (const event of events) this.handle(event);
    this.acknowledge();
    if (this.queue.length > 0) return;
    if (running === 'all') this.runAll();
    else this.running = running;
  }

  private runAll(): void {
    this.stepped.clear();
    this.running = 'all';
    this.parts.gpus.resume();
  }

  private handle(event: DriverEvent): void {
    const { api, gpus, images, warps } = this.parts;
    switch (event.kind) {
      case 'context-created':
      case 'image-loaded':
        gpus.addContext(event.context, event.gpu);
        gpus.suspend();
        warps.forget();
        if (event.kind === 'image-loaded') this.offerNewCode(images.add(event, event.handle, event.size));
        else api.confinePorts();
        return;
      case 'functions-loaded':
        for (const image of images.where(({ context, module }) => context === event.context && module === event.module))
          this.offerNewCode(image);
        return;
      case 'image-unloaded':
        return this.unload(images.where(({ gpu, handle }) => gpu === event.gpu && handle === event.handle));
      case 'context-destroyed':
        this.unload(images.where(({ context }) => context === event.context));
        gpus.removeContext(event.context);
        return warps.forget();
      case 'attached':
      case 'detached':
        return void this.milestones.add(event.kind);
      case 'other':
    }
  }

  private offerNewCode(image: Image): void {
    const module = this.parts.images.takeNewCode(image);
    if (module) this.queue.push({ kind: 'module-loaded', module, acknowledge: this.holdHost() });
  }

  private unload(images: readonly Image[]): void {
    for (const image of images) {
      this.parts.images.remove(image);
      for (const id of image.moduleIds) this.queue.push({ kind: 'module-unloaded', id, acknowledge: this.holdHost() });
    }
    for (const address of [...this.breakpoints.keys()]) {
      if (this.parts.images.gpusWith(address).length === 0) this.removeBreakpoint(address);
    }
  }

  /** One acknowledgement covers every event that has been read, so it waits for the last of the server's. */
  private holdHost(): () => void {
    this.unacknowledged++;
    return () => {
      this.unacknowledged = Math.max(this.unacknowledged - 1, 0);
      this.acknowledge();
    };
  }

  private acknowledge(): void {
    if (!this.holdsHost || this.unacknowledged > 0) return;
    this.holdsHost = false;
    this.parts.api.call('acknowledgeSyncEvents');
  }

  private examine({ id, exception, pc, active, live }: Warp, hasHit: boolean): void {
    const lane = { wave: id, lane: lowestBit(Number(active || live)) };
    if (exception !== 0) {
      if (!this.delivered.has(id)) this.queue.push(exceptionFault(lane, exception, !this.parts.warps.get(id)?.info));
    } else if (hasHit) this.queue.push(this.breakpoints.has(pc) ? { kind: 'breakpoint', wave: id } : trapFault(lane));
  }

  private isAtBreakpoint(id: number): boolean {
    const warp = this.parts.warps.get(id);
    return warp !== undefined && warp.exception === 0 && this.breakpoints.has(warp.pc);
  }

  private advance(waves: readonly number[]): void {
    for (const deadline = performance.now() + BURST_MS; this.queue.length === 0; ) {
      const movable = waves.filter((id) => this.parts.warps.get(id) && !this.delivered.has(id));
      if (movable.length === 0) this.queue.push({ kind: 'stalled' });
      else if (performance.now() > deadline) return void setImmediate(this.parts.wake);
      for (const id of movable) this.stepToBreakpoint(id);
    }
    this.running = 'nothing';
  }

  private stepToBreakpoint(id: number): void {
    this.step(id);
    if (this.isAtBreakpoint(id)) this.queue.push({ kind: 'breakpoint', wave: id });
  }

  private step(id: number): void {
    const { api, warps } = this.parts;
    const warp = warps.get(id);
    if (!warp) return;
    // A fault cannot be stepped past. It is reported again, or the whole GPU runs into it.
    if (!warp.info || warp.exception !== 0) return this.examine(warp, false);
    const { gpu, sm, slot } = warp.info;
    const isLifted = this.breakpoints.has(warp.pc);
    const mask = Buffer.alloc(8);
    if (isLifted) this.removeBreakpoint(warp.pc);
    const result = api.attempt('singleStepWarp', gpu, sm, slot, ANY_LANE, 1, 0, mask);
    api.check('singleStepWarp', result, RESULT.invalidWarp);
    if (isLifted) this.insertBreakpoint(warp.pc);
    this.stepped.add(id);
    this.parts.moved();

    if ((mask.readBigUInt64LE() & ~(1n << BigInt(slot))) === 0n) {
      warps.reread(warp);
      const moved = warps.get(id);
      if (moved) this.examine(moved, false);
      return;
    }
    // At a barrier the driver has run the block's other warps too.
    const before = new Map(warps.all().map((each) => [each.id, each.pc]));
    warps.forget();
    for (const each of warps.all().filter((other) => other.id === id || before.get(other.id) !== other.pc)) {
      const hasHit = each.id !== id && this.breakpoints.has(each.pc);
      if (hasHit) this.stepped.add(each.id);
      this.examine(each, hasHit);
    }
  }
}
