// What an editor asks of lldb-dap, and of our adapter.
import assert from 'node:assert';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { resolve } from 'node:path';
import { collectMessages, frameRequest } from '../test/support/dap-framing';
import { lineOf } from '../test/support/programs';
import { count, FILL_LINE, FOUND, GRID_LANES, LAST_HALF, launchOf, ONE_RESIDENT, RESIDENT_LANES } from './lanes';
import { KERNELS, LAUNCH, WORK } from './programs';
import { expecting, type Row } from './row';
import { LLDB_SERVER } from './servers';

interface Message {
  readonly event?: string;
  readonly request_seq?: number;
  readonly body: {
    readonly threadId?: number;
    readonly preserveFocusHint?: boolean;
    readonly stackFrames?: readonly { readonly id: number; readonly name: string }[];
    readonly scopes?: readonly object[];
    readonly result?: string;
    readonly threads?: readonly { readonly id: number; readonly name: string }[];
    readonly variables?: readonly object[];
  };
}

type Body = Message['body'];

class Session {
  private readonly dap;
  private readonly messages: Message[];
  private sequence = 0;

  constructor([file = '', ...args]: readonly string[], server: string) {
    this.dap = spawn(file, args, { env: { ...process.env, DEBUGINFOD_URLS: '', LLDB_DEBUGSERVER_PATH: server } });
    this.messages = collectMessages<Message>(this.dap.stdout);
  }

  ask(command: string, values?: object): Promise<Body> {
    const sent = this.send(command, values);
    return this.take(({ request_seq }) => request_seq === sent);
  }

  /** The program waits for `configurationDone`. */
  async launch([program, ...args]: readonly string[]): Promise<void> {
    await this.ask('initialize', { adapterID: 'lldb-dap', pathFormat: 'path' });
    this.send('launch', { program, args, initCommands: ['settings set symbols.enable-external-lookup false'] });
    await this.take(({ event }) => event === 'initialized');
  }

  /** Waits for a stop, and shows threads, frames, and the variables of so many scopes. */
  async stop(openScopes = 1): Promise<{ threadId?: number; frameId?: number; thread?: string; function?: string }> {
    const { threadId } = await this.take(({ event, body }) => event === 'stopped' && !body.preserveFocusHint);
    const { threads } = await this.ask('threads');
    const [frame] = (await this.ask('stackTrace', { threadId })).stackFrames ?? [];
    const { scopes = [] } = await this.ask('scopes', { frameId: frame?.id });
    for (const scope of scopes.slice(0, openScopes)) assert((await this.ask('variables', scope)).variables?.length);
    return {
      threadId,
      frameId: frame?.id,
      thread: threads?.find(({ id }) => id === threadId)?.name,
      function: frame?.name,
    };
  }

  async end(): Promise<void> {
    this.send('disconnect', { terminateDebuggee: true });
    await once(this.dap, 'exit');
  }

  private send(command: string, values: object = {}): number {
    this.dap.stdin.write(frameRequest(++this.sequence, command, values));
    return this.sequence;
  }

  private async take(isWanted: (message: Message) => boolean): Promise<Body> {
    while (!this.messages.some(isWanted)) await once(this.dap.stdout, 'data');
    return (this.messages.splice(this.messages.findIndex(isWanted), 1)[0] as Message).body;
  }
}

/** Launches to a breakpoint on `stopIn`, and after each of `steps` shows threads, frames and variables. */
async function timeSession(server: string, command: readonly string[], stopIn: string, steps: number): Promise<number> {
  const start = performance.now();
  const session = new Session(['lldb-dap-22'], server);
  await session.launch(command);
  await session.ask('setFunctionBreakpoints', { breakpoints: [{ name: stopIn }] });
  await session.ask('configurationDone');
  for (let step = 0; step <= steps; step++) {
    const stop = await session.stop();
    assert.equal(stop.function, stopIn);
    if (step < steps) await session.ask('next', { threadId: stop.threadId, granularity: 'instruction' });
  }
  const took = performance.now() - start;
  await session.end();
  return took;
}

/** `measure` starts with the program waiting at its entry, and one breakpoint set. */
function adapterRow(
  name: string,
  command: readonly string[],
  breakpoint: object,
  measure: (session: Session) => Promise<number>,
): Row {
  return {
    name: `Device: ${name}`,
    through: 'accel-server dap',
    peers: [],
    async time(server) {
      const session = new Session([server, 'dap'], server);
      await session.launch(command);
      await session.ask('setBreakpoints', {
        source: { path: resolve('test/programs/kernels.c') },
        breakpoints: [breakpoint],
      });
      return measure(session).finally(() => session.end());
    },
  };
}

async function timed(work: () => Promise<void>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

const STEPS = 5;

/** Source lines, two of them over calls. The panes are the threads, the stack, the locals, the wave and the status bar. */
const stepRow = (lanes: number): Row =>
  adapterRow(
    `a step with its panes among ${count(lanes)} lanes`,
    launchOf('stages', lanes),
    { line: lineOf('kernels.c', 'stage2') },
    async (session) => {
      await session.ask('configurationDone');
      const { threadId, thread } = await session.stop();
      const took = await timed(async () => {
        for (let step = 0; step < STEPS; step++) {
          await session.ask('next', { threadId });
          const stop = await session.stop(2);
          assert.deepEqual([stop.thread, stop.function], [thread, 'stages']);
          await session.ask('accel/ask', { ...stop, question: { ask: 'lane' } });
        }
      });
      return took / STEPS;
    },
  );

const ADAPTER_ROWS: readonly Row[] = [
  adapterRow(
    `a float condition for the last of ${count(GRID_LANES)} lanes`,
    launchOf('fill', GRID_LANES),
    { line: FILL_LINE, condition: LAST_HALF },
    (session) =>
      timed(async () => {
        await session.ask('configurationDone');
        assert.equal((await session.stop()).thread, 'block(1023,0,0) thread(1023,0,0) fill');
      }),
  ),
  adapterRow(
    `\`find\` among ${count(RESIDENT_LANES)} lanes`,
    launchOf('fill', RESIDENT_LANES),
    { line: FILL_LINE },
    async (session) => {
      await session.ask('configurationDone');
      const { frameId } = await session.stop();
      const values = { expression: `lanes if ${ONE_RESIDENT}`, frameId, context: 'repl' };
      return timed(async () => expecting(...FOUND)((await session.ask('evaluate', values)).result ?? ''));
    },
  ),
  stepRow(1024),
  stepRow(RESIDENT_LANES),
];

export const DAP_ROWS: readonly Row[] = [
  {
    name: 'Whole: launch, and steps with variables',
    through: 'lldb-dap',
    size: 20,
    peers: [LLDB_SERVER],
    time: (server, n) => timeSession(server, [WORK, 'loop', '100000'], 'loop', n),
  },
  {
    name: 'Device: the same in a kernel',
    through: 'lldb-dap',
    size: 20,
    peers: [],
    time: (server, n) => timeSession(server, [LAUNCH, KERNELS, 'spin', '1', '32'], 'await', n),
  },
  ...ADAPTER_ROWS,
];
