// The JSON of `accel-server where`, which users store: docs/where.md describes it, and every release must read version 1.
// A node is a list of items. Each refers only to earlier ones, so what is left of a list that was cut short is whole.
import { randomBytes } from 'node:crypto';
import {
  LANE_STATES,
  type LaneGroup,
  type NodeSample,
  type ProcessSample,
  ROLES,
  type Stack,
  type StackFrame,
  THREAD_STATES,
  type ThreadGroup,
} from '../report/samples';
import { TargetError } from '../target/errors';
import { LineWriter, readItems } from './lines';

const FORMAT = 'accel-server where';
const VERSION = 1;
const IDS_IN_AN_ITEM = 64;
const MAX_RANKS = 1 << 24;
const CUT_SHORT = 'the snapshot is cut short';

export type NodeHeader = Pick<NodeSample, 'host' | 'time'>;

function itemsOf({ processes, ranks, hosts, interval, notes }: NodeSample): unknown[] {
  const items: unknown[] = [{ job: { ranks, hosts, interval } }];
  const [numbers, known] = [new Map<string, number>(), new Map<Stack, number | undefined>()];
  const numberOf = (stack: Stack): number | undefined => {
    if (known.has(stack)) return known.get(stack);
    let caller: number | undefined;
    for (const { function: name, place, object } of stack.toReversed()) {
      const frame = { function: name, place, object, caller };
      const key = JSON.stringify(frame);
      if (!numbers.has(key)) {
        items.push({ frame: { id: numbers.size, ...frame } });
        numbers.set(key, numbers.size);
      }
      caller = numbers.get(key);
    }
    known.set(stack, caller);
    return caller;
  };
  for (const { threads, lanes, notes, ...process } of processes) {
    for (const { ids, stack, earlier, ...rest } of threads) {
      const group = { ...rest, stack: numberOf(stack), earlier: earlier && numberOf(earlier) };
      for (let at = 0; at < ids.length; at += IDS_IN_AN_ITEM)
        items.push({ threads: { ids: ids.slice(at, at + IDS_IN_AN_ITEM), ...group } });
    }
    for (const group of lanes) items.push({ lanes: { ...group, stack: numberOf(group.stack) } });
    items.push(...notes.map((text) => ({ note: { text } })), { process });
  }
  return [...items, { done: { notes } }];
}

/** One document. A node's header can go out before it is sampled, so that a node that hangs is still named. */
export class SnapshotWriter {
  private lines?: LineWriter;

  constructor(private readonly write: (text: string) => void) {}

  begin({ host, time }: NodeHeader): void {
    const before = this.lines ? ',' : `{"format":"${FORMAT}","version":${VERSION},"lines":[`;
    this.lines = new LineWriter(randomBytes(4).toString('hex'));
    this.write(`${before}\n${this.lines.linesOf([{ node: { version: VERSION, host, time } }])}`);
  }

  finish(node: NodeSample): void {
    this.write(`,\n${this.lines?.linesOf(itemsOf(node)).join(',\n')}`);
  }

  close(): void {
    this.write('\n]}\n');
  }
}

type Test = (value: unknown) => boolean;
const text: Test = (value) => typeof value === 'string';
const flag: Test = (value) => typeof value === 'boolean';
const natural: Test = (value) => Number.isSafeInteger(value) && (value as number) >= 0;
const optional =
  (test: Test): Test =>
  (value) =>
    value === undefined || test(value);
const listOf =
  (test: Test): Test =>
  (value) =>
    Array.isArray(value) && value.every(test);
const oneOf =
  (words: readonly unknown[]): Test =>
  (value) =>
    words.includes(value);

type Numbered<T> = Omit<T, 'stack' | 'earlier'> & { stack?: number };

interface Items {
  node: NodeHeader & { version: number };
  job: Pick<NodeSample, 'ranks' | 'hosts' | 'interval'>;
  frame: StackFrame & { id: number; caller?: number };
  threads: Numbered<ThreadGroup> & { earlier?: number };
  lanes: Numbered<LaneGroup>;
  note: { text: string };
  process: Pick<ProcessSample, 'pid' | 'name' | 'rank' | 'role'>;
  done: Pick<NodeSample, 'notes'>;
}

