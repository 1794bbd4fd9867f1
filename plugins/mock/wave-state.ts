import type { Call } from '../api';
import { APERTURES, type DebugSession, idAt, LANES, RECORD_SIZE, REGISTER_FILE, type Request } from './debug-api';
import { FIRST_FLOAT } from './riscv';

export const LOCAL_SPACE = 5;
const LOCAL_CHUNK = 256;
const LOCAL_SIZE = Number(APERTURES.local.size);
/** Up to here, fetching every lane's part of a range is quicker than a request for each lane. */
const MAX_SHARED_READ = 16 * LOCAL_CHUNK;

/** One wave's lanes, fetched together: a condition or a backtrace soon asks for all of them. */
export class WaveState {
  /** The chunk of local memory that was last read. The next wave's is fetched along with its registers. */
  private likelyChunk: number;
  private readonly registers: Buffer;
  private readonly stacks: Call[][];
  private readonly localChunks = new Map<number, Buffer>();

  constructor(
    private readonly session: DebugSession,
    readonly wave: number,
    previous?: WaveState,
  ) {
    this.likelyChunk = previous?.likelyChunk ?? LOCAL_SIZE - LOCAL_CHUNK;
    const reply = session.perform('readWave', this.localRequest(this.likelyChunk));
    // A dump goes through the waves in order.
    if (previous?.wave === wave - 1 && previous.localChunks.size === 1)
      session.askAhead('readWave', { ...this.localRequest(this.likelyChunk), wave: wave + 1 });
    const stacksAt = REGISTER_FILE.size + LANES * LOCAL_CHUNK;
    this.registers = Buffer.from(reply.subarray(0, stacksAt));
    this.localChunks.set(this.likelyChunk, this.registers.subarray(REGISTER_FILE.size));
    this.stacks = decodeStacks(reply.subarray(stacksAt));
  }

  pc(lane: number): bigint {
    return this.registers.readBigUInt64LE(REGISTER_FILE.pc + 8 * lane);
  }

  register(lane: number, number: number): Buffer {
    const size = number < FIRST_FLOAT ? 8 : 4;
    const at = (size === 8 ? REGISTER_FILE.x : REGISTER_FILE.f) + size * ((number % FIRST_FLOAT) * LANES + lane);
    return this.registers.subarray(at, at + size);
  }

  wholeRegister(number: number): Buffer {
    const size = LANES * (number < FIRST_FLOAT ? 8 : 4);
    const at = (number < FIRST_FLOAT ? REGISTER_FILE.x : REGISTER_FILE.f) + size * (number % FIRST_FLOAT);
    return this.registers.subarray(at, at + size);
  }

  callStack(lane: number): readonly Call[] {
    while (this.stacks.length <= lane)
      this.stacks.push(
        ...decodeStacks(this.session.perform('callStacks', { wave: this.wave, lane: this.stacks.length })),
      );
    return this.stacks[lane] as Call[];
  }

  /** Undefined for a range that is long, or goes past the end. */
  readLocal(lane: number, address: number, length: number): Buffer | undefined {
    if (length > MAX_SHARED_READ || address + length > LOCAL_SIZE) return undefined;
    const first = Math.min(length, LOCAL_CHUNK - (address % LOCAL_CHUNK));
    const bytes = this.readInChunk(lane, address, first);
    return first === length
      ? bytes
      : Buffer.concat([bytes, this.readLocal(lane, address + first, length - first) as Buffer]);
  }

  private readInChunk(lane: number, address: number, length: number): Buffer {
    const offset = address % LOCAL_CHUNK;
    const start = address - offset;
    const chunk =
      this.localChunks.get(start) ?? Buffer.from(this.session.perform('readAllLocals', this.localRequest(start)));
    this.localChunks.set(start, chunk);
    this.likelyChunk = start;
    return chunk.subarray(lane * LOCAL_CHUNK + offset, lane * LOCAL_CHUNK + offset + length);
  }

  private localRequest(address: number): Request {
    return { space: LOCAL_SPACE, wave: this.wave, address, count: LOCAL_CHUNK };
  }
}

export function decodeStacks(reply: Buffer): Call[][] {
  const stacks: Call[][] = [];
  for (let at = 0, previous = 0; at < reply.length; ) {
    const end = at + 8 + idAt(reply, at) * RECORD_SIZE.call;
    // Lanes mostly share one stack, which is then decoded once.
    const isSame = at > 0 && repeats(reply, previous, at, end);
    stacks.push(isSame ? (stacks.at(-1) as Call[]) : decodeCalls(reply.subarray(at + 8, end)));
    previous = at;
    at = end;
  }
  return stacks;
}

/** For a few bytes, a loop is much faster than a call of `compare`. */
function repeats(bytes: Buffer, first: number, second: number, end: number): boolean {
  for (let i = 0; second + i < end; i++) if (bytes[first + i] !== bytes[second + i]) return false;
  return true;
}

function decodeCalls(records: Buffer): Call[] {
  const calls: Call[] = [];
  for (let at = records.length - RECORD_SIZE.call; at >= 0; at -= RECORD_SIZE.call) {
    calls.push({ returnAddress: records.readBigUInt64LE(at), cfa: records.readBigUInt64LE(at + 8) });
  }
  return calls;
}
