// All GPUs of a program as one Device: the driver stops them together, and has one queue of events for them.
import type { Call, Device, DeviceModule, HostProgram, LaneId, Launch, SpaceAddress, Wave } from '../../api';
import { CONVENTIONS } from '../cubin/conventions';
import { disassembler } from '../cubin/disassembler';
import { parseRegister, REGISTER_FILES, type RegisterFile } from '../machine';
import { type DebugApi, type MemoryKind, RESULT } from './debug-api';
import type { WarpInfo } from './device-info';
import { CudaExecution } from './execution';
import { Gpus } from './gpus';
import { HostMappings } from './host-mappings';
import { ImageTable } from './image-table';
import { WarpTable } from './warp-table';

const MAX_CALL_DEPTH = 4096;
/** GPUs use no address outside these. */
const POINTERS = { start: 1n << 32n, end: 1n << 57n };

/** The API's name for each space, and how many of GPU, SM, warp and lane select one copy of it. */
const MEMORY: Readonly<Record<string, readonly [MemoryKind, number]>> = {
  global: ['Global', 0],
  constant: ['Global', 0],
  param: ['Param', 3],
  shared: ['Shared', 3],
  local: ['Local', 4],
  generic: ['Generic', 4],
};

export class CudaDevice implements Device {
  readonly name: string;
  readonly conventions = CONVENTIONS;
  readonly execution: CudaExecution;
  readonly disassemble: Device['disassemble'];
  readonly gpus: Gpus;
  private readonly warps: WarpTable;
  private readonly mappings: HostMappings;
  private readonly earlyModules = new Map<number, DeviceModule>();
  /** Each register file of a lane is read whole, once at each stop. */
  private readonly registers = new Map<string, Buffer>();

  constructor(
    private readonly api: DebugApi,
    private readonly host: HostProgram,
  ) {
    const count = api.number('getNumDevices');
    this.name = count === 1 ? api.text('getDeviceName', 0) : `${count} CUDA GPUs`;
    this.gpus = new Gpus(api);
    this.warps = new WarpTable(api, this.gpus);
    this.mappings = new HostMappings(host.pid);
    const { gpus, warps } = this;
    const images = new ImageTable(api);
    this.execution = new CudaExecution({
      api,
      gpus,
      warps,
      images,
      wake: () => host.wake(),
      moved: () => this.registers.clear(),
    });
    this.disassemble = disassembler((address) => api.text('getSmType', images.gpusWith(address)[0] ?? 0));
  }

  /** Serves the driver while the server has not been offered the device yet. */
  serveUnoffered(): void {
    this.execution.serveDriver();
    for (const event of this.execution.takeEvents()) {
      if (event.kind === 'module-loaded') this.earlyModules.set(event.module.id, event.module);
      if (event.kind === 'module-unloaded') this.earlyModules.delete(event.id);
      if ('acknowledge' in event) event.acknowledge();
    }
  }

  modules(): DeviceModule[] {
    return [...this.earlyModules.values()];
  }

  launches(): Launch[] {
    return this.warps.launches();
  }

  waves(): Wave[] {
    return this.warps.all();
  }

  wave(id: number): Wave | undefined {
    return this.warps.get(id);
  }

  lanePc(lane: LaneId): bigint {
    return this.infoOf(lane).lanePc(lane.lane);
  }

  callStack(lane: LaneId): Call[] {
    if (!this.warps.get(lane.wave)?.info) return [];
    const place = this.placeOf(lane);
    return Array.from({ length: Math.min(this.api.number('readCallDepth', ...place), MAX_CALL_DEPTH) }, (_, level) => ({
      returnAddress: this.api.ask('readVirtualReturnAddress', 8, ...place, level).readBigUInt64LE(),
    }));
  }

  readRegister(lane: LaneId, name: string): Buffer | undefined {
    const register = parseRegister(name);
    if (!register || !this.warps.get(lane.wave)?.info) return undefined;
    const bytes = this.registerFile(lane, register.file).subarray(4 * register.index, 4 * register.index + 4);
    return bytes.length === 4 ? bytes : undefined;
  }

  writeRegister(lane: LaneId, name: string, bytes: Buffer): void {
    const register = parseRegister(name);
    if (!register || !this.readRegister(lane, name)) throw new Error(`the warp has no register ${name}`);
    const { file, index } = register;
    const place = this.placeOf(lane).slice(0, file.startsWith('U') ? 3 : 4);
    const all = Buffer.from(this.registerFile(lane, file));
    this.registers.clear();
    if (file.endsWith('R')) {
      this.api.call(file === 'R' ? 'writeRegister' : 'writeUniformRegister', ...place, index, bytes.readUInt32LE());
    } else {
      all.writeUInt32LE(Number(bytes.readUInt32LE() !== 0), 4 * index);
      this.api.call(file === 'P' ? 'writePredicates' : 'writeUniformPredicates', ...place, all.length / 4, all);
    }
  }

