// A real VS Code, served by code-server and shown in Chromium, with the packaged extension installed.
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterTest, Child, scratchDirectory } from '../support/child';
import { CACHE, DIST, ROOT } from '../support/paths';

const { chromium } = require(join(ROOT, 'editors/vscode/node_modules/playwright-core'));
const CODE_SERVER = join(CACHE, 'code-server');
const SCREENSHOTS = join(ROOT, 'build/editor');
const SETTINGS = {
  'remote.autoForwardPorts': false,
  'workbench.startupEditor': 'none',
  'workbench.secondarySideBar.defaultVisibility': 'hidden',
  'workbench.colorTheme': 'Dark Modern',
  'chat.disableAIFeatures': true,
  'editor.minimap.enabled': false,
  'extensions.ignoreRecommendations': true,
  'debug.toolBarLocation': 'docked',
};
const OFFLINE = ['--disable-gpu', '--disable-background-networking', '--disable-component-update', '--disable-sync'];

async function serveCode(folder: string) {
  const home = scratchDirectory();
  const places = [
    '--config',
    join(home, 'config.yaml'),
    '--user-data-dir',
    home,
    '--extensions-dir',
    join(home, 'extensions'),
  ];
  // Whoever gets in has a shell, and loopback is open to every user.
  const password = randomUUID();
  // Without VSCODE_CLI extensions would get a login shell's PATH.
  const env = { PATH: `${DIST}:${process.env.PATH}`, PASSWORD: password, EXTENSIONS_GALLERY: '{}', VSCODE_CLI: '1' };
  const command = [join(CODE_SERVER, 'bin/node'), join(CODE_SERVER, 'share/code-server/out/node/entry.js'), ...places];
  mkdirSync(join(home, 'User'));
  writeFileSync(join(home, 'User/settings.json'), JSON.stringify(SETTINGS));
  execFileSync(command[0], [...command.slice(1), '--install-extension', join(ROOT, 'build/accel-server.vsix')], {
    env: { ...process.env, ...env },
  });
  const switches = ['telemetry', 'update-check', 'workspace-trust', 'proxy'].map((name) => `--disable-${name}`);
  const server = new Child([...command, '--bind-addr', '127.0.0.1:0', ...switches, folder], { env, detached: true });
  afterTest(() => process.kill(-server.pid, 'SIGKILL'));
  const [url] = await server.waitFor(/http:\/\/127\.0\.0\.1:\d+/);
  return { url, password };
}

export async function openWorkbench(folder: string) {
  const { url, password } = await serveCode(folder);
  const executablePath = String(execFileSync('sh', ['-c', 'command -v chromium'])).trim();
  const browser = await chromium.launch({ executablePath, args: OFFLINE });
  afterTest(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1500, height: 900 } });
  page.setDefaultTimeout(Number(process.env.PATIENCE_MS ?? 60_000));
  mkdirSync(SCREENSHOTS, { recursive: true });
  const shoot = (name: string) => page.screenshot({ path: join(SCREENSHOTS, `${name}.png`) });
  afterTest(() => shoot('last'));
  await page.goto(url);
  await page.fill('input[name=password]', password);
  await page.keyboard.press('Enter');

  const see = async (selector: string, hasText: string | RegExp) => {
    const found = page.locator(selector, { hasText }).first();
    await found.waitFor();
    return found;
  };
  const input = page.locator('.quick-input-widget input');
  const choose = async (text: string, row: string | RegExp = text) => {
    await input.fill(text);
    await (await see('.quick-input-list .monaco-list-row', row)).click();
  };
  return {
    page,
    see,
    shoot,
    choose,
    async command(title: string) {
      // The key would go to a page within the editor, if one has the focus.
      await page.locator('.command-center-center').click();
      await choose(`>${title}`, title);
    },
    async answer(title: string, text: string) {
      await see('.quick-input-title', title);
      await input.fill(text);
      await input.press('Enter');
    },
    /** The place in the margin where a breakpoint goes. */
    async gutter(line: number) {
      const { x, y, height } = await (
        await see('.margin-view-overlays .line-numbers', new RegExp(`^${line}$`))
      ).boundingBox();
      return [x - 8, y + height / 2] as const;
    },
  };
}
