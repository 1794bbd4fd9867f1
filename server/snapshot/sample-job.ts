// Samples the processes of a job on this node, once or twice.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { setTimeout as sleep, setImmediate as yieldToEvents } from 'node:timers/promises';
import type { Plugin } from '../../plugins/api';
import { explainRefusal } from '../host/attach';
import { type Environment, ranksOf, startingEnvironment } from '../linux/ranks';
import { ImageCache } from '../linux/stacks/mapped-images';
import { keyOf, type LaneGroup, type NodeSample, type ThreadGroup } from '../report/samples';
import { errnoOf, messageOf } from '../target/errors';
import { CANNOT_READ, type DeviceSample } from './device-worker';
import { type DeviceOptions, hasRuntime, sampleDevices } from './devices';
import { CANNOT_ATTACH, sampleThreads, type ThreadSample, type ThreadsOfProcess } from './host-threads';
import { LiveProcess } from './live-process';
import { type Candidate, livingThreads, rolesOf, type Task, taskOf } from './process-tree';
import type { Progress } from './progress';
import { NO_PY_SPY, runsPython, withPythonFrames } from './python';

/** A worker mostly waits for its driver, so even with few cores the ranks of a whole node are read at once. */
const MIN_PARALLEL = 8;
const LOCK_MS = 2000;
const LOCKED = 'it is stuck in the kernel, with its memory locked';
const CHILD_WAIT = /^_*(GI___)?(wait(4|pid|id)?|sigsuspend)$/;
const NO_DEVICES: DeviceSample = { lanes: [], notes: [] };

export interface SamplingOptions extends DeviceOptions {
  readonly loaded: readonly Plugin[];
  /** Seconds until a second sample. */
  readonly interval?: number;
  readonly progress: Progress;
}

interface Sample extends Omit<Candidate, 'rank'> {
  readonly environment: Environment;
  readonly host: ThreadsOfProcess;
  readonly devices: DeviceSample;
  readonly lacksPySpy?: boolean;
}

export function signsOfRole(
  native: ThreadsOfProcess,
  live: LiveProcess,
  hasDevices: boolean,
): Pick<Candidate, 'awaitsChild' | 'computes'> {
  return {
    awaitsChild: native.threads[0]?.stack.slice(0, 2).some((frame) => CHILD_WAIT.test(frame.function)) ?? false,
    computes: hasDevices || live.mappings.some(({ name = '' }) => /\/libmpi(ch)?(_\w+)?\.so/.test(name)),
  };
}

function unread(task: Task, cause: string): Sample {
  const host = { threads: [], notes: [cause] };
  const environment = cause === LOCKED ? new Map() : startingEnvironment(task.id);
  return { task, host, environment, devices: NO_DEVICES, awaitsChild: false, computes: false };
}

/** A thread that is stuck in the kernel may hold the lock on the process's memory. Only another process can safely try it. */
function isMemoryLocked(threads: readonly Task[]): Promise<boolean> | false {
  const stuck = threads.find(({ state }) => state === 'D');
  if (!stuck) return false;
  const trial = spawn('cat', [`/proc/${stuck.id}/maps`], { stdio: 'ignore', timeout: LOCK_MS, killSignal: 'SIGKILL' });
  return Promise.race([once(trial, 'exit').then(() => trial.killed), sleep(2 * LOCK_MS, true, { ref: false })]);
}

async function devicesOf(
  pid: number,
  host: ThreadsOfProcess,
  environment: Environment,
  options: SamplingOptions,
): Promise<DeviceSample> {
  if (host.notes.some((note) => note.startsWith(CANNOT_ATTACH))) return { lanes: [], notes: [`${CANNOT_READ} either`] };
  if (!host.isMidTransfer || options.plugins?.length) return sampleDevices(pid, environment, options);
  const cause =
    'a thread is in the middle of a write or a receive, which an attach would cut short; --plugin NAME reads them anyway';
  return { lanes: [], notes: [`${CANNOT_READ}: ${cause}`] };
}

/** Undefined for a process that has ended. */
async function sampleProcess(task: Task, cache: ImageCache, options: SamplingOptions): Promise<Sample | undefined> {
  const threads = livingThreads(task.id);
  if (!threads[0]) return undefined;
  if (await isMemoryLocked(threads)) return unread(task, LOCKED);
  const live = new LiveProcess(task.id, threads[0].id, cache);
  const native = await sampleThreads(live, threads);
  const environment = live.environment();
  live.close();
  const hasDevices = hasRuntime(live.mappings, options.loaded);
  const host = runsPython(native) ? await withPythonFrames(task.id, native) : native;
  // A plugin that was asked for may have its runtime linked into the program.
  const devices =
    hasDevices || options.plugins?.length ? await devicesOf(task.id, native, environment, options) : NO_DEVICES;
  return {
    task,
    environment,
    devices,
    host: host ?? native,
    lacksPySpy: !host,
    ...signsOfRole(native, live, hasDevices),
  };
}

