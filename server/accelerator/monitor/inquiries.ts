// The commands that look at many lanes. No client can interrupt a monitor command, so a long one works in slices.
import { TargetError } from '../../target/errors';
import type { Viewpoint } from '../../target/target';
import { LaneThread } from '../facade/lane-thread';
import { returnAddresses } from '../facade/lane-windows';
import type { ShownDevice } from '../facade/shown-device';
import { type SourceFrame, sourceFrames } from '../model/expression/lane-expression';
import type { Scope } from '../model/expression/scope';
import { ExpressionError, namesIn, parse } from '../model/expression/syntax';
import type { Lane } from '../model/lane';
import { complaint, currentLane, namedLane, needLane, type Selection, viewpointOf } from './arguments';
import { describeCells, describeFinding, describeSummary } from './describe-values';
import { cellsOf, findingOf, type Question, summaryOf } from './lane-values';
import { type Extent, type Progress, treeOf, type Work, wavesIn } from './survey';

/** lldb gives up on a reply after 5 s. */
const SLICE_MS = 2000;

export class Inquiry {
  readonly shown: ShownDevice;
  readonly viewpoint: Viewpoint;
  private readonly own?: Lane;
  private readonly callers?: number;

  constructor(
    readonly devices: readonly ShownDevice[],
    from: Viewpoint,
    selection: Selection,
  ) {
    const viewpoint = viewpointOf(devices, from, selection);
    this.viewpoint = viewpoint;
    ({ shown: this.shown, lane: this.own } = currentLane(devices, viewpoint));
    // The frames of a host thread say nothing about a lane's.
    this.callers = viewpoint.thread instanceof LaneThread ? selection.callers : undefined;
  }

  get lane(): Lane {
    return needLane({ shown: this.shown, lane: this.own });
  }

  frame(): (SourceFrame & { readonly scope: Scope }) | undefined {
    const { own, callers } = this;
    if (!own || callers === undefined) return undefined;
    // A client also counts `<end of kernel>`.
    const madeUp = returnAddresses(own).length + 1 - own.frames().length;
    const frames = sourceFrames(own);
    return frames[frames.length - 1 - (callers - madeUp)];
  }

  /** The selected frame counts only if the text has one of its variables. */
  question(text: string, extent: Extent, { model } = this.shown): Question {
    const frame = this.frame();
    const isLocal = [...namesIn(treeOf(text)), 'this'].some((name) => frame?.scope.local(name));
    const waves = wavesIn(extent, model, extent === 'all' ? undefined : this.lane.wave);
    return { text, model, waves, frame: isLocal ? frame : undefined };
  }

  /** For each device that has waves. One on which the text means nothing is left out, unless it does so on all. */
  *onEachDevice<T>(text: string, ask: (question: Question) => Work<T>): Work<{ device: number; answer: T }[]> {
    const answers = [];
    let refusal = complaint('no kernel is running');
    for (const [device, shown] of this.devices.entries()) {
      const question = this.question(text, 'all', shown);
      try {
        if (question.waves.length > 0) answers.push({ device, answer: yield* ask(question) });
      } catch (error) {
        if (!(error instanceof TargetError && error.cause instanceof ExpressionError)) throw error;
        refusal = error;
      }
    }
    if (answers.length === 0) throw refusal;
    return answers;
  }
}

/** A variable may be called `block` or `all` too. */
function splitExtent(words: readonly string[]): [text: string, extent: Extent] {
  const [last, before] = [words.at(-1), words.slice(0, -1).join(' ')];
  if (last !== 'block' && last !== 'all') return [words.join(' '), 'wave'];
  try {
    parse(before);
  } catch (error) {
    if (!(error instanceof ExpressionError)) throw error;
    if (error.at === before.length) return [words.join(' '), 'wave'];
  }
  return [before, last];
}

function* describeEach<T>(
  inquiry: Inquiry,
  text: string,
  ask: (question: Question) => Work<T>,
  describe: (text: string, answer: T) => string,
): Work<string> {
  const heading = (device: number): string => (inquiry.devices.length > 1 ? `Device ${device}:\n` : '');
  const answers = yield* inquiry.onEachDevice(text, ask);
  return answers.map(({ device, answer }) => heading(device) + describe(text, answer)).join('');
}

export function* print(inquiry: Inquiry, words: readonly string[]): Work<string> {
  const [text, extent] = splitExtent(words);
  if (text === '') throw complaint('say what to print, such as x * 2');
  if (extent === 'all') return yield* describeEach(inquiry, text, summaryOf, describeSummary);
  const question = inquiry.question(text, extent);
  if (extent === 'block') return describeSummary(text, yield* summaryOf(question));
  const { model, wave } = inquiry.lane;
  const cells = yield* cellsOf(question);
  return `${text} in ${model.modules.functionName(wave.launch.entry)} block(${wave.blockIndex}):\n${describeCells(cells)}`;
}

export function find(inquiry: Inquiry, words: readonly string[]): Work<string> {
  if (words.length === 0) throw complaint('say what to find, such as isnan(x)');
  return describeEach(inquiry, words.join(' '), findingOf, describeFinding);
}

export function focus(devices: readonly ShownDevice[], words: readonly string[], from: Viewpoint): string {
  const chosen = namedLane(devices, from, words);
  const lane = needLane(chosen);
  if (words.length === 0) return `${lane.name()}, lane ${lane.index} of its wave\n`;
  for (const device of devices) device.nextFocus = device === chosen.shown ? lane.id : undefined;
  return `The next continue or step moves nothing, and stops in ${lane.name()}.\n`;
}

function describeProgress({ done, total }: Progress): string {
  return `Looked at ${done} of ${total} lanes so far. "monitor more" goes on.\n`;
}

/** The latest command that has not finished. */
export class SlicedWork {
  private pending?: { readonly work: Work<string>; readonly describe: (progress: Progress) => string };

  start(work: Work<string>, describe = describeProgress): string {
    this.pending = { work, describe };
    return this.more();
  }

  more(): string {
    const { pending } = this;
    if (!pending) throw complaint('no search is under way');
    this.pending = undefined;
    for (const deadline = performance.now() + SLICE_MS; ; ) {
      const step = pending.work.next();
      if (step.done) return step.value;
      if (performance.now() < deadline) continue;
      this.pending = pending;
      return pending.describe(step.value);
    }
  }
}
