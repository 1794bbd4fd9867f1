import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

// Tests and benchmarks start in the project's root.
export const ROOT = process.cwd();
export const DIST = join(ROOT, 'dist');
export const SERVER = join(DIST, 'accel-server');
/** Where set-up puts the tools that it fetches. */
export const CACHE = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'accel-server');

/** Undefined for a version that could not be installed. */
function fetchedClient(name: string): string | undefined {
  const path = join(CACHE, name, 'bin', name);
  return existsSync(path) ? path : undefined;
}

export const lldbCommand = (version: number) => (version === 22 ? 'lldb-22' : fetchedClient(`lldb-${version}`));
export const gdbCommand = (version: number) => (version === 13 ? 'gdb' : fetchedClient(`gdb-${version}`));
