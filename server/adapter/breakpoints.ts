// The editor's breakpoints, which outlive lldb-dap at a restart.
import type { DebugProtocol as Dap } from '@vscode/debugprotocol';
import { type Backend, unlessRefused } from './backend';

export const BREAKPOINT_REQUESTS: readonly string[] = [
  'setBreakpoints',
  'setFunctionBreakpoints',
  'setInstructionBreakpoints',
  'setExceptionBreakpoints',
];

type Point = Partial<Dap.SourceBreakpoint & Dap.FunctionBreakpoint & Dap.InstructionBreakpoint>;

const placeOf = ({ line, column, name, instructionReference, offset }: Point): string =>
  `${[line, column, name, instructionReference, offset]}`;

interface Values {
  readonly source?: Dap.Source;
  readonly breakpoints?: readonly Point[];
}

interface Body {
  readonly breakpoints?: readonly Dap.Breakpoint[];
}

interface Setting {
  readonly command: string;
  readonly values: Values;
  /** lldb-dap's, in the order of the request. */
  ids: readonly (number | undefined)[];
}

export class Breakpoints {
  /** Each request replaces the last of its kind, or for its file. */
  private readonly settings = new Map<string, Setting>();
  /** The editor's id for each of lldb-dap's. */
  private editorIds = new Map<number, number>();
  private lastId = 0;

  /** lldb-dap's ids of those that must see every lane, though lldb knows of no condition or commands. */
  get ofEveryLane(): number[] {
    return [...this.settings.values()].flatMap(({ values, ids }) =>
      ids.filter(
        (id, i): id is number =>
          id !== undefined && Boolean(values.breakpoints?.[i]?.logMessage || values.breakpoints?.[i]?.hitCondition),
      ),
    );
  }

  async set(backend: Backend, command: string, values: Values): Promise<Body | undefined> {
    const key = `${command} ${values.source?.path ?? values.source?.sourceReference}`;
    const before = this.settings.get(key)?.values.breakpoints ?? [];
    const isEdited = (point: Point): boolean =>
      before.some((old) => placeOf(old) === placeOf(point) && old.condition !== point.condition);
    // lldb 22 goes on running the first condition that it has compiled for a breakpoint, so that is made anew.
    if (values.breakpoints?.some(isEdited))
      await backend.peer.ask(command, {
        ...values,
        breakpoints: values.breakpoints.filter((point) => !isEdited(point)),
      });
    const body = await backend.peer.ask<Body | undefined>(command, values);
    this.settings.set(key, { command, values, ids: body?.breakpoints?.map(({ id }) => id) ?? [] });
    return body?.breakpoints ? { ...body, breakpoints: body.breakpoints.map((each) => this.shown(each)) } : body;
  }

  /** Returns how they stand in the new run. */
  async replay(backend: Backend): Promise<Dap.Breakpoint[]> {
    const [earlier, changed]: [Map<number, number>, Dap.Breakpoint[]] = [this.editorIds, []];
    this.editorIds = new Map();
    for (const setting of this.settings.values()) {
      const { breakpoints = [] } = (await unlessRefused(backend.peer.ask<Body>(setting.command, setting.values))) ?? {};
      for (const [i, { id }] of breakpoints.entries()) {
        const known = earlier.get(setting.ids[i] ?? 0);
        if (id !== undefined && known !== undefined) this.editorIds.set(id, known);
      }
      setting.ids = breakpoints.map(({ id }) => id);
      changed.push(...breakpoints.filter(({ id }) => id !== undefined).map((each) => this.shown(each)));
    }
    return changed;
  }

  editorId(id: number): number {
    if (!this.editorIds.has(id)) this.editorIds.set(id, ++this.lastId);
    return this.editorIds.get(id) as number;
  }

  shown(breakpoint: Dap.Breakpoint): Dap.Breakpoint {
    return breakpoint.id === undefined ? breakpoint : { ...breakpoint, id: this.editorId(breakpoint.id) };
  }
}
