// The memory that a client sees: the host's, with the windows and the devices' own memory laid over it.
import { contains } from '../../../debuginfo/dwarf/model';
import type { SpaceAddress } from '../../../plugins/api';
import { badAddress, hexAddress, TargetError } from '../../target/errors';
import type { MemoryRegion, Target, Viewpoint } from '../../target/target';
import { applyPatches, type Patch, vdsoPatches } from '../announce/jit-hooks';
import type { DeviceRun } from '../device/device-run';
import type { Lane } from '../device/lane';
import type { CodeRange } from '../device/module-table';
import { LaneThread } from '../facade/lane-thread';
import { laneAfterAssignment, readWindow, writeWindow } from '../facade/lane-windows';
import { CODE_FILLER } from '../facade/symbol-file';
import { CACHE_LINE, padded, parseWindow, WINDOW, WINDOW_SIZE, type WindowAddress } from '../facade/windows';
import type { Presentation } from './presentation';

export class PresentedMemory {
  private vdso?: Patch[];

  constructor(
    private readonly host: Target,
    private readonly presentation: Presentation,
  ) {}

  /** Whether clients find the JIT interface in the vDSO. */
  get hasVdsoHook(): boolean {
    return this.vdsoPatches().length > 0;
  }

  read(from: Viewpoint, address: bigint, length: number): Buffer {
    const window = parseWindow(address);
    if (window) return this.readWindow(from, window, address, length);
    const code = this.codeAt(address);
    if (code) return Buffer.alloc(Math.min(length, Number(code.end - address)), CODE_FILLER);
    const patches = [...this.vdsoPatches(), ...this.presentation.announcer.patches()];
    const place = this.deviceMemoryAt(from, address);
    if (!place) return applyPatches(this.host.memory.read(from, address, length), address, patches);
    // What follows may be code, whose real bytes the client must not see.
    const room = Number((place.run.state.modules.codeAfter(address)?.start ?? address + BigInt(length)) - address);
    return this.wholeLine(
      place.run.state.device.readMemory(place.at, Math.min(length, room), place.lane?.id),
      address,
      length,
    );
  }

  write(from: Viewpoint, address: bigint, bytes: Buffer): void {
    const window = parseWindow(address);
    if (window) return this.writeWindow(from, window, address, bytes);
    if (this.codeAt(address)) throw new TargetError('refused', 'device code cannot be changed');
    const place = this.deviceMemoryAt(from, address);
    if (place) place.run.state.device.writeMemory(place.at, bytes, place.lane?.id);
    else this.host.memory.write(from, address, bytes);
  }

  region(pid: number, address: bigint): MemoryRegion {
    const window = parseWindow(address);
    if (window) {
      const start = address - BigInt(window.offset);
      return { start, end: start + WINDOW_SIZE, permissions: window.tag === WINDOW.hooks ? 'rx' : 'rw' };
    }
    const code = this.codeAt(address);
    return code
      ? { start: code.start, end: code.end, permissions: 'rx', name: code.module.name }
      : this.host.memory.region(pid, address);
  }

  /** Whether a breakpoint at the address is the devices' business. Throws if it is, but cannot be there. */
  claimsBreakpoint(pid: number, address: bigint): boolean {
    const run = this.presentation.runs.find(({ state }) => state.modules.at(address));
    if (run && address % BigInt(run.state.device.conventions.instructionAlignment) !== 0n) {
      throw new TargetError('bad-address', `no device instruction starts at ${hexAddress(address)}`);
    }
    if (run || parseWindow(address)) return true;
    const wasCode = this.presentation.retiredCode.some((range) => contains(range, address));
    return wasCode && !this.host.memory.region(pid, address).permissions?.includes('x');
  }

  /** lldb reads by aligned lines, and fails a value if the line that holds it is short. */
  private wholeLine(bytes: Buffer, address: bigint, length: number): Buffer {
    const isLine = length === CACHE_LINE && address % BigInt(CACHE_LINE) === 0n;
    return isLine && !this.presentation.client.options.memoryFollowsThread ? padded(bytes, 0, length) : bytes;
  }

  private vdsoPatches(): Patch[] {
    this.vdso ??= vdsoPatches(this.host, this.presentation.pid);
    return this.vdso;
  }

  private codeAt(address: bigint): CodeRange | undefined {
    return this.presentation.runs.map(({ state }) => state.modules.codeAt(address)).find(Boolean);
  }

  /** A raw pointer, as one finds inside a structure. */
  private deviceMemoryAt(
    from: Viewpoint,
    address: bigint,
  ): { run: DeviceRun; at: SpaceAddress; lane?: Lane } | undefined {
    const own = from.thread instanceof LaneThread ? from.thread.lane : undefined;
    const { runs, client } = this.presentation;
    for (const run of runs.toSorted((a, b) => Number(b.state === own?.state) - Number(a.state === own?.state))) {
      const at = run.state.device.resolvePointer(address);
      if (!at) continue;
      if (run.state.spaces.named(at.space).scope === 'device') return { run, at };
      // lldb keeps what it reads for all threads, and would show one lane's bytes for another.
      if (own?.state === run.state && client.options.memoryFollowsThread) return { run, at, lane: own };
      throw new TargetError(
        'bad-address',
        `${hexAddress(address)} is in ${at.space} memory of no particular lane; use "monitor read"`,
      );
    }
    return undefined;
  }

  private laneOf(window: WindowAddress, address: bigint): { run: DeviceRun; lane: Lane } {
    for (const run of this.presentation.runs) {
      const lane = run.state.laneOfHandle(window.handle);
      if (lane) return { run, lane };
    }
    throw badAddress(address);
  }

  private readWindow(from: Viewpoint, window: WindowAddress, address: bigint, length: number): Buffer {
    if (window.tag >= WINDOW.hooks) {
      const bytes = this.presentation.announcer.read(window, address, length);
      if (bytes) return bytes;
      throw badAddress(address);
    }
    // Stand-in threads have the stack of handle 0, with nothing on it.
    if (window.tag === WINDOW.stack && window.handle === 0) return Buffer.alloc(length);
    const { run, lane } = this.laneOf(window, address);
    const thread = from.thread === run.threads.probe ? undefined : run.threads.ofLane(lane.id);
    if (thread && window.tag === WINDOW.stack) run.threads.touch(thread);
    else if (thread && run.offer?.thread === thread) run.offer.wasEvaluated = true;
    return this.wholeLine(readWindow(lane, window, length), address, length);
  }

  private writeWindow(from: Viewpoint, window: WindowAddress, address: bigint, bytes: Buffer): void {
    const { run, lane } = this.laneOf(window, address);
    if (window.tag !== WINDOW.builtins) return writeWindow(lane, window, bytes);
    const thread = run.threads.ofLane(lane.id);
    // lldb would go on showing the old lane's frames.
    if (!thread || !from.thread || !this.presentation.client.options.memoryFollowsThread) {
      throw new TargetError('refused', 'to change lanes, write the register lane, gpu_thread or gpu_block');
    }
    run.threads.refocus(thread, laneAfterAssignment(lane, window.offset, bytes));
  }
}
