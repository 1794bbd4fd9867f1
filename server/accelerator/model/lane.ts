import type { FrameRules } from '../../../debuginfo/dwarf/frame-table';
import { Unavailable } from '../../../debuginfo/dwarf/location';
import { Frame, type Machine } from '../../../debuginfo/dwarf/unwind';
import { FormatError } from '../../../debuginfo/errors';
import type { Call, Dim3, LaneId, SpaceAddress, Wave } from '../../../plugins/api';
import { TargetError } from '../../target/errors';
import { describeLane, hasLane, unflatten } from './coordinates';
import type { DeviceModel } from './device-model';
import { ownFrames } from './waiting-lane';

export const MAX_FRAMES = 4095;

/** One lane at one stop. */
export class Lane implements Machine {
  readonly id: LaneId;
  private cachedFrames?: Frame[];
  private top?: Frame;
  private knownCalls?: readonly Call[];
  private starts?: Map<string, bigint>;

  constructor(
    readonly model: DeviceModel,
    readonly wave: Wave,
    readonly index: number,
  ) {
    this.id = { wave: wave.id, lane: index };
  }

  get isActive(): boolean {
    return hasLane(this.wave.active, this.index);
  }

  get pc(): bigint {
    if (this.isActive) return this.wave.pc;
    const { device } = this.model;
    return device.callStack ? device.lanePc(this.id) : (this.frames()[0] as Frame).pc;
  }

  /** It is switched off, and nothing tells where it will go on. Its frames are its wave's. */
  get isPlaceUnknown(): boolean {
    return (
      !this.isActive &&
      !this.model.device.callStack &&
      this.frames()[0]?.waitsAt === undefined &&
      this.pc === this.wave.pc
    );
  }

  get threadIndex(): Dim3 {
    return unflatten(this.wave.firstThread + this.index, this.wave.blockSize);
  }

  get stackPointer(): number {
    return this.model.device.conventions.stackPointer;
  }

  get stackSpace(): bigint | undefined {
    return this.model.device.conventions.stackSpace;
  }

  name(): string {
    return `${this.model.modules.functionName(this.wave.launch.entry)} ${describeLane(this.wave.blockIndex, this.threadIndex)}`;
  }

  /** A driver may take several calls for a lane's stack, and most conditions need none of it. */
  innermostFrame(): Frame {
    return this.isActive ? this.deviceFrame() : (this.frames()[0] as Frame);
  }

  /** Innermost first. */
  frames(): readonly Frame[] {
    this.cachedFrames ??= this.unwind();
    return this.cachedFrames;
  }

  /** The lowest address of the lane's part of a space, in which `inside` is, or just ends. */
  startOf({ space, address: inside }: SpaceAddress): bigint {
    const exists = (address: bigint): boolean =>
      address >= 0n && !!unlessMissing(() => this.model.device.readMemory({ space, address }, 1, this.id))?.length;
    this.starts ??= new Map();
    const known = this.starts.get(space);
    if (known !== undefined) return known;
    let [below, start] = [0n, [0n, inside, inside - 1n].find(exists)];
    if (start === undefined) return 0n;
    while (start - below > 1n) {
      const middle: bigint = (below + start) / 2n;
      if (exists(middle)) start = middle;
      else below = middle;
    }
    this.starts.set(space, start);
    return start;
  }

  isPreserved(register: number): boolean {
    return this.model.device.conventions.isPreserved(register);
  }

  registerSize(register: number): number {
    return (
      this.model.registerSize(this.registerName(register)) *
      (this.model.device.conventions.lanesInRegister?.(register) || 1)
    );
  }

  registerName(register: number): string {
    const name = this.model.device.conventions.registerName(register);
    if (!name) throw new Unavailable(`the device has no DWARF register ${register}`);
    return name;
  }

  readRegister(register: number): Buffer {
    if (!this.model.device.conventions.lanesInRegister?.(register)) return this.readPart(register);
    return Buffer.concat(this.lanesIn(register).map((lane) => this.readPart(register, lane)));
  }

