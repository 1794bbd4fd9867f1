// Stopped waves: where they are in their grids, and their registers.
import type { Dim3, LaneId, Wave } from '../api';
import { Architecture, type Register } from './architecture';
import { STATUS, WAVE } from './constants';
import { unless } from './dbgapi';
import type { GpuProcess } from './gpu-process';
import { registersOf } from './instruction';
import { dim3, runningLaunch } from './launches';
import type { Modules } from './modules';
import { isVector, PART_SIZE } from './registers';

/** How many instructions the compiler may run with every lane switched on. */
const LONGEST_WHOLE_WAVE_RUN = 32;
const BARRIERS = ['s_barrier', 's_barrier_wait'];
const STATUS_IN_BARRIER = 1 << 12;
/** Masks are as wide as the wave, and are shown at their widest. */
const MASKS = ['exec', 'vcc'];

/** What stays the same while a wave lives. */
type Identity = Omit<Wave, 'pc' | 'active' | 'atBarrier'> & { readonly architecture: Architecture };

export class Waves {
  private readonly identities = new Map<number, Identity>();
  /** Of waves that have stopped some way past an access that has faulted. */
  private readonly faultPcs = new Map<number, bigint>();
  /** The server reads a vector register lane by lane. */
  private recent?: { readonly wave: number; readonly name: string; readonly bytes: Buffer | undefined };

  constructor(
    private readonly process: GpuProcess,
    private readonly modules: Modules,
  ) {}

  ids(): number[] {
    const ids = this.process.api.list('process_wave_list', this.process.handle);
    const alive = new Set(ids);
    for (const id of this.identities.keys()) if (!alive.has(id)) this.identities.delete(id);
    return ids;
  }

  /** Undefined once it has ended. */
  get(id: number): Wave | undefined {
    return unless(STATUS.invalidWave, () => {
      const [pc, identity] = [this.pc(id), this.identity(id)];
      const active = this.sourceMask(id, pc) & identity.live;
      const wave = { ...identity, pc, active, atBarrier: this.isAtBarrier(id, pc) ? active : 0n };
      const faultPc = this.faultPcs.get(id);
      return faultPc === undefined ? wave : { ...wave, pc: faultPc, reachedPc: pc };
    });
  }

  /** Undefined once it has ended. */
  stopReason(id: number): number | undefined {
    return unless(STATUS.invalidWave, () => this.process.api.number('wave', id, WAVE.stopReason, 4));
  }

  pc(id: number): bigint {
    return this.process.api.word('wave', id, WAVE.pc);
  }

  architecture(id: number): Architecture {
    return this.identity(id).architecture;
  }

  /** Until the wave moves. */
  showFaultAt(id: number, pc: bigint | undefined): void {
    if (pc === undefined) this.faultPcs.delete(id);
    else this.faultPcs.set(id, pc);
  }

  setPc(id: number, pc: bigint): void {
    this.writeRegister({ wave: id, lane: 0 }, 'pc', Buffer.from(BigUint64Array.of(pc).buffer));
  }

  /** Before waves run. */
  forget(): void {
    this.recent = undefined;
  }

  readRegister({ wave, lane }: LaneId, name: string): Buffer | undefined {
    const bytes = this.readWhole(wave, name);
    return isVector(name) ? bytes?.subarray(lane * PART_SIZE, (lane + 1) * PART_SIZE) : bytes;
  }

  readWhole(wave: number, name: string): Buffer | undefined {
    if (this.recent?.wave !== wave || this.recent.name !== name) {
      const register = this.find(wave, name);
      const bytes = register && Buffer.alloc(MASKS.includes(name) ? 8 : register.size);
      if (register && bytes) this.process.api.call('read_register', wave, register.handle, 0, register.size, bytes);
      this.recent = { wave, name, bytes };
    }
    return this.recent.bytes;
  }

  writeRegister({ wave, lane }: LaneId, name: string, bytes: Buffer): void {
    const register = this.find(wave, name);
    if (!register) throw new Error(`the wave has no register ${name}`);
    const [offset, size] = isVector(name) ? [lane * PART_SIZE, PART_SIZE] : [0, register.size];
    this.forget();
    if (name === 'pc') this.faultPcs.delete(wave);
    this.process.api.call('write_register', wave, register.handle, offset, size, Buffer.concat([bytes], size));
  }

