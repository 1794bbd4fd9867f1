// A debugging session of a busy job ends badly, at a random moment. The job must come to no harm.
// CHAOS_ROUNDS and CHAOS_SEED choose the rounds. CHAOS_SERVER=gdbserver runs gdb's rounds against that, without devices.
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import fc from 'fast-check';
import { changedCode, tracerOf } from '../host/support';
import { afterTest, Child } from '../support/child';
import { connectGdb } from '../support/command-client';
import { SERVER } from '../support/paths';
import { reachesState } from '../support/processes';
import { cpuProgram, hostProgram, kernel, placeOf } from '../support/programs';

const ROUNDS = Number(process.env.CHAOS_ROUNDS ?? 10);
const SEED = Number(process.env.CHAOS_SEED ?? 1);
const PEER = process.env.CHAOS_SERVER;
const SLOW_LINK_MS = 5;
/** With any server, when another thread stops while a condition calls a function. The job must survive that too. */
const GDB_13_ABORT = /internal-error: clean_up_just_stopped_threads_fsms/;
const TERM = placeOf('chaos-job.c', 'term');
const CALL = placeOf('chaos-job.c', 'call');
const STORE = placeOf('chaos-kernel.c', 'store');

/** In gdb's words and in lldb's. The user is never shown a stop for those that are `unseen`. */
const POINTS: Record<string, { gdb: string; lldb: string; unseen?: boolean; onDevice?: boolean }> = {
  breakpoint: { gdb: `break ${TERM}`, lldb: `b ${TERM}` },
  condition: { gdb: `break ${TERM} if i < 0`, lldb: `br set -y ${TERM} -c "i < 0"`, unseen: true },
  'condition on a call': { gdb: `break ${CALL} if i < 0`, lldb: `br set -y ${CALL} -c "i < 0"`, unseen: true },
  'calling condition': { gdb: `break ${CALL} if never(i)`, lldb: `br set -y ${CALL} -c "never(i)"` },
  'library breakpoint': { gdb: 'break in_library', lldb: 'b in_library' },
  'library condition': { gdb: 'break in_library if i < 0', lldb: 'br set -n in_library -c "i < 0"', unseen: true },
  'rewritten code': { gdb: 'break *CODE', lldb: 'br set -a CODE' },
  watchpoint: { gdb: 'watch watched', lldb: 'watchpoint set variable watched' },
  'conditional watchpoint': {
    gdb: 'watch watched if watched < 0',
    lldb: 'watchpoint set variable watched\nwatchpoint modify -c "watched < 0"',
    unseen: true,
  },
  'device breakpoint': { gdb: `break ${STORE}`, lldb: `b ${STORE}`, onDevice: true },
  'device condition': { gdb: `break ${STORE} if i < 0`, lldb: `br set -y ${STORE} -c "i < 0"`, onDevice: true },
  'device watchpoint': { gdb: 'watch *(long *) DATA', lldb: 'watchpoint set expression -s 8 -- DATA', onDevice: true },
};

const ALL_POINTS = Object.keys(POINTS);
const UNSEEN_POINTS = ALL_POINTS.filter((name) => POINTS[name].unseen);

const oneOf = <T>(...choices: T[]) => fc.noBias(fc.constantFrom(...choices));
const rounds = fc.sample(
  fc.record({
    client: oneOf('gdb', 'gdb', 'gdb in non-stop mode', 'lldb', 'lldb'),
    // Only with no other points must the job run on by itself after a lost client.
    points: oneOf(ALL_POINTS, ALL_POINTS, UNSEEN_POINTS).chain((names) =>
      fc.shuffledSubarray(names, { minLength: 1, maxLength: 4 }),
    ),
    motions: fc.array(oneOf('continue', 'continue', 'continue', 'next', 'stepi'), { minLength: 8, maxLength: 8 }),
    link: oneOf('fast', 'slow'),
    ending: oneOf('client killed', 'link cut', 'SIGTERM', 'SIGKILL', 'SIGKILL of the group'),
    /** It comes with that packet of the client's after its first resume, or sooner if the client has fallen silent. */
    atPacket: fc.noBias(fc.integer({ min: -20, max: 150 })),
  }),
  { seed: SEED, numRuns: ROUNDS, unbiased: true },
);
type Round = (typeof rounds)[number];

function clientCommand({ client, points, motions }: Round, program: string, port: number, ready: RegExpExecArray) {
  const set = points
    .filter((name) => !(PEER && POINTS[name].onDevice))
    .flatMap((name) => POINTS[name][client === 'lldb' ? 'lldb' : 'gdb'].split('\n'))
    .map((line) => line.replace('CODE', ready[1]).replace('DATA', ready[2]));
  const moves = ['continue', ...Array.from({ length: 20 }, () => motions).flat()];
  if (client === 'lldb') {
    const start = [`gdb-remote 127.0.0.1:${port}`, 'process handle -s false -n false -p true 17 36 37'];
    const lines = [...start, ...set, ...moves].join('\n');
    const source = 'command source --stop-on-error false --stop-on-continue false /dev/stdin';
    return ['bash', '-c', 'exec lldb-22 -x -b -o "$0" "$1" < <(echo "$2")', source, program, lines];
  }
  const isNonStop = client !== 'gdb';
  const lines = [
    ...['sysroot /', 'debug-file-directory', 'breakpoint pending on', `non-stop ${isNonStop ? 'on' : 'off'}`].map(
      (each) => `set ${each}`,
    ),
    'handle SIG36 SIG37 nostop noprint pass',
    `target remote :${port}`,
    ...set,
    ...moves.map((move) => (isNonStop ? 'continue -a' : move)),
  ];
  return ['gdb', '-q', '-nx', '-batch', ...lines.flatMap((line) => ['-ex', line]), program];
}

