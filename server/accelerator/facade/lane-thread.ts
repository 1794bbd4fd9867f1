import type { Entry } from '../../../debuginfo/dwarf/model';
import type { LaneId } from '../../../plugins/api';
import { flatten } from '../../../plugins/common/flatten';
import { TargetError } from '../../target/errors';
import { wordBytes, wordValue } from '../../target/registers';
import { unflatten } from '../device/coordinates';
import type { DeviceState } from '../device/device-state';
import type { Lane } from '../device/lane';
import { FacadeThread, FOCUS_REGISTERS, REGISTER_PREFIX } from './facade-thread';
import { RETURN_REGISTERS, returnRegisters } from './return-value';
import { stackPointer } from './windows';

export interface LaneThreadOwner {
  readonly pid: number;
  readonly state: DeviceState;
  allowsDisplacement(to: bigint): boolean;
  /** Whether the client would step this thread past a breakpoint that it has not been reported at. */
  hidesBreakpoint(thread: LaneThread, pc: bigint): boolean;
  evaluated(thread: LaneThread): void;
  refocus(thread: LaneThread, lane: Lane): void;
}

/** A lane, as a thread. */
export class LaneThread extends FacadeThread {
  /** While the lane's pc is this, it is shown one byte on: inside the same instruction, and off the breakpoint. */
  nudgedAt?: bigint;
  /** Where the client last heard of the thread. */
  reportedAt?: bigint;
  /** What is shown of a lane that has ended, for the one stop that tells of its last step. */
  remains?: { readonly pc: bigint; readonly stackPointer: bigint };
  /** The lane's frames, outermost first, when they were last looked at. */
  private history: readonly bigint[] = [];
  private returned?: { readonly pc: bigint; readonly callee: Entry | undefined };
  private shownStack?: { readonly of: Lane; readonly pointer: bigint };
  private label = '';

  constructor(
    private readonly owner: LaneThreadOwner,
    public id: LaneId,
    tid?: number,
  ) {
    super(owner.pid, (to) => owner.allowsDisplacement(to), tid);
  }

  get lane(): Lane {
    const lane = this.owner.state.lane(this.id);
    if (!lane) throw new TargetError('no-thread', 'the lane has ended');
    return lane;
  }

  moveTo(id: LaneId): void {
    this.id = id;
    this.nudgedAt = this.reportedAt = this.returned = this.shownStack = undefined;
    this.history = [];
    this.label = '';
  }

  name(): string {
    this.label ||= this.lane.name();
    return this.label;
  }

  override read(key: string): Buffer | undefined {
    if (key.startsWith(REGISTER_PREFIX) || key === FOCUS_REGISTERS.lane) return this.readDeviceRegister(key);
    return (RETURN_REGISTERS.includes(key) && !this.remains && this.result()?.get(key)) || super.read(key);
  }

  override write(key: string, bytes: Buffer): void {
    if (!key.startsWith(REGISTER_PREFIX) && key !== FOCUS_REGISTERS.lane) return super.write(key, bytes);
    const { lane } = this;
    const { wave, state } = lane;
    const index = Number(wordValue(bytes));
    const focusOn = (block = wave.blockIndex, thread = lane.threadIndex): void =>
      this.owner.refocus(this, state.findLane(block, thread, wave.launch.id));
    if (key === FOCUS_REGISTERS.block) focusOn(unflatten(index, wave.launch.grid));
    else if (key === FOCUS_REGISTERS.thread) focusOn(undefined, unflatten(index, wave.blockSize));
    else if (key === FOCUS_REGISTERS.lane) focusOn(undefined, unflatten(wave.firstThread + index, wave.blockSize));
    else {
      state.device.writeRegister(this.id, key.slice(REGISTER_PREFIX.length), bytes);
      state.forgetFrames();
    }
  }

  protected get shownPc(): bigint {
    if (this.remains) return this.remains.pc;
    const { pc } = this.lane;
    if (this.nudgedAt !== pc) this.nudgedAt = this.owner.hidesBreakpoint(this, pc) ? pc : undefined;
    return this.nudgedAt === undefined ? pc : pc + 1n;
  }

  protected get stackPointer(): bigint {
    if (this.remains) return this.remains.stackPointer;
    const { lane } = this;
    // A condition asks for it several times for each of a million lanes.
    if (this.shownStack?.of !== lane)
      this.shownStack = { of: lane, pointer: stackPointer(lane.handle, this.noteFrames()) };
    return this.shownStack.pointer;
  }

  /** Returns the depth. A stack that has become shorter shows which function has returned. */
  private noteFrames(): number {
    const { lane } = this;
    const frames = lane.frames();
    const calleePc = this.history[frames.length];
    if (calleePc !== undefined)
      this.returned = { pc: lane.pc, callee: lane.state.modules.at(calleePc)?.functionAt(calleePc) };
    this.history = frames.map(({ lookupPc }) => lookupPc).reverse();
    return frames.length;
  }

  private result(): Map<string, Buffer> | undefined {
    this.noteFrames();
    const { lane, returned } = this;
    return returned?.callee && returned.pc === lane.pc ? returnRegisters(lane, returned.callee) : undefined;
  }

  private readDeviceRegister(key: string): Buffer | undefined {
    const { wave, index, state } = this.lane;
    this.owner.evaluated(this);
    if (key === FOCUS_REGISTERS.lane) return wordBytes(BigInt(index), 4);
    if (key === FOCUS_REGISTERS.thread) return wordBytes(BigInt(wave.firstThread + index), 4);
    if (key === FOCUS_REGISTERS.block) return wordBytes(BigInt(flatten(wave.blockIndex, wave.launch.grid)));
    return state.device.readRegister(this.id, key.slice(REGISTER_PREFIX.length));
  }
}
