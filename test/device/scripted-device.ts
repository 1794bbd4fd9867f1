// A device for the scheduler alone: waves of four lanes that run a list of instructions, with no process.
import type { Flow } from '../../plugins/api';
import type { Decision, WaveEvent } from '../../server/accelerator/control/terms';

export const LANES = 4;

/** `skip`: the lanes of that mask jump over so many instructions. `loop`: all lanes jump back, once. */
export type Instruction =
  { kind: 'plain' | 'barrier' } | { kind: 'skip'; mask: number; by: number } | { kind: 'loop'; by: number };

export interface Abilities {
  runsSubsets: boolean;
  runsTo: boolean;
  /** A step over a barrier runs the block's other waves, which tell of no breakpoint that they pass. */
  blocksInSteps: boolean;
}

class ScriptedWave {
  pcs = Array(LANES).fill(0);
  waiting = 0;
  readonly looped = new Set<string>();
  /** Counts its instructions, and so names each place that it has been at. */
  time = 0;
  passesBreakpoint = false;
  /** Counts the barriers at which it has had to wait. */
  waits = 0;

  constructor(
    readonly id: number,
    readonly block: number,
    private readonly length: number,
  ) {}

  private mask(holds: (pc: number, lane: number) => boolean): number {
    return this.pcs.reduce((mask, pc, lane) => mask | (Number(holds(pc, lane)) << lane), 0);
  }

  get live(): number {
    return this.mask((pc) => pc < this.length);
  }

  /** The lowest goes first, which makes lanes meet again. */
  get pc(): number {
    const free = this.live & ~this.waiting || this.live;
    return Math.min(...this.pcs.filter((_, lane) => free & (1 << lane)));
  }

  get active(): number {
    return this.mask((pc) => pc === this.pc) & this.live & ~this.waiting;
  }
}

export class ScriptedDevice {
  readonly waves: ScriptedWave[];
  /** Each time that a lane has left an instruction: its wave, the wave's time, its number and the instruction. */
  readonly executed: { wave: number; time: number; lane: number; pc: number }[] = [];

  constructor(
    private readonly program: readonly Instruction[],
    blocks: readonly number[],
    readonly breakpoints: Set<number>,
    private readonly abilities: Abilities,
  ) {
    this.waves = blocks.map((block, i) => new ScriptedWave(i + 1, block, program.length));
  }

  wave(id: number) {
    const wave = this.waves[id - 1];
    if (!wave.live) return undefined;
    const launch = { id: 1, entry: 0n, grid: [2, 1, 1], block: [16, 1, 1] };
    const [pc, live, active] = [wave.pc, wave.live, wave.active].map(BigInt);
    return { id, launch, blockIndex: [wave.block, 0, 0], blockSize: launch.block, firstThread: 0, pc, live, active };
  }

  flowAt(pc: number): Flow | undefined {
    const instruction = this.program[pc];
    if (!instruction || instruction.kind === 'barrier') return undefined;
    if (instruction.kind === 'plain') return { kind: 'next', size: 1 };
    const target = instruction.kind === 'skip' ? pc + 1 + instruction.by : Math.max(0, pc - instruction.by);
    return { kind: 'branch', size: 1, target: BigInt(target) };
  }

  /** Whether its next step would leave all of its lanes waiting at a barrier. */
  wouldWait(id: number): boolean {
    const { pc, active, live, waiting } = this.waves[id - 1];
    const mayEnd = waiting !== 0 && pc + 1 + (this.program[pc].by ?? 0) >= this.program.length;
    return (active | waiting) === live && (this.program[pc].kind === 'barrier' || mayEnd);
  }

  /** Returns the events. There are none if `patience` instructions have run first, as when a client interrupts. */
  perform(command: Extract<Decision, { kind: 'resume' | 'run-to' }>, patience: number): WaveEvent[] {
    if (command.kind === 'run-to') return this.runTo(this.waves[command.wave - 1], patience, Number(command.address));
    const { waves, step } = command;
    if (!this.abilities.runsSubsets)
      expect(step === undefined ? waves : waves.length).toBe(step === undefined ? 'all' : 0);
    const running = this.waves.filter(({ id }) => id !== step && (waves === 'all' || waves.includes(id)));
    if (step === undefined)
      return this.run(running, patience).filter(({ kind }) => waves !== 'all' || kind !== 'stalled');
    const stepped = this.waves[step - 1];
    if (stepped.active) this.execute(stepped);
    const peers = () => this.waves.filter((wave) => wave.block === stepped.block && wave !== stepped && wave.active);
    const waits = () => stepped.live && !stepped.active;
    const events: WaveEvent[] = [];
    while (waits() && events.length === 0) {
      if (this.abilities.blocksInSteps) events.push(...this.round(peers()));
      else
        events.push(...(running.some(({ active }) => active) ? this.round(running) : [{ kind: 'stalled' as const }]));
    }
    if (waits()) return events;
    stepped.passesBreakpoint = true;
    return [...events, { kind: 'stepped' }];
  }

  private runTo(wave: ScriptedWave, patience: number, goal: number): WaveEvent[] {
    if (this.abilities.runsTo) return this.run([wave], patience, goal);
    const isNew = !this.breakpoints.has(goal);
    this.breakpoints.add(goal);
    const events = this.run([wave], patience);
    if (isNew) this.breakpoints.delete(goal);
    return events;
  }

  private run(waves: readonly ScriptedWave[], patience: number, goal?: number): WaveEvent[] {
    // The device may be suspended again before each wave has had a turn.
    if (patience === 1 && waves.length > 1 && waves[0].active) return this.round(waves.slice(0, 1));
    for (let left = patience; left > 0; left--) {
      if (waves.every(({ active }) => !active)) return [{ kind: 'stalled' }];
      const events = this.round(waves);
      if (events.length > 0) return events;
      if (waves[0].pc === goal && waves[0].active) {
        waves[0].passesBreakpoint = true;
        return [{ kind: 'stepped' }];
      }
    }
    return [];
  }

  private round(waves: readonly ScriptedWave[]): WaveEvent[] {
    return waves.flatMap((wave): WaveEvent[] => {
      if (!wave.active) return [];
      if (wave.passesBreakpoint || !this.breakpoints.has(wave.pc)) return void this.execute(wave) ?? [];
      wave.passesBreakpoint = true;
      return [{ kind: 'breakpoint', wave: wave.id }];
    });
  }

  private execute(wave: ScriptedWave): void {
    const { pc, active, time } = wave;
    const instruction = this.program[pc];
    for (let lane = 0; lane < LANES; lane++) {
      if (!(active & (1 << lane))) continue;
      this.executed.push({ wave: wave.id, time, lane, pc });
      if (instruction.kind === 'barrier') wave.waiting |= 1 << lane;
      else if (instruction.kind === 'skip' && instruction.mask & (1 << lane)) wave.pcs[lane] += 1 + instruction.by;
      else if (instruction.kind !== 'loop' || wave.looped.has(`${pc} ${lane}`)) wave.pcs[lane]++;
      else wave.pcs[lane] = Math.max(0, pc - instruction.by);
      wave.looped.add(`${pc} ${lane}`);
    }
    wave.time++;
    wave.passesBreakpoint = false;
    const block = this.waves.filter((other) => other.block === wave.block);
    if (wave.live && !wave.active) wave.waits++;
    if (block.some((other) => other.active)) return;
    for (const other of block) {
      other.pcs = other.pcs.map((at, lane) => at + ((other.waiting >> lane) & 1));
      other.waiting = 0;
    }
  }
}
