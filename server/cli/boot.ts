// Runs the server's scripts with the code that V8 compiled for them at build time. Another version of Node compiles anew.

import { readFileSync } from 'node:fs';
import { Script } from 'node:vm';
import * as builtFiles from '../../native/load-addon';
import * as engineFlags from './engine-flags';

const { builtFile, holdBuiltFiles } = builtFiles;
const { tuneEngine, withDefaultFlags } = engineFlags;

/** Those that the server itself loads or starts only when it needs them. */
const LATE_FILES = /^(late-|server\.)|(?<!^host)\.node$|\.map$|-debug\.so$|^accel-guardian$/;

type Exports = Record<string, object>;

const scripts = new Map<string, { exports: Exports }>();
const modules = new Map<string, object>([
  ['boot:native/load-addon', builtFiles],
  ['boot:server/cli/engine-flags', engineFlags],
]);

/** Returns the script's modules, by their paths. */
function load(name: string): Exports {
  const module = scripts.get(name) ?? { exports: {} };
  if (!scripts.has(name)) {
    scripts.set(name, module);
    const filename = `bundle:${name}`;
    const cachedData = readFileSync(builtFile(`${name}.cache`));
    const source = readFileSync(builtFile(`${name}.js`), 'latin1');
    const script = withDefaultFlags(() => new Script(source, { filename, cachedData }));
    if (name.startsWith('late-')) tuneEngine('optimizeLater');
    if (name === 'late-cuda') tuneEngine('optimizeSooner');
    script.runInThisContext()(requireLazily, module, __dirname);
  }
  return module.exports;
}

/** Stands for a module, and keeps each export from its first use on: a bundle's getters are slow in a hot loop. */
function standIn(find: () => object): object {
  const get = (_: object, key: string | symbol): unknown => {
    const value: unknown = Reflect.get(find(), key);
    // In a cycle of imports it may not be ready yet.
    if (value !== undefined) Object.defineProperty(module, key, { value });
    return value;
  };
  const module: object = Object.create(new Proxy({}, { get }));
  return module;
}

/** Node's own modules, and those of the other scripts, cost nothing until they are used. */
function requireLazily(id: string): object {
  const [script = '', path] = id.split(':');
  if (path === undefined) return require(id);
  const find = (): object => (script === 'node' ? withDefaultFlags(() => require(id)) : (load(script)[path] as object));
  // The first script's modules are ready before any other is loaded, and a copy costs less than a stand-in.
  const module = modules.get(id) ?? (script === 'common' ? { ...find() } : standIn(find));
  modules.set(id, module);
  return module;
}

holdBuiltFiles(LATE_FILES);
load('common');
