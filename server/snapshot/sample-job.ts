// Samples the processes of a job on this node, once or twice.
import { availableParallelism } from 'node:os';
import { setTimeout as sleep, setImmediate as yieldToEvents } from 'node:timers/promises';
import type { Plugin } from '../../plugins/api';
import { explainRefusal } from '../host/attach';
import { type Environment, ranksOf, startingEnvironment } from '../linux/ranks';
import { ImageCache } from '../linux/stacks/mapped-images';
import { keyOf, type LaneGroup, type NodeSample, type ThreadGroup } from '../report/samples';
import { errnoOf } from '../target/errors';
import type { DeviceSample } from './device-worker';
import { type DeviceOptions, hasRuntime, sampleDevices } from './devices';
import { sampleThreads, type ThreadSample, type ThreadsOfProcess } from './host-threads';
import { LiveProcess } from './live-process';
import { type Candidate, livingThreads, rolesOf, type Task } from './process-tree';
import type { Progress } from './progress';
import { NO_PY_SPY, runsPython, withPythonFrames } from './python';

/** A worker mostly waits for its driver, and a node has up to so many GPUs. */
const MIN_PARALLEL = 8;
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

/** Undefined for a process that has ended. */
async function sampleProcess(task: Task, cache: ImageCache, options: SamplingOptions): Promise<Sample | undefined> {
  const threads = livingThreads(task.id);
  if (!threads[0]) return undefined;
  let live: LiveProcess;
  try {
    live = new LiveProcess(task.id, threads[0].id, cache);
  } catch (error) {
    if (errnoOf(error) === 'ENOENT' || errnoOf(error) === 'ESRCH') return undefined;
    if (errnoOf(error) !== 'EACCES' && errnoOf(error) !== 'EPERM') throw error;
    const host = { threads: [], notes: [`cannot be attached: ${explainRefusal(task.id)}`] };
    return {
      task,
      host,
      devices: NO_DEVICES,
      environment: startingEnvironment(task.id),
      awaitsChild: false,
      computes: false,
    };
  }
  const native = sampleThreads(live, threads);
  const environment = live.environment();
  live.close();
  const hasDevices = hasRuntime(live.mappings, options.loaded);
  const host = runsPython(native) ? await withPythonFrames(task.id, native) : native;
  // A plugin that was asked for may have its runtime linked into the program.
  const devices =
    hasDevices || options.plugins?.length ? await sampleDevices(task.id, environment, options) : NO_DEVICES;
  return {
    task,
    environment,
    devices,
    host: host ?? native,
    lacksPySpy: !host,
    ...signsOfRole(native, live, hasDevices),
  };
}

async function sampleAll(tasks: readonly Task[], cache: ImageCache, options: SamplingOptions): Promise<Sample[]> {
  const samples: (Sample | undefined)[] = [];
  const queue = tasks.entries();
  options.progress.startSample();
  const work = async (): Promise<void> => {
    for (const [i, task] of queue) {
      samples[i] = await sampleProcess(task, cache, options);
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
  const groups = new Map<string, ThreadGroup & { ids: number[] }>();
  for (const { id, stack, state, channel, cpuTicks } of threads) {
    const then = earlierOnes.get(id);
    const change = before && { earlier: then?.stack ?? [], hasRun: then?.cpuTicks !== cpuTicks };
    const key = [id === pid, state, channel, change?.hasRun, keyOf(stack), change && keyOf(change.earlier)].join('\0');
    const group = groups.get(key) ?? { ids: [], stack, state, channel, ...change };
    groups.set(key, group);
    group.ids.push(id);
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
  const { ranks, size } = ranksOf(first.map(({ environment }) => environment));
  const roles = rolesOf(first.map((sample, i) => ({ ...sample, rank: ranks[i] })));
  const processes = first.map((before, i) => {
    const { id: pid, name } = before.task;
    const who = { pid, name, rank: ranks[i], role: roles[i] ?? 'worker' };
    const after = second.find(({ task }) => task === before.task);
    if (interval !== undefined && !after)
      return { ...who, threads: [], lanes: [], notes: [`${name} has ended since the first sample`] };
    const { host, devices } = after ?? before;
    return {
      ...who,
      threads: groupThreads(pid, host.threads, after && before.host.threads),
      lanes: after ? withMovement(devices.lanes, before.devices.lanes) : devices.lanes,
      notes: [...host.notes, ...devices.notes],
    };
  });
  const hosts = first.find((_, i) => ranks[i] !== undefined)?.environment.get('SLURM_STEP_NODELIST');
  return {
    processes,
    ranks: size,
    hosts,
    interval,
    notes: first.some(({ lacksPySpy }) => lacksPySpy) ? [NO_PY_SPY] : [],
  };
}