const SHAPES: { [Kind in keyof Items]: Record<keyof Items[Kind], Test> } = {
  node: { version: natural, host: text, time: text },
  job: {
    ranks: optional((value) => natural(value) && (value as number) <= MAX_RANKS),
    hosts: optional(text),
    interval: optional(Number.isFinite),
  },
  frame: { id: natural, function: text, place: optional(text), object: optional(text), caller: optional(natural) },
  threads: {
    ids: listOf(natural),
    name: optional(text),
    state: oneOf(THREAD_STATES),
    channel: optional(text),
    stack: optional(natural),
    earlier: optional(natural),
    hasRun: optional(flag),
  },
  lanes: {
    device: text,
    count: natural,
    state: oneOf(LANE_STATES),
    coordinates: listOf(text),
    stack: optional(natural),
    hasMoved: optional(flag),
  },
  note: { text },
  process: { pid: natural, name: text, rank: optional(natural), role: oneOf(ROLES) },
  done: { notes: listOf(text) },
};
const CHECKS = new Map(Object.entries(SHAPES).map(([kind, shape]) => [kind, Object.entries(shape)]));

function checked(item: unknown): Partial<Items> {
  for (const [kind, fields] of Object.entries(item ?? {})) {
    const wrong = CHECKS.get(kind)?.find(([name, test]) => !fields || !test(fields[name]));
    if (wrong) throw new TargetError('refused', `the "${wrong[0]}" of a "${kind}" item is missing or wrong`);
  }
  return item ?? {};
}

interface Call {
  readonly frame: StackFrame;
  readonly caller?: Call;
  readonly callees: Map<string, Call>;
  stack?: Stack;
}

const NO_STACK: Stack = [];

/** Nodes have mostly the same stacks, and those are kept once. */
export class SnapshotReader {
  private readonly outermost = new Map<string, Call>();

  /** A node that is damaged, or of a later version, keeps what came before that, and has a note. */
  read(text: string): NodeSample[] {
    return readItems(text).map((items) => this.readNode(items));
  }

  private readNode(items: Iterable<unknown>): NodeSample {
    const calls = new Map<number, Call>();
    const callAt = (id: number | undefined): Call | undefined => {
      if (id !== undefined && !calls.has(id)) throw new TargetError('refused', `there is no frame ${id}`);
      return id === undefined ? undefined : calls.get(id);
    };
    const stackAt = (id: number | undefined): Stack => {
      const call = callAt(id);
      if (!call || call.stack) return call?.stack ?? NO_STACK;
      const stack: StackFrame[] = [];
      for (let each: Call | undefined = call; each; each = each.caller) stack.push(each.frame);
      call.stack = stack;
      return stack;
    };
    const processes: ProcessSample[] = [];
    let sample: NodeSample = { host: 'an unknown node', time: '', processes, notes: [CUT_SHORT] };
    let open = { threads: [] as ThreadGroup[], lanes: [] as LaneGroup[], notes: [] as string[] };
    const take = ({ node, job, frame, threads, lanes, note, process, done }: Partial<Items>): void => {
      if (node) sample = { ...sample, host: node.host, time: node.time };
      if (node && node.version > VERSION)
        throw new TargetError(
          'refused',
          `it has version ${node.version}, and this release reads up to version ${VERSION}`,
        );
      if (job) sample = { ...sample, ranks: job.ranks, hosts: job.hosts, interval: job.interval };
      if (done) sample = { ...sample, notes: done.notes };
      if (frame) calls.set(frame.id, this.callOf(frame, callAt(frame.caller)));
      if (lanes) open.lanes.push({ ...lanes, stack: stackAt(lanes.stack) });
      if (note) open.notes.push(note.text);
      if (threads) {
        const earlier = threads.hasRun === undefined ? undefined : stackAt(threads.earlier);
        open.threads.push({ ...threads, stack: stackAt(threads.stack), earlier });
      }
      if (!process) return;
      processes.push({ ...process, ...open });
      open = { threads: [], lanes: [], notes: [] };
    };
    try {
      for (const item of items) take(checked(item));
    } catch (error) {
      if (!(error instanceof TargetError || error instanceof SyntaxError)) throw error;
      return { ...sample, notes: [`the snapshot cannot be read to its end: ${error.message}`] };
    }
    return sample;
  }

  private callOf({ function: name, place, object }: StackFrame, caller: Call | undefined): Call {
    const [siblings, key] = [caller?.callees ?? this.outermost, `${name}\0${place}\0${object}`];
    const call = siblings.get(key) ?? { frame: { function: name, place, object }, caller, callees: new Map() };
    siblings.set(key, call);
    return call;
  }
}
