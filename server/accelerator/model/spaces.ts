import type { AddressSpace, Device, LaneId, SpaceAddress, Wave } from '../../../plugins/api';
import { TargetError } from '../../target/errors';
import type { MemoryReader } from '../../target/memory-reader';
import { SharedLines } from './shared-lines';

/** The contract's limit for a space that is not the whole device's. Past it, an address is a pointer. */
const MAX_OFFSET = 1n << 36n;

/** The host's memory, which a device's generic pointers reach too. */
export interface HostMemory {
  readonly reader: MemoryReader;
  write(address: bigint, bytes: Buffer): void;
}

export class Spaces {
  private lines?: SharedLines;

  constructor(
    readonly device: Device,
    readonly list: readonly AddressSpace[],
    private readonly host: HostMemory,
  ) {}

  named(name: string): AddressSpace {
    const space = this.list.find((candidate) => candidate.name === name);
    if (space) return space;
    throw new TargetError(
      'refused',
      `no address space is named ${name}; there are ${this.list.map((each) => each.name).join(', ')}`,
    );
  }

  /** Undefined for the host's memory. Without a DWARF space the address is a generic pointer. */
  resolve(address: bigint, dwarfSpace?: bigint): SpaceAddress | undefined {
    const space = dwarfSpace === undefined ? undefined : this.device.conventions.spaceName?.(dwarfSpace);
    return space ? { space, address } : this.device.resolvePointer(address);
  }

  /** Undefined where all lanes see the same memory, so that the address itself will do. */
  privateAddress(address: bigint, dwarfSpace?: bigint): SpaceAddress | undefined {
    const at = this.resolve(address, dwarfSpace);
    return at && at.address < MAX_OFFSET && this.list.some(({ name, scope }) => name === at.space && scope !== 'device')
      ? at
      : undefined;
  }

  /** `at` is what `resolve` gives for the pointer. */
  read(at: SpaceAddress | undefined, pointer: bigint, size: number, lane: LaneId): Buffer {
    return at ? this.device.readMemory(at, size, lane) : this.host.reader.bytes(pointer, size);
  }

  /** Runs `work`, which must write nothing, with the memory that lanes share read only once. */
  withSharedLines<T>(work: () => T): T {
    this.lines = new SharedLines(this);
    try {
      return work();
    } finally {
      this.lines = undefined;
    }
  }

  readWhole(address: bigint, size: number, dwarfSpace: bigint | undefined, wave: Wave, lane: LaneId): Buffer {
    const at = this.resolve(address, dwarfSpace);
    const bytes = this.lines?.read(at, address, size, wave, lane.lane) ?? this.read(at, address, size, lane);
    if (bytes.length < size) throw new TargetError('bad-address', 'the value runs past the end of its memory');
    return bytes;
  }

  write(address: bigint, bytes: Buffer, dwarfSpace: bigint | undefined, lane: LaneId): void {
    const at = this.resolve(address, dwarfSpace);
    if (at) this.device.writeMemory(at, bytes, lane);
    else this.host.write(address, bytes);
  }
}
