// `monitor json`: what the other commands say, as data for the companions and the debug adapter.
import type { Dim3 } from '../../../plugins/api';
import type { LaneGroup } from '../../report/samples';
import { hexAddress, TargetError } from '../../target/errors';
import type { Viewpoint } from '../../target/target';
import { LaneThread } from '../facade/lane-thread';
import type { ShownDevice } from '../facade/shown-device';
import { sameIndex } from '../model/coordinates';
import { nextLineFrom, type SourceLine } from '../model/source-lines';
import { complaint, parseJson, parseNumber } from './arguments';
import { find, focus, Inquiry, print } from './inquiries';
import { instructionsAround, modelWithCode } from './instructions';
import { type Cell, cellsOf, type Finding, findingOf } from './lane-values';
import type { Progress, Work } from './survey';
import { laneGroupsWithFirst } from './where';

export interface Request {
  readonly ask: keyof Answers;
  readonly thread?: number;
  readonly callers?: number;
  readonly text?: string;
  readonly address?: string;
  readonly before?: number;
  readonly count?: number;
}

export interface LaneName {
  readonly device: number;
  readonly block: Dim3;
  readonly thread: Dim3;
}

export interface LanePosition extends LaneName {
  readonly kernel: string;
  readonly blockSize: Dim3;
  readonly grid: Dim3;
  /** The resident waves that have no thread in the client's list. */
  readonly unlistedWaves: number;
}

export interface ShownInstruction {
  readonly address: string;
  /** In hexadecimal. */
  readonly bytes: string;
  readonly text: string;
  readonly function?: string;
  readonly place?: string;
}

export interface Answers {
  lane: LanePosition;
  /** The companions' commands, with `text` as their argument, and answered in words. */
  lanes: string;
  focus: string;
  /** The next `finish` or `until` is for the selected thread, which lldb would not say. */
  lead: null;
  where: readonly (LaneGroup & { readonly first?: LaneName })[];
  /** `text` in each lane of the block. */
  block: LanePosition & { readonly cells: readonly Cell[] };
  /** The frame's variables in each lane of the wave. */
  locals: readonly { readonly name: string; readonly cells: readonly Cell[] }[];
  find: readonly (Finding & { readonly device: number })[];
  /** `text` in the selected lane alone. */
  value: Cell | null;
  /** The first source line from `address` on. */
  line: SourceLine | null;
  /** Empty for an address that is not a device's. */
  instructions: readonly ShownInstruction[];
}

export type Reply<Answer> = { readonly answer: Answer } | { readonly progress: Progress } | { readonly error: string };

function position({ devices, shown, lane }: Inquiry): LanePosition {
  const { launch, blockIndex: block, blockSize } = lane.wave;
  const kernel = lane.model.modules.functionName(launch.entry);
  const unlistedWaves = shown.model.waves().filter(({ id }) => shown.threads.ofWave(id).length === 0).length;
  return {
    unlistedWaves,
    device: devices.indexOf(shown),
    kernel,
    block,
    thread: lane.threadIndex,
    blockSize,
    grid: launch.grid,
  };
}

function* locals(inquiry: Inquiry): Work<Answers['locals']> {
  const rows = [];
  for (const name of inquiry.frame()?.scope.localNames() ?? []) {
    try {
      rows.push({ name, cells: yield* cellsOf(inquiry.question(name, 'wave')) });
    } catch (error) {
      if (!(error instanceof TargetError)) throw error;
      const text = error.message.split('\n')[0] ?? '';
      rows.push({ name, cells: [{ thread: inquiry.lane.threadIndex, text, isMissing: true }] });
    }
  }
  return rows;
}

function instructions(
  { devices, shown }: Inquiry,
  { address, before = 0, count = 1 }: Request,
): Answers['instructions'] {
  const start = parseNumber(address, 'the address');
  const model = modelWithCode(devices, shown, start);
  const found = model ? instructionsAround(model, start, before, count) : [];
  return found.map((each) => ({ ...each, address: hexAddress(each.address), bytes: each.bytes.toString('hex') }));
}

function* answer(inquiry: Inquiry, request: Request): Work<Answers[keyof Answers]> {
  const { ask, text = '' } = request;
  const words = text.match(/\S+/g) ?? [];
  const note =
    inquiry.viewpoint.thread instanceof LaneThread
      ? ''
      : 'A host thread is selected, so this is about the latest lane.\n';
  switch (ask) {
    case 'lanes':
      if (/^\s*if\b/.test(text)) return yield* find(inquiry, text.replace('if', '').match(/\S+/g) ?? []);
      return note + (yield* print(inquiry, words));
    case 'focus':
      return note + focus(inquiry.devices, words, inquiry.viewpoint);
    case 'lead':
      if (inquiry.viewpoint.thread instanceof LaneThread) inquiry.shown.threads.touch(inquiry.viewpoint.thread);
      return null;
    case 'where':
      return inquiry.devices.flatMap(({ model }, device) =>
        laneGroupsWithFirst(model).map(({ group, first }) => ({ ...group, first: first && { device, ...first } })),
      );
    case 'lane':
      return position(inquiry);
    case 'block':
      return { ...position(inquiry), cells: yield* cellsOf(inquiry.question(text, 'block')) };
    case 'value': {
      const cells = yield* cellsOf(inquiry.question(text, 'wave'));
      return cells.find(({ thread }) => sameIndex(thread, inquiry.lane.threadIndex)) ?? null;
    }
    case 'line': {
      const address = parseNumber(request.address, 'the address');
      const module = inquiry.shown.model.modules.at(address);
      return (module && nextLineFrom(module, address)) ?? null;
    }
    case 'locals':
      return yield* locals(inquiry);
    case 'find':
      return (yield* inquiry.onEachDevice(text, findingOf)).map(({ device, answer }) => ({ device, ...answer }));
    case 'instructions':
      return instructions(inquiry, request);
    default:
      throw complaint(`cannot answer ${JSON.stringify(ask)}`);
  }
}

function parseRequest(words: readonly string[]): Request {
  const request = parseJson(words);
  for (const [name, value] of Object.entries(request)) {
    const isText = ['ask', 'text', 'address'].includes(name);
    if (isText ? typeof value !== 'string' : !Number.isSafeInteger(value) || Number(value) < 0)
      throw complaint(`"${name}" must be ${isText ? 'a string' : 'a whole number'}`);
  }
  return request as unknown as Request;
}

export const progressAsJson = (progress: Progress): string => `${JSON.stringify({ progress })}\n`;

export function* answerAsJson(
  devices: readonly ShownDevice[],
  words: readonly string[],
  from: Viewpoint,
): Work<string> {
  try {
    const request = parseRequest(words);
    return `${JSON.stringify({ answer: yield* answer(new Inquiry(devices, from, request), request) })}\n`;
  } catch (error) {
    if (!(error instanceof TargetError)) throw error;
    return `${JSON.stringify({ error: error.message })}\n`;
  }
}
