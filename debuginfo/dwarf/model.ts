// Debug information with the differences between DWARF versions taken out: no indexes, no offsets, absolute addresses,
// and files numbered from 1. The reader produces it and the writer takes it.
import { AT } from './constants';

export interface Operation {
  readonly code: number;
  /** A branch counts operations, not bytes. A type is the two operands of a `BaseType`, or none for a word. */
  readonly operands: readonly bigint[];
  readonly bytes?: Buffer;
}

export type Expression = readonly Operation[];

export interface Range {
  readonly start: bigint;
  readonly end: bigint;
}

export interface LocationEntry extends Range {
  readonly expression: Expression;
}

export interface LineRow {
  readonly address: bigint;
  readonly file: number;
  readonly line: number;
  readonly column: number;
  readonly discriminator: number;
  readonly isStatement: boolean;
  readonly endsPrologue: boolean;
  /** The sequence's last extended opcode of a vendor's so far, with its operands. It is not written. */
  readonly extension?: Buffer;
}

export interface LineSequence {
  /** The address of its first row. */
  readonly start: bigint;
  readonly end: bigint;
  /** In a large file they are decoded when they are first asked for. */
  readonly rows: readonly LineRow[];
}

export interface LineTable {
  /** Numbered from 1; 0 is the compilation directory. */
  readonly directories: readonly string[];
  readonly files: readonly { readonly name: string; readonly directory: number }[];
  readonly sequences: readonly LineSequence[];
}

export type Value =
  | { readonly kind: 'address'; readonly value: bigint }
  /** The sign of a constant of fixed size depends on what it describes, so the encoding is kept. */
  | { readonly kind: 'constant'; readonly value: bigint; readonly encoding: 1 | 2 | 4 | 8 | 'signed' | 'unsigned' }
  | { readonly kind: 'flag'; readonly value: boolean }
  | { readonly kind: 'string'; readonly value: string }
  | { readonly kind: 'block'; readonly value: Buffer }
  | { readonly kind: 'reference'; readonly value: Entry }
  | { readonly kind: 'expression'; readonly value: Expression }
  | { readonly kind: 'locations'; readonly value: readonly LocationEntry[] }
  | { readonly kind: 'ranges'; readonly value: readonly Range[] }
  | { readonly kind: 'lines'; readonly value: LineTable };

export interface Entry {
  readonly tag: number;
  readonly attributes: Map<number, Value>;
  children: Entry[];
  /** As it was read. Absent for a root, and for an entry that was made up. */
  readonly parent?: Entry;
  /** Its code, where that can be told without decoding its attributes. */
  peekAtCode?(): readonly Range[] | undefined;
  whenOpened?(mend: () => void): void;
}

/** Calls `mend` before anything within the entry is looked at, which in a large file may be never. Once for an entry. */
export function whenOpened(entry: Entry, mend: () => void): void {
  if (entry.whenOpened) entry.whenOpened(mend);
  else mend();
}

type ValueOf<K extends Value['kind']> = { [V in Value as V['kind']]: V['value'] }[K];

export function attribute<K extends Value['kind']>(entry: Entry, name: number, kind: K): ValueOf<K> | undefined {
  const value = entry.attributes.get(name);
  return value?.kind === kind ? (value.value as ValueOf<K>) : undefined;
}

export const MAX_ORIGIN_CHAIN = 8;

/** An attribute of the entry, or of the declaration or inline original that it stands for. */
export function inherited<K extends Value['kind']>(entry: Entry, name: number, kind: K): ValueOf<K> | undefined {
  let holder: Entry | undefined = entry;
  for (let hops = 0; holder && hops < MAX_ORIGIN_CHAIN; hops++) {
    if (holder.attributes.has(name)) return attribute(holder, name, kind);
    holder = attribute(holder, AT.abstractOrigin, 'reference') ?? attribute(holder, AT.specification, 'reference');
  }
  return undefined;
}

export const nameOf = (entry: Entry): string => inherited(entry, AT.name, 'string') ?? '';

const NO_RANGES: readonly Range[] = [];

export function codeRanges(entry: Entry): readonly Range[] {
  const ranges = entry.peekAtCode?.() ?? attribute(entry, AT.ranges, 'ranges');
  if (ranges) return ranges;
  const start = attribute(entry, AT.lowPc, 'address');
  const end = start === undefined ? undefined : attribute(entry, AT.highPc, 'address');
  return start !== undefined && end !== undefined ? [{ start, end }] : NO_RANGES;
}

export function contains(range: Range, address: bigint): boolean {
  return address >= range.start && address < range.end;
}

export function operation(code: number, ...operands: (number | bigint)[]): Operation {
  for (let i = 0; i < operands.length; i++) operands[i] = BigInt(operands[i] as number | bigint);
  return { code, operands: operands as bigint[] };
}

export function newEntry(tag: number, attributes: [number, Value][], children: Entry[] = []): Entry {
  return { tag, attributes: new Map(attributes), children };
}

export const stringValue = (value: string): Value => ({ kind: 'string', value });
export const constantValue = (value: number): Value => ({
  kind: 'constant',
  value: BigInt(value),
  encoding: 'unsigned',
});
