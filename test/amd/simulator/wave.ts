// A wave's registers, kept in the order in which the hardware saves them.
import { LDS_SIZE, type Model, VGPRS } from './models';

export const APERTURE = { local: 1n << 48n, private: 2n << 48n };
export const HW = { m0: 0, pc: 1, exec: 3, status: 5, trapStatus: 6 };
export const STATUS = { scc: 1, execZero: 1 << 9, vccZero: 1 << 10, halt: 1 << 13 };
export const MODE = { step: 1 << 11, trapsDivision: 1 << 14, watch: 1 << 19 };
export const TRAP_STATUS = { division: 1 << 2, address: 1 << 8, illegal: 1 << 11, step: 1 << 25, memory: 1 << 28 };
export const FLAT_SCRATCH = 102;
const VCC = 106;

export class IllegalInstruction extends Error {}

export class Group {
  readonly lds = Buffer.alloc(LDS_SIZE);
  waves: Wave[] = [];
}

export class Wave {
  readonly saved: Uint32Array;
  readonly vgprs: Uint32Array;
  readonly agprs: Uint32Array;
  readonly sgprs: Uint32Array;
  readonly hardware: Uint32Array;
  readonly ttmps: Uint32Array;
  barrier?: 'waiting' | 'released';
  /** Of an access that has been issued, and whose answer the wave has not waited for yet. */
  fault?: 'memory' | 'address';

  constructor(
    readonly model: Model,
    readonly group: Group,
    readonly slot: number,
    readonly scratch: number,
  ) {
    const sizes = [VGPRS * model.lanes, model.agprs * model.lanes, model.sgprs, 16, 16];
    this.saved = new Uint32Array(sizes.reduce((a, b) => a + b));
    let end = 0;
    [this.vgprs, this.agprs, this.sgprs, this.hardware, this.ttmps] = sizes.map((size) => {
      end += size;
      return this.saved.subarray(end - size, end);
    });
  }

  get pc(): number {
    return this.hardware[HW.pc] + this.hardware[HW.pc + 1] * 2 ** 32;
  }

  set pc(value: number) {
    this.hardware.set([value % 2 ** 32, Math.floor(value / 2 ** 32)], HW.pc);
  }

  get scc(): boolean {
    return (this.hardware[HW.status] & STATUS.scc) !== 0;
  }

  set scc(value: boolean) {
    this.hardware[HW.status] = (this.hardware[HW.status] & ~STATUS.scc) | Number(value);
  }

  get mode(): number {
    return this.hardware[this.model.modeAt];
  }

  /** The whole of `exec` or `vcc`. */
  mask(name: string): bigint {
    return this.get(this.model.lanes === 32 ? `${name}_lo` : name);
  }

  activeLanes(): number[] {
    const lanes = [];
    for (let lane = 0; lane < this.model.lanes; lane++) {
      if ((this.hardware[HW.exec + (lane >> 5)] >>> (lane & 31)) & 1) lanes.push(lane);
    }
    return lanes;
  }

  /** An operand in the disassembler's words. A constant is sign-extended. */
  get(operand: string, lane = 0): bigint {
    const cells = this.cells(operand, lane);
    if (cells) return cells.reduceRight((value, [file, index]) => (value << 32n) | BigInt(file[index]), 0n);
    if (operand === 'null' || operand === 'off') return 0n;
    if (operand === 'src_shared_base') return APERTURE.local;
    if (operand === 'src_private_base') return APERTURE.private;
    const [, sign, digits] = /^(?:lit\()?(-?)(0x[\da-f]+|\d+)\)?$/.exec(operand) ?? [];
    if (digits) return sign ? -BigInt(digits) : BigInt(digits);
    if (!/^-?\d+\.\d+$/.test(operand)) throw new IllegalInstruction(operand);
    return BigInt(new Uint32Array(Float32Array.of(Number(operand)).buffer)[0]);
  }

  set(operand: string, value: bigint, lane = 0): void {
    if (operand === 'null') return;
    const cells = this.cells(operand, lane);
    if (!cells) throw new IllegalInstruction(operand);
    for (const [i, [file, index]] of cells.entries()) file[index] = Number((value >> BigInt(32 * i)) & 0xffffffffn);
  }

  private cells(operand: string, lane: number): [Uint32Array, number][] | undefined {
    const [, special, half] = /^(exec|vcc)(?:_(lo|hi))?$/.exec(operand) ?? [];
    if (special) {
      const [file, at] = special === 'vcc' ? [this.sgprs, VCC] : [this.hardware, HW.exec];
      return (half ? [Number(half === 'hi')] : [0, 1]).map((i) => [file, at + i]);
    }
    if (operand === 'm0') return [[this.hardware, HW.m0]];
    const [, kind, first, last = first] = /^([sva])\[?(\d+)(?::(\d+)\])?$/.exec(operand) ?? [];
    if (!kind) return undefined;
    const file = kind === 's' ? this.sgprs : kind === 'v' ? this.vgprs : this.agprs;
    const cells = [];
    for (let i = +first; i <= +last; i++) cells.push([file, kind === 's' ? i : i * this.model.lanes + lane]);
    if (cells.at(-1)[1] >= file.length) throw new IllegalInstruction(operand);
    return cells;
  }
}
