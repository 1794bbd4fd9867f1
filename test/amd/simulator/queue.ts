// A queue and its waves: scheduling, the trap handler, and the save area that the debugger works on.
import { LANE_SCRATCH_SIZE, MemoryBus } from './bus';
import type { Decoded, Decoder } from './decoder';
import { Dispatch } from './dispatch';
import { execute } from './executor';
import { type ProcessMemory, u32, u64 } from './memory';
import type { Model } from './models';
import { type Group, HW, IllegalInstruction, MODE, STATUS, TRAP_STATUS, type Wave } from './wave';

const EXCEPTION = {
  trap: 1n << 1n,
  math: 1n << 2n,
  illegal: 1n << 3n,
  memory: 1n << 4n,
  address: 1n << 5n,
  newQueue: 1n << 30n,
};
const TTMP = { stopped: 1 << 30, trapIdShift: 25, initialized: 1 << 31 };
const DESCRIPTOR = { writeIndex: 56, readIndex: 128, scratchShape: 140, scratch: 160 };
const [SLOTS, PACKETS, PACKET_SIZE, SLICE] = [32, 64, 64, 25];
/** Offsets in the save area, which the runtime allocates. */
const AREA = { debuggerMemory: 1024, debuggerSize: 1024, stackEnd: 4096, size: 2 << 20 };

export interface Controls {
  launchesHalted: boolean;
  watchesNewWaves: boolean;
  /** Bit 0 asks for precise memory. */
  flags: number;
  /** Called before each instruction. */
  trace?(wave: Wave, instruction: Decoded): void;
  /** Returns false if no debugger takes the exception. */
  raise(exception: bigint): boolean;
}

export class Queue {
  readonly bus: MemoryBus;
  exceptions = EXCEPTION.newQueue;
  isSuspended = false;
  hasFailed = false;
  private groups: Group[] = [];
  private dispatch?: Dispatch;
  private readIndex = 0;
  private readonly ring: number;
  private readonly descriptor: number;
  private readonly scratch: number;
  readonly saveArea: number;

  constructor(
    private readonly model: Model,
    private readonly memory: ProcessMemory,
    request: number,
    private readonly decoder: Decoder,
    private readonly controls: Controls,
  ) {
    [this.ring, this.descriptor, this.saveArea, this.scratch] = [0, 8, 16, 24].map((at) => memory.word(request + at));
    this.bus = new MemoryBus(memory);
    memory.write(this.descriptor + DESCRIPTOR.scratchShape, u32(SLOTS | ((this.waveScratchSize / 1024) << 12)));
    memory.write(this.descriptor + DESCRIPTOR.scratch, u64(this.scratch, SLOTS * this.waveScratchSize));
    this.save();
  }

  get waves(): Wave[] {
    return this.groups.flatMap(({ waves }) => waves);
  }

  get isIdle(): boolean {
    return this.hasFailed || this.readIndex === this.memory.word(this.descriptor + DESCRIPTOR.writeIndex);
  }

  /** The driver's record of it. */
  snapshot(id: number, gpu: number): Buffer {
    const { writeIndex, readIndex } = DESCRIPTOR;
    const aql = 2;
    return Buffer.concat([
      u64(this.exceptions, this.ring, this.descriptor + writeIndex, this.descriptor + readIndex, this.saveArea),
      u32(id, gpu, PACKETS * PACKET_SIZE, aql, AREA.size, 0),
    ]);
  }

  save(): void {
    const { model } = this;
    const waveWords = this.groups.flatMap(({ waves }) =>
      waves.map(({ slot }, i) => model.waveWord(slot, i === 0, i === waves.length - 1)),
    );
    const stack = u32(0, 0, ...model.stateWords, ...waveWords);
    const saved = Buffer.concat(this.savedParts());
    const start = AREA.stackEnd - stack.length;
    const header = u32(start, stack.length, AREA.stackEnd + saved.length, saved.length);
    this.memory.write(this.saveArea, Buffer.concat([header, u32(AREA.debuggerMemory, AREA.debuggerSize)]));
    this.memory.write(this.saveArea + start, Buffer.concat([stack, saved]));
  }

  restore(): void {
    let at = this.saveArea + AREA.stackEnd;
    for (const part of this.savedParts()) {
      part.set(this.memory.read(at, part.length));
      at += part.length;
    }
  }

  fail(): void {
    this.hasFailed = true;
    if (!this.isSuspended) this.groups = [];
  }

