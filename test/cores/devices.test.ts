// A fault under `run`, on each kind of device: its report, and its core beside what a live client sees.
import { copyFileSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gpuCore } from '../amd/simulator/core-writer';
import { amdHost, amdKernel, gdbOnAmd, LIBRARY_ENVIRONMENT, simulate, withDbgapi } from '../amd/support';
import { Cubin, KERNELS } from '../cuda/cubin';
import { writeDump } from '../cuda/dump-writer';
import { standIn } from '../cuda/stand-in';
import { Child, run, scratchDirectory } from '../support/child';
import { connectGdb } from '../support/command-client';
import { gdbDriver } from '../support/drivers';
import { lldbCommand, SERVER } from '../support/paths';
import { hostProgram, kernel, launchOf, placeOf } from '../support/programs';
import { startServer } from '../support/server';
import { driversOn, dumpOf, type Expressions, gdbOnCore, observe, scratchFile, startJob } from './support';

const CRASH = '../amd/programs/kernels.c';
const COMMANDS = ['where', 'kernels', 'faults', 'registers'];
const crashValues: Expressions = [
  ['value', 0],
  ['id', 1],
  ['mine[-1]', 1],
  ['(*data)[1 + id]', 1],
];

interface Job {
  readonly command: string[];
  readonly env?: object;
}

/** Under a tracer addresses are fixed, and so they are made here too. */
async function underRun({ command, env }: Job, ...options: string[]) {
  const out = scratchDirectory();
  const result = await run(['setarch', '-R', SERVER, 'run', '--out', out, ...options, '--', ...command], { env });
  const file = (suffix: string) => join(out, readdirSync(out).find((name) => name.endsWith(suffix)) ?? result.output);
  return { ...result, core: file('.core'), report: readFileSync(file('.txt'), 'utf8') };
}

/** Returns the run, and what the live stop showed. */
async function compare(prepare: () => Promise<Job>, values: Expressions, commands: string[], env = {}) {
  const job = await prepare();
  const gdb = await connectGdb((await startServer([':0', ...job.command], { env: job.env })).port, job.command[0]);
  await gdb.transcript('(gdb) continue\n received signal');
  const live = await observe(gdbDriver(gdb), values, commands);
  const ran = await underRun(await prepare());
  expect(ran.output).toContain(ran.report);
  for (const driver of await driversOn([ran.core], env)) expect(await observe(driver, values, commands)).toEqual(live);
  return { ...ran, live };
}

test('on the mock', async () => {
  const module = scratchFile('kernels.elf');
  writeFileSync(module, readFileSync(kernel('crash.c')));
  const command = [hostProgram('launch.c'), module, 'crash', '3', '64'];
  const values: Expressions = [...crashValues, ['table[2]', 1], ['launches', 1], ['deep[99]', 1]];
  const { live, report, status, output, core } = await compare(async () => ({ command }), values, COMMANDS);
  const frames = ['poke', 'crash'].map((name) => `${name} ${placeOf('crash.c', name)}`);
  expect(live.slice(0, 10)).toEqual([
    'crash block(1,0,0) thread(6,0,0)',
    ...frames,
    ...'140 70 1069 210 30 7 70'.split(' '),
  ]);
  expect(report).toContain(`  ${frames[0]}\n    place = 0x40\n    value = 140\n  ${frames[1]}\n`);
  const alone = await run(command);
  expect([status, output.split('\n').at(-2)]).toEqual([alone.status, alone.output.trim()]);

  renameSync(module, `${module}.gone`);
  await (await gdbOnCore(core)).transcript(`
    (gdb) set var threadIdx.x = 20
    (gdb) print value
    = 168
    (gdb) monitor find value == 140
    holds in 1 of
    (gdb) monitor disassemble
    => 0x...: sw
    (gdb) thread 1
    (gdb) backtrace
    in main (argc=5
    (gdb) print data[71]
    = 210`);
});

