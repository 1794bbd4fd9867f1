// What needs a large program: a database to look at, and a browser to show the page in.
import { execFileSync } from 'node:child_process';
import { chmodSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { afterTest, scratchDirectory } from '../support/child';
import { ROOT } from '../support/paths';
import { generatedNode, snapshotText } from '../where/generated';
import { expectStacksAsInGdb, started, where } from '../where/support';

test("the stacks of PostgreSQL's processes are gdb's", async () => {
  const cwd = scratchDirectory();
  chmodSync(cwd, 0o777);
  const bin = `/usr/lib/postgresql/${readdirSync('/usr/lib/postgresql')[0]}/bin`;
  const asNobody = ['--reuid=65534', '--regid=65534', '--clear-groups'];
  execFileSync('setpriv', [...asNobody, `${bin}/initdb`, '--no-sync', '-A', 'trust', 'data'], { cwd });
  const settings = ['-c', 'listen_addresses=', '-k', cwd, '-c', 'bgwriter_delay=10s', '-c', 'wal_writer_delay=10s'];
  const server = await started(
    ['setpriv', ...asNobody, `${bin}/postgres`, '-D', 'data', ...settings],
    { cwd },
    /ready to accept/,
  );
  afterTest(() => server.process.kill('SIGQUIT') && server.exited);
  const children = readFileSync(`/proc/${server.pid}/task/${server.pid}/children`, 'latin1')
    .trim()
    .split(' ')
    .map(Number);
  expect(children.length).toBeGreaterThan(3);
  for (const pid of [server.pid, ...children]) expect(await expectStacksAsInGdb(pid)).toBeGreaterThan(5);
});

test('the page has a grid of ranks by group, and a tree that opens and closes; names stay text', async () => {
  const name = '<img src=x onerror="document.title=1">&amp;';
  const nodes = Array.from({ length: 8 }, (_, index) => generatedNode(index, 8, 64, 19));
  nodes[2].processes[3].threads[0].stack[0].function = name;
  const directory = scratchDirectory();
  writeFileSync(join(directory, 'nodes.json'), nodes.toSpliced(5, 1).map(snapshotText).join(''));
  await where(['--merge', '--html', '--out', directory, directory]);
  const browser = await chromium.launch({
    executablePath: execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim(),
  });
  afterTest(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1100, height: 900 } });
  const requests = [];
  page.on('request', (request) => requests.push(request.url()));
  await page.goto(pathToFileURL(join(directory, 'merged.html')).href);
  await page.screenshot({ path: join(ROOT, 'build/where.png'), fullPage: true });
  expect(requests).toHaveLength(1);

  const colours = await page.$$eval('.grid a', (cells) => cells.map((cell) => getComputedStyle(cell).backgroundColor));
  expect(colours).toHaveLength(56);
  expect(colours.filter((colour) => colour === colours[19])).toHaveLength(1);
  expect(await page.locator('.gap').first().textContent()).toBe('No snapshot from gpu0005.');
  expect(await page.locator('img').count()).toBe(0);
  expect(await page.locator('.tree').getByText(name).isVisible()).toBe(true);
  await page.locator('.tree summary', { hasText: 'main main.cc:31' }).click();
  expect(await page.locator('.tree').getByText(name).isVisible()).toBe(false);
  await page.locator('.tree summary', { hasText: 'pool pool.cc:10' }).click();
  expect(await page.locator('.tree').getByText('futex_wait').locator('visible=true').count()).toBe(1);
});
