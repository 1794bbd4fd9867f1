// The memory that a client sees: the host's, with the windows and the devices' own memory laid over it.
import { contains, type Range } from '../../../debuginfo/dwarf/model';
import { RangeTable } from '../../../debuginfo/range-table';
import type { SpaceAddress } from '../../../plugins/api';
import type { ClientProfile } from '../../clients/profile';
import { badAddress, hexAddress, TargetError, unlessGone } from '../../target/errors';
import type { MemoryRegion, Target, Viewpoint } from '../../target/target';
import type { DeviceModel } from '../model/device-model';
import type { Lane } from '../model/lane';
import type { CodeRange } from '../model/module-table';
import { applyPatches, type Patch, vdsoPatches } from './announce/jit-hooks';
import type { DeviceThreads } from './device-threads';
import { LaneThread } from './lane-thread';
import type { Presentation } from './presentation';
import { explain, explaining } from './refusals';
import { CODE_FILLER } from './symbol-file';
import { CACHE_LINE, hookPage, parseWindow, refuseWindows, spaceOfWindow, WINDOW, type WindowAddress } from './windows';

const HOOK_CODE: Range = { start: hookPage(0), end: hookPage(16) };

export class PresentedMemory {
  /** What the client has allocated for its expressions, where it keeps the addresses of variables. */
  readonly scratch = new RangeTable<Range>();
  private readonly vdso = new Map<ClientProfile, Patch[]>();

  constructor(
    private readonly host: Target,
    private readonly presentation: Presentation,
  ) {}

  /** Whether clients find the JIT interface in the vDSO. */
  get hasVdsoHook(): boolean {
    return this.vdsoPatches().length > 0;
  }

  read(from: Viewpoint, address: bigint, length: number): Buffer {
    try {
      return this.readDevice(from, address, length) ?? this.readHost(from, address, length);
    } catch (error) {
      if (this.isRestOfLine(from, address, length)) return Buffer.alloc(0);
      // Conditions and unwinders try addresses that the user has never asked about.
      const tag = parseWindow(address)?.tag;
      const isAsked = from.thread?.tid !== 0 && tag !== WINDOW.stack && (tag ?? this.isOnDevice(address));
      if (isAsked && error instanceof TargetError) explain(this.presentation.settings, error.message);
      throw error;
    }
  }

  write(from: Viewpoint, address: bigint, bytes: Buffer): void {
    if (!explaining(this.presentation.settings, () => this.writeDevice(from, address, bytes)))
      this.host.memory.write(from, address, bytes);
  }