  /** The value of an instruction's operand such as `v[2:3]`, of at most 64 bits. */
  operand(lane: LaneId, operand: string | undefined): bigint {
    const names = operand?.startsWith('vcc') ? ['vcc'] : registersOf(operand);
    const parts = names.map((name) => this.readRegister(lane, name) ?? Buffer.alloc(PART_SIZE));
    return Buffer.concat([...parts, Buffer.alloc(8)]).readBigUInt64LE();
  }

  /** Generations differ in whether a waiting wave's pc is at the barrier, or after it with a status bit set. */
  private isAtBarrier(wave: number, pc: bigint): boolean {
    const [next, last] = this.modules.at(pc)?.lookBack(pc, 2) ?? [];
    if (next && BARRIERS.includes(next.mnemonic)) return true;
    const status = last?.mnemonic === 's_barrier' ? this.readRegister({ wave, lane: 0 }, 'status') : undefined;
    return ((status?.readUInt32LE() ?? 0) & STATUS_IN_BARRIER) !== 0;
  }

  private find(wave: number, name: string): Register | undefined {
    return this.architecture(wave)
      .registersByName.get(name)
      ?.find(({ handle }) => this.process.api.result('wave_register_exists', wave, handle) !== 0);
  }

  /**
   * The lanes whose source code is at `pc`. Around a spill the compiler switches on the others too, and a lane that is
   * being stepped would seem to have arrived in a branch that it does not take.
   */
  private sourceMask(wave: number, pc: bigint): bigint {
    const before = this.modules.at(pc)?.lookBack(pc, LONGEST_WHOLE_WAVE_RUN).slice(1) ?? [];
    const last = before.find(
      ({ mnemonic, operands }) => /saveexec|branch|pc_b64/.test(mnemonic) || operands[0]?.startsWith('exec'),
    );
    const isSpill = last && /^s_x?or_saveexec/.test(last.mnemonic) && last.operands[1] === '-1';
    return isSpill ? this.operand({ wave, lane: 0 }, last.operands[0]) : this.process.api.word('wave', wave, WAVE.exec);
  }

  private identity(id: number): Identity {
    const known = this.identities.get(id);
    if (known) return known;
    const { api } = this.process;
    const lanes = api.number('wave', id, WAVE.laneCount);
    const place = unless(STATUS.notAvailable, () => this.locate(id, lanes)) ?? this.standAlone(id, lanes);
    const [x, y, z] = place.blockSize;
    const identity: Identity = {
      ...place,
      id,
      width: lanes,
      live: (1n << BigInt(Math.min(lanes, x * y * z - place.firstThread))) - 1n,
      architecture: Architecture.of(api, api.number('wave', id, WAVE.architecture)),
    };
    this.identities.set(id, identity);
    return identity;
  }

  private locate(id: number, lanes: number): Pick<Wave, 'launch' | 'blockIndex' | 'blockSize' | 'firstThread'> {
    const { api } = this.process;
    const coordinates = api.info('wave', id, WAVE.workgroup, 12);
    const launch = runningLaunch(this.process, api.number('wave', id, WAVE.dispatch));
    const blockIndex = dim3((axis) => coordinates.readUInt32LE(4 * axis));
    const { block, items } = launch;
    return {
      launch,
      blockIndex,
      blockSize: dim3((axis) => Math.min(block[axis], items[axis] - blockIndex[axis] * block[axis])),
      firstThread: lanes * api.number('wave', id, WAVE.numberInWorkgroup, 4),
    };
  }

  /** A wave that started before the debugger came may not know its place. It is shown as a block of its own. */
  private standAlone(id: number, lanes: number): ReturnType<Waves['locate']> {
    const pc = this.pc(id);
    const entry = this.modules.at(pc)?.functionAt(pc)[0]?.address ?? pc;
    const block: Dim3 = [lanes, 1, 1];
    return {
      launch: { id: 0, entry, block, grid: [id + 1, 1, 1] },
      blockIndex: [id, 0, 0],
      blockSize: block,
      firstThread: 0,
    };
  }
}
