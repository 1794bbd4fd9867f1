// Decodes getDeviceInfo, which gives every warp of a GPU in one call. Its records carry no ids and no sizes.
import { ByteReader } from '../../../debuginfo/byte-reader';
import type { Dim3 } from '../../api';
import { clusterSizeAt, dim3At, LANES } from '../machine';
import type { DebugApi } from './debug-api';

const FULL = 0;
const ATTRIBUTES = 32;
const WARP_SLOTS = 64;
const DEVICE = { updatedSms: 0, activeSms: 1, faultedSms: 2 } as const;
// biome-ignore format: a table
const WARP = {
  updatedLanes: 0, lanesHaveFlags: 1, exception: 2, errorPc: 3, clusterIndex: 4, clusterSize: 5, targetBlock: 6,
} as const;

type Level = 'device' | 'sm' | 'warp' | 'lane';

export interface WarpPlace {
  readonly gpu: number;
  readonly sm: number;
  readonly slot: number;
}

export interface WarpInfo extends WarpPlace {
  readonly grid: bigint;
  readonly blockIndex: Dim3;
  /** The index in its block of the thread in `knownLane`. */
  readonly thread: Dim3;
  readonly knownLane: number;
  readonly live: number;
  readonly active: number;
  readonly isBroken: boolean;
  readonly exception: number;
  readonly errorPc?: bigint;
  readonly clusterIndex?: Dim3;
  readonly clusterSize?: Dim3;
  /** The block that a faulting access to a cluster's memory was meant for. */
  readonly targetBlock?: Dim3;
  lanePc(lane: number): bigint;
}

const hasBit = (mask: Buffer, bit: number): boolean => (((mask[bit >> 3] ?? 0) >> (bit & 7)) & 1) === 1;

export class DeviceInfoReader {
  private readonly bufferSize: number;
  /** Of each level's fixed part, and of each of its attributes. */
  private readonly sizes: Record<Level, { readonly fixed: number; readonly attributes: readonly number[] }>;

  constructor(
    private readonly api: DebugApi,
    private readonly gpu: number,
  ) {
    const at = api.layouts.deviceInfoSizes;
    const answer = api.ask('getDeviceInfoSizes', at.sizeof, gpu);
    const ofLevel = (level: Level) => ({
      fixed: answer.readUInt32LE(at[`${level}InfoSize`]),
      attributes: Array.from({ length: ATTRIBUTES }, (_, i) =>
        answer.readUInt32LE(at[`${level}InfoAttributeSizes`] + 4 * i),
      ),
    });
    this.bufferSize = answer.readUInt32LE(at.requiredBufferSize);
    this.sizes = { device: ofLevel('device'), sm: ofLevel('sm'), warp: ofLevel('warp'), lane: ofLevel('lane') };
  }

  read(): { warps: WarpInfo[]; faultedSms: number[] } {
    const [buffer, used] = [Buffer.alloc(this.bufferSize), Buffer.alloc(4)];
    this.api.call('getDeviceInfo', this.gpu, FULL, buffer, buffer.length, used);
    const reader = new ByteReader(buffer, 0, used.readUInt32LE());
    const flags = reader.bytes(this.sizes.device.fixed).readUInt32LE(this.api.layouts.deviceInfo.deviceAttributeFlags);
    const masks = this.attributes(reader, 'device', flags);
    const bitsOf = (mask: Buffer | undefined): number[] =>
      Array.from({ length: 8 * (mask?.length ?? 0) }, (_, sm) => sm).filter((sm) => mask && hasBit(mask, sm));
    const [active, updated] = [masks[DEVICE.activeSms], masks[DEVICE.updatedSms]];
    const warps: WarpInfo[] = [];
    // Without a mask every SM has a record.
    for (let sm = 0; active ? sm < 8 * active.length : !reader.atEnd; sm++) {
      if ((!active || hasBit(active, sm)) && (!updated || hasBit(updated, sm))) this.readSm(reader, buffer, sm, warps);
      else if (updated && sm >= 8 * updated.length) break;
    }
    if (!reader.atEnd) throw new Error('the answer of getDeviceInfo has a layout that is not known');
    return { warps, faultedSms: bitsOf(masks[DEVICE.faultedSms]) };
  }

  private attributes(reader: ByteReader, level: Level, flags: number): (Buffer | undefined)[] {
    const values: Buffer[] = [];
    for (let bit = 0; bit < ATTRIBUTES && flags >>> bit; bit++) {
      if ((flags >>> bit) & 1) values[bit] = reader.bytes(this.sizes[level].attributes[bit] ?? 0);
    }
    return values;
  }

