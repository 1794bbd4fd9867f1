// Builds dist/: the native parts with cmake-js, and the TypeScript as bundles.
import { execFileSync } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { buildSync } from 'esbuild';
import { bundleServer } from './bundle-server.mjs';

// `npm pack` runs this even with --ignore-scripts, which would rewrite the files under running tests.
if (process.env.ACCEL_SERVER_IS_BUILT) process.exit(0);

if (!process.argv.includes('--no-native')) {
  const flags = ['--log-level', 'error', '--parallel', String(availableParallelism())];
  execFileSync('node_modules/.bin/cmake-js', ['build', ...flags], { stdio: 'inherit' });
}

// CommonJS, and few files: each of these saves several milliseconds at every start.
const options = { bundle: true, platform: 'node', target: 'node20', packages: 'bundle', logLevel: 'warning' };
buildSync({ ...options, entryPoints: ['server/cli/boot.ts'], outfile: 'dist/accel-server.cjs' });
await bundleServer(options);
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
