// AMD's breakpoints are written into the code, so one that is left behind fails the job's queue.
import { Child } from '../support/child';
import { connectGdb, type Gdb } from '../support/command-client';
import { reachesState } from '../support/processes';
import { placeOf } from '../support/programs';
import { amdLaunch, onEachGpu, simulate } from './support';

const ENDINGS: Record<string, (server: Child, gdb: Gdb) => void> = {
  'the client vanishes': (_, gdb) => gdb.child.process.kill('SIGKILL'),
  'the server gets SIGTERM': (server) => server.process.kill('SIGTERM'),
};

onEachGpu((gpu) => {
  describe.each(['stopped', 'running'])('an attached job that is %s, with breakpoints and watchpoints,', (state) => {
    test.each(Object.keys(ENDINGS))('runs on to the right result when %s', async (ending) => {
      const command = amdLaunch(gpu, 'spin', 2, 64);
      const { driver, env, serve } = await simulate(gpu);
      const job = new Child(command, { env });
      await job.waitFor(/spinning/);
      const server = await serve('--once', '--attach', ':0', String(job.pid));
      const gdb = await connectGdb(server.port, command[0]);
      await gdb.transcript(`
        (gdb) set breakpoint always-inserted on
        (gdb) break ${placeOf('kernels.c', 'released')}
        (gdb) break ${placeOf('launch.c', 'synchronized')}
        (gdb) watch -location ((int*) 'launch.c'::data)[1 + 9]
        Hardware watchpoint
        (gdb) thread 2
        (gdb) break *$pc
        (gdb) continue
        hit Breakpoint 4`);
      expect(driver.queue.bus.watches.filter(Boolean)).toHaveLength(1);
      if (state === 'running') {
        // The breakpoint is in the loop, so waves are now hitting it and stepping past it all the time.
        await gdb.transcript('(gdb) condition 4 blockIdx.x == 99\n(gdb) continue &');
        await reachesState(job.pid, /S/);
      }
      ENDINGS[ending](server, gdb);
      await server.exited;
      expect(server.output.all).not.toContain('plugin amd');
      job.type('');
      expect(await job.finish()).toEqual({ status: 0, output: 'spinning\nstatus 0, sum 256\n' });
    });
  });
});
