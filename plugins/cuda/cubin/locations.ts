// Turns nvcc's variable locations, which name PTX registers and address classes, into standard DWARF.
import { AT, OP } from '../../../debuginfo/dwarf/constants';
import {
  attribute,
  type Entry,
  type Expression,
  inherited,
  type LocationEntry,
  type Operation,
  operation,
  type Range,
} from '../../../debuginfo/dwarf/model';
import { isPointer, sizeOf, typeOf } from '../../../debuginfo/dwarf/types';
import { ADDRESS_CLASS, dwarfNumber, INSTRUCTION_SIZE, isPreserved, registerOfDwarf } from '../machine';
import { type FunctionRegisters, PLACE, ptxName, type Residence } from './register-map';

const WORD = 4;
const MAX_WORDS = 4;

export interface FunctionScope extends Range {
  readonly registers: FunctionRegisters;
  /** The part of the function in which the variables at hand can be named. */
  readonly visible: Range;
}

/** The PTX registers of one location, at some pc. */
interface Finder {
  /** Where one word is. Undefined where it is nowhere. */
  place(name: string, word: number): number | undefined;
  source(name: string): RegisterSource;
}

/** All that is known of one PTX register. Offsets count from `functionStart`. */
interface RegisterSource {
  readonly functionStart: bigint;
  readonly residences: readonly Residence[];
}

/** The last operation of a value that lies in these words of a PTX register. */
interface Traceable extends Operation {
  readonly origin?: { readonly source: RegisterSource; readonly words: readonly number[] };
}

const SINGLE_WORDS = [[0], [1], [2], [3]];
const BOTH_WORDS = [0, 1];

const literal = (value: number | bigint): Operation => operation(OP.constu, value);
const inSpace = (space: bigint): Expression => [literal(space), operation(OP.swap), operation(OP.xderef)];
const ptxOperand = ({ code, operands }: Operation): string | undefined =>
  code === OP.regx || code === OP.bregx ? ptxName(operands[0] ?? 0n) : undefined;

/** Empty for a kind of place that we do not know. */
function wordLocation(place: number | undefined): Expression {
  if (place === undefined) return [];
  if (registerOfDwarf(place)) return [operation(OP.regx, place)];
  const [kind, n] = [place >>> 24, place & 0xffffff];
  if (kind === PLACE.local) return [literal(n), ...inSpace(ADDRESS_CLASS.local)];
  if (kind === PLACE.spilled) {
    const base = dwarfNumber({ file: 'R', index: n >> 16 });
    return [operation(OP.bregx, base, n & 0xffff), ...inSpace(ADDRESS_CLASS.local)];
  }
  if (kind !== PLACE.half && kind !== PLACE.uniformHalf) return [];
  const whole = dwarfNumber({ file: kind === PLACE.half ? 'R' : 'UR', index: n >> 1 });
  return n % 2 === 0
    ? [operation(OP.regx, whole)]
    : [operation(OP.bregx, whole, 0), literal(16), operation(OP.shr), operation(OP.stackValue)];
}

/** Leaves the word itself on the stack. */
function wordValue(place: number | undefined): Expression {
  const location = wordLocation(place);
  const last = location.at(-1);
  if (last?.code === OP.regx) return [operation(OP.bregx, last.operands[0] ?? 0n, 0)];
  if (last?.code === OP.stackValue) return location.slice(0, -1);
  return last ? [...location, literal(0xffffffff), operation(OP.and)] : [];
}

function traceable(expression: Expression, source: RegisterSource, words: readonly number[]): Expression {
  const last = expression.at(-1);
  return last ? [...expression.slice(0, -1), { ...last, origin: { source, words } } as Traceable] : expression;
}

function wordOf(name: string, word: number, find: Finder): Expression {
  return traceable(wordLocation(find.place(name, word)), find.source(name), SINGLE_WORDS[word] ?? []);
}

const isWide = (name: string): boolean => /^%(rd|SP)/.test(name);

