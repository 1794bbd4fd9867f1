// C's expressions without their side effects, as a tree.
import { TargetError } from '../../../target/errors';

/** `at` is the offset in the expression's text of what cannot be evaluated. */
export class ExpressionError extends TargetError {
  constructor(
    message: string,
    readonly at: number,
  ) {
    super('refused', message);
  }
}

/** A name that a caller's frame may still have. */
export class UnknownName extends ExpressionError {}

/** The complaint, the expression, and a mark under the place. */
export function pointAt(error: ExpressionError, text: string): string {
  return `${error.message}\n  ${text}\n  ${' '.repeat(error.at)}^`;
}

export interface TypeName {
  /** Without qualifiers, such as `unsigned long` or `struct particle`. */
  readonly words: readonly string[];
  readonly stars: number;
  readonly at: number;
}

export type Node = { readonly at: number } & (
  | { readonly kind: 'number' | 'character' | 'name'; readonly text: string }
  | { readonly kind: 'unary'; readonly sign: string; readonly operand: Node }
  | { readonly kind: 'binary'; readonly sign: string; readonly left: Node; readonly right: Node }
  | { readonly kind: 'choice'; readonly test: Node; readonly ifTrue: Node; readonly ifFalse: Node }
  | { readonly kind: 'member'; readonly owner: Node; readonly name: string }
  | { readonly kind: 'index'; readonly array: Node; readonly index: Node }
  | { readonly kind: 'call'; readonly name: string; readonly operand: Node }
  | { readonly kind: 'cast'; readonly type: TypeName; readonly operand: Node }
  | { readonly kind: 'size'; readonly type: TypeName }
);

interface Token {
  /** Empty at the end. */
  readonly text: string;
  readonly at: number;
}

/** This also bounds the depth of the tree. */
const MAX_TOKENS = 500;
const TOKEN =
  /\.?\d(?:[eEpP][+-]|[\w.])*|(?:::)?[\p{L}_$][\p{L}\p{N}_$]*(?:::[\p{L}_][\p{L}\p{N}_]*)*|'(?:\\.|[^'\\])*'|->|\+\+|--|&&|\|\||(?:<<|>>|[-+*/%&|^<>=!])=?|\S/gu;
const NAME = /^(::)?[\p{L}_$]/u;
const CHANGES = /^(\+\+|--|(<<|>>|[-+*/%&|^])?=)$/;
const QUALIFIERS = ['const', 'volatile', 'restrict', '__restrict', '__restrict__'];
export const TYPE_KEYWORDS: readonly string[] = 'void char short int long signed unsigned float double'.split(' ');
export const TAG_KEYWORDS: readonly string[] = ['struct', 'class', 'union', 'enum'];
const UNARY = ['-', '+', '!', '~', '*', '&'];
/** From the loosest to the tightest. */
const LEVELS = ['||', '&&', '|', '^', '&', '== !=', '< <= > >=', '<< >>', '+ -', '* / %'].map((level) =>
  level.split(' '),
);

class Parser {
  private readonly tokens: Token[];
  private next = 0;

  constructor(
    private readonly text: string,
    private readonly isType: (name: string) => boolean,
  ) {
    this.tokens = Array.from(text.matchAll(TOKEN), (match) => ({ text: match[0], at: match.index }));
    const excess = this.tokens[MAX_TOKENS];
    if (excess) throw new ExpressionError(`an expression has at most ${MAX_TOKENS} words and signs`, excess.at);
  }

  whole(): Node {
    const node = this.choice();
    if (this.peek().text) throw this.unexpected('an operator');
    return node;
  }

  private peek(ahead = 0): Token {
    return this.tokens[this.next + ahead] ?? { text: '', at: this.text.length };
  }

  private take(): Token {
    this.next++;
    return this.peek(-1);
  }

  private accept(...texts: readonly string[]): Token | undefined {
    return texts.includes(this.peek().text) ? this.take() : undefined;
  }

  private expect(text: string): void {
    if (!this.accept(text)) throw this.unexpected(`"${text}"`);
  }

