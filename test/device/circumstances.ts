// Every client, in every circumstance. A transcript states its stops and values, so passing it means that they are the
// same. `npm test` runs each transcript in a few of the combinations, and `npm run test:transcripts` in all.
import fc from 'fast-check';
import { connectGdb, connectLldb } from '../support/command-client';
import { type Driver, dapDriver, gdbDriver, lldbDriver } from '../support/drivers';
import { withGdb, withLldb } from '../support/requires';
import { type Server, startForwarder } from '../support/server';
import { altered } from './altered';

const RUNS_ALL = Boolean(process.env.ALL_TRANSCRIPTS);
const SEED = Number(process.env.LINK_SEED ?? 1);
const STEP_MS = 5;
/** Each way. A stall outlasts any timer that once decided something, and is shorter than gdb's packet timeout. */
const LINK = RUNS_ALL
  ? { delayMs: 10, stallMs: 1200, stallsOneIn: 400 }
  : { delayMs: 1, stallMs: 600, stallsOneIn: 400 };

const gdb = (version: number) => ({
  name: `gdb ${version}`,
  it: withGdb(version),
  connect: async (port: number, program: string) => gdbDriver(await connectGdb(port, program, { gdbVersion: version })),
});
const lldb = (version: number) => ({
  name: `lldb ${version}`,
  it: withLldb(version),
  connect: async (port: number, program: string) => lldbDriver(await connectLldb(port, program, version)),
});
export const CLIENTS = [
  gdb(13),
  gdb(18),
  lldb(22),
  lldb(23),
  lldb(24),
  { name: 'lldb-dap', it: test, connect: dapDriver },
];
const CIRCUMSTANCES = ['over loopback', 'over a link that stalls', 'with slow steps', 'reading everything'];

export interface Stage {
  readonly driver: Driver;
  readonly server: Server;
  readonly client: string;
}

export interface Job {
  readonly command: string[];
  serve(...args: string[]): Promise<Server>;
}

function linkDelays(): () => number {
  const draws = fc.sample(fc.noBias(fc.nat(LINK.stallsOneIn - 1)), { seed: SEED, numRuns: 4096 });
  let next = 0;
  return () => (draws[next++ % draws.length] === 0 ? LINK.stallMs : LINK.delayMs);
}

function readingEverything(driver: Driver): Driver {
  const andRead = async (stop: Promise<string>) => {
    if (!/exited/.test(await stop)) await driver.readEverything();
    return stop;
  };
  return {
    ...driver,
    move: (motion) => andRead(driver.move(motion)),
    until: (...place) => andRead(driver.until(...place)),
  };
}

let transcripts = 0;

/** In a quick run, `clientsInQuickRun` clients each take one circumstance, and the next transcript moves on from there. */
export function inAllCircumstances(
  vendor: string,
  title: string,
  job: () => Promise<Job>,
  transcript: (stage: Stage) => Promise<unknown>,
  clientsInQuickRun = CLIENTS.length,
): void {
  const turn = transcripts++;
  describe(title, () => {
    for (const [i, { name, it, connect }] of CLIENTS.entries()) {
      for (const [j, circumstance] of CIRCUMSTANCES.entries()) {
        const isQuick = (i + turn) % CLIENTS.length < clientsInQuickRun && (i + turn) % CIRCUMSTANCES.length === j;
        if (!RUNS_ALL && !isQuick) continue;
        it(`${name}, ${circumstance}`, async () => {
          const { command, serve } = await job();
          const server = await serve(...(j === 2 ? altered({ stepMs: STEP_MS }, vendor) : []), ':0', ...command);
          const { port } = j === 1 ? await startForwarder(() => server.port, linkDelays()) : server;
          const driver = await connect(port, command[0]);
          await transcript({ driver: j === 3 ? readingEverything(driver) : driver, server, client: name });
        });
      }
    }
  });
}
