// One dispatch packet, and the first state of its waves.
import { type ProcessMemory, wordAt } from './memory';
import type { Model } from './models';
import { FLAT_SCRATCH, Group, Wave } from './wave';

/** The user registers that a kernel's descriptor may ask for, in order, with their sizes. */
const USER_REGISTERS = { buffer: 4, packet: 2, queue: 2, arguments: 2, id: 2, flatScratch: 2, privateSize: 1 };
const product = (sizes: number[]) => sizes.reduce((a, b) => a * b);
const unflatten = (index: number, [x, y]: number[]) => [
  index % x,
  Math.floor(index / x) % y,
  Math.floor(index / x / y),
];

export class Dispatch {
  private readonly packet: Buffer;
  private readonly descriptor: Buffer;
  private readonly entry: number;
  private readonly block: number[];
  private readonly items: number[];
  private readonly grid: number[];
  private started = 0;

  constructor(
    private readonly model: Model,
    memory: ProcessMemory,
    private readonly address: number,
    private readonly ringIndex: number,
  ) {
    this.packet = memory.read(address, 64);
    this.descriptor = memory.read(wordAt(this.packet, 32), 64);
    this.entry = wordAt(this.packet, 32) + Number(this.descriptor.readBigInt64LE(16));
    this.block = [0, 1, 2].map((axis) => this.packet.readUInt16LE(4 + 2 * axis));
    this.items = [0, 1, 2].map((axis) => this.packet.readUInt32LE(12 + 4 * axis));
    this.grid = this.items.map((count, axis) => Math.ceil(count / this.block[axis]));
  }

  get hasStartedAll(): boolean {
    return this.started === product(this.grid);
  }

  /** Undefined if there are too few free slots. */
  startGroup(slots: number[], scratchOf: (slot: number) => number): Group | undefined {
    const { model } = this;
    const index = unflatten(this.started, this.grid);
    const size = this.block.map((full, axis) => Math.min(full, this.items[axis] - index[axis] * full));
    const count = Math.ceil(product(size) / model.lanes);
    if (count > slots.length) return undefined;
    this.started++;
    const group = new Group();
    group.waves = slots.slice(0, count).map((slot, number) => {
      const wave = new Wave(model, group, slot, scratchOf(slot));
      const lanes = Math.min(model.lanes, product(size) - number * model.lanes);
      wave.pc = this.entry;
      wave.set('exec', (1n << BigInt(lanes)) - 1n);
      for (let lane = 0; lane < lanes; lane++) {
        const [x, y, z] = unflatten(number * model.lanes + lane, size);
        const ids = model.isArchitected ? [x | (y << 10) | (z << 20)] : [x, y, z];
        for (const [i, id] of ids.entries()) wave.set(`v${i}`, BigInt(id), lane);
      }
      this.setScalars(wave, index);
      wave.ttmps.set(index, 8);
      wave.ttmps[11] = number | (model.isArchitected ? this.ringIndex << 6 : 0);
      wave.ttmps[6] = model.isArchitected ? 0 : this.ringIndex;
      return wave;
    });
    return group;
  }

  private setScalars(wave: Wave, groupIndex: number[]): void {
    const [resources, properties] = [this.descriptor.readUInt32LE(52), this.descriptor.readUInt16LE(56)];
    const values = { packet: this.address, arguments: wordAt(this.packet, 40) };
    let next = 0;
    for (const [bit, [name, size]] of Object.entries(USER_REGISTERS).entries()) {
      if (!((properties >> bit) & 1)) continue;
      wave.set(`s[${next}:${next + size - 1}]`, BigInt(values[name] ?? 0));
      next += size;
    }
    const userCount = (resources >> 1) & 31;
    wave.sgprs.set(
      groupIndex.filter((_, axis) => (resources >> (7 + axis)) & 1),
      userCount,
    );
    if (this.model.isArchitected) wave.set(`s[${FLAT_SCRATCH}:${FLAT_SCRATCH + 1}]`, BigInt(wave.scratch));
  }
}
