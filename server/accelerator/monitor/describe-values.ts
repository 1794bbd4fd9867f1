// The words of `monitor print` and `monitor find`.
import type { Cell, Finding, Group, Summary } from './lane-values';

const lanesInWords = (count: number): string => `${count} lane${count === 1 ? '' : 's'}`;

/** Neighbours with one value share a row. */
export function foldCells(cells: readonly Cell[]): { threads: string; text: string }[] {
  const rows: { first: Cell; last: Cell; text: string }[] = [];
  // A lane that has ended leaves a gap, and a range is a box, so it stays within one row of the block.
  const follows = ([x, y, z]: Cell['thread'], { thread }: Cell): boolean => `${[x - 1, y, z]}` === `${thread}`;
  for (const cell of cells) {
    const text = (cell.isMissing ? `<${cell.text}>` : cell.text) + (cell.isSwitchedOff ? ' (switched off)' : '');
    const row = rows.at(-1);
    if (row?.text === text && follows(cell.thread, row.last)) row.last = cell;
    else rows.push({ first: cell, last: cell, text });
  }
  return rows.map(({ first, last, text }) => ({
    threads: `(${first.thread})${first === last ? '' : `-(${last.thread})`}`,
    text,
  }));
}

export function describeCells(cells: readonly Cell[]): string {
  const rows = foldCells(cells);
  const width = Math.max(...rows.map(({ threads }) => threads.length));
  return rows.map(({ threads, text }) => `  thread ${threads.padEnd(width)}  ${text}\n`).join('');
}

function describeGroup({ label, count, lanes }: Group): string {
  return `  ${label} in ${lanesInWords(count)}${lanes.map((line) => (lanes.length > 1 ? `\n    ${line}` : `: ${line}`)).join('')}\n`;
}

const describeMissing = (groups: readonly Group[]): string =>
  groups.map((group) => describeGroup({ ...group, label: `<${group.label}>` })).join('');

export function describeSummary(text: string, { count, values, least, greatest, notable, missing }: Summary): string {
  const extremes = Object.entries(values?.length === 1 ? {} : { least, greatest }).map(([name, extreme]) =>
    extreme ? `  ${name} ${extreme.text}, first in ${extreme.lane}\n` : '',
  );
  const groups = [...(values ?? []), ...notable.filter(({ label }) => !values?.some((each) => each.label === label))];
  const advice = values || least ? '' : '  The values are too many to list. Print a number, or one wave.\n';
  return `${text} in ${lanesInWords(count)}:\n${extremes.join('')}${advice}${groups.map(describeGroup).join('')}${describeMissing(missing)}`;
}

export function describeFinding(text: string, { tested, count, lanes, missing }: Finding): string {
  const heading = `${text} holds in ${count} of ${lanesInWords(tested)}${count > 0 ? ':' : '.'}\n`;
  return (
    heading +
    lanes.map((line) => `  ${line}\n`).join('') +
    (missing.length > 0 ? `Not tested:\n${describeMissing(missing)}` : '')
  );
}
