// Questions to the debug adapter about the selected frame.
import * as vscode from 'vscode';
import type { Answers, LaneName, Request } from '../../../server/accelerator/monitor/answers';

export const DEBUG_TYPE = 'accel-server';

/** Undefined unless one of our sessions is stopped. */
export function selectedFrame(): vscode.DebugStackFrame | undefined {
  const item = vscode.debug.activeStackItem;
  return item instanceof vscode.DebugStackFrame && item.session.type === DEBUG_TYPE ? item : undefined;
}

async function request<Body>(command: string, values: object): Promise<Body> {
  const frame = selectedFrame();
  if (!frame) throw new Error('The program is not paused.');
  return frame.session.customRequest(command, { ...values, threadId: frame.threadId, frameId: frame.frameId });
}

export function ask<Kind extends keyof Answers>(
  question: Request & { ask: Kind },
): Promise<{ answer: Answers[Kind]; isLane: boolean }> {
  return request('accel/ask', { question });
}

export const focus = (lane: string): Promise<void> => request('accel/focus', { lane });
export const laneWords = ({ device, block, thread }: LaneName): string =>
  `device ${device} block ${block} thread ${thread}`;
export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** A notification cannot show where the server points, so it gets the first line alone. */
export function showingErrors<Arguments extends unknown[]>(run: (...values: Arguments) => unknown) {
  return async (...values: Arguments): Promise<unknown> => {
    try {
      return await run(...values);
    } catch (error) {
      return void vscode.window.showErrorMessage(messageOf(error).split('\n')[0] ?? '');
    }
  };
}

/** Drops an answer that a later question has overtaken. */
export class Latest {
  private count = 0;

  async of<T>(answer: Promise<T>, use: (result: T | Error) => void): Promise<void> {
    const turn = ++this.count;
    const result = await answer.catch((error: unknown) => new Error(messageOf(error)));
    if (turn === this.count) use(result);
  }
}
