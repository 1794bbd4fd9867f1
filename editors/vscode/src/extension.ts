import * as vscode from 'vscode';
import { Grid } from './grid';
import { DEBUG_TYPE, showingErrors } from './lanes';
import { findLane, goToLane, LaneStatus } from './navigation';
import {
  adapterFactory,
  attachToProcess,
  chooseProgram,
  configurationProvider,
  openDump,
  pickProcess,
} from './starting';
import { WhereTree } from './where-tree';

export function activate(context: vscode.ExtensionContext): void {
  const [status, grid, tree] = [new LaneStatus(), new Grid(context.extensionUri), new WhereTree()];
  const commands = {
    goToLane,
    findLane,
    pickProcess,
    openDump,
    attach: attachToProcess,
    chooseProgram: () => chooseProgram(context.workspaceState),
    showGrid: () => grid.show(),
  };
  const refresh = (): void => {
    for (const view of [status, grid, tree]) void view.refresh();
  };
  context.subscriptions.push(
    status,
    grid,
    tree,
    ...Object.entries(commands).map(([name, run]) =>
      vscode.commands.registerCommand(`${DEBUG_TYPE}.${name}`, showingErrors(run)),
    ),
    vscode.debug.registerDebugAdapterDescriptorFactory(DEBUG_TYPE, adapterFactory),
    vscode.debug.registerDebugConfigurationProvider(DEBUG_TYPE, configurationProvider(context.workspaceState)),
    vscode.debug.onDidChangeActiveStackItem(refresh),
    vscode.debug.onDidTerminateDebugSession(refresh),
  );
}
