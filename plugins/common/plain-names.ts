// Reads the scopes and the name in a mangled symbol of the common kinds. A template library's symbols grow to kilobytes
// when they are demangled, nearly all of it arguments that are then left out.

const isDigit = (code: number): boolean => code >= 48 && code <= 57;
/** `N` with a method's qualifiers, or a name in no scope. */
const START = /_Z(N[rVK]*[RO]?)?/y;
const STRUCTOR = /C[1-3]|D[0-2]/y;
/** Within arguments: built-in types and qualifiers, earlier types, parameters, arrays' sizes and plain literals. */
const SIMPLE = /(?:[a-tv-zPROKVM]|D[a-su-z]|S[a-z]|[ST][\dA-Z]*_|XT\d*_E|A\d+_|L(?:[a-z]|S[\dA-Z]*_)n?\d+E)+/y;
const VALUE = /n?\d+E/y;
/** Each has its `E`: arguments, a nested name, a pack and a function type. */
const OPENERS = 'INJF';
const MAX_LENGTH = 4096;

/** Where the match ends, or 0. */
function pass(pattern: RegExp, symbol: string, at: number): number {
  pattern.lastIndex = at;
  return pattern.test(symbol) ? pattern.lastIndex : 0;
}

/** For a name that follows its length. */
function endOfName(symbol: string, start: number): number {
  let length = 0;
  let at = start;
  for (; isDigit(symbol.charCodeAt(at)); at++) length = 10 * length + symbol.charCodeAt(at) - 48;
  return at + length;
}

/** 0 for arguments that take more to read, such as expressions and lambdas. */
function endOfArguments(symbol: string, start: number): number {
  let at = start + 1;
  for (let depth = 1; depth > 0; ) {
    const next = symbol[at];
    if (next === undefined) return 0;
    if (isDigit(symbol.charCodeAt(at))) at = endOfName(symbol, at);
    else if (next === 'E' || OPENERS.includes(next)) {
      depth += next === 'E' ? -1 : 1;
      at++;
    } else at = pass(SIMPLE, symbol, at) || (next === 'L' ? endOfEnumerator(symbol, at + 1) : 0);
    if (at === 0) return 0;
  }
  return at;
}

/** A type and a value. 0 for another kind of literal. */
function endOfEnumerator(symbol: string, start: number): number {
  if (isDigit(symbol.charCodeAt(start))) return pass(VALUE, symbol, endOfName(symbol, start));
  const end = symbol[start] === 'N' ? endOfArguments(symbol, start) : 0;
  return end && pass(VALUE, symbol, end);
}

export interface PlainName {
  /** As `nameParts`. */
  readonly parts: string[];
  /** Where the parameters start, or a template's result. 0 if that is not known. */
  readonly end: number;
  readonly hasArguments: boolean;
}

/** Undefined for a symbol that is left to the demangler. */
export function plainName(symbol: string): PlainName | undefined {
  // Enumerators nest by recursion.
  if (symbol.length > MAX_LENGTH) return undefined;
  let at = pass(START, symbol, 0);
  const isNested = at > 2;
  const parts: string[] = [];
  let hasArguments = false;
  const passArguments = (): void => {
    hasArguments = true;
    at = endOfArguments(symbol, at);
  };
  while (at > 0) {
    const last = parts[parts.length - 1];
    if (isDigit(symbol.charCodeAt(at))) {
      const start = at;
      while (isDigit(symbol.charCodeAt(at))) at++;
      const name = symbol.slice(at, endOfName(symbol, start));
      at += name.length;
      if (at >= symbol.length) return undefined;
      if (!name.startsWith('_GLOBAL__N')) parts.push(name);
      if (isNested) continue;
      if (symbol[at] === 'I') passArguments();
      return { parts, end: at, hasArguments };
    } else if (last === undefined) return undefined;
    else if (symbol[at] === 'E') return { parts, end: at + 1, hasArguments };
    else if (symbol[at] === 'I') passArguments();
    else {
      if (symbol.startsWith('cl', at)) parts.push('operator()');
      else if (pass(STRUCTOR, symbol, at)) parts.push(symbol[at] === 'C' ? last : `~${last}`);
      else return undefined;
      at += 2;
    }
  }
  return undefined;
}

/** An anonymous namespace, or the scope by which nvcc tells the static variables of two files apart. */
export const UNWRITTEN_SCOPE = /_GLOBAL__N|_INTERNAL_/;

/** A variable's scopes and name, as its source has them. Undefined for that of a template or a function. */
export function variableNameParts(symbol: string): string[] | undefined {
  if (!symbol.startsWith('_Z')) return [symbol];
  const parts: string[] = [];
  let at = '_ZN'.length;
  for (; isDigit(symbol.charCodeAt(at)); at = endOfName(symbol, at))
    parts.push(symbol.slice(at, endOfName(symbol, at)).replace(/^\d+/, ''));
  const isPlain = symbol.startsWith('_ZN') && symbol.slice(at) === 'E';
  return isPlain ? parts.filter((part) => !UNWRITTEN_SCOPE.test(part)) : undefined;
}
