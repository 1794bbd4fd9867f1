// cuda-gdb's order of calls is known to work on hardware. It runs on the stand-in here, and then the server does, under
// gdb and with the same commands. docs/cuda.md gives the reason for each difference.
import { Child, scratchDirectory } from '../support/child';
import { type CommandClient, connectGdb } from '../support/command-client';
import { placeOf } from '../support/programs';
import { startServer } from '../support/server';
import { CUDA_TOOLS, KERNELS } from './cubin';
import { CudaGdb } from './cuda-gdb';
import { type Scenario, standIn } from './stand-in';

// biome-ignore format: a table
const EVENTS = {
  1: 'image loaded', 7: 'context created', 10: 'attach complete', 11: 'detach complete', 12: 'image unloaded',
  13: 'functions loaded', 14: 'stop',
};

/** Each call that changes state, and each event. In place of the suspends and resumes, which GPUs were held at it. */
function story(calls: string[], gpus: number): string[] {
  const held = new Set<number>();
  let event = '';
  return calls.flatMap((call) => {
    const [name, number] = [call.split(' ')[0], Number(call.split(' ')[1])];
    if (name === 'suspendDevice') held.add(number);
    if (name === 'resumeDevice') held.delete(number);
    if (name.endsWith('Device')) return [];
    if (name === 'event') {
      event = EVENTS[number];
      for (let gpu = 0; event === 'stop' && gpu < gpus; gpu++) held.add(gpu);
      return event;
    }
    const what = name === 'acknowledgeSyncEvents' ? `acknowledge ${event}` : call;
    // cuda-gdb holds the GPUs at its own first stop of the host, which may or may not come before this event.
    return held.size > 0 && what !== 'acknowledge context created' ? `${what}, holding ${[...held].sort()}` : what;
  });
}

/** What is left of both beside their longest common subsequence. */
function differences(theirs: string[], ours: string[]): string[] {
  const known = new Map<string, string[]>();
  const from = (i: number, j: number): string[] => {
    if (i === theirs.length && j === ours.length) return [];
    if (theirs[i] === ours[j]) return from(i + 1, j + 1);
    if (!known.has(`${i} ${j}`)) {
      const ways = [
        i < theirs.length && [`cuda-gdb: ${theirs[i]}`, ...from(i + 1, j)],
        j < ours.length && [`server: ${ours[j]}`, ...from(i, j + 1)],
      ];
      known.set(`${i} ${j}`, ways.filter(Boolean).sort((a, b) => a.length - b.length)[0]);
    }
    return known.get(`${i} ${j}`);
  };
  return from(0, 0);
}

interface Session {
  scenario: Scenario;
  attaches?: boolean;
  /** Both debuggers must print what it has. */
  transcript: string;
}

async function play(who: 'cuda-gdb' | 'server', { scenario, attaches, transcript }: Session): Promise<string[]> {
  const { command, calls, ...program } = standIn(scenario);
  const env = { ...program.env, TMPDIR: scratchDirectory(), PATH: `${process.env.PATH}:${CUDA_TOOLS}` };
  const job = attaches ? new Child(command, { env }) : undefined;
  await job?.waitFor(/launched|initialized/);
  let client: CommandClient;
  if (who === 'server') {
    const server = await startServer(job ? ['--attach', ':0', String(job.pid)] : [':0', ...command], { env });
    client = await connectGdb(server.port, command[0]);
  } else {
    client = new CudaGdb(command[0], env);
    if (job && scenario.driver === 590) {
      // Through the descriptor it attaches in the background, and must be given no command meanwhile.
      client.child.type(`attach ${job.pid}`);
      await client.child.waitFor(/ at kernels.cu:\d+/);
    } else await client.command(job ? `attach ${job.pid}` : `starti ${command.slice(1).join(' ')}`);
  }
  await client.transcript(transcript);
  return story(calls(), scenario.gpus ?? 1);
}

async function compare(session: Session): Promise<string[]> {
  const theirs = await play('cuda-gdb', session);
  expect(theirs).toContain('initialize');
  return differences(theirs, await play('server', session));
}

const ATTACH_STUB = ['server: initializeAttachStub'];

test('launch, a breakpoint under lazy loading, and exit, beside an idle GPU', async () => {
  const transcript = `
    (gdb) break ${placeOf(KERNELS, 'store')}
    (gdb) continue
    hit Breakpoint 1... nested... (out=0x7fd000000100, from=0x7fd000000000, bias=5) at ${placeOf(KERNELS, 'store')}
    (gdb) print from[3]
    = 103
    (gdb) delete
    (gdb) continue
    exited normally`;
  expect(await compare({ scenario: { gpus: 2, idleGpus: 1, isLazy: true, warpsPerBlock: 1 }, transcript })).toEqual([
    'cuda-gdb: setBreakpoint 1, holding 1',
    'server: setBreakpoint 1, holding 0,1',
  ]);
});

test('a fault, and kill', async () => {
  const transcript = `
    (gdb) continue
    received signal
    (gdb) backtrace
    inlined ... at ${placeOf(KERNELS, 'inlined')}
    middle ... at ${placeOf(KERNELS, 'middle')}
    nested... at ${placeOf(KERNELS, 'call')}
    (gdb) kill
    killed`;
  expect(await compare({ scenario: { effect: 'fault', warpsPerBlock: 1 }, transcript })).toEqual([]);
});

test.each([
  ['by a call', { effect: 'spin' }, ATTACH_STUB],
  ['through the descriptor', { effect: 'spin', driver: 590 }, []],
  ['without a context', { pauses: true }, ATTACH_STUB],
] as const)('attach %s, and detach', async (_, scenario, expected) => {
  expect(await compare({ scenario, attaches: true, transcript: '(gdb) detach\ndetached' })).toEqual(expected);
});

test('attach to a fault that waits, and kill', async () => {
  const scenario = { effect: 'fault', waitsOnFault: true } as const;
  const transcript = `(gdb) backtrace\ninlined ... at ${placeOf(KERNELS, 'inlined')}\n(gdb) kill\nkilled`;
  expect(await compare({ scenario, attaches: true, transcript })).toEqual(ATTACH_STUB);
});
