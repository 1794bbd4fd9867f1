// One GPU of a CUDA core dump, as a Device.
import { CodeObject } from '../../../debuginfo/code-object';
import { FormatError } from '../../../debuginfo/errors';
import type { Call, Device, DeviceFault, DeviceModule, Dump, LaneId, Launch, SpaceAddress, Wave } from '../../api';
import type { DumpFile } from '../../common/dump-file';
import { DumpedMemory, type Extent, refuseWrite } from '../../common/dumped-memory';
import { CONVENTIONS } from '../cubin/conventions';
import { disassembler } from '../cubin/disassembler';
import { parseRegister, WINDOW_SIZE } from '../machine';
import { type DumpedGrid, type DumpedWarp, DumpedWarps, laneRows } from './dumped-warps';
import { ROWS } from './rows';
import { type Row, SECTION, SectionTree, TOP } from './section-tree';

const EM_CUDA = 190;
const { Device: DEVICE, Context: CONTEXT, ConstBank: BANK, Thread: LANE, Backtrace: CALL } = ROWS;
const WINDOW_BASE = { local: CONTEXT.localWindowBase, shared: CONTEXT.sharedWindowBase };
const REGISTER_SECTIONS = {
  R: SECTION.registers,
  P: SECTION.predicates,
  UR: SECTION.uniformRegisters,
  UP: SECTION.uniformPredicates,
} as const;

class DumpedGpu implements Device {
  readonly name: string;
  readonly conventions = CONVENTIONS;
  readonly disassemble: Device['disassemble'];
  readonly writeRegister = refuseWrite;
  readonly writeMemory = refuseWrite;
  private readonly state: DumpedWarps;
  private readonly contexts: readonly Row[];
  private cachedModules?: DeviceModule[];
  private codeObjects?: CodeObject[];
  private recent?: { readonly wave: number; readonly lanes: ReadonlyMap<number, Row> };

  constructor(
    private readonly file: DumpFile,
    private readonly tree: SectionTree,
    private readonly global: DumpedMemory,
    row: Row,
  ) {
    const smType = tree.string(row.bytes.readBigUInt64LE(DEVICE.smType));
    this.name = `${tree.string(row.bytes.readBigUInt64LE(DEVICE.devName)) || 'GPU'} (${smType})`;
    this.disassemble = disassembler(() => smType);
    this.contexts = tree.rows(row, SECTION.contexts, CONTEXT.width);
    this.state = new DumpedWarps(tree, row, (address) => this.codeAt(address));
  }

  get faults(): readonly DeviceFault[] {
    return this.state.faults;
  }

  modules(): DeviceModule[] {
    const { tree, file } = this;
    this.cachedModules ??= this.contexts
      .flatMap((context) => tree.rows(context, SECTION.modules, ROWS.Module.width))
      .flatMap((module) => tree.extents(module, SECTION.relocatedImage))
      .map(({ offset, size }, i) => ({
        id: i + 1,
        name: `cubin ${i + 1}`,
        get image() {
          return file.readAvailable(offset, size);
        },
        pieces: file.imageAt(offset, size),
        bias: 0n,
      }));
    return this.cachedModules;
  }

  launches(): Launch[] {
    return [...this.state.grids.values()];
  }

  waves(): readonly Wave[] {
    return this.state.warps;
  }

  wave(id: number): DumpedWarp | undefined {
    return this.state.warps[id - 1];
  }

  lanePc(lane: LaneId): bigint {
    return this.laneRow(lane)?.bytes.readBigUInt64LE(LANE.virtualPC) ?? 0n;
  }

  callStack(lane: LaneId): Call[] {
    const row = this.laneRow(lane);
    const depth = row?.bytes.readUInt32LE(LANE.callDepth) ?? 0;
    return (row && depth > 0 ? this.tree.rows(row, SECTION.backtrace, CALL.width) : [])
      .map(({ bytes }) => ({
        level: bytes.readUInt32LE(CALL.level),
        returnAddress: bytes.readBigUInt64LE(CALL.virtualReturnAddress),
      }))
      .filter(({ level }) => level < depth)
      .sort((a, b) => a.level - b.level);
  }

  readRegister(lane: LaneId, name: string): Buffer | undefined {
    const register = parseRegister(name);
    const owner = register?.file.startsWith('U') ? this.wave(lane.wave)?.rows?.warp : this.laneRow(lane);
    const [extent] = register && owner ? this.tree.extents(owner, REGISTER_SECTIONS[register.file]) : [];
    if (!register || !extent || 4 * register.index >= extent.size) return undefined;
    const bytes = this.file.readAvailable(extent.offset + 4 * register.index, 4);
    return bytes.length === 4 ? bytes : undefined;
  }

