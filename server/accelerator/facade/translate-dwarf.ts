// A device module's debug information, as that of an x86-64 library at the module's load addresses.
import { AT, OP, TAG, UNTYPED_VARIABLE } from '../../../debuginfo/dwarf/constants';
import {
  attribute,
  codeRanges,
  type Entry,
  type Expression,
  type LineTable,
  type LocationEntry,
  newEntry,
  operation,
  type Range,
  stringValue,
  type Value,
} from '../../../debuginfo/dwarf/model';
import { FormatError } from '../../../debuginfo/errors';
import { EVERYWHERE } from '../model/variables';
import { coordinateEntries } from './builtins';
import { FunctionSlots, type Scope, translateLocation } from './variable-locations';
import { FRAME_RECORD, needsFrame } from './windows';

/** Call sites describe arguments by device registers, and only serve to recover entry values. */
const DROPPED_TAGS: readonly number[] = [TAG.callSite, TAG.gnuCallSite];
const [IMPORTED_DECLARATION, IMPORTED_MODULE] = [0x08, 0x3a];
/** What every part of a module needs, whether or not anything refers to it. With only lines, a lane may be in any part. */
const SCOPE_TAGS: readonly number[] = [TAG.namespace, IMPORTED_DECLARATION, IMPORTED_MODULE, UNTYPED_VARIABLE];
/** gdb aborts at one of these within a unit. */
const UNIT_TAGS: readonly number[] = [TAG.compileUnit, TAG.partialUnit, TAG.typeUnit];
const FRAME_BASE: Value = { kind: 'expression', value: FRAME_RECORD };
const NOWHERE: Value = { kind: 'expression', value: [] };
/** For a variable that would be in a frame's record, if a lane were there. It cannot be read, and is not optimized out. */
const IN_NO_FRAME: Value = { kind: 'expression', value: [operation(OP.lit0), operation(OP.deref)] };
/** gdb shows no result of such a function. It would take registers that cannot be read for zeros. */
const NO_CALL: Value = { kind: 'constant', value: 3n, encoding: 1 };
const ARTIFICIAL = 0x34;

export interface ModuleContext extends Omit<Scope, 'slots'> {
  /** For an address of the file. Code that was discarded or not loaded is not. */
  isCode(address: bigint): boolean;
  locationsOf(variable: Entry): readonly LocationEntry[];
  /** For a function with this code, whose variables then need no locations but fixed ones. */
  neverHasFrame?(ranges: readonly Range[]): boolean;
  /** Another part of the module brings them, so this has only those that its code refers to. */
  readonly omitsTypes?: boolean;
  readonly omitsVariables?: boolean;
  losesResult?(subprogram: Entry): boolean;
}

/** Such as a member's offset. One that names the device's registers or addresses would mislead the client. */
function isPortable(expression: Expression): boolean {
  return (
    expression.length > 0 && expression.every(({ code }) => code !== OP.addr && code !== OP.xderef && code < OP.reg0)
  );
}

const isEmpty = (location: Value): boolean => location.kind === 'expression' && location.value.length === 0;

/** For a variable without a location a client looks for another of that name, and finds the host's copy. */
function mustNameLocation({ attributes }: Entry): boolean {
  const isDefinedGlobal = attributes.has(AT.external) && !attributes.has(AT.declaration);
  return !attributes.has(AT.constValue) && (attributes.has(AT.location) || isDefinedGlobal);
}

/** gdb's DAP mode reads a file's variables without a frame, and lists none if one fails. It skips artificial ones. */
function hideFromGlobals(scope: Entry): void {
  for (const child of scope.children) {
    if (child.tag === TAG.namespace) hideFromGlobals(child);
    if (needsFrame(attribute(child, AT.location, 'expression') ?? []))
      child.attributes.set(ARTIFICIAL, { kind: 'flag', value: true });
  }
}