  private readSm(reader: ByteReader, buffer: Buffer, sm: number, warps: WarpInfo[]): void {
    const at = this.api.layouts.smInfo;
    const fixed = reader.bytes(this.sizes.sm.fixed);
    const [valid, broken] = [fixed.subarray(at.warpValidMask), fixed.subarray(at.warpBrokenMask)];
    const [updated] = this.attributes(reader, 'sm', fixed.readUInt32LE(at.smAttributeFlags));
    for (let slot = 0; slot < WARP_SLOTS; slot++) {
      if (!hasBit(valid, slot) || (updated && !hasBit(updated, slot))) continue;
      warps.push(this.readWarp(reader, buffer, { gpu: this.gpu, sm, slot }, hasBit(broken, slot)));
    }
  }

  private readWarp(reader: ByteReader, buffer: Buffer, place: WarpPlace, isBroken: boolean): WarpInfo {
    const { warpInfo: at, laneInfo } = this.api.layouts;
    const fixed = reader.bytes(this.sizes.warp.fixed);
    const values = this.attributes(reader, 'warp', fixed.readUInt32LE(at.warpAttributeFlags));
    const [clusterIndex, clusterSize, targetBlock] = [
      values[WARP.clusterIndex],
      values[WARP.clusterSize],
      values[WARP.targetBlock],
    ];
    const live = fixed.readUInt32LE(at.validLanes);
    const listed = live & (values[WARP.updatedLanes]?.readUInt32LE() ?? -1);
    const pcOffsets: number[] = [];
    for (let lane = 0; lane < LANES; lane++) {
      if (!((listed >>> lane) & 1)) continue;
      pcOffsets[lane] = reader.skip(this.sizes.lane.fixed) + laneInfo.virtualPC;
      if (values[WARP.lanesHaveFlags]) this.attributes(reader, 'lane', reader.number(4));
    }
    return {
      ...place,
      live,
      isBroken,
      grid: fixed.readBigUInt64LE(at.gridId),
      blockIndex: dim3At(fixed, at.blockIdx),
      thread: dim3At(fixed, at.baseThreadIdx),
      knownLane: 0,
      active: fixed.readUInt32LE(at.activeLanes),
      exception: values[WARP.exception]?.readUInt32LE() ?? 0,
      errorPc: values[WARP.errorPc]?.readBigUInt64LE(),
      clusterIndex: clusterIndex && dim3At(clusterIndex, 0),
      clusterSize: clusterSize && clusterSizeAt(clusterSize, 0),
      targetBlock: targetBlock && dim3At(targetBlock, 0),
      lanePc: (lane) => (pcOffsets[lane] ? buffer.readBigUInt64LE(pcOffsets[lane]) : 0n),
    };
  }
}

/** One warp alone, after a step. Undefined if its slot is empty, or cannot be read. */
export function readWarpState(api: DebugApi, { gpu, sm, slot }: WarpPlace): WarpInfo | undefined {
  const { warpState: at, laneState } = api.layouts;
  const state = Buffer.alloc(at.sizeof);
  if (api.attempt('readWarpState', gpu, sm, slot, state) !== 0) return undefined;
  const live = state.readUInt32LE(at.validLanes);
  const lanes = Array.from({ length: LANES }, (_, lane) => lane).filter((lane) => (live >>> lane) & 1);
  const laneAt = (lane: number): number => at.lane + lane * laneState.sizeof;
  const [knownLane] = lanes;
  if (knownLane === undefined) return undefined;
  const hasTarget = state.readUInt32LE(at.clusterExceptionTargetBlockIdxValid) !== 0;
  return {
    gpu,
    sm,
    slot,
    live,
    knownLane,
    isBroken: false,
    grid: state.readBigUInt64LE(at.gridId),
    blockIndex: dim3At(state, at.blockIdx),
    thread: dim3At(state, laneAt(knownLane) + laneState.threadIdx),
    active: state.readUInt32LE(at.activeLanes),
    exception: lanes.map((lane) => state.readUInt32LE(laneAt(lane) + laneState.exception)).find(Boolean) ?? 0,
    errorPc: state.readUInt32LE(at.errorPCValid) ? state.readBigUInt64LE(at.errorPC) : undefined,
    clusterIndex: dim3At(state, at.clusterIdx),
    clusterSize: clusterSizeAt(state, at.clusterDim),
    targetBlock: hasTarget ? dim3At(state, at.clusterExceptionTargetBlockIdx) : undefined,
    lanePc: (lane) => state.readBigUInt64LE(laneAt(lane) + laneState.virtualPC),
  };
}
