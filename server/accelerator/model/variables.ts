// Where a frame's variables are, by the module's own debug information.
import { isDeepStrictEqual } from 'node:util';
import { AT, OP, TAG } from '../../../debuginfo/dwarf/constants';
import { type EvaluationContext, evaluate } from '../../../debuginfo/dwarf/evaluate';
import { type Location, Unavailable } from '../../../debuginfo/dwarf/location';
import {
  codeRanges,
  contains,
  type Entry,
  type Expression,
  type LocationEntry,
  operation,
  type Range,
  type Value,
} from '../../../debuginfo/dwarf/model';
import type { Frame } from '../../../debuginfo/dwarf/unwind';
import type { LoadedModule } from './loaded-module';

export const EVERYWHERE: Range = { start: 0n, end: 1n << 64n };
const SCOPES: readonly number[] = [TAG.namespace, TAG.subprogram, TAG.lexicalBlock, TAG.inlinedSubroutine];

export function locationsOf(value: Value | undefined): readonly LocationEntry[] {
  if (value?.kind === 'expression') return [{ start: EVERYWHERE.start, end: EVERYWHERE.end, expression: value.value }];
  return value?.kind === 'locations' ? value.value : [];
}

export function withBias(expression: Expression, bias: bigint): Expression {
  return expression.map((each) => (each.code === OP.addr ? operation(OP.addr, (each.operands[0] ?? 0n) + bias) : each));
}

/** Whether a variable is in the same place at both. */
export function staysPut(variable: Entry, module: LoadedModule, from: bigint, to: bigint): boolean {
  const at = (pc: bigint): Expression | undefined =>
    module.locationsOf(variable).find((each) => contains(each, pc - module.bias))?.expression;
  return isDeepStrictEqual(at(from), at(to));
}

/** Evaluates a location expression of the frame's function. Registers in the result are still the frame's. */
export function locate(expression: Expression, frame: Frame, module: LoadedModule): Location {
  const context: EvaluationContext = {
    register: (number) => frame.register(number),
    contents: (location, size) => frame.contents(location, size),
    lane: () => frame.lane(),
    entryValue: (number) => frame.entryValue(number),
    cfa: () => frame.cfa(),
    frameBase() {
      const base = module.frameBaseAt(frame.lookupPc);
      if (!base) throw new Unavailable('the function has no frame base here');
      return frame.addressOf(evaluate(base, frame));
    },
  };
  return evaluate(expression, context);
}

/** Those in scope at `pc` that have a location there, the file's own included. */
export function variablesAt(pc: bigint, module: LoadedModule): { entry: Entry; expression: Expression }[] {
  const covers = (range: Range): boolean => contains(range, pc - module.bias);
  const collect = (scope: Entry): ReturnType<typeof variablesAt> =>
    scope.children.flatMap((entry) => {
      if (SCOPES.includes(entry.tag))
        return entry.tag === TAG.namespace || codeRanges(entry).some(covers) ? collect(entry) : [];
      const found = entry.attributes.has(AT.location) ? module.locationsOf(entry).find(covers) : undefined;
      return found ? { entry, expression: withBias(found.expression, module.bias) } : [];
    });
  return module.code.units().flatMap((unit) => (codeRanges(unit).some(covers) ? collect(unit) : []));
}
