// Opening a port, and saying so in the words that scripts for gdbserver wait for.
import { writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { encodeOsText } from '../../bytes/os-text';
import { say } from '../target/console';
import { isLoopback } from '../transport/address';
import { Listener, type SocketAddress } from '../transport/listener';
import type { ServerConfig } from './command-line';

export async function listen(
  address: SocketAddress,
  { allowedUsers }: ServerConfig,
  accept: (socket: Socket) => void,
): Promise<Listener> {
  const refused = (why: string): void => say(`accel-server: refused a connection: ${why}`);
  const listener = new Listener(address, { accept, allowedUsers, refused });
  await listener.open();
  return listener;
}

/** The pipe also gets the `executable` of a dump, for `debug` to start lldb on. */
export function announceListener(listener: Listener, { portPipe }: ServerConfig, executable?: string): void {
  const { address, port } = listener;
  if (address.kind === 'tcp' && !isLoopback(address.host)) {
    say(`accel-server: anyone who can reach port ${port} on ${address.host} can run any code here, as this user`);
  }
  const file = typeof portPipe === 'string' ? encodeOsText(portPipe) : portPipe;
  const words = [address.kind === 'tcp' ? port : address.path, ...(executable ? [executable] : [])];
  if (file !== undefined) writeFileSync(file, encodeOsText(`${words.join('\0')}\0`));
  sayListening(listener);
}

export function sayListening({ address, port }: Listener): void {
  say(address.kind === 'tcp' ? `Listening on port ${port}` : `Listening on ${address.path.replace('\0', '@')}`);
}
