// Bundles the server as scripts, each with V8's code for it. server/cli/boot.ts loads all but the first at their first use.
import { renameSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { build } from 'esbuild';

/**
 * Every command loads the first, and a session without a device only the second besides. A module that no pattern names
 * goes to the first script that imports it.
 */
const SCRIPTS = {
  common: [
    /^(bytes|native)\//,
    /^server\/target\/(client|console|errors|registers|x86-64-layout)$/,
    /^debuginfo\/(byte-reader|errors|elf-file|elf-format|range-table|dwarf\/(model|constants))$/,
    /^plugins\/(api|built-in)$/,
    /^server\/accelerator\/plugin-loader$/,
    /^server\/host\/(files|named-processes|ptrace|proc-fields|stuck-thread|signal-delivery|x86-64\/(abi|interrupted-wait|thread-registers|xsave))$/,
    /^server\/snapshot\/process-tree$/,
    /^server\/linux\/(mappings|ranks|stacks\/debug-files|x86-64\/(user-registers|xsave-area))$/,
  ],
  server: [/^server\/cli\/server$/, /^plugins\/cuda\/live\/(connection|api-errors)$/],
  'late-stacks': [
    /^debuginfo\/(host-image|symbol-index)$/,
    /^debuginfo\/dwarf\/(entry-layout|frame-table|lazy-unit|line-reader|location|source-index|unit|unit-header|unwind)$/,
    /^plugins\/common\/(demangle|environment|registration)$/,
  ],
  'late-dwarf': [
    /^debuginfo\/zstd\//,
    /^debuginfo\/(code-object|compress-sections|gdb-index-writer|dwarf\/)/,
    /^plugins\/common\//,
  ],
  'late-where': [/^server\/cli\/where$/],
  'late-commands': [
    /^server\/cli\/(clients|dap|own-server|debug-request|debug|doctor|dump|help|platform)$/,
    /^server\/(report\/html|snapshot\/(lines|merge))$/,
  ],
  'late-run': [/^server\/cli\/run$/, /^server\/snapshot\/device-worker$/],
  'late-devices': [
    /^plugins\/mock\/(device|disassembler)/,
    /^server\/accelerator\/(model\/|control\/(?!settings|terms)|monitor\/(?!commands)|views\/(separate-view|placeholders))/,
    /^server\/accelerator\/facade\/(?!presentation|presented-memory|client-breakpoints|intents|facade-thread|symbol-file|windows|announce\/(?!runtime-file))/,
  ],
  'late-cores': [/^server\/accelerator\/dump\/(?!dump-command)/],
  'late-cuda': [/^plugins\/cuda\/(saved|cubin\/|dump\/|live\/(?!connection|driver-globals|host-mappings|api-errors))/],
  'late-amd': [/^plugins\/amd\/(?!plugin|registers)/],
};
/** boot.ts has these, and offers them. */
const BOOT_MODULES = ['native/load-addon', 'server/cli/engine-flags'];

const specifier = (id) => JSON.stringify(`./${id}`);

function entryOf(name, offered) {
  const ids = [...offered].sort();
  // The offers come first, and so are ready even if another script is needed while this one is still loading.
  const offers = ids.map((id) => `export * as "${id}" from ${specifier(id)};`);
  if (name === 'common') return [...offers, "import './server/cli/main';"];
  if (name === 'server') return offers;
  // Each is initialized only when it is used.
  return ['module.exports = {', ...ids.map((id) => `get "${id}"() { return require(${specifier(id)}); },`), '};'];
}

/** `scriptFor` says which script holds a module that this one imports. */
function bundle(options, name, offered, scriptFor) {
  const leaveOut = ({ path, resolveDir }) => {
    if (resolveDir.includes('/node_modules/')) return undefined;
    const id = relative('.', join(resolveDir, path));
    const script = scriptFor(id);
    return script === name ? undefined : { path: `${script}:${id}`, external: true };
  };
  return build({
    ...options,
    stdin: { contents: entryOf(name, offered).join('\n'), resolveDir: '.' },
    outfile: `dist/${name}.js`,
    write: false,
    sourcemap: 'external',
    sourcesContent: false,
    external: ['@serialport/*'],
    supported: { 'dynamic-import': false },
    banner: { js: '(function (require, module, __dirname) {"use strict";' },
    footer: { js: '})' },
    plugins: [{ name: 'scripts', setup: (hooks) => hooks.onResolve({ filter: /^\./ }, leaveOut) }],
  });
}

/** Every function is compiled now, and none at its first call. */
function codeOf(name, source) {
  setFlagsFromString('--no-lazy');
  // The cache keeps this name, by which server/cli/stack-trace.ts knows the script's frames.
  const compiled = new Script(Buffer.from(source).toString('latin1'), { filename: `bundle:${name}` });
  setFlagsFromString('--lazy');
  return compiled.createCachedData();
}

/** As a new file: a server that is running holds the old one open, and may yet load it. */
function replace(path, contents) {
  writeFileSync(`${path}.new`, contents);
  renameSync(`${path}.new`, path);
}

export async function bundleServer(options) {
  const names = Object.keys(SCRIPTS);
  const holders = new Map(BOOT_MODULES.map((id) => [id, 'boot']));
  const offers = new Map(names.map((name) => [name, new Set()]));
  // A script is built again when another wants more of it.
  const due = new Set(names);
  const files = new Map();
  while (due.size > 0) {
    const name = names.find((each) => due.has(each));
    due.delete(name);
    const { outputFiles } = await bundle(options, name, offers.get(name), (id) => {
      const holder = holders.get(id) ?? names.find((each) => SCRIPTS[each].some((it) => it.test(id))) ?? name;
      holders.set(id, holder);
      if (holder !== name && offers.get(holder)?.has(id) === false) {
        offers.get(holder).add(id);
        due.add(holder);
      }
      return holder;
    });
    for (const { path, contents } of outputFiles) files.set(relative('.', path), contents);
  }
  for (const name of names) files.set(`dist/${name}.cache`, codeOf(name, files.get(`dist/${name}.js`)));
  for (const [path, contents] of files) replace(path, contents);
}
