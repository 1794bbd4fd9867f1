// What a client reads about device modules: the JIT interface, the list of lldb's accelerator loader, and the files.
import type { DeviceLibrary } from '../../../target/accelerators';
import { say } from '../../../target/console';
import { badAddress } from '../../../target/errors';
import { wordBytes } from '../../../target/registers';
import { CODE_FILLER, RUNTIME_CODE, type SymbolFileBytes } from '../symbol-file';
import { padded, WINDOW, type WindowAddress, windowAddress } from '../windows';
import { applyPatches, type JitHook, type Patch, VDSO_HOOK } from './jit-hooks';
import type { ModuleGroup } from './module-group';
import { type Change, ModuleNews } from './module-news';
import { Progress } from './progress';

const JIT_VERSION = 1;
const JIT_ACTION = { none: 0, register: 1, unregister: 2 } as const;
/** A symbol file's entry has this window's offset, under the file's handle. */
const ENTRY_OFFSET = 1 << 30;

/** What a descriptor says: of one of our files, or of one that the program's own JIT compiler has made. */
interface Notice {
  readonly action: number;
  readonly entry: bigint;
  readonly group?: ModuleGroup;
}

const entryOf = (group?: ModuleGroup): bigint => (group ? windowAddress(WINDOW.hooks, group.handle, ENTRY_OFFSET) : 0n);

export class Announcer {
  /** The hooks that a client may have found, the likeliest first. */
  readonly hooks: JitHook[] = [VDSO_HOOK];
  readonly news = new ModuleNews();
  /** The client reads modules by lldb's accelerator packets, and the JIT interface stays empty. */
  usesLoader = false;
  private readonly relayed: Notice[] = [];
  private current?: Notice & { readonly hook: JitHook };
  private progress = new Progress();

  constructor(private readonly readsLazily: () => boolean) {}

  get hasNews(): boolean {
    return !this.news.isEmpty || this.relayed.length > 0;
  }

  relay(action: number, entry: bigint): void {
    this.relayed.push({ action, entry });
  }

  /** For a client that will read the whole list, or never looks. */
  skipNews(): void {
    while (this.news.take());
    this.relayed.length = 0;
    this.current = undefined;
  }

  startOver(): void {
    this.usesLoader = false;
    this.progress = new Progress();
    this.skipNews();
  }

  /** Makes the next change what the hook's descriptor says. Returns a line for the user, now and then. */
  present(hook: JitHook): string | undefined {
    const relayed = this.relayed.shift();
    this.current = relayed && { ...relayed, hook };
    const { group, isLoaded } = (relayed ? undefined : this.news.take()) ?? {};
    if (!group) return undefined;
    this.current = { hook, group, entry: entryOf(group), action: JIT_ACTION[isLoaded ? 'register' : 'unregister'] };
    return isLoaded ? this.progress.lineFor(group, () => this.news.waiting) : undefined;
  }

  /** For a client that will read the whole list at one stop. */
  *takeAll(): Iterable<Change & { readonly progress?: string }> {
    for (let change = this.news.take(); change; change = this.news.take()) {
      const { group, isLoaded } = change;
      yield { ...change, progress: isLoaded ? this.progress.lineFor(group, () => this.news.waiting) : undefined };
    }
  }

  fileNumbered(serial: number): SymbolFileBytes | undefined {
    const group = [...this.news.groups.values()].find((each) => each.serial === serial);
    return group && this.fileOf(group);
  }

  endPresentation(): void {
    this.current = undefined;
  }

  libraries(full: boolean): DeviceLibrary[] {
    const changes: Change[] = [];
    // The loader lists modules by name, so each has a file of its own.
    this.news.splitGroups();
    for (let change = this.news.take(1); change; change = this.news.take(1)) changes.push(change);
    this.skipNews();
    const listed = full ? [...this.news.groups.values()].map((group) => ({ group, isLoaded: true })) : changes;
    return listed.map(({ group, isLoaded }) => ({
      // Two loads of one file are two modules.
      name: `${group.name}#${group.serial}`,
      loaded: isLoaded,
      image: { address: group.address, size: this.fileOf(group).length },
    }));
  }

  /** For the program's own descriptor, where the client has settled on that one. */
  patches(): Patch[] {
    return this.current ? [{ address: this.current.hook.descriptor, bytes: this.descriptor() }] : [];
  }

  /** Undefined for a file that is not this announcer's. */
  read({ tag, handle, offset }: WindowAddress, address: bigint, length: number): Buffer | undefined {
    if (tag === WINDOW.hooks && handle === 0) {
      const patches = this.hooks.flatMap((hook) => [
        { address: hook.function, bytes: Buffer.alloc(16, CODE_FILLER) },
        { address: hook.descriptor, bytes: this.descriptor() },
      ]);
      return applyPatches(Buffer.alloc(length), address, [...patches, RUNTIME_CODE]);
    }
    const group = this.current?.group?.handle === handle ? this.current.group : this.news.groups.get(handle);
    if (!group) return undefined;
    if (tag === WINDOW.symbolFiles) return this.fileOf(group).read(offset, length);
    if (offset < ENTRY_OFFSET) throw badAddress(address);
    const groups = [...this.news.groups.values()];
    const at = groups.indexOf(group);
    const next = at < 0 ? undefined : groups[at + 1];
    const words = [entryOf(next), entryOf(groups[at - 1]), group.address, BigInt(this.fileOf(group).length)];
    return padded(Buffer.concat(words.map((word) => wordBytes(word))), offset - ENTRY_OFFSET, length);
  }

  /** A client that goes through the whole list takes no text meanwhile, so the server's own console gets it. */
  private fileOf(group: ModuleGroup): SymbolFileBytes {
    if (group.isWritten) return group.contents(this.readsLazily());
    const line = this.progress.lineFor(group, () => {
      const groups = [...this.news.groups.values()];
      return groups.slice(groups.indexOf(group) + 1).reduce((sum, { modules }) => sum + modules.length, 0);
    });
    if (line) say(line);
    return group.contents(this.readsLazily());
  }

  private descriptor(): Buffer {
    const { action = JIT_ACTION.none, entry = 0n } = this.current ?? {};
    const [first] = this.usesLoader ? [] : this.news.groups.values();
    const header = [wordBytes(BigInt(JIT_VERSION), 4), wordBytes(BigInt(action), 4)];
    return Buffer.concat([...header, wordBytes(entry), wordBytes(entryOf(first))]);
  }
}
