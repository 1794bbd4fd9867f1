// The mock device behind the plugin contract.
import { constants } from 'node:os';
import type { Range } from '../../debuginfo/dwarf/model';
import { RangeTable } from '../../debuginfo/range-table';
import type {
  Call,
  Device,
  DeviceEvent,
  DeviceExecution,
  DeviceModule,
  DeviceWatch,
  Dim3,
  LaneId,
  Launch,
  RunAbilities,
  SpaceAddress,
  Wave,
} from '../api';
import { Columns } from './columns';
import { APERTURES, DebugSession, decodeRecords, EVENT, idAt, LANES, MAX_DATA, RECORD_SIZE } from './debug-api';
import { disassemble, flowAt } from './disassembler';
import { CONVENTIONS, FIRST_FLOAT, REGISTER_NAMES, SPACES } from './riscv';
import { LOCAL_SPACE, WaveState } from './wave-state';

const { SIGSEGV, SIGBUS, SIGILL, SIGABRT } = constants.signals;
const ASSERT_FAILED = 4;
const FAULTS: Readonly<Record<number, readonly [number, string]>> = {
  1: [SIGSEGV, 'bad address'],
  2: [SIGBUS, 'misaligned address'],
  3: [SIGILL, 'illegal instruction at'],
};
const MAX_ASSERTION_TEXT = 256;
const LOCAL_END = APERTURES.local.base + APERTURES.local.size;
const REGISTER_NUMBERS = new Map(REGISTER_NAMES.map((name, number) => [name, number]));

interface Layout extends Range {
  readonly id: number;
  readonly imageSize: number;
  readonly constant: readonly [start: bigint, size: bigint];
  readonly shared: readonly [start: bigint, size: bigint];
  readonly name: string;
}

const dim3At = (reply: Buffer, at: number): Dim3 => [
  reply.readUInt32LE(at),
  reply.readUInt32LE(at + 4),
  reply.readUInt32LE(at + 8),
];
const within = (pointer: bigint, start: bigint, size: bigint): boolean => pointer >= start && pointer - start < size;
const spaceNumber = (name: string): number => SPACES.findIndex((space) => space.name === name) + 1;

function decodeLayout(reply: Buffer, at: number): Layout {
  const word = (index: number): bigint => reply.readBigUInt64LE(at + 8 * index);
  const id = idAt(reply, at);
  return {
    id,
    start: word(1),
    end: word(1) + word(2),
    imageSize: Number(word(3)),
    constant: [word(4), word(5)],
    shared: [word(6), word(7)],
    name: reply.toString('utf8', at + 64, reply.indexOf(0, at + 64)) || `image ${id}`,
  };
}

function decodeLaunch(reply: Buffer, at: number): Launch & { readonly module: number } {
  return {
    id: idAt(reply, at),
    module: idAt(reply, at + 8),
    entry: reply.readBigUInt64LE(at + 16),
    blocksDone: Number(reply.readBigUInt64LE(at + 24)),
    grid: dim3At(reply, at + 32),
    block: dim3At(reply, at + 44),
  };
}

export class MockDevice implements Device, DeviceExecution {
  readonly conventions = CONVENTIONS;
  readonly execution: DeviceExecution = this;
  readonly disassemble = disassemble;
  readonly abilities: RunAbilities = { flowAt };
  readonly watchableSpaces = ['shared', 'local'];
  private readonly session: DebugSession;
  private readonly layouts = new Map<number, Layout>();
  private readonly places = new RangeTable<Layout>();
  private running?: Launch & { readonly module: number };
  private recent?: WaveState;
  private readonly columns: Columns;
  private nearbyWaves = new Map<number, Wave>();
  /** The device has stood still since its events were taken, and has not told of more. */
  private isDrained = false;

  constructor(
    readonly name: string,
    endpoint: string,
    wake: () => void,
  ) {
    this.session = new DebugSession(endpoint, () => {
      this.isDrained = false;
      wake();
    });
    this.columns = new Columns(this.session);
  }

