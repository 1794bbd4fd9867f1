// What the server leaves out, keeps or sends ahead to save time, compared with the plain way.
import { copyFileSync, cpSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { Child, run, scratchDirectory } from '../support/child';
import { Gdb, gdbOn, Lldb } from '../support/command-client';
import { DIST, ROOT, SERVER } from '../support/paths';
import { addressOf } from '../support/processes';
import { cpuProgram } from '../support/programs';
import { LLDB_FEATURES, RawClient, stopFields } from '../support/raw-client';
import { testIf } from '../support/requires';
import { serve } from '../support/server';

const library = () => cpuProgram('library.c', '-shared', '-fPIC');

function copiesOfLibrary(count: number): string[] {
  const directory = scratchDirectory();
  const paths = Array.from({ length: count }, (_, i) => join(directory, `lib${i}.so`));
  for (const path of paths) copyFileSync(library(), path);
  return paths;
}

describe('a program that uses no accelerator', () => {
  /** How often the kernel reports on it, from its start to its exit. */
  async function countEvents(command: string[], ...options: string[]) {
    const server = await serve(command, '--once', ...options);
    const client = await RawClient.connect(server.port);
    await client.monitor('set debug 1');
    await client.ask('QPassSignals:1e');
    expect(await client.ask('vCont;c')).toMatch(/^W/);
    await client.close();
    return (await server.finish()).output.match(/thread \d+: /g).length;
  }
  const extraEvents = async (command: string[]) =>
    (await countEvents(command)) - (await countEvents(command, '--no-plugins'));

  test('is stopped for plugins only where the loader changes its list', async () => {
    // The loader reports before and after a change, and each time the thread is stepped past the breakpoint.
    const perChange = 4;
    expect(await extraEvents([cpuProgram('basics.c')])).toBe(perChange);
    expect(await extraEvents([cpuProgram('basics.c'), library()])).toBe(2 * perChange);
    expect(await extraEvents([cpuProgram('basics.c', '-static', '-w')])).toBe(0);
  });

  test("brings neither a vendor's library nor a plugin's addon into the server", async () => {
    const { gdb, server } = await gdbOn([cpuProgram('basics.c'), library()]);
    await gdb.transcript('(gdb) handle SIGUSR1 noprint\n(gdb) break library_function\n(gdb) continue\n value=2');
    const maps = readFileSync(`/proc/${server.pid}/maps`, 'utf8');
    const found = maps.match(/[^/]*(\.node|cuda|dbgapi|hsa|comgr|mockaccel)[^/\n]*$/gm);
    expect(new Set(found)).toEqual(new Set(['host.node']));
  });

  test("has its stacks taken without the session's script", async () => {
    const directory = scratchDirectory();
    cpSync(DIST, directory, { recursive: true, filter: (path) => !/^(\.|server\.)/.test(basename(path)) });
    const job = new Child(['sh', '-c', 'echo ready; read line']);
    await job.waitFor(/ready/);
    await new Child([join(directory, 'accel-server'), 'where', '--full', String(job.pid)]).waitFor(/main thread/);
  });

  test('is debugged without the late scripts (see scripts/bundle-server.mjs)', async () => {
    const directory = scratchDirectory();
    cpSync(DIST, directory, { recursive: true, filter: (path) => !/^(\.|late-)/.test(basename(path)) });
    const [server, program] = [join(directory, 'accel-server'), cpuProgram('basics.c')];
    const gdb = new Gdb(program);
    await gdb.transcript(`
      (gdb) set sysroot /
      (gdb) target remote | ${server} - ${program}
      (gdb) break add
      (gdb) continue
      (gdb) finish
      Value returned is $1 = 0`);
    // A plugin that needed the script would only be left out, with a complaint.
    expect(gdb.child.output.all).not.toContain('accel-server: ');
    await new Lldb(program, 22, { env: { LLDB_DEBUGSERVER_PATH: server } }).transcript(
      '(lldb) b add\n(lldb) run\n(lldb) finish\n stop reason = step out',
    );
  });
});

test('libraries that take the places of others are listed as they are without plugins', async () => {
  const command = [cpuProgram('reopen.c'), ...copiesOfLibrary(7)];
  const listings = async (...options: string[]) => {
    const { gdb } = await gdbOn(command, ...options);
    await gdb.command('break changed');
    const seen = [];
    for (const _ of command.slice(1)) {
      await gdb.command('continue');
      seen.push(await gdb.command('info sharedlibrary'));
    }
    return seen;
  };
  const kept = await listings();
  expect(kept.at(-1).match(/lib\d\.so/g)).toEqual(['lib1.so', 'lib4.so', 'lib6.so']);
  expect(kept).toEqual(await listings('--no-plugins'));
});

test('gdb gets files and memory whole through short and run-length encoded replies', async () => {
  const [program, directory] = [cpuProgram('basics.c'), scratchDirectory()];
  const original = '/usr/lib/x86_64-linux-gnu/libdl.so.2';
  const gdb = new Gdb(program);
  await gdb.transcript(`
    (gdb) set sysroot /
    (gdb) target remote | ${SERVER} --packet-log ${directory}/log - ${program}
    (gdb) remote get ${original} ${directory}/file
    (gdb) dump binary memory ${directory}/memory 0x555555554000 0x555555554400`);
  expect(readFileSync(`${directory}/file`)).toEqual(readFileSync(original));
  expect(readFileSync(`${directory}/memory`)).toEqual(readFileSync(program).subarray(0, 1024));
  expect(readFileSync(`${directory}/log`, 'latin1')).toMatch(/-> \$F400;.*\\x00\*/);
});

testIf(/ avx /.test(readFileSync('/proc/cpuinfo', 'latin1')), 'no AVX')(
  'every register reads as it does in gdb without a server',
  async () => {
    const registers = async (gdb: Gdb, start: string) => {
      await gdb.command(start);
      const lines = (await gdb.command('info all-registers')).split('\n');
      // The others hold addresses on the stack, or what the C library left of them.
      return lines.filter((line) => /^(rip|[cs]s|st\d|f(?!s_base)\w+|mxcsr|[yz]mm\d) /.test(line));
    };
    const program = cpuProgram('vectors.c');
    const served = await registers((await gdbOn([program])).gdb, 'continue');
    expect(served.length).toBeGreaterThan(25);
    expect(served).toEqual(await registers(new Gdb(program), 'run'));
  },
);

test.each(['main', 'add', 'raise'])(
  "the stack in lldb's stop replies is what memory holds, from %s on",
  async (name) => {
    const program = cpuProgram('basics.c', '-static', '-w');
    const server = await serve([program]);
    const client = await RawClient.connect(server.port, LLDB_FEATURES);
    await client.ask('QListThreadsInStopReply');
    const { thread } = stopFields(await client.ask('?'));
    await client.ask(`Z0,${addressOf(program, name)},1`);
    await client.ask('vCont;c');
    await client.ask(`z0,${addressOf(program, name)},1`);
    for (let step = 0; step < 150; step++) {
      const parts = [...(await client.ask(`vCont;s:${thread}`)).matchAll(/memory:0x(\w+)=(\w+);/g)];
      expect(parts).not.toEqual([]);
      let end = 0n;
      for (const [, address, digits] of parts) {
        // lldb looks only in the part that starts nearest.
        expect(BigInt(`0x${address}`)).toBeGreaterThanOrEqual(end);
        end = BigInt(`0x${address}`) + BigInt(digits.length / 2);
        expect(await client.ask(`m${address},${(digits.length / 2).toString(16)}`)).toBe(digits);
      }
    }
  },
);

test("V8's flags are put back to those that the code caches were saved under", async () => {
  const script = join(scratchDirectory(), 'flags.ts');
  writeFileSync(
    script,
    `import { cachedDataVersionTag as tag } from 'node:v8';
    import { tuneEngine, withDefaultFlags } from '${ROOT}/server/cli/engine-flags';
    const saved = tag();
    tuneEngine('optimizeLater');
    tuneEngine('collectLater');
    console.log(withDefaultFlags(tag) === saved, tag() === saved);`,
  );
  const { output } = await run([process.execPath, 'scripts/run-ts.mjs', script], { cwd: ROOT });
  expect(output).toBe(`true ${!process.versions.node.startsWith('20.')}\n`);
});
