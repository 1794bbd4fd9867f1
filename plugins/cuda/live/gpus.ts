import { type DebugApi, RESULT } from './debug-api';

/** The driver stops all GPUs at a hit, also those without a context, so they are suspended and resumed together. */
export class Gpus {
  areSuspended = false;
  private readonly contexts = new Map<bigint, number>();

  constructor(
    private readonly api: DebugApi,
    private readonly count: number,
  ) {}

  inUse(): number[] {
    return [...new Set(this.contexts.values())];
  }

  addContext(context: bigint, gpu: number): void {
    this.contexts.set(context, gpu);
  }

  removeContext(context: bigint): void {
    this.contexts.delete(context);
  }

  suspend(): void {
    if (this.areSuspended) return;
    // First, so that those before a failure are resumed again.
    this.areSuspended = true;
    this.callEach('suspendDevice', RESULT.suspendedDevice);
  }

  resume(): void {
    if (!this.areSuspended) return;
    this.callEach('resumeDevice', RESULT.runningDevice);
    this.areSuspended = false;
  }

  private callEach(name: 'suspendDevice' | 'resumeDevice', harmless: number): void {
    const inUse = this.inUse();
    const results = Array.from({ length: this.count }, (_, gpu) => this.api.attempt(name, gpu));
    for (const [gpu, result] of results.entries()) if (inUse.includes(gpu)) this.api.check(name, result, harmless);
  }
}
