import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describeError } from '../../plugins/amd/hip-errors';
import { connectGdb, connectLldb } from '../support/command-client';
import { CACHE } from '../support/paths';
import { compile, placeOf } from '../support/programs';
import { hipProgram, hipSource, linkHip, onRealRuntime, serveHip, simulateHip, withHip } from './hip';

const MISUSE = placeOf(hipSource('single'), 'misuse');
const INVALID_DEVICE = 'hipSetDevice...hipErrorInvalidDevice (101)';

withHip("a failed call of HIP's runtime", () => {
  async function misuse() {
    const program = hipProgram('single', 22);
    const { server } = await serveHip('gfx942', [program, 'misuse']);
    return [server.port, program] as const;
  }

  test('is printed by default, and a query that is not ready is none', async () => {
    const output = await (await connectGdb(...(await misuse()))).command('continue');
    expect(output.match(/hip\w+/g)).toEqual(['hipSetDevice', 'hipErrorInvalidDevice']);
    expect(output).toContain('exited normally');
  });

  test("stops in the caller, with the host's stack", async () => {
    const gdb = await connectGdb(...(await misuse()));
    await gdb.transcript(`
      (gdb) monitor api-errors stop
      (gdb) continue
      ${INVALID_DEVICE}
      (gdb) backtrace
      #0 ...main (...${MISUSE}
      (gdb) continue
      exited normally`);
    const lldb = await connectLldb(...(await misuse()));
    await lldb.transcript(`
      (lldb) process plugin packet monitor api-errors stop
      (lldb) continue
      ${INVALID_DEVICE}
      frame #0...main(...${MISUSE}`);
  });

  test('is printed in a `next` over it, and not once it is ignored', async () => {
    const gdb = await connectGdb(...(await misuse()));
    await gdb.transcript(
      `(gdb) break ${MISUSE}\n(gdb) continue\n(gdb) next\n ${INVALID_DEVICE}\n printf("hipSetDevice gave`,
    );
    const other = await connectGdb(...(await misuse()));
    await other.transcript(`(gdb) break ${MISUSE}\n(gdb) continue\n(gdb) monitor api-errors ignore`);
    expect(await other.command('continue')).not.toContain('hipError');
  });

  async function manyCalls(count: number) {
    const program = linkHip(compile('gcc', '../amd/programs/many-calls.c', ['-c'], 'many-calls.o'));
    const { server } = await serveHip('gfx942', [program, String(count)]);
    return { server, gdb: await connectGdb(server.port, program) };
  }

  test('is printed once, whichever thread makes it', async () => {
    const output = await (await manyCalls(100)).gdb.command('continue');
    expect(output).toContain('exited normally');
    expect(output.match(/hipErrorInvalidDevice/g)).toHaveLength(4);
  });

  test('of a function that is called very often is seen only by `stop`, and the user is told', async () => {
    const { gdb, server } = await manyCalls(1_000_000);
    await gdb.transcript('(gdb) continue\n exited normally');
    await server.waitFor(/after 500 calls, failures of hipSetDevice are no longer printed/);
    const asked = await manyCalls(600);
    await asked.gdb.transcript(`(gdb) monitor api-errors stop\n(gdb) continue\n ${INVALID_DEVICE}`);
  });

  test('is printed for the real runtime, which finds no GPU that it may use', async () => {
    const program = onRealRuntime('single', 22);
    // Only the server has the simulated driver.
    const { serve } = await simulateHip('gfx942');
    const server = await serve(':0', '/usr/bin/env', '-i', 'HIP_VISIBLE_DEVICES=-1', program, 'misuse');
    const gdb = await connectGdb(server.port);
    await gdb.transcript('(gdb) continue\n hipSetDevice...hipErrorNoDevice (100)\n exited normally');
  });

  test("has the name that HIP's header gives it", () => {
    const header = readFileSync(join(CACHE, 'hip/usr/include/hip/hip_runtime_api.h'), 'utf8');
    const errors = Array.from(
      header.matchAll(/^ {2}(hipError\w+) =\s+(\d+),/gm),
      ([, name, code]) => `${name} (${code})`,
    );
    expect(errors.length).toBeGreaterThan(70);
    for (const error of errors) expect(errors).toContain(describeError(Number(/\((\d+)/.exec(error)[1])));
  });
});
