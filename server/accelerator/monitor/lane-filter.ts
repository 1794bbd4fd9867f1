// The conditions of `monitor filter`: C's integer operators over a lane's coordinates.
import type { Dim3 } from '../../../plugins/api';
import { clusterOf } from '../model/coordinates';
import type { Lane } from '../model/lane';
import { complaint } from './arguments';

type Term = (lane: Lane) => number;

const MAX_TOKENS = 500;
const VECTORS = new Map<string, (lane: Lane) => Dim3>([
  ['threadIdx', (lane) => lane.threadIndex],
  ['blockIdx', (lane) => lane.wave.blockIndex],
  ['blockDim', (lane) => lane.wave.blockSize],
  ['gridDim', (lane) => lane.wave.launch.grid],
  ['clusterIdx', (lane) => clusterOf(lane.wave).index],
  ['clusterDim', (lane) => clusterOf(lane.wave).size],
]);

/** JavaScript's own operators keep 32 bits, and an index in a large grid has more. A division by zero stays no number. */
function bitwise(combine: (a: bigint, b: bigint) => bigint): (a: number, b: number) => number {
  return (a, b) => (Number.isInteger(a) && Number.isInteger(b) ? Number(combine(BigInt(a), BigInt(b))) : Number.NaN);
}

/** From the loosest to the tightest. */
const LEVELS: readonly Readonly<Record<string, (a: number, b: number) => number | boolean>>[] = [
  { '||': (a, b) => a !== 0 || b !== 0 },
  { '&&': (a, b) => a !== 0 && b !== 0 },
  { '|': bitwise((a, b) => a | b) },
  { '^': bitwise((a, b) => a ^ b) },
  { '&': bitwise((a, b) => a & b) },
  { '==': (a, b) => a === b, '!=': (a, b) => a !== b },
  { '<': (a, b) => a < b, '<=': (a, b) => a <= b, '>': (a, b) => a > b, '>=': (a, b) => a >= b },
  { '<<': (a, b) => a * 2 ** b, '>>': (a, b) => Math.floor(a / 2 ** b) },
  { '+': (a, b) => a + b, '-': (a, b) => a - b },
  { '*': (a, b) => a * b, '/': (a, b) => Math.trunc(a / b), '%': (a, b) => a % b },
];

export function parseLaneFilter(text: string): (lane: Lane) => boolean {
  const tokens = text.match(/[\w.]+|&&|\|\||[<>=!]=|<<|>>|\S/g) ?? [];
  if (tokens.length > MAX_TOKENS) throw complaint(`a filter has at most ${MAX_TOKENS} words and signs`);
  const unexpected = (token: string | undefined): Error =>
    complaint(
      `cannot read the filter at ${token ? `"${token}"` : 'its end'}; it may use numbers, C's operators, lane, and .x, .y and .z of ${[...VECTORS.keys()].join(', ')}`,
    );

  const primary = (): Term => {
    const token = tokens.shift();
    if (token === '!' || token === '-') {
      const operand = primary();
      return token === '!' ? (lane) => Number(operand(lane) === 0) : (lane) => -operand(lane);
    }
    if (token === '(') {
      const inner = binary(0);
      if (tokens[0] !== ')') throw unexpected(tokens[0]);
      tokens.shift();
      return inner;
    }
    if (token === 'lane') return (lane) => lane.index;
    if (token && /^(0x[0-9a-f]+|\d+)$/i.test(token)) return () => Number(token);
    const [, name = '', axis = ''] = /^(\w+)\.([xyz])$/.exec(token ?? '') ?? [];
    const [vector, index] = [VECTORS.get(name), 'xyz'.indexOf(axis)];
    if (!vector) throw unexpected(token);
    return (lane) => vector(lane)[index] as number;
  };

  const binary = (level: number): Term => {
    const operators = LEVELS[level];
    if (!operators) return primary();
    let term = binary(level + 1);
    while (Object.hasOwn(operators, tokens[0] ?? '')) {
      const combine = operators[tokens.shift() as string] as (a: number, b: number) => number | boolean;
      const [left, right] = [term, binary(level + 1)];
      term = (lane) => Number(combine(left(lane), right(lane)));
    }
    return term;
  };

  const condition = binary(0);
  if (tokens.length > 0) throw unexpected(tokens[0]);
  return (lane) => Boolean(condition(lane));
}
