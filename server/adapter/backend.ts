// One lldb-dap process, and through it the server's monitor commands.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import type { DebugProtocol as Dap } from '@vscode/debugprotocol';
import type { Answers, Reply, Request } from '../accelerator/monitor/answers';
import type { Progress } from '../accelerator/monitor/survey';
import { clientEnvironment } from '../cli/own-server';
import { Peer, type PeerListener, RequestFailure } from './peer';

const PATIENCE_MS = 30_000;

export class Backend {
  readonly peer: Peer;
  private readonly child: ChildProcess;
  private readonly exited: Promise<unknown>;
  private readonly cleanUps: (() => void)[] = [];
  /** The server keeps one unfinished search, so questions take turns. */
  private lastQuestion: Promise<unknown> = Promise.resolve();

  constructor(path: string, listener: PeerListener) {
    const child = spawn(path, { env: Object.fromEntries(clientEnvironment()), stdio: ['pipe', 'pipe', 'inherit'] });
    this.child = child;
    // One that cannot be started ends its output too, which fails the first request.
    this.exited = once(child, 'exit').catch(() => {});
    this.peer = new Peer(path, child.stdout, child.stdin, listener);
  }

  onEnd(action: () => void): void {
    this.cleanUps.push(action);
  }

  async end(terminateDebuggee: boolean): Promise<void> {
    void unlessRefused(this.peer.ask('disconnect', { terminateDebuggee })).then(() => this.child.stdin?.end());
    // One that is stuck, as on a link that has gone silent, must not stay for ever. Its server then cleans up.
    const limit = setTimeout(() => this.child.kill('SIGKILL'), PATIENCE_MS);
    await this.exited;
    clearTimeout(limit);
    this.cleanUp();
  }

  cleanUp(): void {
    for (const action of this.cleanUps.splice(0)) action();
  }

  /** The output of one of lldb's commands, or its complaint. */
  async command(text: string): Promise<string> {
    const values = { expression: `\`${text}`, context: 'repl' };
    const { result } = await this.peer.ask<Dap.EvaluateResponse['body']>('evaluate', values);
    return result.replace(/^\(lldb\) .*\n/, '');
  }

  async monitor(text: string): Promise<string> {
    const result = await this.command(`process plugin packet monitor ${text.replace(/\s/g, ' ')}`);
    const [, output = result, response] = /^([\s\S]*) {2}packet: qRcmd,\w*\nresponse: (.*)\s*$/.exec(result) ?? [];
    if (response !== 'OK') throw new RequestFailure(output.trim() || 'the program is not running');
    return output;
  }

  /** `onProgress` may throw, which ends a long search. */
  ask<Kind extends keyof Answers>(
    request: Request & { ask: Kind },
    onProgress?: (progress: Progress) => void,
  ): Promise<Answers[Kind]> {
    const answer = this.lastQuestion.then(async () => {
      // lldb would evaluate what stands between backticks.
      for (let command = `json ${JSON.stringify(request).replaceAll('`', '\\u0060')}`; ; command = 'more') {
        const reply: Reply<Answers[Kind]> = JSON.parse(await this.monitor(command));
        if ('answer' in reply) return reply.answer;
        if ('error' in reply) throw new RequestFailure(reply.error);
        onProgress?.(reply.progress);
      }
    });
    this.lastQuestion = answer.catch(() => {});
    return answer;
  }
}

/** Undefined if lldb-dap or the server says no. */
export async function unlessRefused<T>(answer: Promise<T>): Promise<T | undefined> {
  try {
    return await answer;
  } catch (error) {
    if (error instanceof RequestFailure) return undefined;
    throw error;
  }
}
