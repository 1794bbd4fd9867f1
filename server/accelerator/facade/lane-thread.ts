import type { Entry, Range } from '../../../debuginfo/dwarf/model';
import type { LaneId } from '../../../plugins/api';
import { TargetError } from '../../target/errors';
import { wordBytes } from '../../target/registers';
import type { ResumeAction } from '../../target/stops';
import type { MemoryExcerpt } from '../../target/target';
import { hasLane } from '../model/coordinates';
import type { DeviceModel } from '../model/device-model';
import { type Lane, unlessMissing } from '../model/lane';
import { FOCUS_FIELDS } from './builtins';
import { FacadeThread, REGISTER_PREFIX } from './facade-thread';
import { focusValue, type LaneWindows, laneAtFocus, returnAddresses } from './lane-windows';
import { RETURN_REGISTERS, returnRegisters } from './return-value';
import type { SpaceEnds } from './space-ends';
import { RUNTIME_CODE } from './symbol-file';
import { END_OF_KERNEL, stackPointer } from './windows';

/** lldb looks at a thread's callers whenever it steps or lists it. */
const EXPEDITED_FRAMES = 4;

export interface LaneThreadOwner {
  readonly pid: number;
  readonly model: DeviceModel;
  readonly handles: { of(lane: Lane): number };
  readonly spaceEnds: SpaceEnds;
  windowsOf(lane: Lane): LaneWindows;
  allowsDisplacement(to: bigint): boolean;
  /** Whether the client would step a thread past `pc` although it has not been reported there. */
  stepsEveryThreadPast(pc: bigint): boolean;
  switchLane(thread: LaneThread, lane: Lane): void;
}

/** A lane, as a thread. */
export class LaneThread extends FacadeThread {
  /** What the client has asked of it, while it runs. */
  action?: ResumeAction;
  /** It has been resumed by name, while other threads of its device have not. */
  isAlone = false;
  /** While the lane's pc is this, it is shown one byte on: inside the same instruction, and off the breakpoint. */
  passedAt?: bigint;
  /** Where the client last heard of the thread. */
  reportedAt?: bigint;
  /** The lane has ended in a step, and is shown in the kernel's made-up caller until it is resumed. */
  hasEnded = false;
  /** It was made for one of a wave's later hits, and may be moved on to the next. */
  standsForOthers = false;
  /** The lane's frames, outermost first, when it last started or stopped. */
  private history: readonly bigint[] = [];
  /** The latest function to have returned. lldb may step on before it reads the result, so that is kept. */
  private returned?: { readonly pc: bigint; readonly callee?: Entry; kept?: Map<string, Buffer> };
  private shownStack?: { readonly of: Lane; readonly pointer: bigint };
  private handle = 0;
  private label = '';

  constructor(
    private readonly owner: LaneThreadOwner,
    public id: LaneId,
    tid?: number,
  ) {
    super(owner.pid, (to) => owner.allowsDisplacement(to), tid);
  }

  get lane(): Lane {
    const lane = this.owner.model.lane(this.id);
    if (!lane) throw new TargetError('no-thread', 'the lane has ended');
    return lane;
  }

  /** Where it really is. Undefined if the plugin cannot say. */
  get place(): bigint | undefined {
    return this.hasEnded ? END_OF_KERNEL : unlessMissing(() => this.lane.pc);
  }

  get pcIfKnown(): bigint {
    return this.place === undefined ? -1n : this.pc;
  }

  returnAddresses(): readonly bigint[] {
    return unlessMissing(() => returnAddresses(this.lane)) ?? [];
  }

  stackTop(): MemoryExcerpt[] {
    const returns = this.hasEnded ? [] : this.returnAddresses().slice(0, EXPEDITED_FRAMES);
    if (returns.length === 0) return [];
    const top = { address: this.stackPointer, bytes: Buffer.concat(returns.map((address) => wordBytes(address))) };
    // At every stop lldb-dap disassembles the kernel's made-up caller, which has no source.
    return this.reason.kind === 'none' ? [top] : [top, RUNTIME_CODE];
  }

  /** For every listed thread it would cost each stop too much. */
  takeSpaceEnds(): MemoryExcerpt[] {
    const { owner } = this;
    if (this.reason.kind === 'none' || this.hasEnded) return [];
    return unlessMissing(() => owner.spaceEnds.send(owner.windowsOf(this.lane))) ?? [];
  }

