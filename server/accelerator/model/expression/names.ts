// What a name in an expression stands for: a variable or constant of the program, or one that every lane has.
import { AT, OP, TAG } from '../../../../debuginfo/dwarf/constants';
import { mapPieces } from '../../../../debuginfo/dwarf/evaluate';
import { type Location, Unavailable, valueLocation } from '../../../../debuginfo/dwarf/location';
import { attribute, contains, type Entry, type Expression, inherited } from '../../../../debuginfo/dwarf/model';
import type { Dim3 } from '../../../../plugins/api';
import { clusterOf } from '../coordinates';
import type { Lane } from '../lane';
import type { LoadedModule } from '../loaded-module';
import { locate, staysPut, withBias } from '../variables';
import {
  BOOL,
  type CType,
  DOUBLE,
  declaredType,
  FLOAT,
  findMember,
  fromDwarf,
  INT,
  integerType,
  LONG,
  pointerTo,
  type RecordType,
  type ScalarType,
  STANDARD_TYPES,
  UNSIGNED,
  VOID,
} from './c-types';
import type { Scalar } from './numbers';
import type { Declaration, Scope } from './scope';
import { TAG_KEYWORDS, TYPE_KEYWORDS, type TypeName, UnknownName } from './syntax';
import { converted, memberOf, objectAt, pointee, refusalAt, type Site, scalar, type Term } from './terms';

const AXES = ['x', 'y', 'z'].map((name, axis) => ({ name, type: UNSIGNED, offset: 4 * axis }));
const DIM3: RecordType = { kind: 'record', name: 'dim3', size: 12, members: () => AXES };
const VECTORS = new Map<string, (lane: Lane) => Dim3>([
  ['threadIdx', (lane) => lane.threadIndex],
  ['blockIdx', (lane) => lane.wave.blockIndex],
  ['blockDim', (lane) => lane.wave.blockSize],
  ['gridDim', (lane) => lane.wave.launch.grid],
  ['clusterIdx', (lane) => clusterOf(lane.wave).index],
  ['clusterDim', (lane) => clusterOf(lane.wave).size],
]);
const NUMBERS = new Map<string, (lane: Lane) => number | undefined>([
  ['lane', (lane) => lane.index],
  ['$lane', (lane) => lane.index],
  ['$gpu_thread', (lane) => lane.wave.firstThread + lane.index],
  ['warpSize', (lane) => lane.wave.width],
]);
const CONSTANTS = new Map<string, readonly [ScalarType, Scalar]>([
  ['true', [BOOL, 1]],
  ['false', [BOOL, 0]],
  ['NULL', [pointerTo(VOID), 0n]],
  ['nullptr', [pointerTo(VOID), 0n]],
  ['NAN', [FLOAT, Number.NaN]],
  ['INFINITY', [FLOAT, Number.POSITIVE_INFINITY]],
]);

function builtIn(name: string, at: number): Term | undefined {
  const [vector, number, constant] = [VECTORS.get(name), NUMBERS.get(name), CONSTANTS.get(name)];
  if (constant) return { type: constant[0], at, value: () => constant[1] };
  const refuse = refusalAt(at);
  if (number)
    return { type: INT, at, value: ({ lane }) => number(lane) ?? refuse('the device does not tell that value') };
  const member: Term['member'] = ({ offset }) => ({
    type: UNSIGNED,
    at,
    value: ({ lane }) => vector?.(lane)[offset / 4] as number,
  });
  return vector && { type: DIM3, at, member };
}

function constantPlace(entry: Entry): Location | undefined {
  const [number, bytes] = [inherited(entry, AT.constValue, 'constant'), inherited(entry, AT.constValue, 'block')];
  return number === undefined ? bytes && { kind: 'value', bytes } : valueLocation(number);
}

/** After a fault that was noticed late, the registers are those of where the wave has run on to. */
function afterRunningOn(
  entry: Entry,
  expression: Expression,
  from: bigint,
  to: bigint,
  module: LoadedModule,
): Expression {
  const isKept = staysPut(entry, module, from, to);
  return mapPieces(expression, (piece) => {
    const last = piece.at(-1);
    const [now] =
      (last && module.spaces.device.conventions.copiesAt?.(last, to - module.bias)) ?? (isKept ? [piece] : []);
    if (!now) throw new Unavailable('the wave has run on since its fault, and no longer keeps this value');
    return now;
  });
}

