import type { FrameRules } from '../../../debuginfo/dwarf/frame-table';
import { Frame, type Machine, Unavailable } from '../../../debuginfo/dwarf/unwind';
import { FormatError } from '../../../debuginfo/errors';
import type { Dim3, LaneId, Wave } from '../../../plugins/api';
import { TargetError } from '../../target/errors';
import { MAX_FRAMES, parseWindow, windowAddress } from '../facade/windows';
import { describeLane, hasLane, unflatten } from './coordinates';
import type { DeviceState } from './device-state';

/** One lane at one stop. */
export class Lane implements Machine {
  readonly id: LaneId;
  private cachedFrames?: Frame[];

  constructor(
    readonly state: DeviceState,
    readonly wave: Wave,
    readonly index: number,
  ) {
    this.id = { wave: wave.id, lane: index };
  }

  get isActive(): boolean {
    return hasLane(this.wave.active, this.index);
  }

  get pc(): bigint {
    return this.isActive ? this.wave.pc : this.state.device.lanePc(this.id);
  }

  get threadIndex(): Dim3 {
    return unflatten(this.wave.firstThread + this.index, this.wave.blockSize);
  }

  get handle(): number {
    return this.state.handleOf(this.id);
  }

  get stackPointer(): number {
    return this.state.device.conventions.stackPointer;
  }

  get stackSpace(): bigint | undefined {
    return this.state.device.conventions.stackSpace;
  }

  name(): string {
    return `${this.state.modules.functionName(this.wave.launch.entry)} ${describeLane(this.wave.blockIndex, this.threadIndex)}`;
  }

  /** Innermost first. */
  frames(): readonly Frame[] {
    this.cachedFrames ??= this.unwind();
    return this.cachedFrames;
  }

  /** The address by which a client reaches memory of this lane. */
  clientAddress(address: bigint, dwarfSpace?: bigint): bigint {
    const place = this.state.spaces.windowFor(address, dwarfSpace);
    return place ? windowAddress(place.tag, this.handle, place.offset) : address;
  }

  /** The reverse, for a pointer that the client stores. */
  devicePointer(address: bigint): bigint {
    const window = parseWindow(address);
    if (!window) return address;
    const space = this.state.spaces.ofWindow(window.tag);
    if (!space) throw new TargetError('refused', 'that value has no address on the device');
    return this.state.device.makePointer({ space: space.name, address: BigInt(window.offset) }, this.id);
  }

  isPreserved(register: number): boolean {
    return this.state.device.conventions.isPreserved(register);
  }

  registerSize(register: number): number {
    return this.state.registerSize(this.registerName(register));
  }

  registerName(register: number): string {
    const name = this.state.device.conventions.registerName(register);
    if (!name) throw new Unavailable(`the device has no DWARF register ${register}`);
    return name;
  }

  readRegister(register: number): Buffer {
    const bytes = this.state.device.readRegister(this.id, this.registerName(register));
    if (!bytes) throw new Unavailable(`the wave has no register ${this.registerName(register)}`);
    return bytes;
  }

  readMemory(address: bigint, size: number, space?: bigint): Buffer {
    return this.state.spaces.readWhole(address, size, space, this.id);
  }

  rulesAt(pc: bigint): FrameRules | undefined {
    const module = this.state.modules.at(pc);
    return module?.code.rulesAt(pc - module.bias);
  }

  private unwind(): Frame[] {
    const calls = this.state.device.callStack?.(this.id);
    let frame = new Frame(this, this.pc, undefined, calls?.[0]?.cfa);
    const frames = [frame];
    while (frames.length < MAX_FRAMES) {
      const pc = calls ? calls[frames.length - 1]?.returnAddress : this.callerOf(frame);
      if (pc === undefined) break;
      frame = new Frame(this, pc, frame, calls?.[frames.length]?.cfa);
      frames.push(frame);
    }
    return frames;
  }

  /** By call frame information alone. */
  private callerOf(frame: Frame): bigint | undefined {
    const { modules } = this.state;
    const module = modules.at(frame.lookupPc);
    const symbol = module?.code.functionSymbolAt(frame.lookupPc - module.bias);
    if (!module || (symbol && module.kernels().includes(symbol))) return undefined;
    try {
      const pc = frame.returnAddress();
      return modules.at(pc - 1n) && pc;
    } catch (error) {
      if (isMissingValue(error)) return undefined;
      throw error;
    }
  }
}

export function isMissingValue(error: unknown): error is Error {
  return error instanceof Unavailable || error instanceof FormatError || error instanceof TargetError;
}
