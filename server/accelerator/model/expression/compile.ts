// Gives an expression its types by C's rules, once for a scope, and turns it into functions that any lane there can run.
import {
  BOOL,
  commonType,
  DOUBLE,
  FLOAT,
  findMember,
  INT,
  type IntegerType,
  isNumber,
  isScalar,
  LONG,
  type NumberType,
  promoted,
  type ScalarType,
  UNSIGNED_LONG,
} from './c-types';
import { characterLiteral, type Literal, numberLiteral } from './literals';
import { isTypeName, typeNamed, valueNamed } from './names';
import { COMPARISONS, isTrue, operator, shifter } from './numbers';
import type { Scope } from './scope';
import { ExpressionError, type Node, parse } from './syntax';
import {
  addressOf,
  converted,
  elementOf,
  memberOf,
  pointee,
  refusalAt,
  type ScalarTerm,
  type Site,
  scalar,
  type Term,
} from './terms';

const CLASSIFIERS = new Map<string, (value: number) => boolean>([
  ['isnan', Number.isNaN],
  ['isinf', (value) => Math.abs(value) === Number.POSITIVE_INFINITY],
  ['isfinite', Number.isFinite],
]);
const MAGNITUDES = new Map([
  ['fabs', DOUBLE],
  ['fabsf', FLOAT],
  ['abs', undefined],
]);

const constant = ({ type, value }: Literal, at: number): ScalarTerm => ({ type, at, value: () => value });
const truth = (at: number, holds: (site: Site) => boolean): ScalarTerm => ({
  type: BOOL,
  at,
  value: (site) => (holds(site) ? 1 : 0),
});

function numberType({ type, at }: ScalarTerm): NumberType {
  if (!isNumber(type)) throw new ExpressionError(`expected a number, not ${type.name}`, at);
  return promoted(type);
}

function wholeType(term: ScalarTerm): IntegerType {
  const type = numberType(term);
  if (type.kind !== 'integer') throw new ExpressionError(`expected an integer, not ${type.name}`, term.at);
  return type;
}

function cast(term: ScalarTerm, type: Term['type'], at: number): ScalarTerm {
  const kinds = [term.type.kind, type.kind];
  if (!isScalar(type) || (kinds.includes('float') && kinds.includes('pointer')))
    throw new ExpressionError(`cannot convert ${term.type.name} to ${type.name}`, at);
  return converted({ ...term, at }, type);
}

/** The type in which two values are compared, or of which one is chosen. */
function meetingType({ type: a }: ScalarTerm, { type: b }: ScalarTerm): ScalarType {
  return isNumber(a) && isNumber(b) ? commonType(a, b) : a.kind === 'pointer' ? a : b;
}

function sizeOf({ size, name }: Term['type'], at: number): ScalarTerm {
  if (size === 0) throw new ExpressionError(`the size of ${name} is not known`, at);
  return constant({ type: UNSIGNED_LONG, value: BigInt(size) }, at);
}

function arithmetic(sign: string, left: ScalarTerm, right: ScalarTerm, at: number): ScalarTerm {
  const operandType = '+-*/'.includes(sign) ? numberType : wholeType;
  const type = commonType(operandType(left), operandType(right));
  const [a, b, combine] = [
    converted(left, type).value,
    converted(right, type).value,
    operator(sign, type, refusalAt(at)),
  ];
  return { type, at, value: (site) => combine(a(site), b(site)) };
}

function pointerArithmetic(sign: string, left: ScalarTerm, right: ScalarTerm, at: number): ScalarTerm {
  const { type } = left;
  if (type.kind !== 'pointer')
    return sign === '+' ? pointerArithmetic(sign, right, left, at) : arithmetic(sign, left, right, at);
  const [address, size] = [converted(left, LONG), converted(sizeOf(type.target(), at), LONG)];
  if (sign === '-' && right.type.kind === 'pointer') {
    if (right.type.target().size !== type.target().size)
      throw new ExpressionError(`cannot subtract ${right.type.name} from ${type.name}`, at);
    return arithmetic('/', arithmetic('-', address, converted(right, LONG), at), size, at);
  }
  wholeType(right);
  return converted(arithmetic(sign, address, arithmetic('*', right, size, at), at), type);
}

function binary(sign: string, left: ScalarTerm, right: ScalarTerm, at: number): ScalarTerm {
  const [first, second, compare] = [left.value, right.value, COMPARISONS[sign]];
  if (sign === '&&') return truth(at, (site) => isTrue(first(site)) && isTrue(second(site)));
  if (sign === '||') return truth(at, (site) => isTrue(first(site)) || isTrue(second(site)));
  if (compare) {
    const type = meetingType(left, right);
    const [a, b] = [cast(left, type, left.at).value, cast(right, type, right.at).value];
    return truth(at, (site) => compare(a(site), b(site)));
  }
  if (sign === '<<' || sign === '>>') {
    const [type] = [wholeType(left), wholeType(right)];
    const shift = shifter(sign, type, refusalAt(at));
    return { type, at, value: (site) => shift(first(site), second(site)) };
  }
  const hasPointer = left.type.kind === 'pointer' || right.type.kind === 'pointer';
  return (hasPointer && '+-'.includes(sign) ? pointerArithmetic : arithmetic)(sign, left, right, at);
}

