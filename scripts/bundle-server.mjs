// Bundles the server as two scripts, each with V8's code for it. server/cli/boot.ts loads the second at its first use.
import { readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { build } from 'esbuild';

/** Modules that a session without a device does not use. With all that only they import, they are half of the code. */
const LATE = [
  /^debuginfo\/zstd\//,
  /^debuginfo\/(code-object|compress-sections|gdb-index-writer|host-image|dwarf\/(?!model|constants))/,
  /^plugins\/(common\/|mock\/(device|disassembler)|cuda\/saved|amd\/(?!plugin|registers))/,
  /^plugins\/cuda\/(cubin\/|dump\/|live\/(?!connection|driver-globals|host-mappings|api-errors))/,
  /^server\/accelerator\/(model\/|control\/(?!settings|terms)|dump\/(?!dump-command)|monitor\/(?!commands)|views\/separate-view)/,
  /^server\/accelerator\/facade\/(?!presentation|presented-memory|client-breakpoints|intents|facade-thread|symbol-file|windows|announce\/(?!runtime-file))/,
  /^server\/cli\/(clients|dap|own-server|debug-request|debug|doctor|dump|help|platform|run|where)$/,
];

const idOf = (path) => path.replace(/\.ts$/, '');
const specifier = (id) => JSON.stringify(/\/|\.json$/.test(id) ? `./${id}` : id);

/** Returns the modules that the script holds, and those that it takes from the other. */
async function bundle(options, name, lines, other, isInOther) {
  const taken = new Set();
  const leaveOut = ({ path, resolveDir }) => {
    const id = path.startsWith('.') ? idOf(relative('.', join(resolveDir, path))) : path;
    if (!isInOther(id)) return undefined;
    taken.add(id);
    return { path: `${other}:${id}`, external: true };
  };
  const { metafile } = await build({
    ...options,
    stdin: { contents: lines.join('\n'), resolveDir: '.' },
    outfile: `dist/${name}.js`,
    metafile: true,
    sourcemap: 'external',
    sourcesContent: false,
    external: ['@serialport/*'],
    supported: { 'dynamic-import': false },
    banner: { js: '(function (require, module, __dirname) {"use strict";' },
    footer: { js: '})' },
    plugins: [{ name: 'parts', setup: (hooks) => hooks.onResolve({ filter: /./ }, leaveOut) }],
  });
  return { held: new Set(Object.keys(metafile.inputs).map(idOf)), taken };
}

/** Every function is compiled now, and none at its first call. */
function saveCode(name) {
  setFlagsFromString('--no-lazy');
  // The cache keeps this name, by which server/cli/stack-trace.ts knows the script's frames.
  const compiled = new Script(readFileSync(`dist/${name}.js`, 'latin1'), { filename: `bundle:${name}` });
  setFlagsFromString('--lazy');
  writeFileSync(`dist/${name}.cache`, compiled.createCachedData());
}

export async function bundleServer(options) {
  const isLate = (id) => LATE.some((pattern) => pattern.test(id));
  const start = "import './server/cli/main';";
  const { held, taken } = await bundle(options, 'server', [start], 'late', isLate);
  // Each is initialized only when it is used.
  const offers = [...taken].sort().map((id) => `get "${id}"() { return require(${specifier(id)}); },`);
  const late = await bundle(options, 'late', ['module.exports = {', ...offers, '};'], 'server', (id) => held.has(id));
  // These come first, and so are ready even if the second script is needed while the first is still loading.
  const shared = [...late.taken].sort().map((id) => `export * as "${id}" from ${specifier(id)};`);
  await bundle(options, 'server', [...shared, start], 'late', isLate);
  saveCode('server');
  setFlagsFromString(
    JSON.parse(readFileSync('server/cli/compiler-flags.json'))[parseInt(process.versions.node, 10)] ?? '',
  );
  saveCode('late');
}
