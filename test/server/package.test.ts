import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { debugsKernel, homeWith, onEachNode, pack } from '../support/package';
import { DIST } from '../support/paths';

onEachNode('the package debugs a kernel outside the checkout, with no compiler and no other package', async (node) => {
  const { directory, bin } = homeWith(node, '/usr/bin/gdb');
  execFileSync('tar', ['xf', pack(directory)], { cwd: directory });
  expect(readdirSync(join(directory, 'package/dist'))).toEqual(
    expect.arrayContaining(readdirSync(DIST).filter((name) => /\.(node|NOTICE)$/.test(name))),
  );
  await debugsKernel(join(directory, 'package/dist/accel-server'), directory, bin);
});
