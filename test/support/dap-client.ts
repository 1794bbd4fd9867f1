// A debug adapter, driven as an IDE drives it.
import type { SpawnOptions } from 'node:child_process';
import { Child } from './child';
import { collectMessages, frameRequest } from './dap-framing';

export class DapClient {
  readonly child: Child;
  private readonly messages: ReturnType<typeof collectMessages>;
  private sequence = 0;

  constructor(command = ['lldb-dap-22'], options: SpawnOptions = {}) {
    this.child = new Child(command, options);
    this.messages = collectMessages(this.child.process.stdout);
  }

  /** Throws if the request fails. */
  async request(command: string, args: object = {}) {
    return this.response(this.send(command, args));
  }

  send(command: string, args: object): number {
    this.child.process.stdin.write(frameRequest(++this.sequence, command, args));
    return this.sequence;
  }

  async response(sequence: number) {
    const response = await this.take((message) => message.request_seq === sequence);
    if (!response.success) throw new Error(JSON.stringify(response));
    return response.body;
  }

  event(...names: string[]) {
    return this.take((message) => names.includes(message.event));
  }

  /** Whether a request's failure comes before the event. */
  async failsBefore(sequence: number, event: string): Promise<boolean> {
    const isFailure = (message) => message.request_seq === sequence && !message.success;
    await this.until(() => this.messages.some((message) => isFailure(message) || message.event === event));
    return this.messages.some(isFailure);
  }

  /** All output so far, the program's and the debugger's. */
  printed(): string {
    return this.messages.flatMap(({ event, body }) => (event === 'output' ? body.output : [])).join('');
  }

  printing(pattern: RegExp): Promise<void> {
    return this.until(() => pattern.test(this.printed()));
  }

  private async until(isSo: () => boolean): Promise<void> {
    while (!isSo()) await this.child.waitFor(/.+/s);
  }

  private async take(isWanted: (message) => boolean) {
    await this.until(() => this.messages.some(isWanted));
    return this.messages.splice(this.messages.findIndex(isWanted), 1)[0];
  }
}
