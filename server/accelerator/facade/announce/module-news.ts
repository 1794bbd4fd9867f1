// Which symbol files a client has, and which it must get or give up to match the modules that are loaded.
import type { LoadedModule } from '../../model/loaded-module';
import { partsOf } from '../module-parts';
import { MAX_GROUP, MAX_WEIGHT, ModuleGroup } from './module-group';

export interface Change {
  readonly group: ModuleGroup;
  readonly isLoaded: boolean;
}

/** Plugins number the modules that have no file. */
const unnumbered = ({ name }: LoadedModule): string => name.replace(/ \d+\b/g, '');

export class ModuleNews {
  /** The client's, by handle, in the order in which it got them. */
  readonly groups = new Map<number, ModuleGroup>();
  /** The modules that the client lacks, each with the most that may share a file with it. */
  private readonly unheard = new Map<LoadedModule, number>();
  private readonly heard = new Map<LoadedModule, ModuleGroup>();
  /** Files that stand for no module, and that the client lacks. */
  private readonly files: ModuleGroup[] = [];
  /** Those with a module that has been unloaded. */
  private readonly outdated = new Set<ModuleGroup>();

  get isEmpty(): boolean {
    return this.unheard.size + this.outdated.size + this.files.length === 0;
  }

  get waiting(): number {
    return this.unheard.size;
  }

  /** Whether the modules that wait fill one file. */
  get isFull(): boolean {
    let weight = 0;
    for (const { code } of this.unheard.keys()) weight += code.weight;
    return this.unheard.size >= MAX_GROUP || weight > MAX_WEIGHT;
  }

  /** A module that comes back unchanged and to the same place is no news to a client that has yet to hear of its unload. */
  revive(module: LoadedModule): boolean {
    const [group, another] = this.outdated;
    const [old, second] = group?.modules ?? [];
    const isSame = old?.image === module.image && old.bias === module.bias && unnumbered(old) === unnumbered(module);
    if (!group || !isSame || second || another) return false;
    group.modules[0] = module;
    this.outdated.delete(group);
    this.heard.set(module, group);
    return true;
  }

  add(module: LoadedModule, isLoaded: boolean): void {
    const group = this.heard.get(module);
    if (isLoaded) this.unheard.set(module, MAX_GROUP);
    else this.unheard.delete(module);
    if (!group) return;
    this.heard.delete(module);
    this.outdated.add(group);
  }

  addFile(file: ModuleGroup): void {
    this.files.push(file);
  }

  /** For files that the client has from another process. */
  addStale(groups: readonly ModuleGroup[]): void {
    for (const group of groups) {
      this.groups.set(group.handle, group);
      this.outdated.add(group);
    }
  }

  /** Unloads come first, since new code may be where the old was. */
  take(limit = MAX_GROUP): Change | undefined {
    const [outdated] = this.outdated;
    if (outdated) return this.withdraw(outdated);
    const group = this.files.shift() ?? (this.unheard.size > 0 ? this.nextGroup(limit) : undefined);
    return group && { group: this.register(group), isLoaded: true };
  }

  /** For a client that has read none of the files yet, and wants one for each module. */
  splitGroups(): void {
    for (const group of [...this.groups.values()].filter(({ modules }) => modules.length > 1)) {
      this.groups.delete(group.handle);
      this.outdated.delete(group);
      for (const module of group.modules) if (this.heard.has(module)) this.register(ModuleGroup.of(module));
    }
  }

  private register(group: ModuleGroup): ModuleGroup {
    for (const module of group.modules) {
      this.unheard.delete(module);
      this.heard.set(module, group);
      // Only a dump has further parts, and it unloads nothing.
      this.files.push(...partsOf(module).slice(1).map(ModuleGroup.ofRest));
    }
    this.groups.set(group.handle, group);
    return group;
  }

  /** Its other modules come again in smaller files, so that n unloads cost O(n log n), not O(n²). */
  private withdraw(group: ModuleGroup): Change {
    this.outdated.delete(group);
    this.groups.delete(group.handle);
    for (const module of group.modules) {
      if (this.heard.delete(module)) this.unheard.set(module, Math.ceil(group.modules.length / 2));
    }
    return { group, isLoaded: false };
  }

  private nextGroup(limit: number): ModuleGroup {
    const [first = limit] = this.unheard.values();
    const group = new ModuleGroup(Math.min(first, limit));
    for (const module of this.unheard.keys()) {
      if (!group.suits(module)) continue;
      if (group.modules.length > 0 && !group.hasRoomFor(module)) break;
      group.add(module);
    }
    return group;
  }
}
