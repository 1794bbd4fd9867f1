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
export function lldbCommand(version: number): string | undefined {
  if (version === 22) return 'lldb-22';
  const path = join(CACHE, `lldb-${version}/bin/lldb-${version}`);
  return existsSync(path) ? path : undefined;
}
