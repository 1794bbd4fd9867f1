// The names that code at one pc can see.
import { AT, TAG } from '../../../../debuginfo/dwarf/constants';
import { attribute, codeRanges, contains, type Entry, nameOf } from '../../../../debuginfo/dwarf/model';
import { typeOf } from '../../../../debuginfo/dwarf/types';
import type { LoadedModule } from '../loaded-module';

const VARIABLES: readonly number[] = [TAG.variable, TAG.formalParameter];
const VALUES: readonly number[] = [...VARIABLES, TAG.enumerator, TAG.templateValueParameter];
const RECORDS: readonly number[] = [TAG.structureType, TAG.classType, TAG.unionType, TAG.enumerationType];
const TYPES: readonly number[] = [...RECORDS, TAG.typedef, TAG.baseType, TAG.templateTypeParameter];
const MAX_NESTING = 32;

export interface Declaration {
  readonly entry: Entry;
  /** Each way to name it in full, such as `::ns::x`. An inline namespace or a plain `enum` may be left out. */
  readonly paths: readonly string[];
  /** Of an enumerator. */
  readonly enumeration?: Entry;
}

type Names = ReadonlyMap<string, readonly Declaration[]>;

const originOf = (entry: Entry): Entry | undefined => attribute(entry, AT.abstractOrigin, 'reference');
const declarationOf = (entry: Entry): Entry | undefined =>
  originOf(entry) ?? attribute(entry, AT.specification, 'reference');
const isTransparent = ({ tag, attributes }: Entry): boolean =>
  attributes.has(AT.exportSymbols) || (tag === TAG.enumerationType && !attributes.has(AT.enumClass));
const isStaticMember = ({ tag, attributes }: Entry): boolean => tag === TAG.member && attributes.has(AT.declaration);

/** What `entries` declare, by the last part of each name. Functions and blocks keep theirs to themselves. */
function declarations(entries: readonly Entry[]): Names {
  const found = new Map<Entry, Declaration>();
  const visit = (entry: Entry, outer: readonly string[], parent?: Entry): void => {
    const name = nameOf(entry);
    const paths = name ? outer.map((path) => `${path}::${name}`) : outer;
    if (name && (VALUES.includes(entry.tag) || TYPES.includes(entry.tag) || isStaticMember(entry)))
      found.set(entry, { entry, paths, enumeration: entry.tag === TAG.enumerator ? parent : undefined });
    if (entry.tag !== TAG.namespace && !RECORDS.includes(entry.tag)) return;
    const inner = name && isTransparent(entry) ? [...paths, ...outer] : paths;
    for (const child of entry.children) visit(child, inner, entry);
  };
  for (const entry of entries) visit(entry, ['']);
  const names = new Map<string, Declaration[]>();
  for (const [entry, own] of found) {
    // A definition stands outside the class or namespace that declares it.
    const { paths } = found.get(attribute(entry, AT.specification, 'reference') ?? entry) ?? own;
    const namesakes = names.get(nameOf(entry)) ?? [];
    namesakes.push({ ...own, paths });
    names.set(nameOf(entry), namesakes);
  }
  return names;
}

interface Unit {
  readonly names: Names;
  /** Of the entries that can hold a function. */
  readonly parents: ReadonlyMap<Entry, Entry>;
}

const knownUnits = new WeakMap<Entry, Unit>();

function unitOf(root: Entry): Unit {
  const parents = new Map<Entry, Entry>();
  const visit = (parent: Entry): void => {
    for (const child of parent.children) {
      if (child.children.length === 0 && child.tag !== TAG.subprogram) continue;
      parents.set(child, parent);
      visit(child);
    }
  };
  if (!knownUnits.has(root)) {
    visit(root);
    knownUnits.set(root, { names: declarations(root.children), parents });
  }
  return knownUnits.get(root) as Unit;
}

/** An inlined copy leaves out its static variables, and those that it has no place for. They still hide outer ones. */
function entriesOf(block: Entry): Entry[] {
  const unnested = (entry: Entry): Entry[] =>
    entry.tag === TAG.lexicalBlock && codeRanges(entry).length === 0 ? entriesOf(entry) : [entry];
  const copied = new Set(block.children.map(originOf));
  const left = originOf(block)?.children.filter((entry) => !copied.has(entry)) ?? [];
  return [...block.children.flatMap(unnested), ...left];
}

/** One function at one pc. An inlined call has a scope of its own, as it has a frame of its own in clients. */
export class Scope {
  /** Innermost first. */
  private readonly blocks: Names[] = [];

  /** `pc` is an address of the image. `routine` is undefined for code without debug information. */
  constructor(
    readonly module: LoadedModule | undefined,
    readonly pc: bigint,
    readonly routine?: Entry,
    readonly unit?: Entry,
  ) {
    const isHere = (entry: Entry): boolean =>
      entry.tag === TAG.lexicalBlock && codeRanges(entry).some((range) => contains(range, pc));
    for (let block = routine; block; ) {
      const entries = entriesOf(block);
      this.blocks.unshift(declarations(entries));
      block = entries.find(isHere);
    }
  }

