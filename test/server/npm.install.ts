// Installs as users do. It needs the npm registry and builds twice, so it is `npm run test:install`.
import { execFileSync } from 'node:child_process';
import { readdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { scratchDirectory } from '../support/child';
import { debugsKernel, homeWith, onEachNode, pack } from '../support/package';
import { ROOT } from '../support/paths';

/** Returns the folder of the commands. */
function install(node: string, what: string, directory: string, env: Record<string, string>): string {
  const npm = realpathSync(join(dirname(node), 'npm'));
  // npm's own settings reach a test as variables, and name this checkout as the project.
  const own = Object.entries(process.env).filter(([name]) => !/^npm_(package|config_(local_)?prefix)/.test(name));
  execFileSync(node, [npm, 'install', '--prefix', directory, what], {
    cwd: directory,
    stdio: 'pipe',
    env: { ...Object.fromEntries(own), ...env },
  });
  return join(directory, 'node_modules/.bin');
}

onEachNode('the package installs with no compiler', async (node) => {
  const { directory, bin } = homeWith(node, '/usr/bin/gdb', '/bin/sh');
  const commands = install(node, pack(directory), directory, { PATH: bin });
  await debugsKernel('accel-server', directory, `${commands}:${bin}`);
});

onEachNode('a git URL builds what it can', async (node) => {
  const { directory, bin } = homeWith(node, '/usr/bin/gdb');
  const env = { PATH: `${dirname(node)}:${process.env.PATH}`, XDG_CACHE_HOME: scratchDirectory() };
  const commands = install(node, `git+file://${ROOT}`, directory, env);
  expect(readdirSync(join(directory, 'node_modules/accel-server/dist'))).not.toContain('amd.node');
  await debugsKernel('accel-server', directory, `${commands}:${bin}`);
});
