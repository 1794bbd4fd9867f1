import type { Range } from '../../../debuginfo/dwarf/model';
import { FormatError } from '../../../debuginfo/errors';
import { RangeTable } from '../../../debuginfo/range-table';
import type { DeviceModule } from '../../../plugins/api';
import { LoadedModule } from './loaded-module';
import type { Spaces } from './spaces';

export interface CodeRange extends Range {
  readonly module: LoadedModule;
}

export class ModuleTable {
  readonly code = new RangeTable<CodeRange>();
  private readonly byId = new Map<number, LoadedModule>();
  private list?: readonly LoadedModule[];
  /** Lane after lane is at the same one. */
  private lastPc?: { readonly pc: bigint; readonly isInKernel: boolean };

  constructor(
    private readonly spaces: Spaces,
    private readonly warn: (message: string) => void,
  ) {}

  /** The same array until a module comes or goes. */
  all(): readonly LoadedModule[] {
    this.list ??= [...this.byId.values()];
    return this.list;
  }

  /** Undefined for a file that cannot be read; its code then runs without symbols. */
  add(source: DeviceModule): LoadedModule | undefined {
    try {
      const module = new LoadedModule(source, this.spaces, this.warn);
      this.byId.set(source.id, module);
      this.lastPc = this.list = undefined;
      for (const range of module.codeRanges) this.code.add({ ...range, module });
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
    this.list = undefined;
    for (const { start } of module?.codeRanges ?? []) this.code.remove(start, (range) => range.module === module);
    return module;
  }

  at(pc: bigint): LoadedModule | undefined {
    return this.code.at(pc)?.module;
  }

  /** Whether the pc is in a kernel's own code, which nothing has called. */
  isInKernel(pc: bigint): boolean {
    if (this.lastPc?.pc !== pc) this.lastPc = { pc, isInKernel: this.at(pc)?.isInKernel(pc) === true };
    return this.lastPc.isInKernel;
  }

  functionName(pc: bigint): string {
    return this.at(pc)?.describe(pc).at(-1)?.function.replace(/\+0$/, '') ?? '??';
  }
}