  region(pid: number, address: bigint): MemoryRegion {
    // Other windows are no regions: there are millions, and lldb would walk them all, and save them in a core file.
    const hooks = this.presentation.devices.length > 0 ? HOOK_CODE : undefined;
    if (hooks && contains(hooks, address)) return { ...hooks, permissions: 'rx' };
    const code = this.codeAt(address);
    if (code) return { start: code.start, end: code.end, permissions: 'rx', name: code.module.name };
    // lldb remembers regions, so the host's must end where one of ours starts.
    const region = this.host.memory.region(pid, address);
    const neighbours = this.presentation.devices.flatMap(({ model: { modules } }) => [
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
    const device = this.presentation.devices.find(({ model }) => model.modules.at(address));
    // gdb may set one where it sees a thread, which may be one byte into an instruction.
    const isShown = (): unknown => device?.threads.known().some(({ passedAt }) => passedAt === address - 1n);
    if (device && address % BigInt(device.model.device.conventions.instructionAlignment) !== 0n && !isShown()) {
      throw new TargetError('bad-address', `no device instruction starts at ${hexAddress(address)}`);
    }
    if (device || parseWindow(address)) return true;
    const wasCode = [...this.presentation.herald.retiredCode.values()].some((range) => contains(range, address));
    return wasCode && !this.host.memory.region(pid, address).permissions?.includes('x');
  }

  /** As far as one kind of memory goes. Undefined for the host's. */
  private readDevice(from: Viewpoint, address: bigint, length: number): Buffer | undefined {
    const window = parseWindow(address);
    if (window) return this.readWindow(from, window, address, length);
    const code = this.codeAt(address);
    if (code) return Buffer.alloc(Math.min(length, Number(code.end - address)), CODE_FILLER);
    const place = this.deviceMemoryAt(from, address);
    if (!place) return undefined;
    // What follows may be code, whose real bytes the client must not see.
    const room = Number((place.model.modules.code.after(address)?.start ?? address + BigInt(length)) - address);
    return place.model.device.readMemory(place.at, Math.min(length, room), place.lane?.id);
  }

  /** Returns false, and writes nothing, for the host's memory. */
  private writeDevice(from: Viewpoint, address: bigint, bytes: Buffer): boolean {
    const window = parseWindow(address);
    if (window) {
      this.writeWindow(window, bytes);
      return true;
    }
    if (this.codeAt(address)) throw new TargetError('refused', 'device code cannot be changed');
    if (this.presentation.devices.length > 0 && !this.scratch.at(address))
      refuseWindows(bytes, (word) => this.isLaneAddress(word));
    const place = this.deviceMemoryAt(from, address);
    place?.model.device.writeMemory(place.at, bytes, place.lane?.id);
    return place !== undefined;
  }

  private readHost(from: Viewpoint, address: bigint, length: number): Buffer {
    const patches = [...this.vdsoPatches(), ...this.presentation.herald.announcer.patches()];
    return applyPatches(this.host.memory.read(from, address, length), address, patches);
  }

  private isLaneAddress(word: bigint): boolean {
    const window = parseWindow(word);
    if (!window || window.tag >= WINDOW.hooks) return false;
    return !!unlessGone(() => {
      const { threads, lane } = this.laneOf(window);
      return threads.windowsOf(lane).read(window, 1).length;
    });
  }

  private isOnDevice(address: bigint): boolean {
    return this.presentation.devices.some(({ model }) => model.device.resolvePointer(address));
  }

  /** lldb asks again for what a line of its cache came short by. An error then would fail the bytes that it has got. */
  private isRestOfLine(from: Viewpoint, address: bigint, length: number): boolean {
    const { readsLines } = this.presentation.client.options.profile;
    const endsLine = length < CACHE_LINE && (address + BigInt(length)) % BigInt(CACHE_LINE) === 0n;
    return readsLines && endsLine && unlessGone(() => this.readDevice(from, address - 1n, 1))?.length === 1;
  }

  private vdsoPatches(): Patch[] {
    const { herald, client, pid } = this.presentation;
    const { profile } = client.options;
    if (herald.usesLibraries) return [];
    if (!this.vdso.has(profile)) this.vdso.set(profile, vdsoPatches(this.host, pid, profile));
    return this.vdso.get(profile) as Patch[];
  }

  private codeAt(address: bigint): CodeRange | undefined {
    return this.presentation.devices.map(({ model }) => model.modules.code.at(address)).find(Boolean);
  }

  /** A raw pointer, as one finds in global memory. */
  private deviceMemoryAt(
    from: Viewpoint,
    address: bigint,
  ): { model: DeviceModel; at: SpaceAddress; lane?: Lane } | undefined {
    const { devices, client } = this.presentation;
    if (devices.length === 0) return undefined;
    const own = from.thread instanceof LaneThread && !from.thread.hasEnded ? from.thread.lane : undefined;
    for (const { model } of devices.toSorted(
      (a, b) => Number(b.model === own?.model) - Number(a.model === own?.model),
    )) {
      const at = model.device.resolvePointer(address);
      if (!at) continue;
      if (model.spaces.named(at.space).scope === 'device') return { model, at };
      // lldb keeps what it reads for all threads, and would show one lane's bytes for another.
      if (own?.model === model && client.options.profile.memoryFollowsThread) return { model, at, lane: own };
      throw new TargetError(
        'bad-address',
        `${hexAddress(address)} is in ${at.space} memory of no particular lane; use "monitor read"`,
      );
    }
    return undefined;
  }

  private laneOf(window: WindowAddress): { threads: DeviceThreads; lane: Lane } {
    const threads = this.presentation.devices.find((device) => device.threads.handles.owns(window.handle))?.threads;
    if (!threads) throw new TargetError('bad-address', 'that address belongs to no lane of this program');
    const { spaces } = threads.model;
    const at = window.tag >= WINDOW.firstSpace ? spaceOfWindow(spaces.list, window) : undefined;
    return { threads, lane: threads.handles.lane(window.handle, at && spaces.named(at.space).scope) };
  }

  private readWindow(from: Viewpoint, window: WindowAddress, address: bigint, length: number): Buffer {
    if (window.tag >= WINDOW.hooks) {
      const bytes = this.presentation.herald.announcer.read(window, address, length);
      if (bytes) return bytes;
      throw badAddress(address);
    }
    // Stand-in threads have the stack of handle 0, with nothing on it.
    if (window.tag === WINDOW.stack && window.handle === 0) return Buffer.alloc(length);
    const { threads, lane } = this.laneOf(window);
    const { sent } = threads.spaceEnds;
    if (length > CACHE_LINE) sent.clear();
    if (length === CACHE_LINE && sent.has(address))
      throw new TargetError('bad-address', 'that reaches past the end of its address space');
    if (window.tag !== WINDOW.stack && from.thread !== threads.probe) threads.handles.keep(window.handle);
    return threads.windowsOf(lane).read(window, length);
  }

  private writeWindow(window: WindowAddress, bytes: Buffer): void {
    const { threads, lane } = this.laneOf(window);
    const windows = threads.windowsOf(lane);
    threads.spaceEnds.sent.clear();
    if (window.tag !== WINDOW.builtins) return windows.write(window, bytes, (word) => this.isLaneAddress(word));
    const thread = threads.ofLane(lane.id);
    if (!thread) throw new TargetError('refused', 'only a thread can be moved to another lane');
    threads.switchLane(thread, windows.laneAfterAssignment(window.offset, bytes));
  }
}
