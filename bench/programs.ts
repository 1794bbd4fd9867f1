// Compiles what the benchmark debugs, into build/bench.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';

export const DIRECTORY: string = resolve('build/bench');
export const WORK: string = join(DIRECTORY, 'work');
export const LAUNCH: string = join(DIRECTORY, 'launch');
export const LAUNCHES: string = join(DIRECTORY, 'launches');
export const THREADS: string = join(DIRECTORY, 'threads');
export const THREADS_WITH_RUNTIME: string = join(DIRECTORY, 'threads-with-runtime');
export const LEAST_TRACER: string = join(DIRECTORY, 'least-tracer');
export const MODULES: string = join(DIRECTORY, 'modules');
export const KERNELS: string = join(DIRECTORY, 'kernels.elf');
export const OTHER_KERNELS: string = join(DIRECTORY, 'dot.elf');
export const INLINED_KERNELS: string = join(DIRECTORY, 'inlined.elf');
export const LIBRARIES = 200;
export const linkedWith = (count: number): string => `${WORK}-${count}`;

export function buildPrograms(): void {
  mkdirSync(DIRECTORY, { recursive: true });
  const compile = (...args: string[]): unknown => execFileSync('cc', ['-g', '-O0', '-pthread', ...args]);
  const part = (index: number): string => join(DIRECTORY, `libpart${index}.so`);
  compile('bench/programs/work.c', '-o', WORK);
  compile('-shared', '-fPIC', '-Wl,--build-id=none', 'test/programs/library.c', '-o', part(0));
  const forMock = (...args: string[]): unknown => execFileSync('dist/mockaccel-cc', ['-g', ...args]);
  forMock('test/programs/launch.c', '-o', LAUNCH);
  forMock('bench/programs/launches.c', '-o', LAUNCHES);
  compile('-O2', 'bench/programs/least-tracer.c', '-o', LEAST_TRACER);
  compile('bench/programs/threads.c', '-o', THREADS);
  forMock('bench/programs/threads.c', '-pthread', '-Wl,--no-as-needed', '-o', THREADS_WITH_RUNTIME);
  forMock('test/programs/modules.c', '-o', MODULES);
  forMock('--device', 'test/programs/kernels.c', '-o', KERNELS);
  forMock('--device', 'examples/dot-product/kernel.c', '-o', OTHER_KERNELS);
  forMock('--device', 'test/programs/inlined.c', '-o', INLINED_KERNELS);
  for (let i = 1; i < LIBRARIES; i++) copyFileSync(part(0), part(i));
  for (const count of [LIBRARIES / 10, LIBRARIES]) {
    const parts = Array.from({ length: count }, (_, i) => part(i));
    compile('bench/programs/work.c', '-Wl,--no-as-needed', ...parts, '-o', linkedWith(count));
  }
}
