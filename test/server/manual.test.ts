// The commands of the README and the manual, typed as they stand. Only the placeholders and the port are filled in.
import { execFileSync } from 'node:child_process';
import { copyFileSync, cpSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Cubin } from '../cuda/cubin';
import { writeDump } from '../cuda/dump-writer';
import { Child, run, scratchDirectory } from '../support/child';
import { connectGdb } from '../support/command-client';
import { DIST, ROOT } from '../support/paths';
import { cpuProgram } from '../support/programs';
import { withLldb } from '../support/requires';

const pages = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)];
const text = pages.map((page) => readFileSync(join(ROOT, page), 'utf8')).join('\n');
const inBlocks = Array.from(text.matchAll(/```sh\n([\s\S]*?)```/g), ([, block]) => block.split('\n')).flat();
const inLines = Array.from(
  text.matchAll(/`((?:accel-server (?:[^\s`]+ [^\s`]|doctor|--)|npm run |gdb -|LLDB_\w+=)[^`]*)`/g),
  ([, command]) => command.replace('\\|', '|'),
);
const commands = [
  ...new Set(
    [...inBlocks, ...inLines]
      .map((line) => line.replace(/ +#.*/, ''))
      .flatMap((line) => [line.replace(/ \[.*\]/, ''), line.replace(/\[(.*)\]/, '$1')]),
  ),
].filter(Boolean);

const KINDS = {
  script: /^npm (run |test)/,
  compiler: /^mockaccel-cc /,
  report: /^accel-server (doctor|--help)/,
  unattended: /^accel-server run /,
  where: /^accel-server where /,
  // test/cluster/ types these.
  launcher: /^(srun|mpirun|mpiexec) /,
  client: /^(accel-server debug|gdb|LLDB_)/,
  server: /^accel-server .*:\d+/,
  // test/gpu/ compiles and dumps in these ways.
  needsGpu: /^(nvcc|CUDA_\w+=)/,
};
const kindOf = (command: string) => Object.keys(KINDS).find((kind) => KINDS[kind].test(command));
const ofKind = (kind: keyof typeof KINDS) => commands.filter((command) => kindOf(command) === kind);

/** Returns the command at work, and what a backtrace must show. */
async function type(command: string) {
  const cwd = scratchDirectory();
  const name = `job${process.pid}`;
  for (const copy of ['prog', 'program', name]) copyFileSync(cpuProgram('threads.c'), join(cwd, copy));
  symlinkSync('/usr/bin/lldb-22', join(cwd, 'lldb'));
  const cubin = new Cubin('sm90-debug');
  writeDump(join(cwd, 'dump'), [{ cubin, blocks: [[{ pc: cubin.entry('nested'), calls: [], exception: 14 }]] }]);
  const job = new Child([`./${name}`, 'rest', '1'], { cwd });
  await job.waitFor(/ready/);
  const line = command
    .replace('ARG...', 'rest 1')
    .replace('PROGRAM', './prog')
    .replace('PID', String(job.pid))
    .replace('NAME', name)
    .replace(/DUMP|gpu\.dump|gpucore\.\d+/, 'dump')
    .replace(/:\d{4}/, ':0');
  const shell = new Child(['bash', '-c', `${line.replace(/^(\w+=\$\(.*\) )?/, '$&exec ')} 2>&1`], {
    cwd,
    env: { PATH: `${DIST}:${cwd}:${process.env.PATH}` },
  });
  return { shell, program: join(cwd, 'prog'), isDump: line.includes('dump'), isAttach: line.includes('--attach') };
}

test('every command is of a kind that is tried here', () => {
  expect(commands.filter((command) => !kindOf(command))).toEqual([]);
});

test('every npm script that is named exists', () => {
  const { scripts } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  const named = ofKind('script').map((command) => /^npm (?:run )?(\S+)/.exec(command)[1]);
  expect(Object.keys(scripts)).toEqual(expect.arrayContaining(named));
});

test.each(ofKind('compiler'))('%s', (command) => {
  const cwd = scratchDirectory();
  cpSync(join(ROOT, 'examples/dot-product'), cwd, { recursive: true });
  execFileSync('sh', ['-c', command], { cwd, env: { PATH: `${DIST}:${process.env.PATH}` } });
  expect(readFileSync(join(cwd, command.split(' ').at(-1)), 'latin1')).toContain('.debug_info');
});

test.each(ofKind('report'))('%s', async (command) => {
  expect(await (await type(command)).shell.finish()).toEqual({ status: 0, output: expect.stringContaining('gdb') });
});

test.each(ofKind('where'))('%s', async (command) => {
  expect(await (await type(command)).shell.finish()).toEqual({
    status: 0,
    output: expect.stringContaining('main threads.c'),
  });
});

test.each(ofKind('unattended'))('%s', async (command) => {
  const { shell } = await type(command);
  shell.process.stdin.end();
  expect(await shell.finish()).toEqual({ status: 0, output: expect.stringContaining('0 calls') });
});

test.each(ofKind('server'))('%s', async (command) => {
  const { shell, program, isDump, isAttach } = await type(command);
  const gdb = await connectGdb(Number((await shell.waitFor(/Listening on port (\d+)\n/))[1]), program);
  if (!isDump && !isAttach) await gdb.transcript('(gdb) break main\n(gdb) continue');
  expect(await gdb.command('backtrace')).toMatch(isDump ? /#0 .*nested/ : /#\d.* main \(/);
});

test.each(ofKind('client'))('%s', async (command) => {
  const { shell, isDump } = await type(command);
  shell.type(isDump ? 'bt' : `b main\n${command.includes('target remote') ? 'continue' : 'run'}`);
  await shell.waitFor(isDump ? /#0.*nested/ : /Breakpoint 1, main|stop reason = breakpoint 1/);
});

for (const client of ['gdb', 'lldb']) {
  withLldb(client === 'gdb' ? 22 : 23)(`the demo in ${client}`, async () => {
    const env = { ACCEL_SERVER_IS_BUILT: '1' };
    const demo = await run(['scripts/demo.sh', client], { cwd: ROOT, env });
    expect(demo).toEqual({ status: 0, output: expect.stringContaining('dot product = 25500') });
  });
}
