// A device module's debug information, as that of an x86-64 library at the module's load addresses.
import { AT, OP, TAG } from '../../../debuginfo/dwarf/constants';
import {
  attribute,
  codeRanges,
  type Entry,
  type Expression,
  type LineTable,
  type LocationEntry,
  newEntry,
  type Range,
  stringValue,
  type Value,
} from '../../../debuginfo/dwarf/model';
import { EVERYWHERE } from '../model/variables';
import { coordinateEntries } from './builtins';
import { FunctionSlots, type Scope, translateLocation } from './variable-locations';
import { FRAME_RECORD, needsFrame } from './windows';

/** Call sites describe arguments by device registers, and only serve to recover entry values. */
const DROPPED_TAGS: readonly number[] = [TAG.callSite, TAG.gnuCallSite];
const [IMPORTED_DECLARATION, IMPORTED_MODULE] = [0x08, 0x3a];
/** What every part of a module needs, whether or not anything refers to it. */
const REPEATED_TAGS: readonly number[] = [TAG.namespace, TAG.variable, IMPORTED_DECLARATION, IMPORTED_MODULE];
const NOWHERE: Value = { kind: 'expression', value: [] };
/** gdb shows no result of such a function. It would take registers that cannot be read for zeros. */
const NO_CALL: Value = { kind: 'constant', value: 3n, encoding: 1 };
const ARTIFICIAL = 0x34;

export interface ModuleContext extends Omit<Scope, 'slots'> {
  /** For an address of the file. Code that was discarded or not loaded is not. */
  isCode(address: bigint): boolean;
  locationsOf(variable: Entry): readonly LocationEntry[];
  /** For a function with this code, whose variables then need no locations but fixed ones. */
  neverHasFrame?(ranges: readonly Range[]): boolean;
  readonly isAddition?: boolean;
  losesResult?(subprogram: Entry): boolean;
}

/** Such as a member's offset. One that names the device's registers or addresses would mislead the client. */
function isPortable(expression: Expression): boolean {
  return (
    expression.length > 0 && expression.every(({ code }) => code !== OP.addr && code !== OP.xderef && code < OP.reg0)
  );
}

