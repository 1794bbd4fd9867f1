import type { SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { afterTest, Child } from './child';
import { SERVER } from './paths';

export class Server extends Child {
  port = 0;

  /** Of the program that the command line launched or attached to. */
  get programPid(): number {
    return Number(/pid = (\d+)/.exec(this.output.all)[1]);
  }
}

/** `args` are the whole command line, with port 0. */
export async function startServer(args: readonly string[], options: SpawnOptions & { prefix?: string[] } = {}) {
  const server = new Server([...(options.prefix ?? []), SERVER, ...args], options);
  afterTest(() => {
    if (/internal error|\n {4}at /.test(server.output.all)) throw new Error(server.output.all);
  });
  server.port = Number((await server.waitFor(/Listening on (?:port (\d+)|.*)\n/))[1]);
  return server;
}

export const serve = (program: readonly string[], ...options: string[]) => startServer([...options, ':0', ...program]);

/** Listens on a port of its own, as `ssh -L` does, and passes data on after `delayMs` each way. */
export async function startForwarder(target: () => number, delayMs = 0) {
  const forwarder = { port: 0, connections: 0 };
  const listener = createServer({ noDelay: true }, (near) => {
    forwarder.connections++;
    const far = connect({ host: '127.0.0.1', port: target(), noDelay: true });
    const later = (action: () => void) => (delayMs ? setTimeout(action, delayMs) : action());
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from.on('data', (data) => later(() => to.write(data)));
      from.on('close', () => later(() => to.end())).on('error', () => {});
      afterTest(() => from.destroy());
    }
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => listener.close());
  forwarder.port = listener.address().port;
  return forwarder;
}
