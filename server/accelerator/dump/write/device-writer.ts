// Writes one device into a core.
import { ByteWriter } from '../../../../debuginfo/byte-writer';
import { rangeOf } from '../../../../debuginfo/code-object';
import type { Range } from '../../../../debuginfo/dwarf/model';
import { SHF } from '../../../../debuginfo/elf-format';
import type { DeviceFault, Launch, Wave } from '../../../../plugins/api';
import { lanesOf } from '../../model/coordinates';
import type { DeviceModel } from '../../model/device-model';
import { unlessMissing } from '../../model/lane';
import { PAGE } from '../format/linux-notes';
import type { Blob, PointerWindow, SavedDevice, SavedLaunch, SavedWave } from '../format/manifest';
import { encodeState, type StateRecord } from '../format/state-record';
import type { CoreOutput } from './core-output';
import { CHUNK } from './host-copy';
import { type Pointee, type PointerFilter, Pointers } from './pointees';
import { WaveReader } from './wave-reader';

/** In a small dump, for the local and shared memory of all waves. Those that have faulted come first. */
export const PRIVATE_BUDGET = 256 << 20;
/** The contract's limit for a space that is not the whole device's. */
const MAX_WINDOW = 2 ** 36;
/** Asking whether a word is a pointer may take a driver several calls. */
const MAX_QUESTIONS = 4096;
const MAX_URGENT_WAVES = 16;
/** Drivers hand memory out in such granules, so the next allocation after a gap starts at one. */
const GRANULE = 2n << 20n;

export interface StoppedDevice {
  readonly model: DeviceModel;
  readonly faults: readonly DeviceFault[];
}

const keyOf = ({ id, entry, grid }: Launch): string => `${id} ${entry} ${grid}`;

export class DeviceWriter {
  /** Those of parameters, of waves that have faulted, and of each launch's first wave. */
  readonly urgent: Pointers;
  readonly others: Pointers;
  readonly warnings: string[] = [];
  private readonly model: DeviceModel;
  private readonly reader: WaveReader;
  private readonly record = new ByteWriter();
  private readonly launches: SavedLaunch[] = [];
  private readonly waves: SavedWave[] = [];
  private readonly windows: PointerWindow[] = [];
  private readonly memory: SavedDevice['memory'][number][] = [];
  private readonly asked = new Set<bigint>();

  constructor(
    private readonly stopped: StoppedDevice,
    private readonly out: CoreOutput,
    private readonly filter: PointerFilter,
  ) {
    this.model = stopped.model;
    this.reader = new WaveReader(this.model);
    this.urgent = new Pointers(filter, (word) => this.asked.size < MAX_QUESTIONS && this.examine(word));
    this.others = new Pointers(filter);
  }

  /** Yields after each wave. */
  *writeWaves(budget: number): Generator<void> {
    const { model, reader, launches } = this;
    const indexes = new Map<string, number>();
    const add = ({ id, entry, grid, block, blocksDone, cluster }: Launch, isListed: boolean): number => {
      const launch = { id, entry, grid, block, blocksDone, cluster, isListed };
      indexes.set(keyOf(launch), launches.length);
      return launches.push(launch) - 1;
    };
    for (const launch of model.device.launches()) add(launch, true);
    const ranks = new Map(this.stopped.faults.map(({ lane }, i) => [lane.wave, i]));
    const rankOf = ({ id }: Wave): number => ranks.get(id) ?? ranks.size;
    const listed = model.waves();
    const saved = new Map<Wave, SavedWave>();
    const blocks = new Map<string, Blob | undefined>();
    let [spent, without] = [0, 0];

    for (const wave of listed.toSorted((a, b) => rankOf(a) - rankOf(b))) {
      const index = indexes.get(keyOf(wave.launch)) ?? add(wave.launch, false);
      const launch = launches[index] as SavedLaunch;
      const isFirst = !launch.state;
      const isUrgent = isFirst || (ranks.get(wave.id) ?? MAX_URGENT_WAVES) < MAX_URGENT_WAVES;
      const write = (state: Partial<StateRecord>): Blob => {
        for (const { bytes } of state.memory ?? []) spent += bytes.length;
        return this.writeState(
          { registers: [], lanes: [], memory: [], ...state },
          isUrgent ? this.urgent : this.others,
        );
      };
      if (isFirst) launches[index] = { ...launch, state: write({ memory: reader.sharedMemory(wave, 'launch') }) };
      const hasRoom = isUrgent || spent < budget;
      const registers = reader.registers(wave);
      const memory = hasRoom ? [...reader.laneMemory(wave, registers), ...reader.sharedMemory(wave, 'wave')] : [];
      const state = write({ registers, lanes: reader.places(wave), memory });
      const block = `${index} ${wave.blockIndex}`;
      if (hasRoom && !blocks.has(block)) {
        const shared = reader.sharedMemory(wave, 'block');
        blocks.set(block, shared.length > 0 ? write({ memory: shared }) : undefined);
      }
      if (isFirst) launches[index] = { ...(launches[index] as SavedLaunch), bases: this.findWindows(wave) };
      without += Number(!hasRoom);
      const { id, blockIndex, blockSize, firstThread, width, pc, reachedPc, cluster, live, active, atBarrier } = wave;
      const facts = { id, blockIndex, blockSize, firstThread, width, pc, reachedPc, cluster, live, active, atBarrier };
      saved.set(wave, { ...facts, launch: index, state, blockState: blocks.get(block) });
      yield;
    }
    for (const wave of listed) this.waves.push(saved.get(wave) as SavedWave);
    if (without > 0)
      this.warnings.push(`${without} waves of ${model.device.name} are without their memory, which a full dump has`);
  }

