// Compiles what the benchmark debugs, into build/bench.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';

export const DIRECTORY: string = resolve('build/bench');
export const WORK: string = join(DIRECTORY, 'work');
export const LIBRARIES = 200;
export const linkedWith = (count: number): string => `${WORK}-${count}`;

export function buildPrograms(): void {
  mkdirSync(DIRECTORY, { recursive: true });
  const compile = (...args: string[]): unknown => execFileSync('cc', ['-g', '-O0', '-pthread', ...args]);
  const part = (index: number): string => join(DIRECTORY, `libpart${index}.so`);
  compile('bench/programs/work.c', '-o', WORK);
  compile('-shared', '-fPIC', '-Wl,--build-id=none', 'test/programs/library.c', '-o', part(0));
  for (let i = 1; i < LIBRARIES; i++) copyFileSync(part(0), part(i));
  for (const count of [LIBRARIES / 10, LIBRARIES]) {
    const parts = Array.from({ length: count }, (_, i) => part(i));
    compile('bench/programs/work.c', '-Wl,--no-as-needed', ...parts, '-o', linkedWith(count));
  }
}
