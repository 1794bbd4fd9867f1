// A lane's registers. Each file is read whole, and only those of the warp last asked for are kept.
import { LANES, lowestBit, REGISTER_FILES, type Register, type RegisterFile } from '../machine';
import type { DebugApi } from './debug-api';
import type { WarpInfo } from './device-info';

export class RegisterFiles {
  private current?: { readonly warp: WarpInfo; readonly files: Map<string, Buffer>; count?: number };

  constructor(private readonly api: DebugApi) {}

  /** Warps have moved. */
  forget(): void {
    this.current = undefined;
  }

  /** Undefined for one that the warp does not have. */
  read(warp: WarpInfo, lane: number, { file, index }: Register): Buffer | undefined {
    const bytes = this.file(warp, lane, file).subarray(4 * index, 4 * index + 4);
    return bytes.length === 4 ? bytes : undefined;
  }

  /** As `Device.readAllLanes`. */
  readAll(warp: WarpInfo, { file, index }: Register): Buffer | undefined {
    const first = this.read(warp, lowestBit(warp.live), { file, index });
    if (!first || file.startsWith('U')) return first;
    const parts = Buffer.alloc(4 * LANES, first);
    for (let lane = 0; lane < LANES; lane++)
      if ((warp.live >>> lane) & 1) parts.writeUInt32LE(this.file(warp, lane, file).readUInt32LE(4 * index), 4 * lane);
    return parts;
  }

  write(warp: WarpInfo, lane: number, { file, index }: Register, value: number): void {
    const place = [warp.gpu, warp.sm, warp.slot, ...(file.startsWith('U') ? [] : [lane])];
    const all = Buffer.from(this.file(warp, lane, file));
    this.forget();
    if (file.endsWith('R')) {
      this.api.call(file === 'R' ? 'writeRegister' : 'writeUniformRegister', ...place, index, value);
    } else {
      all.writeUInt32LE(Number(value !== 0), 4 * index);
      this.api.call(file === 'P' ? 'writePredicates' : 'writeUniformPredicates', ...place, all.length / 4, all);
    }
  }

  private file(warp: WarpInfo, lane: number, file: RegisterFile): Buffer {
    if (this.current?.warp !== warp) this.current = { warp, files: new Map() };
    const { current } = this;
    const key = file.startsWith('U') ? file : file + lane;
    // The count can change between stops, and reading past it fails.
    const { sizeof, numRegisters } = this.api.layouts.warpResources;
    const count = (): number =>
      (current.count ??= this.api
        .ask('readWarpResources', sizeof, warp.gpu, warp.sm, warp.slot)
        .readUInt32LE(numRegisters));
    const bytes = current.files.get(key) ?? this.fetch(warp, lane, file, count);
    current.files.set(key, bytes);
    return bytes;
  }

  private fetch({ gpu, sm, slot }: WarpInfo, lane: number, file: RegisterFile, generalCount: () => number): Buffer {
    const { api } = this;
    switch (file) {
      case 'R':
        return api.ask('readRegisterRange', 4 * generalCount(), gpu, sm, slot, lane, 0, generalCount());
      case 'UR': {
        const { count } = REGISTER_FILES.UR;
        return api.ask('readUniformRegisterRange', 4 * count, gpu, sm, slot, 0, count);
      }
      case 'P': {
        const count = api.number('getNumPredicates', gpu);
        return api.ask('readPredicates', 4 * count, gpu, sm, slot, lane, count);
      }
      case 'UP': {
        const count = api.number('getNumUniformPredicates', gpu);
        return api.ask('readUniformPredicates', 4 * count, gpu, sm, slot, count);
      }
    }
  }
}
