// A user's first session. `npm run test:editor` runs it, and leaves its screenshots in build/editor.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Cubin } from '../cuda/cubin';
import { writeDump } from '../cuda/dump-writer';
import { Child, scratchDirectory } from '../support/child';
import { DIST } from '../support/paths';
import { lineOf, source } from '../support/programs';
import { openWorkbench } from './workbench';

const KERNEL = '../editor/kernel.cu';
const STACK = '.debug-call-stack .monaco-list-row';
const VARIABLES = '.debug-variables .monaco-list-row';

function makeWorkspace(): string {
  const cwd = join(scratchDirectory(), 'my kernéls');
  mkdirSync(cwd);
  for (const file of ['kernel.cu', 'host.c']) copyFileSync(source(`../editor/${file}`), join(cwd, file));
  copyFileSync(source(KERNEL), join(cwd, 'other.hip'));
  execFileSync(join(DIST, 'mockaccel-cc'), ['--device', '-g', '-x', 'c', 'kernel.cu', '-o', 'kernel.elf'], { cwd });
  execFileSync(join(DIST, 'mockaccel-cc'), ['-g', 'host.c', '-o', 'host'], { cwd });
  const cubin = new Cubin('sm90-debug');
  const warp = { pc: cubin.find('leaf', 'load')[0], calls: cubin.leafCalls };
  writeDump(join(cwd, 'gpu.core'), [{ cubin, blocks: [[warp, { ...warp, exception: 14 }]] }]);
  return cwd;
}

test('VS Code debugs a kernel, from the first click to a dump', async () => {
  const cwd = makeWorkspace();
  const { page, see, shoot, choose, command, answer, gutter } = await openWorkbench(cwd);
  const inLane = (block: number, thread: number) =>
    see('.statusbar-item', `block (${block},0,0) thread (${thread},0,0)`);
  const variable = (name: string, value: string) => see(VARIABLES, new RegExp(`^\\s*${name} =\\s*${value}`));
  const ended = () => page.locator('.statusbar:not(.debugging)').waitFor();
  const store = lineOf(KERNEL, 'store');

  // The margin takes no click until the extension is registered.
  const clickBreakpoint = async (file: string) => {
    await (await see('.explorer-item', file)).dblclick();
    await see('.tab.active', file);
    for (let shift = 0; (await page.locator('.codicon-debug-hint').count()) === 0; shift ^= 1) {
      const [x, y] = await gutter(store);
      await page.mouse.move(x + shift, y);
    }
    await page.mouse.click(...(await gutter(store)));
    await page.locator('.glyph-margin-widgets .codicon-debug-breakpoint').waitFor();
  };
  await clickBreakpoint('other.hip');
  await command('Remove All Breakpoints');
  await clickBreakpoint('kernel.cu');

  await page.keyboard.press('F5');
  await inLane(0, 0);
  await variable('index', '0');
  await shoot('1-breakpoint');
  await page.keyboard.press('F5');
  await inLane(0, 32);

  await page.mouse.click(...(await gutter(store)), { button: 'right' });
  await (await see('.monaco-menu .action-label', 'Edit Breakpoint')).click({ delay: 200 });
  await page.locator('.breakpoint-widget .monaco-editor.focused').waitFor();
  await page.keyboard.insertText('isnan(ratio)');
  await page.keyboard.press('Enter');
  await page.locator('.glyph-margin-widgets .codicon-debug-breakpoint-conditional').waitFor();
  await page.keyboard.press('F5');
  await inLane(99, 37);
  await variable('ratio', 'NaN');
  await (await see(VARIABLES, 'Wave')).click();
  await variable('index', '12704, 12705');

  await command('GPU: Show Expression Across Block');
  const grid = page.frameLocator('iframe.webview').frameLocator('#active-frame');
  await grid.locator('input').fill('ratio');
  await grid.locator('input').press('Enter');
  await grid.locator('#summary', { hasText: 'from 0 to 26.25 · 1 not finite' }).waitFor();
  expect(await grid.locator('button').count()).toBe(128);
  expect(await grid.locator('button.current.not-finite').getAttribute('title')).toBe('thread (37,0,0): nan');
  await shoot('2-grid');
  await grid.getByTitle('thread (100,0,0)').click();
  await inLane(99, 100);
  await variable('index', '12772');
  await grid.locator('button.current[title^="thread (100,"]').waitFor();

  await (await inLane(99, 100)).click();
  await answer('Go to lane', 'block 98 thread 5');
  await inLane(98, 5);
  await variable('index', '12549');
  await see(STACK, 'block(98,0,0) thread(5,0,0) normalize');
  await grid.locator('#summary', { hasText: 'block (98,0,0)' }).waitFor();
  await command('GPU: Find Lane by Condition');
  await answer('Find a resident lane', 'index == 12700');
  await inLane(99, 28);
  await command('View: Close All Editor Groups');

  await (await see(STACK, /^\s*normalize\s*kernel.cu/)).click({ button: 'right' });
  await (await see('.monaco-menu .action-label', 'Open Disassembly View')).click({ delay: 200 });
  await see('.disassembly-view .monaco-list-row', /fdiv\.s/);
  await shoot('3-disassembly');
  await command('View: Close All Editor Groups');

  await command('Debug: Restart');
  await inLane(99, 37);

  await page.keyboard.press('F5');
  await see('.repl .monaco-list-row', 'hanging');
  await command('Debug: Pause');
  await see(STACK, /^\s*wait_for/);
  await command('Run and Debug: Focus on GPU Lanes View');
  const largest = await see('.monaco-list-row', /40 lanes\s*wait_for kernel.cu/);
  await shoot('4-hang');
  await largest.click();
  await (await see('.monaco-list-row', 'thread (40,0,0)-(63,0,0)')).click();
  await inLane(2, 40);
  await command('Debug: Stop');
  await ended();

  const job = new Child([join(cwd, 'host')], { cwd });
  await job.waitFor(/hanging/);
  await command('GPU: Attach to Process');
  await see('.quick-input-title', 'Attach to a process');
  await choose(String(job.pid));
  await see(STACK, /^\s*wait_for/);
  await shoot('5-attach');
  await command('Debug: Disconnect');
  await ended();
  expect(readFileSync(`/proc/${job.pid}/status`, 'utf8')).toMatch(/State:\s[SR].*TracerPid:\s0/s);

  await command('GPU: Open Core Dump');
  await see('.quick-input-title', 'Open a core dump');
  await (await see('.quick-input-list .monaco-list-row', 'gpu.core')).click();
  await see(STACK, /Device fault/i);
  await see(STACK, /^\s*leaf/);
  await inLane(0, 32);
  await shoot('6-dump');
});
