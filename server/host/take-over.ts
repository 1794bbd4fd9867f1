// Goes on with the processes that this one traced before it executed Node. Their events are still with the kernel.
import { threadIds } from './attach';
import { HostProcess } from './host-process';
import { statusField } from './proc-fields';
import { ProcessMemory } from './process-memory';
import type { ProcessTable } from './process-table';
import { PTRACE, ptrace } from './ptrace';
import type { RunControl } from './run-control';

export interface TracedProcess {
  readonly pid: number;
  /** A descriptor, or -1. */
  readonly memory: number;
  /** With its parent, as after a vfork. */
  readonly sharesMemory: boolean;
}

/** The kernel's own threads in a process, such as io_uring's, are not traced. */
function willStop(tid: number): boolean {
  return ptrace(PTRACE.interrupt, tid) === 0 && !statusField(tid, 'State')?.startsWith('Z');
}

export function takeOver(traced: readonly TracedProcess[], table: ProcessTable, control: RunControl): void {
  // No event is taken until all are known.
  for (const { pid, memory: fd, sharesMemory } of traced) {
    const memory = fd < 0 ? ProcessMemory.openIfPossible(pid, true) : ProcessMemory.inherit(pid, fd);
    const process = new HostProcess(table, pid, true, memory);
    process.origin = sharesMemory ? 'request' : 'exec';
    process.obeysJobControl = true;
    // Also with no thread left, since its exit is still to be reported.
    table.byPid.set(pid, process);
    for (const tid of threadIds(pid).filter(willStop)) table.addThread(process, tid).needsOptions = true;
  }
  control.collector.awaitStops([...table.byTid.values()]);
}
