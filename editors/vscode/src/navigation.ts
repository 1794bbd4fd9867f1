// The lane in the status bar, and the ways to another.
import * as vscode from 'vscode';
import { ask, DEBUG_TYPE, focus, Latest, laneWords } from './lanes';

export class LaneStatus implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem('lane', vscode.StatusBarAlignment.Left);
  private readonly latest = new Latest();

  constructor() {
    Object.assign(this.item, { name: 'GPU lane', command: `${DEBUG_TYPE}.goToLane` });
  }

  refresh(): Promise<void> {
    return this.latest.of(ask({ ask: 'lane' }), (result) => {
      if (result instanceof Error) return this.item.hide();
      const { kernel, block, thread, grid, blockSize } = result.answer;
      this.item.text = `$(circuit-board) ${result.isLane ? `block (${block}) thread (${thread})` : 'Go to lane'}`;
      this.item.tooltip = `${kernel}, grid (${grid}), block (${blockSize}). Click to go to a lane.`;
      this.item.show();
    });
  }

  dispose(): void {
    this.item.dispose();
  }
}

/** The tree names the lane itself. */
export async function goToLane(named?: string): Promise<void> {
  if (typeof named === 'string') return focus(named);
  const { block, thread, grid, blockSize } = (await ask({ ask: 'lane' })).answer;
  const lane = await vscode.window.showInputBox({
    title: 'Go to lane',
    prompt: `The grid is (${grid}), and a block (${blockSize}). What you leave out stays as it is.`,
    value: `block ${block} thread ${thread}`,
  });
  if (lane?.trim()) await focus(lane);
}

export async function findLane(): Promise<void> {
  const text = await vscode.window.showInputBox({ title: 'Find a resident lane', placeHolder: 'isnan(x) || i > n' });
  if (!text?.trim()) return;
  const { answer } = await ask({ ask: 'find', text });
  const sum = (key: 'count' | 'tested'): number => answer.reduce((total, each) => total + each[key], 0);
  const { device = 0, first, lanes = [] } = answer.find(({ count }) => count > 0) ?? {};
  if (first) await focus(laneWords({ device, ...first }));
  const untested = answer.flatMap(({ missing }) =>
    missing.map(({ count, label }) => ` ${count} not tested: ${label}.`),
  );
  const where = lanes.length > 0 ? `: ${lanes.join('; ')}` : '';
  void vscode.window.showInformationMessage(
    `It holds in ${sum('count')} of ${sum('tested')} lanes${where}.${untested.join('')}`,
  );
}