function variable(entry: Entry, name: string, { module, pc }: Scope, at: number): Term {
  const constant = constantPlace(entry);
  const stated = module?.locationsOf(entry).find((range) => contains(range, pc))?.expression ?? [];
  // The linker gives a variable that it has discarded the address 0.
  const isDiscarded = stated.length === 1 && stated[0]?.code === OP.addr && stated[0].operands[0] === 0n;
  const expression = withBias(stated, module?.bias ?? 0n);
  return objectAt(declaredType(entry), at, ({ lane, frame }: Site) => {
    if (constant) return constant;
    if (!module || stated.length === 0 || isDiscarded) throw new Unavailable(`${name} is optimized out`);
    const { reachedPc } = lane.wave;
    const hasRunOn = reachedPc !== undefined && lane.isActive && frame === lane.innermostFrame();
    return frame.resolve(
      locate(
        hasRunOn ? afterRunningOn(entry, expression, frame.lookupPc, reachedPc, module) : expression,
        frame,
        module,
      ),
    );
  });
}

function declared(first: Declaration | undefined, name: string, scope: Scope, at: number): Term | undefined {
  if (!first) return undefined;
  if (!first.enumeration) return variable(first.entry, name, scope, at);
  const [type, value] = [fromDwarf(first.enumeration), attribute(first.entry, AT.constValue, 'constant') ?? 0n];
  const term = scalar(objectAt(type, at, () => valueLocation(value)));
  // In C an enumerator is an `int`, whatever its enumeration is stored as.
  return BigInt.asIntN(32, value) === value && type.size <= 4 ? converted(term, INT) : term;
}

function memberOfThis(name: string, scope: Scope, at: number): Term | undefined {
  const self = declared(scope.local('this'), 'this', scope, at);
  const member = self?.type.kind === 'pointer' ? findMember(self.type.target(), name) : undefined;
  return self && member && memberOf(pointee(scalar(self), at), member, at);
}

/** A vendor's header declares the coordinates too, as variables that are nowhere. */
function outerName(name: string, scope: Scope): Declaration | undefined {
  const found = scope.outer(name);
  const isNowhere = found && !found.entry.attributes.has(AT.location) && !constantPlace(found.entry);
  return isNowhere && builtIn(name, 0) ? undefined : found;
}

export function valueNamed(name: string, scope: Scope, at: number): Term {
  const term =
    declared(scope.local(name), name, scope, at) ??
    memberOfThis(name, scope, at) ??
    declared(outerName(name, scope), name, scope, at) ??
    builtIn(name, at);
  if (!term) throw new UnknownName(`no variable "${name}" is in scope`, at);
  return term;
}

export function isTypeName(name: string, scope: Scope): boolean {
  const isValue = scope.local(name) ?? scope.outer(name);
  return !isValue && (STANDARD_TYPES.has(name) || scope.type(name) !== undefined);
}

function programType(name: string, scope: Scope): CType | undefined {
  const entry = scope.type(name);
  return (
    entry &&
    (entry.tag === TAG.typedef || entry.tag === TAG.templateTypeParameter ? declaredType(entry) : fromDwarf(entry))
  );
}

function keywordType(words: readonly string[], scope: Scope): CType | undefined {
  const isSigned = !words.includes('unsigned');
  const kind = words
    .filter((word) => !word.endsWith('signed'))
    .toSorted()
    .join(' ');
  if (words.join() === 'char') return integerType(1, !scope.module?.spaces.device.conventions.isCharUnsigned);
  if (/^(void|float|double)$/.test(words.join())) return { void: VOID, float: FLOAT, double: DOUBLE }[kind];
  if (/^(int )?long( long)?$/.test(kind)) return integerType(LONG.size, isSigned);
  const size = { char: 1, short: 2, 'int short': 2, int: 4, '': 4 }[kind];
  return size ? integerType(size, isSigned) : undefined;
}

export function typeNamed({ words, stars, at }: TypeName, scope: Scope): CType {
  const name = words.filter((word) => !TAG_KEYWORDS.includes(word)).join(' ');
  const isKeywords = words.length > 0 && words.every((word) => TYPE_KEYWORDS.includes(word));
  let type = isKeywords ? keywordType(words, scope) : (programType(name, scope) ?? STANDARD_TYPES.get(name));
  if (!type) throw new UnknownName(`no type "${words.join(' ')}" is known here`, at);
  for (let star = 0; star < stars; star++) type = pointerTo(type);
  return type;
}
