// The grids, warps and faults of one GPU in a dump.
import type { DeviceFault, Dim3, Launch, Wave } from '../../api';
import { flatten } from '../../common/flatten';
import { exitedWarp } from '../exited-warp';
import { type CodeFinder, placeOfFault } from '../fault-place';
import { clusterSizeAt, dim3At, exceptionFault, LANES, trapFault } from '../machine';
import { ROWS } from './rows';
import { type Row, type RowId, SECTION, type SectionTree } from './section-tree';

const { Grid: GRID, Sm: SM, CTA: BLOCK, Warp: WARP, Thread: LANE } = ROWS;

export interface DumpedGrid extends Launch {
  readonly row: RowId;
  readonly context: bigint;
  /** Where the parameters start in constant bank 0. */
  readonly parameters: bigint;
}

export interface DumpedWarp extends Wave {
  /** Absent for the stand-in of a warp that has exited. */
  readonly rows?: { readonly grid: DumpedGrid; readonly block: RowId; readonly warp: RowId };
}

const idOf = ({ table, index }: RowId): RowId => ({ table, index });

/** By lane number, which is not the row's. */
export function laneRows(tree: SectionTree, warp: RowId): Map<number, Row> {
  const rows = tree.rows(warp, SECTION.lanes, LANE.width);
  return new Map(rows.map((row) => [row.bytes.readUInt32LE(LANE.ln) % LANES, row]));
}

export class DumpedWarps {
  readonly grids = new Map<bigint, DumpedGrid>();
  /** A warp's id is its index plus 1. */
  readonly warps: DumpedWarp[] = [];
  private readonly exceptions: DeviceFault[] = [];
  private readonly traps: DeviceFault[] = [];

  constructor(
    private readonly tree: SectionTree,
    device: RowId,
    private readonly codeAt: CodeFinder,
  ) {
    for (const row of tree.rows(device, SECTION.grids, GRID.width)) this.addGrid(row);
    for (const sm of tree.rows(device, SECTION.sms, SM.width)) this.addSm(sm);
  }

  get faults(): readonly DeviceFault[] {
    return this.exceptions.length > 0 ? this.exceptions : this.traps;
  }

  private addGrid(row: Row): void {
    const { bytes } = row;
    this.grids.set(bytes.readBigUInt64LE(GRID.gridId64), {
      id: row.index + 1,
      row: idOf(row),
      context: bytes.readBigUInt64LE(GRID.contextId),
      entry: bytes.readBigUInt64LE(GRID.functionEntry),
      parameters: bytes.readBigUInt64LE(GRID.paramsOffset),
      grid: dim3At(bytes, GRID.gridDimX),
      block: dim3At(bytes, GRID.blockDimX),
      cluster: clusterSizeAt(bytes, GRID.clusterDimX),
    });
  }

  private addSm(sm: Row): void {
    const before = this.exceptions.length;
    const targetBlock = sm.bytes.readUInt32LE(SM.clusterExceptionTargetBlockIdxValid)
      ? dim3At(sm.bytes, SM.clusterExceptionTargetBlockIdxX)
      : undefined;
    for (const block of this.tree.rows(sm, SECTION.blocks, BLOCK.width)) {
      const grid = this.grids.get(block.bytes.readBigUInt64LE(BLOCK.gridId64));
      if (grid)
        for (const warp of this.tree.rows(block, SECTION.warps, WARP.width))
          this.addWarp(grid, block, warp, targetBlock);
    }
    const exception = sm.bytes.readUInt32LE(SM.exception);
    if (exception === 0 || this.exceptions.length > before) return;
    const pc = sm.bytes.readUInt32LE(SM.errorPCValid) ? sm.bytes.readBigUInt64LE(SM.errorPC) : 0n;
    const [onlyGrid] = this.grids.size === 1 ? this.grids.values() : [];
    const id = this.warps.push(exitedWarp(this.warps.length + 1, pc, onlyGrid));
    this.exceptions.push(
      exceptionFault({ wave: id, lane: 0 }, { code: exception, targetBlock, unknownWarp: 'has exited' }),
    );
  }

  private addWarp(grid: DumpedGrid, block: Row, warp: Row, targetBlock?: Dim3): void {
    const [valid, activeMask] = [
      warp.bytes.readUInt32LE(WARP.validLanesMask),
      warp.bytes.readUInt32LE(WARP.activeLanesMask),
    ];
    const lanes = [...laneRows(this.tree, warp)].filter(([lane]) => (valid >>> lane) & 1);
    const active = lanes.filter(([lane]) => (activeMask >>> lane) & 1);
    const faulted = [...active, ...lanes].find(([, { bytes }]) => bytes.readUInt32LE(LANE.exception) !== 0);
    const leader = faulted ?? active[0] ?? lanes[0];
    if (!leader) return;
    const [lane, { bytes }] = leader;
    const live = lanes.reduce((mask, [each]) => mask | (1 << each), 0);
    const hasErrorPc = faulted && warp.bytes.readUInt32LE(WARP.errorPCValid) !== 0;
    const errorPc = hasErrorPc ? warp.bytes.readBigUInt64LE(WARP.errorPC) : undefined;
    const clusterSize = clusterSizeAt(block.bytes, BLOCK.clusterDimX) ?? grid.cluster;
    const id = this.warps.length + 1;
    this.warps.push({
      id,
      launch: grid,
      blockIndex: dim3At(block.bytes, BLOCK.blockIdxX),
      blockSize: grid.block,
      firstThread: flatten(dim3At(bytes, LANE.threadIdxX), grid.block) - lane,
      width: LANES,
      cluster: clusterSize && { index: dim3At(block.bytes, BLOCK.clusterIdxX), size: clusterSize },
      ...placeOfFault(bytes.readBigUInt64LE(LANE.virtualPC), errorPc, this.codeAt),
      live: BigInt(live >>> 0),
      active: BigInt(((activeMask >>> lane) & 1 ? activeMask & live : faulted ? 1 << lane : 0) >>> 0),
      rows: { grid, block: idOf(block), warp: idOf(warp) },
    });
    const code = bytes.readUInt32LE(LANE.exception);
    if (faulted) this.exceptions.push(exceptionFault({ wave: id, lane }, { code, errorPc, targetBlock }));
    else if (warp.bytes.readUInt32LE(WARP.isWarpBroken)) this.traps.push(trapFault({ wave: id, lane }));
  }
}
