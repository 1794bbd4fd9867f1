// Plugins of test/plugins that are made from the built-in ones.
import { readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { scratchDirectory } from '../support/child';
import { DIST } from '../support/paths';

export interface Alterations {
  /** How long each step takes. */
  stepMs?: number;
  /** How long a read of memory takes in the last lane of each wave. */
  readMs?: number;
  /** The abilities that it declares. */
  stepsInTurns?: boolean;
  runsTo?: boolean;
  /** It tells nothing of its code, so the server steps every instruction. */
  stepsEach?: boolean;
  /** A member of the device or of its conventions, which throws. */
  refuses?: string;
  watchesGlobalOnly?: boolean;
  /** Local memory below this cannot be read. */
  localStart?: number;
}

/** Returns the path for `--plugin`. */
export function builtPlugin(file: string, environment = {}): string {
  const directory = scratchDirectory();
  for (const name of readdirSync(DIST)) symlinkSync(join(DIST, name), join(directory, name));
  const outfile = join(directory, 'plugin.cjs');
  const define = Object.fromEntries(
    Object.entries(environment).map(([name, value]) => [`process.env.${name}`, JSON.stringify(value)]),
  );
  buildSync({
    entryPoints: [`test/plugins/${file}`],
    bundle: true,
    platform: 'node',
    outfile,
    define,
    logLevel: 'error',
  });
  return outfile;
}

/** The server's options. */
export function altered(alterations: Alterations, vendor = 'mock'): string[] {
  return ['--plugin', builtPlugin('altered-device.ts', { ALTERATIONS: JSON.stringify({ vendor, ...alterations }) })];
}
