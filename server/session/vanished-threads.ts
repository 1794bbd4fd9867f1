// gdb keeps a thread whose exit it has asked to hear of, even if the thread list lacks it, and shows it with the frames of
// another. A lane ends without an event, so the session makes up for that at the next stop.
import type { Stop } from '../target/stops';
import type { Session } from './session';

/** The threads that have gone untold. They are not returned again. */
export function takeVanished({ options: { reportsExitOf }, target }: Session, stop: Stop): Stop[] {
  if (stop.kind === 'thread-exited') reportsExitOf.delete(stop.thread.tid);
  if (stop.kind === 'thread-exited' || stop.kind === 'exited') return [];
  // gdb goes on naming a thread until it has taken the exit from its queue, and aborts at a second one.
  const gone = [...reportsExitOf].flatMap(([tid, pid]) => (pid && !target.threads.find(tid) ? { pid, tid } : []));
  for (const { tid } of gone) reportsExitOf.delete(tid);
  // An exec takes the other threads along, and gdb knows that.
  if (stop.kind === 'thread' && stop.thread.reason.kind === 'exec') return [];
  const isLive = (id: number): boolean => target.threads.processes().some(({ pid }) => pid === id);
  return gone.flatMap((thread) => (isLive(thread.pid) ? { kind: 'thread-exited', thread, code: 0 } : []));
}
