// One host process with its devices, in the merged view.
import type { Host } from '../../target/host';
import { MemoryReader } from '../../target/memory-reader';
import type { Library } from '../../target/target';
import type { LaneSettings } from '../control/settings';
import { DESCRIPTOR_SIZE, JIT_DESCRIPTOR, JIT_FUNCTION, type JitHook, libraryHook } from '../facade/announce/jit-hooks';
import { Presentation } from '../facade/presentation';
import { PresentedMemory } from '../facade/presented-memory';
import type { AcceleratedProgram } from '../program';
import { DeviceVariables } from './device-variables';
import { EmbeddedFiles } from './embedded-files';
import { programAndLoader } from './first-libraries';

export class MergedProcess {
  readonly presentation: Presentation;
  readonly memory: PresentedMemory;
  readonly embedded: EmbeddedFiles;
  readonly variables: DeviceVariables;
  private ownHook?: JitHook;

  constructor(
    private readonly host: Host,
    readonly program: AcceleratedProgram,
    settings: LaneSettings,
    wake: () => void,
  ) {
    this.presentation = new Presentation(program.pid, host, settings, wake);
    this.memory = new PresentedMemory(host, this.presentation);
    this.embedded = new EmbeddedFiles(
      host,
      program.pid,
      program.sessions,
      program.warn,
      this.presentation.herald.announcer.news,
    );
    this.variables = new DeviceVariables(this.memory, this.presentation, this.embedded);
  }

  libraries(): readonly Library[] {
    const libraries = this.host.loader.libraries(this.program.pid);
    const { herald } = this.presentation;
    if (herald.usesLibraries) {
      this.embedded.addPreviews();
      const isBeforeLoader = libraries.length === 0 && herald.announcer.news.groups.size > 0;
      return herald.libraries(isBeforeLoader ? programAndLoader(this.host, this.program.pid) : libraries);
    }
    const { announcer } = herald;
    const [main] = libraries;
    if (!main || this.memory.hasVdsoHook || this.program.pluginsInUse().length === 0) return libraries;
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
    if (this.ownHook || !presentation.client.options.profile.followsOneJitInterface) return;
    const objects = host.objects(pid);
    const address = objects.findSymbol(JIT_FUNCTION);
    const descriptor = address && objects.findSymbol(JIT_DESCRIPTOR);
    if (!address || !descriptor) return;
    const hook = { function: address, descriptor };
    this.ownHook = hook;
    presentation.herald.announcer.hooks.push(hook);
    host.addHook(pid, address, () => {
      if (presentation.breakpoints.isAt(address)) return undefined;
      const bytes = new MemoryReader(host.memory, { pid }).bytes(descriptor, DESCRIPTOR_SIZE);
      presentation.herald.announcer.relay(bytes.readUInt32LE(4), bytes.readBigUInt64LE(8));
      presentation.herald.afterAnnouncing(host.execution.hold());
      return undefined;
    });
  }
}