class Translator {
  /** Those of the function that was finished last. */
  slots?: FunctionSlots;
  private readonly copies = new Map<Entry, Value & { kind: 'reference' }>();
  /** Entries that were referred to before they were translated, each with the copy of the unit that did so. */
  private readonly referenced: (readonly [Entry, Entry])[] = [];
  private readonly omitted = new Set<Entry>();
  /** The function that is being translated has code, and will never have a frame. */
  private isIdle = false;
  private unit = newEntry(TAG.compileUnit, []);

  private readonly isLoaded = ({ start }: Range): boolean => this.module.isCode(start);

  constructor(private readonly module: ModuleContext) {}

  translateUnit(unit: Entry): Entry {
    if (!UNIT_TAGS.includes(unit.tag)) throw new FormatError('a unit starts with another kind of entry');
    this.unit = this.copyOf(unit);
    const copy = this.translate(unit, undefined);
    const isTaken = (name: string): boolean =>
      unit.children.some(
        (child) =>
          child.tag === TAG.variable &&
          child.attributes.has(AT.location) &&
          attribute(child, AT.name, 'string') === name,
      );
    if (!this.module.omitsVariables) copy.children.push(...coordinateEntries(isTaken));
    hideFromGlobals(copy);
    // With this producer gdb takes the end of a prologue from the line table, and does not decode the filler.
    const producer = attribute(unit, AT.producer, 'string') ?? '';
    if (!producer.startsWith('clang ')) copy.attributes.set(AT.producer, stringValue(`clang compatible: ${producer}`));
    return copy;
  }

  /** Other entries may refer to what has been left out, or to an entry that a plugin has made up and put in no unit. */
  restoreReferenced(): void {
    for (const [original, unit] of this.referenced) {
      this.unit = unit;
      let outer: Entry | undefined = original;
      while (outer && !this.omitted.has(outer)) outer = outer.parent;
      if (outer?.parent) {
        this.omitted.delete(outer);
        this.copyOf(outer.parent).children.push(this.translate(outer, undefined));
      } else if (!original.parent && this.copyOf(original).attributes.size === 0) {
        unit.children.push(this.translate(original, undefined));
      }
    }
  }

  /** Under lazy loading most of a module's functions have no code yet, and an earlier part has brought its types. */
  private omits(original: Entry): boolean {
    const { tag, parent } = original;
    const { omitsTypes, omitsVariables } = this.module;
    const isOmitted =
      tag === TAG.subprogram
        ? !codeRanges(original).some(this.isLoaded)
        : tag === TAG.variable
          ? omitsVariables
          : omitsTypes && !SCOPE_TAGS.includes(tag);
    if (isOmitted && parent) this.omitted.add(original);
    return isOmitted === true;
  }

  private referenceTo(original: Entry): Value & { kind: 'reference' } {
    let reference = this.copies.get(original);
    if (!reference) {
      reference = { kind: 'reference', value: { tag: original.tag, attributes: new Map(), children: [] } };
      this.copies.set(original, reference);
    }
    return reference;
  }

  private copyOf(original: Entry): Entry {
    return this.referenceTo(original).value;
  }