function registerValue(name: string, find: Finder): Expression {
  const [low, high] = [wordValue(find.place(name, 0)), wordValue(find.place(name, 1))];
  if (!isWide(name)) return low;
  return low.length > 0 && high.length > 0 ? [...low, ...high, literal(32), operation(OP.shl), operation(OP.or)] : [];
}

function inPieces(name: string, size: number, find: Finder): Expression {
  return Array.from({ length: Math.min(Math.ceil(size / WORD), MAX_WORDS) }, (_, word) => [
    ...wordOf(name, word, find),
    operation(OP.piece, Math.min(WORD, size - word * WORD)),
  ]).flat();
}

function wholeVariable(name: string, variable: Entry, find: Finder): Expression {
  const type = typeOf(variable);
  if (isPointer(type)) {
    // In one piece, so that the server can show a pointer into local or shared memory as this lane's.
    const value = registerValue(name, find);
    const location = value.length > 0 ? [...value, operation(OP.stackValue)] : [];
    return isWide(name) ? traceable(location, find.source(name), BOTH_WORDS) : location;
  }
  return sizeOf(type) <= WORD ? wordOf(name, 0, find) : inPieces(name, sizeOf(type), find);
}

/** Empty where the variable is nowhere. */
function onHardware(expression: Expression, variable: Entry, find: Finder): Expression {
  const result: Operation[] = [];
  for (let i = 0; i < expression.length; i++) {
    const [current, next] = [expression[i] as Operation, expression[i + 1]];
    const name = ptxOperand(current);
    if (!name) result.push(current);
    else if (current.code === OP.bregx) {
      const base = registerValue(name, find);
      if (base.length === 0) return [];
      result.push(...base, operation(OP.consts, current.operands[1] ?? 0n), operation(OP.plus));
    } else if (next?.code === OP.piece) {
      result.push(...inPieces(name, Number(next.operands[0]), find));
      i++;
    } else if (expression.length === 1) result.push(...wholeVariable(name, variable, find));
    else return [];
  }
  return result.every(({ code }) => code === OP.piece) ? [] : result;
}

/** A copy is stale at the instruction that writes it, and only some registers survive a call. */
function merit({ start, place }: Residence, offset: number): number {
  return 2 * Number(start < offset) + Number(isPreserved(place));
}

/** For `Conventions.copiesAt`. */
export function copiesAt({ origin }: Traceable, pc: bigint): Expression[] | undefined {
  if (!origin) return undefined;
  const { source, words } = origin;
  // A caller's pc lies inside its call.
  const offset = Number(pc - source.functionStart) & -INSTRUCTION_SIZE;
  const current = source.residences
    .filter(
      ({ start, end, startsWithWrite }) => offset < end && (start < offset || (start === offset && !startsWithWrite)),
    )
    .sort((a, b) => merit(b, offset) - merit(a, offset));
  const places = words.map((word) => [
    ...new Set(current.filter((each) => each.word === word).map(({ place }) => place)),
  ]);
  if (places.some(({ length }) => length === 0)) return [];
  return Array.from({ length: Math.max(...places.map(({ length }) => length)) }, (_, copy) => {
    const parts = places.map((all) => wordLocation(all[copy] ?? all[0]));
    return parts.length === 1 ? parts.flat() : parts.flatMap((part) => [...part, operation(OP.piece, WORD)]);
  });
}

/** Follows one PTX register along the function, for offsets that only grow. */
class Tracker {
  private readonly waiting: Residence[];
  private current: Residence[] = [];

  constructor(residences: readonly Residence[]) {
    this.waiting = residences.toSorted((a, b) => a.start - b.start).reverse();
  }

  /** The best place of each word. */
  placesAt(offset: number): (number | undefined)[] {
    const { waiting } = this;
    while ((waiting.at(-1)?.start ?? Number.POSITIVE_INFINITY) <= offset) this.current.push(waiting.pop() as Residence);
    this.current = this.current.filter(({ end }) => offset < end);
    const best: Residence[] = [];
    for (const each of this.current) {
      const rival = best[each.word];
      if (!rival || merit(each, offset) > merit(rival, offset)) best[each.word] = each;
    }
    return best.map(({ place }) => place);
  }
}

