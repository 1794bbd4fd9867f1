// The GPUs of one process behind the plugin contract, live or dumped.
import type { Conventions, Device, DeviceExecution, DeviceModule, LaneId, Launch, SpaceAddress, Wave } from '../api';
import type { Architecture, Space } from './architecture';
import { conventionsFor } from './conventions';
import { wordBuffer } from './dbgapi';
import type { GpuProcess, MemoryView } from './gpu-process';
import { listLaunches } from './launches';
import { Modules } from './modules';
import { Waves } from './waves';

/** No aperture lies among a process's own addresses. */
const USER_SPACE_END = 1n << 47n;

export class AmdDevice implements Device {
  readonly name: string;
  readonly conventions: Conventions;
  readonly code: Modules;
  readonly stopped: Waves;
  execution?: DeviceExecution;
  globalMemory?: Device['globalMemory'];
  /** Whether a wave stops right after a memory access that faults or is watched. */
  isPrecise = false;
  private readonly architecture: Architecture;
  private readonly apertures = new Map<bigint, Space>();

  constructor(
    readonly process: GpuProcess,
    readonly warn: (message: string) => void,
  ) {
    const [first, ...others] = new Set(process.architectures());
    if (!first) throw new Error(`amd-dbgapi ${process.api.version} finds no GPU that it can debug`);
    this.architecture = first;
    this.name = `AMD ${[first, ...others].map(({ name }) => name).join(' and ')}`;
    this.code = new Modules(process, warn);
    this.stopped = new Waves(process, this.code);
    this.conventions = conventionsFor([first, ...others], this.code);
  }

  modules(): readonly DeviceModule[] {
    return this.code.all();
  }

  launches(): readonly Launch[] {
    return listLaunches(this.process);
  }

  waves(): readonly Wave[] {
    return this.stopped.ids().flatMap((id) => this.wave(id) ?? []);
  }

  wave(id: number): Wave | undefined {
    return this.stopped.get(id);
  }

  /** The hardware keeps no pc for a lane that is switched off. The server goes on from here, by `inferLanePc`. */
  lanePc({ wave }: LaneId): bigint {
    return this.stopped.get(wave)?.pc ?? 0n;
  }

  readRegister(lane: LaneId, name: string): Buffer | undefined {
    return this.stopped.readRegister(lane, name);
  }

  readAllLanes(wave: number, name: string): Buffer | undefined {
    return this.stopped.readWhole(wave, name);
  }

  writeRegister(lane: LaneId, name: string, bytes: Buffer): void {
    this.stopped.writeRegister(lane, name, bytes);
  }

  readMemory({ space, address }: SpaceAddress, length: number, lane?: LaneId): Buffer {
    return this.process.read(address, length, this.view(space, lane));
  }

  writeMemory({ space, address }: SpaceAddress, bytes: Buffer, lane?: LaneId): void {
    this.process.write(address, bytes, this.view(space, lane));
  }

  resolvePointer(pointer: bigint): SpaceAddress | undefined {
    const space = pointer < USER_SPACE_END ? undefined : this.apertureOf(pointer);
    return space && { space: space.name, address: BigInt.asUintN(8 * space.addressSize, pointer) };
  }

  makePointer(at: SpaceAddress, lane: LaneId): bigint {
    return this.convert(at, lane, 'generic').address;
  }

  /** The same byte's address in another space, and how many bytes follow it there. */
  convert({ space, address }: SpaceAddress, { wave, lane }: LaneId, target: string): { address: bigint; size: bigint } {
    const architecture = this.stopped.architecture(wave);
    const [from, to] = [architecture.space(space).handle, architecture.space(target).handle];
    const [converted, size] = [wordBuffer(), wordBuffer()];
    const { api, handle } = this.process;
    const owner = api.has('convert_address_space', '0.81') ? [handle] : [];
    api.call('convert_address_space', ...owner, wave, lane, from, address, to, converted, size);
    return { address: converted.readBigUInt64LE(), size: size.readBigUInt64LE() };
  }

  disassemble(address: bigint, code: Buffer): { size: number; text: string } {
    return (this.code.at(address)?.architecture ?? this.architecture).instructionAt(address, code);
  }

  /** Apertures are aligned to 4 GiB, and stay where they are. Without a wave no memory is behind them. */
  private apertureOf(pointer: bigint): Space | undefined {
    const known = this.apertures.get(pointer >> 32n);
    const [wave] = known ? [] : this.stopped.ids();
    const space = wave ? this.architecture.apertureOf(pointer, this.process.handle, wave) : known;
    if (space) this.apertures.set(pointer >> 32n, space);
    return space;
  }

  private view(space: string, lane: LaneId | undefined): MemoryView | undefined {
    if (space === 'global') return undefined;
    if (!lane) throw new Error(`${space} memory belongs to a lane`);
    return { ...lane, space: this.stopped.architecture(lane.wave).space(space).handle };
  }
}
