// Sets of coordinates in words, as boxes that are named by two corners.
import type { Dim3 } from '../../../plugins/api';
import { unflatten } from '../model/coordinates';

export const MAX_RANGES_SHOWN = 8;

/** Flat indexes, both ends included. */
export type Run = [first: number, last: number];

interface Box {
  readonly from: Dim3;
  to: Dim3;
}

export function extend(runs: Run[], index: number): void {
  const last = runs.at(-1);
  if (last?.[1] === index - 1) last[1] = index;
  else runs.push([index, index]);
}

function rowsOf([first, last]: Run, size: Dim3): Box[] {
  const rows: Box[] = [];
  for (let start = first, end = first; start <= last; start = end + 1) {
    end = Math.min(last, start - (start % size[0]) + size[0] - 1);
    rows.push({ from: unflatten(start, size), to: unflatten(end, size) });
  }
  return rows;
}

/** Joins boxes that follow each other along the axis, and agree in the other two. */
function joined(boxes: readonly Box[], axis: 1 | 2): Box[] {
  const open = new Map<string, Box>();
  return boxes.filter((box) => {
    const face = `${box.from.with(axis, 0)} ${box.to.with(axis, 0)}`;
    const before = open.get(face);
    const follows = before?.to[axis] === box.from[axis] - 1;
    if (follows) before.to = box.to;
    else open.set(face, box);
    return !follows;
  });
}

export function describeRuns(runs: readonly Run[], size: Dim3): string {
  const rows = runs.flatMap((run) => rowsOf(run, size));
  const boxes = joined(joined(rows, 1), 2);
  const shown = boxes
    .slice(0, MAX_RANGES_SHOWN)
    .map(({ from, to }) => (`${from}` === `${to}` ? `(${from})` : `(${from})-(${to})`));
  return shown.join(' ') + (boxes.length > shown.length ? ` and ${boxes.length - shown.length} more ranges` : '');
}
