// Carries JSON through a launcher, which prefixes lines, and mixes those of several nodes in the middle of a line.
// A line has the same mark at both ends: who wrote it, its number, and its body's length and checksum. So a body that was
// torn in one place can be put together from what follows the one mark and what precedes the other.
import { createHash } from 'node:crypto';

/** Slurm splits a line at 1,024 bytes. */
const MAX_BODY = 800;
const SUM_DIGITS = 10;
const MARK = /"at":"(\w{8}) (\d+) (\d+) (\w{10})","items":|,"end":"(\w{8}) (\d+) (\d+) (\w{10})"/g;

function checksum(body: string): string {
  return createHash('sha256').update(body, 'latin1').digest('hex').slice(0, SUM_DIGITS);
}

/** Only ASCII, since a tear may fall inside a character. */
function asciiJson(value: unknown): string {
  return JSON.stringify(value).replace(
    /[\x7f-\uffff]/g,
    (code) => `\\u${code.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** An item that is too long for a line goes as pieces of its text. Quoting at most doubles them. */
function inPieces(text: string): string[] {
  if (text.length < MAX_BODY) return [text];
  const pieces = text.match(new RegExp(`.{1,${MAX_BODY / 2 - 20}}`, 'g')) ?? [];
  return pieces.map((piece, i) => JSON.stringify(i < pieces.length - 1 ? { piece } : { lastPiece: piece }));
}

function* joinPieces(items: Iterable<unknown>): Iterable<unknown> {
  let text = '';
  for (const item of items) {
    const { piece, lastPiece } = (item ?? {}) as { piece?: string; lastPiece?: string };
    text += piece ?? lastPiece ?? '';
    if (piece !== undefined) continue;
    yield lastPiece === undefined ? item : JSON.parse(text);
    text = '';
  }
}

export class LineWriter {
  private count = 0;

  /** `writer` has 8 letters or digits. */
  constructor(private readonly writer: string) {}

  /** Each line is a JSON object. */
  linesOf(items: readonly unknown[]): string[] {
    const bodies: string[] = [];
    for (const text of items.map(asciiJson).flatMap(inPieces)) {
      const last = bodies.at(-1);
      if (last && last.length + text.length < MAX_BODY) bodies[bodies.length - 1] = `${last},${text}`;
      else bodies.push(text);
    }
    return bodies.map((items) => {
      const body = `[${items}]`;
      const mark = `${this.writer} ${this.count++} ${body.length} ${checksum(body)}`;
      return `{"at":"${mark}","items":${body},"end":"${mark}"}`;
    });
  }
}

interface Traces {
  readonly length: number;
  readonly sum: string;
  /** Where the body starts and ends in the text. */
  start?: number;
  end?: number;
}

function bodyOf(text: string, { length, sum, start, end }: Traces): string | undefined {
  const head = start === undefined ? undefined : text.slice(start, start + length);
  const tail = end === undefined ? undefined : text.slice(Math.max(end - length, 0), end);
  const whole = [head, tail].find((body) => body && checksum(body) === sum);
  if (whole || !head || !tail) return whole;
  for (let tear = 1; tear < head.length && head[tear - 1] !== '\n'; tear++) {
    const body = head.slice(0, tear) + tail.slice(tear - length);
    if (!body.includes('\n') && checksum(body) === sum) return body;
  }
  return undefined;
}

/** For each writer, the ways to get the items of its lines, by their numbers. */
type Writers = Map<string, Map<number, () => unknown>>;

function linesOf(writers: Writers, writer: string): Map<number, () => unknown> {
  const lines = writers.get(writer) ?? new Map();
  writers.set(writer, lines);
  return lines;
}

function findMarks(text: string): Writers {
  const writers: Writers = new Map();
  const found = new Map<string, Traces>();
  for (const match of text.matchAll(MARK)) {
    const isStart = match[1] !== undefined;
    const [writer = '', number, length, sum = ''] = match.slice(isStart ? 1 : 5);
    const traces = found.get(`${writer} ${number}`) ?? { length: Number(length), sum };
    found.set(`${writer} ${number}`, traces);
    if (isStart) traces.start = match.index + match[0].length;
    else traces.end = match.index;
    linesOf(writers, writer).set(Number(number), () => JSON.parse(bodyOf(text, traces) ?? 'null'));
  }
  return writers;
}

/** For documents that no launcher has touched, however another tool has laid them out. */
function parseDocuments(text: string): Writers | undefined {
  const writers: Writers = new Map();
  try {
    for (const document of text.split(/(?<=^\})\n(?=\{)/m)) {
      for (const { at, items } of JSON.parse(document).lines) {
        const [writer, number] = at.split(' ');
        linesOf(writers, writer).set(Number(number), () => items);
      }
    }
  } catch {
    return undefined;
  }
  return writers;
}

function* itemsIn(lines: Map<number, () => unknown>): Iterable<unknown> {
  for (let number = 0, items = lines.get(0)?.(); Array.isArray(items); items = lines.get(++number)?.()) yield* items;
}

/** For each writer, its items up to the first line that is lost. Reading them may throw a SyntaxError. */
export function readItems(text: string): Iterable<unknown>[] {
  return Array.from((parseDocuments(text) ?? findMarks(text)).values(), (lines) => joinPieces(itemsIn(lines)));
}