withDbgapi('on the AMD simulator', () => {
  const command = (gpu: string) => [amdHost('launch.c'), amdKernel(gpu, CRASH), 'crash', '2', '64'];

  test.each(['gfx942', 'gfx1030'])('%s', async (gpu) => {
    const prepare = async () => ({ command: command(gpu), env: (await simulate(gpu)).serverEnv });
    // Where the other block has got to differs from run to run.
    const { live, report, output } = await compare(
      prepare,
      crashValues,
      ['faults', 'disassemble'],
      LIBRARY_ENVIRONMENT,
    );
    expect(live.slice(3, 7)).toEqual(['140', '70', '1069', '210']);
    expect(report).toMatch(/Device fault: bad address 0x40 .*\n {2}poke .*\n {4}place = 0x40\n {4}value = 140\n/);
    expect(output).toMatch(/status [1-9]/);
  });

  test("a GPU's own core opens beside the host's, with its code object moved", async () => {
    const [[program, code, ...args], module, sysroot] = [
      command('gfx942'),
      scratchFile('kernels.elf'),
      scratchDirectory(),
    ];
    copyFileSync(code, module);
    const { gdb, driver } = await gdbOnAmd('gfx942', [program, module, ...args]);
    await gdb.transcript('(gdb) continue\n received signal SIGSEGV');
    const live = await observe(gdbDriver(gdb), crashValues, []);
    const [ofHost, ofGpu] = [scratchFile(), scratchFile()];
    await gdb.transcript(`(gdb) thread 1\n(gdb) gcore ${ofHost}\n Saved corefile`);
    writeFileSync(ofGpu, gpuCore(driver));
    renameSync(module, join(sysroot, 'kernels.elf'));
    for (const each of await driversOn([ofGpu, ofHost, '--sysroot', sysroot], LIBRARY_ENVIRONMENT))
      expect(await observe(each, crashValues, [])).toEqual(live);
  });
});

describe('on the CUDA stand-in', () => {
  test('one process', async () => {
    const values: Expressions = [
      ['bias', 3],
      ['from[3]', 3],
      ['tile[7]', 3],
      ['in_local[1]', 3],
    ];
    const prepare = async () => standIn({ effect: 'fault', blocks: 2, overrun: 0 });
    const { live, report, output } = await compare(prepare, values, [...COMMANDS, 'read param 0x210 20']);
    expect(live.slice(5, 7)).toEqual(['5', '103']);
    expect(report).toMatch(/Device fault: illegal address[\s\S]* {2}nested kernels.cu:\d+\n[\s\S]* {4}bias = 5\n/);
    expect(output).toMatch(/kernel status [1-9]/);
  });

  test('several at once, though its library serves one', async () => {
    const [first, second] = [standIn({ pauses: true }), standIn({ effect: 'fault' })];
    const start = ({ command, env }) => `STAND_IN_DIRECTORY=${env.STAND_IN_DIRECTORY} ${command.join(' ')}`;
    const out = scratchDirectory();
    const script = `mkfifo ${out}/go; ${start(first)} <>${out}/go & read line; ${start(second)}; echo >${out}/go; wait`;
    const job = new Child([SERVER, 'run', '--out', out, 'sh', '-c', script], { env: first.env });
    await job.waitFor(/initialized/);
    job.type('');
    const { status, output } = await job.finish();
    expect([status, output]).toEqual([
      0,
      expect.stringMatching(/Device fault[\s\S]*Wrote a small core[\s\S]*status [1-9][\s\S]*status 0/),
    ]);
    expect(output).not.toMatch(/plugin|unwatched/);
  });

  test("its own dump opens beside the host's core, in `debug`", async () => {
    const cubin = new Cubin('sm90-debug');
    const warp = { pc: cubin.find('leaf', 'load')[0], calls: cubin.leafCalls, exception: 14 };
    const { pid, finish } = await startJob();
    const files = [writeDump(scratchFile(), [{ cubin, blocks: [[warp]] }]), await dumpOf(pid)];
    await finish();
    const both = new RegExp(`(?=[^]*nested.*${placeOf(KERNELS, 'call')})(?=[^]*main.*${placeOf('dumped.c', 'main')})`);
    for (const client of [
      ['-batch', '-ex', 'thread apply all backtrace'],
      ['--with', lldbCommand(24) ?? lldbCommand(22), '-b', '-o', 'thread backtrace all'],
    ])
      expect((await run([SERVER, 'debug', ...client, '--core', ...files])).output).toMatch(both);
  });
});

test('a dump of a running kernel has all its lanes, and the job goes on', async () => {
  const job = new Child(launchOf('spin', 8, 256));
  await job.waitFor(/spinning/);
  for (const options of [[], ['--full']]) {
    await (await gdbOnCore(await dumpOf(String(job.pid), ...options))).transcript(`
      (gdb) backtrace
      spin (data=
      (gdb) monitor where
      block (0,0,0)-(7,0,0) thread (0,0,0)-(255,0,0)
      (gdb) up
      (gdb) print (*data)[2048]
      = 1`);
  }
  job.type('');
  expect(await job.finish()).toEqual({ status: 0, output: 'spinning\nstatus 0, sum 4096\n' });
});
