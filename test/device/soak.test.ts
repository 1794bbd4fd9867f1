// Rounds of attach, break, step and detach on one job. `npm run soak` makes 1,000 of them.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { Child } from '../support/child';
import { Gdb } from '../support/command-client';
import { hostProgram, kernel, placeOf } from '../support/programs';
import { startServer } from '../support/server';

const ROUNDS = Number(process.env.SOAK_ROUNDS ?? 20);
const WARM_ROUNDS = 400;
/** gdb itself grows with each attach. */
const ROUNDS_PER_CLIENT = 50;

/** By name, so that a failure shows what is held. gdb's connection is a new socket for each client. */
function openFiles(pid: number): string[] {
  const names = readdirSync(`/proc/${pid}/fd`).map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`));
  return names.map((name) => name.replace(/:\[\d+\]$/, '')).sort();
}

test(
  `${ROUNDS} rounds leave the job right, and the server as large as it was`,
  async () => {
    const job = new Child([hostProgram('worker-host.c'), kernel('kernels.c')]);
    await job.waitFor(/ready/);
    const server = await startServer(['--multi', ':0']);
    const usage = () => ({
      descriptors: openFiles(server.pid),
      megabytes: Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, 'latin1'))[1]) >> 10,
    });
    let [gdb, halfway] = [];
    for (let round = 0; round < ROUNDS; round++) {
      if (round % ROUNDS_PER_CLIENT === 0) {
        gdb?.child.type('quit');
        await gdb?.child.exited;
        gdb = new Gdb(hostProgram('worker-host.c'));
        await gdb.transcript(
          `(gdb) set sysroot /\n(gdb) set debug-file-directory\n(gdb) target extended-remote :${server.port}`,
        );
      }
      await gdb.transcript(`
      (gdb) attach ${job.pid}
      (gdb) break ${round % 2 ? 'check' : placeOf('kernels.c', 'fill')}
      (gdb) continue
      hit Breakpoint
      (gdb) stepi
      (gdb) detach
      detached
      (gdb) delete`);
      if (round === ROUNDS >> 1) halfway = usage();
    }
    const last = usage();
    if (process.env.SOAK_ROUNDS)
      process.stdout.write(`${JSON.stringify({ halfway, last }, (_, value) => value.length ?? value)}\n`);
    expect(last.descriptors).toEqual(halfway.descriptors);
    // At first the heap is still growing to its working size.
    if (ROUNDS >= WARM_ROUNDS) expect(last.megabytes).toBeLessThan(halfway.megabytes + 20);
    job.process.stdin.end();
    expect(await job.finish()).toEqual({ status: 0, output: expect.stringContaining('0 wrong') });
  },
  120_000 + 1000 * ROUNDS,
);
