// Runs in the grid's page. All text of the program's goes in as text.
import type { Cell } from '../../../server/accelerator/monitor/lane-values';
import type { FromPage, ToPage } from './grid';

declare function acquireVsCodeApi(): { postMessage(message: FromPage): void };

/** A block of one row is wrapped, at a width that divides every wave's. */
const WRAPPED_COLUMNS = 8;
const MAX_COLUMNS = 32;
const MAX_CHARACTERS = 12;

const editor = acquireVsCodeApi();
const element = (selector: string): HTMLElement => document.querySelector(selector) as HTMLElement;
const input = element('input') as HTMLInputElement;
const isNotFinite = ({ text }: Cell): boolean => /^(nan|-?inf)$/.test(text);

/** From dark blue for the least to light yellow for the greatest, so that the order shows without colour vision too. */
function paint(button: HTMLElement, share: number): void {
  button.style.background = `oklch(${0.36 + 0.54 * share} 0.12 ${275 - 175 * share})`;
  button.style.color = share < 0.45 ? 'white' : 'black';
}

function draw({ kernel, block, blockSize: [width, height, depth], thread, cells }: NonNullable<ToPage['block']>): void {
  const numbered = cells
    .filter(({ number }) => number !== undefined)
    .sort((a, b) => Number(a.number) - Number(b.number));
  const [least, greatest] = [numbered[0], numbered.at(-1)];
  // Halved, since the distance between two doubles may be too large for one.
  const above = (cell: Cell | undefined): number => Number(cell?.number) / 2 - Number(least?.number) / 2;
  const others = [...new Set(cells.map(({ text }) => text))];
  const columns = height * depth > 1 && width <= MAX_COLUMNS ? width : WRAPPED_COLUMNS;
  const buttons = cells.map((cell, index) => {
    const [x, y, z] = cell.thread;
    const flat = x + width * (y + height * z);
    const button = document.createElement('button');
    button.textContent = cell.isMissing ? '–' : cell.text;
    button.title = `thread (${cell.thread}): ${cell.text}${cell.isSwitchedOff ? ', switched off' : ''}`;
    button.ariaLabel = button.title;
    button.style.gridArea = `${Math.floor(flat / columns) + 1} / ${(flat % columns) + 2}`;
    button.classList.toggle('current', `${cell.thread}` === `${thread}`);
    button.classList.toggle('off', cell.isSwitchedOff === true);
    button.classList.toggle('not-finite', isNotFinite(cell));
    if (cell.number !== undefined) paint(button, above(cell) / above(greatest) || 0);
    else if (!cell.isMissing && !isNotFinite(cell)) paint(button, others.indexOf(cell.text) / others.length);
    button.addEventListener('click', () => editor.postMessage({ cell: index }));
    return button;
  });
  const labels = Array.from({ length: Math.ceil((width * height * depth) / columns) }, (_, row) => {
    const label = document.createElement('span');
    label.textContent = columns === width && height > 1 ? `y ${row % height}` : String(row * columns);
    label.style.gridArea = `${row + 1} / 1`;
    return label;
  });
  const longest = Math.min(Math.max(...buttons.map(({ textContent }) => textContent?.length ?? 0)), MAX_CHARACTERS);
  element('#cells').style.gridTemplateColumns = `max-content repeat(${columns}, minmax(${longest + 1}ch, 1fr))`;
  element('#cells').replaceChildren(...labels, ...buttons);
  const strange = cells.filter(isNotFinite).length;
  const facts = [
    `${kernel}, block (${block})`,
    least && `from ${least.text} to ${greatest?.text}`,
    strange && `${strange} not finite`,
  ];
  element('#summary').textContent = facts.filter(Boolean).join(' · ');
}

element('form').addEventListener('submit', (event) => {
  event.preventDefault();
  editor.postMessage({ text: input.value });
});

let shownText: string | undefined;

window.addEventListener('message', ({ data: { text, block, problem } }: MessageEvent<ToPage>) => {
  // A stop must not undo what the user is typing.
  if (text !== shownText) input.value = text;
  shownText = text;
  element('#problem').textContent = problem ?? '';
  if (block) return draw(block);
  for (const stale of ['#cells', '#summary']) element(stale).replaceChildren();
});

editor.postMessage('ready');
