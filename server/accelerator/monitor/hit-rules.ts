// Which lanes' hits the client is spared: by the user's filters, and by what a companion has told of its breakpoints.

import { messageOf } from '../../target/errors';
import type { HitRole, HitRules, LaneSettings } from '../control/settings';
import { AS_CONDITION, type LaneExpression } from '../model/expression/lane-expression';
import { scopesAt } from '../model/expression/scope';
import { ExpressionError, pointAt } from '../model/expression/syntax';
import { isMissingValue, type Lane } from '../model/lane';
import type { LoadedModule } from '../model/loaded-module';
import { isLine, linesAt } from '../model/source-lines';
import { expressionOf } from './survey';

type Condition = LaneExpression<boolean>;

interface Test {
  readonly text: string;
  holds(lane: Lane): boolean;
}

/** All of the client's breakpoints at one address. */
export interface Told {
  /** A hit is wanted if any of them holds. */
  readonly conditions?: readonly string[];
  /** The client leaves the conditions to the server, and will not test them again. */
  readonly decides?: boolean;
  readonly isPlain?: boolean;
}

interface ClientTest extends Test {
  /** False if the names could be those of either of two functions, and it lets through what holds in one. */
  readonly isExact: boolean;
}

interface Rule extends Told {
  readonly test?: Test;
}

const testOf = (condition: Condition): Test => ({ text: condition.text, holds: (lane) => condition.evaluate(lane) });

/** As a client would read it: in the breakpoint's own function, and never in a caller. Throws if it cannot. */
function clientTest(conditions: readonly string[], module: LoadedModule, pc: bigint): ClientTest {
  const all = scopesAt(module, pc);
  const scopes = all.slice(0, all.findIndex(({ startsInlinedCall }) => !startsInlinedCall) + 1);
  const readers = conditions.flatMap((text) => {
    const condition = expressionOf(text, AS_CONDITION);
    const compiled = scopes.map((scope) => condition.inScope(scope));
    const found = compiled.filter((each) => typeof each === 'function');
    if (found.length === 0) throw compiled[0];
    return found;
  });
  return {
    text: conditions.join(' or '),
    isExact: readers.length === conditions.length,
    holds(lane) {
      const site = { lane, frame: lane.innermostFrame() };
      return readers.some((read) => read(site));
    },
  };
}

export class LaneRules implements HitRules {
  filter?: Test;
  lineFilters: readonly (Test & { readonly file: string; readonly line: number })[] = [];
  /** They go with their module, since other code may be loaded at its address. */
  private told = new WeakMap<LoadedModule, Map<bigint, Rule>>();
  private lastComplaint?: string;

  constructor(private readonly settings: LaneSettings) {}

  static of(settings: LaneSettings): LaneRules {
    const rules = settings.hits instanceof LaneRules ? settings.hits : new LaneRules(settings);
    settings.hits = rules;
    return rules;
  }

  setFilter(text: string | undefined): void {
    this.filter = text === undefined ? undefined : testOf(expressionOf(text, AS_CONDITION));
    this.lastComplaint = undefined;
  }

  setLineFilter(file: string, line: number, text: string | undefined): void {
    const added = text === undefined ? [] : [{ file, line, ...testOf(expressionOf(text, AS_CONDITION)) }];
    this.lineFilters = [...this.lineFilters.filter((each) => each.file !== file || each.line !== line), ...added];
    this.lastComplaint = undefined;
  }

  forgetTold(): void {
    this.told = new WeakMap();
    this.lastComplaint = undefined;
  }

  /** Returns whether the server decides the conditions alone. */
  tell(module: LoadedModule, pc: bigint, told: Told): boolean {
    let test: ClientTest | undefined;
    try {
      test = told.conditions?.length ? clientTest(told.conditions, module, pc) : undefined;
    } catch (error) {
      if (!isMissingValue(error)) throw error;
      const reason = error.message.split('\n')[0];
      this.settings.lastRefusal = `the client tests ${told.conditions?.join(' or ')}, since the server cannot: ${reason}`;
    }
    const decides = told.decides === true && test?.isExact === true;
    this.told.set(module, (this.told.get(module) ?? new Map()).set(pc, { ...told, decides, test }));
    return decides;
  }

  isPlain(module: LoadedModule, pc: bigint): boolean {
    // Whoever has set a filter wants each lane that it lets through.
    const isFiltered = this.filter || this.lineFilter(module, pc);
    return !isFiltered && this.told.get(module)?.get(pc)?.isPlain === true;
  }

  passesFilter(lane: Lane): boolean {
    return this.passes(this.filter, lane);
  }

  accepts(lane: Lane, role: HitRole, say: (line: string) => void): boolean {
    const { pc } = lane.wave;
    const module = lane.model.modules.at(pc);
    const rule = module && this.told.get(module)?.get(pc);
    if (
      role !== 'at-goal' &&
      !(this.passes(this.filter, lane, say) && this.passes(this.lineFilter(module, pc), lane, say))
    )
      return false;
    if (rule?.decides) return this.passes(rule.test, lane, say);
    // The client may have a breakpoint of its own at this address, for the lane that it steps.
    return role !== 'other' || this.passes(rule?.test, lane);
  }

  private lineFilter(module: LoadedModule | undefined, pc: bigint): Test | undefined {
    if (!module || this.lineFilters.length === 0) return undefined;
    const here = linesAt(module, pc);
    return this.lineFilters.findLast(({ file, line }) => here.some((place) => isLine(place, file, line)));
  }

  /** A lane that cannot be tested passes. Without `say` the client tests it again, and has its own words for that. */
  private passes(test: Test | undefined, lane: Lane, say?: (line: string) => void): boolean {
    if (!test) return true;
    try {
      return test.holds(lane);
    } catch (error) {
      if (!isMissingValue(error)) throw error;
      const why = error instanceof ExpressionError ? pointAt(error, test.text) : messageOf(error);
      if (why !== this.lastComplaint) say?.(`accel-server: ${lane.name()} stops, since it cannot be tested: ${why}`);
      this.lastComplaint = why;
      return true;
    }
  }
}