function negated(term: ScalarTerm, at: number): ScalarTerm {
  return arithmetic('*', term, constant({ type: INT, value: -1 }, at), at);
}

function unary(sign: string, term: Term, at: number): Term {
  if (sign === 'sizeof') return sizeOf(term.type, at);
  if (sign === '&') return addressOf(term, at);
  if (sign === '*') return indexed(term, undefined, at);
  const operand = scalar(term);
  if (sign === '!') return truth(at, (site) => !isTrue(operand.value(site)));
  if (sign === '~') return arithmetic('^', operand, constant({ type: INT, value: -1 }, at), at);
  return sign === '-' ? negated(operand, at) : converted(operand, numberType(operand));
}

function indexed(array: Term, index: ScalarTerm | undefined, at: number): Term {
  if (index) wholeType(index);
  if (array.type.kind === 'record')
    throw new ExpressionError(`${array.type.name} is not a pointer; its members take "."`, at);
  if (array.type.kind === 'array') return elementOf(array, array.type, index?.value ?? (() => 0), at);
  const pointer = scalar(array);
  return pointee(index && pointer.type.kind === 'pointer' ? pointerArithmetic('+', pointer, index, at) : pointer, at);
}

function chosen(test: ScalarTerm, ifTrue: ScalarTerm, ifFalse: ScalarTerm, at: number): ScalarTerm {
  const type = meetingType(ifTrue, ifFalse);
  const [a, b] = [cast(ifTrue, type, ifTrue.at).value, cast(ifFalse, type, ifFalse.at).value];
  return { type, at, value: (site) => (isTrue(test.value(site)) ? a(site) : b(site)) };
}

function call(written: string, operand: () => ScalarTerm, at: number): ScalarTerm {
  const name = written.replace(/^(std)?::/, '');
  const classify = CLASSIFIERS.get(name);
  if (!classify && !MAGNITUDES.has(name)) {
    const known = [...CLASSIFIERS.keys(), ...MAGNITUDES.keys()].join(', ');
    throw new ExpressionError(`cannot call ${written}; the functions are ${known}`, at);
  }
  const argument = operand();
  const own = numberType(argument);
  const term = converted(argument, MAGNITUDES.get(name) ?? own);
  const { type, value } = term;
  if (classify) return truth(at, (site) => classify(Number(value(site))));
  if (type.kind === 'float') return { type, at, value: (site) => Math.abs(value(site) as number) };
  return chosen(
    truth(at, (site) => value(site) < 0),
    negated(term, at),
    term,
    at,
  );
}

function termOf(node: Node, scope: Scope): Term {
  const { at } = node;
  const operand = (inner: Node): ScalarTerm => scalar(termOf(inner, scope));
  switch (node.kind) {
    case 'number':
      return constant(numberLiteral(node.text, at), at);
    case 'character':
      return constant(characterLiteral(node.text, at), at);
    case 'name':
      return valueNamed(node.text, scope, at);
    case 'unary':
      return unary(node.sign, termOf(node.operand, scope), at);
    case 'binary':
      return binary(node.sign, operand(node.left), operand(node.right), at);
    case 'choice':
      return chosen(operand(node.test), operand(node.ifTrue), operand(node.ifFalse), at);
    case 'index': {
      const [a, b] = [termOf(node.array, scope), termOf(node.index, scope)];
      return a.type.kind === 'integer' ? indexed(b, scalar(a), at) : indexed(a, scalar(b), at);
    }
    case 'call':
      return call(node.name, () => operand(node.operand), at);
    case 'cast':
      return cast(operand(node.operand), typeNamed(node.type, scope), at);
    case 'size':
      return sizeOf(typeNamed(node.type, scope), at);
    case 'member': {
      const owner = termOf(node.owner, scope);
      const member = findMember(owner.type, node.name);
      if (member) return memberOf(owner, member, at);
      const advice = owner.type.kind === 'pointer' ? '; a pointer takes "->"' : '';
      throw new ExpressionError(`${owner.type.name} has no member "${node.name}"${advice}`, at);
    }
  }
}

/** Throws ExpressionError, and so do the term's functions, for a lane in which it has no value. */
export function compile(text: string, scope: Scope): Term {
  const tree = parse(text, (name) => isTypeName(name, scope));
  return termOf(tree, scope);
}
