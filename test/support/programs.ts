// Compiles the programs under test/programs, once for each change of source, place or options.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { DIST, ROOT } from './paths';

const MOCKACCEL_CC = join(DIST, 'mockaccel-cc');

export const source = (name: string) => resolve(ROOT, 'test/programs', name);

/** The file, and those of ours that it includes. */
function textsOf(file: string, directories: readonly string[]): string[] {
  const paths = new Set([file]);
  for (const path of paths) {
    for (const [, name = ''] of readFileSync(path, 'latin1').matchAll(/^#include ["<](.+)[">]/gm)) {
      const found = [dirname(path), ...directories].map((each) => resolve(each, name)).find(existsSync);
      if (found) paths.add(found);
    }
  }
  return Array.from(paths, (path) => readFileSync(path, 'latin1'));
}

export function compile(compiler: string, file: string, flags: readonly string[], name: string): string {
  const directories = flags.filter((flag) => flag.startsWith('-I')).map((flag) => flag.slice(2));
  // Debug information names the source's path and the directory that the compiler ran in.
  const inputs = [compiler, ROOT, source(file), ...flags, ...textsOf(source(file), directories)];
  const hash = createHash('sha1').update(inputs.join(' '));
  if (compiler === MOCKACCEL_CC) hash.update(String(statSync(compiler).mtimeMs));
  const directory = join(ROOT, 'build/programs', hash.digest('hex').slice(0, 12));
  const output = join(directory, name);
  if (!existsSync(output)) {
    mkdirSync(directory, { recursive: true });
    const partial = `${output}.${process.pid}`;
    execFileSync(compiler, [source(file), '-o', partial, ...flags], { stdio: 'pipe' });
    renameSync(partial, output);
  }
  return output;
}

export const stem = (file: string) => basename(file).replace(/\.\w+$/, '');

export function cpuProgram(file: string, ...flags: string[]): string {
  return compile(file.endsWith('.cc') ? 'g++' : 'gcc', file, ['-g', '-pthread', '-D_GNU_SOURCE', ...flags], stem(file));
}

export function hostProgram(file: string, ...flags: string[]): string {
  return compile(MOCKACCEL_CC, file, ['-g', '-pthread', ...flags], stem(file));
}

export function kernel(file: string, ...flags: string[]): string {
  return compile(
    MOCKACCEL_CC,
    file,
    ['--device', '-g', ...flags],
    `${stem(file)}.${flags.includes('-c') ? 'o' : 'elf'}`,
  );
}

/** The line that ends in the comment `@mark`. */
export function lineOf(file: string, mark: string): number {
  const line = readFileSync(source(file), 'utf8')
    .split('\n')
    .findIndex((text) => text.endsWith(`// @${mark}`));
  if (line < 0) throw new Error(`${file} has no mark ${mark}`);
  return line + 1;
}

export const placeOf = (file: string, mark: string) => `${basename(file)}:${lineOf(file, mark)}`;

/** The command that runs one kernel of kernels.c; see launch.c. */
export function launchOf(name: string, blocks: number, threads: number, ...flags: string[]): string[] {
  return [hostProgram('launch.c'), kernel('kernels.c', ...flags), name, String(blocks), String(threads)];
}
