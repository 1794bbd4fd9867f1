// The server runs as bundles, so a trace is put back into terms of the source files before it is shown.
import { readFileSync } from 'node:fs';
import { SourceMap } from 'node:module';
import { builtFile } from '../../native/load-addon';

const PLACE_IN_BUNDLE = /bundle:([\w-]+):(\d+):(\d+)/g;
const maps = new Map<string, SourceMap>();

export function sourceTrace(error: unknown): string {
  const trace = (error instanceof Error && error.stack) || String(error);
  return trace.replace(PLACE_IN_BUNDLE, (place, script: string, line: string, column: string) => {
    const map = maps.get(script) ?? new SourceMap(JSON.parse(readFileSync(builtFile(`${script}.js.map`), 'utf8')));
    maps.set(script, map);
    const entry = map.findEntry(Number(line) - 1, Number(column) - 1);
    if (!('originalSource' in entry)) return place;
    return `${entry.originalSource.replace(/^\.\.\//, '')}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
  });
}
