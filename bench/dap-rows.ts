// What an IDE asks of lldb-dap, which starts the server itself.
import assert from 'node:assert';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { collectMessages, frameRequest } from '../test/support/dap-framing';
import { KERNELS, LAUNCH, WORK } from './programs';
import type { Row } from './row';
import { LLDB_SERVER } from './servers';

interface Message {
  readonly event?: string;
  readonly request_seq?: number;
  readonly body: {
    readonly threadId?: number;
    readonly preserveFocusHint?: boolean;
    readonly stackFrames?: readonly { readonly id: number; readonly name: string }[];
    readonly scopes?: readonly object[];
    readonly variables?: readonly object[];
  };
}

/** Launches to a breakpoint on `stopIn`, and after each of `steps` shows threads, frames and variables. */
async function timeSession(
  server: string,
  [program, ...args]: readonly string[],
  stopIn: string,
  steps: number,
): Promise<number> {
  const start = performance.now();
  const dap = spawn('lldb-dap-22', { env: { ...process.env, DEBUGINFOD_URLS: '', LLDB_DEBUGSERVER_PATH: server } });
  const messages = collectMessages<Message>(dap.stdout);
  let sequence = 0;
  const take = async (isWanted: (message: Message) => boolean): Promise<Message['body']> => {
    while (!messages.some(isWanted)) await once(dap.stdout, 'data');
    return (messages.splice(messages.findIndex(isWanted), 1)[0] as Message).body;
  };
  const send = (command: string, values: object = {}): number => {
    dap.stdin.write(frameRequest(++sequence, command, values));
    return sequence;
  };
  const ask = (command: string, values?: object): Promise<Message['body']> => {
    const sent = send(command, values);
    return take(({ request_seq }) => request_seq === sent);
  };

  await ask('initialize', { adapterID: 'lldb-dap', pathFormat: 'path' });
  send('launch', { program, args, initCommands: ['settings set symbols.enable-external-lookup false'] });
  await take(({ event }) => event === 'initialized');
  await ask('setFunctionBreakpoints', { breakpoints: [{ name: stopIn }] });
  await ask('configurationDone');
  for (let step = 0; step <= steps; step++) {
    const { threadId } = await take(({ event, body }) => event === 'stopped' && !body.preserveFocusHint);
    await ask('threads');
    const [frame] = (await ask('stackTrace', { threadId })).stackFrames ?? [];
    assert.equal(frame?.name, stopIn);
    const [locals] = (await ask('scopes', { frameId: frame?.id })).scopes ?? [];
    assert((await ask('variables', locals)).variables?.length);
    if (step < steps) await ask('next', { threadId, granularity: 'instruction' });
  }
  const took = performance.now() - start;
  send('disconnect', { terminateDebuggee: true });
  await once(dap, 'exit');
  return took;
}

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
];
