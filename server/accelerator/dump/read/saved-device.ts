// A device of one of our own cores, behind the plugin contract.
import { FormatError } from '../../../../debuginfo/errors';
import type {
  Call,
  Conventions,
  Device,
  DeviceModule,
  Dump,
  LaneId,
  Launch,
  Plugin,
  SpaceAddress,
  Wave,
} from '../../../../plugins/api';
import type { DumpFile } from '../../../../plugins/common/dump-file';
import { DumpedMemory, notInDump, refuseWrite } from '../../../../plugins/common/dumped-memory';
import { hasLane } from '../../model/coordinates';
import { type Blob, checksum, type SavedDevice, type SavedLaunch, type SavedWave } from '../format/manifest';
import { ALL_LANES, decodeState, type SavedLanes, type StateRecord } from '../format/state-record';

const REMEMBERED_RECORDS = 16;

type RestoredWave = Wave & Pick<SavedWave, 'state' | 'blockState'> & { readonly launch: SavedLaunch };
type HostReader = (address: bigint, length: number) => Buffer;

function readBlob(file: DumpFile, [offset, size, check]: Blob, what: string): Buffer {
  const bytes = file.read(offset, size);
  if (checksum(bytes).toString('hex') === check) return bytes;
  throw new FormatError(`the dump is damaged: ${what} does not match its checksum`);
}

class RestoredDevice implements Device {
  readonly name: string;
  readonly conventions: Conventions;
  readonly disassemble: Device['disassemble'];
  readonly callStack: Device['callStack'];
  readonly writeRegister = refuseWrite;
  readonly writeMemory = refuseWrite;
  private readonly restoredModules: readonly DeviceModule[];
  private readonly byId = new Map<number, RestoredWave>();
  private readonly registerIndexes: ReadonlyMap<string, number>;
  private readonly records = new Map<Blob, StateRecord>();
  /** The addresses of all device-wide spaces are pointers, so one address is one byte whichever space names it. */
  private readonly global: DumpedMemory;
  private readonly bySpace = new Map<string, DumpedMemory>();

  constructor(
    private readonly file: DumpFile,
    private readonly saved: SavedDevice,
    private readonly plugin: Required<Pick<Plugin, 'restore' | 'spaces'>>,
    private readonly readHost: HostReader,
  ) {
    this.name = saved.name;
    const modules = saved.modules.flatMap(({ name, bias, image }, i) => {
      try {
        return { id: i + 1, name, bias, image: readBlob(file, image, 'its image') };
      } catch (error) {
        if (!(error instanceof FormatError)) throw error;
        file.warnings.add(`module ${name} is left out: ${error.message}`);
        return [];
      }
    });
    const code = plugin.restore(modules);
    [this.conventions, this.disassemble, this.restoredModules] = [code.conventions, code.disassemble, code.modules];
    this.callStack = saved.hasCallStacks ? (lane) => this.callsOf(lane) : undefined;
    this.registerIndexes = new Map(saved.registers.map((name, index) => [name, index]));
    for (const wave of saved.waves) {
      const launch = saved.launches[wave.launch];
      if (!launch) throw new FormatError('a wave belongs to no launch');
      this.byId.set(wave.id, { ...wave, launch });
    }
    this.global = new DumpedMemory(file, saved.memory);
    for (const space of new Set(saved.memory.map((extent) => extent.space))) {
      const extents = saved.memory.filter((extent) => extent.space === space);
      this.bySpace.set(space, new DumpedMemory(file, extents));
    }
  }

  modules(): readonly DeviceModule[] {
    return this.restoredModules;
  }

  launches(): Launch[] {
    return this.saved.launches.filter(({ isListed }) => isListed);
  }

  waves(): Wave[] {
    return [...this.byId.values()];
  }

  wave(id: number): Wave | undefined {
    return this.byId.get(id);
  }

  lanePc(lane: LaneId): bigint {
    const pc = this.placeOf(lane)?.pc;
    if (pc === undefined) throw new Error("the lane's pc is not in this dump");
    return pc;
  }