/** For a variable without a location a client looks for another of that name, and finds the host's copy. */
function mustNameLocation({ tag, attributes }: Entry): boolean {
  const isDefinedGlobal = attributes.has(AT.external) && !attributes.has(AT.declaration);
  return tag === TAG.variable && !attributes.has(AT.constValue) && (attributes.has(AT.location) || isDefinedGlobal);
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
  readonly slots = new Map<Entry, FunctionSlots>();
  private readonly copies = new Map<Entry, Entry>();
  /** For each entry of a function that has been left out, the way to put that function in. */
  private readonly omitted = new Map<Entry, () => void>();

  constructor(private readonly module: ModuleContext) {}

  translateUnit(unit: Entry): Entry {
    const copy = this.translate(unit, undefined);
    const isTaken = (name: string): boolean =>
      unit.children.some(
        (child) =>
          child.tag === TAG.variable &&
          child.attributes.has(AT.location) &&
          attribute(child, AT.name, 'string') === name,
      );
    copy.children.push(...coordinateEntries(isTaken));
    hideFromGlobals(copy);
    // With this producer gdb takes the end of a prologue from the line table, and does not decode the filler.
    const producer = attribute(unit, AT.producer, 'string') ?? '';
    if (!producer.startsWith('clang ')) copy.attributes.set(AT.producer, stringValue(`clang compatible: ${producer}`));
    return copy;
  }

  /** Other entries may refer to a function that has no code, or to its types and parameters. */
  restoreReferenced(): void {
    for (const original of this.copies.keys()) this.omitted.get(original)?.();
  }

  /** Under lazy loading most of a module's functions have no code yet, and an earlier part has brought its types. */
  private omits(original: Entry, parent: Entry): boolean {
    const ranges = original.tag === TAG.subprogram ? codeRanges(original) : [];
    const isKnown = this.module.isAddition && !REPEATED_TAGS.includes(original.tag);
    if (ranges.length === 0 ? !isKnown : ranges.some(({ start }) => this.module.isCode(start))) return false;
    let isRestored = false;
    const restore = (): void => {
      if (!isRestored) parent.children.push(this.translate(original, undefined));
      isRestored = true;
    };
    const note = (entry: Entry): void => {
      this.omitted.set(entry, restore);
      entry.children.forEach(note);
    };
    note(original);
    return true;
  }

  private copyOf(original: Entry): Entry {
    let copy = this.copies.get(original);
    if (!copy) {
      copy = newEntry(original.tag, []);
      this.copies.set(original, copy);
    }
    return copy;
  }

  translate(original: Entry, outer: FunctionSlots | undefined): Entry {
    const copy = this.copyOf(original);
    const ranges = codeRanges(original);
    const hasCode = ranges.some(({ start }) => this.module.isCode(start));
    let slots = outer;
    if (original.tag === TAG.subprogram) {
      slots = hasCode && !this.module.neverHasFrame?.(ranges) ? new FunctionSlots() : undefined;
      if (slots) this.slots.set(original, slots);
    }
    for (const [name, value] of original.attributes) {
      const isDiscarded = ranges.length > 0 && !hasCode && (value.kind === 'address' || value.kind === 'ranges');
      if (isDiscarded || name === AT.frameBase || name === AT.addressClass) continue;
      const translated = name === AT.location ? this.location(original, slots) : this.value(value);
      if (translated) copy.attributes.set(name, translated);
    }
    if (mustNameLocation(original) && !copy.attributes.has(AT.location)) copy.attributes.set(AT.location, NOWHERE);
    if (slots && slots !== outer) copy.attributes.set(AT.frameBase, { kind: 'expression', value: FRAME_RECORD });
    if (slots && slots !== outer && this.module.losesResult?.(original))
      copy.attributes.set(AT.callingConvention, NO_CALL);
    const mayOmit = original.tag === TAG.compileUnit || original.tag === TAG.namespace;
    copy.children = original.children
      .filter((child) => !DROPPED_TAGS.includes(child.tag) && !(mayOmit && this.omits(child, copy)))
      .map((child) => this.translate(child, slots));
    return copy;
  }

  private value(value: Value): Value | undefined {
    switch (value.kind) {
      case 'address':
        return { kind: 'address', value: value.value && value.value + this.module.bias };
      case 'reference':
        return { kind: 'reference', value: this.copyOf(value.value) };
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

  private location(variable: Entry, slots: FunctionSlots | undefined): Value | undefined {
    const { bias, staticAddress } = this.module;
    if (!slots && variable.attributes.get(AT.location)?.kind === 'locations') return undefined;
    const scope = { bias, staticAddress, slots };
    // A variable comes back to the same register many times, and then takes the same slot.
    const known = new Map<Expression, Expression>();
    const translate = (original: Expression): Expression => {
      const expression = known.get(original) ?? translateLocation(original, variable, scope);
      known.set(original, expression);
      return expression;
    };
    const translated = this.module
      .locationsOf(variable)
      .map(({ start, end, expression }) => ({ start, end, expression: translate(expression) }))
      .filter(({ expression }) => expression.length > 0);
    const [first] = translated;
    if (first?.end === EVERYWHERE.end) return { kind: 'expression', value: first.expression };
    return first && { kind: 'locations', value: this.placed(translated) };
  }

  private placed<T extends Range>(ranges: readonly T[]): T[] {
    const { bias } = this.module;
    const loaded = ranges.filter(({ start }) => this.module.isCode(start));
    return bias ? loaded.map((range) => ({ ...range, start: range.start + bias, end: range.end + bias })) : loaded;
  }

  private lines(table: LineTable): LineTable {
    const { bias } = this.module;
    const sequences = table.sequences
      .filter(({ rows: [first] }) => first && this.module.isCode(first.address))
      .map(({ rows, end }) => ({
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
  return translator.slots.get(subprogram);
}
