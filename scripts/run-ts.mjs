// Runs a TypeScript file of the project. Usage: node scripts/run-ts.mjs FILE [ARG...]
import { spawnSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { buildSync } from 'esbuild';

const [entry, ...args] = process.argv.slice(2);
// Beside the addons, which are found relative to the bundle.
const outfile = `dist/.run-${process.pid}.cjs`;
buildSync({ entryPoints: [entry], outfile, bundle: true, platform: 'node', logLevel: 'warning' });
process.exitCode = spawnSync(process.execPath, [outfile, ...args], { stdio: 'inherit' }).status ?? 1;
rmSync(outfile);
