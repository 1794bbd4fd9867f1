// gdb's `.gdb_index`. With one, gdb reads no DWARF until it needs a unit.
import { ByteWriter } from './byte-writer';
import type { Range } from './dwarf/model';

const VERSION = 8;
const HEADER_SIZE = 24;
const [UNIT_SIZE, RANGE_SIZE, SLOT_SIZE] = [16, 20, 8];
const KINDS = { types: 1, variables: 2, functions: 3, others: 4 } as const;
const KIND_SHIFT = 28;
const IS_STATIC = 2 ** 31;

/** `others` are namespaces. Enumerators count as variables. */
export type UnitNames = { readonly [Kind in keyof typeof KINDS]?: ReadonlySet<string> };

export interface IndexedUnit {
  /** In .debug_info, where it follows the unit before. */
  readonly size: number;
  readonly code: readonly Range[];
  readonly names: UnitNames;
}

function hashOf(name: string): number {
  let hash = 0;
  const bytes = Buffer.from(name.toLowerCase());
  for (let i = 0; i < bytes.length; i++) hash = (Math.imul(hash, 67) + (bytes[i] as number) - 113) | 0;
  return hash >>> 0;
}

/** A list of units, each with a kind. Names that are in the same units share one. */
class UnitList {
  /** Among the constants. */
  offset?: number;
  private longer?: UnitList;

  constructor(readonly words: readonly number[]) {}

  /** All that add one word do so before any adds the next. */
  with(word: number): UnitList {
    if (this.longer?.words.at(-1) !== word) this.longer = new UnitList([...this.words, word]);
    return this.longer;
  }
}

/** What comes before the name's last `::` outside brackets. */
function scopeOf(name: string): string | undefined {
  // An operator's brackets do not pair.
  const operator = name.lastIndexOf('::operator');
  for (let at = operator < 0 ? name.length - 1 : operator + 1, depth = 0; at > 1; at--) {
    const character = name[at];
    if (character === '>' || character === ')') depth++;
    else if (character === '<' || character === '(') depth--;
    else if (character === ':' && depth === 0 && name[at - 1] === ':') return name.slice(0, at - 1);
  }
  return undefined;
}

/** gdb 17 and later find a name by its scopes only if those are in the index too. */
function withScopes(names: UnitNames, known: Map<string, string | undefined>): UnitNames {
  const outer = (name: string): string | undefined => {
    if (!known.has(name)) known.set(name, scopeOf(name));
    return known.get(name);
  };
  const others = new Set(names.others);
  for (const name of [...(names.functions ?? []), ...(names.variables ?? [])]) {
    for (let scope = outer(name); scope && !others.has(scope); scope = outer(scope)) others.add(scope);
  }
  return { ...names, others };
}

function listsByName(units: readonly IndexedUnit[]): Map<string, UnitList> {
  const [lists, empty] = [new Map<string, UnitList>(), new UnitList([])];
  // Units share most of a library's names, which are long.
  const scopes = new Map<string, string | undefined>();
  for (const [i, names] of units.map((unit) => withScopes(unit.names, scopes)).entries()) {
    for (const [kind, number] of Object.entries(KINDS)) {
      const word = (number << KIND_SHIFT) | i;
      for (const name of names[kind as keyof UnitNames] ?? []) lists.set(name, (lists.get(name) ?? empty).with(word));
    }
  }
  return lists;
}

export function writeGdbIndex(units: readonly IndexedUnit[]): Buffer {
  const lists = listsByName(units);
  const constants = new ByteWriter();
  for (const list of lists.values()) {
    if (list.offset !== undefined) continue;
    list.offset = constants.length;
    constants.integer(2 * list.words.length, 4);
    // Which of its two tables gdb puts a name in depends on the language. A word too many costs nothing.
    for (const word of list.words) constants.integer(word, 4).integer(word + IS_STATIC, 4);
  }
  const slotCount = 2 ** Math.ceil(Math.log2(1.25 * lists.size + 1));
  const slots = Buffer.alloc(SLOT_SIZE * slotCount);
  for (const [name, { offset = 0 }] of lists) {
    const hash = hashOf(name);
    let slot = hash % slotCount;
    while (slots.readUInt32LE(SLOT_SIZE * slot)) slot = (slot + (((17 * hash) % slotCount) | 1)) % slotCount;
    slots.writeUInt32LE(offset, slots.writeUInt32LE(constants.length, SLOT_SIZE * slot));
    constants.string(name);
  }
  const rangesAt = HEADER_SIZE + UNIT_SIZE * units.length;
  const slotsAt = units.reduce((at, { code }) => at + RANGE_SIZE * code.length, rangesAt);
  const out = new ByteWriter();
  // The offsets are those of the units, type units, ranges, slots and constants.
  for (const word of [VERSION, HEADER_SIZE, rangesAt, rangesAt, slotsAt, slotsAt + slots.length]) out.integer(word, 4);
  let unitAt = 0;
  for (const { size } of units) {
    out.integer(unitAt, 8).integer(size, 8);
    unitAt += size;
  }
  for (const [i, { code }] of units.entries())
    for (const { start, end } of code) out.integer(start, 8).integer(end, 8).integer(i, 4);
  return out.bytes(slots).bytes(constants.finish()).finish();
}
