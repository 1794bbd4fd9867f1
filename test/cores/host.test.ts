// Cores of a process without a device: what they hold, who can open them, and what writing one does to the job.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Child, run, scratchDirectory } from '../support/child';
import { connectGdb, connectLldb, Gdb, Lldb } from '../support/command-client';
import { SERVER } from '../support/paths';
import { reachesState } from '../support/processes';
import { cpuProgram, placeOf } from '../support/programs';
import { startServer } from '../support/server';
import { dumpOf, gdbOnCore, scratchFile, serveCore, startJob } from './support';

const at = (mark: string) => placeOf('dumped.c', mark);
const IN_ANY_CORE = `
  (gdb) thread apply all -ascending -q print own
  = 5
  = 101
  = 102
  (gdb) thread 1
  (gdb) backtrace
  await (list=0x..., hidden=...) at ...${at('await')}
  main (argc=1, ...) at ...${at('main')}
  (gdb) frame function await
  await
  (gdb) print {list->value, list->next->value, list->next->next->value, initialized, zeroed[999999], zeroed[5]}
  = {11, 22, 33, 2, 3, 0}`;
const missing = (name: string) => `(gdb) print *(char *) ~${name}\n Cannot access memory\n`;
const holding = (name: string, value: number) => `(gdb) print/d *(char *) ~${name}\n = ${value}\n`;

test('a small core has stacks, data and what they point to, for plain gdb and lldb too', async () => {
  const { pid, program, finish } = await startJob();
  const core = await dumpOf(pid);
  await finish();
  expect(statSync(core).mode & 0o777).toBe(0o600);
  expect(statSync(core).blocks * 512).toBeLessThan(2 << 20);
  expect(readFileSync(core).includes('password')).toBe(false);

  const plain = new Gdb(program);
  expect(await plain.command(`core-file ${core}`)).not.toMatch(/warning/i);
  const served = await gdbOnCore(core);
  for (const gdb of [plain, served])
    await gdb.transcript(IN_ANY_CORE + ['\n', ...['secret', 'sparse', 'shared', 'unreferenced'].map(missing)].join(''));
  await served.transcript(`
    (gdb) monitor why
    is not in this dump: a small one has only some of what pointers lead to, and none has what is marked MADV_DONTDUMP
    (gdb) info threads
    "dumped"
    "first"
    "zwöte"
    (gdb) print initialized = 3
    Cannot access memory
    (gdb) continue
    A core dump cannot run.`);

  const lldb = new Lldb(undefined);
  await lldb.command(`target create --core ${core} ${program}`);
  for (const client of [lldb, await connectLldb((await serveCore([core])).port)]) {
    await client.transcript(`
      (lldb) thread backtrace
      await(...) at ${at('await')}
      (lldb) frame select 1
      (lldb) frame variable list->next->next->value
      = 33
      (lldb) expression *(char *) ~unreferenced
      error:`);
  }
});

test('a full core has all that may be dumped, keeps holes sparse, and fills none in the job', async () => {
  const { pid, finish } = await startJob();
  const sharedMemory = () => /RssShmem:.*/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[0];
  const before = sharedMemory();
  const core = await dumpOf(pid, '--full');
  expect(sharedMemory()).toBe(before);
  await finish();
  expect(statSync(core).size).toBeGreaterThan(2 ** 32);
  expect(statSync(core).blocks * 512).toBeLessThan(24 << 20);
  const values = [
    holding('unreferenced', 7),
    holding('sparse', 8),
    holding('(sparse - 8192)', 0),
    holding('shared', 9),
  ];
  await (await gdbOnCore(core)).transcript([IN_ANY_CORE, '\n', ...values, missing('secret')].join(''));
});

test('`monitor dump` has every register, and the code without its breakpoints', async () => {
  const { pid, program, finish } = await startJob();
  const live = await connectGdb((await startServer(['--attach', ':0', pid])).port, program);
  const core = scratchFile('a core');
  await live.transcript(`
    (gdb) set breakpoint always-inserted on
    (gdb) break work
    (gdb) thread 2
    (gdb) set $xmm7.v2_int64 = {0x1122334455667788, 99}
    (gdb) set $st1 = 2.5
    (gdb) monitor dump
    name the file
    (gdb) monitor dump ${core}
    Wrote a small core`);
  const state = async (gdb: Gdb) => {
    await gdb.command('thread 2');
    return [await gdb.command('info all-registers'), await gdb.command('x/32xb work')];
  };
  expect(await state(await gdbOnCore(core))).toEqual(await state(live));
  const plain = new Gdb(program);
  await plain.transcript(`(gdb) core-file ${core}\n(gdb) thread 2\n(gdb) print $xmm7.v2_int64[1]\n = 99`);
  await live.command('detach');
  await finish();
});

