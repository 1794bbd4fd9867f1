// The report on processes that have faulted or run out of time.
import { execFileSync } from 'node:child_process';
import { hostname } from 'node:os';
import type { StoppedDevice } from '../../accelerator/dump/write/device-writer';
import { describeFault as describeDeviceFault } from '../../accelerator/model/describe-fault';
import { unlessMissing } from '../../accelerator/model/lane';
import { describeFrames } from '../../accelerator/monitor/lane-report';
import { signalName } from '../../linux/describe-fault';
import { ranksOf } from '../../linux/ranks';
import { ImageCache } from '../../linux/stacks/mapped-images';
import { unwind } from '../../linux/stacks/unwind';
import type { NodeSample, ProcessSample, Stack } from '../../report/samples';
import { asText, indented, stackLines, textReport } from '../../report/text';
import { unlessGone } from '../../target/errors';
import { wordValue } from '../../target/registers';
import type { Thread } from '../../target/target';
import { sampleDevice } from '../device-worker';
import { STATES, type ThreadSample } from '../host-threads';
import { LiveProcess } from '../live-process';
import { type Candidate, rolesOf, type Task } from '../process-tree';
import { NO_PY_SPY, runsPython, type SpyRunner, withPythonFrames } from '../python';
import { groupThreads, signsOfRole } from '../sample-job';

const MAX_HOST_FRAMES = 48;

export interface HeldProcess {
  readonly task: Task;
  /** As they were before they were stopped. */
  readonly tasks: readonly Task[];
  readonly threads: readonly Thread[];
  readonly devices: readonly StoppedDevice[];
}

export interface Seen extends Candidate {
  readonly sample: Omit<ProcessSample, 'role'>;
  /** Of the thread or lane that has faulted. */
  readonly fault: readonly string[];
  readonly lacksPySpy: boolean;
}

/** The tracer reaps every child, so it would take the exit of one that it did not wait for. */
const runSpy: SpyRunner = async (...command) => {
  const [file, args, options] = command;
  return { stdout: execFileSync(file, args, { ...options, encoding: 'utf8', stdio: 'pipe' }) };
};

function deviceFault(devices: readonly StoppedDevice[]): string[] | undefined {
  for (const { model, faults } of devices) {
    const lane = faults[0] && model.lane(faults[0].lane);
    if (!faults[0] || !lane) continue;
    const others = faults.length > 1 ? [`${faults.length} waves have a fault.`] : [];
    return [
      describeDeviceFault(faults[0], lane),
      ...indented(unlessMissing(() => describeFrames(lane)) ?? []),
      ...others,
    ];
  }
  return undefined;
}

function hostFault(thread: Thread | undefined, stackOf: (tid: number) => Stack): string[] {
  if (thread?.reason.kind !== 'signal') return [];
  const { signal, description = `signal ${signalName(signal)}` } = thread.reason;
  const heading = `Fatal ${description} in thread ${thread.tid} (${thread.name()})`;
  return [heading, ...indented(stackLines(stackOf(thread.tid), MAX_HOST_FRAMES))];
}

export async function look({ task, tasks, threads, devices }: HeldProcess): Promise<Seen> {
  const cache = new ImageCache();
  const live = new LiveProcess(task.id, threads[0]?.tid ?? task.id, cache);
  try {
    const letters = new Map(tasks.map(({ id, state }) => [id, state]));
    const sampleOf = ({ tid, registers, reason }: Thread): ThreadSample => ({
      id: tid,
      stack: live.stackOf(unwind(registers, live.read.bind(live), live.images)),
      state: reason.kind === 'signal' ? 'running' : (STATES[letters.get(tid) ?? 'R'] ?? 'asleep'),
      threadPointer: wordValue(registers.read('fs_base') ?? Buffer.alloc(0)),
    });
    const native = { threads: threads.flatMap((thread) => unlessGone(() => sampleOf(thread)) ?? []), notes: [] };
    // The fault itself is told apart, with its variables.
    const lanes = devices.map(({ model }) => sampleDevice(model, [])());
    const ofDevice = deviceFault(devices);
    const [rank] = ranksOf([live.environment()]).ranks;
    const withPython = runsPython(native) ? await withPythonFrames(task.id, native, runSpy) : native;
    const host = withPython ?? native;
    const faulted = ofDevice ? undefined : threads.find(({ reason }) => reason.kind === 'signal');
    const others = host.threads.filter(({ id }) => id !== faulted?.tid);
    // The first note is the heading of the rest.
    const heading = ofDevice
      ? ['all its lanes and threads, as they were at the fault']
      : faulted
        ? [others.length > 0 ? 'its other threads' : 'no other threads']
        : [];
    return {
      task,
      rank,
      ...signsOfRole(native, live, devices.length > 0),
      lacksPySpy: !withPython,
      fault: ofDevice ?? hostFault(faulted, (tid) => host.threads.find(({ id }) => id === tid)?.stack ?? []),
      sample: {
        pid: task.id,
        name: task.name,
        rank,
        threads: groupThreads(task.id, others),
        lanes: lanes.flatMap((each) => each.lanes),
        notes: [...heading, ...host.notes, ...lanes.flatMap((each) => each.notes)],
      },
    };
  } finally {
    live.close();
    cache.close();
  }
}

/** `job` has parents before their children. */
export function reportOn(job: readonly Seen[], cause: string, time: string): string {
  const roles = rolesOf(job);
  const node: NodeSample = {
    host: hostname(),
    time,
    processes: job.map(({ sample }, i) => ({ ...sample, role: roles[i] ?? 'worker' })),
    notes: job.some(({ lacksPySpy }) => lacksPySpy) ? [NO_PY_SPY] : [],
  };
  const [only] = job.length === 1 ? job : [];
  const rank = only?.rank === undefined ? '' : `rank ${only.rank}, `;
  const who = only ? `${only.task.name} (${rank}pid ${only.task.id})` : 'the job';
  const head = [
    `accel-server: ${who} on ${node.host} ${cause} at ${node.time}`,
    ...job.flatMap(({ fault }) => fault),
    '',
  ];
  return asText(head) + textReport([node], { more: 'Each process has a report of its own, with every frame.' });
}
