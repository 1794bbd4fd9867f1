// `monitor where` as a tree: each group of lanes, with its frames and coordinates.
import * as vscode from 'vscode';
import type { Answers } from '../../../server/accelerator/monitor/answers';
import { counted } from '../../../server/report/members';
import { LANE_WORDS } from '../../../server/report/wording';
import { ask, DEBUG_TYPE, laneWords, messageOf, selectedFrame } from './lanes';

interface Row extends vscode.TreeItem {
  readonly children?: Row[];
}

/** More would push the later groups out of sight. */
const GROUPS_OPEN = 3;

function rowOf({ count, state, stack, coordinates, first }: Answers['where'][number], index: number): Row {
  const goThere = first && { title: 'Go to lane', command: `${DEBUG_TYPE}.goToLane`, arguments: [laneWords(first)] };
  const { Expanded, Collapsed } = vscode.TreeItemCollapsibleState;
  return {
    label: counted(count, 'lane') + (state === 'running' ? '' : `, ${LANE_WORDS[state]}`),
    description: [stack[0]?.function, stack[0]?.place].join(' '),
    collapsibleState: index < GROUPS_OPEN ? Expanded : Collapsed,
    children: [
      ...stack.map(({ function: label, place }) => ({
        label,
        description: place,
        iconPath: new vscode.ThemeIcon('symbol-function'),
      })),
      ...coordinates.map((label) => ({
        label,
        tooltip: `${label}\nClick to go to this group`,
        command: goThere,
        iconPath: new vscode.ThemeIcon('location'),
      })),
    ],
  };
}

export class WhereTree implements vscode.TreeDataProvider<Row>, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changed.event;
  private readonly view = vscode.window.createTreeView(`${DEBUG_TYPE}.where`, { treeDataProvider: this });

  /** VS Code asks again only while the tree can be seen, so a closed one costs a step nothing. */
  refresh(): void {
    this.changed.fire();
  }

  getTreeItem(row: Row): vscode.TreeItem {
    return row;
  }

  async getChildren(parent?: Row): Promise<Row[]> {
    if (parent) return parent.children ?? [];
    if (!selectedFrame()) return [{ label: 'Pause the program to see its lanes.' }];
    try {
      const { answer } = await ask({ ask: 'where' });
      return answer.length > 0 ? answer.map(rowOf) : [{ label: 'No kernel is running.' }];
    } catch (error) {
      return [{ label: messageOf(error) }];
    }
  }

  dispose(): void {
    this.view.dispose();
    this.changed.dispose();
  }
}
