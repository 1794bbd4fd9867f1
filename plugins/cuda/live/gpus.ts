import { type DebugApi, RESULT } from './debug-api';

/** The GPUs that the program has a context on. Others are left alone: other jobs may be using them. */
export class Gpus {
  private readonly contexts = new Map<bigint, number>();
  private readonly suspended = new Set<number>();

  constructor(private readonly api: DebugApi) {}

  inUse(): number[] {
    return [...new Set(this.contexts.values())];
  }

  addContext(context: bigint, gpu: number): void {
    this.contexts.set(context, gpu);
  }

  removeContext(context: bigint): void {
    const gpu = this.contexts.get(context);
    this.contexts.delete(context);
    if (gpu !== undefined && !this.inUse().includes(gpu) && this.suspended.delete(gpu))
      this.api.attempt('resumeDevice', gpu);
  }

  suspend(): void {
    for (const gpu of this.inUse().filter((each) => !this.suspended.has(each))) {
      this.api.check('suspendDevice', this.api.attempt('suspendDevice', gpu), RESULT.suspendedDevice);
      this.suspended.add(gpu);
    }
  }

  resume(): void {
    for (const gpu of this.suspended) {
      this.suspended.delete(gpu);
      this.api.check('resumeDevice', this.api.attempt('resumeDevice', gpu), RESULT.runningDevice);
    }
  }
}