/** Cuts the range wherever one of its PTX registers moves. Pieces in the same places share one expression. */
function followRegisters(location: LocationEntry, variable: Entry, scope: FunctionScope): LocationEntry[] {
  const names = location.expression.flatMap((each) => ptxOperand(each) ?? []);
  const residences = names.map((name) => scope.registers(name));
  const offset = (address: bigint): number => Number(address - scope.start);
  const from = Math.max(offset(location.start), offset(scope.visible.start));
  const to = Math.min(offset(location.end), offset(scope.visible.end));
  const moves = [from];
  for (const each of residences) {
    for (const { start, end } of each) {
      if (start >= to || end <= from) continue;
      if (start > from) moves.push(start);
      if (start + INSTRUCTION_SIZE > from && start + INSTRUCTION_SIZE < to) moves.push(start + INSTRUCTION_SIZE);
      if (end < to) moves.push(end);
    }
  }
  const cuts =
    from < to
      ? Float64Array.from(moves)
          .sort()
          .filter((at, i, all) => at !== all[i - 1])
      : [];
  const trackers = residences.map((each) => new Tracker(each.filter(({ start, end }) => start < to && end > from)));
  const sources = residences.map((each): RegisterSource => ({ functionStart: scope.start, residences: each }));
  const source = (name: string): RegisterSource => sources[names.indexOf(name)] as RegisterSource;
  const expressions = new Map<string, Expression>();
  const entries: LocationEntry[] = [];
  let open: { readonly start: number; readonly expression: Expression } | undefined;
  const close = (end: number): void => {
    if (!open?.expression.length) return;
    entries.push({
      start: scope.start + BigInt(open.start),
      end: scope.start + BigInt(end),
      expression: open.expression,
    });
  };
  for (const start of cuts) {
    const places = trackers.map((tracker) => tracker.placesAt(start));
    const key = places.join(';');
    const expression =
      expressions.get(key) ??
      onHardware(location.expression, variable, { source, place: (name, word) => places[names.indexOf(name)]?.[word] });
    expressions.set(key, expression);
    if (expression === open?.expression) continue;
    close(start);
    open = { start, expression };
  }
  close(to);
  return entries;
}

function inAddressClass(expression: Expression, variable: Entry): Expression {
  const addressClass = inherited(variable, AT.addressClass, 'constant');
  const space = Object.values(ADDRESS_CLASS).find((each) => each === addressClass);
  const notMemory: readonly number[] = [OP.regx, OP.piece, OP.stackValue, OP.implicitValue, OP.xderef];
  const last = expression.at(-1);
  return space && last && !notMemory.includes(last.code) ? [...expression, ...inSpace(space)] : expression;
}

/** Rewrites the entry's location in place. `scope` is absent outside functions, and in those that are not loaded. */
export function standardizeLocation(variable: Entry, scope: FunctionScope | undefined): void {
  const only = attribute(variable, AT.location, 'expression');
  if (only && !only.some(ptxOperand)) {
    variable.attributes.set(AT.location, { kind: 'expression', value: inAddressClass(only, variable) });
    return;
  }
  if (!scope) return void variable.attributes.delete(AT.location);
  const original = variable.attributes.get(AT.location);
  let entries: LocationEntry[] | undefined;
  // This is most of the work of reading a cubin, and in a dump few functions need it.
  variable.attributes.set(AT.location, {
    kind: 'locations',
    get value() {
      const listed = original?.kind === 'locations' ? original.value : only ? [{ ...scope, expression: only }] : [];
      entries ??= listed.flatMap(({ start, end, expression }) =>
        followRegisters({ start, end, expression: inAddressClass(expression, variable) }, variable, scope),
      );
      return entries;
    },
  });
}
