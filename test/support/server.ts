import type { SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterTest, Child } from './child';
import { SERVER } from './paths';

export class Server extends Child {
  port = 0;
  /** The process that does the work. `process` is its parent, the launcher, whose pid the user sees. */
  tracer = 0;

  get pid(): number {
    return this.tracer;
  }

  /** Of the program that the command line launched or attached to. */
  get programPid(): number {
    return Number(/pid = (\d+)/.exec(this.output.all)[1]);
  }
}

/** A command that the server runs under may have forked too. The result is `pid` itself if the server has ended. */
function tracerUnder(pid: number): number {
  try {
    if (readFileSync(`/proc/${pid}/cmdline`, 'latin1').includes('accel-server.cjs')) return pid;
    return tracerUnder(Number.parseInt(readFileSync(`/proc/${pid}/task/${pid}/children`, 'latin1'), 10));
  } catch {
    return pid;
  }
}

/** `args` are the whole command line, with port 0. */
export async function startServer(args: readonly string[], options: SpawnOptions & { prefix?: string[] } = {}) {
  const server = new Server([...(options.prefix ?? []), SERVER, ...args], options);
  afterTest(() => {
    if (/internal error|\n {4}at /.test(server.output.all)) throw new Error(server.output.all);
  });
  server.port = Number((await server.waitFor(/Listening on (?:port (\d+)|.*)\n/))[1]);
  server.tracer = tracerUnder(server.process.pid);
  return server;
}

export const serve = (program: readonly string[], ...options: string[]) => startServer([...options, ':0', ...program]);

/** Listens on a port of its own, as `ssh -L` does, and passes data on after `delayMs` each way, in order. */
export async function startForwarder(target: () => number, delayMs: number | (() => number) = 0) {
  const forwarder = { port: 0, connections: 0 };
  const listener = createServer({ noDelay: true }, (near) => {
    forwarder.connections++;
    const far = connect({ host: '127.0.0.1', port: target(), noDelay: true });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      let queue: Promise<unknown> = Promise.resolve();
      const later = (action: () => void) => {
        if (!delayMs) return action();
        queue = Promise.all([queue, sleep(typeof delayMs === 'number' ? delayMs : delayMs())]).then(action);
      };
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
