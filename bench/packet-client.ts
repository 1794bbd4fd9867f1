// A client that does next to nothing: replies land in one buffer, and stay there.
import assert from 'node:assert';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { framePacket } from '../protocol/framing';
import { WORK } from './programs';
import { LLDB_SERVER, startServer } from './servers';

export type Ask = (payload: string) => Promise<Buffer>;

export const FEATURES = 'qSupported:swbreak+';
const HASH = '#'.charCodeAt(0);
const SPARE_ROOM = 8 << 20;

/** `room` is for replies of more than a few megabytes in all. */
export async function withServer(
  server: string,
  command: readonly string[],
  use: (ask: Ask, serverPid: number) => Promise<number>,
  room = 0,
): Promise<number> {
  // Filled, so that no page is first touched while the clock runs.
  const input = Buffer.allocUnsafeSlow(room + SPARE_ROOM).fill(1);
  const started = await startServer(server, server === LLDB_SERVER ? 'lldb' : 'gdb', command);
  let [from, end] = [0, 0];
  let answer = (_: Buffer): void => {};
  const callback = (count: number): boolean => {
    end += count;
    if (end - from < 4 || input[end - 3] !== HASH) return true;
    answer(input.subarray(input.indexOf('$', from) + 1, end - 3));
    from = end;
    return true;
  };
  const onread = { buffer: () => input.subarray(end), callback };
  const socket = connect({ port: Number(started.address), host: '127.0.0.1', noDelay: true, onread });
  const ask: Ask = (payload) =>
    new Promise((resolve) => {
      answer = resolve;
      socket.write(framePacket(payload));
    });
  try {
    await once(socket, 'connect');
    socket.write('+');
    await ask('QStartNoAckMode');
    socket.write('+');
    await ask(FEATURES);
    assert.match(String(await ask('?')), /^T/);
    return await use(ask, started.pid);
  } finally {
    socket.destroy();
    await started.stop();
  }
}

/** Where a position-independent program lies with randomization off. */
export function addressOf(name: string): string {
  const [, offset] = new RegExp(`^(\\w+) . ${name}$`, 'm').exec(String(execFileSync('nm', [WORK]))) ?? [];
  return (0x555555554000n + BigInt(`0x${offset}`)).toString(16);
}

export async function runTo(ask: Ask, name: string): Promise<void> {
  await ask(`Z0,${addressOf(name)},1`);
  assert.match(String(await ask('vCont;c')), /^T05/);
  await ask(`z0,${addressOf(name)},1`);
}
