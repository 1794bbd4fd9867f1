// What nvcc has made of a file with host and device code, linked to a runtime that plays its kernel on the stand-in.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bufferSource, ElfFile } from '../../debuginfo/elf-file';
import { plugin } from '../../plugins/cuda/plugin';
import { writePreview } from '../../server/accelerator/facade/preview';
import { scratchDirectory } from '../support/child';
import { connectGdb, connectLldb } from '../support/command-client';
import { compile, lineOf, placeOf } from '../support/programs';
import { withGdb } from '../support/requires';
import { type Server, startServer } from '../support/server';
import { FIXTURES, KERNELS } from './cubin';
import { standIn } from './stand-in';

let server: Server;
const link = (name = 'single-file') =>
  compile('gcc', join(FIXTURES, `${name}.o`), [join(FIXTURES, 'runtime.c'), '-lstdc++'], name);

async function launch(program = link()) {
  const { command, env } = standIn({ isLazy: true });
  server = await startServer([':0', program], { env: { ...env, STAND_IN_LIBRARY: command.at(-1) } });
  return [server.port, program] as const;
}

for (const gdbVersion of [13, 18]) {
  withGdb(gdbVersion)(
    `gdb ${gdbVersion} takes a kernel's line with a condition, and its name, at the start`,
    async () => {
      const gdb = await connectGdb(...(await launch()), { gdbVersion });
      await gdb.transcript(`
      (gdb) break ${placeOf(KERNELS, 'store')} if threadIdx.x == 3 && bias == 5
      Breakpoint 1 at ... line ${lineOf(KERNELS, 'store')}.
      (gdb) tbreak nested
      (gdb) tbreak ${placeOf(KERNELS, 'flat')}
      (gdb) continue
      "nested block(0,0,0) thread(...)" hit Temporary breakpoint 2
      (gdb) continue
      "nested block(0,0,0) thread(3,0,0)" hit Breakpoint 1
      (gdb) print warpSize
      = 32
      (gdb) continue
      exited normally`);
    },
  );
}

test('lldb takes them too', async () => {
  const lldb = await connectLldb(...(await launch()));
  await lldb.transcript(`
    (lldb) breakpoint set -f kernels.cu -l ${lineOf(KERNELS, 'store')} -c 'threadIdx.x == 3'
    (lldb) breakpoint set --one-shot true -n nested
    (lldb) continue
    name = 'nested block(0,0,0) thread(...)', stop reason = one-shot breakpoint 2
    (lldb) continue
    name = 'nested block(0,0,0) thread(3,0,0)', stop reason = breakpoint 1
    (lldb) continue
    exited with status = 0`);
});

test("a host frame shows a device's variable's first value only until its module is loaded", async () => {
  const gdb = await connectGdb(...(await launch()));
  // The stand-in has no memory for a module's variables.
  await gdb.transcript(`
    (gdb) break hidden
    (gdb) break nested
    (gdb) continue
    (gdb) print table
    = {10, 20, 30, 40}
    (gdb) set $placeholder = &table
    (gdb) continue
    hit Breakpoint 2
    (gdb) thread 1
    (gdb) print *$placeholder
    Cannot access memory`);
});

test.each(['a debug file beside it', 'symbols that only the client has'])(
  "variables of any name and scope keep their own values beside another module's, in a stripped program with %s",
  async (kind) => {
    const [whole, program] = [link('variables'), join(scratchDirectory(), 'stripped')];
    execFileSync('objcopy', ['--only-keep-debug', whole, `${program}.debug`]);
    const isLinked = kind.includes('debug file');
    execFileSync('objcopy', [
      '--strip-all',
      ...(isLinked ? [`--add-gnu-debuglink=${program}.debug`] : []),
      whole,
      program,
    ]);
    const [port] = await launch(program);
    const gdb = await connectGdb(port, isLinked ? program : whole);
    await gdb.transcript(`
    (gdb) break main
    (gdb) continue
    (gdb) print {__hits, sim::scoped, unnamed}
    = {7, 8, 9}
    (gdb) set $placeholder = &table
    (gdb) set breakpoint pending on
    (gdb) break nested
    (gdb) continue
    hit Breakpoint 2
    (gdb) thread 1
    (gdb) print *$placeholder
    = {1, 2, 3, 4}`);
  },
);

test('a host thread can still step into the stub and finish back into it, and an overload is no stub', async () => {
  const gdb = await connectGdb(...(await launch()));
  await gdb.transcript(`
    (gdb) break hidden
    (gdb) continue
    hidden (calls=0)
    (gdb) finish
    main ()
    (gdb) skip -rfunction dim3
    (gdb) skip file runtime.c
    (gdb) step
    nested (
    (gdb) tbreak __cudaLaunchKernel
    (gdb) continue
    (gdb) frame function __device_stub__Z6nestedPdPKii
    (gdb) finish
    nested (`);
});

test('with a damaged fat binary the server says what is lost, and a breakpoint by name still finds the kernel', async () => {
  const [program, bytes] = [join(scratchDirectory(), 'damaged'), readFileSync(link())];
  const { offset } = new ElfFile(bufferSource(bytes)).section('.nv_fatbin');
  writeFileSync(program, bytes.fill(1, offset, offset + 1), { mode: 0o700 });
  const gdb = await connectGdb(...(await launch(program)));
  await gdb.transcript('(gdb) print in_global\n Cannot access memory\n(gdb) monitor why\n device code cannot be read');
  await gdb.transcript('(gdb) break nested\n(gdb) continue\n "nested block(0,0,0) thread(...)" hit Breakpoint 1');
  await server.waitFor(/damaged: not all of its device code can be shown ahead: .* other than fat binaries/);
});

test('a preview holds as many modules as its allowance covers', () => {
  const host = new ElfFile(bufferSource(readFileSync(link())));
  const section = host.data(host.section('.nv_fatbin'));
  const one = writePreview(plugin.embedded, section, 0n, 1e6);
  const cost = 1e6 - one.allowance;
  const partial = writePreview(plugin.embedded, Buffer.concat([section, section]), 0n, 1.5 * cost);
  expect(partial).toEqual({ ...one, allowance: -0.5 * cost });
});
