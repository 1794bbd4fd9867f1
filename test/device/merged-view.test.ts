import { copyFileSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDirectory } from '../support/child';
import { connectGdb, connectLldb, Gdb, gdbOn, Lldb, lldbOn } from '../support/command-client';
import { dapDriver, gdbDriver, lldbDriver } from '../support/drivers';
import { DIST, SERVER } from '../support/paths';
import { withLldb } from '../support/requires';
import { serve } from '../support/server';
import { TOUR_RESULT, tourCommand, wholeTour } from './tour';

describe.each(['-O0', '-O2'])('the transcript with the kernel at %s', (level) => {
  test('gdb', async () => {
    const { gdb, server } = await gdbOn(tourCommand(level));
    await wholeTour(gdbDriver(gdb), level);
    await server.waitFor(TOUR_RESULT);
    expect(await server.exited).toBe(0);
  });

  for (const version of [22, 23, 24]) {
    withLldb(version)(`lldb ${version}`, async () => {
      const { lldb, server } = await lldbOn(tourCommand(level), version);
      await lldb.transcript(`(lldb) version\n lldb version ${version}.`);
      await wholeTour(lldbDriver(lldb), level);
      await server.waitFor(TOUR_RESULT);
    });
  }

  test('lldb-dap', async () => {
    const command = tourCommand(level);
    const server = await serve(command);
    await wholeTour(await dapDriver(server.port, command[0]), level, false);
    await server.waitFor(TOUR_RESULT);
  });
});

describe('the transcript from a client that sees none of our files', () => {
  /** The client has its own processes, and empty directories for the server, the kernel file and temporary files. */
  async function serveHidden() {
    const [program, kernel] = tourCommand('-O0');
    const hiddenKernel = join(scratchDirectory(), 'kernel.elf');
    copyFileSync(kernel, hiddenKernel);
    const server = await serve([program, hiddenKernel]);
    // A checkout that itself lies in a temporary directory must stay in view.
    const hidden = [DIST, join(hiddenKernel, '..'), '/dev/shm', '/run', '/var/tmp', '/tmp'].filter(
      (path) => !program.startsWith(`${path}/`),
    );
    const script = `for d in ${hidden.map((path) => `'${path}'`).join(' ')}; do mount -t tmpfs none "$d" || exit; done; exec "$@"`;
    const prefix = [
      'unshare',
      '--map-root-user',
      '--mount',
      '--pid',
      '--fork',
      '--mount-proc',
      '--kill-child',
      'sh',
      '-c',
      script,
      'sh',
    ];
    return { server, program, prefix };
  }

  test.each(['target:', '/'])('gdb with sysroot %s', async (sysroot) => {
    const { server, program, prefix } = await serveHidden();
    const gdb = await connectGdb(server.port, program, { prefix, first: [`set sysroot ${sysroot}`] });
    await gdb.transcript(`(gdb) shell ls ${SERVER}\n No such file`);
    await wholeTour(gdbDriver(gdb), '-O0');
    await server.waitFor(TOUR_RESULT);
  });

  for (const version of [22, 24]) {
    withLldb(version)(`lldb ${version}`, async () => {
      const { server, program, prefix } = await serveHidden();
      await wholeTour(lldbDriver(await connectLldb(server.port, program, version, { prefix })), '-O0');
      await server.waitFor(TOUR_RESULT);
    });
  }
});

describe('the transcript with the client starting the server', () => {
  test('gdb, over a pipe', async () => {
    const command = tourCommand('-O0');
    const gdb = new Gdb(command[0]);
    await gdb.transcript(`(gdb) target remote | ${SERVER} - ${command.join(' ')}\n Process ... created`);
    await wholeTour(gdbDriver(gdb), '-O0');
    expect(gdb.child.output.all).toMatch(TOUR_RESULT);
  });

  test('lldb, by LLDB_DEBUGSERVER_PATH', async () => {
    const [program, kernel] = tourCommand('-O0');
    const lldb = new Lldb(program, 22, { env: { LLDB_DEBUGSERVER_PATH: SERVER } });
    await lldb.transcript(`(lldb) process launch --stop-at-entry -- ${kernel}\n launched`);
    await wholeTour(lldbDriver(lldb), '-O0');
    await lldb.command('version');
    expect(lldb.child.output.all).toMatch(TOUR_RESULT);
  });
});

describe('the transcript with a kernel file as users make them', () => {
  test.each(['-gdwarf-2', '-gdwarf-3', '-gdwarf-4', '-gdwarf64', '-gz=zlib', '-ffunction-sections'])(
    '%s',
    async (flag) => {
      for (const level of ['-O0', '-O2']) {
        const { gdb } = await gdbOn(tourCommand(level, flag));
        await wholeTour(gdbDriver(gdb), level);
      }
    },
  );

  test('with spaces, quotes and accents in its path and in that of the program', async () => {
    const directory = join(scratchDirectory(), "été <a> & 'b' $c");
    mkdirSync(directory);
    const command = tourCommand('-O0').map((file, i) => {
      copyFileSync(file, join(directory, `ça ${i}`));
      return join(directory, `ça ${i}`);
    });
    const server = await serve(command);
    await wholeTour(gdbDriver(await connectGdb(server.port, undefined, { first: [] })), '-O0');
  });
});