  /** Runs each wave for a while. False if none could move. */
  run(): boolean {
    if (this.hasFailed && !this.isSuspended) this.groups = [];
    if (this.isSuspended || this.isIdle) return false;
    let hasMoved = this.launch();
    for (const wave of this.waves) for (let i = 0; i < SLICE && this.step(wave); i++) hasMoved = true;
    this.groups = this.groups.filter(({ waves }) => waves.length > 0);
    if (this.groups.length > 0 || !this.dispatch?.hasStartedAll) return hasMoved;
    this.dispatch = undefined;
    this.memory.write(this.descriptor + DESCRIPTOR.readIndex, u64(++this.readIndex));
    return true;
  }

  private get waveScratchSize(): number {
    return LANE_SCRATCH_SIZE * this.model.lanes;
  }

  /** From low addresses to high, which is from the last wave to the first. */
  private savedParts(): Uint8Array[] {
    const partsOf = (wave: Wave, i: number) => [
      new Uint8Array(this.model.gap),
      ...(i === 0 ? [wave.group.lds] : []),
      new Uint8Array(wave.saved.buffer),
    ];
    return this.groups.flatMap(({ waves }) => waves.flatMap(partsOf)).reverse();
  }

  private launch(): boolean {
    const index = this.readIndex % PACKETS;
    this.dispatch ??= new Dispatch(this.model, this.memory, this.ring + index * PACKET_SIZE, index);
    if (this.dispatch.hasStartedAll) return false;
    const taken = this.waves.map(({ slot }) => slot);
    const free = [...Array(SLOTS).keys()].filter((slot) => !taken.includes(slot));
    const group = this.dispatch.startGroup(free, (slot) => this.scratch + slot * this.waveScratchSize);
    if (!group) return false;
    for (const { hardware } of group.waves) {
      if (this.controls.launchesHalted) hardware[HW.status] |= STATUS.halt;
      if (this.controls.watchesNewWaves) hardware[this.model.modeAt] |= MODE.watch;
    }
    this.groups.push(group);
    this.launch();
    return true;
  }

  private step(wave: Wave): boolean {
    if (this.hasFailed || wave.hardware[HW.status] & STATUS.halt || !wave.group.waves.includes(wave)) return false;
    this.bus.hits = 0;
    try {
      const instruction = this.decoder.decode((size) => this.memory.read(wave.pc, size));
      if (!instruction) throw new IllegalInstruction();
      if (wave.fault && /^s_(waitcnt|endpgm)/.test(instruction.mnemonic)) return this.reportFault(wave);
      this.controls.trace?.(wave, instruction);
      const outcome = execute(wave, instruction, this.bus);
      if (outcome === 'waits') return false;
      const flags = (wave.mask('exec') ? 0 : STATUS.execZero) | (wave.mask('vcc') ? 0 : STATUS.vccZero);
      wave.hardware[HW.status] = (wave.hardware[HW.status] & ~(STATUS.execZero | STATUS.vccZero)) | flags;
      const isStep = (wave.mode & MODE.step) !== 0;
      const isMathTrap = wave.mode & MODE.trapsDivision && wave.hardware[HW.trapStatus] & TRAP_STATUS.division;
      if (wave.fault && (this.controls.flags & 1 || isStep)) this.reportFault(wave);
      else if (outcome === 'ended') wave.group.waves = wave.group.waves.filter((other) => other !== wave);
      else if (outcome !== 'done') this.trap(wave, EXCEPTION.trap, 0, outcome.trapId);
      else if (isMathTrap) this.trap(wave, EXCEPTION.math, 0);
      else if (isStep || this.bus.hits) {
        this.trap(wave, EXCEPTION.trap, this.bus.hits | (isStep && this.model.isArchitected ? TRAP_STATUS.step : 0));
      }
    } catch (error) {
      if (!(error instanceof IllegalInstruction)) throw error;
      this.trap(wave, EXCEPTION.illegal, TRAP_STATUS.illegal);
    }
    return true;
  }

  /** With precise memory the pc is just past the access. Without it the wave has run on until it waits for memory. */
  private reportFault(wave: Wave): true {
    this.trap(wave, EXCEPTION[wave.fault], TRAP_STATUS[wave.fault]);
    wave.fault = undefined;
    return true;
  }

  private trap({ hardware, ttmps }: Wave, exception: bigint, trapStatus: number, trapId = 0): void {
    if (this.model.isArchitected && !(ttmps[11] & TTMP.initialized)) {
      ttmps.fill(0, 4, 7);
      ttmps[11] |= TTMP.initialized;
    }
    ttmps[6] = (ttmps[6] & ~(15 << TTMP.trapIdShift)) | (trapId << TTMP.trapIdShift) | TTMP.stopped;
    hardware[HW.status] |= STATUS.halt;
    hardware[HW.trapStatus] |= trapStatus;
    this.exceptions |= exception;
    if (!this.controls.raise(exception)) this.fail();
  }
}
