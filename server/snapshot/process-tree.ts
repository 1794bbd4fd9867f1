// Which processes make up a job, and what each is there for.
import { closeSync, openSync, readdirSync } from 'node:fs';
import { basename } from 'node:path';
import { decodeOsText } from '../../bytes/os-text';
import { native } from '../../native/host-addon';
import { serverPid } from '../host/launcher-process';
import { processesNamed } from '../host/named-processes';
import { procText, statusField } from '../host/proc-fields';
import type { ProcessSample } from '../report/samples';

/** Processes that Python and PyTorch start for their own housekeeping. */
const HOUSEKEEPING =
  /multiprocessing\.(resource_tracker|semaphore_tracker)|\btorch_shm_manager\b|_inductor\/compile_worker/;
/** Indexes after the name in a `stat` file. */
const STAT = { parent: 1, userTime: 11, systemTime: 12 };

export interface Task {
  readonly id: number;
  readonly name: string;
  /** The letter that `ps` shows. */
  readonly state: string;
  readonly parent: number;
  readonly cpuTicks: number;
}

const statBytes = Buffer.allocUnsafeSlow(1024);

/** In one read, since there may be many thousands. Empty for a task that has exited. */
function statOf(task: string): string {
  try {
    const fd = openSync(`/proc/${task}/stat`, 'r');
    const length = native.readNow(fd, statBytes);
    closeSync(fd);
    return decodeOsText(statBytes, Math.max(length, 0));
  } catch {
    return '';
  }
}

/** Undefined once it has gone. */
export function taskOf(id: number, directory = '.'): Task | undefined {
  const [, name, rest] = /\((.*)\) (.*)/s.exec(statOf(`${directory}/${id}`)) ?? [];
  const fields = rest?.split(' ') ?? [];
  const field = (index: number): number => Number(fields[index]);
  const cpuTicks = field(STAT.userTime) + field(STAT.systemTime);
  return name === undefined ? undefined : { id, name, state: fields[0] ?? '', parent: field(STAT.parent), cpuTicks };
}

function tasksIn(directory: string): Task[] {
  let entries: string[];
  try {
    entries = readdirSync(`/proc/${directory}`).filter((entry) => /^\d+$/.test(entry));
  } catch {
    return []; // It has exited.
  }
  const tasks = entries.flatMap((entry) => taskOf(Number(entry), directory) ?? []);
  return tasks.sort((a, b) => a.id - b.id);
}

export function livingThreads(pid: number): Task[] {
  return tasksIn(`${pid}/task`).filter(({ state }) => state !== 'Z' && state !== 'X');
}

/** Reading it takes a lock, which a process that is stuck in the kernel may hold for ever. */
function commandLineOf({ id, state }: Task): string {
  return state === 'D' ? '' : procText(id, 'cmdline');
}

/** An interpreter goes by its script's name too. */
function hasName(task: Task, name: string): boolean {
  const [program = '', ...rest] = commandLineOf(task).split('\0');
  const script = /^(python|node|julia|ruby|perl)/.test(basename(program))
    ? rest.find((word) => !word.startsWith('-'))
    : '';
  return task.name === name || [program, script ?? ''].some((path) => path === name || basename(path) === name);
}

export function isOurs(pid: number): boolean {
  return Number.parseInt(statusField(pid, 'Uid') ?? '', 10) === process.geteuid?.();
}

/** The given processes and the user's own of that name, with their descendants. A parent comes before its children. */
export function findJob(pids: readonly number[], name: string | undefined): Task[] {
  const all = new Map(tasksIn('.').map((task) => [task.id, task]));
  const ancestors = new Set<number>();
  for (let task = all.get(process.pid); task; task = all.get(task.parent)) ancestors.add(task.id);
  const byProgram = name === undefined ? [] : processesNamed(name);
  const isNamed = (task: Task): boolean =>
    name !== undefined &&
    !ancestors.has(task.id) &&
    (process.geteuid?.() === 0 || isOurs(task.id)) &&
    (byProgram.includes(task.id) || hasName(task, name));
  const children = new Map<number, Task[]>();
  for (const task of all.values()) children.get(task.parent)?.push(task) ?? children.set(task.parent, [task]);
  const found: Task[] = [];
  const visit = (task: Task, isInJob: boolean): void => {
    if (task.id === serverPid()) return;
    const belongs = isInJob || pids.includes(task.id) || isNamed(task);
    if (belongs) found.push(task);
    for (const child of children.get(task.id) ?? []) visit(child, belongs);
  };
  for (const task of all.values()) if (!all.has(task.parent)) visit(task, false);
  return found;
}

export interface Candidate {
  readonly task: Task;
  readonly rank?: number;
  /** Its main thread waits for a child, as a shell's does. */
  readonly awaitsChild: boolean;
  /** It has loaded MPI, or a device's runtime. */
  readonly computes: boolean;
}

/** `job` has parents before their children. */
export function rolesOf(job: readonly Candidate[]): ProcessSample['role'][] {
  const isHousekeeping = ({ task }: Candidate): boolean => HOUSEKEEPING.test(commandLineOf(task));
  const others = job.filter((candidate) => !isHousekeeping(candidate));
  const childCount = ({ task }: Candidate): number => others.filter((other) => other.task.parent === task.id).length;
  if (job.every(({ rank }) => rank === undefined)) {
    const launches = (each: Candidate): boolean => !each.computes && each.awaitsChild && childCount(each) > 0;
    return job.map((each) => (!others.includes(each) ? 'helper' : launches(each) ? 'launcher' : 'worker'));
  }
  // A rank's variables are inherited: by the program from its wrapper script, and by its data loaders.
  const topOf = (candidate: Candidate): Candidate => {
    const parent = job.find(({ task, rank }) => task.id === candidate.task.parent && rank === candidate.rank);
    return parent ? topOf(parent) : candidate;
  };
  const tops = job.map(topOf);
  const workerUnder = (top: Candidate | undefined): Candidate | undefined => {
    const family = job.filter((_, i) => tops[i] === top);
    return (
      family.find(({ computes }) => computes) ??
      family.find((each) => !each.awaitsChild || childCount(each) !== 1) ??
      top
    );
  };
  return job.map((each, i) =>
    each.rank === undefined ? 'launcher' : workerUnder(tops[i]) === each ? 'worker' : 'helper',
  );
}
