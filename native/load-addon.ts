import { openSync, readdirSync } from 'node:fs';
import { join } from 'node:path';

const held = new Map<string, number>();

/** The path of a built file. They all lie beside the bundle. That of a held file is of use in this process only. */
export function builtFile(name: string): string {
  return held.has(name) ? `/proc/self/fd/${held.get(name)}` : join(__dirname, name);
}

/** Keeps these files open, so that those of this version are still there after an upgrade of the package. */
export function holdBuiltFiles(names: RegExp): void {
  for (const name of readdirSync(__dirname)) if (names.test(name)) held.set(name, openSync(builtFile(name), 'r'));
}

export function loadAddon<Exports>(name: string): Exports {
  const module = { exports: {} as Exports };
  process.dlopen(module, builtFile(`${name}.node`));
  return module.exports;
}