  /** `bytes` go at `offset` in the register as DWARF sees it, and the rest stays. */
  writeRegister(register: number, offset: number, bytes: Buffer): void {
    const whole = Buffer.from(this.readRegister(register));
    const lanes = this.lanesIn(register);
    const size = whole.length / lanes.length;
    bytes.copy(whole, offset);
    for (const [i, lane] of lanes.entries()) {
      if (size * (i + 1) <= offset || size * i >= offset + bytes.length) continue;
      this.model.device.writeRegister(lane, this.registerName(register), whole.subarray(size * i, size * (i + 1)));
    }
  }

  /** One lane's part of a register. */
  readPart(register: number, lane = this.id): Buffer {
    const bytes = this.model.device.readRegister(lane, this.registerName(register));
    if (!bytes) throw new Unavailable(`the wave has no register ${this.registerName(register)}`);
    return bytes;
  }

  readMemory(address: bigint, size: number, space?: bigint): Buffer {
    return this.model.spaces.readWhole(address, size, space, this.wave, this.id);
  }

  rulesAt(shown: bigint): FrameRules | undefined {
    // After a fault that was noticed late, the registers are those of where the wave has run on to.
    const pc = this.isActive && shown === this.wave.pc ? (this.wave.reachedPc ?? shown) : shown;
    const module = this.model.modules.at(pc);
    const rules = module?.code.rulesAt(pc - module.bias);
    const { inferFrameRules, refineFrameRules } = this.model.device.conventions;
    return (rules?.cfa ? refineFrameRules?.(rules, pc) : inferFrameRules?.(pc)) ?? rules;
  }

  private lanesIn(register: number): LaneId[] {
    const length = this.model.device.conventions.lanesInRegister?.(register);
    return length ? Array.from({ length }, (_, lane) => ({ wave: this.id.wave, lane })) : [this.id];
  }

  /** Where the device says that the lane is, which for one that is switched off may be its wave's pc. */
  private deviceFrame(): Frame {
    this.top ??= new Frame(
      this,
      this.isActive ? this.wave.pc : this.model.device.lanePc(this.id),
      undefined,
      () => this.calls()?.[0]?.cfa,
    );
    return this.top;
  }

  /** Undefined for a device that does not record them. If it refuses, the lane still has the frame that it is in. */
  private calls(): readonly Call[] | undefined {
    const { modules, device } = this.model;
    const { callStack } = device;
    this.knownCalls ??= modules.isInKernel(this.deviceFrame().pc)
      ? []
      : callStack && (unlessMissing(() => callStack(this.id)) ?? []);
    return this.knownCalls;
  }

  private unwind(): Frame[] {
    const { model } = this;
    const calls = this.calls();
    let frame = this.deviceFrame();
    const frames = [frame];
    while (frames.length < MAX_FRAMES) {
      const pc = calls ? calls[frames.length - 1]?.returnAddress : this.callerOf(frame);
      if (pc === undefined) break;
      const call = calls?.[frames.length];
      frame = new Frame(this, pc, frame, call && (() => call.cfa));
      frames.push(frame);
    }
    return this.isActive || model.device.callStack ? frames : ownFrames(frames, model);
  }

  /** By call frame information alone. */
  private callerOf(frame: Frame): bigint | undefined {
    const { modules } = this.model;
    const module = modules.at(frame.lookupPc);
    const symbol = module?.code.functionSymbolAt(frame.lookupPc - module.bias);
    if (!module || (symbol && module.kernels().includes(symbol))) return undefined;
    const pc = unlessMissing(() => frame.returnAddress());
    return pc !== undefined && modules.at(pc - 1n) ? pc : undefined;
  }
}

export function isMissingValue(error: unknown): error is Error {
  return error instanceof Unavailable || error instanceof FormatError || error instanceof TargetError;
}

export function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (isMissingValue(error)) return undefined;
    throw error;
  }
}
