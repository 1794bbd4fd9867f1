import { hex } from './encoding';

export const ALL = -1;
export const ANY = 0;

/** `pid` is absent unless the client used the multiprocess form. */
export interface ThreadId {
  readonly pid?: number;
  readonly tid: number;
}

const ID = '(?:-1|0*[0-9a-fA-F]{1,8})';
export const THREAD_ID_PATTERN: string = `(?:p${ID}(?:\\.${ID})?|${ID})`;

export function parseThreadId(text: string): ThreadId {
  if (text[0] !== 'p') return { tid: Number.parseInt(text, 16) };
  const [pid = '', tid = '-1'] = text.slice(1).split('.');
  return { pid: Number.parseInt(pid, 16), tid: Number.parseInt(tid, 16) };
}

export function formatThreadId(thread: Required<ThreadId>, multiprocess: boolean): string {
  return multiprocess ? `p${hex(thread.pid)}.${hex(thread.tid)}` : hex(thread.tid);
}

export function matchesThread(id: ThreadId, thread: Required<ThreadId>): boolean {
  return (id.tid <= ANY || id.tid === thread.tid) && (id.pid === undefined || id.pid <= ANY || id.pid === thread.pid);
}
