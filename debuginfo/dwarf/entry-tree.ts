// Where the entries of one unit of .debug_info are, and how they nest. Finding that makes no object for an entry.
import type { ByteReader } from '../byte-reader';
import { FormatError } from '../errors';
import { countLeading } from '../range-table';
import { type Layout, layoutOf, skipAttributes } from './entry-layout';
import type { Encoding } from './unit';
import type { Abbreviation } from './unit-header';

export const MAX_ENTRY_DEPTH = 512;

/** Entries are numbered in the order of the section. The root is 0. */
export class EntryTree {
  /** In the section. */
  readonly offsets: number[] = [];
  readonly parents: number[] = [];
  /** By the code of their abbreviation. */
  readonly layouts = new Map<number, Layout>();
  /** The number that follows the entry's last descendant. */
  private readonly ends: number[] = [];

  constructor(body: ByteReader, abbreviations: ReadonlyMap<number, Abbreviation>, encoding: Encoding) {
    const { offsets, parents, layouts, ends } = this;
    const open: number[] = [];
    do {
      const offset = body.position;
      const code = body.uleb();
      if (code === 0) {
        if (open.length > 0) ends[open.pop() as number] = offsets.length;
        continue;
      }
      const layout = layouts.get(code) ?? this.addLayout(code, abbreviations.get(code), encoding);
      skipAttributes(body, layout.steps, encoding);
      parents.push(open.length > 0 ? (open[open.length - 1] as number) : -1);
      ends.push(offsets.push(offset));
      if (layout.hasChildren && open.push(offsets.length - 1) > MAX_ENTRY_DEPTH) {
        throw new FormatError(`debug information is nested more than ${MAX_ENTRY_DEPTH} deep`);
      }
    } while (open.length > 0 && !body.atEnd);
    for (const unclosed of open) ends[unclosed] = offsets.length;
  }

  childrenOf(number: number): number[] {
    const { ends } = this;
    const children: number[] = [];
    for (let child = number + 1; child < (ends[number] as number); child = ends[child] as number) children.push(child);
    return children;
  }

  /** Undefined unless an entry starts there. */
  numberAt(offset: number): number | undefined {
    const { offsets } = this;
    const number = countLeading(offsets.length, (i) => (offsets[i] as number) < offset);
    return offsets[number] === offset ? number : undefined;
  }

  private addLayout(code: number, abbreviation: Abbreviation | undefined, encoding: Encoding): Layout {
    if (!abbreviation) throw new FormatError(`unknown abbreviation ${code} in .debug_info`);
    const layout = layoutOf(abbreviation, encoding);
    this.layouts.set(code, layout);
    return layout;
  }
}