  /** The line of the frame's own function, outside any inlined call, with the depth of the stack. */
  outermostLine(): string | undefined {
    return unlessMissing(() => {
      const { lane } = this;
      return `${lane.frames().length} ${lane.model.modules.at(lane.pc)?.describe(lane.pc).at(-1)?.place}`;
    });
  }

  startsLine(address: bigint): boolean {
    const lineAt = (pc: bigint): string | undefined => this.owner.model.modules.at(pc)?.describe(pc)[0]?.place;
    return lineAt(address) !== lineAt(address - 1n);
  }

  /** The unbroken code around its pc of the innermost inlined call. */
  inlinedCall(): Range | undefined {
    const { place } = this;
    return place === undefined ? undefined : this.owner.model.modules.at(place)?.inlinedCallAt(place);
  }

  moveTo(id: LaneId): void {
    this.id = id;
    this.passedAt = this.reportedAt = this.returned = this.shownStack = undefined;
    this.history = [];
    this.label = '';
  }

  name(): string {
    this.label ||= unlessMissing(() => this.lane.name()) ?? '';
    const isPlaceUnknown = !this.hasEnded && unlessMissing(() => this.lane.isPlaceUnknown);
    return isPlaceUnknown ? `${this.label} (switched off, shown where its wave is)` : this.label;
  }

  /** Before and after the lane moves. A stack that has become shorter shows which function has returned. */
  noteFrames(): void {
    unlessMissing(() => {
      const { lane } = this;
      this.name();
      this.handle = this.owner.handles.of(lane);
      const frames = lane.frames();
      const calleePc = this.history[frames.length];
      if (calleePc !== undefined) {
        this.returned = { pc: lane.pc, callee: lane.model.modules.at(calleePc)?.functionAt(calleePc) };
        this.returned.kept = unlessMissing(() => this.result());
      }
      this.history = frames.map(({ lookupPc }) => lookupPc).reverse();
    });
  }

  override read(key: string): Buffer | undefined {
    const field = FOCUS_FIELDS.find(({ name }) => name === key);
    if (field || key.startsWith(REGISTER_PREFIX)) {
      if (this.hasEnded) return undefined;
      const { lane } = this;
      return field
        ? focusValue(lane, field)
        : lane.model.device.readRegister(this.id, key.slice(REGISTER_PREFIX.length));
    }
    // An error in reply to `g` is more than gdb 13 can take. A result that is lost must not read as zeros.
    return unlessMissing(() => (RETURN_REGISTERS.includes(key) && this.result()?.get(key)) || super.read(key));
  }

  override write(key: string, bytes: Buffer): void {
    const field = FOCUS_FIELDS.find(({ name }) => name === key);
    if (field) return this.owner.switchLane(this, laneAtFocus(this.lane, field, bytes));
    if (!key.startsWith(REGISTER_PREFIX)) return super.write(key, bytes);
    this.lane.model.device.writeRegister(this.id, key.slice(REGISTER_PREFIX.length), bytes);
    this.owner.model.forgetFrames();
  }

  protected get shownPc(): bigint {
    // Each of lldb's steps asks for that of every thread.
    const wave = this.hasEnded ? undefined : this.owner.model.wave(this.id.wave);
    const pc = wave && hasLane(wave.active, this.id.lane) ? wave.pc : this.hasEnded ? END_OF_KERNEL : this.lane.pc;
    return this.passedAt === pc || (this.reportedAt !== pc && this.owner.stepsEveryThreadPast(pc)) ? pc + 1n : pc;
  }

  protected get stackPointer(): bigint {
    if (this.hasEnded) return stackPointer(this.handle, 0);
    const { lane } = this;
    // A condition asks for it several times for each of a million lanes.
    if (this.shownStack?.of !== lane) {
      const depth = lane.frames().length;
      this.shownStack = { of: lane, pointer: stackPointer(this.owner.handles.of(lane), depth) };
    }
    return this.shownStack.pointer;
  }

  private result(): Map<string, Buffer> | undefined {
    const { callee, pc, kept } = this.returned ?? {};
    return callee && pc === this.place ? returnRegisters(this.owner.windowsOf(this.lane), callee) : kept;
  }
}
