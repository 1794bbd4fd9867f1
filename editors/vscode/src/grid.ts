// One expression across a block, in a panel. grid-page.ts draws it.
import * as vscode from 'vscode';
import type { Answers } from '../../../server/accelerator/monitor/answers';
import { ask, focus, Latest, laneWords, showingErrors } from './lanes';

export interface ToPage {
  readonly text: string;
  readonly block?: Answers['block'];
  readonly problem?: string;
}

export type FromPage = { readonly text: string } | { readonly cell: number } | 'ready';

function page(webview: vscode.Webview, home: vscode.Uri): string {
  const file = (path: string): vscode.Uri => webview.asWebviewUri(vscode.Uri.joinPath(home, path));
  return `<!DOCTYPE html>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src ${webview.cspSource}; script-src ${webview.cspSource}">
    <link rel="stylesheet" href="${file('media/grid.css')}">
    <form><input aria-label="Expression" placeholder="An expression, such as x or isnan(a[i])" spellcheck="false"></form>
    <p id="summary" role="status"></p>
    <pre id="problem"></pre>
    <div id="cells"></div>
    <script src="${file('out/grid-page.js')}"></script>`;
}

function textAtCursor(): string | undefined {
  const { document, selection } = vscode.window.activeTextEditor ?? {};
  const range = selection?.isEmpty ? document?.getWordRangeAtPosition(selection.active) : selection;
  return range && document?.getText(range);
}

export class Grid implements vscode.Disposable {
  private panel?: vscode.WebviewPanel;
  private text = '';
  private block?: Answers['block'];
  private readonly latest = new Latest();

  constructor(private readonly home: vscode.Uri) {}

  show(): void {
    this.text = textAtCursor() ?? this.text;
    if (this.panel) this.panel.reveal();
    else this.panel = this.open();
    void this.refresh();
  }

  async refresh(): Promise<void> {
    const { panel, text } = this;
    if (!panel?.visible || !text.trim()) return;
    await this.latest.of(ask({ ask: 'block', text }), (result) => {
      this.block = result instanceof Error ? undefined : result.answer;
      const message: ToPage = {
        text,
        block: this.block,
        problem: result instanceof Error ? result.message : undefined,
      };
      void this.panel?.webview.postMessage(message);
    });
  }

  dispose(): void {
    this.panel?.dispose();
  }

  private open(): vscode.WebviewPanel {
    const options = { enableScripts: true, localResourceRoots: [this.home] };
    const panel = vscode.window.createWebviewPanel(
      'accel-server.grid',
      'Across the block',
      vscode.ViewColumn.Beside,
      options,
    );
    panel.webview.html = page(panel.webview, this.home);
    panel.webview.onDidReceiveMessage(showingErrors((message: FromPage) => this.receive(message)));
    panel.onDidDispose(() => {
      this.panel = undefined;
    });
    return panel;
  }

  /** A hidden page is thrown away, and says 'ready' when it is shown again. */
  private async receive(message: FromPage): Promise<void> {
    if (message !== 'ready' && 'cell' in message) {
      const cell = this.block?.cells[message.cell];
      return this.block && cell && focus(laneWords({ ...this.block, thread: cell.thread }));
    }
    if (message !== 'ready') this.text = message.text;
    await this.refresh();
  }
}