  close(): void {
    this.session.close();
  }

  modules(): DeviceModule[] {
    const page = (before: readonly Layout[]): Buffer =>
      this.session.perform('modules', { address: (before.at(-1)?.id ?? 0) + 1, count: MAX_DATA });
    return this.allPages(RECORD_SIZE.module, page, decodeLayout).map((layout) => this.adopt(layout));
  }

  launches(): Launch[] {
    const page = (before: readonly Launch[]): Buffer => this.session.perform('launches', { address: before.length });
    return this.allPages(RECORD_SIZE.launch, page, decodeLaunch);
  }

  waves(): Wave[] {
    const page = (before: readonly Wave[]): Buffer => this.waveRecords({ address: (before.at(-1)?.id ?? 0) + 1 });
    return this.allPages(RECORD_SIZE.wave, page, (reply, at) => this.decodeWave(reply, at));
  }

  wave(id: number): Wave | undefined {
    // Hits are looked at one after another, so a second question in a row fetches a whole page.
    if (!this.nearbyWaves.has(id)) {
      const reply = this.waveRecords(this.nearbyWaves.has(id - 1) ? { address: id } : { wave: id });
      const waves = decodeRecords(reply, RECORD_SIZE.wave, (_, at) => this.decodeWave(reply, at));
      this.nearbyWaves = new Map(waves.map((wave) => [wave.id, wave]));
    }
    return this.nearbyWaves.get(id);
  }

  lanePc({ wave, lane }: LaneId): bigint {
    return this.stateOf(wave).pc(lane);
  }

  callStack({ wave, lane }: LaneId): readonly Call[] {
    const common = this.recent?.wave === wave ? undefined : this.columns.commonStack(wave);
    return common ?? this.stateOf(wave).callStack(lane);
  }

  readRegister({ wave, lane }: LaneId, name: string): Buffer | undefined {
    const number = REGISTER_NUMBERS.get(name);
    if (number === undefined) return undefined;
    const size = number < FIRST_FLOAT ? 8 : 4;
    return this.fromColumn(wave, lane, 0, number, size) ?? this.stateOf(wave).register(lane, number);
  }

  readAllLanes(wave: number, name: string): Buffer | undefined {
    const number = REGISTER_NAMES.indexOf(name);
    return number < 0 ? undefined : this.stateOf(wave).wholeRegister(number);
  }

  globalMemory(): Range[] {
    const page = (before: readonly Range[]): Buffer => this.session.perform('allocations', { address: before.length });
    return this.allPages(RECORD_SIZE.allocation, page, (reply, at) => {
      const start = reply.readBigUInt64LE(at);
      return { start, end: start + reply.readBigUInt64LE(at + 8) };
    });
  }

  writeRegister(lane: LaneId, name: string, bytes: Buffer): void {
    this.forgetLanes();
    this.session.perform('writeRegister', { ...lane, address: REGISTER_NAMES.indexOf(name) }, bytes);
  }

  readMemory({ space, address }: SpaceAddress, length: number, lane?: LaneId): Buffer {
    const isLocal = space === 'local' && lane && address < APERTURES.local.size;
    const cached = isLocal && this.readLocal(lane, Number(address), length);
    if (cached) return cached;
    const parts: Buffer[] = [];
    // Each request starts on the last byte of the one before, since one that starts past the end is refused.
    for (let at = 0; ; at += MAX_DATA - 1) {
      const request = { ...lane, space: spaceNumber(space), address: address + BigInt(at), count: length - at };
      const reply = this.session.perform('readMemory', request);
      parts.push(Buffer.from(reply.subarray(Math.min(at, 1))));
      if (reply.length < MAX_DATA || at + reply.length === length) return Buffer.concat(parts);
    }
  }

  writeMemory({ space, address }: SpaceAddress, bytes: Buffer, lane?: LaneId): void {
    this.forgetLanes();
    for (let at = 0; at < bytes.length; at += MAX_DATA) {
      const request = { ...lane, space: spaceNumber(space), address: address + BigInt(at) };
      this.session.perform('writeMemory', request, bytes.subarray(at, at + MAX_DATA));
    }
  }

