// Watchpoints. The hardware's cover an aligned power of two, which may be more or less than was asked for.
import type { Range } from '../../debuginfo/dwarf/model';
import type { DeviceEvent, DeviceWatch, Wave } from '../api';
import { accessesOf, activeLanes, firstLane } from './accesses';
import { WATCH_KIND, WATCHPOINT, WAVE } from './constants';
import { numberIn } from './dbgapi';
import type { AmdDevice } from './device';

interface Armed extends DeviceWatch {
  readonly handles: number[];
  before?: Buffer;
}

export class Watches {
  private wanted: readonly DeviceWatch[] = [];
  private readonly armed: Armed[] = [];

  constructor(private readonly device: AmdDevice) {}

  /** After a throw some are set, until the next call. */
  replace(watches: readonly DeviceWatch[]): void {
    const { api, handle: process, hasRuntime } = this.device.process;
    this.wanted = watches;
    // The driver refuses until then, and the library takes that for a fatal error.
    if (!hasRuntime) return;
    for (const handle of this.armed.splice(0).flatMap(({ handles }) => handles)) api.call('remove_watchpoint', handle);
    for (const watch of watches) {
      const handles: number[] = [];
      this.armed.push({ ...watch, handles });
      for (const { start: from, end } of this.inGlobalMemory(watch)) {
        for (let at = from; at < end; ) {
          const handle = api.result('set_watchpoint', process, at, end - at, WATCH_KIND[watch.on]);
          handles.push(handle);
          const start = api.word('watchpoint', handle, WATCHPOINT.address);
          const covered = start + api.word('watchpoint', handle, WATCHPOINT.size);
          if (start > at || covered <= at) throw new Error('the GPU cannot watch that range');
          at = covered;
        }
      }
    }
  }

  runtimeChanged(): void {
    try {
      this.replace(this.wanted);
    } catch (error) {
      this.device.warn(`some watchpoints do not cover the GPU: ${(error as Error).message}`);
    }
  }

  /** Before waves run. */
  remember(): void {
    for (const watch of this.armed) watch.before = this.contents(watch);
  }

  /** None if the wave has only touched memory near what is watched. */
  hitsBy(wave: Wave): DeviceEvent[] {
    const { process, code, stopped } = this.device;
    const list = process.api.info('wave', wave.id, WAVE.watchpoints, 16);
    const triggered = process.api.takeHandles(list.readBigUInt64LE(8), numberIn(list));
    // Without precise memory the wave has gone on, and the instruction before its pc tells nothing.
    const instruction = this.device.isPrecise ? code.at(wave.pc)?.lookBack(wave.pc, 2)[1] : undefined;
    const accesses = accessesOf(instruction, [], wave, stopped);
    const met = this.armed.filter(({ handles }) => handles.some((handle) => triggered.includes(handle)));
    return met.flatMap((watch): DeviceEvent[] => {
      const mayBeHit = (): boolean => watch.on !== 'write' || !watch.before?.equals(this.contents(watch));
      const event = { kind: 'watch', address: watch.address } as const;
      if (watch.within) {
        // Its neighbours in memory are the same variable in the wave's other lanes.
        const { space, lane } = watch.within;
        const isOwn = lane.wave === wave.id && activeLanes(wave).some((each) => each.lane === lane.lane);
        return isOwn && mayBeHit() ? [{ ...event, lane, space }] : [];
      }
      if (!accesses) return mayBeHit() ? [{ ...event, lane: firstLane(wave) }] : [];
      const inside = accesses.filter(
        ({ address, size }) => address < watch.address + BigInt(watch.length) && watch.address < address + BigInt(size),
      );
      const lanes = inside.reduce((mask, { lane }) => mask | (1n << BigInt(lane.lane)), 0n);
      return inside.slice(-1).map(({ lane }) => ({ ...event, lane, lanes }));
    });
  }

  /** A lane's stack lies in global memory, word by word between those of the other lanes. */
  private inGlobalMemory({ address, length, within }: DeviceWatch): Range[] {
    const end = address + BigInt(length);
    if (!within) return [{ start: address, end }];
    const ranges: Range[] = [];
    for (let at = address; at < end; ) {
      const { address: start, size } = this.device.convert({ space: within.space, address: at }, within.lane, 'global');
      const taken = size < end - at ? size : end - at;
      ranges.push({ start, end: start + taken });
      at += taken;
    }
    return ranges;
  }

  private contents({ address, length, within }: DeviceWatch): Buffer {
    try {
      return this.device.readMemory({ space: within?.space ?? 'global', address }, length, within?.lane);
    } catch {
      // Memory may be watched before it is mapped.
      return Buffer.alloc(0);
    }
  }
}