  /** At an inlined call's first instruction a client may take the lane to be in either function. */
  get startsInlinedCall(): boolean {
    const { routine, pc } = this;
    return routine?.tag === TAG.inlinedSubroutine && codeRanges(routine).some(({ start }) => start === pc);
  }

  /** The parameters and variables that are not hidden, outermost first. */
  localNames(): string[] {
    const names = this.blocks.toReversed().flatMap((block) => [...block.values()].flat());
    return [...new Set(names.filter(({ entry }) => VARIABLES.includes(entry.tag)).map(({ entry }) => nameOf(entry)))];
  }

  local(name: string): Declaration | undefined {
    return name.startsWith('::') ? undefined : findIn(this.blocks, `::${name}`, false);
  }

  /** In the classes and namespaces around the function. One that only a `using` makes visible is not found. */
  outer(name: string, isType = false): Declaration | undefined {
    const tables = this.units().map(({ names }) => names);
    if (name.startsWith('::')) return findIn(tables, name, isType);
    for (const around of this.routine ? this.surroundings(this.routine) : []) {
      const isNamed = around.tag === TAG.namespace || RECORDS.includes(around.tag);
      // A class within a function has no path, and the function around a lambda gives it only its template's parameters.
      const own =
        around.tag === TAG.namespace ? [] : around.children.filter(({ tag }) => isNamed || !VARIABLES.includes(tag));
      const found =
        (isNamed ? findIn(tables, `${this.pathOf(around)}::${name}`, isType) : undefined) ??
        findIn([declarations(own)], `::${name}`, isType);
      if (found) return found;
    }
    return findIn(tables, `::${name}`, isType);
  }

  type(name: string): Entry | undefined {
    return ((name.startsWith('::') ? undefined : findIn(this.blocks, `::${name}`, true)) ?? this.outer(name, true))
      ?.entry;
  }

  /** The function's own file comes first. */
  private units(): Unit[] {
    const others = this.module?.code.units().filter((unit) => unit !== this.unit) ?? [];
    return [...(this.unit ? [this.unit] : []), ...others].map(unitOf);
  }

  private parentOf(entry: Entry): Entry | undefined {
    const parent = this.units()
      .find(({ parents }) => parents.has(entry))
      ?.parents.get(entry);
    return parent?.tag === TAG.compileUnit ? undefined : parent;
  }

  private pathOf(entry: Entry | undefined): string {
    return entry ? this.pathOf(this.parentOf(entry)) + (nameOf(entry) && `::${nameOf(entry)}`) : '';
  }

  /** Innermost first: the function's declaration, and what holds that, each class with its bases. */
  private surroundings(routine: Entry): Entry[] {
    const withBases = (entry: Entry, depth = 0): Entry[] => [
      entry,
      ...entry.children
        .flatMap((child) => (child.tag === TAG.inheritance && depth < MAX_NESTING && typeOf(child)) || [])
        .flatMap((base) => withBases(base, depth + 1)),
    ];
    const chain: Entry[] = [];
    for (let entry: Entry | undefined = routine; entry && chain.length < MAX_NESTING; ) {
      entry = declarationOf(entry) ?? this.parentOf(entry);
      if (entry) chain.push(entry);
    }
    return chain.flatMap((entry) => withBases(entry));
  }
}

/** A definition is preferred to a declaration, in whichever table it is. */
function findIn(tables: readonly Names[], path: string, isType: boolean): Declaration | undefined {
  const name = path.slice(path.lastIndexOf(':') + 1);
  const matches = tables
    .flatMap((table) => table.get(name) ?? [])
    .filter(({ entry, paths }) => TYPES.includes(entry.tag) === isType && paths.includes(path));
  return (
    matches.find(({ entry: { attributes } }) => !attributes.has(AT.declaration) || attributes.has(AT.constValue)) ??
    matches[0]
  );
}

const NO_MODULE = [new Scope(undefined, 0n)];
const scopesOfModules = new WeakMap<LoadedModule, Map<bigint, readonly Scope[]>>();

/** Innermost first, and never empty. */
export function scopesAt(module: LoadedModule | undefined, address: bigint): readonly Scope[] {
  if (!module) return NO_MODULE;
  const known = scopesOfModules.get(module) ?? new Map<bigint, readonly Scope[]>();
  scopesOfModules.set(module, known);
  let result = known.get(address);
  if (!result) {
    const pc = address - module.bias;
    const { unit, scopes = [] } = module.code.scopes(pc) ?? {};
    result = (scopes.length > 0 ? scopes : [undefined])
      .map((routine) => new Scope(module, pc, routine, unit))
      .reverse();
    known.set(address, result);
  }
  return result;
}
