// `monitor api-errors`: what becomes of a failed call of a vendor's runtime.
import type { ApiFailure } from '../../plugins/api';
import { type Client, NO_CLIENT } from '../target/client';
import { say } from '../target/console';
import { TargetError } from '../target/errors';
import type { StopReason } from '../target/stops';
import type { MonitorCommand } from '../target/target';
import type { PluginSession } from './plugin-session';

const MODES = {
  ignore: 'Failed calls of the runtime are ignored.',
  print: 'Failed calls of the runtime are printed.',
  stop: 'A failed call of the runtime stops the program.',
} as const;
type Mode = keyof typeof MODES;

/** A program that polls a failing call would bury everything else. */
const MAX_REPEATS = 10;
const MAX_REMEMBERED = 1000;

export class ApiErrors {
  readonly command: MonitorCommand = {
    name: 'api-errors',
    usage: 'ignore | print | stop',
    summary: "Choose what a failed call of the vendor's runtime does",
    run: (words) => this.choose(words),
  };
  private mode: Mode = 'print';
  private client: Client = NO_CLIENT;
  private readonly counts = new Map<string, number>();

  constructor(private readonly sessions: () => readonly PluginSession[]) {}

  /** The choice lasts as long as the client's connection. */
  setClient(client: Client): void {
    this.client = client;
    this.mode = 'print';
    this.counts.clear();
    this.apply();
  }

  /** Watching costs the program time, so nothing is watched while nobody would hear of it. */
  apply(): void {
    const isWanted = this.mode !== 'ignore' && this.client !== NO_CLIENT;
    for (const session of this.sessions())
      session.watchApiErrors(isWanted ? (failure) => this.failed(failure) : undefined, this.mode === 'stop');
  }

  private choose([word = this.mode, extra]: readonly string[]): string {
    if (!Object.hasOwn(MODES, word) || extra !== undefined)
      throw new TargetError('refused', 'say ignore, print or stop');
    this.mode = word as Mode;
    this.counts.clear();
    this.apply();
    return `${MODES[this.mode]}\n`;
  }

  private failed({ call, error }: ApiFailure): StopReason | undefined {
    const description = `API error: ${call} failed with ${error}`;
    if (this.mode === 'stop') return { kind: 'notice', description };
    const count = (this.counts.get(description) ?? 0) + 1;
    if (this.counts.size === MAX_REMEMBERED) this.counts.clear();
    this.counts.set(description, count);
    if (count > MAX_REPEATS) return undefined;
    const line = count < MAX_REPEATS ? description : `${description} (further ones like it are not printed)`;
    // In non-stop mode a client takes no text of its own accord.
    if (this.client.options.nonStop) say(line);
    else this.client.output(Buffer.from(`${line}\n`));
    return undefined;
  }
}
