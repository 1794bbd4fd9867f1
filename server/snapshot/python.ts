// Python's frames, from py-spy, in the place of the interpreter's own.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { basename, delimiter } from 'node:path';
import { promisify } from 'node:util';
import type { Stack, StackFrame } from '../report/samples';
import type { ThreadSample, ThreadsOfProcess } from './host-threads';

const TIMEOUT_MS = 10_000;
const MAX_OUTPUT = 256 << 20;
const EVALUATOR = /^_?PyEval_EvalFrame(Default|Ex)$/;
const INTERPRETER = /^(lib)?python[\d.]*[a-z]*(\.so.*)?$/;

export const NO_PY_SPY = 'For Python frames, put py-spy on PATH (pip install py-spy).';

interface SpiedThread {
  readonly thread_id: number;
  readonly os_thread_id: number | null;
  /** `is_entry` marks the outermost frame of a call of the evaluator. */
  readonly frames: readonly { name: string; filename: string; line: number; is_entry?: boolean }[];
}

export type SpyRunner = (
  file: string,
  args: string[],
  options: { timeout: number; killSignal: 'SIGKILL'; maxBuffer: number },
) => Promise<{ stdout: string }>;

const isEvaluator = (frame: StackFrame): boolean => EVALUATOR.test(frame.function);
const isInterpreter = (frame: StackFrame): boolean => isEvaluator(frame) || INTERPRETER.test(frame.object ?? '');

const hasPySpy = (): boolean => (process.env.PATH ?? '').split(delimiter).some((each) => existsSync(`${each}/py-spy`));

export function runsPython({ threads }: ThreadsOfProcess): boolean {
  return threads.some(({ stack }) => stack.some(isInterpreter));
}

function weave(native: Stack, { frames }: SpiedThread): Stack {
  const runs: StackFrame[][] = [[]];
  for (const { name, filename, line, is_entry } of frames) {
    runs.at(-1)?.push({ function: name, place: `${basename(filename)}:${line}` });
    if (is_entry) runs.push([]);
  }
  const calls = runs.filter((run) => run.length > 0);
  const evaluators = native.filter(isEvaluator).length;
  const [first, isAnchor] =
    evaluators > 0 ? [native.findIndex(isEvaluator), isEvaluator] : [native.findIndex(isInterpreter), () => false];
  if (first < 0 || calls.length === 0) return native;
  // The two stacks were taken at different moments. Where they do not pair, Python's stands in one piece.
  const pieces = calls.length === evaluators ? calls : [calls.flat()];
  return native.flatMap((frame, i) =>
    i === first || isAnchor(frame) ? (pieces.shift() ?? []) : isInterpreter(frame) ? [] : frame,
  );
}

/** Undefined if there is no py-spy. It reads the process without stopping it. */
export async function withPythonFrames(
  pid: number,
  sample: ThreadsOfProcess,
  run: SpyRunner = (...args) => promisify(execFile)(...args),
): Promise<ThreadsOfProcess | undefined> {
  if (!hasPySpy()) return undefined;
  let spied: readonly SpiedThread[];
  try {
    const options = { timeout: TIMEOUT_MS, killSignal: 'SIGKILL', maxBuffer: MAX_OUTPUT } as const;
    const { stdout } = await run('py-spy', ['dump', '--nonblocking', '--json', '--pid', `${pid}`], options);
    spied = JSON.parse(stdout);
  } catch (error) {
    const { stderr, killed } = error as { stderr?: string; killed?: boolean };
    const cause = killed ? `it took more than ${TIMEOUT_MS / 1000} s` : stderr?.trim().split('\n')[0];
    return {
      ...sample,
      notes: [...sample.notes, `py-spy gave no Python frames: ${cause || 'its output is not JSON'}`],
    };
  }
  const woven = (thread: ThreadSample): ThreadSample => {
    // In a container Python knows other thread ids than we do.
    const found =
      spied.find(({ thread_id }) => thread_id === Number(thread.threadPointer)) ??
      spied.find(({ os_thread_id }) => thread.threadPointer === undefined && os_thread_id === thread.id);
    return found ? { ...thread, stack: weave(thread.stack, found) } : thread;
  };
  return { ...sample, threads: sample.threads.map(woven) };
}
