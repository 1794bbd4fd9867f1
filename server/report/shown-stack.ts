// The part of a host stack that tells one rank from another.
import { SIGNAL_FRAME, type Stack, type StackFrame } from './samples';

/** Ranks that wait in one of these poll, and so are each somewhere else inside it. */
const RUNTIME_LIBRARY = /^lib(mpi(ch)?(_\w+|fort|cxx)?|[nr]ccl|cuda(rt)?|amdhip64|hsa-runtime64|mockaccel)\.so/;
/** For those that are linked into the program. Programs' own functions have such names as `cudaSolve` too. */
const COMMUNICATION_CALL = /^(P?MPI_[A-Z]|p?nccl[A-Z]|(nv|roc)shmem_)/;
const DEVICE_CALL = /^(cu(da)?[A-Z]|hip[A-Z])/;
const START_UP = /^(_start|__libc_start_(call_)?main(_impl)?|start_thread|_*clone3?)$/;

const isInRuntime = ({ object = '' }: StackFrame): boolean => RUNTIME_LIBRARY.test(object);

function isRuntimeCall(frame: StackFrame, index: number, stack: Stack): boolean {
  if (isInRuntime(frame) || frame.place) return isInRuntime(frame);
  return (
    COMMUNICATION_CALL.test(frame.function) ||
    (DEVICE_CALL.test(frame.function) && stack.slice(0, index).some(isInRuntime))
  );
}

/** Without the C library's frames below `main` or a thread's function. */
export function withoutStartUp(stack: Stack): Stack {
  const isStartUp = ({ function: name, object = '' }: StackFrame): boolean =>
    START_UP.test(name) || (name.startsWith('0x') && object.startsWith('libc.so'));
  const end = stack.findLastIndex((frame) => !isStartUp(frame));
  return end < 0 ? stack : stack.slice(0, end + 1);
}

export interface ShownStack {
  readonly stack: Stack;
  /** Its first frame is the program's call of a communication library or a device's runtime. */
  readonly isInRuntime: boolean;
  /** Without the C library's inner frames, which differ for one call, as between processes with and without threads. */
  readonly outer: Stack;
}

const shown = new WeakMap<Stack, ShownStack>();

function withoutLibc(stack: Stack): Stack {
  const caller = stack.findIndex(({ object }) => !object?.startsWith('libc.so'));
  return caller > 0 ? [{ function: 'a call into the C library' }, ...stack.slice(caller)] : stack;
}

function cut(whole: Stack): ShownStack {
  const stack = withoutStartUp(whole);
  const call = stack.findLastIndex(isRuntimeCall);
  const frame = stack[call];
  // A runtime's own thread has no such call, and a signal handler or a callback is the program's again.
  const isOwn = ({ function: name, place, object }: StackFrame): boolean =>
    name === SIGNAL_FRAME || (place !== undefined && object === stack[call + 1]?.object && object !== frame?.object);
  const isHandling = stack.slice(0, call).some(isOwn);
  if (!frame || call === stack.length - 1 || isHandling)
    return { stack, isInRuntime: false, outer: withoutLibc(stack) };
  const name = frame.function.startsWith('0x') ? `a call into ${frame.object}` : frame.function;
  const outer = [{ function: name }, ...stack.slice(call + 1)];
  return { stack: outer, isInRuntime: true, outer };
}

export function shownStack(stack: Stack): ShownStack {
  const result = shown.get(stack) ?? cut(stack);
  shown.set(stack, result);
  return result;
}
