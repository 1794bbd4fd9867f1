// The resident warps, under ids that last as long as they do. Hardware slots do not.
import type { Launch, Wave } from '../../api';
import { flatten } from '../../common/flatten';
import { exitedWarp } from '../exited-warp';
import { dim3At, lowestBit } from '../machine';
import type { DebugApi } from './debug-api';
import { DeviceInfoReader, readWarpState, type WarpInfo } from './device-info';
import type { Gpus } from './gpus';

/** Of CUDBGGridInfo, with room for it to grow. */
const GRID = { size: 256, entry: 40, grid: 48, block: 60 } as const;

export interface Warp extends Wave {
  readonly exception: number;
  /** Absent for the stand-in of a warp that has exited. */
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
  ) {}

  /** Those of the last look at the GPUs. */
  launches(): Launch[] {
    return [...this.grids.values()];
  }

  all(): Warp[] {
    return [...this.current().values()];
  }

  get(id: number): Warp | undefined {
    return this.current().get(id);
  }

  forget(): void {
    this.isCurrent = false;
  }

  /** After this warp alone has moved. Once it has ended, others may have started. */
  reread({ id, info: old, launch }: Warp): void {
    const info = old && readWarpState(this.api, old);
    if (info?.grid === old?.grid && info && this.ids.get(identity(info, launch)) === id) {
      this.warps.set(id, describe(id, info, launch));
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
    for (const gpu of this.gpus.inUse()) {
      if (!this.readers.has(gpu)) this.readers.set(gpu, new DeviceInfoReader(this.api, gpu));
      const { warps, faultedSms } = (this.readers.get(gpu) as DeviceInfoReader).read();
      for (const info of warps.filter(({ live }) => live !== 0)) {
        const key = `${gpu} ${info.grid}`;
        const launch = this.grids.get(key) ?? oldGrids.get(key) ?? this.readLaunch(info);
        this.grids.set(key, launch);
        add(identity(info, launch), (id) => describe(id, info, launch));
      }
      const explained = new Set(warps.flatMap(({ sm, exception }) => (exception ? sm : [])));
      for (const sm of faultedSms.filter((each) => !explained.has(each))) {
        const [code, pc, hasPc] = [Buffer.alloc(4), Buffer.alloc(8), Buffer.alloc(1)];
        this.api.call('readSmException', gpu, sm, code, pc, hasPc);
        const [errorPc, exception] = [hasPc[0] ? pc.readBigUInt64LE() : 0n, code.readUInt32LE()];
        if (exception) add(`exited ${gpu} ${sm}`, (id) => ({ ...exitedWarp(id, errorPc, undefined), exception }));
      }
    }
    this.isCurrent = true;
    return this.warps;
  }

  private readLaunch({ gpu, grid }: WarpInfo): Launch {
    const info = this.api.ask('getGridInfo', GRID.size, gpu, grid);
    const entry = info.readBigUInt64LE(GRID.entry);
    return { id: ++this.lastId, entry, grid: dim3At(info, GRID.grid), block: dim3At(info, GRID.block) };
  }
}

const firstThread = (info: WarpInfo, launch: Launch): number => flatten(info.thread, launch.block) - info.knownLane;
const identity = (info: WarpInfo, launch: Launch): string =>
  `${launch.id} ${info.blockIndex} ${firstThread(info, launch)}`;

function describe(id: number, info: WarpInfo, launch: Launch): Warp {
  const { exception, errorPc, blockIndex, live, active } = info;
  return {
    id,
    info,
    launch,
    exception,
    blockIndex,
    blockSize: launch.block,
    firstThread: firstThread(info, launch),
    // A warp runs on for some instructions before its fault is noticed.
    pc: (exception !== 0 && errorPc) || info.lanePc(lowestBit(active || live)),
    live: BigInt(live),
    active: BigInt(active),
  };
}