  private unexpected(wanted: string): ExpressionError {
    const { text, at } = this.peek();
    if (text === '"') return new ExpressionError('an expression cannot have a string', at);
    if (CHANGES.test(text)) return new ExpressionError(`"${text}" would change the program`, at);
    return new ExpressionError(`expected ${wanted}, not ${text ? `"${text}"` : 'the end'}`, at);
  }

  private choice(): Node {
    const test = this.binary(0);
    const sign = this.accept('?');
    if (!sign) return test;
    const ifTrue = this.choice();
    this.expect(':');
    return { kind: 'choice', at: sign.at, test, ifTrue, ifFalse: this.choice() };
  }

  private binary(level: number): Node {
    const signs = LEVELS[level];
    if (!signs) return this.unary();
    let left = this.binary(level + 1);
    for (let sign = this.accept(...signs); sign; sign = this.accept(...signs))
      left = { kind: 'binary', at: sign.at, sign: sign.text, left, right: this.binary(level + 1) };
    return left;
  }

  private unary(): Node {
    const { at } = this.peek();
    const sign = this.accept(...UNARY, 'sizeof')?.text;
    if (sign === 'sizeof' && this.startsType()) return { kind: 'size', at, type: this.typeName() };
    if (sign) return { kind: 'unary', at, sign, operand: this.unary() };
    if (this.startsType()) return { kind: 'cast', at, type: this.typeName(), operand: this.unary() };
    return this.postfix(this.primary());
  }

  /** Only `(name)` before a sign or the end needs to know the program's types. */
  private startsType(): boolean {
    const [open, first, second, third] = [0, 1, 2, 3].map((ahead) => this.peek(ahead).text) as string[];
    if (open !== '(' || !first || !NAME.test(first) || first === 'sizeof') return false;
    if ([TYPE_KEYWORDS, TAG_KEYWORDS, QUALIFIERS].some((words) => words.includes(first))) return true;
    let ahead = 2;
    while (['*', ...QUALIFIERS].includes(this.peek(ahead).text)) ahead++;
    if (this.peek(ahead).text !== ')') return false;
    return second !== ')' || /^([\p{L}\d_$(~']|!$|\.\d|::)/u.test(third ?? '') || this.isType(first);
  }

  private typeName(): TypeName {
    this.expect('(');
    const { at } = this.peek();
    const words: string[] = [];
    while (NAME.test(this.peek().text)) words.push(this.take().text);
    let stars = 0;
    for (let token = this.accept('*'); token; token = this.accept('*', ...QUALIFIERS)) if (token.text === '*') stars++;
    this.expect(')');
    return { words: words.filter((word) => !QUALIFIERS.includes(word)), stars, at };
  }

  private primary(): Node {
    const { text, at } = this.peek();
    if (this.accept('(')) return this.closedBy(')');
    const kind = /^\.?\d/.test(text) ? 'number' : /^'.+'$/.test(text) ? 'character' : NAME.test(text) && 'name';
    if (!kind) throw this.unexpected('a name or a number');
    this.take();
    if (kind === 'name' && this.accept('(')) return { kind: 'call', at, name: text, operand: this.closedBy(')') };
    return { kind, at, text };
  }

  private closedBy(bracket: string): Node {
    const inner = this.choice();
    this.expect(bracket);
    return inner;
  }

  private postfix(node: Node): Node {
    const sign = this.accept('[', '.', '->');
    if (!sign) return node;
    if (sign.text === '[') return this.postfix({ kind: 'index', at: sign.at, array: node, index: this.closedBy(']') });
    if (!NAME.test(this.peek().text)) throw this.unexpected("a member's name");
    const { text: name, at } = this.take();
    const owner: Node = sign.text === '.' ? node : { kind: 'unary', at: sign.at, sign: '*', operand: node };
    return this.postfix({ kind: 'member', at, owner, name });
  }
}

/** Without `isType` the tree may differ, but what is refused is refused in every scope. */
export function parse(text: string, isType: (name: string) => boolean = () => false): Node {
  return new Parser(text, isType).whole();
}

/** The variables and types that the tree names. */
export function namesIn(node: Node): string[] {
  const own = node.kind === 'name' ? [node.text] : 'type' in node ? node.type.words : [];
  const operands = Object.values(node).filter((part): part is Node => typeof part === 'object' && 'kind' in part);
  return [...own, ...operands.flatMap(namesIn)];
}
