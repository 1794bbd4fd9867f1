// The library leaves it to us to write breakpoints into the GPU's code.
import type { AmdDevice } from './device';
import type { Module } from './modules';

export class Breakpoints {
  /** The bytes that each one has replaced. */
  readonly saved = new Map<bigint, Buffer>();

  constructor(private readonly device: AmdDevice) {}

  insert(address: bigint): void {
    const { process, code } = this.device;
    const trap = code.at(address)?.architecture.breakpoint;
    if (!trap || this.saved.has(address)) return;
    this.saved.set(address, process.read(address, trap.length));
    process.write(address, trap);
  }

  remove(address: bigint): void {
    const bytes = this.saved.get(address);
    if (bytes) this.device.process.write(address, bytes);
    this.saved.delete(address);
  }

  /** The memory of a module that has gone may be in other use already. */
  forget(module: Module): void {
    for (const address of this.saved.keys()) if (module.holds(address)) this.saved.delete(address);
  }
}
