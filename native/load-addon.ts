import { join } from 'node:path';

/** The path of a built file. They all lie beside the bundle. */
export function builtFile(name: string): string {
  return join(__dirname, name);
}

export function loadAddon<Exports>(name: string): Exports {
  const module = { exports: {} as Exports };
  process.dlopen(module, builtFile(`${name}.node`));
  return module.exports;
}