  readRegister({ wave, lane }: LaneId, name: string): Buffer | undefined {
    const wanted = this.registerIndexes.get(name);
    const register = this.recordOf(this.byId.get(wave)?.state)?.registers.find(({ index }) => index === wanted);
    if (!register) return undefined;
    const { bytes, size } = register;
    const part = bytes.length === size ? bytes : bytes.subarray(lane * size, (lane + 1) * size);
    return part.length === size ? part : undefined;
  }

  readMemory(given: SpaceAddress, length: number, lane?: LaneId): Buffer {
    const scope = this.plugin.spaces.find(({ name }) => name === given.space)?.scope;
    if (scope === 'device') return this.readGlobal(given, length);
    const wave = lane && this.byId.get(lane.wave);
    if (!lane || !wave) throw new Error(`${given.space} memory belongs to a lane`);
    const record = this.recordOf(
      scope === 'launch' ? wave.launch.state : scope === 'block' ? wave.blockState : wave.state,
    );
    const space = this.saved.spaces.indexOf(given.space);
    const part = record?.memory.find((each) => each.space === space && [ALL_LANES, lane.lane].includes(each.lane));
    const offset = part ? Number(given.address - part.address) : -1;
    if (part && offset >= 0 && offset < part.bytes.length) return part.bytes.subarray(offset, offset + length);
    // A space may be that of generic pointers, which has no memory of its own.
    const meant = part ? undefined : this.resolvePointer(given.address);
    if (meant && meant.space !== given.space) return this.readMemory(meant, length, lane);
    throw notInDump(given.space, given.address);
  }

  resolvePointer(pointer: bigint): SpaceAddress | undefined {
    // Launches of several modules may each have a window of their own.
    const window = this.saved.windows.find(({ base, size }) => pointer >= base && pointer - base < size);
    if (window) return { space: window.space, address: pointer - window.base };
    for (const [space, memory] of this.bySpace) if (memory.has(pointer)) return { space, address: pointer };
    return undefined;
  }

  makePointer({ space, address }: SpaceAddress, lane: LaneId): bigint {
    const own = this.byId.get(lane.wave)?.launch.bases ?? [];
    const window = [...own, ...this.saved.windows].find((each) => each.space === space);
    if (!window) throw new Error(`the dump does not say what a pointer to ${space} memory would be`);
    return window.base + address;
  }

  private readGlobal({ space, address }: SpaceAddress, length: number): Buffer {
    const bytes = this.global.has(address) ? this.global.read(space, address, length) : this.readHost(address, length);
    if (bytes.length === 0 && length > 0) throw notInDump(space, address);
    return bytes;
  }

  private placeOf({ wave, lane }: LaneId): SavedLanes | undefined {
    return this.recordOf(this.byId.get(wave)?.state)?.lanes.find(({ mask }) => hasLane(mask, lane));
  }

  private callsOf(lane: LaneId): readonly Call[] {
    const calls = this.placeOf(lane)?.calls;
    if (!calls) throw new Error("the lane's callers are not in this dump");
    return calls;
  }

  private recordOf(blob: Blob | undefined): StateRecord | undefined {
    if (!blob) return undefined;
    if (this.records.size === REMEMBERED_RECORDS) this.records.clear();
    const record = this.records.get(blob) ?? decodeState(readBlob(this.file, blob, "a wave's state"));
    this.records.set(blob, record);
    return record;
  }
}

/** Throws, in words for the user, if the plugin cannot make sense of the device's code here. */
export function restoreDevice(file: DumpFile, saved: SavedDevice, plugin: Plugin, readHost: HostReader): Dump {
  const restore = plugin.restore?.bind(plugin);
  if (!restore) throw new Error(`plugin ${plugin.name} cannot restore a device`);
  const device = new RestoredDevice(file, saved, { restore, spaces: plugin.spaces }, readHost);
  return { devices: [{ device, faults: saved.faults.map((fault) => ({ ...fault, kind: 'fault' })) }] };
}
