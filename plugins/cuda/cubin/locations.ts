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
  type Value,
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

function remembering<Key, Result>(find: (key: Key) => Result): (key: Key) => Result {
  const known = new Map<Key, Result>();
  return (key) => {
    if (!known.has(key)) known.set(key, find(key));
    return known.get(key) as Result;
  };
}

const inSpace = remembering((space: bigint): Expression => [literal(space), operation(OP.swap), operation(OP.xderef)]);

/** Every function numbers its registers from 1, so there are few names. */
const nameOfNumber = remembering(ptxName);

function ptxOperand({ code, operands }: Operation): string | undefined {
  return code === OP.regx || code === OP.bregx ? nameOfNumber(operands[0] ?? 0n) : undefined;
}

const ptxNames = (expression: Expression): string[] => expression.map(ptxOperand).filter((name) => name !== undefined);

/** Empty for a kind of place that we do not know. */
function findWordLocation(place: number | undefined): Expression {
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

const wordLocation = remembering(findWordLocation);

/** Leaves the word itself on the stack. */
function findWordValue(place: number | undefined): Expression {
  const location = wordLocation(place);
  const last = location.at(-1);
  if (last?.code === OP.regx) return [operation(OP.bregx, last.operands[0] ?? 0n, 0)];
  if (last?.code === OP.stackValue) return location.slice(0, -1);
  return last ? [...location, literal(0xffffffff), operation(OP.and)] : [];
}

const wordValue = remembering(findWordValue);

function traceable(expression: Expression, source: RegisterSource, words: readonly number[]): Expression {
  if (expression.length === 0) return expression;
  const copy: Traceable[] = expression.slice();
  const { code, operands } = copy.pop() as Operation;
  copy.push({ code, operands, origin: { source, words } });
  return copy;
}

function wordOf(name: string, word: number, find: Finder): Expression {
  return traceable(wordLocation(find.place(name, word)), find.source(name), SINGLE_WORDS[word] ?? []);
}

const isWide = (name: string): boolean => name.startsWith('%rd') || name.startsWith('%SP');
const JOIN_WORDS = [literal(32), operation(OP.shl), operation(OP.or)];
const STACK_VALUE = operation(OP.stackValue);

function registerValue(name: string, find: Finder): Expression {
  const low = wordValue(find.place(name, 0));
  if (!isWide(name)) return low;
  const high = wordValue(find.place(name, 1));
  return low.length > 0 && high.length > 0 ? low.concat(high, JOIN_WORDS) : [];
}

function inPieces(name: string, size: number, find: Finder): Expression {
  const result: Operation[] = [];
  for (let word = 0; word < MAX_WORDS && word * WORD < size; word++)
    result.push(...wordOf(name, word, find), operation(OP.piece, Math.min(WORD, size - word * WORD)));
  return result;
}

function wholeVariable(name: string, variable: Entry, find: Finder): Expression {
  const type = typeOf(variable);
  if (isPointer(type)) {
    // In one piece, so that the server can show a pointer into local or shared memory as this lane's.
    const value = registerValue(name, find);
    const location = value.length > 0 ? value.concat(STACK_VALUE) : [];
    return isWide(name) ? traceable(location, find.source(name), BOTH_WORDS) : location;
  }
  return sizeOf(type) <= WORD ? wordOf(name, 0, find) : inPieces(name, sizeOf(type), find);
}

/** Empty where the variable is nowhere. */
function onHardware(expression: Expression, variable: Entry, find: Finder): Expression {
  const only = expression.length === 1 && expression[0]?.code === OP.regx && ptxOperand(expression[0]);
  const result = only ? wholeVariable(only, variable, find) : partByPart(expression, find);
  return result.every(({ code }) => code === OP.piece) ? [] : result;
}

function partByPart(expression: Expression, find: Finder): Expression {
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
    } else return [];
  }
  return result;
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

const byStart = (a: Residence, b: Residence): number => a.start - b.start;
const ascending = (a: number, b: number): number => a - b;

/** Follows one PTX register along a part of the function, for offsets that only grow. */
class Tracker {
  /** The best place of each word, at the last offset. */
  readonly places: (number | undefined)[] = [undefined, undefined, undefined, undefined];
  private readonly ahead: Residence[] = [];
  private readonly current: Residence[] = [];
  private next = 0;

  /** Adds the offsets at which the register may move to `moves`. */
  constructor(
    readonly source: RegisterSource,
    from: number,
    to: number,
    moves: number[],
  ) {
    for (const residence of source.residences) {
      const { start, end } = residence;
      if (start >= to || end <= from) continue;
      this.ahead.push(residence);
      if (start > from) moves.push(start);
      if (start + INSTRUCTION_SIZE > from && start + INSTRUCTION_SIZE < to) moves.push(start + INSTRUCTION_SIZE);
      if (end < to) moves.push(end);
    }
    if (this.ahead.length > 1) this.ahead.sort(byStart);
  }