/** Stands between client and server, and says when the moment has come. */
async function startLink(serverPort: number, { link, atPacket }: Round) {
  const QUIET_MS = 300;
  const sockets: Socket[] = [];
  const state = {
    port: 0,
    hasResumed: false,
    hasShownStop: false,
    cut: () => sockets.forEach((socket) => void socket.resetAndDestroy()),
  };
  let [packets, strike] = [0, () => {}];
  let quiet: NodeJS.Timeout;
  const moment = new Promise<void>((resolve) => (strike = resolve));
  const listener = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: '127.0.0.1', port: serverPort, noDelay: true });
    sockets.push(near, far);
    near.on('data', (data) => {
      if (!state.hasResumed && /\$(vCont;[cs]|c#)/.test(String(data))) [state.hasResumed, packets] = [true, 0];
      // lldb shows a stop, with any server, when a fork and a false condition coincide.
      state.hasShownStop ||= state.hasResumed && String(data).includes('jThreadExtendedInfo:{');
      // A negative number stands for a packet of the handshake.
      if (++packets === (state.hasResumed ? Math.max(atPacket, 0) + 1 : -3 * atPacket)) setImmediate(strike);
      clearTimeout(quiet);
      if (state.hasResumed) quiet = setTimeout(strike, QUIET_MS);
    });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      const later = (action: () => void) =>
        link === 'slow' && state.hasResumed ? setTimeout(action, SLOW_LINK_MS) : action();
      from.on('data', (data) => later(() => to.write(data)));
      from.on('close', () => later(() => to.destroy())).on('error', () => {});
    }
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => [clearTimeout(quiet), listener.close(), sockets.map((socket) => socket.destroy())]);
  state.port = listener.address().port;
  return { link: state, moment };
}

async function play(round: Round) {
  const [program, library] = [hostProgram('chaos-job.c', '-no-pie'), cpuProgram('chaos-library.c', '-shared', '-fPIC')];
  const job = new Child([program, library, kernel('chaos-kernel.c')]);
  const ready = await job.waitFor(/ready: code at (\w+), device data at (\w+)/);
  const server = new Child([PEER ?? SERVER, '--attach', 'localhost:0', String(job.pid)], { detached: true });
  const port = Number((await server.waitFor(/Listening on port (\d+)\n/))[1]);
  const tracer = tracerOf(job.pid);
  const { link, moment } = await startLink(port, round);
  const client = new Child(clientCommand(round, program, link.port, ready));
  const story = () =>
    `--- server\n${server.output.all}\n--- client\n${[...new Set(client.output.all.split('\n'))].join('\n').slice(-3000)}`;
  const expectProgress = async () => {
    job.type('');
    await job.waitFor(/progress/);
  };
  try {
    // A client that gives up by itself would leave the round without its ending.
    const ended = client.exited.then(() => client.waitFor(GDB_13_ABORT));
    await Promise.race([moment, ended]);
    if (round.ending === 'client killed') client.process.kill('SIGKILL');
    else if (round.ending === 'link cut') link.cut();
    else process.kill(round.ending.includes('group') ? -server.pid : server.pid, round.ending.split(' ')[0]);

    if (!round.ending.startsWith('SIG')) {
      await server.waitFor(/Listening on port/);
      const isLetRun = link.hasResumed && round.atPacket > 0 && round.points.every((name) => POINTS[name].unseen);
      if (isLetRun && !link.hasShownStop) await expectProgress();
      const next = await connectGdb(port, program, { first: ['set sysroot /', 'set debug-file-directory'] });
      await next.transcript('(gdb) detach\n detached');
    }
    await reachesState(tracer, /Z|gone/);
    await expectProgress();
    expect(changedCode(job.pid, library)).toEqual([]);
    job.process.stdin.end();
    const { status, output } = await job.finish();
    const sums = Array.from(output.matchAll(/(\w+): (\d+) terms make (-?\d+)/g), ([, name, n, sum]) => [
      name,
      +n,
      +sum,
    ]);
    const wrong = sums.filter(([, n, sum]) => sum !== (3 * n * (n - 1)) / 2 + n);
    expect([status, sums.length, wrong, /\d+ wrong signals/.exec(output)?.[0]]).toEqual([0, 7, [], '0 wrong signals']);
    expect(server.output.all).not.toMatch(/internal error|\n {4}at /);
  } catch (error) {
    throw new Error(
      `${error.message}\nthe job: ${job.process.signalCode ?? job.process.exitCode ?? 'alive'}\n${story()}`,
    );
  }
}

test.each(
  rounds
    .map(
      (round, i) =>
        [`${i}: ${round.client}; ${round.points.join(', ')}; ${round.link} link; ${round.ending}`, round] as const,
    )
    .filter(([, { client }]) => !PEER || client !== 'lldb'),
)('round %s', (_, round) => play(round));
