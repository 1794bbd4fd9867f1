// Writes the reports and cores of `accel-server run`.
import { closeSync, constants, lstatSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { encodeOsText } from '../../../bytes/os-text';
import { OWNER_ONLY } from '../../accelerator/dump/write/core-output';
import { type DumpKind, finishWriting, writeCore } from '../../accelerator/dump/write/write-core';
import { print, STDERR } from '../../target/console';
import { causeOf, errnoOf, messageOf } from '../../target/errors';
import type { Host } from '../../target/host';
import { livingThreads, rolesOf, type Task, taskOf } from '../process-tree';
import type { FreeDevices } from './free-devices';
import { type HeldProcess, look, reportOn, type Seen } from './incident';

/** A job that goes on after its faults must not fill the disk, or its log. */
const MAX_REPORTS = 4;
const { O_WRONLY, O_CREAT, O_EXCL, O_APPEND, O_NOFOLLOW, O_NONBLOCK } = constants;

export interface RecordOptions {
  readonly directory: string;
  readonly dump: DumpKind | 'none';
  warn(message: string): void;
}

export type Incident = 'device-fault' | 'signal' | 'timeout';

export class Recorder {
  /** By thread, the states from before a stop that has not ended yet. */
  earlierStates = new Map<number, string>();
  private readonly reports = new Map<number, number>();
  /** The paths of each process's files, without their suffixes. */
  private readonly stems = new Map<number, string>();
  /** For stderr. A write there may block, on a reader that we hold, so it waits until the files are whole. */
  private output = '';

  constructor(
    private readonly host: Host,
    private readonly devices: FreeDevices,
    private readonly options: RecordOptions,
  ) {}

  /** Its id may be used again. */
  forget(pid: number): void {
    this.reports.delete(pid);
    this.stems.delete(pid);
  }

  /**
   * Holds the processes meanwhile. It never fails, since the job must get its fault whatever becomes of this, and it
   * awaits only what is done already, so the event loop has no turn.
   */
  async record(pids: readonly number[], incident: Incident): Promise<void> {
    if (incident === 'device-fault' && pids.some((pid) => (this.reports.get(pid) ?? 0) >= MAX_REPORTS)) return;
    const asItWas = (task: Task): Task => ({ ...task, state: this.earlierStates.get(task.id) ?? task.state });
    const before = pids
      .flatMap((pid) => taskOf(pid) ?? [])
      .map((task) => ({ task, tasks: livingThreads(task.id).map(asItWas) }));
    const release = this.host.execution.hold();
    await this.saveAll(before, incident).catch((error: unknown) => this.complain('record the job', error));
    release();
    print(encodeOsText(this.output), STDERR);
    this.output = '';
  }

  private async saveAll(before: readonly Pick<HeldProcess, 'task' | 'tasks'>[], incident: Incident): Promise<void> {
    const time = new Date().toISOString();
    const held = before.map(({ task, tasks }) => ({
      task,
      tasks,
      threads: this.host.threads.list().filter(({ pid }) => pid === task.id),
      devices: this.devices.suspend(task.id),
    }));
    const job: Seen[] = [];
    for (const process of held) {
      const seen = await look(process).catch((error: unknown) =>
        this.complain(`report on pid ${process.task.id}`, error),
      );
      if (seen) job.push(seen);
    }
    const cause = incident === 'timeout' ? 'has run out of time' : 'has faulted';
    const isFirst = (pid: number): boolean => !this.reports.has(pid);
    const launchers = rolesOf(job).flatMap((role, i) =>
      role === 'launcher' && job.length > 1 ? [job[i]?.task.id] : [],
    );
    // All reports come first: a launcher kills the other ranks as soon as one has ended.
    if (job.length > 0) this.output += reportOn(job, cause, time);
    for (const seen of job) this.saveReport(seen.task.id, reportOn([seen], cause, time), isFirst(seen.task.id));
    for (const process of held) {
      const { id } = process.task;
      // A later one is mostly the runtime's answer to the first, and has less to show.
      if (isFirst(id) && !launchers.includes(id)) this.saveCore(process);
      this.reports.set(id, (this.reports.get(id) ?? 0) + 1);
    }
  }

  /** Nothing is replaced: a container that is started again has the same name and pids. */
  private pathOf(pid: number, suffix: 'txt' | 'core'): string {
    const plain = `${this.options.directory}/${hostname().replaceAll('/', '_')}-${pid}`;
    const exists = (path: string): boolean => !!lstatSync(encodeOsText(path), { throwIfNoEntry: false });
    for (let n = 1; !this.stems.has(pid); n++) {
      const stem = n === 1 ? plain : `${plain}.${n}`;
      if (!exists(`${stem}.txt`) && !exists(`${stem}.core`)) this.stems.set(pid, stem);
    }
    return `${this.stems.get(pid)}.${suffix}`;
  }

  private saveReport(pid: number, text: string, isFirst: boolean): void {
    const path = this.pathOf(pid, 'txt');
    try {
      const flags = O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | (isFirst ? O_EXCL : O_APPEND);
      const fd = openSync(encodeOsText(path), flags, OWNER_ONLY);
      try {
        writeFileSync(fd, encodeOsText(isFirst ? text : `\n${text}`));
      } finally {
        closeSync(fd);
      }
    } catch (error) {
      this.complain(`write ${path}`, error);
      if (isFirst && errnoOf(error) === 'ENOSPC') rmSync(encodeOsText(path), { force: true });
    }
  }

  private saveCore({ task: { id: pid }, devices }: HeldProcess): void {
    const { dump: kind } = this.options;
    if (kind === 'none') return;
    try {
      const path = this.pathOf(pid, 'core');
      const lines = finishWriting(writeCore({ host: this.host, pid, devices, kind, path, isDurable: true }));
      this.output += `${lines.join('\n')}\n`;
    } catch (error) {
      this.output += `accel-server: ${messageOf(error)}\n`;
    }
  }

  private complain(action: string, error: unknown): undefined {
    this.output += `accel-server: cannot ${action}: ${causeOf(error) ?? messageOf(error)}\n`;
  }
}