  /** Returns whether a word has moved. */
  moveTo(offset: number): boolean {
    const { ahead, current, places } = this;
    while (this.next < ahead.length && (ahead[this.next] as Residence).start <= offset)
      current.push(ahead[this.next++] as Residence);
    for (let i = current.length - 1; i >= 0; i--) if ((current[i] as Residence).end <= offset) current.splice(i, 1);
    let hasMoved = false;
    for (let word = 0; word < MAX_WORDS; word++) {
      let best: Residence | undefined;
      for (let i = 0; i < current.length; i++) {
        const each = current[i] as Residence;
        if (each.word === word && (!best || merit(each, offset) > merit(best, offset))) best = each;
      }
      hasMoved ||= places[word] !== best?.place;
      places[word] = best?.place;
    }
    return hasMoved;
  }
}

class Trackers implements Finder {
  constructor(
    private readonly names: readonly string[],
    private readonly all: readonly Tracker[],
  ) {}

  /** The same wherever all registers are in the same places. */
  get key(): number | string | undefined {
    const { places } = this.all[0] ?? { places: [] };
    const isOneWord = this.all.length === 1 && (places[1] ?? places[2] ?? places[3]) === undefined;
    return isOneWord ? places[0] : this.all.map((each) => each.places.join()).join();
  }

  moveTo(offset: number): boolean {
    let hasMoved = false;
    for (let i = 0; i < this.all.length; i++) hasMoved = (this.all[i] as Tracker).moveTo(offset) || hasMoved;
    return hasMoved;
  }

  place(name: string, word: number): number | undefined {
    return this.of(name).places[word];
  }

  source(name: string): RegisterSource {
    return this.of(name).source;
  }

  private of(name: string): Tracker {
    return this.all[this.names.indexOf(name)] as Tracker;
  }
}

/** Cuts the range wherever one of its PTX registers moves. Pieces in the same places share one expression. */
function followRegisters(
  range: Range,
  location: Expression,
  variable: Entry,
  scope: FunctionScope,
  entries: LocationEntry[],
): void {
  const { start: base, visible } = scope;
  const from = Math.max(Number(range.start - base), Number(visible.start - base));
  const to = Math.min(Number(range.end - base), Number(visible.end - base));
  if (from >= to) return;
  const names = ptxNames(location);
  const moves = [from];
  const trackers = new Trackers(
    names,
    names.map((name) => new Tracker({ functionStart: base, residences: scope.registers(name) }, from, to, moves)),
  );
  const expressions = new Map<Trackers['key'], Expression>();
  let start = from;
  let expression: Expression = [];
  moves.sort(ascending).push(to);
  for (let i = 0; i < moves.length; i++) {
    const at = moves[i] as number;
    if (at === moves[i - 1] || (at < to && !trackers.moveTo(at) && at > from)) continue;
    if (expression.length > 0) entries.push({ start: base + BigInt(start), end: base + BigInt(at), expression });
    if (at === to) return;
    const { key } = trackers;
    start = at;
    expression = expressions.get(key) ?? onHardware(location, variable, trackers);
    expressions.set(key, expression);
  }
}

const SPACES: readonly (bigint | undefined)[] = Object.values(ADDRESS_CLASS);
const NOT_MEMORY: readonly number[] = [OP.regx, OP.piece, OP.stackValue, OP.implicitValue, OP.xderef];

function inAddressClass(expression: Expression, variable: Entry): Expression {
  const last = expression[expression.length - 1];
  if (!last || NOT_MEMORY.includes(last.code)) return expression;
  const space = inherited(variable, AT.addressClass, 'constant');
  return space && SPACES.includes(space) ? expression.concat(inSpace(space)) : expression;
}

/** Working them out is most of the work of reading a cubin, and in a dump few functions need it. */
class HardwareLocations {
  readonly kind = 'locations';
  #entries?: LocationEntry[];
  #wasAsked = false;
  readonly #original: Value | undefined;
  readonly #variable: Entry;
  readonly #scope: FunctionScope;

  constructor(variable: Entry, scope: FunctionScope) {
    this.#original = variable.attributes.get(AT.location);
    this.#variable = variable;
    this.#scope = scope;
  }

  get value(): readonly LocationEntry[] {
    if (this.#entries) return this.#entries;
    const original = this.#original;
    const entries: LocationEntry[] = [];
    const follow = (range: Range, expression: Expression): void =>
      followRegisters(range, inAddressClass(expression, this.#variable), this.#variable, this.#scope, entries);
    if (original?.kind === 'expression') follow(this.#scope, original.value);
    if (original?.kind === 'locations') for (const each of original.value) follow(each, each.expression);
    // Most are asked for only once, for the symbol file.
    if (this.#wasAsked) this.#entries = entries;
    this.#wasAsked = true;
    return entries;
  }
}

/** Rewrites the entry's location in place. `scope` is absent outside functions, and in those that are not loaded. */
export function standardizeLocation(variable: Entry, scope: FunctionScope | undefined): void {
  const only = attribute(variable, AT.location, 'expression');
  if (only && !only.some(ptxOperand)) {
    variable.attributes.set(AT.location, { kind: 'expression', value: inAddressClass(only, variable) });
    return;
  }
  if (!scope) return void variable.attributes.delete(AT.location);
  variable.attributes.set(AT.location, new HardwareLocations(variable, scope));
}
