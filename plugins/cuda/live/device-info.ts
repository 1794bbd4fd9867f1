// Decodes getDeviceInfo, which gives every warp of a GPU in one call. Its records carry no ids and no sizes.
import { ByteReader } from '../../../debuginfo/byte-reader';
import type { Dim3 } from '../../api';
import { dim3At, LANES } from '../machine';
import type { DebugApi } from './debug-api';

const FULL = 0;
const ATTRIBUTES = 32;
const WARP_SLOTS = 64;
const DEVICE = { updatedSms: 0, activeSms: 1, faultedSms: 2 } as const;
const WARP = { updatedLanes: 0, lanesHaveFlags: 1, exception: 2, errorPc: 3 } as const;
const LEVELS = ['device', 'sm', 'warp', 'lane'] as const;
/** Of CUDBGWarpState, with room for it to grow. */
const WARP_STATE = { size: 2048, errorPc: 8, block: 16, live: 28, active: 32, hasErrorPc: 36, lanes: 40 } as const;
const LANE_STATE = { size: 24, thread: 8, exception: 20 } as const;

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
  lanePc(lane: number): bigint;
}

const hasBit = (mask: Buffer, bit: number): boolean => (((mask[bit >> 3] ?? 0) >> (bit & 7)) & 1) === 1;

export class DeviceInfoReader {
  /** The buffer's size, and then for each level the size of its fixed part and of each attribute. */
  private readonly sizes: Buffer;

  constructor(
    private readonly api: DebugApi,
    private readonly gpu: number,
  ) {
    this.sizes = api.ask('getDeviceInfoSizes', 4 + LEVELS.length * 4 * (1 + ATTRIBUTES), gpu);
  }

  read(): { warps: WarpInfo[]; faultedSms: number[] } {
    const [buffer, used] = [Buffer.alloc(this.sizes.readUInt32LE()), Buffer.alloc(4)];
    this.api.call('getDeviceInfo', this.gpu, FULL, buffer, buffer.length, used);
    const reader = new ByteReader(buffer, 0, used.readUInt32LE());
    const masks = this.attributes(reader, 'device', reader.bytes(this.size('device')).readUInt32LE(4));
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

  private size(level: (typeof LEVELS)[number], attribute = -1): number {
    return this.sizes.readUInt32LE(4 * (2 + LEVELS.indexOf(level) * (1 + ATTRIBUTES) + attribute));
  }

  private attributes(reader: ByteReader, level: (typeof LEVELS)[number], flags: number): (Buffer | undefined)[] {
    const values: Buffer[] = [];
    for (let bit = 0; bit < ATTRIBUTES && flags >>> bit; bit++) {
      if ((flags >>> bit) & 1) values[bit] = reader.bytes(this.size(level, bit));
    }
    return values;
  }

  private readSm(reader: ByteReader, buffer: Buffer, sm: number, warps: WarpInfo[]): void {
    const fixed = reader.bytes(this.size('sm'));
    const [updated] = this.attributes(reader, 'sm', fixed.readUInt32LE(16));
    for (let slot = 0; slot < WARP_SLOTS; slot++) {
      if (!hasBit(fixed, slot) || (updated && !hasBit(updated, slot))) continue;
      warps.push(this.readWarp(reader, buffer, { gpu: this.gpu, sm, slot }, hasBit(fixed, WARP_SLOTS + slot)));
    }
  }

  private readWarp(reader: ByteReader, buffer: Buffer, place: WarpPlace, isBroken: boolean): WarpInfo {
    const fixed = reader.bytes(this.size('warp'));
    const values = this.attributes(reader, 'warp', fixed.readUInt32LE(40));
    const live = fixed.readUInt32LE(32);
    const listed = live & (values[WARP.updatedLanes]?.readUInt32LE() ?? -1);
    const laneSize = this.size('lane');
    const pcOffsets: number[] = [];
    for (let lane = 0; lane < LANES; lane++) {
      if (!((listed >>> lane) & 1)) continue;
      pcOffsets[lane] = reader.skip(laneSize);
      if (values[WARP.lanesHaveFlags]) this.attributes(reader, 'lane', reader.number(4));
    }
    return {
      ...place,
      live,
      isBroken,
      grid: fixed.readBigUInt64LE(),
      blockIndex: dim3At(fixed, 8),
      thread: dim3At(fixed, 20),
      knownLane: 0,
      active: fixed.readUInt32LE(36),
      exception: values[WARP.exception]?.readUInt32LE() ?? 0,
      errorPc: values[WARP.errorPc]?.readBigUInt64LE(),
      lanePc: (lane) => (pcOffsets[lane] ? buffer.readBigUInt64LE(pcOffsets[lane]) : 0n),
    };
  }
}

/** One warp alone, after a step. Undefined if its slot is empty. */
export function readWarpState(api: DebugApi, { gpu, sm, slot }: WarpPlace): WarpInfo | undefined {
  const state = Buffer.alloc(WARP_STATE.size);
  if (api.attempt('readWarpState', gpu, sm, slot, state) !== 0) return undefined;
  const live = state.readUInt32LE(WARP_STATE.live);
  const lanes = Array.from({ length: LANES }, (_, lane) => lane).filter((lane) => (live >>> lane) & 1);
  const laneAt = (lane: number): number => WARP_STATE.lanes + lane * LANE_STATE.size;
  const [knownLane] = lanes;
  if (knownLane === undefined) return undefined;
  return {
    gpu,
    sm,
    slot,
    live,
    knownLane,
    isBroken: false,
    grid: state.readBigUInt64LE(),
    blockIndex: dim3At(state, WARP_STATE.block),
    thread: dim3At(state, laneAt(knownLane) + LANE_STATE.thread),
    active: state.readUInt32LE(WARP_STATE.active),
    exception: lanes.map((lane) => state.readUInt32LE(laneAt(lane) + LANE_STATE.exception)).find(Boolean) ?? 0,
    errorPc: state.readUInt32LE(WARP_STATE.hasErrorPc) ? state.readBigUInt64LE(WARP_STATE.errorPc) : undefined,
    lanePc: (lane) => state.readBigUInt64LE(laneAt(lane)),
  };
}
