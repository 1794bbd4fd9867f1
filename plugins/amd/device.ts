// The GPUs of one process behind the plugin contract, live or dumped.
import type { Conventions, Device, DeviceExecution, DeviceModule, LaneId, Launch, SpaceAddress, Wave } from '../api';
import type { Architecture } from './architecture';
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
  /** Whether a wave stops right at a memory access that faults or is watched. */
  isPrecise = false;
  private readonly architecture: Architecture;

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

  /** The hardware keeps no pc for a lane that is switched off. */
  lanePc({ wave }: LaneId): bigint {
    return this.stopped.pc(wave);
  }

  readRegister(lane: LaneId, name: string): Buffer | undefined {
    return this.stopped.readRegister(lane, name);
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
    const space = pointer < USER_SPACE_END ? undefined : this.architecture.apertureOf(pointer);
    return space && { space: space.name, address: BigInt.asUintN(8 * space.addressSize, pointer) };
  }

  makePointer({ space, address }: SpaceAddress, { wave, lane }: LaneId): bigint {
    const architecture = this.stopped.architecture(wave);
    const [from, to] = [architecture.space(space).handle, architecture.space('generic').handle];
    const pointer = wordBuffer();
    this.process.api.call('convert_address_space', wave, lane, from, address, to, pointer, wordBuffer());
    return pointer.readBigUInt64LE();
  }

  disassemble(address: bigint, code: Buffer): { size: number; text: string } {
    const architecture = this.code.at(address)?.architecture ?? this.architecture;
    return architecture.disassemble(address, code) ?? { size: architecture.instructionAlignment, text: '(illegal)' };
  }

  private view(space: string, lane: LaneId | undefined): MemoryView | undefined {
    if (space === 'global') return undefined;
    if (!lane) throw new Error(`${space} memory belongs to a lane`);
    return { ...lane, space: this.stopped.architecture(lane.wave).space(space).handle };
  }
}
