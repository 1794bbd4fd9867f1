// What the editor sees of one stop: threads, frames, and the scope that shows each local across the wave.
import { basename } from 'node:path';
import type { DebugProtocol as Dap } from '@vscode/debugprotocol';
import type { Selection } from '../accelerator/monitor/arguments';
import { foldCells } from '../accelerator/monitor/describe-values';
import { type Backend, unlessRefused } from './backend';

/** Far above lldb-dap's own, which count from 1. */
const FIRST_REFERENCE = 2 ** 30;
const VALUES_IN_SUMMARY = 8;
const LANE_NAME = /^(.*) (block\(\d+,\d+,\d+\) thread\(\d+,\d+,\d+\))$/;
const READ_ONLY: Dap.VariablePresentationHint = { attributes: ['readOnly'] };

type Frames = Dap.StackTraceResponse['body'];

export class StopView {
  private readonly threadOfFrame = new Map<number, number>();
  private readonly containers: (() => Promise<Dap.Variable[]>)[] = [];
  private threadList?: Promise<Dap.Thread[]>;
  private exactReads?: Promise<unknown>;
  /** Of the frames that the editor has asked for. */
  readonly sources: Dap.Source[] = [];

  constructor(private readonly backend: Backend) {}

  /** An editor cuts a name off at its end, so the coordinates come first. */
  async threads(): Promise<Dap.ThreadsResponse['body']> {
    this.threadList = undefined;
    return {
      threads: (await this.listThreads()).map(({ id, name }) => ({ id, name: name.replace(LANE_NAME, '$2 $1') })),
    };
  }

  async stackTrace(values: Dap.StackTraceArguments): Promise<Frames> {
    const body = await this.backend.peer.ask<Frames>('stackTrace', values);
    const stackFrames = body.stackFrames.map((frame): Dap.StackFrame => {
      this.threadOfFrame.set(frame.id, values.threadId);
      if (frame.source?.path) this.sources.push(frame.source);
      const isMadeUp = frame.name.includes('<end of kernel>');
      return isMadeUp
        ? { ...frame, name: '<end of kernel>', source: undefined, line: 0, presentationHint: 'subtle' }
        : frame;
    });
    return {
      ...body,
      stackFrames: await Promise.all(stackFrames.map((frame) => this.withSource(frame, values.threadId))),
    };
  }

  /** Where code has no line, lldb-dap offers its disassembly, which for a lane is filler. */
  private async withSource(frame: Dap.StackFrame, thread: number): Promise<Dap.StackFrame> {
    const hasLine = frame.line > 0 && !frame.source?.sourceReference;
    if (!frame.source || hasLine || !(await this.isLane(thread))) return frame;
    const found = await unlessRefused(
      this.backend.ask({ ask: 'line', thread, address: frame.instructionPointerReference }),
    );
    return {
      ...frame,
      source: found ? { name: basename(found.path), path: found.path } : undefined,
      line: found?.line ?? 0,
      column: 0,
    };
  }

  async isLane(threadId: number | undefined): Promise<boolean> {
    return (await this.listThreads()).some(({ id, name }) => id === threadId && LANE_NAME.test(name));
  }

  /** Without a frame, the thread's innermost. */
  async selection(frameId: number | undefined, threadId?: number): Promise<Selection> {
    const thread = this.threadOfFrame.get(frameId ?? -1) ?? threadId;
    if (thread === undefined || !(await this.isLane(thread))) return {};
    const { stackFrames } = await this.backend.peer.ask<Frames>('stackTrace', { threadId: thread });
    const index = stackFrames.findIndex(({ id }) => id === frameId);
    return { thread, callers: stackFrames.length - 1 - Math.max(index, 0) };
  }

  async scopes(values: Dap.ScopesArguments): Promise<Dap.ScopesResponse['body']> {
    const { scopes } = await this.backend.peer.ask<Dap.ScopesResponse['body']>('scopes', values);
    if (!(await this.isLane(this.threadOfFrame.get(values.frameId)))) return { scopes };
    const variablesReference = this.reference(() => this.acrossWave(values.frameId));
    return { scopes: scopes.toSpliced(1, 0, { name: 'Wave', variablesReference, expensive: false }) };
  }

  async variables(values: Dap.VariablesArguments): Promise<Dap.VariablesResponse['body']> {
    const own = this.containers[values.variablesReference - FIRST_REFERENCE];
    return own ? { variables: await own() } : this.backend.peer.ask('variables', values);
  }

  /** The companion first has lldb refuse bytes past the end of a space, which it would take for zeros. */
  async evaluate(values: Dap.EvaluateArguments): Promise<Dap.EvaluateResponse['body']> {
    this.exactReads ??= unlessRefused(this.backend.command('accel-evaluating'));
    await this.exactReads;
    try {
      return await this.backend.peer.ask('evaluate', values);
    } catch (error) {
      // lldb cannot convert a float or call `isnan` on a device thread.
      const selection = await this.selection(values.frameId);
      const cell =
        selection.thread &&
        (await unlessRefused(this.backend.ask({ ask: 'value', text: values.expression, ...selection })));
      if (!cell || cell.isMissing) throw error;
      return { result: cell.text, variablesReference: 0 };
    }
  }

  private listThreads(): Promise<Dap.Thread[]> {
    this.threadList ??= this.backend.peer.ask<Dap.ThreadsResponse['body']>('threads').then(({ threads }) => threads);
    return this.threadList;
  }

  private reference(list: () => Promise<Dap.Variable[]>): number {
    return FIRST_REFERENCE + this.containers.push(list) - 1;
  }

  private async acrossWave(frameId: number): Promise<Dap.Variable[]> {
    const locals = await this.backend.ask({ ask: 'locals', ...(await this.selection(frameId)) });
    return locals.map(({ name, cells }) => {
      const rows = foldCells(cells).map(({ threads, text }) => ({
        name: `thread ${threads}`,
        value: text,
        variablesReference: 0,
        presentationHint: READ_ONLY,
      }));
      const values = rows.map(({ value }) => value);
      if (values.length > VALUES_IN_SUMMARY)
        values.splice(VALUES_IN_SUMMARY - 1, values.length - VALUES_IN_SUMMARY, '…');
      const value = new Set(values).size === 1 ? `${values[0]} in all lanes` : values.join(', ');
      return { name, value, variablesReference: this.reference(async () => rows), presentationHint: READ_ONLY };
    });
  }
}
