// One host process with its devices, in the merged view.
import { TargetError } from '../../target/errors';
import type { Host } from '../../target/host';
import { MemoryReader } from '../../target/memory-reader';
import { wordValue } from '../../target/registers';
import type { Library } from '../../target/target';
import { DESCRIPTOR_SIZE, JIT_DESCRIPTOR, JIT_FUNCTION, type JitHook, libraryHook } from '../announce/jit-hooks';
import type { LaneSettings } from '../device/device-context';
import type { AcceleratedProgram } from '../program';
import { Presentation } from './presentation';
import { PresentedMemory } from './presented-memory';

export class MergedProcess {
  readonly presentation: Presentation;
  readonly memory: PresentedMemory;
  readonly hostBreakpoints = new Set<bigint>();
  private ownHook?: JitHook;

  constructor(
    private readonly host: Host,
    readonly program: AcceleratedProgram,
    settings: LaneSettings,
    wake: () => void,
  ) {
    this.presentation = new Presentation(program.pid, settings, {
      wake,
      hasHostBreakpoint: (address) => this.hostBreakpoints.has(address),
    });
    this.memory = new PresentedMemory(host, this.presentation);
  }

  libraries(): readonly Library[] {
    const libraries = this.host.loader.libraries(this.program.pid);
    const { announcer, client } = this.presentation;
    // gdb reads the vDSO when it launches or attaches, and not after an exec or in a child.
    const lacksVdso =
      (this.program.origin !== 'request' && client.options.dialect === 'gdb') || !this.memory.hasVdsoHook;
    const [main] = libraries;
    if (!main || !lacksVdso || this.program.pluginsInUse().length === 0) return libraries;
    const { hook, library } = libraryHook();
    if (!announcer.hooks.includes(hook)) announcer.hooks.push(hook);
    return [...libraries, { ...library, namespace: main.namespace }];
  }

  /**
   * lldb listens to one JIT interface only, the first that it finds. If the program has its own, then whichever lldb
   * has settled on must carry the news of both.
   */
  shareJitInterface(): void {
    const { presentation, host } = this;
    const { pid } = this.program;
    if (this.ownHook || presentation.client.options.dialect !== 'lldb') return;
    const objects = host.objects(pid);
    const address = objects.findSymbol(JIT_FUNCTION);
    const descriptor = address && objects.findSymbol(JIT_DESCRIPTOR);
    if (!address || !descriptor) return;
    const hook = { function: address, descriptor };
    this.ownHook = hook;
    presentation.announcer.hooks.push(hook);
    host.addHook(pid, address, () => {
      if (presentation.listensAt(hook)) return undefined;
      const bytes = new MemoryReader(host.memory, { pid }).bytes(descriptor, DESCRIPTOR_SIZE);
      presentation.announcer.relay(bytes.readUInt32LE(4), bytes.readBigUInt64LE(8));
      presentation.afterAnnouncing(host.execution.hold());
      return undefined;
    });
  }

  /** Clients call a function by making it return to a breakpoint. It matters only while a device has work. */
  isCallingFunction(): boolean {
    if (this.presentation.runs.every(({ state }) => state.device.launches().length === 0)) return false;
    const { pid } = this.program;
    const reader = new MemoryReader(this.host.memory, { pid });
    return this.host.threads.list().some((thread) => {
      try {
        const stackPointer = thread.pid === pid && thread.registers.read('rsp');
        return stackPointer && this.hostBreakpoints.has(reader.word(wordValue(stackPointer)));
      } catch (error) {
        if (error instanceof TargetError) return false;
        throw error;
      }
    });
  }
}
