// One end of a Debug Adapter Protocol connection: the editor's, or lldb-dap's.
import type { Readable, Writable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { ProtocolServer } from '@vscode/debugadapter/lib/protocol';
import type { DebugProtocol as Dap } from '@vscode/debugprotocol';
import { messageOf } from '../target/errors';

/** A response that says no. Its body may hold the message in full. */
export class RequestFailure extends Error {
  constructor(
    message: string,
    readonly body?: object,
  ) {
    super(message);
  }
}

export interface PeerListener {
  /** Gives the response's body. */
  request(request: Dap.Request): Promise<unknown>;
  event(event: Dap.Event): void;
  closed(): void;
}

type Settle = (response: Pick<Dap.Response, 'success' | 'message' | 'body'>) => void;

export class Peer extends ProtocolServer {
  private readonly pending = new Map<number, Settle>();
  private lastSent = 0;
  private inbox: Promise<unknown> = Promise.resolve();
  private isClosed = false;

  constructor(
    private readonly name: string,
    input: Readable,
    output: Writable,
    private readonly listener: PeerListener,
  ) {
    super();
    this.onDidSendMessage((message) => {
      this.lastSent = (message as Dap.ProtocolMessage).seq;
    });
    // A write to a peer that has gone fails, and its end of input follows.
    this.on('error', () => {});
    input.once('end', () => this.inTurn(() => this.close()));
    this.start(input, output);
  }

  /** With no time limit, since a launch or a search may take any time. Throws RequestFailure. */
  ask<Body = undefined>(command: string, values?: object): Promise<Body> {
    return new Promise((resolve, reject) => {
      const settle: Settle = ({ success, message, body }) =>
        success ? resolve(body) : reject(new RequestFailure(message ?? body?.error?.format ?? command, body));
      if (this.isClosed) return settle({ success: false, message: `${this.name} has ended` });
      this.sendRequest(command, values, 0, undefined as never);
      this.pending.set(this.lastSent, settle);
    });
  }

  tell(event: string, body?: object): void {
    this.sendEvent({ seq: 0, type: 'event', event, body });
  }

  override handleMessage(message: Dap.ProtocolMessage): void {
    this.inTurn(() => {
      if (message.type === 'request') void this.answer(message as Dap.Request);
      if (message.type === 'event') this.listener.event(message as Dap.Event);
      if (message.type !== 'response') return;
      const response = message as Dap.Response;
      this.pending.get(response.request_seq)?.(response);
      this.pending.delete(response.request_seq);
    });
  }

  /** What waits for a response runs before the next message is looked at, so a stop never overtakes its resume. */
  private inTurn(action: () => void): void {
    this.inbox = this.inbox.then(action).then(() => nextTurn());
  }

  private async answer(request: Dap.Request): Promise<void> {
    const response = { seq: 0, type: 'response', request_seq: request.seq, command: request.command };
    try {
      this.sendResponse({ ...response, success: true, body: await this.listener.request(request) });
    } catch (error) {
      const body = error instanceof RequestFailure ? error.body : undefined;
      this.sendResponse({ ...response, success: false, message: messageOf(error), body });
    }
  }

  private close(): void {
    this.isClosed = true;
    for (const settle of this.pending.values()) settle({ success: false, message: `${this.name} has ended` });
    this.listener.closed();
  }
}
