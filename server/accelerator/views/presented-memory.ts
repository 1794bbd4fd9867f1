// The memory that a client sees: the host's, with the windows and the devices' own memory laid over it.
import { contains, type Range } from '../../../debuginfo/dwarf/model';
import type { SpaceAddress } from '../../../plugins/api';
import type { Dialect } from '../../target/client';
import { badAddress, hexAddress, TargetError } from '../../target/errors';
import type { MemoryRegion, Target, Viewpoint } from '../../target/target';
import { applyPatches, type Patch, vdsoPatches } from '../announce/jit-hooks';
import type { DeviceRun } from '../device/device-run';
import type { Lane } from '../device/lane';
import type { CodeRange } from '../device/module-table';
import { LaneThread } from '../facade/lane-thread';
import { laneAfterAssignment, readWindow, writeWindow } from '../facade/lane-windows';
import { CODE_FILLER } from '../facade/symbol-file';
import { CACHE_LINE, padded, parseWindow, WINDOW, type WindowAddress, windowAddress } from '../facade/windows';
import type { Presentation } from './presentation';

const SPACE_ALIGNMENT = 16;
const HOOK_CODE: Range = { start: windowAddress(WINDOW.hooks, 0, 0), end: windowAddress(WINDOW.hooks, 0, 1 << 16) };

export class PresentedMemory {
  private readonly vdso: Partial<Record<Dialect, Patch[]>> = {};

  constructor(
    private readonly host: Target,
    private readonly presentation: Presentation,
  ) {}

  /** Whether clients find the JIT interface in the vDSO. */
  get hasVdsoHook(): boolean {
    return this.vdsoPatches().length > 0;
  }

  read(from: Viewpoint, address: bigint, length: number): Buffer {
    const isLine =
      length === CACHE_LINE &&
      address % BigInt(CACHE_LINE) === 0n &&
      !this.presentation.client.options.memoryFollowsThread;
    const bytes = isLine ? this.readLineStart(from, address) : this.readPart(from, address, length);
    if (!bytes) {
      const patches = [...this.vdsoPatches(), ...this.presentation.announcer.patches()];
      return applyPatches(this.host.memory.read(from, address, length), address, patches);
    }
    return isLine ? this.wholeLine(from, address, bytes) : bytes;
  }

  write(from: Viewpoint, address: bigint, bytes: Buffer): void {
    const window = parseWindow(address);
    if (window) return this.writeWindow(from, window, address, bytes);
    if (this.codeAt(address)) throw new TargetError('refused', 'device code cannot be changed');
    const place = this.deviceMemoryAt(from, address);
    if (place) return place.run.state.device.writeMemory(place.at, bytes, place.lane?.id);
    this.host.memory.write(from, address, bytes);
    this.presentation.conditions.wroteHost(bytes);
  }

  region(pid: number, address: bigint): MemoryRegion {
    // Other windows are no regions: there are millions, and lldb would walk them all, and save them in a core file.
    const hooks = this.presentation.runs.length > 0 ? HOOK_CODE : undefined;
    if (hooks && contains(hooks, address)) return { ...hooks, permissions: 'rx' };
    const code = this.codeAt(address);
    if (code) return { start: code.start, end: code.end, permissions: 'rx', name: code.module.name };
    // lldb remembers regions, so the host's must end where one of ours starts.
    const region = this.host.memory.region(pid, address);
    const neighbours = this.presentation.runs.flatMap(({ state: { modules } }) => [
      modules.code.before(address),
      modules.code.after(address),
    ]);
    let { start, end } = region;
    for (const range of [hooks, ...neighbours]) {
      if (range && range.end <= address && range.end > start) start = range.end;
      if (range && range.start > address && range.start < end) end = range.start;
    }
    return { ...region, start, end };
  }

  /** Whether a breakpoint at the address is the devices' business. Throws if it is, but cannot be there. */
  claimsBreakpoint(pid: number, address: bigint): boolean {
    const run = this.presentation.runs.find(({ state }) => state.modules.at(address));
    if (run && address % BigInt(run.state.device.conventions.instructionAlignment) !== 0n) {
      throw new TargetError('bad-address', `no device instruction starts at ${hexAddress(address)}`);
    }
    if (run || parseWindow(address)) return true;
    const wasCode = [...this.presentation.retiredCode.values()].some((range) => contains(range, address));
    return wasCode && !this.host.memory.region(pid, address).permissions?.includes('x');
  }

  /** As far as one kind of memory goes. Undefined for the host's. */
  private readPart(from: Viewpoint, address: bigint, length: number): Buffer | undefined {
    const window = parseWindow(address);
    if (window) return this.readWindow(from, window, address, length);
    const code = this.codeAt(address);
    if (code) return Buffer.alloc(Math.min(length, Number(code.end - address)), CODE_FILLER);
    const place = this.deviceMemoryAt(from, address);
    if (!place) return undefined;
    // What follows may be code, whose real bytes the client must not see.
    const room = Number((place.run.state.modules.code.after(address)?.start ?? address + BigInt(length)) - address);
    return place.run.state.device.readMemory(place.at, Math.min(length, room), place.lane?.id);
  }

  /** A lane's stack or a kernel's parameters may start inside a line. Before them come zeros. */
  private readLineStart(from: Viewpoint, address: bigint): Buffer | undefined {
    const isSpace = (parseWindow(address)?.tag ?? 0) >= WINDOW.firstSpace;
    for (let skipped = 0; ; skipped += SPACE_ALIGNMENT) {
      try {
        const bytes = this.readPart(from, address + BigInt(skipped), CACHE_LINE - skipped);
        return bytes && skipped > 0 ? Buffer.concat([Buffer.alloc(skipped), bytes]) : bytes;
      } catch (error) {
        if (!isSpace || !(error instanceof TargetError) || skipped + SPACE_ALIGNMENT >= CACHE_LINE) throw error;
      }
    }
  }

  /** lldb reads by aligned lines, and fails a value if the line that holds it is short. Past the end come zeros. */
  private wholeLine(from: Viewpoint, address: bigint, first: Buffer): Buffer {
    const line = padded(first, 0, CACHE_LINE);
    try {
      for (let filled = first.length, count = filled; count > 0 && filled < CACHE_LINE; filled += count) {
        count = this.readPart(from, address + BigInt(filled), CACHE_LINE - filled)?.copy(line, filled) ?? 0;
      }
    } catch (error) {
      if (!(error instanceof TargetError)) throw error;
    }
    return line;
  }

  private vdsoPatches(): Patch[] {
    const { dialect } = this.presentation.client.options;
    this.vdso[dialect] ??= vdsoPatches(this.host, this.presentation.pid, dialect);
    return this.vdso[dialect];
  }

  private codeAt(address: bigint): CodeRange | undefined {
    return this.presentation.runs.map(({ state }) => state.modules.code.at(address)).find(Boolean);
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
    else if (thread) run.threads.evaluated(thread);
    return readWindow(lane, window, length);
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
