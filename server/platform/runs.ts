// The servers that a platform starts, one for each run, and which of them a new connection is meant for. A connection
// does not say, so only one run at a time waits for its client.
import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { tracerEnvironment } from '../host/inherited-state';
import { statusField } from '../host/proc-fields';
import { spawnWithBytes } from '../host/spawn-bytes';

/** lldb dials at once. A client that has not by then must not keep others waiting past lldb's limit of 10 s. */
const TURN_MS = 8000;

/** The second follows a socket, once the platform has let go of that. */
export type MessageToRun = 'socket' | { readonly packet: string; readonly acknowledges: boolean };
export type MessageFromRun = { readonly offers: number } | { readonly attached: number };

export class Run {
  /** The process that it has attached to last. */
  private attached?: number;
  readonly ended: Promise<unknown>;
  private readonly child: ChildProcess;

  constructor(args: readonly string[], offersDevices: (count: number) => void) {
    const argv = [process.execPath, process.argv[1] as string, 'platform-run', ...args] as const;
    // The platform stands where a launcher would: however it ends, the run hears of that and cleans up.
    this.child = spawnWithBytes(argv, tracerEnvironment(), {
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
      detached: true,
    });
    this.child.on('message', (message: MessageFromRun) => {
      if ('offers' in message) offersDevices(message.offers);
      else this.attached = message.attached;
    });
    this.ended = once(this.child, 'exit').catch(() => {});
  }

  get pid(): number {
    return this.child.pid ?? 0;
  }

  /** Undefined once it has detached. */
  get attachedPid(): number | undefined {
    const { attached } = this;
    return attached && Number(statusField(attached, 'TracerPid')) === this.pid ? attached : undefined;
  }

  take(socket: Socket, greeting: MessageToRun): void {
    // If the run has ended, the client finds its connection closed.
    this.child.send('socket', socket, () => socket.destroy());
    this.child.send(greeting, () => {});
  }

  /** A program that it has attached to is cleaned. */
  kill(): void {
    this.child.kill();
  }
}

export class Runs {
  readonly all = new Set<Run>();
  private waiting?: { readonly run: Run; readonly endTurn: () => void };
  private turn: Promise<void> = Promise.resolve();
  /** A run for each device that is on offer, the latest last. */
  private offers: Run[] = [];

  constructor(private readonly runEnded: () => void) {}

  start(args: readonly string[]): Run {
    const run: Run = new Run(args, (count) => this.setOffers(run, count));
    this.all.add(run);
    run.ended.then(() => {
      this.all.delete(run);
      this.setOffers(run, 0);
      if (this.waiting?.run === run) this.takeWaiting();
      this.runEnded();
    });
    return run;
  }

  /** Starts a run that gets the next connection. */
  async reserve(args: readonly string[]): Promise<Run> {
    const previous = this.turn;
    let endTurn = (): void => {};
    this.turn = new Promise((resolve) => (endTurn = resolve));
    await previous;
    this.takeWaiting()?.kill();
    this.waiting = { run: this.start(args), endTurn };
    setTimeout(endTurn, TURN_MS);
    return this.waiting.run;
  }

  /** For the runs of a client that has gone. */
  dismissIfWaiting(run: Run): void {
    if (this.waiting?.run === run) this.takeWaiting()?.kill();
  }

  /** The run that a debugger's connection is meant for, if any expects one. */
  claim(): Run | undefined {
    return this.takeWaiting() ?? this.offers.pop();
  }

  private setOffers(run: Run, count: number): void {
    this.offers = [...this.offers.filter((each) => each !== run), ...Array<Run>(count).fill(run)];
  }

  private takeWaiting(): Run | undefined {
    const { waiting } = this;
    this.waiting = undefined;
    waiting?.endTurn();
    return waiting?.run;
  }
}
