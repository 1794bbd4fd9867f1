// The variables and functions that libcuda exports in the program for a debugger.
import { readFileSync } from 'node:fs';
import type { HostProgram } from '../../api';
import { LIBRARY } from './debug-api';

export const RUNTIME = 'libcuda.so';

/** As by an upgrade of the driver under a running job. Then not even its symbols can be found. */
export function refuseReplacedDriver({ pid }: HostProgram): void {
  if (/\/libcuda\.so\S* \(deleted\)$/m.test(readFileSync(`/proc/${pid}/maps`, 'utf8')))
    throw new Error("the program's libcuda has been removed or replaced since it was loaded");
}

/** Names are given without their `cudbg`. */
export class DriverGlobals {
  constructor(private readonly host: HostProgram) {}

  has(name: string): boolean {
    return this.host.findSymbol(`cudbg${name}`, RUNTIME) !== undefined;
  }

  address(name: string): bigint {
    const address = this.host.findSymbol(`cudbg${name}`, RUNTIME);
    if (address === undefined) throw new Error(`${LIBRARY} in the program has no cudbg${name}`);
    return address;
  }

  read(name: string): number {
    return this.host.readMemory(this.address(name), 4).readInt32LE();
  }

  readLong(name: string): bigint {
    return this.host.readMemory(this.address(name), 8).readBigUInt64LE();
  }

  write(name: string, value: number): void {
    this.host.writeMemory(this.address(name), Buffer.from(Uint32Array.of(value).buffer));
  }
}
