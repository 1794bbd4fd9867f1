// The GPU's way to memory: apertures, interleaved scratch, and address watches.
import type { Bus } from './executor';
import type { ProcessMemory } from './memory';
import { APERTURE, MODE, type Wave } from './wave';

export const LANE_SCRATCH_SIZE = 1024;
const WATCH_BITS = [7, 12, 13, 14];
const WATCH_MODE = { read: 0, write: 1, all: 3 };

class MemoryFault extends Error {
  /** Otherwise it is an address that no memory could have. */
  constructor(readonly isUnmapped: boolean) {
    super();
  }
}

const toBytes = (value: bigint, size: number) =>
  Buffer.from(
    BigInt.asUintN(8 * size, value)
      .toString(16)
      .padStart(2 * size, '0'),
    'hex',
  ).reverse();
const toValue = (bytes: Buffer) => BigInt(`0x${Buffer.from(bytes).reverse().toString('hex')}`);

export class MemoryBus implements Bus {
  readonly watches: ({ address: bigint; mask: bigint; mode: number } | undefined)[] = WATCH_BITS.map(() => undefined);
  /** Trap status bits of the watches that have been hit. */
  hits = 0;

  constructor(private readonly memory: ProcessMemory) {}

  access(wave: Wave, lane: number, space: string, address: bigint, size: number, value?: bigint): bigint {
    try {
      return this.route(wave, lane, space, address, size, value);
    } catch (error) {
      if (!(error instanceof MemoryFault)) throw error;
      wave.fault ??= error.isUnmapped ? 'memory' : 'address';
      return 0n;
    }
  }

  private route(wave: Wave, lane: number, space: string, address: bigint, size: number, value?: bigint): bigint {
    const aperture =
      space === 'generic' && Object.keys(APERTURE).find((name) => address >> 32n === APERTURE[name] >> 32n);
    const offset = Number(BigInt.asUintN(32, address));
    if ((aperture || space) === 'local') {
      const bytes = wave.group.lds.subarray(offset, offset + size);
      if (bytes.length < size) throw new MemoryFault(false);
      if (value !== undefined) toBytes(value, size).copy(bytes);
      return toValue(bytes);
    }
    if ((aperture || space) === 'private') return this.inScratch(wave, lane, offset, size, value);
    if (address >> 47n) throw new MemoryFault(false);
    return this.global(wave, Number(address), size, value);
  }

  private inScratch(wave: Wave, lane: number, offset: number, size: number, value?: bigint): bigint {
    if (offset + size > LANE_SCRATCH_SIZE) throw new MemoryFault(false);
    let result = 0n;
    for (let done = 0; done < size; ) {
      const at = offset + done;
      const [count, shift] = [Math.min(size - done, 4 - (at % 4)), BigInt(8 * done)];
      const address = wave.scratch + ((at >> 2) * wave.model.lanes + lane) * 4 + (at % 4);
      result |= this.global(wave, address, count, value === undefined ? undefined : value >> shift) << shift;
      done += count;
    }
    return result;
  }

  private global(wave: Wave, address: number, size: number, value?: bigint): bigint {
    for (const [slot, watch] of this.watches.entries()) {
      const modes = [WATCH_MODE.all, value === undefined ? WATCH_MODE.read : WATCH_MODE.write];
      const isHit = watch && modes.includes(watch.mode) && ((BigInt(address) ^ watch.address) & watch.mask) === 0n;
      if (isHit && wave.mode & MODE.watch) this.hits |= 1 << WATCH_BITS[slot];
    }
    try {
      if (value !== undefined) this.memory.write(address, toBytes(value, size));
      return value === undefined ? toValue(this.memory.read(address, size)) : 0n;
    } catch {
      throw new MemoryFault(true);
    }
  }
}
