// Finds the debuggers of this machine, and their companion scripts.
import { accessSync, constants, readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { builtFile } from '../../native/load-addon';
import { unlessSystemRefuses } from '../target/errors';

/** The name itself, or else the newest of those that distributions number, such as `lldb-22`. */
export function findClient(name: string): string | undefined {
  if (name.includes('/')) return name;
  const found = (process.env.PATH ?? '').split(delimiter).flatMap((directory) =>
    (unlessSystemRefuses(() => readdirSync(directory)) ?? [])
      .filter((file) => file.startsWith(name) && /^(-\d+)?$/.test(file.slice(name.length)))
      .map((file) => ({
        path: join(directory, file),
        version: Number(file.slice(name.length + 1) || Number.MAX_VALUE),
      }))
      .filter(({ path }) => unlessSystemRefuses(() => accessSync(path, constants.X_OK) ?? true)),
  );
  return found.sort((a, b) => b.version - a.version)[0]?.path;
}

export const companionOf = (client: 'gdb' | 'lldb'): string => builtFile(`../companions/accel_${client}.py`);

/** As one argument of an lldb command. */
export const quotedForLldb = (text: string): string => `"${text.replace(/["\\`$]/g, '\\$&')}"`;

export const loadLldbCompanion = (): string => `command script import ${quotedForLldb(companionOf('lldb'))}`;
