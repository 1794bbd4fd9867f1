import type { FrameRules } from '../../../debuginfo/dwarf/frame-table';
import { Unavailable } from '../../../debuginfo/dwarf/location';
import { Frame, type Machine } from '../../../debuginfo/dwarf/unwind';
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
  devicePointer(address: bigint, dwarfSpace?: bigint): bigint {
    const window = parseWindow(address);
    if (!window) return address;
    if (dwarfSpace !== undefined) return BigInt(window.offset);
    const space = this.state.spaces.ofWindow(window.tag);
    if (!space) throw new TargetError('refused', 'that value has no address on the device');
    return this.state.device.makePointer({ space: space.name, address: BigInt(window.offset) }, this.id);
  }

  isPreserved(register: number): boolean {
    return this.state.device.conventions.isPreserved(register);
  }

  registerSize(register: number): number {
    return this.state.registerSize(this.registerName(register)) * this.lanesIn(register).length;
  }

  registerName(register: number): string {
    const name = this.state.device.conventions.registerName(register);
    if (!name) throw new Unavailable(`the device has no DWARF register ${register}`);
    return name;
  }

  readRegister(register: number): Buffer {
    return Buffer.concat(this.lanesIn(register).map((lane) => this.readPart(register, lane)));
  }

  /** `bytes` go at `offset` in the register as DWARF sees it, and the rest stays. */
  writeRegister(register: number, offset: number, bytes: Buffer): void {
    const whole = this.readRegister(register);
    const lanes = this.lanesIn(register);
    const size = whole.length / lanes.length;
    bytes.copy(whole, offset);
    for (const [i, lane] of lanes.entries()) {
      if (size * (i + 1) <= offset || size * i >= offset + bytes.length) continue;
      this.state.device.writeRegister(lane, this.registerName(register), whole.subarray(size * i, size * (i + 1)));
    }
  }

  /** One lane's part of a register. */
  readPart(register: number, lane = this.id): Buffer {
    const bytes = this.state.device.readRegister(lane, this.registerName(register));
    if (!bytes) throw new Unavailable(`the wave has no register ${this.registerName(register)}`);
    return bytes;
  }

  readMemory(address: bigint, size: number, space?: bigint): Buffer {
    return this.state.spaces.readWhole(address, size, space, this.id);
  }

  rulesAt(pc: bigint): FrameRules | undefined {
    const module = this.state.modules.at(pc);
    const rules = module?.code.rulesAt(pc - module.bias);
    return rules?.cfa ? rules : (this.state.device.conventions.inferFrameRules?.(pc) ?? rules);
  }

  private lanesIn(register: number): LaneId[] {
    const length = this.state.device.conventions.lanesInRegister?.(register);
    return length ? Array.from({ length }, (_, lane) => ({ wave: this.id.wave, lane })) : [this.id];
  }

  private unwind(): Frame[] {
    const { pc: here, state } = this;
    // A driver may take several calls for each lane's stack, and a condition asks for every lane's.
    const calls = state.modules.isInKernel(here) ? [] : state.device.callStack?.(this.id);
    let frame = new Frame(this, here, undefined, calls?.[0]?.cfa);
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
