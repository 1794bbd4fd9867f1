// All GPUs of a program as one Device: the driver stops them together, and has one queue of events for them.

import type { Range } from '../../../debuginfo/dwarf/model';
import type { Call, Device, DeviceModule, HostProgram, LaneId, Launch, SpaceAddress, Wave } from '../../api';
import { mappedRanges } from '../../common/mapped-ranges';
import { CONVENTIONS } from '../cubin/conventions';
import { disassembler } from '../cubin/disassembler';
import { lowestBit, parseRegister } from '../machine';
import { CallStacks } from './call-stacks';
import { type DebugApi, type MemoryKind, RESULT } from './debug-api';
import type { WarpInfo } from './device-info';
import { CudaExecution } from './execution';
import { GenericWindows } from './generic-windows';
import { Gpus } from './gpus';
import { HostMappings } from './host-mappings';
import { ImageTable } from './image-table';
import { RegisterFiles } from './register-files';
import { WarpTable } from './warp-table';

const PAGE = 4096n;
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
  private readonly images: ImageTable;
  private readonly warps: WarpTable;
  private readonly mappings: HostMappings;
  private readonly earlyModules = new Map<number, DeviceModule>();
  private readonly registers: RegisterFiles;
  private readonly stacks: CallStacks;
  private readonly windows: GenericWindows;
  /** The one last asked about. */
  private recentWave = 0;
  /** The latest page that has been read as global memory. A module's thousands of variables lie side by side. */
  private globalPage?: bigint;

  constructor(
    private readonly api: DebugApi,
    private readonly host: HostProgram,
  ) {
    const count = api.number('getNumDevices');
    const warn = (message: string): void => host.warn(message);
    const images = new ImageTable(api, warn);
    this.images = images;
    this.name = count === 1 ? (api.text('getDeviceName', 0) ?? 'CUDA GPU') : `${count} CUDA GPUs`;
    this.gpus = new Gpus(api, count);
    this.warps = new WarpTable(api, this.gpus, images, warn);
    this.registers = new RegisterFiles(api);
    this.stacks = new CallStacks(api);
    this.windows = new GenericWindows(api);
    this.mappings = new HostMappings(host.pid);
    const { gpus, warps } = this;
    this.execution = new CudaExecution({
      api,
      gpus,
      warps,
      images,
      warn,
      wake: () => host.wake(),
      contextDestroyed: () => {
        this.windows.forget();
        this.globalPage = undefined;
      },
      moved: () => {
        this.registers.forget();
        this.stacks.forget();
      },
    });
    this.disassemble = disassembler((address) => {
      const type = api.text('getSmType', images.gpusWith(address)[0] ?? 0);
      if (!type) throw new Error("the driver does not tell the GPU's architecture");
      return type;
    });
  }

  /** Serves the driver's replay at an attach, before the server has the device. */
  serveReplay(): void {
    for (const event of this.execution.drainEvents()) {
      if (event.kind === 'module-loaded') this.earlyModules.set(event.module.id, event.module);
      if (event.kind === 'module-unloaded') this.earlyModules.delete(event.id);
    }
  }

  modules(): DeviceModule[] {
    return [...this.earlyModules.values()];
  }

  launches(): Launch[] {
    return this.heldWarps().launches();
  }

  waves(): Wave[] {
    return this.heldWarps().all();
  }

  wave(id: number): Wave | undefined {
    return this.heldWarps().get(id);
  }

  lanePc(lane: LaneId): bigint {
    return this.heldWarps().get(lane.wave)?.info?.lanePc(lane.lane) ?? 0n;
  }

  callStack(lane: LaneId): Call[] {
    const warp = this.readableWarp(lane);
    return warp ? this.stacks.read(warp, lane.lane) : [];
  }

  readRegister(lane: LaneId, name: string): Buffer | undefined {
    const register = parseRegister(name);
    const warp = this.readableWarp(lane);
    return register && warp && this.registers.read(warp, lane.lane, register);
  }

  readAllLanes(wave: number, name: string): Buffer | undefined {
    const register = parseRegister(name);
    const warp = this.readableWarp({ wave, lane: 0 });
    return register && warp && this.registers.readAll(warp, register);
  }

  /** The driver lists no allocations. They lie in ranges that it has reserved in the program, and in managed memory. */
  globalMemory(): Range[] {
    return mappedRanges(this.host.pid, /---p \S+ \S+ 0 |.*\/dev\/nvidia-uvm/);
  }

  writeRegister(lane: LaneId, name: string, bytes: Buffer): void {
    const register = parseRegister(name);
    if (!register || !this.readRegister(lane, name)) throw new Error(`the warp has no register ${name}`);
    this.stacks.forget();
    this.registers.write(this.infoOf(lane), lane.lane, register, bytes.readUInt32LE());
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
    this.stacks.forget();
    this.api.check(`writing ${at.space} memory`, this.transfer('write', at, bytes, lane));
  }

  resolvePointer(address: bigint): SpaceAddress | undefined {
    const mayBeOurs = address >= POINTERS.start && address < POINTERS.end && this.gpus.inUse().length > 0;
    if (!mayBeOurs || this.mappings.has(address)) return undefined;
    const inWindow = this.windows.resolve(address);
    if (inWindow || this.execution.isInStep || address / PAGE === this.globalPage || this.images.hasData(address))
      return inWindow ?? { space: 'global', address };
    const result = this.api.attempt('readGlobalMemory', address, Buffer.alloc(1), 1);
    if (result === RESULT.success) this.globalPage = address / PAGE;
    if (result === RESULT.success || result === RESULT.notInDeviceMemory) return { space: 'global', address };
    const anyLane = this.anyLane();
    if (anyLane) this.windows.examine(address, anyLane.warp, anyLane.lane);
    return this.windows.resolve(address) ?? { space: 'generic', address };
  }

  makePointer(at: SpaceAddress, lane: LaneId): bigint {
    const pointer = this.windows.pointerTo(at, this.infoOf(lane).gpu);
    if (pointer) return pointer;
    throw new Error(
      `the driver does not say what a pointer to ${at.space} memory would be, and none has been seen yet`,
    );
  }

  /** A lane to read as, for an address that comes without one. */
  private anyLane(): { warp: WarpInfo; lane: number } | undefined {
    if (!this.gpus.areSuspended) return undefined;
    const warp = this.warps.get(this.recentWave)?.info ?? this.warps.any();
    return warp && { warp, lane: lowestBit(warp.active || warp.live) };
  }

  private heldWarps(): WarpTable {
    this.execution.holdForLook();
    return this.warps;
  }

  /** Undefined once it has exited. */
  private readableWarp({ wave }: LaneId): WarpInfo | undefined {
    this.refuseInStep();
    this.recentWave = wave;
    return this.heldWarps().get(wave)?.info;
  }

  private refuseInStep(): void {
    if (this.execution.isInStep)
      throw new Error('the GPU cannot be read until a step has ended; resume to wait for it');
  }

  private infoOf(lane: LaneId): WarpInfo {
    const info = this.readableWarp(lane);
    if (!info) throw new Error('the warp has exited');
    return info;
  }

  private placeOf(lane: LaneId): number[] {
    const { gpu, sm, slot } = this.infoOf(lane);
    return [gpu, sm, slot, lane.lane];
  }

  private transfer(way: 'read' | 'write', { space, address }: SpaceAddress, bytes: Buffer, lane?: LaneId): number {
    this.refuseInStep();
    // cuda-gdb follows pointers as a lane does, so that is the way which is known to work on hardware.
    const anyLane = space === 'global' ? this.anyLane() : undefined;
    if (anyLane) {
      const { gpu, sm, slot } = anyLane.warp;
      const result = this.api.attempt(`${way}GenericMemory`, gpu, sm, slot, anyLane.lane, address, bytes, bytes.length);
      if (result === RESULT.success) return result;
    }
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
}
