// One expression for many lanes, which may be in different functions.
import type { Entry } from '../../../../debuginfo/dwarf/model';
import type { Frame } from '../../../../debuginfo/dwarf/unwind';
import type { Lane } from '../lane';
import type { LoadedModule } from '../loaded-module';
import { compile } from './compile';
import { isTrue } from './numbers';
import { Scope, scopesAt } from './scope';
import { ExpressionError, namesIn, parse, UnknownName } from './syntax';
import { type Site, scalar, type Term } from './terms';

/** A frame as a client counts them, with inlined calls. Other lanes are looked at in their frame of that function. */
export interface SourceFrame {
  readonly routine?: Entry;
  /** From the outermost call. It is given only for an outer frame of a recursion. */
  readonly height?: number;
}

export function sourceFrames(lane: Lane): (SourceFrame & { readonly scope: Scope })[] {
  const frames = lane.frames();
  const seen = new Set<Entry | undefined>();
  return frames.flatMap(({ lookupPc }, depth) =>
    scopesAt(lane.model.modules.at(lookupPc), lookupPc).map((scope) => {
      const { routine } = scope;
      const height = seen.has(routine) ? frames.length - depth : undefined;
      seen.add(routine);
      return { scope, routine, height };
    }),
  );
}

/** What a use of the expression makes of its term, once for each scope. It may refuse the term's type. */
export type Reading<T> = (term: Term) => (site: Site) => T;

export const AS_CONDITION: Reading<boolean> = (term) => {
  const { value } = scalar(term);
  return (site) => isTrue(value(site));
};

type Compiled<T> = ((site: Site) => T) | ExpressionError;

/** No program has other variables by these names. */
const COORDINATES = ['threadIdx', 'blockIdx', 'blockDim', 'gridDim'];

export class LaneExpression<T> {
  private readonly compiled = new WeakMap<Scope, Compiled<T>>();
  private readonly refusals = new Set<unknown>();
  /** Lane after lane is at the same pc. */
  private recent?: { readonly pc: bigint; readonly module?: LoadedModule; readonly scopes: readonly Scope[] };

  /** Refuses at once what no scope could make sense of. */
  constructor(
    readonly text: string,
    private readonly reading: Reading<T>,
  ) {
    const needsNoScope = namesIn(parse(text)).every((name) => COORDINATES.includes(name));
    const alone = needsNoScope && this.inScope(new Scope(undefined, 0n));
    if (alone instanceof ExpressionError) throw alone;
  }

  /** Whether the error is one of the text in some scope, and not of one lane's values. */
  isRefusal(error: unknown): error is ExpressionError {
    return this.refusals.has(error);
  }

  inScope(scope: Scope): Compiled<T> {
    let result = this.compiled.get(scope);
    if (!result) {
      try {
        result = this.reading(compile(this.text, scope));
      } catch (error) {
        if (!(error instanceof ExpressionError)) throw error;
        result = error;
        this.refusals.add(error);
      }
      this.compiled.set(scope, result);
    }
    return result;
  }

  /** In the innermost frame that has all of its names, or else in `wanted`. Throws UnknownName where there is none. */
  evaluate(lane: Lane, wanted?: SourceFrame): T {
    let unknown: UnknownName | undefined;
    for (let depth = 0, frame: Frame | undefined = lane.innermostFrame(); frame; frame = lane.frames()[++depth]) {
      if (wanted?.height !== undefined && wanted.height !== lane.frames().length - depth) continue;
      for (const scope of this.scopesOf(lane, frame.lookupPc)) {
        if (wanted && wanted.routine !== scope.routine) continue;
        const read = this.inScope(scope);
        if (typeof read === 'function') return read({ lane, frame });
        if (!(read instanceof UnknownName)) throw read;
        // The frame that knows the most of the text is likeliest the one that was meant.
        if (!unknown || read.at > unknown.at) unknown = read;
      }
    }
    throw unknown ?? NOT_IN_FUNCTION;
  }

  private scopesOf({ model }: Lane, pc: bigint): readonly Scope[] {
    const module = model.modules.at(pc);
    if (this.recent?.pc !== pc || this.recent.module !== module)
      this.recent = { pc, module, scopes: scopesAt(module, pc) };
    return this.recent.scopes;
  }
}

const NOT_IN_FUNCTION = new UnknownName('the lane is not in that function', 0);
