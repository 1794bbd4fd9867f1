// Evaluates an expression in many lanes, a few waves at a time, so that whoever asks can pause in between.
import type { Wave } from '../../../plugins/api';
import { flatten } from '../../../plugins/common/flatten';
import { parseWindow } from '../facade/windows';
import { lanesOf, sameBlock } from '../model/coordinates';
import type { DeviceModel } from '../model/device-model';
import { LaneExpression, type Reading, type SourceFrame } from '../model/expression/lane-expression';
import { ExpressionError, type Node, parse, pointAt, UnknownName } from '../model/expression/syntax';
import { isMissingValue, Lane } from '../model/lane';
import { complaint } from './arguments';

const WAVES_AT_A_TIME = 16;

export interface Progress {
  readonly done: number;
  readonly total: number;
}

/** Work that says how far it has got, in lanes, each time that it can be put off. */
export type Work<Result> = Generator<Progress, Result>;

export type Extent = 'wave' | 'block' | 'all';

export interface Visitor<T> {
  value(lane: Lane, value: T): void;
  /** `isElsewhere`: the lane is in no frame that has the expression's names. */
  failure(lane: Lane, why: string, isElsewhere: boolean): void;
}

function explained(error: unknown, text: string): unknown {
  return error instanceof ExpressionError ? Object.assign(complaint(pointAt(error, text)), { cause: error }) : error;
}

export function treeOf(text: string): Node {
  try {
    return parse(text);
  } catch (error) {
    throw explained(error, text);
  }
}

export function expressionOf<T>(text: string, reading: Reading<T>): LaneExpression<T> {
  try {
    for (const { 0: digits, index } of text.matchAll(/\b(0x[\da-f]{16}|\d{19})\b/gi)) {
      const mayBeWindow = /[*)=]\s*$/.test(text.slice(0, index)) && parseWindow(BigInt(digits));
      if (mayBeWindow)
        throw new ExpressionError("that is a client's address for a lane's memory, not the device's", index);
    }
    return new LaneExpression(text, reading);
  } catch (error) {
    throw explained(error, text);
  }
}

/** In the order of their launches, blocks and threads, which a device need not keep. */
export function wavesIn(extent: Extent, model: DeviceModel, own?: Wave): Wave[] {
  if (own && extent === 'wave') return [own];
  const block = ({ blockIndex, launch }: Wave): number => flatten(blockIndex, launch.grid);
  return model
    .waves()
    .filter((wave) => !own || extent === 'all' || sameBlock(wave, own))
    .sort((a, b) => a.launch.id - b.launch.id || block(a) - block(b) || a.firstThread - b.firstThread);
}

/** Throws if the expression means nothing in any of the lanes. */
export function* survey<T>(
  expression: LaneExpression<T>,
  model: DeviceModel,
  waves: readonly Wave[],
  frame: SourceFrame | undefined,
  visitor: Visitor<T>,
): Work<void> {
  const total = waves.reduce((sum, { live }) => sum + lanesOf(live).length, 0);
  const { changes } = model;
  let [done, refused] = [0, 0];
  let refusal: ExpressionError | undefined;
  const visit = (wave: Wave): void => {
    for (const index of lanesOf(wave.live)) {
      const lane = new Lane(model, wave, index);
      done++;
      try {
        visitor.value(lane, expression.evaluate(lane, frame));
      } catch (error) {
        if (!isMissingValue(error)) throw error;
        visitor.failure(lane, error.message, error instanceof UnknownName);
        if (!expression.isRefusal(error)) continue;
        refused++;
        if (!refusal || error.at > refusal.at) refusal = error;
      }
    }
  };
  for (let first = 0; first < waves.length; first += WAVES_AT_A_TIME) {
    if (first > 0) yield { done, total };
    if (model.changes !== changes) throw complaint('the lanes have changed since that search began');
    model.spaces.withSharedLines(() => waves.slice(first, first + WAVES_AT_A_TIME).forEach(visit));
  }
  if (refusal && refused === total) throw explained(refusal, expression.text);
}
