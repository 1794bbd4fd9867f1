import { ALL, ANY, matchesThread, type ThreadId } from '../../protocol/thread-id';
import { noProgram, TargetError } from '../target/errors';
import type { Thread, ThreadTable, Viewpoint } from '../target/target';

/** The thread that `H` or the last stop chose, for the packets that name none. */
export class Selection {
  /** The thread of `c` and `s`. */
  toResume: ThreadId = { tid: ALL };
  private general: ThreadId = { tid: ANY };

  constructor(private readonly threads: ThreadTable) {}

  get tid(): number {
    return this.general.tid;
  }

  get pid(): number {
    const processes = this.threads.processes();
    const process = processes.find(({ pid }) => pid === this.general.pid) ?? processes[0];
    if (!process) throw noProgram();
    return process.pid;
  }

  /** gdb resumes, and so hears of the exit, only if it can first read registers and set breakpoints. */
  get hasUntoldExit(): boolean {
    const anyWillDo = this.threads.processes().length === 0;
    const { pid } = this.general;
    return ((anyWillDo || pid !== undefined) && this.threads.hasUntoldExit?.(anyWillDo ? undefined : pid)) ?? false;
  }

  get viewpoint(): Viewpoint {
    const thread = this.threads.find(this.general.tid);
    return { pid: thread?.pid ?? this.pid, thread };
  }

  select(thread: Required<ThreadId>): void {
    this.general = { pid: thread.pid, tid: thread.tid };
  }

  /** The named thread, or else the selected one. */
  thread(id?: ThreadId): Thread {
    if (id) return this.resolve(id);
    const { pid } = this;
    return this.resolve(pid === this.general.pid ? this.general : { pid, tid: ANY });
  }

  resolve(id: ThreadId): Thread {
    if (id.pid !== undefined && !this.threads.processes().some(({ pid }) => pid === id.pid)) {
      throw new TargetError('no-process', `process ${id.pid} is not being debugged`);
    }
    const pid = id.pid ?? (id.tid > ANY ? undefined : this.pid);
    const thread = id.tid > ANY ? this.threads.find(id.tid) : this.threads.list().find((each) => each.pid === pid);
    if (!thread || !matchesThread(id, thread)) throw new TargetError('no-thread', `there is no thread ${id.tid}`);
    return thread;
  }
}
