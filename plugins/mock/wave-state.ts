import type { Call } from '../api';
import { type DebugSession, idAt, LANES, RECORD_SIZE, REGISTER_FILE } from './debug-api';
import { FIRST_FLOAT } from './riscv';

const LOCAL_SPACE = 5;
const LOCAL_CHUNK = 256;

/** One wave's lanes, fetched together and on demand: a condition or a backtrace soon asks for all of them. */
export class WaveState {
  private registers?: Buffer;
  private readonly stacks: Call[][] = [];
  private readonly localChunks = new Map<number, Buffer>();

  constructor(
    private readonly session: DebugSession,
    readonly wave: number,
  ) {}

  pc(lane: number): bigint {
    return this.registerFile().readBigUInt64LE(REGISTER_FILE.pc + 8 * lane);
  }

  register(lane: number, number: number): Buffer {
    const [base, size] = number < FIRST_FLOAT ? [REGISTER_FILE.x, 8] : [REGISTER_FILE.f, 4];
    const at = base + size * ((number % FIRST_FLOAT) * LANES + lane);
    return this.registerFile().subarray(at, at + size);
  }

  callStack(lane: number): readonly Call[] {
    while (this.stacks.length <= lane) {
      const reply = this.session.perform('callStacks', { wave: this.wave, lane: this.stacks.length });
      for (let at = 0, previous = 0; at < reply.length; ) {
        const end = at + 8 + idAt(reply, at) * RECORD_SIZE.call;
        // Lanes mostly share one stack, which is then decoded once.
        const isSame = at > 0 && reply.compare(reply, previous, at, at, end) === 0;
        this.stacks.push(isSame ? (this.stacks.at(-1) as Call[]) : decodeCalls(reply.subarray(at + 8, end)));
        [previous, at] = [at, end];
      }
    }
    return this.stacks[lane] as Call[];
  }

  /** Undefined for a range that does not lie within one chunk. */
  readLocal(lane: number, address: number, length: number): Buffer | undefined {
    const offset = address % LOCAL_CHUNK;
    if (offset + length > LOCAL_CHUNK) return undefined;
    const request = { space: LOCAL_SPACE, wave: this.wave, address: address - offset, count: LOCAL_CHUNK };
    const chunk = this.localChunks.get(request.address) ?? Buffer.from(this.session.perform('readAllLocals', request));
    this.localChunks.set(request.address, chunk);
    return chunk.subarray(lane * LOCAL_CHUNK + offset, lane * LOCAL_CHUNK + offset + length);
  }

  private registerFile(): Buffer {
    this.registers ??= Buffer.from(this.session.perform('readRegisters', { wave: this.wave }));
    return this.registers;
  }
}

function decodeCalls(records: Buffer): Call[] {
  const calls: Call[] = [];
  for (let at = records.length - RECORD_SIZE.call; at >= 0; at -= RECORD_SIZE.call) {
    calls.push({ returnAddress: records.readBigUInt64LE(at), cfa: records.readBigUInt64LE(at + 8) });
  }
  return calls;
}