test("gcore's and the kernel's cores open, packed too", async () => {
  const { pid, program } = await startJob([cpuProgram('night.c'), 'waits']);
  const core = scratchFile();
  execFileSync('gdb', ['-batch', '-p', pid, '-ex', `gcore ${core}`], { stdio: 'pipe' });
  for (const [packer, suffix] of [
    ['gzip', 'gz'],
    ['zstd', 'zst'],
  ]) {
    execFileSync(packer, ['-1', '-k', '-q', core]);
    const gdb = await gdbOnCore(`${core}.${suffix}`);
    await gdb.transcript('(gdb) info threads\n 2 Thread\n(gdb) thread 1\n(gdb) backtrace\n main (argc=2');
  }

  // Where the machine sends them elsewhere, there is none to open.
  if (readFileSync('/proc/sys/kernel/core_pattern', 'utf8') !== 'core\n') return console.warn('NOT RUN: core_pattern');
  const cwd = scratchDirectory();
  const job = new Child(['sh', '-c', 'ulimit -c unlimited; exec "$0" waits', program], { cwd });
  await job.waitFor(/ready/);
  job.process.kill('SIGABRT');
  await job.exited;
  const server = await serveCore([join(cwd, readdirSync(cwd)[0])]);
  expect(server.output.all).toMatch(new RegExp(`Core of process ${job.pid} .* got SIGABRT`));
  await (await connectLldb(server.port)).transcript('(lldb) thread backtrace all\n signal SIGABRT\n main(argc=2');
});

test('files that have moved are found under --sysroot, and another build is never taken', async () => {
  const [home, sysroot] = [join(scratchDirectory(), 'hé re'), scratchDirectory()];
  mkdirSync(home);
  const [program, libc] = [join(home, 'dumped'), join(home, 'libc.so.6')];
  copyFileSync(cpuProgram('dumped.c'), program);
  copyFileSync('/lib/x86_64-linux-gnu/libc.so.6', libc);
  const { pid, finish } = await startJob([program], { LD_LIBRARY_PATH: home });
  const core = await dumpOf(pid);
  await finish();
  mkdirSync(join(sysroot, home), { recursive: true });
  renameSync(program, join(sysroot, program));
  renameSync(libc, join(sysroot, 'libc.so.6'));
  copyFileSync(cpuProgram('dumped.c', '-O1'), program);
  copyFileSync('/lib/x86_64-linux-gnu/libm.so.6', libc);

  const lost = await serveCore([core]);
  for (const path of [program, libc])
    expect(lost.output.all).toMatch(new RegExp(`cannot find ${path} \\(build id \\w+\\): ${path} is another build`));
  await (await connectGdb(lost.port)).transcript('(gdb) frame\n in ?? ()\n(gdb) print initialized\n No symbol');
  expect(await run([SERVER, 'core', ':0', core, '--exe', program])).toEqual({
    status: 1,
    output: expect.stringContaining(`${program} is another build than the dumped`),
  });

  const found = await serveCore([core, '--sysroot', sysroot]);
  expect(found.output.all).not.toContain('cannot find');
  await (await connectGdb(found.port)).transcript(IN_ANY_CORE);
  const lldb = await connectLldb((await serveCore([core, '--sysroot', sysroot])).port);
  await lldb.transcript(`(lldb) thread backtrace\n libc.so.6\`epoll_wait\n await(...) at ${at('await')}`);
});

test('a dump that cannot be written says why, leaves no file and harms no job', async () => {
  const { pid, finish } = await startJob();
  const core = scratchFile();
  writeFileSync(core, 'an earlier one');
  const refusal = (cause: string) => ({
    status: 1,
    output: expect.stringMatching(`^accel-server: cannot write .*: ${cause}`),
  });
  expect(await run(['prlimit', '--fsize=1000000', SERVER, 'dump', '--full', pid, core])).toEqual(
    refusal('file too large'),
  );
  const onSmallDisk = 'mount -t tmpfs -o size=1m none "$0" && "$@" "$0/core"; s=$?; ls -A "$0"; exit $s';
  expect(await run(['unshare', '-m', 'sh', '-c', onSmallDisk, dirname(core), SERVER, 'dump', '--full', pid])).toEqual(
    refusal('no space left on device\n$'),
  );
  expect(await run([SERVER, 'dump', pid, join(core, '../no/core')])).toEqual(refusal('no such file'));
  const fifo = scratchFile();
  execFileSync('mkfifo', [fifo]);
  expect(await run([SERVER, 'dump', pid, fifo])).toEqual(refusal('it is a link, or no regular file'));
  expect([readdirSync(dirname(core)), readFileSync(core, 'utf8')]).toEqual([['core'], 'an earlier one']);
  await finish();
});

test('a job that was stopped stays so', async () => {
  const { job, pid } = await startJob([cpuProgram('threads.c'), 'rest', '1']);
  job.process.kill('SIGSTOP');
  await reachesState(job.pid, /T/);
  await dumpOf(pid);
  await reachesState(job.pid, /T/);
});