  resolvePointer(pointer: bigint): SpaceAddress | undefined {
    const { local, param } = APERTURES;
    // The end of the stack is the kernel's frame base, so it counts as local too.
    if (pointer >= local.base && pointer <= LOCAL_END) return { space: 'local', address: pointer - local.base };
    if (within(pointer, param.base, param.size)) return { space: 'param', address: pointer - param.base };
    const layout = this.places.at(pointer);
    if (!layout) return undefined;
    if (within(pointer, ...layout.shared)) return { space: 'shared', address: pointer - layout.shared[0] };
    return { space: within(pointer, ...layout.constant) ? 'constant' : 'global', address: pointer };
  }

  makePointer({ space, address }: SpaceAddress): bigint {
    if (space === 'local' || space === 'param') return APERTURES[space].base + address;
    return (this.layouts.get(this.running?.module ?? 0)?.shared[0] ?? 0n) + address;
  }

  suspend(): void {
    this.session.perform('suspend');
  }

  resume(run: 'all' | readonly number[], step?: number): void {
    this.forgetWaves();
    this.isDrained = false;
    const ids = run === 'all' ? undefined : Buffer.from(BigUint64Array.from(run, BigInt).buffer);
    this.session.perform('resume', { wave: step, count: Number(run === 'all') }, ids);
  }

  takeEvents(): DeviceEvent[] {
    if (this.isDrained) return [];
    const page = (): Buffer => Buffer.from(this.session.perform('takeEvents'));
    const events = this.allPages(RECORD_SIZE.event, page, (reply, at) => this.decodeEvent(reply, at)).flat();
    this.isDrained = events.length > 0;
    return events;
  }

  insertBreakpoint(address: bigint): void {
    this.session.perform('insertBreakpoint', { address });
  }

  removeBreakpoint(address: bigint): void {
    this.session.perform('removeBreakpoint', { address });
  }

  deliverFault(wave: number): void {
    this.forgetWaves();
    this.session.perform('deliverFault', { wave });
  }

  setWatches(watches: readonly DeviceWatch[]): void {
    const records = Buffer.alloc(watches.length * RECORD_SIZE.watch);
    for (const [i, { address, length, on, within }] of watches.entries()) {
      const { space = 'global', lane = { wave: 0, lane: 0 } } = within ?? {};
      let at = records.writeBigUInt64LE(address, i * RECORD_SIZE.watch);
      for (const word of [length, { read: 1, write: 2, any: 3 }[on], spaceNumber(space), lane.lane])
        at = records.writeUInt32LE(word, at);
      records.writeBigUInt64LE(BigInt(lane.wave), at);
    }
    this.session.perform('setWatches', {}, records);
  }

  /** A reply with room to spare is the last. */
  private allPages<T>(
    size: number,
    page: (before: readonly T[]) => Buffer,
    decode: (reply: Buffer, at: number) => T,
  ): T[] {
    const records: T[] = [];
    for (let isFull = true; isFull; ) {
      const reply = page(records);
      isFull = reply.length + size > MAX_DATA;
      records.push(...decodeRecords(reply, size, decode));
    }
    return records;
  }

  /** Also brings `running` up to date: all resident waves belong to the first launch. */
  private waveRecords(request: { wave?: number; address?: number }): Buffer {
    const reply = this.session.perform('waves', request);
    if (reply.length === 0 || idAt(reply, 8) === this.running?.id) return reply;
    const records = Buffer.from(reply);
    this.running = decodeLaunch(this.session.perform('launches'), 0);
    return records;
  }

  private decodeWave(reply: Buffer, at: number): Wave {
    const launch = this.running as Launch;
    return {
      id: idAt(reply, at),
      launch,
      pc: reply.readBigUInt64LE(at + 16),
      blockIndex: dim3At(reply, at + 24),
      blockSize: launch.block,
      width: LANES,
      firstThread: reply.readUInt32LE(at + 36),
      live: BigInt(reply.readUInt32LE(at + 40)),
      active: BigInt(reply.readUInt32LE(at + 44)),
      atBarrier: BigInt(reply.readUInt32LE(at + 48)),
    };
  }