  readMemory(at: SpaceAddress, length: number, lane?: LaneId): Buffer {
    const bytes = Buffer.alloc(length);
    const read = (count: number): number => this.transfer('read', at, bytes.subarray(0, count), lane);
    if (length === 0 || read(length) === RESULT.success) return bytes;
    this.api.check(`reading ${at.space} memory`, read(1));
    // The API reads all or nothing, so the end of the memory has to be searched for.
    let [good, bad] = [1, length];
    while (bad - good > 1) {
      const middle = (good + bad) >> 1;
      if (read(middle) === RESULT.success) good = middle;
      else bad = middle;
    }
    read(good);
    return bytes.subarray(0, good);
  }

  writeMemory(at: SpaceAddress, bytes: Buffer, lane?: LaneId): void {
    this.api.check(`writing ${at.space} memory`, this.transfer('write', at, bytes, lane));
  }

  /** The API does not say where the windows of local and shared memory are, so only a lane can read through them. */
  resolvePointer(address: bigint): SpaceAddress | undefined {
    const mayBeOurs = address >= POINTERS.start && address < POINTERS.end && this.gpus.inUse().length > 0;
    if (!mayBeOurs || this.mappings.has(address)) return undefined;
    const result = this.api.attempt('readGlobalMemory', address, Buffer.alloc(1), 1);
    return { space: result === RESULT.success || result === RESULT.notInDeviceMemory ? 'global' : 'generic', address };
  }

  makePointer({ space }: SpaceAddress): bigint {
    throw new Error(`the driver does not say what a pointer to ${space} memory would be`);
  }

  private infoOf({ wave }: LaneId): WarpInfo {
    const info = this.warps.get(wave)?.info;
    if (!info) throw new Error('the warp has exited');
    return info;
  }

  private placeOf(lane: LaneId): number[] {
    const { gpu, sm, slot } = this.infoOf(lane);
    return [gpu, sm, slot, lane.lane];
  }

  private transfer(way: 'read' | 'write', { space, address }: SpaceAddress, bytes: Buffer, lane?: LaneId): number {
    const [kind, coordinates] = MEMORY[space] ?? ['Global', 0];
    const place = lane && coordinates > 0 ? this.placeOf(lane).slice(0, coordinates) : [];
    if (place.length < coordinates) throw new Error(`${space} memory belongs to a lane`);
    const result = this.api.attempt(`${way}${kind}Memory`, ...place, address, bytes, bytes.length);
    if (result !== RESULT.notInDeviceMemory) return result;
    const gpu = place[0] ?? this.gpus.inUse()[0] ?? 0;
    const onHost = this.api.ask('getHostAddrFromDeviceAddr', 8, gpu, address).readBigUInt64LE();
    if (way === 'read') this.host.readMemory(onHost, bytes.length).copy(bytes);
    else this.host.writeMemory(onHost, bytes);
    return RESULT.success;
  }

  private registerFile(lane: LaneId, file: RegisterFile): Buffer {
    const key = `${lane.wave} ${lane.lane} ${file}`;
    const bytes = this.registers.get(key) ?? this.readRegisterFile(this.placeOf(lane), file);
    this.registers.set(key, bytes);
    return bytes;
  }

  private readRegisterFile(lane: number[], file: RegisterFile): Buffer {
    const { api } = this;
    const [gpu = 0] = lane;
    const warp = lane.slice(0, 3);
    switch (file) {
      case 'R': {
        // The count can change between stops, and reading past it fails.
        const count = api.ask('readWarpResources', 64, ...warp).readUInt32LE(4);
        return api.ask('readRegisterRange', 4 * count, ...lane, 0, count);
      }
      case 'UR':
        return api.ask('readUniformRegisterRange', 4 * REGISTER_FILES.UR.count, ...warp, 0, REGISTER_FILES.UR.count);
      case 'P': {
        const count = api.number('getNumPredicates', gpu);
        return api.ask('readPredicates', 4 * count, ...lane, count);
      }
      case 'UP': {
        const count = api.number('getNumUniformPredicates', gpu);
        return api.ask('readUniformPredicates', 4 * count, ...warp, count);
      }
    }
  }
}
