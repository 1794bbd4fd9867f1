// Builds dist/: the native parts with cmake-js, and the TypeScript as one bundle for each executable.
import { execFileSync } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { buildSync } from 'esbuild';

if (!process.argv.includes('--no-native')) {
  const flags = ['--log-level', 'error', '--parallel', String(availableParallelism())];
  execFileSync('node_modules/.bin/cmake-js', ['build', ...flags], { stdio: 'inherit' });
}

// CommonJS, and one file: each of these saves several milliseconds at every start.
const options = { bundle: true, platform: 'node', target: 'node20', packages: 'bundle', logLevel: 'warning' };
buildSync({
  ...options,
  entryPoints: ['server/cli/main.ts'],
  outfile: 'dist/accel-server.cjs',
  external: ['@serialport/*'],
});
buildSync({ ...options, entryPoints: ['mock-accelerator/mockaccel-cc.ts'], outfile: 'dist/mockaccel-cc' });
chmodSync('dist/mockaccel-cc', 0o755);
