// The library leaves it to us to write breakpoints into the GPU's code.
import type { AmdDevice } from './device';
import type { Module } from './modules';

export class Breakpoints {
  /** The bytes that each one has replaced. */
  readonly saved = new Map<bigint, Buffer>();

  constructor(private readonly device: AmdDevice) {}

  insert(address: bigint): void {
    const { process, code } = this.device;
    const module = code.at(address);
    if (!module || this.saved.has(address)) return;
    const { architecture } = module;
    const { breakpoint: trap, largestInstruction } = architecture;
    // To step past it the library decodes the instruction, and reads what the trap does not cover from memory.
    const original = module.bytesOf({ address, size: largestInstruction });
    const withZeroedUnusedOperands = architecture.withZeroedUnusedOperands(original);
    const length = withZeroedUnusedOperands.equals(original)
      ? trap.length
      : (architecture.disassemble(address, withZeroedUnusedOperands)?.size ?? trap.length);
    this.saved.set(address, process.read(address, length));
    process.write(address, Buffer.concat([trap, withZeroedUnusedOperands.subarray(trap.length, length)]));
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
