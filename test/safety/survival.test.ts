// An attached job that uses a device runs on to the right result, however the debugging ends.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { afterTest, Child } from '../support/child';
import { connectGdb, type Gdb, gdbOn } from '../support/command-client';
import { SERVER } from '../support/paths';
import { reachesState } from '../support/processes';
import { hostProgram, kernel, launchOf, placeOf } from '../support/programs';

const FILL = placeOf('kernels.c', 'fill');
const PLUGINS = ['--plugin', 'mock', '--plugin', 'test/plugins/saboteur.cjs'];

const ENDINGS: Record<string, (server: Child, gdb: Gdb) => void> = {
  'the client vanishes': (_, gdb) => gdb.child.process.kill('SIGKILL'),
  'the server gets SIGTERM': (server) => server.process.kill('SIGTERM'),
  'the server gets SIGHUP': (server) => server.process.kill('SIGHUP'),
  'the server gets SIGINT': (server) => server.process.kill('SIGINT'),
  'the server throws': (server) => server.process.kill('SIGUSR2'),
};

describe.each(['stopped', 'running'])('with breakpoints and watchpoints on host and device, %s', (state) => {
  test.each(Object.keys(ENDINGS))('%s', async (ending) => {
    const job = new Child([hostProgram('worker-host.c'), kernel('kernels.c')]);
    await job.waitFor(/ready/);
    const server = new Child([SERVER, ...PLUGINS, '--once', '--attach', ':0', String(job.pid)]);
    const gdb = await connectGdb(Number((await server.waitFor(/port (\d+)\n/))[1]), hostProgram('worker-host.c'));
    await gdb.transcript(`
      (gdb) set breakpoint always-inserted on
      (gdb) tbreak ${FILL}
      (gdb) continue
      hit Temporary breakpoint 1, fill
      (gdb) break ${FILL} if id == 999
      (gdb) rwatch -location (*data)[100]
      (gdb) break check if data == 0
      (gdb) watch is_done
      Hardware watchpoint`);
    if (state === 'running') {
      await gdb.command('continue &');
      await reachesState(job.pid, /S/);
    }
    ENDINGS[ending](server, gdb);
    await server.exited;
    job.process.stdin.end();
    expect(await job.finish()).toEqual({ status: 0, output: 'ready\n0 wrong\n' });
  });
});

/** The simulator is no child of the program, but it holds the socket that is named after it. */
function simulatorOf(program: number): number {
  const sockets = readFileSync('/proc/net/unix', 'latin1');
  const [, inode] = new RegExp(`00010000 0005 01 +(\\d+) @mockaccel-${program}-`).exec(sockets);
  const pids = readdirSync('/proc').filter((pid) =>
    execFileSync('sh', ['-c', `readlink /proc/${pid}/fd/3 || :`]).includes(`[${inode}]`),
  );
  expect(pids).toHaveLength(1);
  return Number(pids[0]);
}

describe('under a stopped kernel, only the debugging of the device is lost', () => {
  async function stopInKernel() {
    const { gdb, server } = await gdbOn(launchOf('fill', 1, 32));
    await gdb.transcript(
      `(gdb) break ${FILL}\n(gdb) break ${placeOf('launch.c', 'synchronized')}\n(gdb) continue\n Breakpoint 1, fill`,
    );
    return { gdb, server, simulator: simulatorOf(server.programPid) };
  }
  const HOST_GOES_ON =
    '(gdb) info threads\n "launch"\n(gdb) thread 1\n(gdb) continue\n Breakpoint 2, main\n(gdb) print status\n';

  test('when the device dies', async () => {
    const { gdb, server, simulator } = await stopInKernel();
    process.kill(simulator, 'SIGKILL');
    await server.waitFor(/plugin mock has lost its device: the device has gone/);
    await gdb.transcript(`${HOST_GOES_ON} = 5`);
  });

  test('when the device stops answering', async () => {
    const { gdb, server, simulator } = await stopInKernel();
    process.kill(simulator, 'SIGSTOP');
    afterTest(() => execFileSync('sh', ['-c', `kill -CONT ${simulator} 2>/dev/null || :`]));
    const step = gdb.command('next');
    await server.waitFor(/plugin mock has lost its device: the device does not answer/);
    process.kill(simulator, 'SIGCONT');
    expect(await step).toContain('Breakpoint 2, main');
    await gdb.transcript('(gdb) print status\n = 0');
  });
});