  private decodeEvent(reply: Buffer, at: number): DeviceEvent[] {
    const lane = { wave: idAt(reply, at + 16), lane: reply.readUInt32LE(at + 4) };
    const address = reply.readBigUInt64LE(at + 24);
    const acknowledge = (): void => void this.session.perform('acknowledgeModules');
    switch (reply.readUInt32LE(at)) {
      case EVENT.breakpoint:
        return [{ kind: 'breakpoint', wave: lane.wave }];
      case EVENT.stepped:
        return [{ kind: 'stepped' }];
      case EVENT.stalled:
        return [{ kind: 'stalled' }];
      case EVENT.watch: {
        const space = SPACES[reply.readUInt32LE(at + 8) - 1]?.name;
        const lanes = BigInt(reply.readUInt32LE(at + 12));
        return [{ kind: 'watch', lane, lanes, address, space: space === 'global' ? undefined : space }];
      }
      case EVENT.fault:
        return [{ kind: 'fault', lane, ...this.describeFault(reply.readUInt32LE(at + 8), address) }];
      case EVENT.moduleLoaded: {
        const [layout] = decodeRecords(
          this.session.perform('modules', { address, count: 1 }),
          RECORD_SIZE.module,
          decodeLayout,
        );
        // `modules` may have listed it already, if it was loaded just as we attached.
        if (layout?.id === Number(address) && !this.layouts.has(layout.id)) {
          return [{ kind: 'module-loaded', module: this.adopt(layout), acknowledge }];
        }
        acknowledge();
        return [{ kind: 'stalled' }];
      }
      default:
        this.places.remove(this.layouts.get(Number(address))?.start ?? 0n, ({ id }) => id === Number(address));
        this.layouts.delete(Number(address));
        return [{ kind: 'module-unloaded', id: Number(address), acknowledge }];
    }
  }

  private describeFault(code: number, address: bigint): { signal: number; description: string } {
    const [signal, words] = FAULTS[code] ?? [SIGILL, 'unknown fault at'];
    if (code !== ASSERT_FAILED) return { signal, description: `${words} 0x${address.toString(16)}` };
    const [condition] = this.readMemory({ space: 'global', address }, MAX_ASSERTION_TEXT).toString().split('\0');
    return { signal: SIGABRT, description: `assertion \`${condition}' failed` };
  }

  private adopt(layout: Layout): DeviceModule {
    const image = Buffer.alloc(layout.imageSize);
    for (let at = 0; at < image.length; ) {
      at += this.session.perform('moduleImage', { wave: layout.id, address: at, count: MAX_DATA }).copy(image, at);
    }
    this.layouts.set(layout.id, layout);
    this.places.add(layout);
    return { id: layout.id, name: layout.name, bias: layout.start, image };
  }

  private readLocal({ wave, lane }: LaneId, address: number, length: number): Buffer | undefined {
    const isWord = 8 % length === 0 && address % length === 0;
    const word = isWord ? this.fromColumn(wave, lane, LOCAL_SPACE, address, length) : undefined;
    return word ?? this.stateOf(wave).readLocal(lane, address, length);
  }

  private fromColumn(wave: number, lane: number, space: number, address: number, size: number): Buffer | undefined {
    return this.recent?.wave === wave ? undefined : this.columns.read(wave, lane, space, address, size);
  }

  private forgetLanes(): void {
    this.recent = undefined;
    this.columns.forget();
  }

  private forgetWaves(): void {
    this.forgetLanes();
    this.nearbyWaves.clear();
  }

  private stateOf(wave: number): WaveState {
    if (this.recent?.wave !== wave) this.recent = new WaveState(this.session, wave, this.recent);
    return this.recent;
  }
}
