// The resident warps, under ids that last as long as they do. Hardware slots do not.
import type { Launch, Wave } from '../../api';
import { flatten } from '../../common/flatten';
import { exitedWarp } from '../exited-warp';
import { placeOfFault } from '../fault-place';
import { clusterSizeAt, dim3At, type Exception, LANES, lowestBit } from '../machine';
import type { DebugApi } from './debug-api';
import { DeviceInfoReader, readWarpState, type WarpInfo } from './device-info';
import type { Gpus } from './gpus';
import type { ImageTable } from './image-table';

const UNKNOWN_EXCEPTION = 0xffffffff;

export interface Warp extends Wave {
  readonly exception?: Exception;
  /** Absent for the stand-in of a warp of which only a fault is known. */
  readonly info?: WarpInfo;
}

export class WarpTable {
  private readonly readers = new Map<number, DeviceInfoReader>();
  private warps = new Map<number, Warp>();
  private ids = new Map<string, number>();
  private grids = new Map<string, Launch>();
  private isCurrent = false;
  private lastId = 0;

  constructor(
    private readonly api: DebugApi,
    private readonly gpus: Gpus,
    private readonly images: ImageTable,
    private readonly warn: (message: string) => void,
  ) {}

  /** Those with a resident warp. The API lists no others. */
  launches(): Launch[] {
    this.current();
    return [...this.grids.values()];
  }

  all(): Warp[] {
    return [...this.current().values()];
  }

  get(id: number): Warp | undefined {
    return this.current().get(id);
  }

  any(): WarpInfo | undefined {
    for (const { info } of this.current().values()) if (info) return info;
    return undefined;
  }

  forget(): void {
    this.isCurrent = false;
  }

  /** After this warp alone has moved. Once it has ended, others may have started. */
  reread({ id, info: old, launch }: Warp): void {
    const info = old && readWarpState(this.api, old);
    if (info?.grid === old?.grid && info && this.ids.get(identity(info, launch)) === id) {
      this.warps.set(id, this.describe(id, info, launch));
    } else this.forget();
  }

  private current(): Map<number, Warp> {
    if (this.isCurrent) return this.warps;
    const [oldIds, oldGrids] = [this.ids, this.grids];
    [this.warps, this.ids, this.grids] = [new Map(), new Map(), new Map()];
    const add = (key: string, make: (id: number) => Warp): void => {
      const id = oldIds.get(key) ?? ++this.lastId;
      this.ids.set(key, id);
      this.warps.set(id, make(id));
    };
    const addFault = (key: string, exception: Exception): void =>
      add(key, (id) => ({ ...exitedWarp(id, exception.errorPc ?? 0n, undefined), exception }));
    for (const gpu of this.gpus.inUse()) {
      if (!this.readers.has(gpu)) this.readers.set(gpu, new DeviceInfoReader(this.api, gpu));
      const { warps, faultedSms } = (this.readers.get(gpu) as DeviceInfoReader).read();
      const lostGrids = new Set<bigint>();
      for (const info of warps.filter(({ live }) => live !== 0)) {
        const key = `${gpu} ${info.grid}`;
        const launch =
          this.grids.get(key) ?? oldGrids.get(key) ?? (lostGrids.has(info.grid) ? undefined : this.readLaunch(info));
        if (launch) {
          this.grids.set(key, launch);
          add(identity(info, launch), (id) => this.describe(id, info, launch));
          continue;
        }
        lostGrids.add(info.grid);
        const exception = exceptionOf(info);
        if (exception) addFault(`lost ${key}`, { ...exception, unknownWarp: 'belongs to a lost kernel' });
      }
      const explained = new Set(warps.flatMap(({ sm, exception }) => (exception ? sm : [])));
      for (const sm of faultedSms.filter((each) => !explained.has(each))) {
        const exception = this.readSmException(gpu, sm);
        if (exception.code !== 0) addFault(`exited ${gpu} ${sm}`, exception);
      }
    }
    this.isCurrent = true;
    return this.warps;
  }

  /** Undefined once the grid's context has been destroyed. */
  private readLaunch({ gpu, grid }: WarpInfo): Launch | undefined {
    const at = this.api.layouts.gridInfo;
    const info = Buffer.alloc(at.sizeof);
    const refusal = this.api.refusalOf('getGridInfo', gpu, grid, info);
    if (refusal) return void this.warn(`the warps of one kernel are left out: ${refusal}`);
    return {
      id: ++this.lastId,
      entry: info.readBigUInt64LE(at.functionEntry),
      grid: dim3At(info, at.gridDim),
      block: dim3At(info, at.blockDim),
      cluster: clusterSizeAt(info, at.clusterDim),
    };
  }

  private readSmException(gpu: number, sm: number): Exception {
    const [code, pc, hasPc] = [Buffer.alloc(4), Buffer.alloc(8), Buffer.alloc(1)];
    const unknownWarp = 'has exited';
    if (this.api.refusalOf('readSmException', gpu, sm, code, pc, hasPc))
      return { code: UNKNOWN_EXCEPTION, unknownWarp };
    return { code: code.readUInt32LE(), errorPc: hasPc[0] ? pc.readBigUInt64LE() : undefined, unknownWarp };
  }

  private describe(id: number, info: WarpInfo, launch: Launch): Warp {
    const { blockIndex, live, active, clusterIndex, clusterSize = launch.cluster } = info;
    const exception = exceptionOf(info);
    const reached = info.lanePc(lowestBit(active || live));
    return {
      id,
      info,
      launch,
      exception,
      blockIndex,
      blockSize: launch.block,
      firstThread: firstThread(info, launch),
      width: LANES,
      cluster: clusterIndex && clusterSize && { index: clusterIndex, size: clusterSize },
      live: BigInt(live),
      active: BigInt(active),
      ...placeOfFault(reached, exception?.errorPc, (address) => this.images.codeAt(address)),
    };
  }
}

const firstThread = (info: WarpInfo, launch: Launch): number => flatten(info.thread, launch.block) - info.knownLane;
const identity = (info: WarpInfo, launch: Launch): string =>
  `${launch.id} ${info.blockIndex} ${firstThread(info, launch)}`;
const exceptionOf = ({ exception: code, errorPc, targetBlock }: WarpInfo): Exception | undefined =>
  code === 0 ? undefined : { code, errorPc, targetBlock };
