// Takes a stepping thread through the handler of one of glibc's own signals, unknown to the client.
import type { Tracee } from './tracee';

export class HandlerRuns {
  private readonly removers = new Map<Tracee, () => void>();

  has(thread: Tracee): boolean {
    return this.removers.has(thread);
  }

  /** The thread is to be continued, until it is back where it is now. */
  begin(thread: Tracee): void {
    const stack = thread.registers.get('rsp');
    const remove = thread.process.memory.addHook(thread.registers.pc, ({ tid }) => {
      if (tid === thread.tid && thread.registers.get('rsp') === stack) this.end(thread);
      return undefined;
    });
    this.removers.set(thread, remove);
  }

  end(thread: Tracee): void {
    if (this.removers.size === 0) return;
    this.removers.get(thread)?.();
    this.removers.delete(thread);
  }

  endAll(): void {
    if (this.removers.size > 0) for (const thread of this.removers.keys()) this.end(thread);
  }
}
