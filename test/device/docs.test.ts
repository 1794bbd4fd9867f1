// The guide's transcripts and the example plugin, run as they stand.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child, run, scratchDirectory } from '../support/child';
import { CommandClient, gdbOn, linesPattern } from '../support/command-client';
import { DIST, ROOT } from '../support/paths';
import { cpuProgram } from '../support/programs';
import { RawClient } from '../support/raw-client';
import { startServer } from '../support/server';
import { where } from '../where/support';

const guide = readFileSync(join(ROOT, 'docs/guide.md'), 'utf8');
const env = { PATH: `${DIST}:${process.env.PATH}` };

class DebugCommand extends CommandClient {
  readonly prompt = '(gdb)';
  private readonly ready = this.child.waitFor(/\(gdb\) /);

  async command(text: string): Promise<string> {
    await this.ready;
    this.child.type(text);
    return (await this.child.waitFor(/\(gdb\) /)).before;
  }
}

/** Blocks that are not stuck end by themselves, which only a debugger can see. */
async function untilOneBlockIsLeft(pid: number) {
  const client = await RawClient.connect((await startServer(['--once', '--attach', ':0', String(pid)])).port);
  while (!/ 1 of 100 blocks resident/.test(await client.monitor('kernels'))) {
    client.send('vCont;c');
    client.write('\x03');
    await client.reply();
  }
  await client.ask('D');
}

const tasks = Array.from(guide.matchAll(/^## (.*)$[\s\S]*?```text\n([\s\S]*?)```/gm), ([, title, text]) => [
  title,
  text,
]);

test.each(tasks)('the guide: %s', async (_, text) => {
  const cwd = scratchDirectory();
  cpSync(join(ROOT, 'examples/troubles'), cwd, { recursive: true });
  execFileSync('sh', ['-ec', /```sh\n([\s\S]*?)```/.exec(guide)[1]], { cwd, env });
  const lines = Array.from(text.matchAll(/^\$ (.*)/gm), ([, line]) => line);
  const job = lines[0].endsWith(' &') && new Child(lines[0].split(' ').slice(0, -1), { cwd });
  if (job) await job.waitFor(/launched/).then(() => untilOneBlockIsLeft(job.pid));
  const [, report] = /^\$ accel-server where \$!\n([^$]*)/m.exec(text) ?? [];
  if (report) expect((await where([job.pid])).output).toMatch(linesPattern(report.trim().split('\n')));
  const [, unattended, said] = /^\$ (accel-server run .*)\n([^$]*)/m.exec(text) ?? [];
  if (unattended)
    expect((await run(unattended.split(' '), { cwd, env })).output).toMatch(linesPattern(said.trim().split('\n')));
  const last = lines.at(-1).replace('$!', String(job?.pid));
  await new DebugCommand(['sh', '-c', `exec ${last}`], { cwd, env }).transcript(text);
});

describe('the example plugin', () => {
  const example = join(ROOT, 'examples/plugin');

  test('shows its lanes to gdb', async () => {
    const { gdb, server } = await gdbOn(
      [cpuProgram(join(example, 'abacus.c'))],
      '--plugin',
      join(example, 'abacus.cjs'),
    );
    await gdb.transcript(`
      (gdb) tbreak turn if round == 2
      (gdb) continue
      (gdb) thread 2
      (gdb) set $lane = 5
      (gdb) print $gpu_sum
      $1 = 10
      (gdb) monitor read scratch 0 3
      0x0: 50 51 00
      (gdb) monitor read scratch 16 1
      a lane has 16 bytes of scratch
      (gdb) set $gpu_sum = 100
      (gdb) thread 1
      (gdb) continue
      exited normally`);
    await server.waitFor(/lane 5 has 110/);
  });

  test('type-checks against the exported contract, outside the checkout', async () => {
    const cwd = scratchDirectory();
    mkdirSync(join(cwd, 'node_modules'));
    symlinkSync(ROOT, join(cwd, 'node_modules/accel-server'));
    symlinkSync(join(ROOT, 'node_modules/@types'), join(cwd, 'node_modules/@types'));
    const text = readFileSync(join(example, 'abacus.cjs'), 'utf8');
    const check = (source: string) => {
      writeFileSync(join(cwd, 'abacus.cjs'), source);
      const flags = '--noEmit --strict --allowJs --skipLibCheck --types node --target es2022 --module preserve';
      return run([join(ROOT, 'node_modules/.bin/tsc'), ...flags.split(' '), 'abacus.cjs'], { cwd });
    };
    expect(await check(text)).toEqual({ status: 0, output: '' });
    expect((await check(text.replace("scope: 'lane'", "scope: 'galaxy'"))).output).toContain('galaxy');
  });
});
