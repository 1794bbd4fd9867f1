import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { getSystemErrorName } from 'node:util';
import { errnoOf, messageOf, TargetError } from '../target/errors';
import { HostProcess } from './host-process';
import { serverPid } from './launcher-process';
import { statusField } from './proc-fields';
import type { ProcessTable } from './process-table';
import { ERRNO, PTRACE, ptrace, traceOptions } from './ptrace';
import type { RunControl } from './run-control';
import { vforkChildOf } from './stuck-thread';
import { resumeInterruptedWaits } from './x86-64/interrupted-wait';

const CAP_SYS_PTRACE = 1n << 19n;
const YAMA_SCOPE = '/proc/sys/kernel/yama/ptrace_scope';

const isCapable = (): boolean => (BigInt(`0x${statusField('self', 'CapEff')}`) & CAP_SYS_PTRACE) !== 0n;

/** What stands in the way of attaching to the user's own processes, if anything does. */
export function attachRestriction(): string | undefined {
  const scope = existsSync(YAMA_SCOPE) ? Number(readFileSync(YAMA_SCOPE, 'latin1')) : 0;
  if (scope === 3) return 'Yama forbids all tracing until the next boot (kernel.yama.ptrace_scope is 3)';
  if (scope === 0 || isCapable()) return undefined;
  return `Yama forbids it (kernel.yama.ptrace_scope is ${scope}); set that to 0, or run the server with CAP_SYS_PTRACE`;
}

function isJobWatcher(pid: number): boolean {
  try {
    return /accel-server(\.cjs)?\0run\0/.test(readFileSync(`/proc/${pid}/cmdline`, 'latin1'));
  } catch {
    return false; // It has gone, or is hidden from us.
  }
}

export function explainRefusal(pid: number): string {
  const tracer = Number(statusField(pid, 'TracerPid'));
  if (tracer && isJobWatcher(tracer))
    return `process ${tracer} watches it for "accel-server run"; after "kill ${tracer}" the job runs on, and can be attached`;
  if (tracer) return `process ${tracer} is tracing it already; detach that debugger first`;
  if (statusField(pid, 'State')?.startsWith('Z')) return 'it has exited, and is a zombie';
  const owner = statusField(pid, 'Uid')
    ?.split('\t')
    .find((uid) => Number(uid) !== process.getuid?.());
  if (owner && !isCapable()) return `its owner is user ${owner}; run the server as that user, or with CAP_SYS_PTRACE`;
  const restriction = attachRestriction();
  if (restriction) return restriction;
  if (!isCapable())
    return 'it is not dumpable or holds capabilities, so the server needs the capability CAP_SYS_PTRACE';
  return 'the kernel refused; it may be a kernel thread, be traced from outside this container, or a security policy forbids ptrace';
}

/** The leader comes first, as the one least likely to go. The directory is read in the order of its names. */
export function threadIds(pid: number): number[] {
  try {
    const rank = (tid: number): number => (tid === pid ? 0 : tid);
    return readdirSync(`/proc/${pid}/task`)
      .map(Number)
      .sort((a, b) => rank(a) - rank(b));
  } catch {
    return []; // It has exited.
  }
}

/** They would die of the breakpoints in the memory that they share. Until it execs or exits, each is shown as a thread. */
function seizeVforkChildren(process: HostProcess, table: ProcessTable, control: RunControl): void {
  for (const { tid } of [...process.threads].filter(({ isStuck }) => isStuck)) {
    const pid = vforkChildOf(tid);
    if (!pid || table.byTid.has(pid) || ptrace(PTRACE.seize, pid, 0, traceOptions(false, false)) < 0) continue;
    const child = table.addThread(process, pid);
    child.isOutsider = true;
    control.collector.stop([child]);
    // It may have executed another program just before it was seized.
    if (child.state === 'running' || vforkChildOf(tid) === pid) continue;
    ptrace(PTRACE.detach, pid);
    table.removeThread(child);
  }
}

/**
 * A listing is no proof: it skips threads when one exits meanwhile, and a listed one may start another and end before
 * it is seized. With the seized threads at rest, the kernel's count is.
 */
function hasUnseenThreads(pid: number, seized: number, refused: readonly number[]): boolean {
  const count = Number(statusField(pid, 'Threads'));
  const states = refused.flatMap((tid) => statusField(tid, 'State') ?? []);
  // A live thread that cannot be seized could go on starting others for ever.
  return count > seized + states.length && states.every((state) => /^[ZX]/.test(state));
}

/** `TracerPid` is 0 also where the tracer is outside our pid namespace. */
const runsWithoutUs = (tid: number): boolean =>
  Number(statusField(tid, 'TracerPid')) !== process.pid && !/^[ZX]/.test(statusField(tid, 'State') ?? 'X');

/** Seizes and stops every thread. */
export function attachTo(pid: number, table: ProcessTable, control: RunControl): HostProcess {
  const refuse = (cause: string): TargetError =>
    new TargetError('refused', `cannot attach to process ${pid}: ${cause}`);
  const group = Number(statusField(pid, 'Tgid'));
  if (!group) throw refuse('there is no such process');
  if (pid === globalThis.process.pid || pid === serverPid()) throw refuse('that is the server itself');
  if (group !== pid) throw refuse(`that is a thread of process ${group}`);
  let process = table.byPid.get(pid);
  if (process && !process.isLeaving) throw refuse('this server is debugging it already');
  if (process) control.departures.callOffDetach(process);

  let failure = 0;
  /** A thread that cannot be seized, as when another tracer has it. It would meet our breakpoints, and die of them. */
  let taken: number | undefined;
  // Threads come and go meanwhile. Those that a seized thread creates arrive as events.
  for (let looksAgain = true; looksAgain; ) {
    looksAgain = false;
    const refused: number[] = [];
    for (const tid of threadIds(pid)) {
      if (table.byTid.has(tid)) continue;
      const result = ptrace(PTRACE.seize, tid, 0, traceOptions(false, tid === pid));
      if (result < 0) {
        failure ||= result;
        refused.push(tid);
        continue;
      }
      try {
        // The leader may have exited before the others, so its memory is reached through a live thread.
        process ??= new HostProcess(table, pid, true, tid);
      } catch (error) {
        // This thread is exiting, and has let go of the memory.
        if (errnoOf(error) === 'ESRCH' || errnoOf(error) === 'ENOENT') continue;
        throw refuse(messageOf(error));
      }
      table.addThread(process, tid);
      looksAgain = true;
    }
    if (process) control.collector.stop(process.threads);
    const seized = [...(process?.threads ?? [])].filter(({ isOutsider }) => !isOutsider);
    looksAgain ||= hasUnseenThreads(pid, seized.length, refused);
    taken = refused.find(runsWithoutUs);
  }
  if (process) seizeVforkChildren(process, table, control);
  control.disarm();
  resumeInterruptedWaits(process?.threads ?? []);
  if (process && taken) control.departures.detach(process, false);
  if (taken) throw refuse(explainRefusal(taken));
  if (process?.threads.size) return process;
  if (failure === -ERRNO.EPERM) throw refuse(explainRefusal(pid));
  throw refuse(failure === 0 || failure === -ERRNO.ESRCH ? 'it has just exited' : getSystemErrorName(failure));
}
