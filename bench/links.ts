// The ways from a client to a server.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { DIRECTORY } from './programs';
import { firstMatch, startServer } from './servers';

export type LinkName = 'tcp' | '10 ms' | 'unix' | 'stdio' | 'serial';

export interface Link {
  /** What gdb's `target remote` takes, or lldb's `process connect`. */
  readonly address: string;
  /** How many the client has sent. */
  packets?(): number;
  close(): Promise<unknown>;
}

const ONE_WAY_MS = 5;

/** A port that leads to `port`, for one connection. */
async function slowPort(port: number): Promise<{ port: number; packets(): number }> {
  let packets = 0;
  const carry = (from: Socket, to: Socket): void => {
    from.setNoDelay().on('error', () => to.destroy());
    from.on('data', (chunk) => setTimeout(() => to.write(chunk), ONE_WAY_MS));
    from.on('end', () => setTimeout(() => to.end(), ONE_WAY_MS));
  };
  const listener = createServer((client) => {
    const server = connect(port, '127.0.0.1');
    carry(client, server);
    carry(server, client);
    client.on('data', (chunk) => (packets += chunk.toString('latin1').split('$').length - 1));
    listener.close();
  }).listen(0, '127.0.0.1');
  await once(listener, 'listening');
  return { port: (listener.address() as AddressInfo).port, packets: () => packets };
}

/** `subject` is a command, or the pid to attach to. */
export async function openLink(
  name: LinkName,
  server: string,
  client: 'gdb' | 'lldb',
  subject: readonly string[] | number,
): Promise<Link> {
  if (name === 'stdio') return { address: `| ${server} - ${[subject].flat().join(' ')}`, close: async () => {} };
  if (name === 'serial') {
    const cable = spawn('python3', ['-u', 'test/support/null_modem.py']);
    const [near, far = ''] = (await firstMatch(cable.stdout, /(.*)\n/)).split(' ');
    const { stop } = await startServer(server, client, subject, near);
    return { address: far, close: () => stop().then(() => cable.kill()) };
  }
  if (name === 'unix') {
    const path = join(DIRECTORY, 'socket');
    rmSync(path, { force: true });
    return { address: `unix-connect://${path}`, close: (await startServer(server, client, subject, path)).stop };
  }
  const { address, stop } = await startServer(server, client, subject);
  const slow = name === '10 ms' ? await slowPort(Number(address)) : undefined;
  const scheme = client === 'lldb' ? 'connect://' : '';
  return { address: `${scheme}127.0.0.1:${slow?.port ?? address}`, packets: slow?.packets, close: stop };
}
