// The simulated amdkfd driver, for one program. It runs in the test's process, since a GPU goes on while its host is stopped.
import { once } from 'node:events';
import { closeSync, constants as files, openSync, readFileSync, writeSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { constants } from 'node:os';
import { join } from 'node:path';
import { afterTest, scratchDirectory } from '../../support/child';
import { Decoder } from './decoder';
import { ProcessMemory, u32, u64, wordAt } from './memory';
import type { Model } from './models';
import { type Controls, Queue } from './queue';
import { APERTURE } from './wave';

const { EPERM, ESRCH, EINVAL, EAGAIN, ENOMEM, EALREADY } = constants.errno;
const REQUEST = { enableRuntime: 1, createQueue: 2, loadCode: 3, wait: 5, version: 0x80084b01, debug: 0xc0204b26 };
// biome-ignore format: in the order of their numbers
const OPERATIONS = ['enable', 'disable', 'sendEvent', 'setExceptions', 'overrideLaunch', 'setLaunchMode', 'suspend',
  'resume', 'setWatch', 'clearWatch', 'setFlags', 'nextEvent', 'eventData', 'queues', 'agents'];
const NEED_RUNTIME = OPERATIONS.slice(4, 11);
const [VERSION, GPU_ID, QUEUE_ID] = [[1, 16], 4242, 7];
const RUNTIME_EVENT = 1n << 47n;
const WATCH_TRAP = 0x80;
const INVALID_QUEUE = 1 << 31;

export class SimulatedDriver implements Controls {
  readonly path = join(scratchDirectory(), 'kfd');
  launchesHalted = false;
  watchesNewWaves = false;
  memory?: ProcessMemory;
  queue?: Queue;
  /** Makes every save area from now on one that the library cannot read. */
  corruptsSaveArea = false;
  /** An older GPU: memory is not precise, and waves know their places only if they start under a debugger. */
  isPlain = false;
  flags = 0;
  trace?: Controls['trace'];
  /** How often the debugger has had the queue suspended. */
  suspensions = 0;
  private readonly decoder = new Decoder();
  private debugger?: { notifier: number; mask: bigint; socket: Socket };
  private runtime = 0;
  private processExceptions = 0n;
  private releaseRuntime?: () => void;
  private releaseWaiter?: () => void;
  private turn?: NodeJS.Immediate;
  private failure?: unknown;

  constructor(readonly model: Model) {}

  async start(): Promise<this> {
    const sockets = new Set<Socket>();
    const listener = createServer((socket) => {
      sockets.add(socket);
      this.serve(socket);
    });
    await once(listener.listen(this.path), 'listening');
    afterTest(() => {
      listener.close();
      for (const socket of sockets) socket.destroy();
      this.programEnded();
      if (this.failure) throw this.failure;
    });
    return this;
  }

  raise(exception: bigint): boolean {
    if (!this.debugger || !(this.debugger.mask & exception)) return false;
    // The pipe may be full, or its reader gone.
    this.tolerating(() => writeSync(this.debugger.notifier, '+'));
    return true;
  }

  instructionAt(pc: number) {
    return this.decoder.decode((size) => this.memory.read(pc, size));
  }

  /** The note of a core file. */
  coreState(): Buffer {
    const [runtime, agent, queue] = [this.runtimeRecord(), this.agentRecord(), this.queue.snapshot(QUEUE_ID, GPU_ID)];
    const header = [u64(1), u32(...VERSION), u64(runtime.length), u32(1, agent.length, 1, queue.length)];
    return Buffer.concat([...header, runtime, agent, queue]);
  }

  /** A process may end in the middle of any access to it. Other errors are the simulator's own, and fail the test. */
  private tolerating<T>(action: () => T): T | undefined {
    try {
      return action();
    } catch (error) {
      if (!error.syscall && error.message !== 'unmapped') this.failure ??= error;
      return undefined;
    }
  }

  private serve(socket: Socket): void {
    let caller: ProcessMemory | undefined;
    socket.on('error', () => {});
    socket.on('close', () => {
      if (this.debugger?.socket === socket) this.tolerating(() => this.disable());
      if (caller && caller === this.memory) this.programEnded();
      caller?.close();
    });
    socket.on('data', async (message) => {
      const [pid, tid, request, argument] = [0, 8, 16, 24].map((at) => wordAt(message, at));
      const result = this.tolerating(() => {
        caller ??= new ProcessMemory(pid);
        return request === REQUEST.debug
          ? this.debug(socket, caller, tid, argument)
          : this.call(caller, request, argument);
      });
      this.schedule();
      socket.write(u32((await result) ?? -ESRCH));
    });
  }

  private programEnded(): void {
    clearImmediate(this.turn);
    this.queue = this.memory = this.turn = undefined;
    this.runtime = 0;
  }

  private schedule(): void {
    this.turn ??= setImmediate(() => {
      this.turn = undefined;
      if (this.tolerating(() => this.queue?.run())) this.schedule();
      if (this.tolerating(() => this.queue?.isIdle)) this.releaseWaiter?.();
    });
  }

  private call(caller: ProcessMemory, request: number, argument: number): number | Promise<number> {
    if (request === REQUEST.version) caller.write(argument, u32(...VERSION));
    if (request === REQUEST.createQueue) this.queue = new Queue(this.model, caller, argument, this.decoder, this);
    if (request === REQUEST.createQueue) this.raise(this.queue.exceptions);
    if (request === REQUEST.loadCode) this.decoder.learn(caller.read(caller.word(argument), caller.word(argument + 8)));
    if (request === REQUEST.wait) {
      return new Promise((resolve) => {
        this.releaseWaiter = () => resolve(Number(this.queue.hasFailed));
      });
    }
    if (request !== REQUEST.enableRuntime) return 0;
    [this.memory, this.runtime] = [caller, argument];
    if (!this.raise(RUNTIME_EVENT)) return 0;
    this.processExceptions |= RUNTIME_EVENT;
    return new Promise((resolve) => {
      this.releaseRuntime = () => resolve(0);
    });
  }

  private runtimeRecord(): Buffer {
    return Buffer.concat([u64(this.runtime), u32(Number(this.runtime !== 0), Number(!this.isPlain))]);
  }

  private agentRecord(): Buffer {
    const range = (base: bigint) => [base, base + 0xffffffffn];
    const [capabilities, debugProperties] = this.isPlain ? [0x20038280, 0x1e7] : [0x20078280, 0x5e7];
    return Buffer.concat([
      u64(0, ...range(APERTURE.local), ...range(APERTURE.private), 0x10000, 2 ** 47 - 1),
      u32(GPU_ID, 0, 0x1002, 0, 0, 0, 0, 0, this.model.version, 4, 8, 1, 1, 1, capabilities, debugProperties),
    ]);
  }

  private disable(): number {
    closeSync(this.debugger.notifier);
    this.debugger = undefined;
    this.launchesHalted = this.watchesNewWaves = false;
    this.queue?.bus.watches.fill(undefined);
    this.setSuspended(false);
    this.releaseRuntime?.();
    this.schedule();
    return 0;
  }

  private setSuspended(isSuspended: boolean): void {
    const { queue } = this;
    if (!queue || queue.isSuspended === isSuspended) return;
    queue.isSuspended = isSuspended;
    if (!isSuspended) return queue.restore();
    this.suspensions++;
    queue.save();
    if (this.corruptsSaveArea) this.memory.write(queue.saveArea + 12, u32(4));
  }

  private debug(socket: Socket, caller: ProcessMemory, tid: number, argument: number): number {
    const request = caller.read(argument, 32);
    const operation = OPERATIONS[request.readUInt32LE(4)];
    const status = readFileSync(`/proc/${request.readUInt32LE(0)}/status`, 'utf8');
    if (/^State:\s+Z/m.test(status)) return -ESRCH;
    if (operation !== 'disable' && !status.includes(`TracerPid:\t${tid}\n`)) return -EPERM;
    if (operation === 'enable' ? this.debugger : !this.debugger) return this.debugger ? -EALREADY : -EINVAL;
    if (NEED_RUNTIME.includes(operation) && !this.runtime) return -EPERM;
    const result = this.perform(operation, request.subarray(8), caller, socket);
    caller.write(argument, request);
    return result;
  }

  /** Changes `fields` in place, where the operation has results. */
  private perform(operation: string, fields: Buffer, caller: ProcessMemory, socket: Socket): number {
    const { queue } = this;
    const mask = fields.readBigUInt64LE();
    const field = (at: number) => fields.readUInt32LE(at);
    const clear = () => {
      if (queue) queue.exceptions &= ~mask;
    };
    switch (operation) {
      case 'enable': {
        const notifier = openSync(`/proc/${caller.pid}/fd/${field(20)}`, files.O_WRONLY | files.O_NONBLOCK);
        this.debugger = { notifier, mask, socket };
        caller.write(wordAt(fields, 8), this.runtimeRecord().subarray(0, field(16)));
        fields.writeUInt32LE(this.runtimeRecord().length, 16);
        return 0;
      }
      case 'disable':
        return this.disable();
      case 'sendEvent':
        if (mask & RUNTIME_EVENT) this.releaseRuntime?.();
        else if (mask) queue.fail();
        return 0;
      case 'setExceptions':
        this.debugger.mask = mask;
        return 0;
      case 'overrideLaunch': {
        const before = this.watchesNewWaves ? WATCH_TRAP : 0;
        if (field(8) & WATCH_TRAP) this.watchesNewWaves = (field(4) & WATCH_TRAP) !== 0;
        u32(before, WATCH_TRAP).copy(fields, 4);
        return 0;
      }
      case 'setLaunchMode':
        this.launchesHalted = field(0) === 1;
        return 0;
      case 'suspend':
      case 'resume': {
        const at = operation === 'suspend' ? 8 : 0;
        if (field(at + 8) === 0) return 0;
        const id = caller.read(wordAt(fields, at), 4).readUInt32LE();
        if (!queue || id !== QUEUE_ID) {
          caller.write(wordAt(fields, at), u32(id | INVALID_QUEUE));
          return 0;
        }
        if (operation === 'suspend') clear();
        this.setSuspended(operation === 'suspend');
        return 1;
      }
      case 'setWatch': {
        const slot = queue.bus.watches.indexOf(undefined);
        if (slot < 0) return -ENOMEM;
        queue.bus.watches[slot] = { address: mask, mode: field(8), mask: BigInt(field(12)) | (-1n << 32n) };
        fields.writeUInt32LE(slot, 20);
        return 0;
      }
      case 'clearWatch':
        queue.bus.watches[field(4)] = undefined;
        return 0;
      case 'setFlags': {
        const before = this.flags;
        this.flags = field(0);
        fields.writeUInt32LE(before);
        return 0;
      }
      case 'nextEvent':
        if (queue && queue.exceptions & this.debugger.mask) {
          Buffer.concat([u64(queue.exceptions), u32(GPU_ID, QUEUE_ID)]).copy(fields);
          clear();
          return 0;
        }
        if (!this.processExceptions) return -EAGAIN;
        u64(this.processExceptions, 0).copy(fields);
        this.processExceptions &= ~mask;
        return 0;
      case 'eventData':
        caller.write(wordAt(fields, 0), this.runtimeRecord().subarray(0, field(8)));
        if (field(20)) this.processExceptions = 0n;
        return 0;
      case 'queues':
      case 'agents': {
        const record = operation === 'agents' ? this.agentRecord() : queue?.snapshot(QUEUE_ID, GPU_ID);
        if (record && field(16) > 0) caller.write(wordAt(fields, 8), record.subarray(0, field(20)));
        if (operation === 'queues' && field(16) > 0) clear();
        u32(record ? 1 : 0, record?.length ?? field(20)).copy(fields, 16);
        return 0;
      }
      default:
        return -EINVAL;
    }
  }
}
