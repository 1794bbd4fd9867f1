// The variables of a device module, and what tells whether a loaded module is one that a host file carries.
import type { CodeObject } from '../../../debuginfo/code-object';
import { type ElfSymbol, STT } from '../../../debuginfo/elf-format';
import type { EmbeddedCode } from '../../../plugins/api';
import type { LoadedModule } from '../model/loaded-module';
import type { ModuleTable } from '../model/module-table';

/** See `EmbeddedCode.marks`. */
export class Marks {
  /** Equal for equal marks. */
  readonly key: string;
  private readonly names: ReadonlySet<string>;

  constructor(names: readonly string[]) {
    this.names = new Set(names.toSorted());
    const crypto: typeof import('node:crypto') = require('node:crypto');
    this.key = crypto
      .createHash('sha256')
      .update([...this.names].join(' '))
      .digest('base64');
  }

  overlaps(other: Marks): boolean {
    return [...this.names].some((name) => other.names.has(name));
  }
}

export interface ModuleVariables {
  readonly marks: Marks;
  readonly variables: readonly ElfSymbol[];
}

const known = new WeakMap<CodeObject, ModuleVariables>();

export function variablesOf(code: CodeObject, embedded: EmbeddedCode): ModuleVariables {
  let found = known.get(code);
  if (!found) {
    const variables = code.symbols().filter(({ type, section }) => type === STT.object && section !== 0);
    found = { marks: new Marks(embedded.marks?.(code) ?? []), variables };
    known.set(code, found);
  }
  return found;
}

export function append<K, V>(lists: Map<K, V[]>, key: K, value: V): void {
  const list = lists.get(key);
  if (list) list.push(value);
  else lists.set(key, [value]);
}

export interface MarkedVariable {
  readonly symbol: string;
  /** Those of its module. */
  readonly marks: Marks;
}

/** Equal for variables that nothing tells apart. */
export const keyOf = ({ marks, symbol }: MarkedVariable): string => `${marks.key} ${symbol}`;

export interface LoadedVariable extends MarkedVariable {
  readonly address: bigint;
  readonly size: number;
}

/** By their symbols. */
export type LoadedVariables = ReadonlyMap<string, readonly LoadedVariable[]>;

const indexes = new WeakMap<readonly LoadedModule[], LoadedVariables>();

export function loadedVariables(table: ModuleTable, embedded: EmbeddedCode): LoadedVariables {
  const modules = table.all();
  const ready = indexes.get(modules);
  if (ready) return ready;
  const index = new Map<string, LoadedVariable[]>();
  // An addition repeats the variables of its image.
  for (const { code, bias } of modules.filter(({ isAddition }) => !isAddition)) {
    const { marks, variables } = variablesOf(code, embedded);
    for (const { name, value, size } of variables)
      append(index, name, { symbol: name, marks, address: value + bias, size });
  }
  indexes.set(modules, index);
  return index;
}
