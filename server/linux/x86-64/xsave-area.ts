// Where each floating-point and vector register lies in an XSAVE area.
import type { CpuFeatures } from '../../target/x86-64-layout';

export const COMPONENT = {
  x87: 0,
  sse: 1,
  avx: 2,
  opmask: 5,
  zmmHigh: 6,
  highZmm: 7,
  protectionKeys: 9,
  tileConfig: 17,
  tileData: 18,
} as const;
const STATE_BITS = 512;
export const NT_PRFPREG = 2;
export const NT_X86_XSTATE = 0x202;

/** One processor's form of the area. */
export interface XsaveLayout {
  /** A bit for each component, as in XCR0. It is 0 for the bare FXSAVE area. */
  readonly enabled: number;
  /** Vendors order the extended components differently. */
  offsetOf(component: number): number;
}

export function featuresOf(enabled: number): CpuFeatures {
  const has = (component: number): boolean => (enabled & (1 << component)) !== 0;
  return {
    avx: has(COMPONENT.avx),
    avx512: has(COMPONENT.opmask) && has(COMPONENT.zmmHigh) && has(COMPONENT.highZmm),
    protectionKeys: has(COMPONENT.protectionKeys),
    tiles: has(COMPONENT.tileConfig) && has(COMPONENT.tileData),
  };
}

interface Slice {
  readonly component: number;
  readonly offset: number;
  readonly size: number;
}

export interface FloatRegister {
  read(area: Buffer): Buffer;
  /** If the value is just these, and zeros after them. */
  readonly slices?: readonly Slice[];
  write(area: Buffer, bytes: Buffer): void;
}

/** A register made of slices, padded with zeros to `size`. */
function sliced(slices: readonly Slice[], size = slices.reduce((sum, slice) => sum + slice.size, 0)): FloatRegister {
  return {
    read: (area) =>
      Buffer.concat(
        slices.map((slice) => area.subarray(slice.offset, slice.offset + slice.size)),
        size,
      ),
    slices,
    write(area, bytes) {
      let from = 0;
      for (const slice of slices) {
        from += bytes.copy(area, slice.offset, from, from + slice.size);
        // A component whose bit is clear would be loaded with its initial values instead.
        if (area.length > STATE_BITS)
          area.writeUInt32LE(area.readUInt32LE(STATE_BITS) | (1 << slice.component), STATE_BITS);
      }
    },
  };
}

const TAG = { valid: 0, zero: 1, special: 2, empty: 3 };

function classify(value: Buffer): number {
  const exponent = value.readUInt16LE(8) & 0x7fff;
  if (exponent === 0) return value.readBigUInt64LE() === 0n ? TAG.zero : TAG.special;
  return exponent !== 0x7fff && value.readUInt8(7) & 0x80 ? TAG.valid : TAG.special;
}

/** The area keeps one bit for each x87 register; gdb wants the two-bit tags of `fstenv`. */
function fullTagWord(abridged: FloatRegister): FloatRegister {
  return {
    read(area) {
      const top = (area.readUInt16LE(2) >> 11) & 7;
      const used = abridged.read(area).readUInt8();
      let tags = 0;
      for (let i = 0; i < 8; i++) {
        tags |= (used & (1 << i) ? classify(area.subarray(32 + 16 * ((i - top) & 7))) : TAG.empty) << (2 * i);
      }
      return Buffer.from([tags, tags >> 8, 0, 0]);
    },
    write(area, bytes) {
      let used = 0;
      for (let i = 0; i < 8; i++) if (((bytes.readUInt16LE() >> (2 * i)) & 3) !== TAG.empty) used |= 1 << i;
      abridged.write(area, Buffer.from([used]));
    },
  };
}

/** By the keys of `Registers`. */
export function floatRegisters({ enabled, offsetOf }: XsaveLayout): Map<string, FloatRegister> {
  const cpu = featuresOf(enabled);
  const registers = new Map<string, FloatRegister>();
  const x87 = (offset: number, size: number): Slice[] => [{ component: COMPONENT.x87, offset, size }];
  const extended = (component: number): ((offset: number, size: number) => Slice) => {
    const base = enabled & (1 << component) ? offsetOf(component) : 0;
    return (offset, size) => ({ component, offset: base + offset, size });
  };

  for (const [name, offset] of Object.entries({ fctrl: 0, fstat: 2, fop: 6 })) {
    registers.set(name, sliced(x87(offset, 2), 4)).set(`${name}16`, sliced(x87(offset, 2)));
  }
  const abridgedTags = sliced(x87(4, 1), 2);
  registers.set('ftag16', abridgedTags).set('ftag', fullTagWord(abridgedTags));
  for (const [name, offset] of Object.entries({ fioff: 8, fiseg: 12, fooff: 16, foseg: 20 })) {
    registers.set(name, sliced(x87(offset, 4)));
  }
  registers.set('fip', sliced(x87(8, 8))).set('fdp', sliced(x87(16, 8)));
  for (const [name, offset] of Object.entries({ mxcsr: 24, mxcsrmask: 28 })) {
    registers.set(name, sliced([{ component: COMPONENT.sse, offset, size: 4 }]));
  }

  const [avx, zmmHigh, highZmm] = [extended(COMPONENT.avx), extended(COMPONENT.zmmHigh), extended(COMPONENT.highZmm)];
  for (let i = 0; i < (cpu.avx512 ? 32 : 16); i++) {
    const high = 64 * (i - 16);
    const xmm = i < 16 ? { component: COMPONENT.sse, offset: 160 + 16 * i, size: 16 } : highZmm(high, 16);
    const ymm = i < 16 ? avx(16 * i, 16) : highZmm(high + 16, 16);
    const zmm = i < 16 ? zmmHigh(32 * i, 32) : highZmm(high + 32, 32);
    registers.set(`xmm${i}`, sliced([xmm]));
    if (cpu.avx) registers.set(`ymm${i}h`, sliced([ymm])).set(`ymm${i}`, sliced([xmm, ymm]));
    if (cpu.avx512) registers.set(`zmm${i}h`, sliced([zmm])).set(`zmm${i}`, sliced([xmm, ymm, zmm]));
  }
  const opmask = extended(COMPONENT.opmask);
  for (let i = 0; i < 8; i++) {
    registers.set(`st${i}`, sliced(x87(32 + 16 * i, 10)));
    if (cpu.avx512) registers.set(`k${i}`, sliced([opmask(8 * i, 8)]));
  }
  if (cpu.protectionKeys) registers.set('pkru', sliced([extended(COMPONENT.protectionKeys)(0, 4)]));
  if (cpu.tiles) {
    registers.set('tilecfg', sliced([extended(COMPONENT.tileConfig)(0, 64)]));
    const tiles = extended(COMPONENT.tileData);
    for (let i = 0; i < 8; i++) registers.set(`tmm${i}`, sliced([tiles(1024 * i, 1024)]));
  }
  return registers;
}
