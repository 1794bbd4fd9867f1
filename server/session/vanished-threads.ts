// gdb keeps a thread whose exit it has asked to hear of, even if the thread list lacks it, and shows it with the frames of
// another. A lane ends without an event, so the session makes up for that at the next stop.
import type { Stop } from '../target/stops';
import type { Session } from './session';

/** The threads that have gone untold. They are not returned again. */
export function takeVanished({ options: { reportsExitOf }, target }: Session, stop: Stop): Stop[] {
  if (stop.kind === 'thread-exited') reportsExitOf.delete(stop.thread.tid);
  if (stop.kind === 'thread-exited' || stop.kind === 'exited') return [];
  const gone = [...reportsExitOf].filter(([tid]) => !target.threads.find(tid));
  for (const [tid] of gone) reportsExitOf.delete(tid);
  // An exec takes the other threads along, and gdb knows that.
  if (stop.kind === 'thread' && stop.thread.reason.kind === 'exec') return [];
  const isLive = (id: number): boolean => target.threads.processes().some(({ pid }) => pid === id);
  return gone.flatMap(([tid, pid]) => (isLive(pid) ? { kind: 'thread-exited', thread: { pid, tid }, code: 0 } : []));
}
