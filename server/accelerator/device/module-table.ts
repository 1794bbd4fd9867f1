import { contains, type Range } from '../../../debuginfo/dwarf/model';
import { FormatError } from '../../../debuginfo/errors';
import type { DeviceModule } from '../../../plugins/api';
import { LoadedModule } from '../facade/loaded-module';
import type { Spaces } from './spaces';

export interface CodeRange extends Range {
  readonly module: LoadedModule;
}

export class ModuleTable {
  private readonly byId = new Map<number, LoadedModule>();
  /** In order of address. */
  private ranges: CodeRange[] = [];

  constructor(
    private readonly spaces: Spaces,
    private readonly warn: (message: string) => void,
  ) {}

  all(): LoadedModule[] {
    return [...this.byId.values()];
  }

  /** Undefined for a file that cannot be read; its code then runs without symbols. */
  add(source: DeviceModule): LoadedModule | undefined {
    try {
      const module = new LoadedModule(source, this.spaces, this.warn);
      this.byId.set(source.id, module);
      for (const range of module.codeRanges) this.ranges.splice(this.countUpTo(range.start), 0, { ...range, module });
      return module;
    } catch (error) {
      if (!(error instanceof FormatError)) throw error;
      this.warn(`cannot read device module ${source.name}: ${error.message}`);
      return undefined;
    }
  }

  remove(id: number): LoadedModule | undefined {
    const module = this.byId.get(id);
    this.byId.delete(id);
    this.ranges = this.ranges.filter((range) => range.module !== module);
    return module;
  }

  codeAt(address: bigint): CodeRange | undefined {
    const range = this.codeBefore(address);
    return range && contains(range, address) ? range : undefined;
  }

  /** The last code that starts at or before the address. */
  codeBefore(address: bigint): CodeRange | undefined {
    return this.ranges[this.countUpTo(address) - 1];
  }

  /** The first code that starts after the address. */
  codeAfter(address: bigint): CodeRange | undefined {
    return this.ranges[this.countUpTo(address)];
  }

  at(pc: bigint): LoadedModule | undefined {
    return this.codeAt(pc)?.module;
  }

  functionName(pc: bigint): string {
    return this.at(pc)?.describe(pc).at(-1)?.function.replace(/\+0$/, '') ?? '??';
  }

  private countUpTo(address: bigint): number {
    let [low, high] = [0, this.ranges.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.ranges[middle] as CodeRange).start <= address) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
