// Reads the state of waves through the plugin contract.
import type { AddressSpace, Call, LaneId, SpaceAddress, Wave } from '../../../../plugins/api';
import { wordValue } from '../../../target/registers';
import { hasLane, lanesOf } from '../../model/coordinates';
import type { DeviceModel } from '../../model/device-model';
import { unlessMissing } from '../../model/lane';
import { ALL_LANES, type SavedLanes, type SavedMemory, type SavedRegister } from '../format/state-record';

const FIRST_LOOK = 64 << 10;
const MAX_PRIVATE_SIZE = 64 << 20;
/** Parameters may start some way into their space. */
const LATE_START = { step: 16, limit: 1024 };
const NO_CALLS: readonly Call[] = [];

function sameCalls(a: readonly Call[] | undefined, b: typeof a): boolean {
  const isSame = (call: Call, i: number): boolean =>
    call.returnAddress === b?.[i]?.returnAddress && call.cfa === b[i]?.cfa;
  return a === b || (a?.length === b?.length && a?.every(isSame) === true);
}

export class WaveReader {
  private readonly stackRegister: number;
  /** By launch and space, and then by a start: how much there is from there on. Finding that out is slow. */
  private readonly lengths = new Map<string, Map<bigint, number>>();
  private readonly stackPlaces = new Map<bigint, SpaceAddress | undefined>();

  constructor(private readonly model: DeviceModel) {
    const { conventions } = model.device;
    const name = unlessMissing(() => conventions.registerName(conventions.stackPointer));
    this.stackRegister = model.plugin.registers.findIndex((each) => each.name === name);
  }

  registers(wave: Wave): SavedRegister[] {
    const { plugin, device } = this.model;
    const saved: SavedRegister[] = [];
    unlessMissing(() => {
      for (const [index, { name, size }] of plugin.registers.entries()) {
        const parts = device.readAllLanes ? device.readAllLanes(wave.id, name) : this.laneByLane(wave, name, size);
        if (!parts) continue;
        const isUniform =
          parts.length <= size || parts.compare(parts, size, parts.length, 0, parts.length - size) === 0;
        const bytes = isUniform ? parts.subarray(0, size) : parts;
        saved.push({ index, size: Math.min(size, bytes.length), bytes });
      }
    });
    return saved;
  }

  places(wave: Wave): SavedLanes[] {
    const { device, modules } = this.model;
    const groups: SavedLanes[] = [];
    const isUniform = wave.active === wave.live;
    if (isUniform && (!device.callStack || modules.isInKernel(wave.pc)))
      return [{ mask: wave.live, pc: wave.pc, calls: device.callStack && NO_CALLS }];
    for (const lane of lanesOf(wave.live)) {
      const id = { wave: wave.id, lane };
      const pc = isUniform || hasLane(wave.active, lane) ? wave.pc : unlessMissing(() => device.lanePc(id));
      const calls = unlessMissing(() => device.callStack?.(id));
      const group = groups.findLast((each) => each.pc === pc && sameCalls(each.calls, calls));
      if (group) group.mask |= 1n << BigInt(lane);
      else groups.push({ mask: 1n << BigInt(lane), pc, calls });
    }
    return groups;
  }

  /** What the lanes of a wave, a block or a launch share. */
  sharedMemory(wave: Wave, scope: AddressSpace['scope']): SavedMemory[] {
    const lane = { wave: wave.id, lane: lanesOf(wave.live)[0] ?? 0 };
    return this.spacesOf(scope).flatMap(({ name, index }) => {
      const lengths = this.lengthsOf(wave, name);
      for (let start = 0; start <= (scope === 'launch' ? LATE_START.limit : 0); start += LATE_START.step) {
        const bytes = this.readToEnd({ space: name, address: BigInt(start) }, lane, lengths);
        if (bytes) return { space: index, lane: ALL_LANES, address: BigInt(start), bytes: Buffer.from(bytes) };
      }
      return [];
    });
  }

  /** A stack that the stack pointer leads into grows down, and has nothing below that. Any other is taken whole. */
  laneMemory(wave: Wave, registers: readonly SavedRegister[]): SavedMemory[] {
    const pointers = registers.find(({ index }) => index === this.stackRegister);
    const saved: SavedMemory[] = [];
    for (const { name: space, index } of this.spacesOf('lane')) {
      const lengths = this.lengthsOf(wave, space);
      let at: SpaceAddress | undefined;
      for (const lane of lanesOf(wave.live)) {
        if (!at || (pointers && pointers.bytes.length > pointers.size)) {
          const stack = pointers && this.stackOf(pointers, lane);
          at = stack?.space === space ? stack : { space, address: 0n };
        }
        const bytes = this.readToEnd(at, { wave: wave.id, lane }, lengths);
        if (bytes) saved.push({ space: index, lane, address: at.address, bytes: Buffer.from(bytes) });
      }
    }
    return saved;
  }

  private stackOf({ bytes, size }: SavedRegister, lane: number): SpaceAddress | undefined {
    const { spaces, device } = this.model;
    const start = (lane * size) % bytes.length;
    const pointer = wordValue(bytes.subarray(start, start + size));
    if (!this.stackPlaces.has(pointer))
      this.stackPlaces.set(
        pointer,
        unlessMissing(() => spaces.resolve(pointer, device.conventions.stackSpace)),
      );
    return this.stackPlaces.get(pointer);
  }

  private spacesOf(wanted: AddressSpace['scope']): { name: string; index: number }[] {
    return this.model.plugin.spaces.flatMap(({ name, scope }, index) => (scope === wanted ? { name, index } : []));
  }

  private lengthsOf({ launch }: Wave, space: string): Map<bigint, number> {
    const key = `${launch.id} ${launch.entry} ${space}`;
    const lengths = this.lengths.get(key) ?? new Map<bigint, number>();
    this.lengths.set(key, lengths);
    return lengths;
  }

  private readToEnd(at: SpaceAddress, lane: LaneId, lengths: Map<bigint, number>): Buffer | undefined {
    const read = (length: number): Buffer | undefined =>
      unlessMissing(() => this.model.device.readMemory(at, length, lane));
    const known = lengths.get(at.address);
    if (known !== undefined) return known > 0 ? read(known) : undefined;
    let bytes = read(FIRST_LOOK);
    for (let length = FIRST_LOOK; bytes?.length === length && length < MAX_PRIVATE_SIZE; bytes = read(length))
      length *= 4;
    // The stand-in for a wave that has ended has no memory, and says nothing of the others.
    if (bytes || unlessMissing(() => this.model.device.readRegister(lane, this.model.plugin.registers[0]?.name ?? '')))
      lengths.set(at.address, bytes?.length ?? 0);
    return bytes?.length ? bytes : undefined;
  }

  private laneByLane({ id, live, width }: Wave, name: string, size: number): Buffer | undefined {
    const { device } = this.model;
    // Where DWARF sees a register as a whole, the compiler also keeps values in the parts of lanes that do not exist.
    const lanes = width && device.conventions.lanesInRegister ? lanesOf((1n << BigInt(width)) - 1n) : lanesOf(live);
    const parts = Buffer.alloc(size * ((lanes.at(-1) ?? 0) + 1));
    for (const lane of lanes) {
      const part = device.readRegister({ wave: id, lane }, name);
      if (!part) return undefined;
      part.copy(parts, lane * size, 0, size);
    }
    return parts;
  }
}
