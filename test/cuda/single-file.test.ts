// What nvcc has made of a file with host and device code, linked to a runtime that plays its kernel on the stand-in.
import { join } from 'node:path';
import { connectGdb, connectLldb } from '../support/command-client';
import { compile, lineOf, placeOf } from '../support/programs';
import { withGdb } from '../support/requires';
import { startServer } from '../support/server';
import { FIXTURES, KERNELS } from './cubin';
import { standIn } from './stand-in';

async function launch() {
  const program = compile('gcc', join(FIXTURES, 'single-file.o'), [join(FIXTURES, 'runtime.c'), '-lstdc++'], 'single');
  const { command, env } = standIn({ isLazy: true });
  const server = await startServer([':0', program], { env: { ...env, STAND_IN_LIBRARY: command.at(-1) } });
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
