// The package as users get it, and the versions of Node that it must run on.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { Child, scratchDirectory } from './child';
import { CACHE, ROOT } from './paths';
import { launchOf } from './programs';
import { testIf } from './requires';

export function onEachNode(name: string, body: (node: string) => Promise<void>): void {
  test(`${name}, on Node ${process.versions.node}`, () => body(process.execPath));
  for (const version of [24, 26]) {
    const node = join(CACHE, `node-${version}/bin/node`);
    testIf(existsSync(node), `Node ${version} could not be installed`)(`${name}, on Node ${version}`, () => body(node));
  }
}

/** Outside the checkout, with a `bin` that holds only these tools. */
export function homeWith(...tools: string[]) {
  const directory = join(scratchDirectory(), 'with spacé');
  const bin = join(directory, 'bin');
  mkdirSync(bin, { recursive: true });
  for (const tool of tools) symlinkSync(tool, join(bin, basename(tool)));
  return { directory, bin };
}

export function pack(directory: string): string {
  const output = execFileSync('npm', ['pack', '--json', '--ignore-scripts', '--pack-destination', directory], {
    cwd: ROOT,
    env: { ...process.env, ACCEL_SERVER_IS_BUILT: '1' },
  });
  return join(directory, JSON.parse(String(output))[0].filename);
}

export async function debugsKernel(server: string, cwd: string, PATH: string): Promise<void> {
  const client = new Child([server, 'debug', ...launchOf('fill', 1, 32)], { cwd, env: { PATH } });
  client.process.stdin.end('break fill\nrun\nbacktrace\ndelete\ncontinue\n');
  const { status, output } = await client.finish();
  expect(output).toMatch(/thread\(0,0,0\)" hit Breakpoint 1.*#0 +fill \(.*sum 496/s);
  expect(output).not.toMatch(/Warning:/);
  expect(status).toBe(0);
}
