// What was seen of a job, as plain data. docs/where.md describes how it is stored.

export interface StackFrame {
  readonly function: string;
  /** `file:line`. */
  readonly place?: string;
  /** The name of the program or library, for native code on the host. */
  readonly object?: string;
}

/** Innermost first. Equal stacks are best one array, since work on them is cached by identity. */
export type Stack = readonly StackFrame[];

export const SIGNAL_FRAME = '<signal handler called>';

/** 'stuck' is uninterruptible sleep, and 'stopped' is by a signal or a debugger. */
export const THREAD_STATES = ['running', 'asleep', 'stuck', 'stopped'] as const;
export const LANE_STATES = ['running', 'barrier', 'off'] as const;
/** A helper works for a rank, as its shell or its data loader does. */
export const ROLES = ['worker', 'helper', 'launcher'] as const;

/** Threads of one process that are alike. */
export interface ThreadGroup {
  readonly ids: readonly number[];
  /** If they have one name, and that is not the process's. */
  readonly name?: string;
  readonly stack: Stack;
  readonly state: (typeof THREAD_STATES)[number];
  /** For a stuck thread, the kernel's function. */
  readonly channel?: string;
  /** With a second sample: the stack in the first, which is empty for a new thread, and whether CPU time was used since. */
  readonly earlier?: Stack;
  readonly hasRun?: boolean;
}

export interface LaneGroup {
  readonly device: string;
  readonly count: number;
  readonly stack: Stack;
  readonly state: (typeof LANE_STATES)[number];
  /** Lines such as `block (0,0,0) thread (0,0,0)-(31,0,0)`. */
  readonly coordinates: readonly string[];
  /** With a second sample: whether the same lanes were here in the first. */
  readonly hasMoved?: boolean;
}

export interface ProcessSample {
  readonly pid: number;
  readonly name: string;
  readonly rank?: number;
  readonly role: (typeof ROLES)[number];
  readonly threads: readonly ThreadGroup[];
  readonly lanes: readonly LaneGroup[];
  /** Lines about faults, queued kernels, and what could not be read. */
  readonly notes: readonly string[];
}

export interface NodeSample {
  readonly host: string;
  /** In ISO 8601. */
  readonly time: string;
  /** How many ranks the whole job has, and on which nodes, where its launcher says. */
  readonly ranks?: number;
  readonly hosts?: string;
  /** Seconds between two samples. */
  readonly interval?: number;
  readonly processes: readonly ProcessSample[];
  /** Lines about the node as a whole. */
  readonly notes: readonly string[];
}

export function describeFrame({ function: name, place, object }: StackFrame): string {
  return place ? `${name} ${place}` : object ? `${name} in ${object}` : name;
}

const keys = new WeakMap<Stack, string>();

/** Equal for stacks that read the same. */
export function keyOf(stack: Stack): string {
  const key = keys.get(stack) ?? stack.map(describeFrame).join('\n');
  keys.set(stack, key);
  return key;
}