  translate(original: Entry, outer: FunctionSlots | undefined): Entry {
    const copy = this.copyOf(original);
    const { tag, children } = original;
    const { attributes } = copy;
    const ranges = codeRanges(original);
    const hasCode = ranges.length > 0 && ranges.some(this.isLoaded);
    let slots = outer;
    const wasIdle = this.isIdle;
    if (tag === TAG.subprogram) {
      this.isIdle = hasCode && (this.module.neverHasFrame?.(ranges) ?? false);
      slots = hasCode && !this.isIdle ? new FunctionSlots() : undefined;
    }
    original.attributes.forEach((value, name) => {
      const isDiscarded = ranges.length > 0 && !hasCode && (value.kind === 'address' || value.kind === 'ranges');
      if (isDiscarded || name === AT.frameBase || name === AT.addressClass) return;
      const translated = name === AT.location ? this.location(original, value, slots) : this.value(value);
      if (translated) attributes.set(name, translated);
      else if (name === AT.location && this.isIdle && !isEmpty(value)) attributes.set(name, IN_NO_FRAME);
    });
    if (tag === TAG.variable && !attributes.has(AT.location) && mustNameLocation(original))
      attributes.set(AT.location, NOWHERE);
    if (slots && slots !== outer) attributes.set(AT.frameBase, FRAME_BASE);
    if (slots && slots !== outer && this.module.losesResult?.(original)) attributes.set(AT.callingConvention, NO_CALL);
    const mayOmit = tag === TAG.compileUnit || tag === TAG.namespace;
    for (let i = 0; i < children.length; i++) {
      const child = children[i] as Entry;
      if (UNIT_TAGS.includes(child.tag)) throw new FormatError('a unit lies within another');
      if (!DROPPED_TAGS.includes(child.tag) && !(mayOmit && this.omits(child)))
        copy.children.push(this.translate(child, slots));
    }
    if (tag === TAG.subprogram) this.slots = slots;
    this.isIdle = wasIdle;
    return copy;
  }

  private value(value: Value): Value | undefined {
    switch (value.kind) {
      case 'address':
        return value.value && this.module.bias ? { kind: 'address', value: value.value + this.module.bias } : value;
      case 'reference':
        if (!this.copies.has(value.value)) this.referenced.push([value.value, this.unit]);
        return this.referenceTo(value.value);
      case 'ranges':
        return { kind: 'ranges', value: this.placed(value.value) };
      case 'lines':
        return { kind: 'lines', value: this.lines(value.value) };
      case 'expression':
        return isPortable(value.value) ? value : undefined;
      case 'locations':
        return undefined;
      default:
        return value;
    }
  }

  private location(variable: Entry, original: Value, slots: FunctionSlots | undefined): Value | undefined {
    const { bias, staticAddress } = this.module;
    if (!slots && original.kind === 'locations') return undefined;
    const scope = { bias, staticAddress, slots };
    const locations = this.module.locationsOf(variable);
    // A variable comes back to the same register many times, and then takes the same slot.
    const known = locations.length > 1 ? new Map<Expression, Expression>() : undefined;
    const translated: LocationEntry[] = [];
    for (let i = 0; i < locations.length; i++) {
      const { start, end, expression: own } = locations[i] as LocationEntry;
      const expression = known?.get(own) ?? translateLocation(own, variable, scope);
      known?.set(own, expression);
      if (expression.length > 0) translated.push({ start, end, expression });
    }
    const first = translated[0];
    if (first?.end === EVERYWHERE.end) return { kind: 'expression', value: first.expression };
    return first && { kind: 'locations', value: this.placed(translated) };
  }

  private placed<T extends Range>(ranges: readonly T[]): T[] {
    const { bias } = this.module;
    const loaded = ranges.filter(this.isLoaded);
    return bias ? loaded.map((range) => ({ ...range, start: range.start + bias, end: range.end + bias })) : loaded;
  }

  private lines(table: LineTable): LineTable {
    const { bias } = this.module;
    const sequences = table.sequences.filter(this.isLoaded).map(({ rows, start, end }) => ({
      start: start + bias,
      rows: bias ? rows.map((row) => ({ ...row, address: row.address + bias })) : rows,
      end: end + bias,
    }));
    return { ...table, sequences };
  }
}

export function translateDwarf(units: readonly Entry[], module: ModuleContext): Entry[] {
  const translator = new Translator(module);
  const translated = units.map((unit) => translator.translateUnit(unit));
  translator.restoreReferenced();
  return translated;
}

/** The slots that `translateDwarf` gives the function. They are worked out again for the few that lanes stop in. */
export function slotsOf(subprogram: Entry, module: ModuleContext): FunctionSlots | undefined {
  const translator = new Translator(module);
  translator.translate(subprogram, undefined);
  return translator.slots;
}
