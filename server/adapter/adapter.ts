// `accel-server dap`: stands between an editor and lldb-dap, and adds what lldb does not know about lanes.
import type { Readable, Writable } from 'node:stream';
import type { DebugProtocol as Dap } from '@vscode/debugprotocol';
import type { Answers, Request } from '../accelerator/monitor/answers';
import type { Progress } from '../accelerator/monitor/survey';
import { Backend, unlessRefused } from './backend';
import { BREAKPOINT_REQUESTS, Breakpoints } from './breakpoints';
import { type Configuration, prepareStart, refusal, type Start } from './configuration';
import { deviceInstructions } from './disassembly';
import { Peer, RequestFailure } from './peer';
import { StopView } from './stop-view';
import { shownStop } from './stops';

const STEPS = ['next', 'stepIn', 'stepOut'];
/** These run one after another, and every other request waits for those before it. */
const ORDERED = [...BREAKPOINT_REQUESTS, ...STEPS, 'continue', 'configurationDone', 'restart', 'accel/focus'];
/** What follows must not look like the rest of an expression, since a variable may have one of these names. */
const CONSOLE_COMMAND = /^`?\s*(?:(lane)\s+(?=\d|block|thread|device)|(lanes|monitor)\s+(?=[\w(*!~&$-]\S|\w))(.*)$/s;
/** lldb looks at every thread after each instruction of a step, and an editor shows only a few. */
const LISTED_WAVES = 32;
const FOLDED_HINT =
  'accel-server: of many waves only some are listed as threads. "lane block B thread T" in this console goes to any lane.\n';

/** The requests that the adapter adds to the protocol take the editor's selection. */
export interface Selected {
  readonly threadId?: number;
  readonly frameId?: number;
}

export interface AdapterOptions {
  /** Undefined if none is installed. */
  readonly lldbDap: string | undefined;
  readonly input: Readable;
  readonly output: Writable;
  finished(): void;
}

export class Adapter {
  private readonly editor: Peer;
  private readonly breakpoints = new Breakpoints();
  private current?: { readonly backend: Backend; view: StopView };
  private abilities?: Dap.InitializeRequestArguments;
  private started?: { readonly request: Start['request']; readonly configuration: Configuration };
  private isDump = false;
  /** The program was started for this session. */
  private isLaunched = false;
  /** The launch has failed, or the program has ended. */
  private isOver = false;
  private order: Promise<unknown> = Promise.resolve();
  /** How the program was last let go, until it stops. */
  private motion?: 'free' | 'step';
  private isPausing = false;
  private lastThread?: number;
  /** Set during a restart, in which the adapter plays the editor's part. */
  private onInitialized?: () => void;
  /** The requests that are being answered in slices. lldb-dap's own are short, and are left to finish. */
  private readonly searches = new Set<number>();
  private hasHinted = false;

  constructor(private readonly options: AdapterOptions) {
    this.editor = new Peer('the editor', options.input, options.output, {
      request: (request) => {
        const isUrgent = request.command === 'cancel' || request.command === 'disconnect';
        const answer = isUrgent ? this.answer(request) : this.order.then(() => this.answer(request));
        if (ORDERED.includes(request.command)) this.order = answer.catch(() => {});
        return answer;
      },
      event() {},
      closed: () => void this.leave({}).then(options.finished),
    });
    process.on('exit', () => this.current?.backend.cleanUp());
  }

  private get backend(): Backend {
    if (!this.current) throw new RequestFailure('no session is under way');
    return this.current.backend;
  }

  private get view(): StopView {
    if (!this.current) throw new RequestFailure('no session is under way');
    return this.current.view;
  }

  private async answer({ seq, command, arguments: values }: Dap.Request): Promise<unknown> {
    if (BREAKPOINT_REQUESTS.includes(command)) return this.setBreakpoints(command, values);
    if (STEPS.includes(command) || command === 'continue') return this.resume(command, values);
    switch (command) {
      case 'initialize':
        return this.initialize(values);
      case 'launch':
      case 'attach':
        return this.start(command, values ?? {});
      case 'configurationDone':
        return this.finishConfiguration();
      case 'restart':
        return this.restart(values?.arguments);
      case 'disconnect':
        await this.leave(values ?? {});
        // After the response has been written.
        return void setImmediate(this.options.finished);
      case 'terminate':
        return this.leave({});
      case 'pause':
        this.isPausing = true;
        return this.backend.peer.ask(command, values);
      case 'cancel':
        return void this.searches.delete(Number(values?.requestId ?? values?.progressId));
      case 'threads':
        return this.view.threads();
      case 'stackTrace':
        return this.view.stackTrace(values);
      case 'scopes':
        return this.view.scopes(values);
      case 'variables':
        return this.view.variables(values);
      case 'disassemble':
        return this.disassemble(values);
      case 'evaluate':
        return this.evaluate(values, seq);
      case 'accel/ask':
        return {
          answer: await this.ask(values.question, values, seq),
          isLane: await this.view.isLane(values.threadId ?? this.lastThread),
        };
      case 'accel/focus':
        return void (await this.focus(values.lane, values));
      default:
        return this.backend.peer.ask(command, values);
    }
  }

  private async initialize(abilities: Dap.InitializeRequestArguments): Promise<Dap.Capabilities> {
    const { lldbDap } = this.options;
    if (!lldbDap) throw refusal('accel-server needs lldb-dap 22 or later, and has found none on PATH. Install lldb.');
    this.abilities = abilities;
    const backend: Backend = new Backend(lldbDap, {
      request: ({ command, arguments: values }) => this.editor.ask(command, values),
      event: (event) => void (this.current?.backend === backend && this.relay(event)),
      closed: () => void (this.current?.backend === backend && this.editor.tell('terminated')),
    });
    this.current = { backend, view: new StopView(backend) };
    const capabilities = await backend.peer.ask<Dap.Capabilities>('initialize', abilities);
    return {
      ...capabilities,
      supportsRestartRequest: true,
      supportsCancelRequest: true,
      supportTerminateDebuggee: false,
    };
  }

  private async start(request: Start['request'], configuration: Configuration): Promise<void> {
    const { backend } = this;
    this.started = { request, configuration };
    const start = await prepareStart(request, configuration, {
      output: (output) => void (output && this.editor.tell('output', { category: 'console', output })),
      onEnd: (action) => backend.onEnd(action),
    });
    this.isDump = start.isDump;
    [this.isLaunched, this.isOver] = [start.request === 'launch', false];
    try {
      await backend.peer.ask(start.request, start.values);
    } catch (error) {
      this.isOver = true;
      throw error;
    }
  }

  /** lldb-dap has the process stopped by now, and lets it go at this request. */
  private async finishConfiguration(): Promise<void> {
    const { monitorCommands = [], stopOnEntry, serverCommand } = this.started?.configuration ?? {};
    if (serverCommand)
      this.isLaunched = /response: 0/.test(await this.backend.command('process plugin packet send qAttached'));
    await unlessRefused(this.backend.monitor(`max-threads ${LISTED_WAVES}`));
    for (const command of monitorCommands) {
      const complain = ({ message }: Error): void =>
        this.editor.tell('output', { category: 'important', output: `monitor ${command}: ${message}\n` });
      await this.backend.monitor(command).catch(complain);
    }
    if (!stopOnEntry && !this.isDump) await this.prepareFor('free');
    // A launch that has failed says why in its own response.
    await unlessRefused(this.backend.peer.ask('configurationDone'));
    // Its first answer is the list from the time of the launch.
    await unlessRefused(this.backend.peer.ask('threads'));
  }

  /** lldb-dap's own restart kills an attached job, and cannot reach a server that it has not started. */
  private async restart(configuration: Configuration | undefined): Promise<void> {
    const { started, abilities } = this;
    if (!started || !abilities) throw new RequestFailure('there is nothing to restart');
    const { remote, attachCommands } = started.configuration;
    if (remote !== undefined || attachCommands)
      throw refusal('A server that was started by hand cannot be restarted. With "serverCommand" it can.');
    await this.leave({ restart: true });
    this.editor.tell('continued', { threadId: this.lastThread ?? 0, allThreadsContinued: true });
    try {
      await this.initialize(abilities);
      const initialized = new Promise<void>((resolve) => {
        this.onInitialized = resolve;
      });
      const starting = this.start(started.request, configuration ?? started.configuration);
      await Promise.race([initialized, starting.then(() => initialized)]);
      for (const breakpoint of await this.breakpoints.replay(this.backend))
        this.editor.tell('breakpoint', { reason: 'changed', breakpoint });
      await Promise.all([this.finishConfiguration(), starting]);
    } catch (error) {
      await this.leave({});
      throw error;
    } finally {
      this.onInitialized = undefined;
    }
  }

  /** A program that was there before its server is never killed. Editors ask for that too readily, as for a restart. */
  private async leave({ restart, terminateDebuggee = true }: Dap.DisconnectArguments): Promise<void> {
    const { current } = this;
    this.current = this.motion = undefined;
    await current?.backend.end(this.isLaunched && (restart || terminateDebuggee));
    if (current && !restart) this.editor.tell('terminated');
  }

  private relay({ event, body }: Dap.Event): void {
    if (event === 'initialized' && this.onInitialized) return this.onInitialized();
    if (event === 'exited') this.isOver = true;
    if (event === 'stopped') return this.stopped(body);
    if (event === 'breakpoint')
      return this.editor.tell(event, { ...body, breakpoint: this.breakpoints.shown(body.breakpoint) });
    // lldb-dap takes its own restart back once it knows that it has attached.
    if (event === 'capabilities')
      return this.editor.tell(event, { capabilities: { ...body.capabilities, supportsRestartRequest: true } });
    this.editor.tell(event, body);
  }

  private stopped(stop: Dap.StoppedEvent['body']): void {
    if (!this.current) return;
    this.current.view = new StopView(this.backend);
    this.motion = undefined;
    if (!stop.preserveFocusHint) this.lastThread = stop.threadId;
    const hitBreakpointIds = stop.hitBreakpointIds?.map((id) => this.breakpoints.editorId(id));
    this.editor.tell('stopped', { ...shownStop(stop, this.isPausing), hitBreakpointIds });
    if (!this.hasHinted && stop.reason !== 'step') void unlessRefused(this.hintAtFoldedWaves());
  }

  private async hintAtFoldedWaves(): Promise<void> {
    if (!(await this.view.isLane(this.lastThread))) return;
    const { unlistedWaves } = await this.backend.ask({ ask: 'lane' });
    if (unlistedWaves > 0 && !this.hasHinted) this.editor.tell('output', { category: 'console', output: FOLDED_HINT });
    this.hasHinted ||= unlistedWaves > 0;
  }

  /** Has the companion tell the server of the breakpoints, or take that back. Without Python lldb tests each lane. */
  private async prepareFor(motion: Adapter['motion']): Promise<void> {
    this.motion = motion;
    await unlessRefused(
      this.backend.command(`accel-resuming ${motion ?? 'stopped'} ${this.breakpoints.ofEveryLane.join(' ')}`),
    );
  }

  private async setBreakpoints(command: string, values: object): Promise<unknown> {
    const body = await this.breakpoints.set(this.backend, command, values);
    await this.prepareFor(this.motion);
    return body;
  }

  private async resume(command: string, values: Selected): Promise<unknown> {
    if (this.isOver) throw new RequestFailure('the program has ended');
    const before = this.motion;
    this.isPausing = false;
    await this.prepareFor(command === 'continue' ? 'free' : 'step');
    if (command === 'stepOut') await unlessRefused(this.backend.ask({ ask: 'lead', thread: values.threadId }));
    try {
      return await this.backend.peer.ask(command, values);
    } catch (error) {
      await this.prepareFor(before);
      throw error;
    }
  }

  private async disassemble(values: Dap.DisassembleArguments): Promise<Dap.DisassembleResponse['body']> {
    const instructions = await deviceInstructions(this.backend, values, this.view.sources);
    return instructions ? { instructions } : this.backend.peer.ask('disassemble', values);
  }

  private async evaluate(values: Dap.EvaluateArguments, seq: number): Promise<Dap.EvaluateResponse['body']> {
    const [, lane, name = lane, text = ''] =
      (values.context === 'repl' && CONSOLE_COMMAND.exec(values.expression)) || [];
    if (!name) return this.view.evaluate(values);
    const result = await (name === 'lane'
      ? this.focus(text, values)
      : name === 'lanes'
        ? this.ask({ ask: 'lanes', text }, values, seq)
        : this.backend.monitor(text));
    return { result: result.trimEnd(), variablesReference: 0 };
  }

  /** The switch is a stop that has moved nothing, and so every editor reads all its panes again. */
  private async focus(lane: string, selected: Selected): Promise<string> {
    if (this.motion) throw new RequestFailure('pause the program first');
    if (!lane?.trim()) throw new RequestFailure('name a lane as: block X[,Y[,Z]] thread X[,Y[,Z]]');
    await this.ask({ ask: 'focus', text: lane }, selected);
    const threadId = this.lastThread ?? 0;
    this.editor.tell('continued', { threadId, allThreadsContinued: true });
    await this.backend.peer.ask('continue', { threadId });
    return '';
  }

  /** A search that takes more than a slice gets a progress bar, whose button ends it. */
  private async ask<Kind extends keyof Answers>(
    question: Request & { ask: Kind },
    { frameId, threadId }: Selected,
    seq = 0,
  ): Promise<Answers[Kind]> {
    const progressId = String(seq);
    let hasBar = false;
    this.searches.add(seq);
    const onProgress = ({ done, total }: Progress): void => {
      if (!this.searches.has(seq)) throw new RequestFailure('cancelled');
      if (!this.abilities?.supportsProgressReporting) return;
      const start = { title: 'Looking at lanes', requestId: seq, cancellable: true };
      const state = { progressId, message: `${done} of ${total}`, percentage: (100 * done) / total };
      this.editor.tell(hasBar ? 'progressUpdate' : 'progressStart', hasBar ? state : { ...state, ...start });
      hasBar = true;
    };
    try {
      const selection = await this.view.selection(frameId, threadId ?? this.lastThread);
      return await this.backend.ask<Kind>({ ...question, ...selection }, onProgress);
    } finally {
      this.searches.delete(seq);
      if (hasBar) this.editor.tell('progressEnd', { progressId });
    }
  }
}
