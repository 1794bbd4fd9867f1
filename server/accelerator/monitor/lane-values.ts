// What `monitor print` and `monitor find` collect, as plain data.
import type { Dim3, Wave } from '../../../plugins/api';
import { describeLane, hasLane } from '../model/coordinates';
import type { DeviceModel } from '../model/device-model';
import { isNumber, type NumberType } from '../model/expression/c-types';
import { AS_CONDITION, type Reading, type SourceFrame } from '../model/expression/lane-expression';
import { formatScalar, type Scalar } from '../model/expression/numbers';
import { formatter, scalar } from '../model/expression/terms';
import type { Lane } from '../model/lane';
import { LaneSet } from '../model/lane-set';
import { expressionOf, survey, type Work } from './survey';

/** Beyond this many, values are summed up and not listed. */
const MAX_DISTINCT_VALUES = 16;
const OUT_OF_SCOPE = 'not in scope';

/** A number is put into words only if it is shown, since that takes longer than reading it. */
type Value = string | { readonly number: Scalar; readonly type: NumberType };

const AS_VALUE: Reading<Value> = (term) => {
  const { type } = term;
  if (!isNumber(type)) return formatter(term);
  const { value } = scalar(term);
  return (site) => ({ number: value(site), type });
};

const textOf = (value: Value): string => (typeof value === 'string' ? value : formatScalar(value.number, value.type));
const isSwitchedOff = ({ isActive, wave, index }: Lane): boolean => !isActive && !hasLane(wave.atBarrier ?? 0n, index);

export interface Question {
  readonly text: string;
  readonly model: DeviceModel;
  readonly waves: readonly Wave[];
  readonly frame?: SourceFrame;
}

export interface Cell {
  readonly thread: Dim3;
  /** The value, or why there is none. */
  readonly text: string;
  readonly isMissing?: boolean;
  /** For a finite number. That of a 64-bit integer may be rounded. */
  readonly number?: number;
  readonly isSwitchedOff?: boolean;
}

/** One for each lane, so this is for a wave or a block. */
export function* cellsOf({ text, model, waves, frame }: Question): Work<Cell[]> {
  const cells: Cell[] = [];
  const add = (lane: Lane, rest: Omit<Cell, 'thread'>): void =>
    void cells.push({ thread: lane.threadIndex, isSwitchedOff: isSwitchedOff(lane) || undefined, ...rest });
  yield* survey(expressionOf(text, AS_VALUE), model, waves, frame, {
    value(lane, value) {
      const number = typeof value === 'string' ? Number.NaN : Number(value.number);
      add(lane, { text: textOf(value), number: Number.isFinite(number) ? number : undefined });
    },
    failure: (lane, why, isElsewhere) => add(lane, { text: isElsewhere ? OUT_OF_SCOPE : why, isMissing: true }),
  });
  return cells;
}

export interface Group {
  readonly label: string;
  readonly count: number;
  readonly lanes: readonly string[];
}

class Groups {
  private readonly sets = new Map<string, LaneSet>();

  get size(): number {
    return this.sets.size;
  }

  add(label: string, { wave, index }: Lane): void {
    const set = this.sets.get(label) ?? new LaneSet();
    if (set.count === 0) this.sets.set(label, set);
    set.add(wave, index);
  }

  /** A message may have an address in it, and then differ in each lane. */
  addFailure(lane: Lane, why: string, isElsewhere: boolean): void {
    const isListed = this.size < MAX_DISTINCT_VALUES || this.sets.has(why);
    this.add(isElsewhere ? OUT_OF_SCOPE : isListed ? why : 'other errors', lane);
  }

  list(): Group[] {
    return Array.from(this.sets, ([label, set]) => ({ label, count: set.count, lanes: set.lines() }));
  }
}

export interface Extreme {
  readonly text: string;
  /** The first that has it. */
  readonly lane: string;
}

export interface Summary {
  /** The lanes that have a value. */
  readonly count: number;
  /** Absent where there are too many. */
  readonly values?: readonly Group[];
  /** Of the finite numbers. */
  readonly least?: Extreme;
  readonly greatest?: Extreme;
  /** NaNs, infinities and lanes that are switched off. */
  readonly notable: readonly Group[];
  readonly missing: readonly Group[];
}

export function* summaryOf({ text, model, waves, frame }: Question): Work<Summary> {
  const [values, notable, missing] = [new Groups(), new Groups(), new Groups()];
  type Holder = { readonly value: Exclude<Value, string>; readonly lane: Lane };
  let [least, greatest]: [Holder?, Holder?] = [];
  let count = 0;
  let recent: { readonly value: Value; readonly text: string } | undefined;
  const labelOf = (value: Value): string => {
    const before = recent?.value;
    const isSame =
      typeof before === 'object' &&
      typeof value === 'object' &&
      Object.is(before.number, value.number) &&
      before.type === value.type;
    if (!recent || !isSame) recent = { value, text: textOf(value) };
    return recent.text;
  };
  yield* survey(expressionOf(text, AS_VALUE), model, waves, frame, {
    value(lane, value) {
      count++;
      if (values.size <= MAX_DISTINCT_VALUES) values.add(labelOf(value), lane);
      if (isSwitchedOff(lane)) notable.add('switched off', lane);
      if (typeof value === 'string') return;
      if (!Number.isFinite(Number(value.number))) return notable.add(textOf(value), lane);
      if (!least || value.number < least.value.number) least = { value, lane };
      if (!greatest || value.number > greatest.value.number) greatest = { value, lane };
    },
    failure: (...failure) => missing.addFailure(...failure),
  });
  const extreme = (holder?: Holder): Extreme | undefined =>
    holder && { text: textOf(holder.value), lane: describeLane(holder.lane.wave.blockIndex, holder.lane.threadIndex) };
  return {
    count,
    values: values.size <= MAX_DISTINCT_VALUES ? values.list() : undefined,
    least: extreme(least),
    greatest: extreme(greatest),
    notable: notable.list(),
    missing: missing.list(),
  };
}

export interface Finding {
  /** The lanes in which the expression has a value. */
  readonly tested: number;
  readonly count: number;
  readonly lanes: readonly string[];
  readonly first?: LaneSet['first'];
  readonly missing: readonly Group[];
}

export function* findingOf({ text, model, waves, frame }: Question): Work<Finding> {
  const [found, missing] = [new LaneSet(), new Groups()];
  let tested = 0;
  yield* survey(expressionOf(text, AS_CONDITION), model, waves, frame, {
    value(lane, holds) {
      tested++;
      if (holds) found.add(lane.wave, lane.index);
    },
    failure: (...failure) => missing.addFailure(...failure),
  });
  return { tested, count: found.count, lanes: found.lines(), first: found.first, missing: missing.list() };
}