  /** The modules' variables and constants. */
  moduleData(): Range[] {
    return this.model.modules.all().flatMap(({ code, bias }) =>
      code.loadedSections
        .filter(({ flags }) => !(flags & SHF.execute))
        .map(rangeOf)
        .map(({ start, end }) => ({ start: BigInt.asUintN(64, start + bias), end: BigInt.asUintN(64, end + bias) }))
        .filter(({ start }) => !this.examine(start)),
    );
  }

  /** For a range of `Device.globalMemory` that the host cannot read. Yields after each chunk, and returns what there was. */
  *writeGlobalMemory({ start, end }: Range): Generator<void, Range[]> {
    const first = Math.max(this.memory.length - 1, 0);
    const space = this.model.plugin.spaces.find(({ scope }) => scope === 'device')?.name ?? '';
    for (let address = start; address < end; ) {
      const length = Math.min(CHUNK, Number(end - address));
      const bytes = unlessMissing(() => this.model.device.readMemory({ space, address }, length));
      if (bytes?.length) this.addMemory(space, { address, bytes });
      address = bytes?.length === length ? address + BigInt(length) : (address / GRANULE + 1n) * GRANULE;
      yield;
    }
    return this.memory.slice(first).map(({ address, size }) => ({ start: address, end: address + BigInt(size) }));
  }

  addMemory(space: string, { address, bytes }: Pick<Pointee, 'address' | 'bytes'>): void {
    const last = this.memory.at(-1);
    const goesOn = last?.space === space && last.address + BigInt(last.size) === address;
    const joins = goesOn && last.offset + last.size === this.out.size;
    const offset = this.out.reserve(bytes.length, joins || bytes.length < PAGE ? 1 : PAGE);
    this.out.writeSparsely(offset, bytes);
    if (joins) this.memory[this.memory.length - 1] = { ...last, size: last.size + bytes.length };
    else this.memory.push({ space, address, offset, size: bytes.length });
  }

  finish(): SavedDevice {
    const { plugin, device, modules } = this.model;
    if (device.isGone) this.warnings.push(`${device.name} was lost while it was read, and some of its state with it`);
    return {
      plugin: plugin.name,
      name: device.name,
      registers: plugin.registers.map(({ name }) => name),
      spaces: plugin.spaces.map(({ name }) => name),
      hasCallStacks: device.callStack !== undefined,
      modules: modules.all().map(({ name, bias, code }) => ({ name, bias, image: this.out.addBlob(code.image) })),
      launches: this.launches,
      waves: this.waves,
      faults: this.stopped.faults.map(({ lane, signal, description, faultPc }) => ({
        lane: { wave: lane.wave, lane: lane.lane },
        signal,
        description,
        faultPc,
      })),
      windows: this.windows,
      memory: this.memory,
    };
  }

  private writeState(state: StateRecord, pointers: Pointers): Blob {
    for (const [i, { index, size, bytes }] of state.registers.entries()) {
      const next = state.registers[i + 1];
      if (size === 8) pointers.scan(bytes);
      else if (size === 4 && next?.size === 4 && next.index === index + 1) pointers.scanPair(bytes, next.bytes);
    }
    for (const { bytes, address } of state.memory) pointers.scan(bytes, address);
    this.record.length = 0;
    encodeState(state, this.record);
    return this.out.addBlob(this.record.finish());
  }

  private findWindows({ id, live }: Wave): SavedLaunch['bases'] {
    const lane = { wave: id, lane: lanesOf(live)[0] ?? 0 };
    return this.model.plugin.spaces.flatMap(({ name: space, scope }) => {
      const start = { space, address: 0n };
      const base = scope === 'device' ? undefined : unlessMissing(() => this.model.device.makePointer(start, lane));
      if (base) this.examine(base);
      return base ? { space, base } : [];
    });
  }

  /** Learns what the device takes a word for. Returns whether it leads into a space of which there are many copies. */
  private examine(word: bigint): boolean {
    if (this.windows.some(({ base, size }) => word >= base && word - base < size)) return true;
    if (this.asked.has(word)) return false;
    this.asked.add(word);
    const { device, spaces } = this.model;
    const at = device.resolvePointer(word);
    if (at && spaces.named(at.space).scope === 'device') this.filter.deviceWords.add(Number(word >> 32n));
    else if (at && at.address < MAX_WINDOW && at.address !== word) {
      const base = word - at.address;
      let [inside, outside] = [Number(at.address), MAX_WINDOW];
      while (outside - inside > 1) {
        const middle = Math.floor((inside + outside) / 2);
        const found = device.resolvePointer(BigInt.asUintN(64, base + BigInt(middle)));
        if (found?.space === at.space && found.address === BigInt(middle)) inside = middle;
        else outside = middle;
      }
      this.windows.push({ space: at.space, base, size: outside });
      return true;
    }
    return false;
  }
}
