// A debug adapter, driven as an IDE drives it.
import { Child } from './child';
import { collectMessages, frameRequest } from './dap-framing';

export class DapClient {
  private readonly child: Child;
  private readonly messages: ReturnType<typeof collectMessages>;
  private sequence = 0;

  constructor(command = ['lldb-dap-22']) {
    this.child = new Child(command);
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

  private async take(isWanted: (message) => boolean) {
    while (!this.messages.some(isWanted)) await this.child.waitFor(/.+/s);
    return this.messages.splice(this.messages.findIndex(isWanted), 1)[0];
  }
}
