// Runs the server's scripts with the code that V8 compiled for them at build time. Another version of Node compiles anew.

import { readFileSync } from 'node:fs';
import { Script } from 'node:vm';
import { builtFile, holdBuiltFiles } from '../../native/load-addon';
import { tuneCompiler } from './compiler-flags';

type Exports = Record<string, object>;

const scripts = new Map<string, { exports: Exports }>();
const modules = new Map<string, object>();

/** Returns the script's modules, by their paths. */
function load(name: string): Exports {
  const module = scripts.get(name) ?? { exports: {} };
  if (!scripts.has(name)) {
    scripts.set(name, module);
    // A cache fits only the flags that it was saved under.
    if (name === 'late') tuneCompiler();
    const filename = `bundle:${name}`;
    const cachedData = readFileSync(builtFile(`${name}.cache`));
    const run = new Script(readFileSync(builtFile(`${name}.js`), 'latin1'), {
      filename,
      cachedData,
    }).runInThisContext();
    run(requireLazily, module, __dirname);
  }
  return module.exports;
}

/** Stands for a module until one of its exports is used, and inherits from it after that. */
function standIn(find: () => object): object {
  const get = (_: object, key: string | symbol): unknown => Object.setPrototypeOf(module, find())[key];
  const module: object = Object.create(new Proxy({}, { get }));
  return module;
}

/** Node's own modules, and those of the other script, cost nothing until they are used. */
function requireLazily(id: string): object {
  const [script = '', path = ''] = id.split(':');
  if (!['node', 'server', 'late'].includes(script)) return require(id);
  const module = modules.get(id) ?? standIn(() => (script === 'node' ? require(id) : load(script)[path]));
  modules.set(id, module);
  return module;
}

holdBuiltFiles(/^late\.(js|cache)$/);
load('server');
