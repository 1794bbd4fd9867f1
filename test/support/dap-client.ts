// lldb-dap, driven as an IDE drives it.
import { Child } from './child';

export class DapClient {
  private readonly child = new Child(['lldb-dap-22']);
  private readonly events = [];
  private sequence = 0;

  /** Throws if the request fails. */
  async request(command: string, args: object = {}) {
    return this.response(this.send(command, args));
  }

  send(command: string, args: object): number {
    const body = JSON.stringify({ seq: ++this.sequence, type: 'request', command, arguments: args });
    this.child.process.stdin.write(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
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
    while (!this.events.some(isWanted)) {
      const [, length] = await this.child.waitFor(/Content-Length: (\d+)\r\n\r\n/);
      this.events.push(JSON.parse((await this.child.waitFor(new RegExp(`^[^]{${length}}`)))[0]));
    }
    return this.events.splice(this.events.findIndex(isWanted), 1)[0];
  }
}
