// Builds dist/: the native parts with cmake-js, and the TypeScript as one bundle for each executable.
import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { buildSync } from 'esbuild';

// `npm pack` runs this even with --ignore-scripts, which would rewrite the files under running tests.
if (process.env.ACCEL_SERVER_IS_BUILT) process.exit(0);

if (!process.argv.includes('--no-native')) {
  const flags = ['--log-level', 'error', '--parallel', String(availableParallelism())];
  execFileSync('node_modules/.bin/cmake-js', ['build', ...flags], { stdio: 'inherit' });
}

// CommonJS, and one file: each of these saves several milliseconds at every start.
const options = { bundle: true, platform: 'node', target: 'node20', packages: 'bundle', logLevel: 'warning' };
buildSync({ ...options, entryPoints: ['server/cli/boot.ts'], outfile: 'dist/accel-server.cjs' });
buildSync({
  ...options,
  entryPoints: ['server/cli/main.ts'],
  outfile: 'dist/server.js',
  external: ['@serialport/*'],
  supported: { 'dynamic-import': false },
  banner: { js: '(function (require, __dirname) {' },
  footer: { js: '})' },
});
// Every function is compiled now, and none at its first call. A cache fits only the flags that it is saved under.
setFlagsFromString('--no-lazy');
const compiled = new Script(readFileSync('dist/server.js', 'latin1'));
setFlagsFromString('--lazy');
writeFileSync('dist/server.cache', compiled.createCachedData());
buildSync({ ...options, entryPoints: ['mock-accelerator/mockaccel-cc.ts'], outfile: 'dist/mockaccel-cc' });
chmodSync('dist/mockaccel-cc', 0o755);

const declarations = [
  '--declaration',
  '--emitDeclarationOnly',
  '--noCheck',
  '--rootDir',
  '.',
  '--outDir',
  'dist/types',
];
execFileSync('node_modules/.bin/tsc', ['--ignoreConfig', ...declarations, 'plugins/api.ts'], { stdio: 'inherit' });
