// The variables and functions that libcuda exports in the program for a debugger.
import type { HostProgram } from '../../api';
import { LIBRARY } from './debug-api';
import { mappingsOf } from './host-mappings';

export const RUNTIME = 'libcuda.so';

/** As by an upgrade of the driver under a running job. The library's back end, which it opens by name, is then another build. */
export function refuseReplacedDriver({ pid }: HostProgram): void {
  if (mappingsOf(pid).some(({ path }) => /\/libcuda\.so\S* \(deleted\)$/.test(path)))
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
