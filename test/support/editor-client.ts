// `accel-server dap`, driven as an editor drives it.
import type { SpawnOptions } from 'node:child_process';
import { DapClient } from './dap-client';
import { SERVER } from './paths';
import { lineOf, source } from './programs';

export class Editor extends DapClient {
  threadId = 0;

  constructor(options: SpawnOptions = {}) {
    super([SERVER, 'dap'], options);
  }

  /** `configure` runs where an editor sets its breakpoints. */
  async start(request: 'launch' | 'attach', configuration: object, configure?: () => Promise<unknown>) {
    await this.request('initialize', {
      adapterID: 'accel-server',
      pathFormat: 'path',
      supportsProgressReporting: true,
    });
    const started = this.send(request, configuration);
    if (await this.failsBefore(started, 'initialized')) await this.response(started);
    await configure?.();
    await this.request('configurationDone');
    await this.response(started);
    return this;
  }

  launch([program, ...args]: readonly string[], configure?: () => Promise<unknown>, more = {}) {
    return this.start('launch', { program, args, ...more }, configure);
  }

  /** Each is a mark, and a condition or the like. */
  setBreakpoints(file: string, ...marks: (readonly [string, object?])[]) {
    const breakpoints = marks.map(([mark, more]) => ({ line: lineOf(file, mark), ...more }));
    return this.request('setBreakpoints', { source: { path: source(file) }, breakpoints });
  }

  /** Waits for a stop, and reads the panes. */
  async stop() {
    let stop = (await this.event('stopped')).body;
    while (stop.preserveFocusHint) stop = (await this.event('stopped')).body;
    const threadId = stop.threadId;
    this.threadId = threadId;
    const { threads } = await this.request('threads');
    const { stackFrames: frames } = await this.request('stackTrace', { threadId });
    return { ...stop, name: threads.find(({ id }) => id === threadId).name, frames };
  }

  async move(command: string) {
    await this.request(command, { threadId: this.threadId });
    return this.stop();
  }

  async variables(frameId: number, scope: string) {
    const { scopes } = await this.request('scopes', { frameId });
    const { variables } = await this.request(
      'variables',
      scopes.find(({ name }) => name === scope),
    );
    return Object.fromEntries(variables.map(({ name, value }) => [name, value]));
  }

  async console(expression: string, frameId?: number): Promise<string> {
    return (await this.request('evaluate', { expression, frameId, context: 'repl' })).result;
  }
}