  readMemory(at: SpaceAddress, length: number, lane?: LaneId): Buffer {
    const { space, address } = (at.space === 'generic' && this.resolvePointer(at.address)) || at;
    const isPrivate = lane && ['local', 'shared', 'param'].includes(space);
    const memory = isPrivate ? new DumpedMemory(this.file, this.privateExtents(space, lane)) : this.global;
    if (space !== 'param' || !lane || memory.has(address)) return memory.read(space, address, length);
    // The rest of the bank that holds the parameters is among the global memory.
    const bank = this.parameterBank(this.rowsOf(lane).grid);
    const room = (bank?.size ?? 0) - Number(address);
    return bank && room > 0
      ? this.global.read(space, bank.address + address, Math.min(length, room))
      : memory.read(space, address, length);
  }

  resolvePointer(pointer: bigint): SpaceAddress | undefined {
    for (const { bytes } of this.contexts) {
      for (const space of ['local', 'shared'] as const) {
        const base = bytes.readBigUInt64LE(WINDOW_BASE[space]);
        if (base && pointer >= base && pointer - base < WINDOW_SIZE) return { space, address: pointer - base };
      }
    }
    return this.global.has(pointer) ? { space: 'global', address: pointer } : undefined;
  }

  makePointer({ space, address }: SpaceAddress, lane: LaneId): bigint {
    const { context } = this.rowsOf(lane).grid;
    const row = this.contexts.find(({ bytes }) => bytes.readBigUInt64LE(CONTEXT.contextId) === context);
    if (!row || (space !== 'local' && space !== 'shared')) throw new Error(`no pointer leads to ${space} memory`);
    return row.bytes.readBigUInt64LE(WINDOW_BASE[space]) + address;
  }

  private codeAt(address: bigint): CodeObject | undefined {
    this.codeObjects ??= this.modules().flatMap((module) => {
      try {
        return new CodeObject(module.pieces ?? module.image);
      } catch (error) {
        // The user hears of a damaged cubin when the server reads it.
        if (error instanceof FormatError) return [];
        throw error;
      }
    });
    return this.codeObjects.find((code) => code.isCode(address));
  }

  private rowsOf({ wave }: LaneId): NonNullable<DumpedWarp['rows']> {
    const rows = this.wave(wave)?.rows;
    if (!rows) throw new Error('the warp had exited when the dump was written');
    return rows;
  }

  private laneRow({ wave, lane }: LaneId): Row | undefined {
    const rows = this.wave(wave)?.rows;
    if (!rows) return undefined;
    if (this.recent?.wave !== wave) this.recent = { wave, lanes: laneRows(this.tree, rows.warp) };
    return this.recent.lanes.get(lane);
  }

  private privateExtents(space: string, lane: LaneId): Extent[] {
    const { grid, block } = this.rowsOf(lane);
    const placed = (extents: Extent[], address: bigint): Extent[] => extents.map((each) => ({ ...each, address }));
    if (space === 'param') return placed(this.tree.extents(grid.row, SECTION.parameters), grid.parameters);
    if (space === 'shared') return placed(this.tree.extents(block, SECTION.shared), 0n);
    const row = this.laneRow(lane);
    return row ? this.tree.extents(row, SECTION.local) : [];
  }

  private parameterBank(grid: DumpedGrid): { address: bigint; size: number } | undefined {
    const banks = this.tree.rows(grid.row, SECTION.constantBanks, BANK.width);
    const bytes = banks.find((bank) => bank.bytes.readUInt32LE(BANK.bankId) === 0)?.bytes;
    return bytes && { address: bytes.readBigUInt64LE(BANK.addr), size: bytes.readUInt32LE(BANK.size) };
  }
}

export function openDump(file: DumpFile): Dump | undefined {
  if (file.machine !== EM_CUDA) return undefined;
  const tree = new SectionTree(file);
  const global = new DumpedMemory(file, [...tree.extents(TOP, SECTION.global), ...tree.extents(TOP, SECTION.managed)]);
  const gpus = tree.rows(TOP, SECTION.devices, DEVICE.width).map((row) => new DumpedGpu(file, tree, global, row));
  if (gpus.length === 0) throw new FormatError([...file.warnings, 'it has no table of devices'].join('; '));
  return { devices: gpus.map((device) => ({ device, faults: device.faults })) };
}
