import { readFileSync } from 'node:fs';
import { decodeOsText } from '../../bytes/os-text';
import { readLink } from '../../bytes/paths';
import { DELETED_SUFFIX, parseMappings, regionAt } from '../linux/mappings';
import type { Client } from '../target/client';
import { messageOf, TargetError } from '../target/errors';
import type { ProgramOrigin } from '../target/host';
import { MemoryReader } from '../target/memory-reader';
import type { MemoryRegion, ProcessInfo } from '../target/target';
import { ProcessMemory } from './process-memory';
import type { Tracee } from './tracee';
import { DebugRegisters } from './x86-64/debug-registers';
import { ScratchCode } from './x86-64/displaced-step';

export class HostProcess implements ProcessInfo {
  readonly threads = new Set<Tracee>();
  readonly reader: MemoryReader;
  memory: ProcessMemory;
  watches = new DebugRegisters();
  caughtSyscalls?: 'all' | ReadonlySet<number>;
  /** A fork child is hidden until the client has heard of the fork. */
  isHidden = false;
  /** A fork child that the client has neither resumed nor detached. */
  isUnclaimedChild = false;
  /** It has been detached, but for threads that could not be let go yet. It is hidden meanwhile. */
  isLeaving = false;
  scratchCode: ScratchCode = new ScratchCode(this);
  /** The thread that waits for this vfork child to exec or exit. */
  vforkParent?: Tracee;
  origin: ProgramOrigin = 'request';
  /** Observers have been told of the current program. */
  isAnnounced = false;
  /** The leader is in an exit that takes every thread with it. */
  isDying = false;
  /** A stop signal was passed on unseen, so job control is to work as it does without a debugger. */
  obeysJobControl = false;
  readonly allocations = new Map<bigint, number>();
  private mappings?: MemoryRegion[];

  constructor(
    readonly owner: { readonly client: Client },
    readonly pid: number,
    readonly attached: boolean,
    memoryOrThread: ProcessMemory | number,
  ) {
    this.memory = typeof memoryOrThread === 'number' ? ProcessMemory.open(memoryOrThread, attached) : memoryOrThread;
    this.reader = new MemoryReader({ read: (_, address, length) => this.memory.read(address, length) }, this);
  }

  /** The client has resumed none of its threads. */
  get isHeld(): boolean {
    for (const thread of this.threads) if (thread.action) return false;
    return true;
  }

  /** A file under /proc. The leader's own go blank if it exits before the other threads. */
  procFile(name: string): string {
    const [thread] = this.threads;
    return `/proc/${thread?.tid ?? this.pid}/${name}`;
  }

  /** A path that leads to the program's own file, also if that has been deleted or replaced. */
  executable(): string {
    const path = this.lookAt('exe', readLink);
    return path.endsWith(DELETED_SUFFIX) ? this.procFile('exe') : path;
  }

  /** After an exec nothing of the old address space is left, not even bytes to restore. */
  replaceProgram(): void {
    this.memory.close();
    this.memory = ProcessMemory.openIfPossible(this.pid, this.attached);
    this.watches = new DebugRegisters();
    this.scratchCode = new ScratchCode(this);
    this.vforkParent = undefined;
    this.origin = 'exec';
    this.isDying = false;
    this.allocations.clear();
    this.forgetMappings();
  }

  forgetMappings(): void {
    this.mappings = undefined;
  }

  region(address: bigint): MemoryRegion {
    const mappings = this.mappings ?? parseMappings(this.lookAt('maps', (path) => decodeOsText(readFileSync(path))));
    if (this.isHeld) this.mappings = mappings;
    return regionAt(mappings, address);
  }

  /** A program that is not dumpable closes these files even to its tracer. */
  private lookAt(name: string, read: (path: string) => string): string {
    try {
      return read(this.procFile(name));
    } catch (error) {
      throw new TargetError('refused', messageOf(error));
    }
  }
}
