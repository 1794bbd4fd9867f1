// Tells a client of device modules: through the JIT interface, or through lldb's accelerator loader where it has one.
import type { DeviceLibrary } from '../../target/accelerators';
import { badAddress } from '../../target/errors';
import { wordBytes } from '../../target/registers';
import type { LoadedModule } from '../facade/loaded-module';
import { CODE_FILLER } from '../facade/symbol-file';
import { padded, WINDOW, type WindowAddress, windowAddress } from '../facade/windows';
import { applyPatches, type JitHook, type Patch, VDSO_HOOK } from './jit-hooks';

const JIT_VERSION = 1;
export const JIT_ACTION = { none: 0, register: 1, unregister: 2 } as const;
/** A module's entry has this window's offset, under the handle of its symbol file. */
const ENTRY_OFFSET = 1 << 30;

/** A change to one of our modules, or one that the program's own JIT compiler has made. */
type News = { readonly action: number } & ({ readonly module: LoadedModule } | { readonly entry: bigint });

const handleOf = (module: LoadedModule): number => module.serial % 2 ** 20;
const entryOf = (module?: LoadedModule): bigint =>
  module ? windowAddress(WINDOW.hooks, handleOf(module), ENTRY_OFFSET) : 0n;

export class Announcer {
  /** The hooks that a client may have found, the likeliest first. */
  readonly hooks: JitHook[] = [VDSO_HOOK];
  /** The client reads modules by lldb's accelerator packets, and the JIT interface stays empty. */
  usesLoader = false;
  private readonly announced = new Map<number, LoadedModule>();
  private news: News[] = [];
  private current?: { readonly news: News; readonly hook: JitHook };

  get hasNews(): boolean {
    return this.news.length > 0;
  }

  add(module: LoadedModule, isLoaded: boolean): void {
    const unheard = this.news.findIndex((news) => 'module' in news && news.module === module);
    if (unheard >= 0) this.news.splice(unheard, 1);
    else this.news.push({ module, action: isLoaded ? JIT_ACTION.register : JIT_ACTION.unregister });
  }

  relay(action: number, entry: bigint): void {
    this.news.push({ action, entry });
  }

  /** For a client that will read the whole list, or never looks. */
  skipNews(): void {
    for (const news of this.news.splice(0)) this.apply(news);
    this.current = undefined;
  }

  /** Makes the next change what the hook's descriptor says. */
  present(hook: JitHook): void {
    const news = this.news.shift();
    if (news) this.apply(news);
    this.current = news && { news, hook };
  }

  endPresentation(): void {
    this.current = undefined;
  }

  libraries(full: boolean): DeviceLibrary[] {
    const changes = this.news.flatMap((news) => ('module' in news ? news : []));
    this.skipNews();
    const listed = full
      ? [...this.announced.values()].map((module) => ({ module, action: JIT_ACTION.register }))
      : changes;
    return listed.map(({ module, action }) => ({
      // Two loads of one file are two modules.
      name: `${module.name}#${module.serial}`,
      loaded: action === JIT_ACTION.register,
      image: { address: module.symbolFileAddress, size: module.symbolFile().length },
    }));
  }

  /** For the program's own descriptor, where the client has settled on that one. */
  patches(): Patch[] {
    return this.current ? [{ address: this.current.hook.descriptor, bytes: this.descriptor() }] : [];
  }

  /** Undefined for a module that is not this announcer's. */
  read({ tag, handle, offset }: WindowAddress, address: bigint, length: number): Buffer | undefined {
    if (tag === WINDOW.hooks && handle === 0) {
      const patches = this.hooks.flatMap((hook) => [
        { address: hook.function, bytes: Buffer.alloc(16, CODE_FILLER) },
        { address: hook.descriptor, bytes: this.descriptor() },
      ]);
      return applyPatches(Buffer.alloc(length), address, patches);
    }
    const news = this.current?.news;
    const module =
      this.announced.get(handle) ??
      (news && 'module' in news && handleOf(news.module) === handle ? news.module : undefined);
    if (!module) return undefined;
    if (tag === WINDOW.symbolFiles) return padded(module.symbolFile(), offset, length);
    if (offset < ENTRY_OFFSET) throw badAddress(address);
    const modules = [...this.announced.values()];
    const at = modules.indexOf(module);
    const words = [
      entryOf(at < 0 ? undefined : modules[at + 1]),
      entryOf(modules[at - 1]),
      module.symbolFileAddress,
      BigInt(module.symbolFile().length),
    ];
    return padded(Buffer.concat(words.map((word) => wordBytes(word))), offset - ENTRY_OFFSET, length);
  }

  private apply(news: News): void {
    if (!('module' in news)) return;
    if (news.action === JIT_ACTION.register) this.announced.set(handleOf(news.module), news.module);
    else this.announced.delete(handleOf(news.module));
  }

  private descriptor(): Buffer {
    const news = this.current?.news;
    const [first] = this.usesLoader ? [] : this.announced.values();
    const relevant = news && 'entry' in news ? news.entry : entryOf(news?.module);
    const header = [wordBytes(BigInt(JIT_VERSION), 4), wordBytes(BigInt(news?.action ?? JIT_ACTION.none), 4)];
    return Buffer.concat([...header, wordBytes(relevant), wordBytes(entryOf(first))]);
  }
}
