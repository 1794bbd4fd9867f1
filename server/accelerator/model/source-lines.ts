// Which source lines a client may have meant by a breakpoint at a pc.
import { posix } from 'node:path';
import { AT } from '../../../debuginfo/dwarf/constants';
import { attribute, codeRanges, contains, type Entry, type LineRow } from '../../../debuginfo/dwarf/model';
import { type Scope, scopesAt } from './expression/scope';
import type { LoadedModule } from './loaded-module';

export interface SourceLine {
  readonly path: string;
  readonly line: number;
}

function lineIn(unit: Entry | undefined, file: number, line: number): SourceLine[] {
  const table = unit && attribute(unit, AT.statementList, 'lines');
  const { name, directory = 0 } = table?.files[file - 1] ?? {};
  if (!unit || !name || line === 0) return [];
  const base = attribute(unit, AT.compilationDirectory, 'string') ?? '';
  return [{ path: posix.resolve('/', base, table?.directories[directory - 1] ?? '', name), line }];
}

function rowsAround({ unit, pc }: Scope): readonly LineRow[] {
  const sequences = (unit && attribute(unit, AT.statementList, 'lines')?.sequences) ?? [];
  return sequences.find((sequence) => contains(sequence, pc))?.rows ?? [];
}

const knownLines = new WeakMap<Scope, SourceLine[]>();

/** Its own line; that of an inlined call which starts there; and its function's first, if the prologue ends there. */
export function linesAt(module: LoadedModule, address: bigint): readonly SourceLine[] {
  const scopes = scopesAt(module, address);
  const inner = scopes[0] as Scope;
  const known = knownLines.get(inner);
  if (known) return known;
  const { pc, unit } = inner;
  const rows = rowsAround(inner);
  const start = scopes.flatMap(({ routine }) => (routine ? codeRanges(routine).slice(0, 1) : [])).at(-1)?.start ?? pc;
  const [entry, ...body] = rows.filter((row) => row.address >= start && row.address <= pc);
  const afterPrologue = body.find(({ endsPrologue }) => endsPrologue) ?? body.find((row) => row.address > start);
  const own = [
    rows.findLast((row) => row.address <= pc && row.line > 0),
    afterPrologue?.address === pc ? entry : undefined,
  ];
  const calls = scopes.slice(
    0,
    scopes.findIndex(({ startsInlinedCall }) => !startsInlinedCall),
  );
  const numberOf = ({ routine }: Scope, name: number): number =>
    Number(routine && attribute(routine, name, 'constant'));
  const lines = [
    ...own.flatMap((row) => (row ? lineIn(unit, row.file, row.line) : [])),
    ...calls.flatMap((call) => lineIn(unit, numberOf(call, AT.callFile), numberOf(call, AT.callLine))),
  ];
  knownLines.set(inner, lines);
  return lines;
}

/** Compilers give no line to the place where branches meet, which is where a lane that is switched off waits. */
export function nextLineFrom(module: LoadedModule, address: bigint): SourceLine | undefined {
  const scope = scopesAt(module, address)[0] as Scope;
  const row = rowsAround(scope).find((each) => each.address >= scope.pc && each.line > 0);
  return row && lineIn(scope.unit, row.file, row.line)[0];
}

/** `file` may be any end of a path, as in a client's `break`. */
export const isLine = (place: SourceLine, file: string, line: number): boolean =>
  place.line === line && (place.path === file || place.path.endsWith(`/${posix.normalize(file)}`));

/** The first address of each row that the line has in the module. Undefined if the module has no code of that file. */
export function addressesOfLine(module: LoadedModule, file: string, line: number): bigint[] | undefined {
  const rows = module.code.units().flatMap((unit) => {
    const table = attribute(unit, AT.statementList, 'lines');
    const isFile =
      table?.files.map((_, i) => lineIn(unit, i + 1, line).some((place) => isLine(place, file, line))) ?? [];
    const all = isFile.includes(true) ? (table?.sequences.flatMap((sequence) => sequence.rows) ?? []) : [];
    return all.filter((row) => isFile[row.file - 1] && module.code.isCode(row.address));
  });
  return rows.length > 0
    ? rows.filter((row) => row.line === line).map(({ address }) => address + module.bias)
    : undefined;
}
