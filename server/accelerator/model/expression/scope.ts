// The names that code at one pc can see.
import { AT, TAG } from '../../../../debuginfo/dwarf/constants';
import { attribute, codeRanges, contains, type Entry } from '../../../../debuginfo/dwarf/model';
import type { LoadedModule } from '../loaded-module';
import { nameOf } from './c-types';

export const VARIABLES: readonly number[] = [TAG.variable, TAG.formalParameter];
const RECORDS: readonly number[] = [TAG.structureType, TAG.classType, TAG.unionType, TAG.enumerationType];
const TYPES: readonly number[] = [...RECORDS, TAG.typedef, TAG.baseType];

export interface Declaration {
  readonly entry: Entry;
  /** With its namespaces and classes, each after `::`. */
  readonly path: string;
  /** Of an enumerator. */
  readonly enumeration?: Entry;
}

type Names = ReadonlyMap<string, readonly Declaration[]>;

const originOf = (entry: Entry): Entry | undefined => attribute(entry, AT.abstractOrigin, 'reference');
const namesOfUnits = new WeakMap<Entry, Names>();

/** What `entries` declare, by the last part of each name. Functions and blocks keep theirs to themselves. */
function declarations(entries: readonly Entry[]): Names {
  const paths = new Map<Entry, Declaration>();
  const visit = (entry: Entry, outer: string, parent?: Entry): void => {
    const name = nameOf(entry);
    const path = name ? `${outer}::${name}` : outer;
    const isEnumerator = entry.tag === TAG.enumerator;
    const isStaticMember = entry.tag === TAG.member && entry.attributes.has(AT.declaration);
    if (name && (isEnumerator || isStaticMember || VARIABLES.includes(entry.tag) || TYPES.includes(entry.tag)))
      paths.set(entry, { entry, path, enumeration: isEnumerator ? parent : undefined });
    if (entry.tag !== TAG.namespace && !RECORDS.includes(entry.tag)) return;
    for (const child of entry.children) visit(child, path, entry);
  };
  for (const entry of entries) visit(entry, '');
  const names = new Map<string, Declaration[]>();
  for (const [entry, own] of paths) {
    // A definition stands outside the class or namespace that declares it.
    const { path } = paths.get(attribute(entry, AT.specification, 'reference') ?? entry) ?? own;
    names.set(nameOf(entry), [...(names.get(nameOf(entry)) ?? []), { ...own, path }]);
  }
  return names;
}

function namesOfUnit(unit: Entry): Names {
  const names = namesOfUnits.get(unit) ?? declarations(unit.children);
  namesOfUnits.set(unit, names);
  return names;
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
    private readonly unit?: Entry,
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

  local(name: string): Declaration[] {
    return this.find(this.blocks, name, (tag) => !TYPES.includes(tag));
  }

  /** The function's own file comes first. Several results are namesakes in different namespaces. */
  global(name: string): Declaration[] {
    return this.find(this.files(), name, (tag) => !TYPES.includes(tag));
  }

  type(name: string): Entry | undefined {
    return this.find([...this.blocks, ...this.files()], name, (tag) => TYPES.includes(tag))[0]?.entry;
  }

  private files(): Names[] {
    const others = this.module?.code.units().filter((unit) => unit !== this.unit) ?? [];
    return [...(this.unit ? [this.unit] : []), ...others].map(namesOfUnit);
  }

  private find(tables: readonly Names[], name: string, isWanted: (tag: number) => boolean): Declaration[] {
    const fits = ({ entry, path }: Declaration): boolean =>
      isWanted(entry.tag) && (name.startsWith('::') ? path === name : path.endsWith(`::${name}`));
    const isDefinition = ({ entry: { attributes } }: Declaration): boolean =>
      !attributes.has(AT.declaration) || attributes.has(AT.constValue);
    const matches = tables.map((table) => table.get(name.split('::').at(-1) ?? '')?.filter(fits) ?? []);
    const found = [...matches.map((each) => each.filter(isDefinition)), ...matches].find(({ length }) => length > 0);
    return found?.filter(({ path }, i) => found.findIndex((other) => other.path === path) === i) ?? [];
  }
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