/** What goes wrong with one process costs only that. */
function afterFailure(task: Task, error: unknown): Sample | undefined {
  const code = errnoOf(error) ?? '';
  if (!taskOf(task.id) || code === 'ESRCH') return undefined;
  return unread(
    task,
    /EACCES|EPERM/.test(code)
      ? `${CANNOT_ATTACH}: ${explainRefusal(task.id)}`
      : `it cannot be read: ${messageOf(error)}`,
  );
}

async function sampleAll(tasks: readonly Task[], cache: ImageCache, options: SamplingOptions): Promise<Sample[]> {
  const samples: (Sample | undefined)[] = [];
  const queue = tasks.entries();
  options.progress.startSample();
  const work = async (): Promise<void> => {
    for (const [i, task] of queue) {
      samples[i] = await sampleProcess(task, cache, options).catch((error) => afterFailure(task, error));
      options.progress.processRead();
      await yieldToEvents();
    }
  };
  await Promise.all(Array.from({ length: Math.max(availableParallelism(), MIN_PARALLEL) }, work));
  options.progress.endSample();
  return samples.filter((sample) => sample !== undefined);
}

/** The main thread is always by itself. With `before`, each group tells what its threads did then. */
export function groupThreads(
  pid: number,
  threads: readonly ThreadSample[],
  before?: readonly ThreadSample[],
): ThreadGroup[] {
  const earlierOnes = new Map(before?.map((thread) => [thread.id, thread]));
  const groups = new Map<string, ThreadGroup & { ids: number[]; name?: string }>();
  for (const { id, name, stack, state, channel, cpuTicks } of threads) {
    const then = earlierOnes.get(id);
    const change = before && { earlier: then?.stack ?? [], hasRun: then?.cpuTicks !== cpuTicks };
    const key = [id === pid, state, channel, change?.hasRun, keyOf(stack), change && keyOf(change.earlier)].join('\0');
    const group = groups.get(key) ?? { ids: [], name, stack, state, channel, ...change };
    groups.set(key, group);
    group.ids.push(id);
    if (group.name !== name) group.name = undefined;
  }
  return [...groups.values()];
}

function withMovement(lanes: readonly LaneGroup[], before: readonly LaneGroup[]): LaneGroup[] {
  // Lanes of a loop are now at one line and now at another, and still get nowhere.
  const functions = ({ stack }: LaneGroup): string =>
    stack.map((frame, i) => (i > 0 ? frame.place : frame.function)).join();
  const key = (group: LaneGroup): string => [group.device, group.count, group.coordinates, functions(group)].join('\0');
  const earlier = new Set(before.map(key));
  return lanes.map((group) => ({ ...group, hasMoved: !earlier.has(key(group)) }));
}

export async function sampleJob(
  tasks: readonly Task[],
  options: SamplingOptions,
): Promise<Omit<NodeSample, 'host' | 'time'>> {
  const { interval } = options;
  const cache = new ImageCache();
  const first = await sampleAll(tasks, cache, options);
  if (interval !== undefined) {
    options.progress.waiting(interval);
    await sleep(1000 * interval);
  }
  const second = interval === undefined ? [] : await sampleAll(tasks, cache, options);
  cache.close();
  const found = ranksOf(first.map(({ environment }) => environment));
  // A pod's rank is on its launcher, whose children have ranks of their own.
  const launches = ({ task }: Sample, rank: number | undefined): boolean =>
    first.some((child, i) => child.task.parent === task.id && (found.ranks[i] ?? rank) !== rank);
  const launchers = new Set<number>();
  for (const [i, sample] of [...first.entries()].reverse()) {
    if (launchers.has(sample.task.id) || launches(sample, found.ranks[i]))
      launchers.add(sample.task.id).add(sample.task.parent);
  }
  const { ranks, size } = ranksOf(
    first.map(({ task, environment }) => (launchers.has(task.id) ? new Map() : environment)),
  );
  const roles = rolesOf(first.map((sample, i) => ({ ...sample, rank: ranks[i] })));
  const processes = first.map((before, i) => {
    const { id: pid, name } = before.task;
    const who = { pid, name, rank: ranks[i], role: roles[i] ?? 'worker' };
    const after = second.find(({ task }) => task === before.task);
    if (interval !== undefined && !after)
      return { ...who, threads: [], lanes: [], notes: [`${name} has ended since the first sample`] };
    const { host, devices } = after ?? before;
    // What could be read only once cannot be compared.
    const hasBothStacks = after && `${before.host.notes}` === `${host.notes}`;
    const hasBothLanes = after && !before.devices.notes.some((note) => note.startsWith(CANNOT_READ));
    return {
      ...who,
      threads: groupThreads(pid, host.threads, hasBothStacks ? before.host.threads : undefined),
      lanes: hasBothLanes ? withMovement(devices.lanes, before.devices.lanes) : devices.lanes,
      notes: [...host.notes, ...devices.notes],
    };
  });
  const hosts = first.find((_, i) => ranks[i] !== undefined)?.environment.get('SLURM_STEP_NODELIST');
  return {
    // A snapshot that is cut short keeps its first processes.
    processes: processes.sort((a, b) => Number(a.role === 'launcher') - Number(b.role === 'launcher')),
    ranks: size,
    hosts,
    interval,
    notes: first.some(({ lacksPySpy }) => lacksPySpy) ? [NO_PY_SPY] : [],
  };
}
